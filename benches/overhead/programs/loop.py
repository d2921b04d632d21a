"""A pure-Python loop, ten calls deep. Prints the time that a unit of it takes."""

import os
import time


def unit(depth):
    if depth:
        return unit(depth - 1)
    total = 0
    for turn in range(50_000):
        total += turn * turn % 7
    return total


began, units = time.monotonic(), 0
while time.monotonic() - began < float(os.environ["CASE_SECONDS"]):
    unit(10)
    units += 1
print(f"cost {(time.monotonic() - began) / units:.9f}")
