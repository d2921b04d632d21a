/* gpu.h on a CUDA driver, real or simulated. It compiles the kernels itself, so that no toolkit is needed. */
#include "driver.h"
#include "gpu.h"

static CUstream streams[GPU_STREAMS];
static CUfunction kernels[3];
static CUdeviceptr on_device;
static char on_host[GPU_BUFFER_BYTES];
static CUevent event;
static PFN_cuEventQuery_v2000 query;

/* Spins for as many cycles as its argument says. */
#define KERNEL(name)                                                                                                   \
    ".visible .entry " name "(.param .u64 cycles) {\n.reg .u64 %length, %end, %now;\n.reg .pred %more;\n"              \
    "ld.param.u64 %length, [cycles];\nmov.u64 %now, %clock64;\nadd.u64 %end, %now, %length;\n"                         \
    "again:\nmov.u64 %now, %clock64;\nsetp.lt.u64 %more, %now, %end;\n@%more bra again;\nret;\n}\n"
static const char code[] = ".version 6.0\n.target sm_50\n.address_size 64\n" KERNEL("first_kernel") KERNEL("second_kernel")
    KERNEL("ncclDevKernel_AllReduce");

void gpu_open(void) {
    per_thread_streams = getenv("GPU_PER_THREAD_STREAMS") != NULL;
    CUcontext context;
    CUmodule module = NULL;
    CALL(cuInit, 2000, 0);
    CALL(cuDevicePrimaryCtxRetain, 7000, &context, 0);
    CALL(cuCtxPushCurrent, 4000, context);
    CALL(cuModuleLoadData, 2000, &module, code);
    CALL(cuModuleGetFunction, 2000, &kernels[GPU_FIRST], module, "first_kernel");
    CALL(cuModuleGetFunction, 2000, &kernels[GPU_SECOND], module, "second_kernel");
    CALL(cuModuleGetFunction, 2000, &kernels[GPU_COLLECTIVE], module, "ncclDevKernel_AllReduce");
    CALL(cuMemAlloc, 3020, &on_device, GPU_BUFFER_BYTES);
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

void gpu_read(double kilobytes) { CALL(cuMemcpyDtoH, 3020, on_host, on_device, (size_t)(kilobytes * 1000)); }
void gpu_record(int stream) { CALL(cuEventRecord, 2000, event, streams[stream]); }
void gpu_hold(int stream) { CALL(cuStreamWaitEvent, 3020, streams[stream], event, 0); }
int gpu_event_is_done(void) { return query(event) == CUDA_SUCCESS; }
void gpu_wait(int stream) { CALL(cuStreamSynchronize, 2000, streams[stream]); }
void gpu_wait_for_all(void) { CALL(cuCtxSynchronize, 2000); }
