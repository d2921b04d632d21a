// Loads Python only as it runs, and has a line of its own beside the script's.
#include "../gains/work.h"
#include <dlfcn.h>

int main(void) {
    void *python = dlopen("libpython3.11.so.1.0", RTLD_NOW);
    void (*initialise)(void);
    int (*run)(const char *);
    *(void **)&initialise = dlsym(python, "Py_Initialize");
    *(void **)&run = dlsym(python, "PyRun_SimpleString");
    initialise();
    run("def script():\n    for turn in range(50000): turn * turn\n");
    for (;;) {
        WORK(1500); // in the host
        run("script()");
        count_unit();
    }
}
