// Does its units in one way or another, as a file named "fixed" decides. Given "daemon" or "forks", it first goes into
// the background, and waits there until a file named "stop" appears.
#define _GNU_SOURCE
#include <rocprofiler-systems/causal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static volatile unsigned long sink;

__attribute__((noinline)) static void scan(void) {
    for (unsigned long i = 0; i < 200000; i++) sink += i; // before
}

__attribute__((noinline)) static void look_up(void) {
    for (unsigned long i = 0; i < 200000; i++) sink ^= i; // after
}

int main(int argc, char **argv) {
    if (argc > 1) {
        if (strcmp(argv[1], "daemon") == 0 ? daemon(1, 0) : fork() || fork()) _exit(0);
        closefrom(0);
        alarm(120); // a failed test leaves nothing running for long
        while (unlink("stop") != 0) usleep(10000);
        return 0;
    }
    int is_fixed = access("fixed", F_OK) == 0;
    for (int unit = 0; unit < 4000; unit++) {
        is_fixed ? look_up() : scan();
        ROCPROFSYS_CAUSAL_PROGRESS_NAMED("unit");
    }
    return 0;
}
