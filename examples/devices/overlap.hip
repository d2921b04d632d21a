// HIP: host work that hides behind a kernel.
//
// prepare() is all that the CPU computes, so a CPU profile shows nothing else. But it runs while the kernel does, and
// the kernel takes longer. The report ranks relax() first, and gives prepare() no effect.
//
//     hipcc -O2 -g overlap.hip $(rocprofsys-causal flags) -o overlap
//     rocprofsys-causal -- ./overlap

#include "../work.h"

#include <cstdio>
#include <hip/hip_runtime.h>
#include <rocprofiler-systems/causal.h>

__global__ void relax(long steps, float *cells) {
    float cell = static_cast<float>(threadIdx.x);
    for (long step = 0; step < steps; step++) cell = 0.5F * cell + 1.0F;
    cells[threadIdx.x] = cell;
}

static void prepare() { WORK(1000000); }

static void check(hipError_t error) {
    if (error == hipSuccess) return;
    fprintf(stderr, "%s\n", hipGetErrorString(error));
    exit(1);
}

int main(int argc, char **argv) {
    float *cells = nullptr;
    check(hipMalloc(&cells, 64 * sizeof *cells));
    for (long step = rounds(argc, argv, 2000); step > 0; step--) {
        relax<<<1, 64>>>(2000000, cells);
        prepare();
        check(hipDeviceSynchronize());
        ROCPROFSYS_CAUSAL_PROGRESS_NAMED("step");
    }
    check(hipFree(cells));
}
