// Runs one named scenario beside a thread that works and marks progress, so that experiments slow the scenario.
//
// The test makes a file named "stop" once experiments are running. A scenario is repeated until a whole round has
// run after that. Every round must say the same, and that is printed, to be compared with a plain run's.
#pragma once
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <rocprofiler-systems/causal.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : fail(__LINE__, #condition))
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define REPEATED(name) {#name, name, 0}
#define ONCE(name) {#name, name, 1}

struct scenario {
    const char *name;
    void (*run)(void);
    int once;
};

static char said[1 << 16], said_first[sizeof said];
static size_t said_length;

__attribute__((noreturn)) static inline void fail(int line, const char *condition) {
    dprintf(2, "line %d: %s is false (errno %d)\n", line, condition, errno);
    _exit(99);
}

__attribute__((format(printf, 1, 2))) static inline void say(const char *format, ...) {
    va_list values;
    va_start(values, format);
    said_length += (size_t)vsnprintf(said + said_length, sizeof said - said_length, format, values);
    va_end(values);
    CHECK(said_length < sizeof said);
}

// Computes for about this many microseconds.
__attribute__((always_inline)) static inline void work(unsigned long microseconds) {
    for (unsigned long i = 0, value = 1; i < microseconds * 600; i++) {
        value = value * 3 + i;
        __asm__ volatile("" : "+r"(value));
    }
}

static inline void *load(void *unused) {
    for (;;) {
        work(100);
        ROCPROFSYS_CAUSAL_PROGRESS_NAMED("load");
    }
    return unused;
}

static inline int is_time_to_stop(void) { return access("stop", F_OK) == 0; }

static inline pthread_t start(void *(*routine)(void *), void *argument, size_t stack_size) {
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    CHECK(stack_size == 0 || pthread_attr_setstacksize(&attributes, stack_size) == 0);
    CHECK(pthread_create(&thread, &attributes, routine, argument) == 0);
    return thread;
}

static inline void *join(pthread_t thread) {
    void *result;
    CHECK(pthread_join(thread, &result) == 0);
    return result;
}

static inline int status_of(pid_t child) {
    int status;
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    return status;
}

static inline void limit(int resource, rlim_t most) {
    struct rlimit both = {most, most};
    CHECK(setrlimit((__rlimit_resource_t)resource, &both) == 0);
}

// Starts the load, which takes no signals. A scenario that hangs ends when the load has used up its CPU time.
static inline void start_load(void) {
    sigset_t all, before;
    limit(RLIMIT_CPU, 60);
    limit(RLIMIT_CORE, 0);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    start(load, NULL, 0);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static inline void await_experiments(void) {
    while (!is_time_to_stop()) usleep(2000);
}

static inline int play(const char *name, const struct scenario *scenarios, size_t count) {
    const struct scenario *scenario = scenarios;
    while (strcmp(scenario->name, name) != 0) CHECK(++scenario < scenarios + count);
    start_load();
    if (scenario->once) await_experiments();
    for (int round = 0, last = 0; !last; round++) {
        last = is_time_to_stop();
        said[said_length = 0] = 0;
        scenario->run();
        if (round == 0) strcpy(said_first, said);
        if (strcmp(said, said_first) != 0) dprintf(2, "at first:\n%s\nin round %d:\n%s\n", said_first, round, said);
        CHECK(strcmp(said, said_first) == 0);
    }
    printf("%s%s is done\n", said, name);
    return 0;
}

#define SCENARIOS(...)                                                                                                \
    int main(int argc, char **argv) {                                                                                 \
        static const struct scenario scenarios[] = {__VA_ARGS__};                                                     \
        CHECK(argc > 1);                                                                                              \
        return play(argv[1], scenarios, COUNT(scenarios));                                                            \
    }
