/* The shape of the thread pool: sleepers beside the work, more threads than cores, and threads shorter than a
 * sampling period.
 * variants: idle oversubscribed short tiny
 * designed(idle): 24
 * designed(oversubscribed): 30
 * designed(short): about 30, less the cost of starting a thread
 * designed(tiny): about 25, less the cost of starting a thread
 * run(oversubscribed): 0.3
 */
#include "relay.h"
#include <sched.h>
#include <semaphore.h>

static sem_t semaphores[CHANNELS];
static pthread_mutex_t counting = PTHREAD_MUTEX_INITIALIZER;

static void post(int channel) { sem_post(&semaphores[channel]); }

static void await(int channel) {
    while (sem_wait(&semaphores[channel])) {}
}

static void *sleeper(void *unused) {
    for (;;) usleep(5000);
    return unused;
}

static void *worker(void *unused) {
    for (;;) {
        WORK(600 * remaining); /* TARGET(oversubscribed) */
        WORK(400);
        pthread_mutex_lock(&counting);
        count_unit();
        pthread_mutex_unlock(&counting);
    }
    return unused;
}

static void *errand(void *unused) {
    WORK(400 * remaining); /* TARGET(short) */
    return unused;
}

static void *tiny_errand(void *unused) {
    WORK(100 * remaining); /* TARGET(tiny) */
    return unused;
}

int main(void) {
    case_begin();
    if (is_variant("oversubscribed")) {
        cpu_set_t cores;
        REQUIRE(sched_getaffinity(0, sizeof cores, &cores) == 0);
        for (int thread = 1; thread < 3 * CPU_COUNT(&cores); thread++) start_thread(worker);
        worker(NULL);
    }
    while (is_variant("short")) {
        pthread_join(start_thread(errand), NULL);
        WORK(200);
        count_unit();
    }
    while (is_variant("tiny")) {
        pthread_join(start_thread(tiny_errand), NULL);
        WORK(100);
        count_unit();
    }
    for (int channel = 0; channel < CHANNELS; channel++) sem_init(&semaphores[channel], 0, 0);
    for (int thread = 0; thread < 8; thread++) start_thread(sleeper);
    start_thread(relay_helper);
    for (;;) {
        post(START);
        WORK(2000 * remaining); /* TARGET(idle) */
        relay_finish();
    }
}
