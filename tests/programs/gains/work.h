// What the programs with known gains share. Each runs for some seconds, and has one line marked as its target.
#pragma once
#define _GNU_SOURCE
#include <pthread.h>
#include <rocprofiler-systems/causal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

// About this many microseconds of computing, all on the line that uses it.
#define WORK(us)                                                                                                       \
    do {                                                                                                               \
        uint64_t turns = (uint64_t)((us) * 1000) + 1, product = 3;                                                     \
        __asm__ volatile(".p2align 4\n1: imul %1, %1\ndec %0\njnz 1b" : "+r"(turns), "+r"(product) : "i"(__LINE__));   \
    } while (0)

static inline double seconds_on(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

#ifndef SECONDS
#define SECONDS 2.5
#endif

// Ends the program once it has run long enough, by the calendar. One thread calls it.
static inline void exit_in_time(void) {
    static double end;
    if (end == 0) end = seconds_on(CLOCK_REALTIME) + SECONDS;
    if (seconds_on(CLOCK_REALTIME) > end) exit(0);
}

static inline void count_unit(void) {
    ROCPROFSYS_CAUSAL_PROGRESS_NAMED("unit");
    exit_in_time();
}

static inline void start_thread(void *(*body)(void *)) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, body, NULL)) abort();
}
