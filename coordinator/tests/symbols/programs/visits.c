/* Visits each marked line and function a known number of times, in threads and a child. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define TWO_STEPS(value) do { sink += (value); opaque(value); sink ^= 1; } while (0)

static volatile int sink, rounds = 50, turns = 7;

__attribute__((noinline)) int opaque(int value) { return sink += value; }

static inline __attribute__((always_inline)) void twice_inlined(int value) {
    opaque(value); /* @inlined */
    sink++;
}

static inline __attribute__((always_inline)) void often_inlined(int value) { opaque(value); }

__attribute__((noinline)) void starts_with_loop(volatile int *left) {
    do sink++; while (--*left);
}

__attribute__((noinline)) void round_of(int round) {
    int limit = turns;
    opaque(opaque(round) + opaque(1) * sink); /* @calls */
    TWO_STEPS(round); /* @macro */
    for (int turn = 0; turn < limit; turn++) opaque(turn); /* @own-loop */
    for (int turn = 0; turn < limit; turn++) {
        opaque(turn); /* @body */
    }
    if (round % 5 == 0) {
        opaque(5); /* @branch */
    }
    twice_inlined(1); /* @only-inlined */
    twice_inlined(2);
    volatile int left = turns;
    starts_with_loop(&left);
}

static void *work(void *unused) {
    for (int round = 0; round < rounds; round++) round_of(round);
    return unused;
}

int main(int count, char **arguments) {
    if (count > 1) return work(NULL) != NULL;
    often_inlined(1), often_inlined(2), often_inlined(3), often_inlined(4), often_inlined(5);
    pthread_t thread;
    pthread_create(&thread, NULL, work, NULL);
    pthread_join(thread, NULL);
    if (fork() == 0) {
        work(NULL);
        execl(arguments[0], arguments[0], "again", (char *)NULL);
        abort();
    }
    wait(NULL);
    return 0;
}
