// Says when the profiler is at work in its main thread, and ends once that has stopped.
//
// Every sample, pause and slow path reads the clock, so it counts the reads and times nothing. Link it with -rdynamic.
#include "scenario.h"
#include <sys/syscall.h>

// Enough for the rare samples that look for a coordinator that was only suspended.
enum { FEW_READS = 100 };

static __thread volatile long clock_reads;

int clock_gettime(clockid_t clock, struct timespec *time) {
    clock_reads++;
    return (int)syscall(SYS_clock_gettime, clock, time);
}

static double cpu_seconds(void) {
    struct timespec time;
    syscall(SYS_clock_gettime, CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static long reads_while_locking(void) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    clock_reads = 0;
    for (double end = cpu_seconds() + 0.3; cpu_seconds() < end;) {
        for (int i = 0; i < 100000; i++) {
            pthread_mutex_lock(&mutex);
            pthread_mutex_unlock(&mutex);
        }
    }
    return clock_reads;
}

int main(void) {
    start_load();
    while (reads_while_locking() <= FEW_READS) {}
    puts("profiled");
    fflush(stdout);
    while (!is_time_to_stop()) reads_while_locking();
    for (int calm = 0; calm < 3;) calm = reads_while_locking() <= FEW_READS ? calm + 1 : 0;
    puts("left alone");
    return 0;
}
