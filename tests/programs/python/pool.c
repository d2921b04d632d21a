// A library whose caller only waits, while a thread of its own does the work. It can also call back.
#include "../gains/work.h"
#include <semaphore.h>

static sem_t ordered, done;
static int length;

static void *serve(void *unused) {
    for (;;) {
        sem_wait(&ordered);
        WORK(length);
        sem_post(&done);
    }
    return unused;
}

__attribute__((constructor)) static void open_pool(void) {
    sem_init(&ordered, 0, 0);
    sem_init(&done, 0, 0);
    start_thread(serve);
}

void compute(int microseconds) {
    length = microseconds;
    sem_post(&ordered);
    while (sem_wait(&done)) continue;
}

void work_and_call(void (*function)(void)) {
    WORK(2000); // in the extension
    function();
    __asm__ volatile("");
}
