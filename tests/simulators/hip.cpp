// A simulated libamdhip64, built against the real HIP headers and with the real symbol versions (hip.map).
//
// The last error is the result of the latest call, as before ROCm 7. With SIMULATED_ROCM_7 set, a failure stays until it
// is taken, and an event can do without its fence.
#include "device.hpp"

#include <dlfcn.h>
#include <hip/hip_runtime_api.h>

#include <map>
#include <string>

using namespace simulated;

namespace {

thread_local hipError_t last_error = hipSuccess;

struct Configuration {
    dim3 grid, block;
    size_t shared = 0;
    hipStream_t stream = nullptr;
};
thread_local Configuration configuration;

// Filled as the program starts, before it has threads.
std::map<const void *, std::string> &kernels() {
    static auto *kernels = new std::map<const void *, std::string>;
    return *kernels;
}

bool is_recent() {
    static const bool recent = getenv("SIMULATED_ROCM_7");
    return recent;
}

// A module's function is its name. A launch takes one in place of a stub.
std::set<const void *> module_functions;

hipError_t done(int status) {
    // Any call sets up the runtime's state of the thread.
    machine().stream(nullptr);
    const auto error = static_cast<hipError_t>(status);
    if (!is_recent() || (error != hipSuccess && error != hipErrorNotReady)) last_error = error;
    return error;
}

Stream *stream_of(hipStream_t stream) { return machine().stream(stream); }
hipStream_t per_thread(hipStream_t stream) { return reinterpret_cast<uintptr_t>(stream) > 1 ? stream : hipStreamPerThread; }
Event *event_of(hipEvent_t event) { return reinterpret_cast<Event *>(event); }

// The runtime's functions never call each other by their exported names, which a profiler would see.
hipError_t launch(const void *function, void **arguments, hipStream_t stream) {
    if (!kernels().count(function) && !module_functions.count(function)) return done(hipErrorInvalidDeviceFunction);
    const auto named = kernels().find(function);
    const bool is_collective = named != kernels().end() && std::string_view(named->second).rfind("nccl", 0) == 0;
    const Nanos duration = kernel_duration(arguments);
    return done(is_collective ? machine().collective(stream_of(stream), duration) : machine().launch(stream_of(stream), duration));
}

hipError_t copy(size_t bytes, hipStream_t stream, bool blocking) {
    return done(machine().launch(stream_of(stream), static_cast<Nanos>(bytes), blocking ? Way::blocking : Way::queued));
}

// Only memory from hipHostMalloc can be copied behind the host's back.
thread_local std::set<const void *> pinned;

} // namespace

extern "C" {

long simulator_count(const char *name) { return machine().counts.named(name); }

void **__hipRegisterFatBinary(const void *) {
    static void *module;
    return &module;
}
void __hipUnregisterFatBinary(void **) {}
void __hipRegisterFunction(void **, const void *stub, char *, const char *name, unsigned, void *, void *, void *,
                           void *, int *) {
    kernels()[stub] = name;
}
hipError_t __hipPushCallConfiguration(dim3 grid, dim3 block, size_t shared, hipStream_t stream) {
    configuration = {grid, block, shared, stream};
    return done(success);
}
hipError_t __hipPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared, hipStream_t *stream) {
    *grid = configuration.grid;
    *block = configuration.block;
    *shared = configuration.shared;
    *stream = configuration.stream;
    return done(success);
}
const char *hipKernelNameRefByPtr(const void *stub, hipStream_t) {
    const auto found = kernels().find(stub);
    return found == kernels().end() ? nullptr : found->second.c_str();
}
const char *hipKernelNameRef(hipFunction_t function) {
    if (!module_functions.count(function)) abort();
    return reinterpret_cast<const char *>(function);
}
hipError_t hipModuleGetFunction(hipFunction_t *function, hipModule_t, const char *name) {
    module_functions.insert(*function = reinterpret_cast<hipFunction_t>(strdup(name)));
    return done(success);
}
// It searches the runtime alone, so it finds no profiler's wrapper.
hipError_t hipGetProcAddress(const char *name, void **function, int, uint64_t, void *) {
    *function = dlvsym(dlopen("libamdhip64.so.5", RTLD_LAZY | RTLD_NOLOAD), name, "hip_4.2");
    return done(*function ? success : invalid_value);
}

hipError_t hipPeekAtLastError() { return last_error; }
hipError_t hipGetLastError() {
    const hipError_t error = last_error;
    last_error = hipSuccess;
    return error;
}
const char *hipGetErrorString(hipError_t) { return "simulated error"; }

hipError_t hipGetDeviceCount(int *count) {
    *count = device_count;
    return done(success);
}
hipError_t hipGetDevice(int *device) {
    *device = current_device;
    return done(success);
}
hipError_t hipSetDevice(int device) {
    if (device < 0 || device >= device_count) return done(hipErrorInvalidDevice);
    current_device = device;
    return done(success);
}
hipError_t hipDeviceSynchronize() { return done(machine().finish_device()); }
hipError_t hipDeviceReset() {
    machine().reset();
    return done(success);
}

