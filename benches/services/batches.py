"""Two processes that share each batch: `batches.py BATCHES PERCENT`."""

import multiprocessing
import sys


def resize(turns):
    sum(turn * 3 % 7 for turn in range(turns))  # TARGET


def caption(turns):
    sum(turn * 3 % 7 for turn in range(turns))


with multiprocessing.get_context("fork").Pool(1) as pool:
    for _ in range(int(sys.argv[1])):
        job = pool.apply_async(caption, [80000])
        resize(1200 * int(sys.argv[2]))
        job.get()
