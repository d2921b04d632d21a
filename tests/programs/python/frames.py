"""Spends its time in each sort of frame, until a file named "stop" appears."""

import asyncio
import ctypes
import json
import multiprocessing
import os
import sys
import threading
import time
import zlib

DATA = os.urandom(100_000)


class Größe:
    def 計算(self):  # noqa: N802
        total = 0
        for turn in range(40_000): total += turn * turn  # in a method
        return total


def numbers():
    while True:
        for turn in range(40_000): turn * turn  # in a generator
        yield


async def serve():
    await asyncio.sleep(0)
    for turn in range(40_000): turn * turn  # in a coroutine


def descend(depth):
    return descend(depth - 1) if depth else sum(range(150_000))  # at depth


def key(value):
    for turn in range(4000): turn * turn  # called from C
    return value


def beside(where):
    while not os.path.exists("stop"):
        if where == "thread":
            for turn in range(40_000): turn * turn  # in a thread
        else:
            for turn in range(20_000): turn * turn  # in a child
        time.sleep(0.008)


def main():
    threading.Thread(target=beside, args=("thread",)).start()
    multiprocessing.get_context(sys.argv[1]).Process(target=beside, args=("child",)).start()
    generator, loop, mark = numbers(), asyncio.new_event_loop(), ctypes.PyDLL(None).rocprofsys_causal_progress
    while not os.path.exists("stop"):
        Größe().計算()
        next(generator)
        loop.run_until_complete(serve())
        descend(500)
        sorted(range(10), key=key)  # calls through C
        zlib.compress(DATA)  # in native code
        json.dumps(list(range(8000)), indent=1)  # in the standard library
        mark(b"unit")


if __name__ == "__main__":
    main()
