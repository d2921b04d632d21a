// Programs whose only work is somewhere that a profiler may not look.
#include "scenario.h"
#include <dlfcn.h>

static void *step(void *unused) {
    work(500);
    ROCPROFSYS_CAUSAL_PROGRESS_NAMED("step");
    return unused;
}

static void *steps(void *unused) {
    do step(NULL);
    while (!is_time_to_stop());
    return unused;
}

static void *outlive(void *first) {
    join(*(pthread_t *)first);
    steps(NULL);
    puts("outlived main");
    return NULL;
}

int main(int argc, char **argv) {
    static pthread_t self;
    CHECK(argc > 1);
    limit(RLIMIT_CPU, 60);
    if (strcmp(argv[1], "plugin") == 0) {
        int (*plugin_step)(int) = (int (*)(int))dlsym(dlopen("./plugin.so", RTLD_NOW), "plugin_step");
        int home = open(".", O_RDONLY);
        CHECK(plugin_step && chdir("/") == 0);
        do plugin_step(0);
        while (faccessat(home, "stop", F_OK, 0) != 0);
    } else if (strcmp(argv[1], "constructor") == 0) {
        ((void (*)(void))dlsym(RTLD_DEFAULT, "plugin_finish"))();
    } else if (strcmp(argv[1], "child") == 0) {
        pid_t child = fork();
        if (child == 0) steps(NULL), exit(0);
        CHECK(status_of(child) == 0);
    } else if (strcmp(argv[1], "short_threads") == 0) {
        do join(start(step, NULL, 0));
        while (!is_time_to_stop());
    } else if (strcmp(argv[1], "after_main") == 0) {
        self = pthread_self();
        start(outlive, &self, 0);
        pthread_exit(NULL);
    } else if (strcmp(argv[1], "rare") == 0) {
        work(100000), step(NULL), work(100000);
    } else if (strcmp(argv[1], "never") == 0) {
        work(200000);
    } else {
        steps(NULL);
    }
    puts("finished");
    return 0;
}
