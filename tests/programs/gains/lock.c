// Two threads that spend most of their time in one lock, so half of the target is worth about 37%.
#include "work.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void *contend(void *unused) {
    for (;;) {
        WORK(10);
        pthread_mutex_lock(&lock);
        WORK(150); // target
        WORK(40);
        count_unit();
        pthread_mutex_unlock(&lock);
    }
    return unused;
}

int main(void) {
    start_thread(contend);
    contend(NULL);
}
