"""The models of the cnn, pinn and gpt examples, in PyTorch."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

ALPHABET, CONTEXT, WIDTH, HEADS, LAYERS = 65, 64, 128, 4, 4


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
    future = torch.full((CONTEXT, CONTEXT), -math.inf, device=query.device).triu(1)
    return (query @ key.mT / math.sqrt(query.size(-1)) + future).softmax(-1) @ value


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self, is_plain: bool):
        super().__init__()
        self.attend = plain_attention if is_plain else fused_attention
        self.into_heads = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
        self.from_heads = nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )

    def forward(self, x: Tensor) -> Tensor:
        heads = self.into_heads(x).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        x = x + self.from_heads(self.attend(*heads.unbind()).transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class Gpt(nn.Module):  # type: ignore[misc]
    def __init__(self, has_plain_attention: bool):
        super().__init__()
        self.symbols = nn.Embedding(ALPHABET, WIDTH)
        nn.init.normal_(self.symbols.weight, std=0.1)
        self.positions = nn.Parameter(0.1 * torch.randn(CONTEXT, WIDTH))
        blocks = [Block(has_plain_attention) for _ in range(LAYERS)]
        self.body = nn.Sequential(*blocks, nn.LayerNorm(WIDTH))

    def forward(self, text: Tensor) -> Tensor:
        features = self.body(self.symbols(text) + self.positions)
        return functional.linear(features.flatten(0, 1), self.symbols.weight)
