"""PyTorch's device, for the programs that keep their data in its tensors."""

from measuring import ON_GPU, skip, skip_if_missing

with skip_if_missing():
    import torch

if ON_GPU and not torch.cuda.is_available():
    skip(f"PyTorch {torch.__version__} finds no GPU")

# ROCm's build has the same name for its GPUs.
DEVICE = torch.device("cuda" if ON_GPU else "cpu")
if not ON_GPU:
    torch.set_num_threads(1)
