/* The relay through each primitive in memory. `spin-bare` has no pause instruction, and waits for a new value each
 * time. `fine` hands off every 50 microseconds or so.
 * variants: cond cond-timed cond-clock c11-cond sem-timed sem-clock sem-try barrier spin spin-bare fine
 * designed: 24
 * designed(fine): about 20, less the cost of waking
 */
#include "relay.h"
#include <semaphore.h>
#include <stdatomic.h>
#include <threads.h>

static enum { COND, COND_TIMED, COND_CLOCK, C11, SEM_TIMED, SEM_CLOCK, SEM_TRY, BARRIER, SPIN, BARE, FINE } way;
static const char *const names[] = {"cond",      "cond-timed", "cond-clock", "c11-cond", "sem-timed",
                                    "sem-clock", "sem-try",    "barrier",    "spin",     "spin-bare", "fine"};

static struct channel {
    _Alignas(128) atomic_int posted;
    int taken;
    pthread_mutex_t mutex;
    pthread_cond_t cond;
    mtx_t mtx;
    cnd_t cnd;
    sem_t sem;
    pthread_barrier_t barrier;
} channels[CHANNELS];

static void post(int channel) {
    struct channel *c = &channels[channel];
    if (way <= COND_CLOCK) {
        pthread_mutex_lock(&c->mutex);
        c->posted++;
        pthread_mutex_unlock(&c->mutex);
        pthread_cond_signal(&c->cond);
    } else if (way == C11) {
        mtx_lock(&c->mtx);
        c->posted++;
        mtx_unlock(&c->mtx);
        cnd_broadcast(&c->cnd);
    } else if (way == BARRIER) {
        pthread_barrier_wait(&c->barrier);
    } else if (way == SPIN || way == BARE) {
        c->posted++;
    } else {
        sem_post(&c->sem);
    }
}

static void await(int channel) {
    struct channel *c = &channels[channel];
    struct timespec deadline = far_ahead(way == COND_CLOCK || way == SEM_CLOCK ? CLOCK_MONOTONIC : CLOCK_REALTIME);
    switch (way) {
    case COND:
    case COND_TIMED:
    case COND_CLOCK:
        pthread_mutex_lock(&c->mutex);
        while (!c->posted) {
            if (way == COND) pthread_cond_wait(&c->cond, &c->mutex);
            if (way == COND_TIMED) pthread_cond_timedwait(&c->cond, &c->mutex, &deadline);
            if (way == COND_CLOCK) pthread_cond_clockwait(&c->cond, &c->mutex, CLOCK_MONOTONIC, &deadline);
        }
        c->posted--;
        pthread_mutex_unlock(&c->mutex);
        break;
    case C11:
        mtx_lock(&c->mtx);
        while (!c->posted) cnd_timedwait(&c->cnd, &c->mtx, &deadline);
        c->posted--;
        mtx_unlock(&c->mtx);
        break;
    case SEM_TIMED:
        while (sem_timedwait(&c->sem, &deadline)) {}
        break;
    case SEM_CLOCK:
        while (sem_clockwait(&c->sem, CLOCK_MONOTONIC, &deadline)) {}
        break;
    case SEM_TRY:
        while (sem_trywait(&c->sem)) {}
        break;
    case BARRIER:
        pthread_barrier_wait(&c->barrier);
        break;
    case SPIN:
        while (!c->posted) __builtin_ia32_pause();
        c->posted--;
        break;
    case BARE:
        for (int taken = c->taken++; c->posted == taken;) {}
        break;
    case FINE:
        while (sem_wait(&c->sem)) {}
        break;
    }
}

int main(void) {
    case_begin();
    while (way < FINE && !is_variant(names[way])) way++;
    relay_scale = way == FINE ? 0.04 : 1;
    for (struct channel *c = channels; c < channels + CHANNELS; c++) {
        pthread_mutex_init(&c->mutex, NULL);
        pthread_cond_init(&c->cond, NULL);
        mtx_init(&c->mtx, mtx_plain);
        cnd_init(&c->cnd);
        sem_init(&c->sem, 0, 0);
        pthread_barrier_init(&c->barrier, NULL, 2);
    }
    start_thread(relay_helper);
    for (;;) {
        post(START);
        WORK(2000 * relay_scale * remaining); /* TARGET */
        relay_finish();
    }
}
