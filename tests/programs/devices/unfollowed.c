/* KERNEL WAY: launches that kernel on the simulated CUDA driver. It may also make a queue of HSA's, capture the kernel, or never wait. */
#include "driver.h"
#include <rocprofiler-systems/causal.h>
#include <string.h>
#include <unistd.h>

int main(int count, char **arguments) {
    const char *way = arguments[count - 1];
    void *duration[] = {&(int64_t){2000000}};
    CUfunction kernel;
    CALL(cuModuleGetFunction, 2000, &kernel, NULL, arguments[1]);
    if (strcmp(way, "hsa") == 0) {
        int (*create)(void);
        *(void **)&create = dlsym(dlopen("./libhsa-runtime64.so.1", RTLD_NOW), "hsa_queue_create");
        if (create() != 0) return 1;
    }
    if (strcmp(way, "capture") == 0) {
        CUstream stream;
        CALL(cuStreamCreate, 2000, &stream, 0);
        CALL(cuStreamBeginCapture, 10010, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
        CALL(cuLaunchKernel, 4000, kernel, 1, 1, 1, 1, 1, 1, 0, stream, duration, NULL);
        CALL(cuStreamEndCapture, 10000, stream, &(CUgraph){NULL});
    }
    for (int round = 0; round < 400; round++) {
        CALL(cuLaunchKernel, 4000, kernel, 1, 1, 1, 1, 1, 1, 0, NULL, duration, NULL);
        usleep(100);
        if (strcmp(way, "ahead") != 0 || round % 40 == 39) CALL(cuCtxSynchronize, 2000);
        ROCPROFSYS_CAUSAL_PROGRESS_NAMED("round");
    }
    return 0;
}
