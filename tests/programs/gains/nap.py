"""Two thirds of each unit are a sleep, which Python makes until an absolute time."""

import time

import rocprofsys_causal

LARGE = 7**3000


def work(turns):
    return sum(LARGE % 65521 for _ in range(turns))


began = time.thread_time()
work(10_000)
TURNS = int(10 / (time.thread_time() - began))
for _ in range(600):
    work(TURNS)
    time.sleep(0.002)
    rocprofsys_causal.progress("unit")