hipError_t hipMalloc(void **memory, size_t) {
    *memory = malloc(1);
    return done(success);
}
hipError_t hipHostMalloc(void **memory, size_t bytes, unsigned) {
    pinned.insert(*memory = calloc(1, bytes));
    return done(success);
}
hipError_t hipFree(void *memory) {
    const Status status = memory ? machine().finish_device() : success;
    free(memory);
    return done(status);
}

hipError_t hipLaunchKernel(const void *function, dim3, dim3, void **arguments, size_t, hipStream_t stream) {
    return launch(function, arguments, stream);
}
hipError_t hipLaunchKernel_spt(const void *function, dim3, dim3, void **arguments, size_t, hipStream_t stream) {
    return launch(function, arguments, per_thread(stream));
}
hipError_t hipMemcpy(void *, const void *, size_t bytes, hipMemcpyKind kind) {
    return copy(bytes, nullptr, kind != hipMemcpyDeviceToDevice);
}
hipError_t hipMemcpyAsync(void *to, const void *from, size_t bytes, hipMemcpyKind kind, hipStream_t stream) {
    return copy(bytes, stream, kind != hipMemcpyDeviceToDevice && !pinned.count(to) && !pinned.count(from));
}
hipError_t hipMemsetAsync(void *, int, size_t bytes, hipStream_t stream) { return copy(bytes, stream, false); }

hipError_t hipStreamCreateWithFlags(hipStream_t *stream, unsigned flags) {
    *stream = reinterpret_cast<hipStream_t>(machine().create_stream(!(flags & hipStreamNonBlocking)));
    return done(success);
}
hipError_t hipStreamDestroy(hipStream_t stream) { return done(machine().destroy_stream(stream_of(stream))); }
hipError_t hipStreamGetFlags(hipStream_t handle, unsigned *flags) {
    machine().counts.last_stream_asked_about = reinterpret_cast<long>(handle);
    const Stream *stream = handle ? stream_of(handle) : nullptr;
    if (!stream) return done(invalid_value);
    *flags = stream->blocking ? hipStreamDefault : hipStreamNonBlocking;
    return done(success);
}
// Like ROCm 5, this does not check the handle.
int hipGetStreamDeviceId(hipStream_t stream) {
    return stream ? reinterpret_cast<Stream *>(stream)->device : current_device;
}
hipError_t hipStreamSynchronize(hipStream_t stream) { return done(machine().finish(stream_of(stream), true)); }
hipError_t hipStreamSynchronize_spt(hipStream_t stream) {
    return done(machine().finish(stream_of(per_thread(stream)), true));
}
hipError_t hipStreamQuery(hipStream_t stream) { return done(machine().finish(stream_of(stream), false)); }
hipError_t hipStreamAddCallback(hipStream_t stream, hipStreamCallback_t function, void *data, unsigned) {
    return done(machine().call_back(stream_of(stream), [=] { function(stream, hipSuccess, data); }));
}
hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned) {
    return done(machine().hold(stream_of(stream), event_of(event)));
}
hipError_t hipStreamWaitValue32(hipStream_t, void *, uint32_t, unsigned, uint32_t) { return done(success); }

hipError_t hipEventCreateWithFlags(hipEvent_t *event, unsigned flags) {
    const bool fences = !(flags & 0x20000000); // hipEventDisableSystemFence
    if (!fences && !is_recent()) return done(invalid_value);
    *event = reinterpret_cast<hipEvent_t>(machine().create_event(fences));
    return done(success);
}
hipError_t hipEventDestroy(hipEvent_t event) { return done(machine().destroy_event(event_of(event))); }
hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) {
    return done(machine().record(event_of(event), stream_of(stream)));
}
hipError_t hipEventSynchronize(hipEvent_t event) { return done(machine().finish(event_of(event), true)); }
hipError_t hipEventQuery(hipEvent_t event) {
    machine().follow_to_stream(event_of(event));
    return done(machine().finish(event_of(event), false));
}
hipError_t hipEventElapsedTime(float *milliseconds, hipEvent_t from, hipEvent_t to) {
    machine().follow_to_stream(event_of(from));
    return done(machine().elapsed(milliseconds, event_of(from), event_of(to)));
}

hipError_t hipStreamBeginCapture(hipStream_t stream, hipStreamCaptureMode) {
    return done(machine().begin_capture(stream_of(stream)));
}
hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t *graph) {
    return done(machine().end_capture(stream_of(stream), reinterpret_cast<Graph **>(graph)));
}
hipError_t hipGraphGetNodes(hipGraph_t graph, hipGraphNode_t *, size_t *count) {
    *count = reinterpret_cast<Graph *>(graph)->size();
    return done(success);
}
hipError_t hipGraphInstantiate(hipGraphExec_t *executable, hipGraph_t graph, hipGraphNode_t *, char *, size_t) {
    *executable = reinterpret_cast<hipGraphExec_t>(graph);
    return done(success);
}
hipError_t hipGraphLaunch(hipGraphExec_t graph, hipStream_t stream) {
    return done(machine().launch(stream_of(stream), *reinterpret_cast<Graph *>(graph)));
}

} // extern "C"
