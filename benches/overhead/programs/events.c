/* The cost of single events, and of threads.
 *
 *     events KIND THREADS LABELS SECONDS
 *
 * Prints the CPU nanoseconds of one event on one thread, the microseconds to start and join a thread while the others
 * live, and the memory in use once every thread has worked. */
#include "case.h"
#include <sys/socket.h>

int empty_call(const char *label);

enum { BATCH = 10000, MAX_THREADS = 1000, MAX_LABELS = 1000, CHURN = 200 };

static const char *kind;
static int label_count;
static char labels[MAX_LABELS][16];
static pthread_barrier_t barrier;
static struct tally {
    _Alignas(128) double cpu_seconds, events;
} tallies[MAX_THREADS];

static double thread_seconds(void) {
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (double)used.tv_sec + (double)used.tv_nsec / 1e9;
}

static void run_batch(pthread_mutex_t *mutex) {
    if (strcmp(kind, "call") == 0) {
        for (int event = 0; event < BATCH; event++) empty_call("unit");
    } else if (strcmp(kind, "progress") == 0) {
        for (int event = 0; event < BATCH; event++) {
            UNIT_PROGRESS();
        }
    } else if (strcmp(kind, "clock") == 0) {
        struct timespec now;
        for (int event = 0; event < BATCH; event++) clock_gettime(CLOCK_MONOTONIC, &now);
    } else if (strcmp(kind, "socket") == 0) {
        int ends[2];
        char byte = 0;
        REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
        for (int event = 0; event < BATCH; event++) REQUIRE(write(ends[0], &byte, 1) == 1 && read(ends[1], &byte, 1) == 1);
        close(ends[0]);
        close(ends[1]);
#ifndef WITH_COZ
    } else if (strcmp(kind, "labels") == 0) {
        for (int event = 0, label = 0; event < BATCH; event++, label = label + 1 < label_count ? label + 1 : 0) {
            ROCPROFSYS_CAUSAL_PROGRESS_NAMED(labels[label]);
        }
#endif
    } else {
        for (int event = 0; event < BATCH; event++) {
            pthread_mutex_lock(mutex);
            pthread_mutex_unlock(mutex);
        }
        UNIT_PROGRESS();
    }
}

static void *worker(void *argument) {
    struct tally *tally = argument;
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_barrier_wait(&barrier);
    /* Experiments come first, where there are any, and leave the clock behind. */
    for (double ready = seconds_on(CLOCK_REALTIME) + 0.7; strcmp(kind, "clock") == 0 && seconds_on(CLOCK_REALTIME) < ready;) {
        WORK(100);
        UNIT_PROGRESS();
    }
    double end = seconds_now() + case_seconds, start = thread_seconds();
    do {
        run_batch(&mutex);
        tally->events += BATCH;
    } while (seconds_now() < end);
    tally->cpu_seconds = thread_seconds() - start;
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    return NULL;
}

static void *nothing(void *unused) { return unused; }

static long resident_kilobytes(void) {
    long kilobytes = 0;
    char line[256];
    FILE *rollup = fopen("/proc/self/smaps_rollup", "r");
    REQUIRE(rollup);
    while (fgets(line, sizeof line, rollup) && sscanf(line, "Rss: %ld", &kilobytes) != 1) {}
    fclose(rollup);
    return kilobytes;
}

int main(int count, char **arguments) {
    static pthread_t threads[MAX_THREADS];
    REQUIRE(count == 5);
    int thread_count = atoi(arguments[2]);
    kind = arguments[1];
    label_count = atoi(arguments[3]);
    case_seconds = atof(arguments[4]);
    REQUIRE(thread_count <= MAX_THREADS && label_count <= MAX_LABELS);
    for (int label = 0; label < label_count; label++) snprintf(labels[label], sizeof labels[0], "unit %03d", label % 1000);

    pthread_barrier_init(&barrier, NULL, (unsigned)thread_count + 1);
    for (int thread = 0; thread < thread_count; thread++) {
        REQUIRE(pthread_create(&threads[thread], NULL, worker, &tallies[thread]) == 0);
    }
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    printf("kilobytes %ld\n", resident_kilobytes());
    double start = seconds_now();
    for (int thread = 0; thread < CHURN; thread++) pthread_join(start_thread(nothing), NULL);
    printf("thread_us %f\n", (seconds_now() - start) / CHURN * 1e6);
    pthread_barrier_wait(&barrier);

    double cpu_seconds = 0, events = 0;
    for (int thread = 0; thread < thread_count; thread++) {
        pthread_join(threads[thread], NULL);
        cpu_seconds += tallies[thread].cpu_seconds;
        events += tallies[thread].events;
    }
    printf("event_ns %f\n", cpu_seconds / events * 1e9);
}
