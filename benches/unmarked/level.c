/* Really makes zlib's deflate faster, by having it search less, and measures by how much. It is never profiled.
 *
 * The dial's setting replaces the level of compression, unless it is 0. A unit is a byte of input. */
#define _GNU_SOURCE
#include "dial.h"
#include <dlfcn.h>
#include <time.h>
#include <zlib.h>

#define NEXT(name)                                                                                                   \
    static __typeof__(name) *next;                                                                                   \
    if (!next) *(void **)&next = dlsym(RTLD_NEXT, #name)

static int chosen(int level) {
    const int setting = (int)dial[SETTING];
    return setting ? setting : level;
}

static uint64_t cpu_ns(void) {
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (uint64_t)used.tv_sec * 1000000000 + (uint64_t)used.tv_nsec;
}

int deflateInit2_(z_streamp stream, int level, int method, int bits, int memory, int strategy, const char *version, int size) {
    NEXT(deflateInit2_);
    return next(stream, chosen(level), method, bits, memory, strategy, version, size);
}

int deflateParams(z_streamp stream, int level, int strategy) {
    NEXT(deflateParams);
    return next(stream, chosen(level), strategy);
}

int deflate(z_streamp stream, int flush) {
    NEXT(deflate);
    const uint64_t began = cpu_ns(), taken = stream->total_in;
    const int status = next(stream, flush);
    dial[SPENT] += cpu_ns() - began;
    dial[UNITS] += stream->total_in - taken;
    return status;
}
