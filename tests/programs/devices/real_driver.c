/* Asks NVIDIA's own driver, which needs no GPU for that, for each function and version in the arguments. Prints the
 * exported name of each form that it gives, and whether the profiler's wrapper came in its place. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int count, char **arguments) {
    void *driver = dlopen(arguments[1], RTLD_NOW);
    int (*look_up)(const char *, void **, int, uint64_t, void *) = NULL;
    if (!driver || !(*(void **)&look_up = dlsym(driver, "cuGetProcAddress_v2"))) return 1;
    for (int word = 2; word + 1 < count; word += 2) {
        for (uint64_t default_stream = 1; default_stream <= 2; default_stream++) {
            void *function = NULL;
            Dl_info place;
            look_up(arguments[word], &function, atoi(arguments[word + 1]), default_stream, NULL);
            if (!function || !dladdr(function, &place)) continue;
            const char *outcome = strstr(place.dli_fname, "librocprof-sys-dl") ? "wrapped" : "missed";
            printf("%s %s %s %s\n", outcome, arguments[word], arguments[word + 1], place.dli_sname ? place.dli_sname : "");
        }
    }
    return 0;
}
