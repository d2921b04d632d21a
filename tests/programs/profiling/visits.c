// Visits progress points as fast as it can, and prints a count. Valid as C and C++.
// Link with --wrap=rocprofsys_causal_progress.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "../compat/check.h"
#include <dlfcn.h>
#include <pthread.h>
#include <rocprofiler-systems/causal.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

static const long ROUND = 1000000;
static __thread long calls;

#ifdef __cplusplus
extern "C" {
#endif
int __real_rocprofsys_causal_progress(const char *label);

__attribute__((used)) int __wrap_rocprofsys_causal_progress(const char *label) {
    calls++;
    return __real_rocprofsys_causal_progress(label);
}
#ifdef __cplusplus
}
#endif

static long visit(long times) {
    for (long done = 0; done < times; done++) {
        int status = ROCPROFSYS_CAUSAL_PROGRESS_NAMED("hot");
        CHECK(status == 0);
    }
    return times;
}

static long count_calls(void) { return visit(ROUND), *(volatile long *)&calls; }

static volatile long in_handlers;

// Long enough to use up the batch that it interrupts, and to open others.
static void on_alarm(int number) { (void)number, in_handlers = in_handlers + visit(20000); }

static long signals(void) {
    const struct itimerval once = {{0, 0}, {0, 100}};
    long made = 0;
    signal(SIGALRM, on_alarm);
    for (int alarms = 0; alarms < 500; alarms++) {
        long before = in_handlers;
        setitimer(ITIMER_REAL, &once, NULL);
        while (in_handlers == before) made += visit(1000);
    }
    return made + in_handlers;
}

static sigjmp_buf landing;
static volatile long steps_left;

// Single-steps from the first trap on, and jumps out when the steps are used up.
static void on_trap(int number, siginfo_t *info, void *context) {
    const greg_t TRAP_FLAG = 0x100;
    (void)number, (void)info;
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] |= TRAP_FLAG;
    steps_left = steps_left - 1;
    if (steps_left < 0) siglongjmp(landing, 1);
}

// Abandons a visit after each number of instructions, until one gets through. Returns the visits that were begun.
static long jumps(void) {
    static volatile long begun, steps, is_through;
    struct sigaction action;
    memset(&action, 0, sizeof action);
    action.sa_sigaction = on_trap, action.sa_flags = SA_SIGINFO;
    sigaction(SIGTRAP, &action, NULL);
    for (steps = 0; steps < 600 && !is_through; steps = steps + 1) {
        begun = begun + visit(1) + 1;
        // A wait ends the batch, so the next visit takes the long way.
        usleep(1);
        steps_left = steps;
        if (sigsetjmp(landing, 1) == 0) {
            __asm__ volatile("int3");
            visit(1);
            for (;;) is_through = 1;
        }
    }
    return begun;
}

static void *visit_a_round(void *unused) { return visit(ROUND), unused; }

// Later threads reuse the state of earlier ones.
static long threads(void) {
    for (int wave = 0; wave < 5; wave++) {
        pthread_t all[4];
        for (int i = 0; i < 4; i++) CHECK(pthread_create(&all[i], NULL, visit_a_round, NULL) == 0);
        for (int i = 0; i < 4; i++) pthread_join(all[i], NULL);
    }
    return 20 * ROUND;
}

static long forks(void) {
    for (int children = 0; children < 5; children++) {
        int status;
        visit(ROUND);
        if (fork() == 0) visit(ROUND), exit(0);
        CHECK(wait(&status) > 0 && status == 0);
    }
    return 10 * ROUND;
}

static ucontext_t fiber, carrier;

static void run_fiber(void) {
    for (;;) visit(ROUND), swapcontext(&fiber, &carrier);
}

static void *carry_fiber(void *unused) { return swapcontext(&carrier, &fiber), unused; }

// One fiber moves between the main thread and new ones.
static long fibers(void) {
    static char stack[1 << 18];
    getcontext(&fiber);
    fiber.uc_stack.ss_sp = stack, fiber.uc_stack.ss_size = sizeof stack;
    makecontext(&fiber, run_fiber, 0);
    for (int moves = 0; moves < 5; moves++) {
        pthread_t thread;
        carry_fiber(NULL);
        CHECK(pthread_create(&thread, NULL, carry_fiber, NULL) == 0);
        visit(ROUND);
        pthread_join(thread, NULL);
    }
    return 15 * ROUND;
}

// Two constant labels whose addresses have the same low bits, and a null one.
static long neighbours(void) {
    __attribute__((aligned(4096))) static const char labels[2][4096] = {"near", "far"};
    const char *volatile none = NULL;
    for (int run = 0; run < 100; run++) {
        for (int i = 0; i < 1000; i++) ROCPROFSYS_CAUSAL_PROGRESS_NAMED(labels[run % 2]);
        ROCPROFSYS_CAUSAL_PROGRESS_NAMED(none);
    }
    return 50000;
}

static long libraries(void) {
    for (int loads = 0; loads < 20; loads++) {
        void *library = dlopen(loads % 2 ? "./one.so" : "./two.so", RTLD_NOW);
        CHECK(library);
        ((void (*)(long))dlsym(library, "visit"))(ROUND);
        dlclose(library);
    }
    return 10 * ROUND;
}

int main(int count, char **arguments) {
    static const struct {
        const char *name;
        long (*run)(void);
    } scenarios[] = {{"calls", count_calls}, {"signals", signals}, {"jumps", jumps}, {"threads", threads},
                     {"forks", forks}, {"fibers", fibers}, {"neighbours", neighbours}, {"libraries", libraries}};
    CHECK(count == 2);
    for (size_t i = 0; i < sizeof scenarios / sizeof *scenarios; i++) {
        if (strcmp(arguments[1], scenarios[i].name) == 0) printf("%ld\n", scenarios[i].run());
    }
    return 0;
}
