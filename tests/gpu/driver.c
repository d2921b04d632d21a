/* gpu.h on the simulated CUDA driver, which needs no module. */
#include "driver.h"
#include "gpu.h"

static CUstream streams[GPU_STREAMS];
static CUfunction kernels[2];
static CUevent event;
static PFN_cuEventQuery_v2000 query;

void gpu_open(void) {
    per_thread_streams = getenv("GPU_PER_THREAD_STREAMS") != NULL;
    CUcontext context;
    CALL(cuInit, 2000, 0);
    CALL(cuDevicePrimaryCtxRetain, 7000, &context, 0);
    CALL(cuCtxPushCurrent, 4000, context);
    CALL(cuModuleGetFunction, 2000, &kernels[GPU_FIRST], NULL, "first_kernel");
    CALL(cuModuleGetFunction, 2000, &kernels[GPU_SECOND], NULL, "second_kernel");
    for (int stream = 1; stream < GPU_STREAMS; stream++) CALL(cuStreamCreate, 2000, &streams[stream], 0);
    CALL(cuEventCreate, 2000, &event, CU_EVENT_DISABLE_TIMING);
    query = (PFN_cuEventQuery_v2000)driver_function("cuEventQuery", 2000);
    gpu_launch(0, GPU_FIRST, 1);
    gpu_launch(0, GPU_SECOND, 1);
    gpu_wait_for_all();
}

void gpu_launch(int stream, enum gpu_kernel kernel, double us) {
    int64_t nanoseconds = (int64_t)(us * 1000);
    void *arguments[] = {&nanoseconds};
    if (kernel == GPU_FIRST) {
        CALL(cuLaunchKernel, 4000, kernels[kernel], 1, 1, 1, 1, 1, 1, 0, streams[stream], arguments, NULL);
    } else {
        const CUlaunchConfig config = {1, 1, 1, 1, 1, 1, 0, streams[stream], NULL, 0};
        CALL(cuLaunchKernelEx, 11060, &config, kernels[kernel], arguments, NULL);
    }
}

void gpu_read(double kilobytes) { CALL(cuMemcpyDtoH, 3020, NULL, 0, (size_t)(kilobytes * 1000)); }
void gpu_record(int stream) { CALL(cuEventRecord, 2000, event, streams[stream]); }
void gpu_hold(int stream) { CALL(cuStreamWaitEvent, 3020, streams[stream], event, 0); }
int gpu_event_is_done(void) { return query(event) == CUDA_SUCCESS; }
void gpu_wait(int stream) { CALL(cuStreamSynchronize, 2000, streams[stream]); }
void gpu_wait_for_all(void) { CALL(cuCtxSynchronize, 2000); }
