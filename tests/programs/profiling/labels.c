// Marks progress on several threads, with labels that are rewritten in place or freed at once.
#define _GNU_SOURCE
#include <pthread.h>
#include <rocprofiler-systems/causal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char writable[] = "before";

static void *mark(void *unused) {
    char label[16];
    for (int i = 0; i < 30000; i++) {
        snprintf(label, sizeof label, "kind %d", i % 3 / 2);
        ROCPROFSYS_CAUSAL_PROGRESS_NAMED(label);
        char *copy = strdup(i % 2 ? "kind 1" : "heap");
        ROCPROFSYS_CAUSAL_PROGRESS_NAMED(copy);
        free(copy);
        ROCPROFSYS_CAUSAL_PROGRESS_NAMED("kind 0");
    }
    return unused;
}

int main(void) {
    pthread_t threads[3];
    for (int i = 0; i < 3; i++) pthread_create(&threads[i], NULL, mark, NULL);
    for (int i = 0; i < 300; i++) {
        if (i == 100) strcpy(writable, "after");
        ROCPROFSYS_CAUSAL_PROGRESS_NAMED(writable);
    }
    for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
    return 0;
}
