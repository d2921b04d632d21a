// Loads the library that it is given, and calls its `tick` 500 times.
#include <dlfcn.h>

int main(int count, char **arguments) {
    void (*tick)(void);
    *(void **)&tick = count > 1 ? dlsym(dlopen(arguments[1], RTLD_LAZY), "tick") : 0;
    for (int call = 0; tick && call < 500; call++) tick();
    return !tick;
}
