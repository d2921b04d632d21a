"""Trains with DDP over gloo. The last rank prepares its batches for longest, so the others wait for it."""

import sys
import time

import rocprofsys_causal
import torch
from torch import distributed

LARGE = 7**3000


def work(turns):
    return sum(LARGE % 65521 for _ in range(turns))


torch.set_num_threads(1)
distributed.init_process_group("gloo")
rank, size = distributed.get_rank(), distributed.get_world_size()
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1))
batch = torch.ones(4, 8)
began = time.thread_time()
work(10_000)
MILLISECOND = int(10 / (time.thread_time() - began))
for _ in range(int(sys.argv[1])):
    work(MILLISECOND * (10 if rank == size - 1 else 2))  # prepare
    work(MILLISECOND * 3)
    model(batch).sum().backward()
    if rank == 0:
        rocprofsys_causal.progress("step")
distributed.barrier()
distributed.destroy_process_group()
