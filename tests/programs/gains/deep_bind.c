// Runs a library that binds to its own dependencies first, and so to the C library and not to any wrapper.
#define _GNU_SOURCE
#include <dlfcn.h>

int main(int count, char **arguments) {
    int (*run)(const char *);
    *(void **)&run = count > 1 ? dlsym(dlopen(arguments[1], RTLD_NOW | RTLD_DEEPBIND), "run") : 0;
    return !run || run("semaphore");
}
