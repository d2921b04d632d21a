"""Trains a small network on synthetic images, which a worker process blurs: classify.py SECONDS."""

import sys
import time

import numpy as np
import rocprofsys_causal
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

SIDE, RADIUS, CLASSES = 48, 2, 4


def blur(image: np.ndarray) -> np.ndarray:
    shifts = range(-RADIUS, RADIUS + 1)
    return np.mean([np.roll(image, (y, x), (1, 2)) for y in shifts for x in shifts], 0)


class Stripes(Dataset[tuple[torch.Tensor, int]]):
    """Noisy stripes, whose width is the class."""

    def __len__(self) -> int:
        return 1_000_000

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        label = index % CLASSES
        noise = np.random.default_rng(index).random((3, SIDE, SIDE), dtype=np.float32)
        return torch.from_numpy(blur(noise + np.sin(np.arange(SIDE, dtype=np.float32) / (label + 1)))), label


def main() -> None:
    torch.set_num_threads(1)
    model = nn.Sequential(nn.Conv2d(3, 16, 3), nn.ReLU(), nn.MaxPool2d(4), nn.Flatten(), nn.LazyLinear(CLASSES))
    optimiser, began = torch.optim.SGD(model.parameters(), lr=0.01), 0.0
    for step, (images, labels) in enumerate(DataLoader(Stripes(), batch_size=16, num_workers=1)):
        loss = nn.functional.cross_entropy(model(images), labels)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        rocprofsys_causal.progress("step")
        began = began or time.monotonic()
        if time.monotonic() - began > float(sys.argv[1]):
            print(f"{(time.monotonic() - began) / step * 1000:.2f} ms a step, loss {loss.item():.3f}")
            return


if __name__ == "__main__":
    main()
