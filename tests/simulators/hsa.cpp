// As much of AMD's HSA runtime as LLVM's libomptarget uses, with one gfx90a.
//
// Kernels run one at a time and finish by the clock. No code runs: a kernel lasts as many nanoseconds as its first
// argument after libomptarget's own says. A copy is made at once, and lasts a nanosecond for each byte.
#include "device.hpp"

#include <elf.h>
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>

#include <list>

namespace {

using simulated::Nanos;
using simulated::now;

constexpr hsa_status_t ok = HSA_STATUS_SUCCESS;
constexpr uint64_t cpu = 1, gpu = 2;
constexpr char isa[] = "amdgcn-amd-amdhsa--gfx90a";

struct Queue;

struct Signal {
    std::atomic<hsa_signal_value_t> value{0};
    // When work that has been scheduled takes it to 0.
    std::atomic<Nanos> cleared_at{0};
    Queue *rings = nullptr;

    hsa_signal_value_t load() const { return cleared_at && now() >= cleared_at ? 0 : value.load(); }
};

struct Queue {
    hsa_queue_t seen{};
    Signal doorbell;
    std::atomic<uint64_t> written{0}, read{0};
};

// It starts once its signals are 0, and after the earlier work of its queue and of its engine.
struct Work {
    std::vector<Signal *> after;
    Queue *queue;
    Nanos *engine;
    Nanos length;
    Signal *completion;
};

struct Handler {
    Signal *signal;
    hsa_amd_signal_handler call;
    void *argument;
};

struct Symbol {
    // Null for a variable.
    const char *kernel_descriptor;
    std::vector<char> memory;
};

// Work takes so many percent longer on an engine that has been idle for long.
const Nanos cold_percent = atol(getenv("SIMULATED_COLD_PERCENT") ?: "0");
constexpr Nanos long_idle = 2'500'000;

struct Runtime {
    std::mutex mutex;
    std::condition_variable changed;
    std::list<Work> unscheduled;
    std::list<Handler> handlers;
    Nanos computing_until = 0, copying_until = 0;
    const char *image = nullptr;

    void schedule() {
        for (auto work = unscheduled.begin(); work != unscheduled.end();) {
            const auto is_known = [](Signal *signal) { return signal->value == 0 || signal->cleared_at; };
            const auto is_ahead = [&](const Work &other) { return other.queue && other.queue == work->queue; };
            if (!std::all_of(work->after.begin(), work->after.end(), is_known) ||
                std::any_of(unscheduled.begin(), work, is_ahead)) {
                ++work;
                continue;
            }
            Nanos start = std::max(now() + simulated::launch_latency, *work->engine);
            for (Signal *signal : work->after) start = std::max(start, signal->cleared_at.load());
            const bool is_cold = start - *work->engine > long_idle;
            *work->engine = start + work->length + (is_cold ? work->length * cold_percent / 100 : 0);
            if (work->completion) work->completion->cleared_at = *work->engine;
            unscheduled.erase(work);
            work = unscheduled.begin();
        }
        if (!handlers.empty()) changed.notify_one();
    }

