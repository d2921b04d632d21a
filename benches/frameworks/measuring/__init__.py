"""What the frameworks' programs share: the accuracy benchmark's settings, the real speedup, and the loop of steps.

A framework takes seconds to start, so one native run measures the real gain, by switching the speedup on and off.
"""

import contextlib
import multiprocessing
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from typing import NoReturn

import rocprofsys_causal

# One unit of work, which ends with a wait for the device.
Step = Callable[[], object]

ON_GPU = os.environ.get("CASE_DEVICE", "gpu") == "gpu"
# The side of a square matrix of floats whose product takes a few tenths of a millisecond.
SIDE = 2048 if ON_GPU else 256
# A loader's queue holds two batches that were made before a switch, and a third is being made.
STEPS_TO_SETTLE = 4

# It is shared, so that a forked worker sees each switch.
_remaining = multiprocessing.RawValue("d", 1.0)
_owed = 0.0


def remaining(full: int) -> int:
    """How much of the target's `full` work the real speedup leaves. Fractions add up."""
    global _owed
    whole, _owed = divmod(_owed + full * _remaining.value, 1)
    return int(whole)


def skip(reason: str) -> NoReturn:
    print(f"skipped {reason}")
    sys.exit()


@contextlib.contextmanager
def skip_if_missing() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        skip(f"{error.name} is not installed")


def _cost(step: Step, seconds: float, speedup: float) -> float:
    """The mean time of a step."""
    _remaining.value = 1 - speedup / 100
    for _ in range(STEPS_TO_SETTLE):
        step()
    # No profiler slows the calendar.
    steps, start, end = 0, time.monotonic(), time.time() + seconds
    while steps == 0 or time.time() < end:
        step()
        rocprofsys_causal.progress("unit")
        steps += 1
    return (time.monotonic() - start) / steps


def run(variants: Mapping[str, Callable[[], Step]]) -> None:
    """Sets up the chosen variant, and repeats its step."""
    step = variants[os.environ["CASE_VARIANT"]]()
    seconds, speedup = float(os.environ.get("CASE_SECONDS", "1")), float(os.environ.get("CASE_SPEEDUP", "0"))
    if "CASE_PAIRS" not in os.environ:
        print(f"cost {_cost(step, seconds, speedup):.9f}")
        return
    for pair in range(int(os.environ["CASE_PAIRS"])):
        order = (0, speedup) if pair % 2 else (speedup, 0)
        costs = {each: _cost(step, seconds, each) for each in order}
        print(f"costs {costs[0]:.9f} {costs[speedup]:.9f}")
