/* A queue that holds 100 ms of work. Once the consumer is the faster side, the queue takes long to drain.
 * run: 0.5
 * designed: 30, plus the cost of waking the producer
 */
#include "case.h"
#include <semaphore.h>

enum { DEPTH = 256 };

static sem_t filled, vacant;

static void *producer(void *unused) {
    for (;;) {
        WORK(280);
        while (sem_wait(&vacant)) {}
        sem_post(&filled);
    }
    return unused;
}

int main(void) {
    case_begin();
    sem_init(&filled, 0, 0);
    sem_init(&vacant, 0, DEPTH);
    start_thread(producer);
    for (;;) {
        while (sem_wait(&filled)) {}
        sem_post(&vacant);
        WORK(400 * remaining); /* TARGET */
        count_unit();
    }
}
