/* Reaches the CUDA driver as nvcc's static runtime does: by dlopen, then dlsym for one function that finds the rest. */
#ifndef DRIVER_H
#define DRIVER_H

#include <cuda.h>
#include <cudaTypedefs.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

/* Whether the null stream is the calling thread's own, as with nvcc --default-stream per-thread. */
static int per_thread_streams;

static inline void *driver_function(const char *name, int version) {
    static PFN_cuGetProcAddress_v12000 look_up;
    if (!look_up) {
        void *driver = dlopen("libcuda.so.1", RTLD_NOW);
        if (!driver || !(look_up = (PFN_cuGetProcAddress_v12000)dlsym(driver, "cuGetProcAddress_v2"))) {
            fprintf(stderr, "%s\n", dlerror());
            exit(1);
        }
        look_up("cuGetProcAddress", (void **)&look_up, 12000, 0, NULL);
    }
    void *function = NULL;
    look_up(name, &function, version, per_thread_streams ? CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM : 0, NULL);
    return function;
}

static inline void driver_check(CUresult result, const char *name) {
    if (result == CUDA_SUCCESS) return;
    fprintf(stderr, "%s failed with %d\n", name, result);
    exit(1);
}

/* Calls a function with the header's type for that name and version. It must succeed. */
#define CALL(name, version, ...)                                                                                       \
    do {                                                                                                               \
        static PFN_##name##_v##version found;                                                                          \
        if (!found) found = (PFN_##name##_v##version)driver_function(#name, version);                                  \
        driver_check(found(__VA_ARGS__), #name);                                                                       \
    } while (0)

#endif
