/* Loads the library in argv[1], and with it a GPU runtime, with RTLD_LOCAL. Then runs a kernel through it. */
#include "gpu.h"

#include <dlfcn.h>
#include <rocprofiler-systems/causal.h>

#define FIND(name) ((__typeof__(&name))dlsym(plugin, #name))

int main(int argc, char **argv) {
    void *plugin = argc > 1 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : 0;
    if (!plugin) return 1;
    FIND(gpu_open)();
    for (int round = 0; round < 50; round++) {
        FIND(gpu_launch)(1, GPU_FIRST, 1000);
        FIND(gpu_wait)(1);
        ROCPROFSYS_CAUSAL_PROGRESS;
    }
    return dlclose(plugin);
}
