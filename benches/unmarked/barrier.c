/* Two threads that meet for a given number of rounds, with no marks. The dial's setting is the percent of the slower
 * one's work to leave out. */
#define _GNU_SOURCE
#include "dial.h"
#include <pthread.h>

#define COMPUTE(ns)                                                                                                  \
    do {                                                                                                             \
        uint64_t turns = (ns), product = 3;                                                                          \
        __asm__ volatile(".p2align 4\n1: imul %1, %1\ndec %0\njnz 1b" : "+r"(turns), "+r"(product));                 \
    } while (0)

static pthread_barrier_t meeting;

static void *faster(void *unused) {
    for (;;) {
        COMPUTE(2800000);
        pthread_barrier_wait(&meeting);
    }
    return unused;
}

int main(int count, char **arguments) {
    pthread_t thread;
    if (pthread_barrier_init(&meeting, NULL, 2) || pthread_create(&thread, NULL, faster, NULL)) return 1;
    for (long rounds = strtol(arguments[count - 1], NULL, 10); rounds > 0; rounds--) {
        COMPUTE(40000 * (100 - dial[SETTING]));
        pthread_barrier_wait(&meeting);
        dial[UNITS]++;
    }
}
