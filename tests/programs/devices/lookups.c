/* Built twice: as a library that defines getpid, and as a program with no GPU runtime that is linked with it. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

#ifdef LIBRARY
pid_t getpid(void) { return ((pid_t(*)(void))dlsym(RTLD_NEXT, "getpid"))(); }

int next_is_after_the_library(void) {
    Dl_info found, self;
    dladdr(dlsym(RTLD_NEXT, "getpid"), &found);
    dladdr((void *)next_is_after_the_library, &self);
    return found.dli_fbase != self.dli_fbase;
}
#else
int next_is_after_the_library(void);

int main(void) {
    const char *names[] = {"hipMalloc", "cuInit", "clGetPlatformIDs", "hipNothing", "cu", "close"};
    void *handles[] = {RTLD_DEFAULT, dlopen(NULL, RTLD_NOW), dlopen("libc.so.6", RTLD_NOW)};
    printf("next: %d\n", next_is_after_the_library());
    for (int handle = 0; handle < 3; handle++) {
        for (int name = 0; name < 6; name++) {
            const int found = dlsym(handles[handle], names[name]) != NULL;
            printf("%s: found %d, error %d\n", names[name], found, dlerror() != NULL);
        }
    }
    return 0;
}
#endif
