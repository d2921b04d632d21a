// Prints all that a program can see of the simulated HIP runtime's state, after calls that a profiler follows.
// With an argument, it queues that many kernels without waiting instead.
#include <hip/hip_runtime_api.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <thread>

extern "C" {
long simulator_count(const char *name);
void __hipRegisterFunction(void **, const void *, char *, const char *, unsigned, void *, void *, void *, void *,
                           int *);
hipError_t hipLaunchKernel_spt(const void *, dim3, dim3, void **, size_t, hipStream_t);
hipError_t hipStreamSynchronize_spt(hipStream_t);
}

#define SHOW(call) show(#call, call)

static const char stub = 0;
static char page[1];

static void show(const char *call, hipError_t result) {
    printf("%s = %d, last %d\n", call, result, hipPeekAtLastError());
}

static hipError_t launch(hipStream_t stream, int64_t us, decltype(hipLaunchKernel_spt) *how = hipLaunchKernel) {
    int64_t nanoseconds = us * 1000;
    void *arguments[] = {&nanoseconds};
    return how(&stub, dim3(1), dim3(1), arguments, 0, stream);
}

static hipStream_t new_stream(unsigned flags = 0) {
    hipStream_t stream = nullptr;
    SHOW(hipStreamCreateWithFlags(&stream, flags));
    return stream;
}

static void errors() {
    SHOW(launch(nullptr, 20000));
    SHOW(launch(nullptr, 10));
    SHOW(hipLaunchKernel(page, dim3(1), dim3(1), nullptr, 0, nullptr));
    SHOW(launch(nullptr, 10));
    SHOW(hipGetLastError());
    SHOW(launch(reinterpret_cast<hipStream_t>(page), 10));
    SHOW(hipGetLastError());
    SHOW(hipMemcpy(page, page, 1000, hipMemcpyDeviceToDevice));
    SHOW(hipMemcpyAsync(page, page, 1000, hipMemcpyDeviceToHost, nullptr));
    SHOW(hipStreamQuery(nullptr));
}

static void capture() {
    hipStream_t captured = new_stream(hipStreamNonBlocking), other = new_stream(hipStreamNonBlocking);
    hipGraph_t graph = nullptr;
    hipGraphExec_t executable = nullptr;
    size_t nodes = 0;
    SHOW(launch(other, 5000));
    SHOW(hipStreamBeginCapture(captured, hipStreamCaptureModeGlobal));
    SHOW(launch(captured, 100));
    std::thread([&] { SHOW(launch(other, 100)); }).join();
    SHOW(hipMemsetAsync(page, 0, 1000, captured));
    SHOW(hipStreamEndCapture(captured, &graph));
    SHOW(hipGraphGetNodes(graph, nullptr, &nodes));
    printf("%zu nodes\n", nodes);
    SHOW(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
    SHOW(hipGraphLaunch(executable, captured));
    SHOW(hipDeviceSynchronize());
}

static void devices_and_streams() {
    int device = -1;
    SHOW(hipSetDevice(1));
    hipStream_t far = new_stream();
    SHOW(hipSetDevice(0));
    SHOW(launch(far, 100));
    SHOW(hipGetDevice(&device));
    printf("device %d\n", device);
    SHOW(hipStreamSynchronize(far));
    SHOW(launch(far, 20000));
    SHOW(hipStreamDestroy(far));
    SHOW(hipSetDevice(1));
    SHOW(launch(nullptr, 100));
    SHOW(launch(nullptr, 100, hipLaunchKernel_spt));
    SHOW(hipStreamSynchronize_spt(nullptr));
    SHOW(hipStreamWaitValue32(nullptr, page, 0, 0, 0));
    SHOW(launch(nullptr, 1000));
    SHOW(hipDeviceReset());
    SHOW(launch(nullptr, 100));
    SHOW(hipDeviceSynchronize());
}

int main(int argc, char **argv) {
    __hipRegisterFunction(nullptr, &stub, nullptr, "_Z5scaleIfEvPT_", 0, nullptr, nullptr, nullptr, nullptr, nullptr);
    if (argc > 1) {
        // The first outlasts the program, so that none finishes.
        for (int count = 0; count < atoi(argv[1]); count++) (void)launch(nullptr, count ? 1 : 3'600'000'000);
        printf("%ld\n", simulator_count("most events"));
        return 0;
    }
    errors();
    capture();
    devices_and_streams();
    printf("%ld waits, %ld misuses\n", simulator_count("waits"), simulator_count("misuses"));
}
