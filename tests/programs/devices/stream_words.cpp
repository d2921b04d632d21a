// Calls each function in "calls.inc" by its real prototype, and prints those whose stream the profiler did not find.
// The functions themselves are stubs. The simulator notes which stream the profiler then asks about.
#ifdef __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>
using Stream = hipStream_t;
extern "C" long simulator_count(const char *name);
void create(Stream *stream) { (void)hipStreamCreateWithFlags(stream, 0); }
#else
#include "driver.h"
using Stream = CUstream;
static long simulator_count(const char *name) {
    return reinterpret_cast<long (*)(const char *)>(driver_function("simulator_count", 12000))(name);
}
void create(Stream *stream) { CALL(cuStreamCreate, 2000, stream, 0); }
#endif

#include <cstdio>
#include <type_traits>

Stream stream;

template <class T> T argument() {
    if constexpr (std::is_same_v<T, Stream>) return stream;
    else return T{};
}

template <class Result, class... Arguments> void check(const char *name, Result (*function)(Arguments...)) {
    if (!(std::is_same_v<Arguments, Stream> || ...)) return;
    create(&stream);
    function(argument<Arguments>()...);
    const bool found = simulator_count("last stream asked about") == reinterpret_cast<long>(stream);
    printf("%s %s\n", found ? "found" : "missed", name);
}

int main() {
#define CHECK(name) check(#name, name);
#if __has_include("calls.inc")
#include "calls.inc"
#endif
}
