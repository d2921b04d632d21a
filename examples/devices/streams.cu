// CUDA: the longest kernel need not be on the critical path.
//
// shade() is the longest kernel, but it runs beside advect() and project(), which together take longer.
// nvcc does not take -Wl options, so the library is named in its own way:
//
//     link="-L$(dirname "$(rocprofsys-causal flags --loader)") -lrocprof-sys-marks"
//     nvcc -O2 -g streams.cu $(rocprofsys-causal flags --cflags) $link -o streams
//     rocprofsys-causal -- ./streams

#include "../work.h"

#include <cstdio>
#include <rocprofiler-systems/causal.h>

__device__ static void relax(long steps, float *cells) {
    float cell = static_cast<float>(threadIdx.x);
    for (long step = 0; step < steps; step++) cell = 0.5F * cell + 1.0F;
    cells[threadIdx.x] = cell;
}

__global__ void shade(float *cells) { relax(700000, cells); }
__global__ void advect(float *cells) { relax(600000, cells); }
__global__ void project(float *cells) { relax(500000, cells); }

static void check(cudaError_t error) {
    if (error == cudaSuccess) return;
    fprintf(stderr, "%s\n", cudaGetErrorString(error));
    exit(1);
}

int main(int argc, char **argv) {
    float *cells = nullptr;
    cudaStream_t picture, physics;
    check(cudaMalloc(&cells, 128 * sizeof *cells));
    check(cudaStreamCreate(&picture));
    check(cudaStreamCreate(&physics));
    for (long frame = rounds(argc, argv, 2000); frame > 0; frame--) {
        shade<<<1, 64, 0, picture>>>(cells);
        advect<<<1, 64, 0, physics>>>(cells + 64);
        project<<<1, 64, 0, physics>>>(cells + 64);
        check(cudaDeviceSynchronize());
        ROCPROFSYS_CAUSAL_PROGRESS_NAMED("frame");
    }
    check(cudaFree(cells));
}
