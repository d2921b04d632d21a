// Where the simulated devices meet for a collective: one of each of two processes, or two of one process.
// SIMULATED_RANKS names a file that they map.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstdlib>

namespace simulated {

// When the later of the two arrives at the next collective, which this one does at `arrival`. With no file, it is alone.
inline int64_t meet(int64_t arrival, int device) {
    struct Meetings {
        std::atomic<int> ranks;
        std::atomic<int64_t> arrived[2], at[2][2];
    };
    static Meetings *const meetings = [] {
        const char *path = getenv("SIMULATED_RANKS");
        const int file = path ? open(path, O_RDWR | O_CREAT, 0600) : -1;
        if (file < 0 || ftruncate(file, sizeof(Meetings)) != 0) return static_cast<Meetings *>(nullptr);
        return static_cast<Meetings *>(mmap(nullptr, sizeof(Meetings), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
    }();
    if (!meetings) return arrival;
    static const int first = meetings->ranks++;
    const int rank = (first + device) % 2;
    const int64_t turn = meetings->arrived[rank];
    meetings->at[rank][turn % 2] = arrival;
    meetings->arrived[rank]++;
    while (meetings->arrived[1 - rank] <= turn) usleep(30);
    return std::max<int64_t>(arrival, meetings->at[1 - rank][turn % 2]);
}

} // namespace simulated
