// Timers that call back in a thread are neither lost nor early. An old glibc takes a signal of its own for them when the
// first is made, and names them by pointers. It goes on until ten have been on time in slow motion.
#include "../harmless/scenario.h"
#include <semaphore.h>

enum { LENGTH = 20000000 };

static sem_t called;

static long read_clock(clockid_t clock) {
    struct timespec time;
    CHECK(clock_gettime(clock, &time) == 0);
    return time.tv_sec * 1000000000L + time.tv_nsec;
}

static void call_back(union sigval unused) {
    (void)unused;
    work(2000);
    sem_post(&called);
}

int main(void) {
    start_load();
    CHECK(sem_init(&called, 0, 0) == 0);
    for (int slowed = 0; slowed < 10;) {
        timer_t timer;
        struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = call_back};
        CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
        long by_calendar = read_clock(CLOCK_REALTIME), began = read_clock(CLOCK_MONOTONIC);
        CHECK(timer_settime(timer, 0, &(struct itimerspec){.it_value = {0, LENGTH}}, NULL) == 0);
        CHECK(sem_wait(&called) == 0);
        long taken = read_clock(CLOCK_MONOTONIC) - began;
        CHECK(taken >= LENGTH && timer_delete(timer) == 0);
        slowed += taken < 2 * LENGTH && read_clock(CLOCK_REALTIME) - by_calendar > 2 * taken;
    }
    puts("every timer called back");
    return 0;
}
