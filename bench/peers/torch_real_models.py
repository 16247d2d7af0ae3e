"""The workloads of bench/real_models.cpp, set up as a practised user of PyTorch would: with
channels last and the fused optimizer, and on a GPU also through torch.compile."""

import gc
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import protocol
import torch
from torch import Tensor, nn
from torch_models import Gpt, GptSizes, small_image_resnet


class Training(NamedTuple):
    model: nn.Module
    optimizer: torch.optim.Optimizer
    x: Tensor
    labels: Tensor

    def step(self, is_compiled: bool) -> protocol.Step:
        def loss() -> Tensor:
            with torch.autocast("cuda", torch.bfloat16, enabled=self.x.is_cuda):
                return nn.functional.cross_entropy(self.model(self.x), self.labels)

        forward = (
            torch.compile(loss, mode="reduce-overhead", dynamic=False) if is_compiled else loss
        )

        def step() -> None:
            forward().backward()
            self.optimizer.step()
            self.optimizer.zero_grad()

        return step


def transformer(sizes: GptSizes, gpu_batch: int, device: str) -> Training:
    model = Gpt(sizes).to(device)
    shape = (2, gpu_batch if device == "cuda" else gpu_batch // 16, sizes.context)
    text, labels = torch.randint(sizes.alphabet, shape, device=device)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)
    return Training(model, optimizer, text, labels.flatten())


def resnet(device: str) -> Training:
    model = small_image_resnet().to(device, memory_format=torch.channels_last)
    batch = 256 if device == "cuda" else 16
    images = torch.randn(batch, 3, 32, 32).to(device, memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), 0.01, 0.9, fused=True)
    return Training(model, optimizer, images, torch.randint(10, (batch,), device=device))


WORKLOADS: dict[str, Callable[[str], Training]] = {
    "gpt_11m": partial(transformer, GptSizes(65, 6, 384, 6, 256), 64),
    "gpt2_124m": partial(transformer, GptSizes(50304, 12, 768, 12, 1024), 8),
    "resnet18": resnet,
}


def measure(name: str, device: str, wait: Callable[[object], object]) -> None:
    """Does nothing for a workload of another kind."""
    if name not in WORKLOADS:
        return
    for runner in ["pytorch", "pytorch_compiled"] if device == "cuda" else ["pytorch"]:
        gc.collect()
        before = torch.cuda.memory_allocated()
        if device == "cuda":
            torch.cuda.reset_peak_memory_stats()
        step = WORKLOADS[name](device).step(is_compiled=runner != "pytorch")
        with torch.backends.cudnn.flags(enabled=True, benchmark=True):
            protocol.report(name, runner, protocol.microseconds(step, wait))
        if device == "cuda":
            peak = torch.cuda.max_memory_allocated() - before
            protocol.report(f"{name}_peak", runner, peak / 2**20)
        del step
