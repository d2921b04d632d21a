/* Work that overlaps another thread's longer wait for the outside, and so is worth nothing.
 * variants: sleep cond-timeout poll-timeout timerfd
 * designed: 0
 */
#include "case.h"
#include <poll.h>
#include <sys/timerfd.h>

static const double wait_seconds = 0.003;
static pthread_barrier_t barrier;

static void wait_for_outside(int timer) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    struct timespec length = to_timespec(wait_seconds), deadline = to_timespec(seconds_now() + wait_seconds);
    if (is_variant("cond-timeout")) {
        pthread_mutex_lock(&mutex);
        while (pthread_cond_clockwait(&never, &mutex, CLOCK_MONOTONIC, &deadline) != ETIMEDOUT) {}
        pthread_mutex_unlock(&mutex);
    } else if (is_variant("poll-timeout")) {
        struct pollfd silent = {.fd = timer, .events = POLLIN};
        poll(&silent, 1, (int)(wait_seconds * 1000));
    } else if (is_variant("timerfd")) {
        struct itimerspec once = {.it_value = length};
        uint64_t expiries;
        timerfd_settime(timer, 0, &once, NULL);
        REQUIRE(read(timer, &expiries, sizeof expiries) == sizeof expiries);
    } else {
        while (nanosleep(&length, &length)) {}
    }
}

static void *waiter(void *unused) {
    int timer = timerfd_create(CLOCK_MONOTONIC, 0);
    for (;;) {
        wait_for_outside(timer);
        pthread_barrier_wait(&barrier);
    }
    return unused;
}

int main(void) {
    case_begin();
    pthread_barrier_init(&barrier, NULL, 2);
    start_thread(waiter);
    for (;;) {
        WORK(2200 * remaining); /* TARGET */
        pthread_barrier_wait(&barrier);
        count_unit();
    }
}
