// Says when the profiler is at work in its main thread, and ends once that has stopped.
//
// It times nothing: the kernel's CPU clock counts the profiler's padding, and the one that programs read leaves it out.
#include "scenario.h"
#include <sys/syscall.h>

static double seconds(struct timespec time) { return (double)time.tv_sec + (double)time.tv_nsec / 1e9; }

static double shown_cpu_seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return seconds(time);
}

static double true_cpu_seconds(void) {
    struct timespec time = {0};
    long result = SYS_clock_gettime;
    __asm__ volatile("syscall" : "+a"(result) : "D"(CLOCK_THREAD_CPUTIME_ID), "S"(&time) : "rcx", "r11", "memory");
    return seconds(time);
}

static double padded_share_of_locking(void) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    double start = true_cpu_seconds(), shown_start = shown_cpu_seconds();
    while (true_cpu_seconds() < start + 0.3) {
        for (int i = 0; i < 100000; i++) {
            pthread_mutex_lock(&mutex);
            pthread_mutex_unlock(&mutex);
        }
    }
    return 1 - (shown_cpu_seconds() - shown_start) / (true_cpu_seconds() - start);
}

int main(void) {
    start_load();
    while (padded_share_of_locking() < 0.3) {}
    puts("profiled");
    fflush(stdout);
    while (!is_time_to_stop()) padded_share_of_locking();
    for (int calm = 0; calm < 3;) calm = padded_share_of_locking() < 0.01 ? calm + 1 : 0;
    puts("left alone");
    return 0;
}
