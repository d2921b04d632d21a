// Mutexes of every kind hold the same bytes, give the same results and exclude as they do alone.
#include "scenario.h"
#include <dlfcn.h>
#include <sys/syscall.h>
#include <threads.h>

static const int TYPES[] = {PTHREAD_MUTEX_NORMAL, PTHREAD_MUTEX_RECURSIVE, PTHREAD_MUTEX_ERRORCHECK,
                            PTHREAD_MUTEX_ADAPTIVE_NP};

enum { PLAIN, SHARED, ROBUST, INHERITING, TRAITS };

static void make(pthread_mutex_t *mutex, int type, int trait) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, type);
    if (trait == SHARED) pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    if (trait == ROBUST) pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    if (trait == INHERITING) pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
    CHECK(pthread_mutex_init(mutex, &attributes) == 0);
}

static int without_own_id(int word) { return word == gettid() ? -1 : word; }

static void describe(const char *call, int result, const pthread_mutex_t *mutex) {
    const struct __pthread_mutex_s *data = &mutex->__data;
    say("%s %d: word %d, depth %u, owner %d, users %u, kind %d\n", call, result, without_own_id(data->__lock),
        data->__count, without_own_id(data->__owner), data->__nusers, data->__kind);
}

#define CALL(name, mutex) describe(#name, pthread_mutex_##name(mutex), mutex)

static void states(void) {
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    CALL(lock, &mutex), CALL(unlock, &mutex);
    for (size_t type = 0; type < COUNT(TYPES); type++) {
        for (int trait = PLAIN; trait < TRAITS; trait++) {
            make(&mutex, TYPES[type], trait);
            work(100);
            CALL(lock, &mutex);
            // Only a robust mutex can be destroyed while it is held.
            if (trait != ROBUST) CALL(destroy, &mutex);
            if (TYPES[type] == PTHREAD_MUTEX_RECURSIVE) CALL(lock, &mutex), CALL(unlock, &mutex);
            if (TYPES[type] == PTHREAD_MUTEX_ERRORCHECK) CALL(lock, &mutex);
            CALL(unlock, &mutex), CALL(destroy, &mutex), CALL(lock, &mutex);
        }
    }
}

// glibc refuses to unlock these for any thread but the one that it takes for the owner.
static int can_lock_and_unlock(void) {
    pthread_mutex_t checked = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
    mtx_t nested;
    return pthread_mutex_lock(&checked) == 0 && pthread_mutex_unlock(&checked) == 0 &&
           mtx_init(&nested, mtx_plain | mtx_recursive) == thrd_success && mtx_lock(&nested) == thrd_success &&
           mtx_lock(&nested) == thrd_success && mtx_unlock(&nested) == thrd_success &&
           mtx_unlock(&nested) == thrd_success;
}

static pid_t raw_fork(void) { return (pid_t)syscall(SYS_fork); }

static void children(void) {
    pid_t (*const forks[])(void) = {fork, _Fork, raw_fork};
    for (size_t way = 0; way < COUNT(forks); way++) {
        pid_t child = forks[way]();
        if (child == 0) _exit(can_lock_and_unlock() && usleep(1) == 0 && can_lock_and_unlock() ? 0 : 1);
        CHECK(status_of(child) == 0);
    }
}

static volatile long total;

static void *add(void *mutex) {
    for (int turn = 0; turn < 20000; turn++) {
        CHECK(pthread_mutex_lock(mutex) == 0);
        total = total + 1;
        CHECK(pthread_mutex_unlock(mutex) == 0);
    }
    return NULL;
}

static void exclusion(void) {
    for (size_t type = 0; type < COUNT(TYPES); type++) {
        pthread_mutex_t mutex;
        make(&mutex, TYPES[type], PLAIN);
        total = 0;
        pthread_t first = start(add, &mutex, 0), second = start(add, &mutex, 0);
        add(&mutex), join(first), join(second);
        CHECK(total == 60000 && pthread_mutex_destroy(&mutex) == 0);
    }
}

static void *pass_through(void *mutex) {
    CHECK(pthread_mutex_lock(mutex) == 0 && pthread_mutex_unlock(mutex) == 0);
    return NULL;
}

static void *pass_through_in_time(void *mutex) {
    struct timespec deadline = {time(NULL) + 600, 0};
    CHECK(pthread_mutex_timedlock(mutex, &deadline) == 0 && pthread_mutex_unlock(mutex) == 0);
    return NULL;
}

static void *unlock_as_stranger(void *mutex) {
    CHECK(pthread_mutex_unlock(mutex) == EPERM && ((pthread_mutex_t *)mutex)->__data.__lock == 2);
    return NULL;
}

// An unlock that frees the mutex wakes each sleeper in turn, and one that does not leaves the mark of their waiting.
static void sleepers(void) {
    for (size_t type = 0; type < COUNT(TYPES); type++) {
        for (int trait = PLAIN; trait <= SHARED; trait++) {
            pthread_mutex_t mutex;
            make(&mutex, TYPES[type], trait);
            CHECK(pthread_mutex_lock(&mutex) == 0);
            pthread_t waiters[] = {start(pass_through, &mutex, 0), start(pass_through_in_time, &mutex, 0),
                                   start(pass_through, &mutex, 0)};
            do usleep(2000);
            while (__atomic_load_n(&mutex.__data.__lock, __ATOMIC_RELAXED) != 2);
            if (TYPES[type] == PTHREAD_MUTEX_RECURSIVE) CALL(lock, &mutex), CALL(unlock, &mutex);
            if (TYPES[type] == PTHREAD_MUTEX_ERRORCHECK) join(start(unlock_as_stranger, &mutex, 0));
            // Trying pads the thread, so that the unlock finds nothing due.
            if (TYPES[type] != PTHREAD_MUTEX_RECURSIVE) CHECK(pthread_mutex_trylock(&mutex) == EBUSY);
            errno = EDOM;
            CHECK(pthread_mutex_unlock(&mutex) == 0 && errno == EDOM);
            for (size_t waiter = 0; waiter < COUNT(waiters); waiter++) join(waiters[waiter]);
            CALL(destroy, &mutex);
        }
    }
}

// Needs lock_tracer.c.
static void traced(void) {
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    int (*locks_held)(void) = (int (*)(void))dlsym(RTLD_DEFAULT, "locks_held");
    CHECK(locks_held);
    work(100);
    CHECK(pthread_mutex_lock(&mutex) == 0 && locks_held() == 1);
    CHECK(pthread_mutex_unlock(&mutex) == 0 && locks_held() == 0);
}

SCENARIOS(REPEATED(states), REPEATED(children), REPEATED(exclusion), REPEATED(sleepers), REPEATED(traced))
