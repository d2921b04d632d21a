// Signals its process group as its first act, and prints how many of those signals it then gets.
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

int main(void) {
    sigset_t awaited;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGRTMIN);
    sigaddset(&awaited, SIGRTMAX - 8);
    sigprocmask(SIG_BLOCK, &awaited, NULL);
    kill(0, SIGRTMIN);
    // The launcher passes the lower number on first, if at all.
    kill(getppid(), SIGRTMAX - 8);
    int count = 0;
    for (int number = 0; number != SIGRTMAX - 8;) {
        number = sigwaitinfo(&awaited, NULL);
        count += number == SIGRTMIN;
    }
    printf("%d\n", count);
    return 0;
}
