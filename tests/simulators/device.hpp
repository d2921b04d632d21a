// Simulated GPUs, shared by the HIP and the CUDA simulator.
//
// Work is scheduled when it is launched and finishes by the clock, so nothing can slow it. No code runs and no byte
// moves: a kernel lasts as many nanoseconds as its first argument says, and a copy or fill one for each byte.
// A callback or a collective has no known end, so from the first of them a stream's work is scheduled by a thread of its own.
// Calls cost the host what they do in a real driver. All callbacks run one at a time, as drivers may have them.
// Status codes are the numbers that HIP and CUDA share.
#pragma once

#include "ranks.hpp"

#include <time.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <thread>
#include <utility>
#include <vector>

namespace simulated {

using Nanos = int64_t;

constexpr Nanos launch_latency = 12'000;
constexpr Nanos packet_gap = 500;
constexpr Nanos wake_latency = 8'000;
// The host's time in a call. The first two are github.com/harrism/cuda_event_benchmark's for a V100, and the others are assumed.
constexpr Nanos record_cost = 2'500, query_cost = 1'000, elapsed_cost = 1'000, launch_cost = 3'000, node_cost = 1'000;
// How much of a copy from pageable memory is left when its call returns.
constexpr Nanos last_staged_part = 50'000;
// A dependent launch runs its prologue, one part in so many, beside the kernel before it.
constexpr Nanos prologue = 5;
constexpr int device_count = 2;

enum Status {
    success = 0,
    invalid_value = 1,
    invalid_handle = 400,
    illegal_state = 401,
    not_ready = 600,
    capture_unsupported = 900,
    capture_invalidated = 901,
};

inline Nanos now() {
    timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

inline void spend(Nanos cost) {
    for (const Nanos end = now() + cost; now() < end;) continue;
}

// How a launch relates to its work, and to the work before it.
enum class Way { queued, overlapping, staged, blocking };

// Sleeps for most of a wait and spins for the rest, so that waking takes the same time after any wait.
inline void wait_for(Nanos end) {
    const Nanos alarm = end - 300'000;
    const timespec time{alarm / 1'000'000'000, alarm % 1'000'000'000};
    while (now() < alarm) clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, nullptr);
    while (now() < end + wake_latency) continue;
}

using Graph = std::vector<Nanos>;

struct Stream {
    int device = 0;
    bool blocking = true;
    Nanos ready = 0;
    bool ends_in_work = false;
    // The ends of the kernels, copies and events that take up the queue.
    std::deque<Nanos> packets;
    std::optional<Graph> capture;
    bool invalidated = false;
    // What its thread has yet to schedule, the first of which it is at.
    std::deque<std::function<void(std::unique_lock<std::mutex> &)>> deferred;
    bool has_thread = false;
};

struct Event {
    int device = 0;
    // That of its latest recording, once its stream has scheduled that. A stream that waits for it keeps this one.
    std::shared_ptr<std::optional<Nanos>> time;
    Stream *stream = nullptr;
    bool fences = false;

    bool is_deferred() const { return time && !*time; }
    Nanos end() const { return time ? time->value_or(0) : 0; }
};

// What tests read back, to see what a profiler did behind the program's back.
struct Counts {
    std::atomic<long> waits{0};
    std::atomic<long> most_events{0};
    std::atomic<long> records{0};
    std::atomic<long> misuses{0};
    // Recordings of events that flush the device's caches.
    std::atomic<long> fences{0};
    std::atomic<long> last_stream_asked_about{0};

    long named(const char *name) const {
        if (!strcmp(name, "waits")) return waits;
        if (!strcmp(name, "most events")) return most_events;
        if (!strcmp(name, "records")) return records;
        if (!strcmp(name, "fences")) return fences;
        if (!strcmp(name, "misuses")) return misuses;
        if (!strcmp(name, "last stream asked about")) return last_stream_asked_about;
        abort();
    }
};

inline thread_local int current_device = 0;

class Machine {
  public:
    Counts counts;

    Machine() {
        for (int device = 0; device < device_count; device++) defaults[device].device = device;
        if (const char *setting = getenv("SIMULATED_QUEUE_DEPTH")) depth = strtoul(setting, nullptr, 10);
        has_context_locks = getenv("SIMULATED_CONTEXT_LOCKS");
    }

    // The stream that a handle names, or null. 0 and 1 are the default stream, and 2 is the thread's own.
    Stream *stream(const void *handle) {
        // They end with their thread.
        static thread_local struct Own {
            Machine &machine;
            Stream *streams[device_count];
            ~Own() {
                for (Stream *stream : streams) machine.destroy_stream(stream);
            }
        } own{*this, {}};
        const auto number = reinterpret_cast<uintptr_t>(handle);
        if (number <= 1) return &defaults[current_device];
        Stream *&mine = own.streams[current_device];
        if (number == 2) return mine ? mine : mine = create_stream(true);
        const Lock lock(mutex);
        const auto found = streams.find(static_cast<Stream *>(const_cast<void *>(handle)));
        return found == streams.end() ? nullptr : *found;
    }

