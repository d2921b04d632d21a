// Threads that are started by copies of one call, as in a loop that has been unrolled, and one that does something else.
#include <pthread.h>
#include <time.h>

static volatile unsigned long sink;

__attribute__((noinline)) static void burn(void) {
    unsigned long product = 3;
    for (long turn = 0; turn < 1000000; turn++) __asm__ volatile("imul %0, %0" : "+r"(product));
    sink = product;
}

__attribute__((noinline)) static void *worker(void *unused) {
    for (int round = 0; round < 300; round++) burn();
    return unused;
}

__attribute__((noinline)) static void *timer(void *unused) {
    for (int round = 0; round < 300; round++) burn(), sink = (unsigned long)clock();
    return unused;
}

int main(int count, char **arguments) {
    pthread_t threads[3];
    pthread_create(&threads[0], NULL, worker, arguments);
    pthread_create(&threads[1], NULL, worker, arguments);
    if (count > 1) pthread_create(&threads[2], NULL, timer, arguments);
    for (int thread = 0; thread < 2 + (count > 1); thread++) pthread_join(threads[thread], NULL);
}
