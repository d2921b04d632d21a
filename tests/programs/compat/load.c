/* Opens a library privately, as Python opens an extension, and runs its main. A second argument adds RTLD_DEEPBIND. */

#define _GNU_SOURCE
#include "check.h"

#include <dlfcn.h>

int main(int argc, char **argv) {
    void *library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL | (argc > 2 ? RTLD_DEEPBIND : 0));
    int (*run)(void) = NULL;
    CHECK(library != NULL);
    *(void **)&run = dlsym(library, "main");
    CHECK(run != NULL);
    return run();
}