    [[noreturn]] void call_handlers() {
        for (std::unique_lock lock(mutex);;) {
            const auto due = [](const Handler &it) { return it.signal->value ? it.signal->cleared_at.load() ?: INT64_MAX : 0; };
            const auto next = std::min_element(handlers.begin(), handlers.end(), [&](auto &a, auto &b) { return due(a) < due(b); });
            if (next == handlers.end() || due(*next) == INT64_MAX) {
                changed.wait(lock);
            } else if (due(*next) > now()) {
                changed.wait_for(lock, std::chrono::nanoseconds(due(*next) - now()));
            } else {
                const Handler handler = *next;
                handlers.erase(next);
                lock.unlock();
                handler.call(0, handler.argument);
                lock.lock();
            }
        }
    }
};

// Its thread outlives `main`.
Runtime &runtime = *new Runtime;

template <typename T> T *object(uint64_t handle) { return reinterpret_cast<T *>(handle); }
template <typename T> uint64_t handle(T *object) { return reinterpret_cast<uint64_t>(object); }

template <typename T> hsa_status_t give(void *to, const T &value) {
    memcpy(to, &value, sizeof value);
    return ok;
}

void take_packets(Queue &queue, uint64_t last) {
    for (; queue.read <= last; queue.read++) {
        auto *packet = static_cast<hsa_kernel_dispatch_packet_t *>(queue.seen.base_address) + queue.read % queue.seen.size;
        Work work{{}, &queue, &runtime.computing_until, 0, object<Signal>(packet->completion_signal.handle)};
        if ((packet->header & 0xff) == HSA_PACKET_TYPE_KERNEL_DISPATCH) {
            work.length = static_cast<Nanos *>(packet->kernarg_address)[1];
        } else {
            for (hsa_signal_t signal : reinterpret_cast<hsa_barrier_and_packet_t *>(packet)->dep_signal)
                if (signal.handle) work.after.push_back(object<Signal>(signal.handle));
        }
        runtime.unscheduled.push_back(work);
    }
}

} // namespace

