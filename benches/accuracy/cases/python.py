#!/usr/bin/python3
# Python's own ways of running side by side.
# variants: loader hidden-loader spawn forkserver gil futures asyncio sleep
# variants: busy-timers idle-timers served-timers gevent
# variants: numpy close-numpy hidden-numpy pool host kernel hidden-host
# env: PYTHONPATH=$REPOSITORY/python/src PYTHONDONTWRITEBYTECODE=1 POCL_MAX_PTHREAD_COUNT=1
# kernel(kernel): churn
# coz: no
# run: 0.5
import asyncio
import itertools
import multiprocessing
import os
import queue
import socket
import threading
import time
from concurrent.futures import ProcessPoolExecutor

import rocprofsys_causal

VARIANT = os.environ.get("CASE_VARIANT", "loader")
SECONDS = float(os.environ.get("CASE_SECONDS", "1"))
REMAINING = 1 - float(os.environ.get("CASE_SPEEDUP", "0")) / 100
os.environ["OPENBLAS_NUM_THREADS"] = "2" if VARIANT == "pool" else "1"
LARGE = 7**3000
times, ends = [], []


def count_unit():
    """Prints the cost of a unit and exits once the time is up. The first tenth is a warm-up."""
    rocprofsys_causal.progress("unit")
    times.append(time.monotonic())
    # No profiler slows the calendar.
    ends[:] = ends or [time.time() + SECONDS]
    if time.time() > ends[0]:
        kept = times[len(times) // 10 :]
        print(f"cost {(kept[-1] - kept[0]) / (len(kept) - 1):.9f}", flush=True)
        for child in multiprocessing.active_children():
            child.kill()
        os._exit(0)


def compute(turns):
    """A long division waits for each step, so it keeps its speed beside a stranger on the core, unlike bytecode."""
    total = 0
    for _ in range(int(turns)):
        total += LARGE % 65521
    return total


def target(turns):
    return compute(turns * REMAINING)  # TARGET


def load(batches):
    while True:
        batches.put(target(1000 if VARIANT == "hidden-loader" else 2700))


def train():
    """A process makes batches, and the main one uses them."""
    context = multiprocessing.get_context("fork" if "loader" in VARIANT else VARIANT)
    batches = context.Queue(2)
    context.Process(target=load, args=(batches,)).start()
    while True:
        batches.get()
        compute(1800)
        count_unit()


def meet(own, other):
    """Two threads do their parts, and meet after each."""
    barrier = threading.Barrier(2)

    def partner():
        while True:
            other()
            barrier.wait()

    threading.Thread(target=partner).start()
    while True:
        own()
        barrier.wait()
        count_unit()


def multiply():
    """A product releases the GIL, so Python can run beside it."""
    import numpy

    matrix, orders, results = numpy.ones((512, 512)), queue.SimpleQueue(), queue.SimpleQueue()
    rows = numpy.ones((int({"numpy": 896, "close-numpy": 448, "hidden-numpy": 96}[VARIANT] * REMAINING), 512))

    def serve():
        while True:
            orders.get()
            results.put(rows @ matrix)  # TARGET(numpy) TARGET(close-numpy) TARGET(hidden-numpy)

    threading.Thread(target=serve).start()
    while True:
        orders.put(None)
        time.sleep(0.0001)
        compute(2000)
        results.get()
        count_unit()


def pool():
    """OpenBLAS shares a product out among threads of its own. The real speedup skips some products."""
    import numpy

    matrix = numpy.ones((512, 512))
    for turn in itertools.count():
        if int((turn + 1) * REMAINING) > int(turn * REMAINING):
            matrix @ matrix  # TARGET(pool)
        compute(1700)
        count_unit()


def futures():
    with ProcessPoolExecutor(1) as workers:
        while True:
            result = workers.submit(target, 3000)
            time.sleep(0.0003)
            compute(1300)
            result.result()
            count_unit()


def nap():
    while True:
        target(1200)
        time.sleep(0.002)
        count_unit()


def ask(connections):
    for connection in connections:
        connection.send(b"?\n")
    while True:
        for connection in connections:
            connection.recv(100)
            connection.send(b"?\n")


async def service():
    """Eight connections of another process keep it busy."""

    async def handle(reader, writer):
        while await reader.readline():
            target(170 if VARIANT == "asyncio" else 500)
            await asyncio.sleep(0 if VARIANT == "asyncio" else 0.005)
            writer.write(b"%d\n" % compute(70))
            await writer.drain()
            count_unit()

    server = await asyncio.start_server(handle, "127.0.0.1", 0)
    connections = [socket.create_connection(server.sockets[0].getsockname()) for _ in range(8)]
    multiprocessing.get_context("fork").Process(target=ask, args=(connections,)).start()
    await server.serve_forever()


async def sleepers():
    """Tasks sleep between turns. The busy loop has no time to spare until the speedup gives it some."""

    async def turns():
        while True:
            target(1000)
            await asyncio.sleep(0.01 if VARIANT == "idle-timers" else 0.005)
            compute(330)
            count_unit()

    await asyncio.gather(*[turns() for _ in range(4)])


def greenlets():
    """The same on gevent's loop."""
    import gevent

    def turns():
        while True:
            target(1000)
            gevent.sleep(0.008)
            compute(330)
            count_unit()

    gevent.joinall([gevent.spawn(turns) for _ in range(6)])


def offload():
    """Host code runs beside a kernel."""
    import numpy
    import pyopencl

    context = pyopencl.Context(pyopencl.get_platforms()[0].get_devices()[:1])
    source = "kernel void churn(global ulong *x, long n) { ulong v = *x; while (n--) v = v * v + 3; *x = v; }"
    churn, commands = pyopencl.Program(context, source).build().churn, pyopencl.CommandQueue(context)
    word = pyopencl.Buffer(context, pyopencl.mem_flags.READ_WRITE, 8)
    turns = {"host": 2_500_000, "kernel": 5_000_000 * REMAINING, "hidden-host": 5_000_000}[VARIANT]
    churn(commands, (1,), None, word, numpy.int64(1)).wait()
    while True:
        churn(commands, (1,), None, word, numpy.int64(turns))
        commands.flush()
        if VARIANT == "kernel":
            compute(2300)
        else:
            target(3000 if VARIANT == "host" else 1700)
        commands.finish()
        count_unit()


if __name__ == "__main__":
    if VARIANT == "gil":
        meet(lambda: compute(1700), lambda: target(3000))
    elif VARIANT == "gevent":
        greenlets()
    elif VARIANT == "sleep":
        nap()
    elif VARIANT in ("asyncio", "served-timers"):
        asyncio.run(service())
    elif VARIANT.endswith("timers"):
        asyncio.run(sleepers())
    else:
        ways = {"numpy": multiply, "pool": pool, "futures": futures, "host": offload, "kernel": offload}
        ways.get(VARIANT.rpartition("-")[2], train)()
