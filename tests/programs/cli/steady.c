// Works until a file named "stop" appears or, given a count, for that many units.
#define _GNU_SOURCE
#include <rocprofiler-systems/causal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static volatile unsigned long sink;

__attribute__((noinline)) static void work_unit(void) {
    for (unsigned long i = 0; i < 200000; i++) sink += i; // hot
}

int main(int argc, char **argv) {
    long units = argc > 1 ? atol(argv[1]) : -1;
    printf("%d\n", (int)getpid());
    fflush(stdout);
    alarm(600); // a failed test leaves nothing running for long
    while (units-- != 0 && access("stop", F_OK) != 0) {
        work_unit();
        ROCPROFSYS_CAUSAL_PROGRESS_NAMED("unit");
    }
    puts("finished");
    return 0;
}
