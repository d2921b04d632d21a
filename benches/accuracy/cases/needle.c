/* Eighteen busy lines in three stages. The two hottest are hidden behind the others, and the best is third.
 * search: yes
 * designed: 14
 */
#include "case.h"
#include <semaphore.h>

static sem_t begun, prefetched;

static void *prefetch(void *unused) {
    for (;;) {
        while (sem_wait(&begun)) {}
        WORK(1600);
        WORK(1450);
        sem_post(&prefetched);
    }
    return unused;
}

static void parse(void) {
    WORK(180);
    WORK(420);
    WORK(95);
    WORK(260);
    WORK(140);
}

static void transform(void) {
    WORK(310);
    WORK(205);
    WORK(1350 * remaining); /* TARGET */
    WORK(115);
    WORK(520);
    WORK(160);
}

static void emit(void) {
    WORK(235);
    WORK(125);
    WORK(340);
    WORK(150);
    WORK(195);
}

int main(void) {
    case_begin();
    sem_init(&begun, 0, 0);
    sem_init(&prefetched, 0, 0);
    start_thread(prefetch);
    for (;;) {
        sem_post(&begun);
        parse();
        transform();
        emit();
        while (sem_wait(&prefetched)) {}
        count_unit();
    }
}
