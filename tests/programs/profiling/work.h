// Work that is measured in CPU time, so that a busy machine changes no share.
#pragma once
#include <rocprofiler-systems/causal.h>
#include <time.h>

static volatile unsigned long sink;

// About a tenth of a millisecond, all on the line that uses it.
#define SPIN for (unsigned long turn = 0; turn < 100000; turn++) sink = sink + turn

static inline long cpu_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

// Repeats a statement, marking progress each time, until the thread has used this much CPU time.
#define FOR_MS(time, statement)                                                                                        \
    for (long end = cpu_ms() + (time); cpu_ms() < end;) {                                                              \
        statement;                                                                                                     \
        ROCPROFSYS_CAUSAL_PROGRESS_NAMED("unit");                                                                      \
    }
