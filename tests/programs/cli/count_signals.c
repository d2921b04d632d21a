// Prints a line for each SIGINT, until a real-time signal ends it.
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>

int main(void) {
    sigset_t awaited;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGINT);
    sigaddset(&awaited, SIGRTMAX - 8);
    sigprocmask(SIG_BLOCK, &awaited, NULL);
    setvbuf(stdout, NULL, _IOLBF, 0);
    puts("ready");
    for (int number = 0; number != SIGRTMAX - 8;) {
        number = sigwaitinfo(&awaited, NULL);
        if (number == SIGINT) puts("interrupt");
    }
    return 0;
}
