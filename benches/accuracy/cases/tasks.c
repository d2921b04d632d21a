/* A pool of two threads, each of which takes the target or a longer task, in turn. Both run between the same two calls.
 * designed: 0
 */
#include "case.h"
#include <semaphore.h>

static sem_t started[2], done;
static int turn;

static void *serve(void *second) {
    for (int own = second != NULL;;) {
        while (sem_wait(&started[own])) {}
        if (turn % 2 == own) {
            WORK(1200 * remaining); /* TARGET */
        } else {
            WORK(2000);
        }
        sem_post(&done);
    }
    return NULL;
}

static void *serve_second(void *unused) { return serve(&unused); }

int main(void) {
    case_begin();
    for (int own = 0; own < 2; own++) sem_init(&started[own], 0, 0);
    sem_init(&done, 0, 0);
    start_thread(serve);
    start_thread(serve_second);
    for (;; turn++) {
        for (int own = 0; own < 2; own++) sem_post(&started[own]);
        for (int own = 0; own < 2; own++) while (sem_wait(&done)) {}
        WORK(500);
        count_unit();
    }
}