    Stream *create_stream(bool blocking) {
        const Lock lock(mutex);
        auto *stream = new Stream;
        stream->device = current_device;
        stream->blocking = blocking;
        streams.insert(stream);
        return stream;
    }

    // Its memory is kept, so that a later use is recognised.
    Status destroy_stream(Stream *stream) {
        const Lock lock(mutex);
        return streams.erase(stream) ? success : invalid_handle;
    }

    Event *create_event(bool fences = false) {
        const Lock lock(mutex);
        Event *event = *events.insert(new Event{current_device, {}, nullptr, fences}).first;
        counts.most_events = std::max<long>(counts.most_events, static_cast<long>(events.size()));
        return event;
    }

    Status destroy_event(Event *event) {
        const Lock lock(mutex);
        if (!events.erase(event)) return misuse(invalid_handle);
        delete event;
        return success;
    }

    void reset() {
        const Lock lock(mutex);
        events.clear();
        streams.clear();
    }

    Status launch(Stream *stream, Nanos duration, Way way = Way::queued) {
        if (!stream) return invalid_handle;
        spend(launch_cost);
        Lock lock(mutex);
        if (stream->capture) {
            stream->capture->push_back(duration);
            return success;
        }
        in_turn(lock, *stream, [=, launched = now()](Lock &lock) {
            const bool overlaps = way == Way::overlapping && stream->ends_in_work;
            enqueue(lock, *stream, duration, launched, overlaps ? -duration / prologue : packet_gap);
            stream->ends_in_work = true;
        });
        const bool waits = way == Way::blocking || (way == Way::staged && duration > last_staged_part);
        changed.wait(lock, [&] { return !waits || stream->deferred.empty(); });
        const Nanos end = stream->ready - (way == Way::staged ? last_staged_part : 0);
        lock.unlock();
        if (waits) wait_for(end);
        return success;
    }

    // A kernel that spins until the other rank runs its own, and then lasts for `duration`.
    Status collective(Stream *stream, Nanos duration) {
        if (!stream || stream->capture) return launch(stream, duration);
        spend(launch_cost);
        const Lock lock(mutex);
        defer(*stream, [=, launched = now()](Lock &lock) {
            const Nanos arrival = std::max(launched + launch_latency, earliest(*stream) + packet_gap);
            lock.unlock();
            const Nanos all_there = meet(arrival, stream->device);
            lock.lock();
            stream->ready = all_there + duration;
        });
        return success;
    }

    // The stream's later work waits for the call to return.
    Status call_back(Stream *stream, std::function<void()> function) {
        if (!stream) return invalid_handle;
        const Lock lock(mutex);
        defer(*stream, [=](Lock &lock) {
            const Nanos ready = earliest(*stream);
            lock.unlock();
            wait_for(ready);
            Lock alone(calling_back);
            function();
            alone.unlock();
            lock.lock();
            stream->ready = now();
        });
        return success;
    }

    Status launch(Stream *stream, const Graph &graph) {
        Nanos duration = 0;
        for (const Nanos node : graph) duration += node + packet_gap;
        const Status status = launch(stream, duration);
        spend(node_cost * static_cast<Nanos>(graph.size()));
        return status;
    }

    Status record(Event *event, Stream *stream) {
        spend(record_cost);
        counts.records++;
        Lock lock(mutex);
        if (!stream || !events.count(event) || event->device != stream->device) return misuse(invalid_handle);
        if (stream->capture) {
            stream->capture->push_back(0);
        } else {
            event->time = std::make_shared<std::optional<Nanos>>();
            in_turn(lock, *stream, [=, time = event->time, launched = now()](Lock &lock) {
                *time = enqueue(lock, *stream, 0, launched, packet_gap);
                stream->ends_in_work = false;
            });
            event->stream = stream;
            counts.fences += event->fences;
        }
        return success;
    }

    Status hold(Stream *stream, Event *event) {
        Lock lock(mutex);
        if (!stream || !events.count(event)) return invalid_handle;
        const auto step = [=, recorded = *event](Lock &lock) {
            changed.wait(lock, [&] { return !recorded.is_deferred(); });
            stream->ready = std::max(earliest(*stream), recorded.end());
        };
        event->is_deferred() ? defer(*stream, step) : in_turn(lock, *stream, step);
        return success;
    }

    // Each of these waits if `wait` is set, and otherwise only asks.
    Status finish(Stream *stream, bool wait) {
        const Lock context = enter(stream ? stream->device : 0, wait);
        Lock lock(mutex);
        if (!stream) return invalid_handle;
        changed.wait(lock, [&] { return !wait || stream->deferred.empty(); });
        return stream->deferred.empty() ? finish(lock, earliest(*stream), wait) : not_ready;
    }

    Status finish(Event *event, bool wait) {
        Lock lock(mutex);
        if (!events.count(event)) return misuse(invalid_handle);
        lock.unlock();
        const Lock context = enter(event->device, wait);
        lock.lock();
        changed.wait(lock, [&] { return !wait || !event->is_deferred(); });
        return event->is_deferred() ? not_ready : finish(lock, event->end(), wait);
    }

