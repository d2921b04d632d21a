/* Work that arrives by the clock, so that doing it faster does no more of it: frames, or a fixed-rate client.
 * variants: frames fixed-rate
 * designed: 0
 */
#include "case.h"
#include <semaphore.h>

static sem_t requests;

static void await_tick(void) {
    static long ticks;
    struct timespec deadline = to_timespec(case_started + (double)++ticks * 0.004);
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &deadline, NULL)) {}
}

static void *client(void *unused) {
    for (;;) {
        await_tick();
        sem_post(&requests);
    }
    return unused;
}

int main(void) {
    case_begin();
    sem_init(&requests, 0, 0);
    if (is_variant("fixed-rate")) start_thread(client);
    for (;;) {
        if (is_variant("fixed-rate")) {
            while (sem_wait(&requests)) {}
        } else {
            await_tick();
        }
        WORK(2000 * remaining); /* TARGET */
        count_unit();
    }
}
