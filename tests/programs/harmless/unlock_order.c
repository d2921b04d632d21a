// The engine reads the clock whenever it keeps its books. Standing in for that call shows where in an unlock it does.
#include "scenario.h"
#include <linux/futex.h>
#include <sys/syscall.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local volatile int is_unlocking;
static volatile int readings_in_between, readings_after_waking;

// Passes no wrapper.
static long kernel(long number, long first, long second, long third, long fourth, long fifth) {
    register long r10 __asm__("r10") = fourth, r8 __asm__("r8") = fifth;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(first), "S"(second), "d"(third), "r"(r10), "r"(r8)
                     : "rcx", "r11", "memory");
    return number;
}

// Moving the sleepers from a futex to itself counts them, and wakes none.
static long sleepers(void) { return kernel(SYS_futex, (long)&mutex, FUTEX_REQUEUE_PRIVATE, 0, 1, (long)&mutex); }

// A sample would read the clock, or wake the sleeper.
static void take_no_samples(void) {
    unsigned long all = -1UL;
    CHECK(kernel(SYS_rt_sigprocmask, SIG_BLOCK, (long)&all, 0, sizeof all, 0) == 0);
}

int clock_gettime(clockid_t clock, struct timespec *time) {
    if (is_unlocking && sleepers() == 0) {
        readings_after_waking++;
    } else if (is_unlocking && __atomic_load_n(&mutex.__data.__lock, __ATOMIC_RELAXED) == 0) {
        readings_in_between++;
    }
    return (int)kernel(SYS_clock_gettime, clock, (long)time, 0, 0, 0);
}

static void *pass_through(void *unused) {
    take_no_samples();
    CHECK(pthread_mutex_lock(&mutex) == 0 && pthread_mutex_unlock(&mutex) == 0);
    return unused;
}

int main(void) {
    take_no_samples();
    // A thread that owes pays inside the mutex, so not every unlock shows the order.
    for (int round = 0; round < 100; round++) {
        CHECK(pthread_mutex_lock(&mutex) == 0);
        pthread_t waiter = start(pass_through, NULL, 0);
        while (sleepers() == 0) usleep(100);
        CHECK(pthread_mutex_trylock(&mutex) == EBUSY);
        is_unlocking = 1;
        CHECK(pthread_mutex_unlock(&mutex) == 0);
        is_unlocking = 0;
        join(waiter);
    }
    printf("in between: %s\nafter waking: %d\n", readings_in_between ? "some" : "none", readings_after_waking);
    return 0;
}