    Status finish_device() {
        Lock lock(mutex);
        changed.wait(lock, [&] { return undone == 0; });
        Nanos end = defaults[current_device].ready;
        for (const Stream *stream : streams) {
            if (stream->device == current_device) end = std::max(end, stream->ready);
        }
        return finish(lock, end, true);
    }

    Status elapsed(float *milliseconds, Event *from, Event *to) {
        spend(elapsed_cost);
        const Lock lock(mutex);
        if (!events.count(from) || !events.count(to) || from->device != to->device || !from->time || !to->time) {
            return misuse(invalid_handle);
        }
        if (from->is_deferred() || to->is_deferred() || std::max(from->end(), to->end()) > now()) return not_ready;
        *milliseconds = static_cast<float>(to->end() - from->end()) / 1e6F;
        return success;
    }

    // Counts it as a misuse if the event's stream has been destroyed.
    void follow_to_stream(Event *event) {
        const Lock lock(mutex);
        const Stream *stream = events.count(event) ? event->stream : nullptr;
        if (stream && stream != &defaults[stream->device] && !streams.count(event->stream)) counts.misuses++;
    }

    Status begin_capture(Stream *stream) {
        const Lock lock(mutex);
        if (!stream || stream->capture) return illegal_state;
        stream->capture.emplace();
        stream->invalidated = false;
        return success;
    }

    Status end_capture(Stream *stream, Graph **graph) {
        const Lock lock(mutex);
        if (!stream || !stream->capture) return illegal_state;
        *graph = stream->invalidated ? nullptr : new Graph(*stream->capture);
        stream->capture.reset();
        return *graph ? success : capture_invalidated;
    }

  private:
    using Lock = std::unique_lock<std::mutex>;

    std::mutex mutex, calling_back, contexts[device_count];
    // Whether a query blocks while another thread waits for its device, as PyTorch's source says that it can.
    bool has_context_locks = false;
    std::condition_variable changed;
    // Deferred steps in all streams.
    size_t undone = 0;
    size_t depth = 96;
    Stream defaults[device_count];
    std::set<Stream *> streams;
    std::set<Event *> events;

    Status misuse(Status status) {
        counts.misuses++;
        return status;
    }

    Lock enter(int device, bool wait) {
        if (!wait) spend(query_cost);
        return has_context_locks ? Lock(contexts[device]) : Lock();
    }

    // When a stream's next work may start: the default stream and the blocking ones wait for each other.
    Nanos earliest(const Stream &stream) const {
        const Stream &main = defaults[stream.device];
        Nanos ready = stream.blocking ? std::max(stream.ready, main.ready) : stream.ready;
        if (&stream != &main) return ready;
        for (const Stream *other : streams) {
            if (other->device == stream.device && other->blocking) ready = std::max(ready, other->ready);
        }
        return ready;
    }

    void in_turn(Lock &lock, Stream &stream, const std::function<void(Lock &)> &step) {
        stream.deferred.empty() ? step(lock) : defer(stream, step);
    }

    void defer(Stream &stream, const std::function<void(Lock &)> &step) {
        stream.deferred.push_back(step);
        undone++;
        changed.notify_all();
        if (std::exchange(stream.has_thread, true)) return;
        std::thread([this, &stream] {
            for (Lock lock(mutex);; changed.notify_all()) {
                changed.wait(lock, [&] { return !stream.deferred.empty(); });
                stream.deferred.front()(lock);
                stream.deferred.pop_front();
                undone--;
            }
        }).detach();
    }

    Nanos enqueue(Lock &lock, Stream &stream, Nanos duration, Nanos launched, Nanos gap) {
        for (;;) {
            while (!stream.packets.empty() && stream.packets.front() <= now()) stream.packets.pop_front();
            if (stream.packets.size() < depth) break;
            const Nanos oldest = stream.packets.front();
            lock.unlock();
            wait_for(oldest);
            lock.lock();
            launched = now();
        }
        stream.ready = std::max(stream.ready, std::max(launched + launch_latency, earliest(stream) + gap) + duration);
        stream.packets.push_back(stream.ready);
        return stream.ready;
    }

    // As in the global capture mode, any wait or query spoils every capture under way.
    Status finish(Lock &lock, Nanos end, bool wait) {
        bool capturing = false;
        for (Stream *stream : streams) {
            if (stream->capture) capturing = stream->invalidated = true;
        }
        lock.unlock();
        if (capturing) return capture_unsupported;
        if (!wait) return end <= now() ? success : not_ready;
        counts.waits++;
        wait_for(end);
        return success;
    }
};

// Never destroyed, as programs call their runtime from exit handlers.
inline Machine &machine() {
    static auto *machine = new Machine;
    return *machine;
}

inline Nanos kernel_duration(void **arguments) { return *static_cast<const int64_t *>(arguments[0]); }

} // namespace simulated
