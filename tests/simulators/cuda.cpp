// A simulated libcuda, built against the real CUDA headers.
//
// It exports cuGetProcAddress_v2 and gives out everything else through that, which is how the CUDA runtime reaches the
// real one. A module is ignored, and a function is just its name.
#include "device.hpp"

#include <cuda.h>
#include <cudaTypedefs.h>

#include <map>
#include <string>

using namespace simulated;

namespace {

CUresult done(int status) { return static_cast<CUresult>(status); }

// A context is its device's number, plus one.
CUcontext context_of(int device) { return reinterpret_cast<CUcontext>(static_cast<intptr_t>(device) + 1); }
int device_of(CUcontext context) { return static_cast<int>(reinterpret_cast<intptr_t>(context)) - 1; }
thread_local std::vector<int> pushed;
std::atomic<int> retained[device_count];
// A kernel of a library, unlike a function of a module, is its name after this byte.
constexpr char kernel_mark = '@';

Event *event_of(CUevent event) { return reinterpret_cast<Event *>(event); }

template <bool PerThread> Stream *stream_of(CUstream stream) {
    return machine().stream(PerThread && !stream ? CU_STREAM_PER_THREAD : stream);
}

template <bool PerThread> CUresult launch(CUfunction function, void **arguments, CUstream stream, Way way) {
    if (!function) return CUDA_ERROR_INVALID_HANDLE;
    Stream *on = stream_of<PerThread>(stream);
    static const bool blocks = getenv("CUDA_LAUNCH_BLOCKING");
    const bool is_collective = strstr(reinterpret_cast<const char *>(function), "ncclDevKernel");
    const Nanos duration = kernel_duration(arguments);
    return done(is_collective ? machine().collective(on, duration) : machine().launch(on, duration, blocks ? Way::blocking : way));
}

// A function's forms, by the version that introduced each.
using Table = std::map<std::string, std::map<int, void *>>;

template <class Pointer> void add(Table &table, const char *name, int version, Pointer function) {
    table[name][version] = reinterpret_cast<void *>(function);
}

// Checks each function against the header's type for that name and version.
#define ADD(name, version, ...) add<PFN_##name##_v##version>(table, #name, version, __VA_ARGS__)

// The functions that have a second form for programs built with per-thread default streams.
template <bool PerThread> void add_stream_functions(Table &table) {
    ADD(cuLaunchKernel, 4000,
        [](CUfunction function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, CUstream stream,
           void **arguments, void **) { return launch<PerThread>(function, arguments, stream, Way::queued); });
    ADD(cuLaunchKernelEx, 11060, [](const CUlaunchConfig *config, CUfunction function, void **arguments, void **) {
        const bool overlaps = config->numAttrs && config->attrs->id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
        return launch<PerThread>(function, arguments, config->hStream, overlaps ? Way::overlapping : Way::queued);
    });
    // All host memory is pageable.
    ADD(cuMemcpyHtoDAsync, 3020, [](CUdeviceptr, const void *, size_t bytes, CUstream stream) {
        return done(machine().launch(stream_of<PerThread>(stream), static_cast<Nanos>(bytes), Way::staged));
    });
    ADD(cuLaunchHostFunc, 10000, [](CUstream stream, CUhostFn function, void *data) {
        return done(machine().call_back(stream_of<PerThread>(stream), [=] { function(data); }));
    });
    ADD(cuMemcpyDtoH, 3020, [](void *, CUdeviceptr, size_t bytes) {
        return done(machine().launch(stream_of<PerThread>(nullptr), static_cast<Nanos>(bytes), Way::blocking));
    });
    ADD(cuStreamSynchronize, 2000,
        [](CUstream stream) { return done(machine().finish(stream_of<PerThread>(stream), true)); });
    ADD(cuStreamQuery, 2000,
        [](CUstream stream) { return done(machine().finish(stream_of<PerThread>(stream), false)); });
    ADD(cuStreamWaitEvent, 3020, [](CUstream stream, CUevent event, unsigned) {
        return done(machine().hold(stream_of<PerThread>(stream), event_of(event)));
    });
    ADD(cuStreamAddCallback, 5000, [](CUstream stream, CUstreamCallback function, void *data, unsigned) {
        return done(machine().call_back(stream_of<PerThread>(stream), [=] { function(stream, CUDA_SUCCESS, data); }));
    });
    ADD(cuEventRecord, 2000, [](CUevent event, CUstream stream) {
        return done(machine().record(event_of(event), stream_of<PerThread>(stream)));
    });
    ADD(cuStreamBeginCapture, 10010, [](CUstream stream, CUstreamCaptureMode) {
        return done(machine().begin_capture(stream_of<PerThread>(stream)));
    });
    ADD(cuStreamEndCapture, 10000, [](CUstream stream, CUgraph *graph) {
        return done(machine().end_capture(stream_of<PerThread>(stream), reinterpret_cast<Graph **>(graph)));
    });
    ADD(cuGraphLaunch, 10000, [](CUgraphExec graph, CUstream stream) {
        return done(machine().launch(stream_of<PerThread>(stream), *reinterpret_cast<Graph *>(graph)));
    });
}

CUresult look_up(const char *name, void **function, int version, cuuint64_t flags,
                 CUdriverProcAddressQueryResult *found);

void add_context_functions(Table &table) {
    ADD(cuInit, 2000, [](unsigned) { return CUDA_SUCCESS; });
    ADD(cuDevicePrimaryCtxRetain, 7000, [](CUcontext *context, CUdevice device) {
        *context = context_of(device);
        retained[device]++;
        return CUDA_SUCCESS;
    });
    ADD(cuDevicePrimaryCtxRelease, 11000, [](CUdevice device) {
        if (--retained[device] == 0) machine().reset();
        return CUDA_SUCCESS;
    });
    ADD(cuDevicePrimaryCtxGetState, 7000, [](CUdevice device, unsigned *flags, int *active) {
        *flags = 0;
        *active = retained[device] > 0;
        return CUDA_SUCCESS;
    });
    ADD(cuDevicePrimaryCtxReset, 11000, [](CUdevice) {
        machine().reset();
        return CUDA_SUCCESS;
    });
    ADD(cuCtxGetCurrent, 4000, [](CUcontext *context) {
        *context = context_of(current_device);
        return CUDA_SUCCESS;
    });
    ADD(cuCtxPushCurrent, 4000, [](CUcontext context) {
        pushed.push_back(current_device);
        current_device = device_of(context);
        return CUDA_SUCCESS;
    });
    ADD(cuCtxPopCurrent, 4000, [](CUcontext *context) {
        *context = context_of(current_device);
        current_device = pushed.back();
        pushed.pop_back();
        return CUDA_SUCCESS;
    });
    ADD(cuCtxSynchronize, 2000, [] { return done(machine().finish_device()); });
    ADD(cuModuleLoadData, 2000, [](CUmodule *, const void *) { return CUDA_SUCCESS; });
    ADD(cuMemAlloc, 3020, [](CUdeviceptr *, size_t) { return CUDA_SUCCESS; });
    ADD(cuModuleGetFunction, 2000, [](CUfunction *function, CUmodule, const char *name) {
        *function = reinterpret_cast<CUfunction>(strdup(name));
        return CUDA_SUCCESS;
    });
    ADD(cuFuncGetName, 12030, [](const char **name, CUfunction function) {
        *name = reinterpret_cast<const char *>(function);
        return function && **name != kernel_mark ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
    });
    ADD(cuLibraryGetKernel, 12000, [](CUkernel *kernel, CUlibrary, const char *name) {
        *kernel = reinterpret_cast<CUkernel>(strdup((kernel_mark + std::string(name)).c_str()));
        return CUDA_SUCCESS;
    });
    ADD(cuKernelGetName, 12030, [](const char **name, CUkernel kernel) {
        *name = reinterpret_cast<const char *>(kernel) + 1;
        return kernel && (*name)[-1] == kernel_mark ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
    });
    ADD(cuGraphAddNode, 12020,
        [](CUgraphNode *, CUgraph, const CUgraphNode *, size_t, CUgraphNodeParams *) { return CUDA_SUCCESS; });
}

void add_object_functions(Table &table) {
    ADD(cuStreamCreate, 2000, [](CUstream *stream, unsigned flags) {
        *stream = reinterpret_cast<CUstream>(machine().create_stream(!(flags & CU_STREAM_NON_BLOCKING)));
        return CUDA_SUCCESS;
    });
    ADD(cuStreamGetFlags, 5050, [](CUstream handle, unsigned *flags) {
        machine().counts.last_stream_asked_about = reinterpret_cast<long>(handle);
        const Stream *stream = stream_of<false>(handle);
        if (!stream) return CUDA_ERROR_INVALID_HANDLE;
        *flags = stream->blocking ? CU_STREAM_DEFAULT : CU_STREAM_NON_BLOCKING;
        return CUDA_SUCCESS;
    });
    ADD(cuStreamGetCtx, 9020, [](CUstream stream, CUcontext *context) {
        *context = context_of(stream_of<false>(stream)->device);
        return CUDA_SUCCESS;
    });
    ADD(cuEventCreate, 2000, [](CUevent *event, unsigned) {
        *event = reinterpret_cast<CUevent>(machine().create_event());
        return CUDA_SUCCESS;
    });
    ADD(cuEventDestroy, 4000, [](CUevent event) { return done(machine().destroy_event(event_of(event))); });
    ADD(cuEventQuery, 2000, [](CUevent event) { return done(machine().finish(event_of(event), false)); });
    ADD(cuEventSynchronize, 2000, [](CUevent event) { return done(machine().finish(event_of(event), true)); });
    ADD(cuEventElapsedTime, 2000, [](float *milliseconds, CUevent from, CUevent to) {
        return done(machine().elapsed(milliseconds, event_of(from), event_of(to)));
    });
    ADD(cuGraphInstantiateWithFlags, 11040, [](CUgraphExec *executable, CUgraph graph, unsigned long long) {
        *executable = reinterpret_cast<CUgraphExec>(graph);
        return CUDA_SUCCESS;
    });
}

const Table &functions(bool per_thread) {
    const auto make = [](void (*add_streams)(Table &)) {
        Table &table = *new Table;
        add_streams(table);
        add_context_functions(table);
        add_object_functions(table);
        ADD(cuGetProcAddress, 12000, look_up);
        add(table, "simulator_count", 0, +[](const char *name) { return machine().counts.named(name); });
        // A form from a CUDA yet to come, whose arguments no profiler can know.
        add(table, "cuStreamQuery", 99000, +[](long number) { return number + 1; });
        return &table;
    };
    static const Table *tables[] = {make(add_stream_functions<false>), make(add_stream_functions<true>)};
    return *tables[per_thread];
}

CUresult look_up(const char *name, void **function, int version, cuuint64_t flags,
                 CUdriverProcAddressQueryResult *found) {
    const Table &table = functions(flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);
    *function = nullptr;
    if (table.count(name)) {
        for (const auto &[since, form] : table.at(name)) {
            if (since <= version) *function = form;
        }
    }
    if (found) *found = *function ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    return CUDA_SUCCESS;
}

} // namespace

__attribute__((visibility("default"))) CUresult cuGetProcAddress(const char *name, void **function, int version,
                                                                 cuuint64_t flags,
                                                                 CUdriverProcAddressQueryResult *found) {
    return look_up(name, function, version, flags, found);
}