extern "C" {

hsa_status_t hsa_init() {
    std::thread([] { runtime.call_handlers(); }).detach();
    return ok;
}

hsa_status_t hsa_status_string(hsa_status_t, const char **text) { return give(text, +"the simulator refuses"); }
hsa_status_t hsa_system_get_info(hsa_system_info_t, void *) { return ok; }

hsa_status_t hsa_iterate_agents(hsa_status_t (*each)(hsa_agent_t, void *), void *data) {
    const hsa_status_t status = each({cpu}, data);
    return status == ok ? each({gpu}, data) : status;
}

hsa_status_t hsa_agent_get_info(hsa_agent_t agent, hsa_agent_info_t what, void *value) {
    switch (static_cast<int>(what)) {
    case HSA_AGENT_INFO_NAME: return give(value, "gfx90a");
    case HSA_AGENT_INFO_DEVICE: return give(value, agent.handle == gpu ? HSA_DEVICE_TYPE_GPU : HSA_DEVICE_TYPE_CPU);
    case HSA_AGENT_INFO_FEATURE: return give(value, HSA_AGENT_FEATURE_KERNEL_DISPATCH);
    case HSA_AGENT_INFO_WORKGROUP_MAX_DIM: return give<uint16_t[3]>(value, {1024, 1024, 1024});
    case HSA_AGENT_INFO_GRID_MAX_DIM: return give(value, hsa_dim3_t{UINT32_MAX, UINT32_MAX, UINT32_MAX});
    case HSA_AGENT_INFO_WAVEFRONT_SIZE:
    case HSA_AGENT_INFO_QUEUES_MAX:
    case HSA_AGENT_INFO_QUEUE_MAX_SIZE:
    case HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT:
    case HSA_AMD_AGENT_INFO_MAX_WAVES_PER_CU: return give(value, 64u);
    default: return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    }
}

hsa_status_t hsa_agent_iterate_isas(hsa_agent_t, hsa_status_t (*each)(hsa_isa_t, void *), void *data) { return each({1}, data); }

hsa_status_t hsa_isa_get_info_alt(hsa_isa_t, hsa_isa_info_t what, void *value) {
    return what == HSA_ISA_INFO_NAME ? give(value, isa) : give<uint32_t>(value, sizeof isa);
}

hsa_status_t hsa_amd_agent_iterate_memory_pools(hsa_agent_t agent, hsa_status_t (*each)(hsa_amd_memory_pool_t, void *), void *data) {
    return each({agent.handle}, data);
}

hsa_status_t hsa_amd_memory_pool_get_info(hsa_amd_memory_pool_t pool, hsa_amd_memory_pool_info_t what, void *value) {
    constexpr uint32_t of_host = HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED | HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT;
    constexpr uint32_t of_device = HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED;
    switch (what) {
    case HSA_AMD_MEMORY_POOL_INFO_SEGMENT: return give(value, HSA_AMD_SEGMENT_GLOBAL);
    case HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS: return give(value, pool.handle == gpu ? of_device : of_host);
    default: return give(value, size_t{1} << 30);
    }
}

hsa_status_t hsa_amd_agent_memory_pool_get_info(hsa_agent_t, hsa_amd_memory_pool_t, hsa_amd_agent_memory_pool_info_t, void *value) {
    return give(value, HSA_AMD_MEMORY_POOL_ACCESS_ALLOWED_BY_DEFAULT);
}

hsa_status_t hsa_amd_memory_pool_allocate(hsa_amd_memory_pool_t, size_t size, uint32_t, void **memory) { return give(memory, calloc(size, 1)); }

hsa_status_t hsa_amd_memory_pool_free(void *memory) {
    free(memory);
    return ok;
}

hsa_status_t hsa_amd_memory_lock(void *memory, size_t, hsa_agent_t *, int, void **locked) { return give(locked, memory); }

hsa_status_t hsa_amd_pointer_info(const void *, hsa_amd_pointer_info_t *info, void *(*)(size_t), uint32_t *, hsa_agent_t **) {
    return give(&info->type, HSA_EXT_POINTER_TYPE_UNKNOWN);
}

hsa_status_t hsa_amd_memory_async_copy(void *to, hsa_agent_t, const void *from, hsa_agent_t, size_t size, uint32_t count,
                                       const hsa_signal_t *after, hsa_signal_t completion) {
    Work work{{}, nullptr, &runtime.copying_until, static_cast<Nanos>(size), object<Signal>(completion.handle)};
    for (uint32_t index = 0; index < count; index++) work.after.push_back(object<Signal>(after[index].handle));
    const std::lock_guard lock(runtime.mutex);
    runtime.unscheduled.push_back(work);
    runtime.schedule();
    memcpy(to, from, size);
    return ok;
}

hsa_status_t hsa_amd_signal_create(hsa_signal_value_t value, uint32_t, const hsa_agent_t *, uint64_t, hsa_signal_t *signal) {
    return give(signal, handle(new Signal{{value}}));
}

hsa_signal_value_t hsa_signal_load_scacquire(hsa_signal_t signal) { return object<Signal>(signal.handle)->load(); }

void hsa_signal_store_screlease(hsa_signal_t name, hsa_signal_value_t value) {
    Signal &signal = *object<Signal>(name.handle);
    const std::lock_guard lock(runtime.mutex);
    signal.cleared_at = 0;
    signal.value = value;
    if (signal.rings) take_packets(*signal.rings, value);
    runtime.schedule();
}

void hsa_signal_store_relaxed(hsa_signal_t signal, hsa_signal_value_t value) { hsa_signal_store_screlease(signal, value); }

void hsa_signal_subtract_screlease(hsa_signal_t signal, hsa_signal_value_t value) {
    hsa_signal_store_screlease(signal, hsa_signal_load_scacquire(signal) - value);
}

// libomptarget waits only for 0.
hsa_signal_value_t hsa_signal_wait_scacquire(hsa_signal_t name, hsa_signal_condition_t, hsa_signal_value_t, uint64_t, hsa_wait_state_t) {
    const Signal &signal = *object<Signal>(name.handle);
    while (signal.load() != 0) signal.cleared_at ? simulated::wait_for(signal.cleared_at) : std::this_thread::yield();
    return 0;
}

hsa_status_t hsa_amd_signal_async_handler(hsa_signal_t signal, hsa_signal_condition_t, hsa_signal_value_t, hsa_amd_signal_handler call, void *argument) {
    const std::lock_guard lock(runtime.mutex);
    runtime.handlers.push_back({object<Signal>(signal.handle), call, argument});
    runtime.changed.notify_one();
    return ok;
}

hsa_status_t hsa_queue_create(hsa_agent_t, uint32_t size, hsa_queue_type32_t, void (*)(hsa_status_t, hsa_queue_t *, void *), void *,
                              uint32_t, uint32_t, hsa_queue_t **made) {
    auto *queue = new Queue;
    queue->doorbell.rings = queue;
    queue->seen.doorbell_signal = {handle(&queue->doorbell)};
    queue->seen.size = size;
    queue->seen.base_address = new hsa_kernel_dispatch_packet_t[size]{};
    return give(made, &queue->seen);
}

uint64_t hsa_queue_load_read_index_scacquire(const hsa_queue_t *queue) { return object<Queue>(handle(queue))->read; }

uint64_t hsa_queue_add_write_index_relaxed(const hsa_queue_t *queue, uint64_t count) {
    return object<Queue>(handle(queue))->written.fetch_add(count);
}

hsa_status_t hsa_code_object_deserialize(void *image, size_t, const char *, hsa_code_object_t *) { return give(&runtime.image, image); }
hsa_status_t hsa_executable_validate(hsa_executable_t, uint32_t *faults) { return give(faults, 0u); }

hsa_status_t hsa_executable_get_symbol_by_name(hsa_executable_t, const char *name, const hsa_agent_t *, hsa_executable_symbol_t *found) {
    const auto *header = reinterpret_cast<const Elf64_Ehdr *>(runtime.image);
    const auto *sections = reinterpret_cast<const Elf64_Shdr *>(runtime.image + header->e_shoff);
    const auto *table = std::find_if(sections, sections + header->e_shnum, [](auto &it) { return it.sh_type == SHT_DYNSYM; });
    const auto *symbols = reinterpret_cast<const Elf64_Sym *>(runtime.image + table->sh_offset);
    for (const auto *symbol = symbols; symbol < symbols + table->sh_size / sizeof *symbol; symbol++) {
        if (strcmp(name, runtime.image + sections[table->sh_link].sh_offset + symbol->st_name)) continue;
        const Elf64_Shdr &section = sections[symbol->st_shndx];
        const char *stored = runtime.image + section.sh_offset + (symbol->st_value - section.sh_addr);
        return give(found, handle(new Symbol{strstr(name, ".kd") ? stored : nullptr, std::vector<char>(symbol->st_size)}));
    }
    return HSA_STATUS_ERROR_INVALID_SYMBOL_NAME;
}

hsa_status_t hsa_executable_symbol_get_info(hsa_executable_symbol_t name, hsa_executable_symbol_info_t what, void *value) {
    Symbol &symbol = *object<Symbol>(name.handle);
    switch (what) {
    case HSA_EXECUTABLE_SYMBOL_INFO_TYPE: return give(value, symbol.kernel_descriptor ? HSA_SYMBOL_KIND_KERNEL : HSA_SYMBOL_KIND_VARIABLE);
    case HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT:
    case HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS: return give(value, symbol.memory.data());
    case HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_SIZE: return give<uint32_t>(value, symbol.memory.size());
    case HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_SIZE: return give(value, reinterpret_cast<const uint32_t *>(symbol.kernel_descriptor)[2]);
    case HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_DYNAMIC_CALLSTACK: return give(value, false);
    default: return give(value, 0u);
    }
}

} // extern "C"

// These have nothing to do, or libomptarget looks them up and never calls them.
#define SUCCEEDS(name) \
    hsa_status_t name##_succeeds() __asm__(#name); \
    hsa_status_t name##_succeeds() { return ok; }

SUCCEEDS(hsa_shut_down)
SUCCEEDS(hsa_signal_create)
SUCCEEDS(hsa_signal_destroy)
SUCCEEDS(hsa_queue_destroy)
SUCCEEDS(hsa_memory_copy)
SUCCEEDS(hsa_executable_create)
SUCCEEDS(hsa_executable_create_alt)
SUCCEEDS(hsa_executable_destroy)
SUCCEEDS(hsa_executable_freeze)
SUCCEEDS(hsa_executable_iterate_symbols)
SUCCEEDS(hsa_executable_load_code_object)
SUCCEEDS(hsa_code_object_destroy)
SUCCEEDS(hsa_amd_agents_allow_access)
SUCCEEDS(hsa_amd_memory_unlock)
SUCCEEDS(hsa_amd_memory_fill)
SUCCEEDS(hsa_amd_register_system_event_handler)
