// Work that ends by a CPU clock, which the argument names. Half of the target is worth 37%.
#include "work.h"
#include <sys/resource.h>
#include <sys/syscall.h>

static const char *way;

static double used(void) {
    struct rusage usage;
    struct timespec time;
    clockid_t own;
    if (strcmp(way, "thread") == 0) return seconds_on(CLOCK_THREAD_CPUTIME_ID);
    if (strcmp(way, "clock") == 0) return (double)clock() / CLOCKS_PER_SEC;
    if (strcmp(way, "syscall") == 0) {
        pthread_getcpuclockid(pthread_self(), &own);
        syscall(SYS_clock_gettime, own, &time);
        return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
    }
    getrusage(RUSAGE_SELF, &usage);
    return (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) + (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

// No clock may run backwards.
static int is_before(double end) {
    static double latest;
    double now = used();
    if (now < latest) abort();
    return (latest = now) < end;
}

int main(int count, char **arguments) {
    way = arguments[count - 1];
    for (;; count_unit()) {
        for (double end = used() + 0.003; is_before(end);) WORK(20); // target
        for (double end = used() + 0.001; is_before(end);) WORK(20);
    }
}
