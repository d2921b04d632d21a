/* A throughput point, and why the hottest code need not be worth optimising.
 *
 * Two threads meet at a barrier after every frame. draw() is the hottest function, but it runs beside
 * simulate() and collide(), which together take longer. A faster draw() only waits longer at the barrier.
 *
 *     cc -O2 -g -pthread throughput.c $(rocprofsys-causal flags) -o throughput
 *     rocprofsys-causal -- ./throughput
 */

#include "work.h"

#include <pthread.h>
#include <rocprofiler-systems/causal.h>

static pthread_barrier_t frame_done;
static long frames;

static void draw(void) { WORK(700000); }
static void simulate(void) { WORK(600000); }
static void collide(void) { WORK(500000); }

static void *renderer(void *unused) {
    for (long frame = 0; frame < frames; frame++) {
        draw();
        pthread_barrier_wait(&frame_done);
    }
    return unused;
}

int main(int argc, char **argv) {
    pthread_t thread;
    frames = rounds(argc, argv, 5000);
    pthread_barrier_init(&frame_done, NULL, 2);
    if (pthread_create(&thread, NULL, renderer, NULL) != 0) return 1;
    for (long frame = 0; frame < frames; frame++) {
        simulate();
        collide();
        pthread_barrier_wait(&frame_done);
        ROCPROFSYS_CAUSAL_PROGRESS_NAMED("frame");
    }
    return pthread_join(thread, NULL);
}
