"""The models of the examples, in PyTorch."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional


class GptSizes(NamedTuple):
    alphabet: int = 65
    layers: int = 4
    width: int = 128
    heads: int = 4
    context: int = 64


def cnn() -> nn.Module:
    layers: list[nn.Module] = [nn.Unflatten(1, (1, 28, 28))]
    for before, after in ((1, 16), (16, 32)):
        layers.append(nn.Conv2d(before, after, 5, padding=2, bias=False))
        layers += [nn.BatchNorm2d(after), nn.MaxPool2d(2), nn.ReLU()]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(32 * 7 * 7, 10))


def mean_squared_residual(network: nn.Module, x: Tensor, t: Tensor) -> Tensor:
    x, t = x.detach().requires_grad_(), t.detach().requires_grad_()
    u = t * (1 - x * x) * network(torch.cat((x, t), 1)) - torch.sin(math.pi * x)
    u_x, u_t = torch.autograd.grad(u.sum(), (x, t), create_graph=True)
    (u_xx,) = torch.autograd.grad(u_x.sum(), x, create_graph=True)
    return (u_t + u * u_x - 0.003 * u_xx).pow(2).mean()


def fused_attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    return functional.scaled_dot_product_attention(query, key, value, is_causal=True)


def plain_attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    future = torch.full((query.size(-2),) * 2, -math.inf, device=query.device).triu(1)
    return (query @ key.mT / math.sqrt(query.size(-1)) + future).softmax(-1) @ value


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int, heads: int, is_plain: bool):
        super().__init__()
        self.heads = heads
        self.attend = plain_attention if is_plain else fused_attention
        self.into_heads = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.from_heads = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        heads = self.into_heads(x).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        x = x + self.from_heads(self.attend(*heads.unbind()).transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class Gpt(nn.Module):  # type: ignore[misc]
    def __init__(self, sizes: GptSizes, has_plain_attention: bool = False):
        super().__init__()
        self.symbols = nn.Embedding(sizes.alphabet, sizes.width)
        nn.init.normal_(self.symbols.weight, std=0.1)
        self.positions = nn.Parameter(0.1 * torch.randn(sizes.context, sizes.width))
        blocks = [Block(sizes.width, sizes.heads, has_plain_attention) for _ in range(sizes.layers)]
        self.body = nn.Sequential(*blocks, nn.LayerNorm(sizes.width))

    def forward(self, text: Tensor) -> Tensor:
        features = self.body(self.symbols(text) + self.positions)
        return functional.linear(features.flatten(0, 1), self.symbols.weight)


def normalised_convolution(before: int, after: int, window: int, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(before, after, window, stride, window // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(after))


class ResidualBlock(nn.Module):  # type: ignore[misc]
    def __init__(self, before: int, after: int):
        super().__init__()
        halves = before != after
        self.branch = nn.Sequential(
            normalised_convolution(before, after, 3, 2 if halves else 1),
            nn.ReLU(),
            normalised_convolution(after, after, 3),
        )
        self.bypass = normalised_convolution(before, after, 1, 2) if halves else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return (self.branch(x) + self.bypass(x)).relu()


def small_image_resnet() -> nn.Module:
    layers = [normalised_convolution(3, 64, 3), nn.ReLU()]
    for width in (64, 128, 256, 512):
        layers += [ResidualBlock(max(width // 2, 64), width), ResidualBlock(width, width)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 10))
