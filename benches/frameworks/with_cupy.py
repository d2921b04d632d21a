# CuPy launches its kernels through the driver, and copies through the runtime.
# variants: kernel line
# launcher: python3
# kernel(kernel): churn_target
# kernel(line): TARGET
# coz: no
# pairs: 11
# run: 0.06
# start-up: 60
from measuring import ON_GPU, SIDE, Step, remaining, run, skip, skip_if_missing

with skip_if_missing():
    import cupy

BLOCKS, BLOCK, TURNS = 64, 128, 1_000_000
# Each turn waits for the last, so the time goes with their number.
SOURCE = """
__device__ void churn(float *data, int turns) {
    float *place = data + blockIdx.x * blockDim.x + threadIdx.x, value = *place;
    for (int turn = 0; turn < turns; turn++) value = value * value - 1.5f;
    *place = value;
}
extern "C" __global__ void churn_target(float *data, int turns) { churn(data, turns); }
extern "C" __global__ void churn_other(float *data, int turns) { churn(data, turns); }
"""


def kernel() -> Step:
    module = cupy.RawModule(code=SOURCE)
    target, other = module.get_function("churn_target"), module.get_function("churn_other")
    data = cupy.zeros(BLOCKS * BLOCK, dtype=cupy.float32)

    def step() -> float:
        target((BLOCKS,), (BLOCK,), (data, cupy.int32(remaining(TURNS))))
        other((BLOCKS,), (BLOCK,), (data, cupy.int32(TURNS // 2)))
        return float(data[0])

    return step


def line() -> Step:
    """The array is larger than the device's cache, so its kernels are bound by memory."""
    data = cupy.zeros(16 * SIDE * SIDE, dtype=cupy.float32)

    def step() -> float:
        for _ in range(remaining(12)):
            cupy.cos(data, out=data)  # TARGET(line)
        for _ in range(8):
            cupy.sin(data, out=data)
        return float(data[0])

    return step


if __name__ == "__main__":
    if not (ON_GPU and cupy.cuda.is_available()):
        skip("CuPy needs a GPU")
    run({"kernel": kernel, "line": line})
