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
hipError_t hipGetProcAddress(const char *, void **, int, uint64_t, void *);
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

static void a_thread_that_ends() {
    auto *const legacy = reinterpret_cast<hipStream_t>(1);
    std::thread([&] {
        SHOW(launch(legacy, 100, hipLaunchKernel_spt));
        SHOW(hipStreamSynchronize_spt(nullptr));
        SHOW(launch(nullptr, 20000, hipLaunchKernel_spt));
    }).join();
    SHOW(launch(nullptr, 30000));
    SHOW(hipDeviceSynchronize());
}

// As Triton launches its kernels.
static void a_handle_through_a_pointer() {
    hipFunction_t function = nullptr;
    decltype(hipLaunchKernel_spt) *how = nullptr;
    int64_t nanoseconds = 1000;
    void *arguments[] = {&nanoseconds};
    SHOW(hipModuleGetFunction(&function, nullptr, "from_a_module"));
    SHOW(hipGetProcAddress("hipLaunchKernel", reinterpret_cast<void **>(&how), 0, 0, nullptr));
    SHOW(how(function, dim3(1), dim3(1), arguments, 0, nullptr));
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
    a_thread_that_ends();
    a_handle_through_a_pointer();
    errors();
    capture();
    devices_and_streams();
    printf("%ld waits, %ld misuses\n", simulator_count("waits"), simulator_count("misuses"));
    if (getenv("SIMULATED_ROCM_7")) printf("%ld fences\n", simulator_count("fences"));
}
