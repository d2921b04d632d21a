// A job with no marks: a fixed number of rounds, beside a second thread whose part the argument names.
#include "work.h"
#include <poll.h>

enum { ROUNDS = 1000 };
static pthread_barrier_t meeting;
static volatile int is_over;

static void *partner(void *unused) {
    for (;;) {
        WORK(700); // faster
        pthread_barrier_wait(&meeting);
    }
    return unused;
}

static void *background(void *unused) {
    for (;;) WORK(1000); // in the background
    return unused;
}

static void *spinner(void *unused) {
    while (!is_over) {} // spins
    return unused;
}

static void *idler(void *unused) {
    for (;;) poll(NULL, 0, 500);
    return unused;
}

int main(int count, char **arguments) {
    const char *way = arguments[count - 1];
    const int meets = strcmp(way, "barrier") == 0;
    pthread_barrier_init(&meeting, NULL, 2);
    if (meets) start_thread(partner);
    if (strcmp(way, "background") == 0) start_thread(background);
    if (strcmp(way, "spin") == 0) start_thread(spinner);
    for (int i = 0; i < 3 && strcmp(way, "idle") == 0; i++) start_thread(idler);
    // A second thread at work is a second region, and each needs its turns.
    const int rounds = strcmp(way, "alone") == 0 || strcmp(way, "idle") == 0 ? ROUNDS : 3 * ROUNDS;
    for (int round = 0; round < rounds; round++) {
        WORK(720); // first
        WORK(280); // second
        if (meets) pthread_barrier_wait(&meeting);
    }
    is_over = 1;
}
