// The target runs beside a longer sleep, so it is worth nothing, though it takes most of the time.
#include "work.h"

static pthread_barrier_t meeting;

static void *doze(void *unused) {
    for (;;) {
        usleep(4000);
        pthread_barrier_wait(&meeting);
    }
    return unused;
}

int main(void) {
    pthread_barrier_init(&meeting, NULL, 2);
    start_thread(doze);
    for (;; count_unit()) {
        WORK(2000); // target
        pthread_barrier_wait(&meeting);
    }
}
