/* Launches the kernel that the argument names, on the simulated CUDA driver. With "hsa" it also makes a queue of HSA's. */
#include "driver.h"
#include <rocprofiler-systems/causal.h>
#include <string.h>

int main(int count, char **arguments) {
    CUfunction kernel;
    CALL(cuModuleGetFunction, 2000, &kernel, NULL, arguments[count - 1]);
    if (strcmp(arguments[count - 1], "hsa") == 0) {
        int (*create)(void);
        *(void **)&create = dlsym(dlopen("./libhsa-runtime64.so.1", RTLD_NOW), "hsa_queue_create");
        if (create() != 0) return 1;
    }
    for (int round = 0; round < 400; round++) {
        CALL(cuLaunchKernel, 4000, kernel, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&(int64_t){2000000}}, NULL);
        CALL(cuCtxSynchronize, 2000);
        ROCPROFSYS_CAUSAL_PROGRESS_NAMED("round");
    }
    return 0;
}
