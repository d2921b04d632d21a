// gpu.h on the HIP runtime, or on the CUDA runtime when nvcc compiles it.
#include "gpu.h"

#ifdef __NVCC__
#include <cuda_runtime.h>
#define API(name) cuda##name
#else
#include <hip/hip_runtime.h>
#define API(name) hip##name
#endif

#include <cstdio>
#include <cstdlib>

#define CHECK(call) check(API(call), #call)

static API(Stream_t) streams[GPU_STREAMS];
static API(Event_t) event;
static void *on_device, *on_host;

static void check(API(Error_t) error, const char *call) {
    if (error == API(Success)) return;
    fprintf(stderr, "%s: %s\n", call, API(GetErrorString)(error));
    exit(1);
}

// A GPU's clock runs at one to two cycles a nanosecond.
__device__ static void spin(long long cycles) {
    for (const long long start = clock64(); clock64() - start < cycles;) continue;
}

extern "C" __global__ void first_kernel(long long cycles) { spin(cycles); }
extern "C" __global__ void second_kernel(long long cycles) { spin(cycles); }
extern "C" __global__ void ncclDevKernel_AllReduce(long long cycles) { spin(cycles); }

void gpu_open() {
    CHECK(Malloc(&on_device, GPU_BUFFER_BYTES));
    on_host = malloc(GPU_BUFFER_BYTES);
    for (int stream = 1; stream < GPU_STREAMS; stream++) CHECK(StreamCreateWithFlags(&streams[stream], 0));
    CHECK(EventCreateWithFlags(&event, API(EventDisableTiming)));
    gpu_launch(0, GPU_FIRST, 1);
    gpu_launch(0, GPU_SECOND, 1);
    gpu_wait_for_all();
}

void gpu_launch(int stream, gpu_kernel kernel, double us) {
    const auto cycles = static_cast<long long>(us * 1000);
    if (kernel == GPU_FIRST) {
        first_kernel<<<1, 1, 0, streams[stream]>>>(cycles);
    } else if (kernel == GPU_SECOND) {
        second_kernel<<<1, 1, 0, streams[stream]>>>(cycles);
    } else {
        ncclDevKernel_AllReduce<<<1, 1, 0, streams[stream]>>>(cycles);
    }
    CHECK(GetLastError());
}

void gpu_read(double kilobytes) {
    CHECK(Memcpy(on_host, on_device, static_cast<size_t>(kilobytes * 1000), API(MemcpyDeviceToHost)));
}

void gpu_record(int stream) { CHECK(EventRecord(event, streams[stream])); }
void gpu_hold(int stream) { CHECK(StreamWaitEvent(streams[stream], event, 0)); }
void gpu_wait(int stream) { CHECK(StreamSynchronize(streams[stream])); }
void gpu_wait_for_all() { CHECK(DeviceSynchronize()); }

int gpu_event_is_done() {
    const API(Error_t) state = API(EventQuery)(event);
    if (state != API(ErrorNotReady)) check(state, "EventQuery");
    return state == API(Success);
}
