/* Two threads that queue for one lock, with the target inside it. With a rwlock, one writes and the other reads.
 * `brief` holds it for a microsecond at a time, and has the target outside it.
 * In `half-busy` it is held for 100 us in every 220, so the threads can take turns with hardly a wait.
 * variants: mutex try timed clock spin rwlock rwlock-timed c11 brief half-busy
 * designed: 33
 * designed(brief): about 30
 * designed(half-busy): about 15
 */
#include "case.h"
#include <threads.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_spinlock_t spinlock;
static mtx_t mtx;

static void acquire(int writes) {
    struct timespec real = far_ahead(CLOCK_REALTIME), monotonic = far_ahead(CLOCK_MONOTONIC);
    if (is_variant("try")) {
        while (pthread_mutex_trylock(&mutex)) {}
    } else if (is_variant("timed")) {
        REQUIRE(pthread_mutex_timedlock(&mutex, &real) == 0);
    } else if (is_variant("clock")) {
        REQUIRE(pthread_mutex_clocklock(&mutex, CLOCK_MONOTONIC, &monotonic) == 0);
    } else if (is_variant("spin")) {
        pthread_spin_lock(&spinlock);
    } else if (is_variant("rwlock")) {
        REQUIRE((writes ? pthread_rwlock_wrlock(&rwlock) : pthread_rwlock_rdlock(&rwlock)) == 0);
    } else if (is_variant("rwlock-timed") && writes) {
        REQUIRE(pthread_rwlock_timedwrlock(&rwlock, &real) == 0);
    } else if (is_variant("rwlock-timed")) {
        REQUIRE(pthread_rwlock_clockrdlock(&rwlock, CLOCK_MONOTONIC, &monotonic) == 0);
    } else if (is_variant("c11")) {
        REQUIRE(mtx_timedlock(&mtx, &real) == thrd_success);
    } else {
        pthread_mutex_lock(&mutex);
    }
}

static void release(void) {
    if (is_variant("spin")) {
        pthread_spin_unlock(&spinlock);
    } else if (strstr(case_variant, "rwlock")) {
        pthread_rwlock_unlock(&rwlock);
    } else if (is_variant("c11")) {
        mtx_unlock(&mtx);
    } else {
        pthread_mutex_unlock(&mutex);
    }
}

static void *contend(void *writes) {
    for (;;) {
        WORK(450);
        acquire(writes != NULL);
        WORK(1200 * remaining); /* TARGET */
        WORK(600);
        count_unit();
        release();
    }
    return NULL;
}

static void *clash(void *unused) {
    for (long turn = 1;; turn++) {
        WORK(12 * remaining); /* TARGET(brief) */
        WORK(7);
        pthread_mutex_lock(&mutex);
        WORK(1);
        if (turn % 16 == 0) count_unit();
        pthread_mutex_unlock(&mutex);
    }
    return unused;
}

static void *take_turns(void *unused) {
    for (;;) {
        WORK(120);
        pthread_mutex_lock(&mutex);
        WORK(60 * remaining); /* TARGET(half-busy) */
        WORK(40);
        count_unit();
        pthread_mutex_unlock(&mutex);
    }
    return unused;
}

int main(void) {
    case_begin();
    pthread_spin_init(&spinlock, PTHREAD_PROCESS_PRIVATE);
    mtx_init(&mtx, mtx_timed);
    if (is_variant("brief")) {
        start_thread(clash);
        clash(NULL);
    }
    if (is_variant("half-busy")) {
        start_thread(take_turns);
        take_turns(NULL);
    }
    start_thread(contend);
    contend(&rwlock);
}
