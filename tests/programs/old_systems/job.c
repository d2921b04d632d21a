// Works in user mode and in the kernel for three seconds. With -DPLUGIN, a library that alone needs librt.
#include <dlfcn.h>
#include <fcntl.h>
#include <gnu/libc-version.h>
#include <pthread.h>
#include <rocprofiler-systems/causal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#ifdef PLUGIN
int use_shared_memory(void) {
    char name[40];
    snprintf(name, sizeof name, "/rocprofsys-causal-test-%d", (int)getpid());
    return shm_open(name, O_CREAT | O_RDWR, 0600) >= 0 && shm_unlink(name) == 0;
}
#else
static void *sleep_for_ever(void *unused) {
    for (;;) pause();
    return unused;
}

// Notes in a file which ticks the profiler's timers count.
static void describe_timer(void) {
    FILE *timers = fopen("/proc/self/timers", "r"), *description = fopen("timer", "w");
    char line[100];
    int clock = 0;
    while (timers && fgets(line, sizeof line, timers)) sscanf(line, "ClockID: %d", &clock);
    fputs((clock & 3) == 1 ? "user mode\n" : "any mode\n", description);
    fclose(description);
}

int main(int count, char **words) {
    static char buffer[1 << 18];
    (void)words;
    if (count > 1) return printf("%s, closefrom: %d\n", gnu_get_libc_version(), dlsym(NULL, "closefrom") != NULL) < 0;
    int (*use_shared_memory)(void) = (int (*)(void))dlsym(dlopen("./plugin.so", RTLD_NOW), "use_shared_memory");
    int random = open("/dev/urandom", O_RDONLY), cut_short = 0;
    pthread_t sleeper;
    void *result;
    pthread_create(&sleeper, NULL, sleep_for_ever, NULL);
    usleep(20000);
    pthread_cancel(sleeper);
    pthread_join(sleeper, &result);
    for (time_t end = time(NULL) + 4; time(NULL) < end;) {
        for (unsigned long i = 0, x = 1; i < 600000; i++) __asm__ volatile("imul %0, %0" : "+r"(x)); /* in user mode */
        cut_short += read(random, buffer, sizeof buffer) != sizeof buffer; /* in the kernel */
        ROCPROFSYS_CAUSAL_PROGRESS_NAMED("unit");
    }
    describe_timer();
    printf("shared memory: %d, cancelled: %d, cut short: %d\n", use_shared_memory(), result == PTHREAD_CANCELED, cut_short);
}
#endif
