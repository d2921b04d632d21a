// Begins each request on one thread and ends it on another, at least 2 ms later, until a file named "stop" appears.
#define _GNU_SOURCE
#include <pthread.h>
#include <rocprofiler-systems/causal.h>
#include <semaphore.h>
#include <stdio.h>
#include <unistd.h>

static sem_t asked, answered;

static void *serve(void *unused) {
    while (sem_wait(&asked) == 0) {
        usleep(2000);
        ROCPROFSYS_CAUSAL_END("request");
        sem_post(&answered);
    }
    return unused;
}

int main(void) {
    pthread_t server;
    long requests = 0;
    alarm(600); // a failed test leaves nothing running for long
    sem_init(&asked, 0, 0);
    sem_init(&answered, 0, 0);
    pthread_create(&server, NULL, serve, NULL);
    for (; access("stop", F_OK) != 0; requests++) {
        ROCPROFSYS_CAUSAL_BEGIN("request");
        sem_post(&asked);
        sem_wait(&answered);
        usleep(1000);
    }
    printf("%ld", requests);
    return 0;
}
