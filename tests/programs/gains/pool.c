// A library whose own thread does most of its caller's work.
#include "work.h"
#include <semaphore.h>

static sem_t asked, answered;

__attribute__((noinline)) void crunch(void) {
    WORK(720); // target
}

static void *worker(void *unused) {
    while (sem_wait(&asked) == 0) {
        crunch();
        sem_post(&answered);
    }
    return unused;
}

__attribute__((constructor)) static void start(void) {
    sem_init(&asked, 0, 0);
    sem_init(&answered, 0, 0);
    start_thread(worker);
}

void solve(void) {
    sem_post(&asked);
    sem_wait(&answered);
}
