#!/usr/bin/python3
# Steps of a model on a simulated CUDA device, launched as PyTorch and JAX launch them. Neither is used.
# variants: pageable launch-bound backward buckets callbacks callbacks-host many-kernels
# variants: tiny overlapped line unmarked unmarked-host
# before: $REPOSITORY/tests/gpu/build cuda-simulator $WORK/gpu
# env: PYTHONPATH=$REPOSITORY/python/src PYTHONDONTWRITEBYTECODE=1 SIMULATED_QUEUE_DEPTH=1024
# coz: no
# run: 0.4
# kernel(pageable): copy host to device
# kernel(buckets): ncclDevKernel
# kernel(callbacks): kernel_000
# kernel(many-kernels): kernel_150
# kernel(tiny): kernel_000
# kernel(overlapped): kernel_000
# kernel(line): TARGET
# kernel(unmarked): kernel_000
# scoped(many-kernels): no
# scoped(unmarked): no
# scoped(unmarked-host): no
# seconds(many-kernels): 10
# designed(pageable): 25
# designed(launch-bound): 25
# designed(backward): 30
# designed(buckets): 23
# designed(callbacks): 33
# designed(callbacks-host): 20
# designed(many-kernels): 10
# designed(tiny): 30
# designed(line): 30
# designed(unmarked): 33
# designed(unmarked-host): 20
import ctypes
import os
import time

import rocprofsys_causal

VARIANT = os.environ.get("CASE_VARIANT", "pageable")
SECONDS = float(os.environ.get("CASE_SECONDS", "1"))
REMAINING = 1 - float(os.environ.get("CASE_SPEEDUP", "0")) / 100

gpu, integer, real = ctypes.CDLL("gpu/libframework.so"), ctypes.c_int, ctypes.c_double
for function in gpu.open_device, gpu.compute, gpu.to_device, gpu.reduce:
    function.argtypes = [real]
gpu.operate.argtypes = [integer, integer, real, real]
gpu.overlap.argtypes = [integer, integer, real]
gpu.backward.argtypes = [integer, real, real, integer, real]


def pageable():
    gpu.to_device(2000 * REMAINING)
    gpu.operate(0, 1, 0, 2000)
    gpu.synchronise()


def launch_bound():
    """A launch every 10 µs. The real speedup fuses operators."""
    for _ in range(25):
        gpu.operate(0, round(10 * REMAINING), 7, 3)  # TARGET(launch-bound)
        gpu.operate(1, 10, 7, 3)
    gpu.synchronise()


def backward():
    """The real speedup leaves kernels out too, so they are short enough to hide behind a faster host."""
    gpu.operate(0, 200, 7, 3)
    gpu.backward(round(600 * REMAINING), 2, 1, 0, 0)  # TARGET(backward)
    gpu.synchronise()


def buckets():
    """Gradients are reduced from the autograd thread, and the loss from this one."""
    gpu.operate(0, 4, 7, 250)
    gpu.backward(4, 7, 400, 1, 1200 * REMAINING)
    gpu.reduce(40 * REMAINING)
    gpu.synchronise()


def callbacks():
    gpu.operate(0, 1, 7, 4000 * REMAINING)
    gpu.announce()
    gpu.compute(1000)
    gpu.block_until_ready()
    gpu.compute(2000)


def callbacks_host():
    gpu.operate(0, 1, 7, 4000)
    gpu.announce()
    gpu.compute(5000 * REMAINING)  # TARGET(callbacks-host)
    gpu.block_until_ready()


def many_kernels():
    """One of 300 has a fifth of the device's time."""
    for kernel in range(300):
        gpu.operate(kernel, 1, 7, 3000 * REMAINING if kernel == 150 else 10 + kernel * 37 % 60)
    gpu.synchronise()


def tiny():
    """The device is the limit, though its kernels take hardly longer than their launches."""
    gpu.operate(1, 1, 0, 1500)
    gpu.operate(0, 500, 0, 5 * REMAINING)
    gpu.synchronise()


def overlapped():
    gpu.operate(1, 1, 0, 1500)
    gpu.overlap(0, 500, 10 * REMAINING)
    gpu.synchronise()


def line():
    """Two lines launch the same kernels."""
    for kernel in range(20):
        gpu.operate(kernel, 1, 7, 40)
    for kernel in range(20):
        gpu.operate(kernel, 1, 7, 60 * REMAINING)  # TARGET(line)
    gpu.synchronise()


def unmarked():
    gpu.compute(2000)
    gpu.operate(0, 20, 7, 200 * REMAINING)
    gpu.synchronise()


def unmarked_host():
    gpu.operate(0, 20, 0, 200)
    gpu.compute(5000 * REMAINING)  # TARGET(unmarked-host)
    gpu.synchronise()


def main():
    step, times, is_first = globals()[VARIANT.replace("-", "_")], [], True
    if VARIANT == "buckets":
        os.environ["SIMULATED_RANKS"] = f"ranks-{os.getpid()}"
        is_first = os.fork() != 0
        if not is_first:
            set_signal_at_parents_death, kill = 1, 9
            ctypes.CDLL(None).prctl(set_signal_at_parents_death, kill)
    gpu.open_device(float(os.environ.get("CASE_STEPS_PER_US", "1000")))
    # No profiler slows the calendar.
    end = time.time() + SECONDS
    while not is_first or time.time() < end:
        step()
        if is_first and "unmarked" not in VARIANT:
            rocprofsys_causal.progress("unit")
        times.append(time.monotonic())
    kept = times[len(times) // 10 :]
    print(f"cost {(kept[-1] - kept[0]) / (len(kept) - 1):.9f}", flush=True)
    os._exit(0)


main()
