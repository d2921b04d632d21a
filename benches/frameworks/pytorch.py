# PyTorch's ways of driving a device.
# variants: launch-bound kernel-bound backward pageable pageable-line loader graphs compile
# launcher: python3
# kernel(pageable): copy host to device
# kernel(graphs): graph 1
# kernel(kernel-bound): TARGET
# kernel(backward): TARGET
# kernel(pageable-line): TARGET
# kernel(compile): TARGET
# coz: no
# pairs: 11
# run: 0.06
# start-up: 90
from collections.abc import Iterator

from measuring import ON_GPU, SIDE, Step, remaining, run, skip, skip_if_missing
from measuring.torch_device import DEVICE

with skip_if_missing():
    import torch
    from torch import Tensor, nn
    from torch.utils.data import DataLoader, IterableDataset


def matrix() -> Tensor:
    """Products with it neither grow nor fade much."""
    return torch.randn(SIDE, SIDE, device=DEVICE) / SIDE**0.5


def finish(values: Tensor, weights: Tensor) -> float:
    """The part of a step that is no target: eight products, and the wait for their result."""
    for _ in range(8):
        values = values @ weights
    return values.sum().item()


def launch_bound() -> Step:
    """Each kernel is shorter than its launch."""
    small = torch.rand(1024, device=DEVICE)

    def step() -> float:
        values = small
        for _ in range(remaining(100)):
            values = torch.tanh(values + small)  # TARGET(launch-bound)
        for _ in range(100):
            values = torch.sigmoid(values * small)
        return values.sum().item()

    return step


def kernel_bound() -> Step:
    """The target's line shares its kernel with another, so only the line tells their launches apart."""
    weights = matrix()

    def step() -> float:
        values = weights
        for _ in range(remaining(8)):
            values = values @ weights  # TARGET(kernel-bound)
        return finish(values, weights)

    return step


def backward() -> Step:
    """On a GPU, a thread of autograd's launches the target's kernels."""
    model = nn.Sequential(*(layer for _ in range(4) for layer in (nn.Linear(SIDE, SIDE), nn.Tanh()))).to(DEVICE)
    optimiser = torch.optim.SGD(model.parameters(), lr=1e-3)
    inputs, labels = torch.randn(SIDE, SIDE, device=DEVICE), torch.randint(SIDE, (SIDE,), device=DEVICE)

    def step() -> float:
        # With no gradients to add to, the first pass would do less than the second.
        optimiser.zero_grad(set_to_none=False)
        loss = nn.functional.cross_entropy(model(inputs), labels)
        for _ in range(remaining(2)):
            loss.backward(retain_graph=True)  # TARGET(backward)
        optimiser.step()
        return loss.item()

    return step


def pageable() -> Step:
    """The batch is not pinned, so the driver stages its copy."""
    weights, batch = matrix(), torch.randn(SIDE, SIDE)

    def step() -> float:
        values = weights
        for _ in range(remaining(2 if ON_GPU else 200)):
            values = batch.to(DEVICE, copy=True)  # TARGET(pageable) TARGET(pageable-line)
        return finish(values, weights)

    return step


class Rows(IterableDataset[Tensor]):
    """Batches that take longer to make than to use."""

    def __iter__(self) -> Iterator[Tensor]:
        noise = torch.rand(8, 2048)
        while True:
            for _ in range(remaining(16)):
                noise.sort()  # TARGET(loader)
            yield noise[:, :SIDE].clone()


def loader() -> Step:
    rows = DataLoader(Rows(), batch_size=None, num_workers=1, pin_memory=ON_GPU, multiprocessing_context="fork")
    weights, batches = matrix(), iter(rows)
    return lambda: finish(weights + next(batches).to(DEVICE, non_blocking=True).mean(0), weights)


def graphs() -> Step:
    """The target is a graph of 200 short kernels, which takes a while to launch."""
    if not ON_GPU:
        skip("graphs need a GPU")
    weights, graph = matrix(), torch.cuda.CUDAGraph()
    values = torch.rand(SIDE // 4, SIDE, device=DEVICE)
    # A kernel is loaded at its first launch, which is best kept out of a capture.
    values.cos_()
    with torch.cuda.graph(graph):
        for _ in range(200):
            values.cos_()

    def step() -> float:
        for _ in range(remaining(4)):
            graph.replay()  # TARGET(graphs)
        return finish(weights, weights)

    return step


def compiled() -> Step:
    """Inductor calls the vendor's product, and fuses the rest into a kernel of its own."""
    weights = matrix()

    @torch.compile(fullgraph=True)
    def layer(values: Tensor, by: Tensor) -> Tensor:
        return torch.tanh(values @ by) * 1.5 + 0.01

    # One tensor as both arguments would be compiled apart.
    inputs = matrix()

    def step() -> float:
        values = inputs
        for _ in range(remaining(8)):
            values = layer(values, weights)  # TARGET(compile)
        return finish(values, weights)

    return step


if __name__ == "__main__":
    run(
        {
            "launch-bound": launch_bound,
            "kernel-bound": kernel_bound,
            "backward": backward,
            "pageable": pageable,
            "pageable-line": pageable,
            "loader": loader,
            "graphs": graphs,
            "compile": compiled,
        }
    )
