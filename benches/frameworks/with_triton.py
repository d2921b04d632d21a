# A kernel that Triton launches through the driver, and PyTorch waits for. On a CPU, Triton interprets it.
# variants: kernel
# launcher: python3
# kernel: churn_target
# coz: no
# pairs: 11
# run: 0.06
# start-up: 60
from measuring import ON_GPU, Step, remaining, run, skip_if_missing
from measuring.torch_device import DEVICE

with skip_if_missing():
    import torch
    import triton
    import triton.language as tl

BLOCK = 128
BLOCKS, TURNS = (64, 300_000) if ON_GPU else (1, 40)


@triton.jit
def churn(data: tl.tensor, turns: tl.tensor, block: tl.constexpr) -> None:
    """Each turn waits for the last, so the time goes with their number."""
    places = data + tl.program_id(0) * block + tl.arange(0, block)
    values = tl.load(places)
    while turns > 0:
        values = values * values - 1.5
        turns -= 1
    tl.store(places, values)


# Otherwise some numbers of turns would get a kernel of their own.
@triton.jit(do_not_specialize=["turns"])
def churn_target(data: tl.tensor, turns: tl.tensor, block: tl.constexpr) -> None:
    churn(data, turns, block)


@triton.jit(do_not_specialize=["turns"])
def churn_other(data: tl.tensor, turns: tl.tensor, block: tl.constexpr) -> None:
    churn(data, turns, block)


def kernel() -> Step:
    data = torch.rand(BLOCKS * BLOCK, device=DEVICE)

    def step() -> float:
        churn_target[(BLOCKS,)](data, remaining(TURNS), BLOCK)  # TARGET
        churn_other[(BLOCKS,)](data, TURNS // 2, BLOCK)
        return data[0].item()

    return step


if __name__ == "__main__":
    run({"kernel": kernel})
