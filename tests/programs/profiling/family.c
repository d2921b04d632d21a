// Handles 200 jobs on each of three threads, and in a child of each kind. Given a label, it is such a child.
#define _GNU_SOURCE
#include "work.h"

#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

__attribute__((noinline)) void handle_job(const char *label) {
    SPIN; // working
    sink = (unsigned long)label; // once for each job
    ROCPROFSYS_CAUSAL_PROGRESS_NAMED(label);
}

static void *handle_jobs(void *label) {
    for (int i = 0; i < 200; i++) handle_job(label);
    return NULL;
}

int main(int argc, char **argv) {
    if (argc > 1) return handle_jobs(argv[1]) != NULL;
    pthread_t threads[2];
    for (int i = 0; i < 2; i++) pthread_create(&threads[i], NULL, handle_jobs, "threads");
    handle_jobs("threads");
    for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);

    if (fork() == 0) _exit(handle_jobs("fork") != NULL);
    if (fork() == 0) _exit(execl(argv[0], argv[0], "exec", (char *)NULL));
    pid_t child;
    int failed = posix_spawn(&child, argv[0], NULL, NULL, (char *[]){argv[0], "spawn", NULL}, environ);
    setenv("SELF", argv[0], 1);
    failed |= system("exec \"$SELF\" system");
    failed |= pclose(popen("exec \"$SELF\" popen", "r"));
    for (int status; wait(&status) > 0;) failed |= status;
    return failed != 0;
}
