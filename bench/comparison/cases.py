"""The cases of the sweep: every op, with PyTorch's call for it and inputs of several shapes."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, cast

import torch
from torch import Tensor
from torch.nn import functional as f

Calls = dict[str, Callable[..., Tensor]]


@dataclass(frozen=True)
class Input:
    """Constants, masks and indices get no gradients. A strided one is every other column of a wider
    tensor. Regular matrices are near the identity, and positive definite by either triangle."""

    shape: tuple[int, ...]
    kind: Literal["real", "positive", "regular", "constant", "mask", "index"] = "real"
    limit: int = 0
    strided: bool = False

    def tensor(self, dtype: torch.dtype, device: str) -> Tensor:
        if self.kind == "index":
            return torch.randint(self.limit, self.shape, device=device)
        x = torch.rand(*self.shape[:-1], self.shape[-1] * (1 + self.strided), device=device)
        if self.kind == "mask":
            x = x < 0.5
        elif self.kind == "regular":
            n = self.shape[-1]
            x = ((x - 0.5) / n**0.5 + torch.eye(n, device=device)).to(dtype)
        else:
            x = (4 * x - 2 if self.kind == "real" else x + 0.5).to(dtype)
        return x[..., :: 1 + self.strided].requires_grad_(self.kind not in ("constant", "mask"))


@dataclass(frozen=True)
class Case:
    op: str
    variant: str
    inputs: tuple[Input, ...]
    call: Callable[..., Tensor]


def real(*shape: int) -> Input:
    return Input(shape)


def index(limit: int, *shape: int) -> Input:
    return Input(shape, "index", limit)


def named(module: Any, names: str) -> Calls:
    return {name: getattr(module, name) for name in names.split()}


def each(calls: Calls, variant: str, *inputs: Input) -> Iterator[Case]:
    return (Case(op, variant, inputs, call) for op, call in calls.items())


def elementwise(variant: str, x: Input) -> Iterator[Case]:
    positive, mask = replace(x, kind="positive"), replace(x, kind="mask")
    unary = {
        **named(torch, "abs sign relu floor round exp expm1 sin cos tanh sigmoid erf square"),
        **named(torch, "isnan isinf isfinite"),
        **named(f, "gelu leaky_relu elu silu softplus relu6 hardsigmoid hardswish"),
        "negate": torch.neg,
        "cube": lambda x: x**3,
        "clamp": lambda x: x.clamp(-0.5, 1),
        "gelu_tanh": partial(f.gelu, approximate="tanh"),
        "log_sigmoid": f.logsigmoid,
        "dropout": partial(f.dropout, p=0.1),
        "to_float16": lambda x: x.to(torch.float16, copy=True),
        "rand": torch.rand_like,
        "randn": torch.randn_like,
    }
    yield from each(unary, variant, x)
    of_positive = {**named(torch, "log log1p sqrt rsqrt"), "power": lambda x: x**1.7}
    yield from each(of_positive, variant, positive)
    binary = {
        **named(torch, "add subtract multiply divide pow maximum minimum atan2 eq less"),
        **named(f, "mse_loss l1_loss huber_loss"),
    }
    yield from each(binary, variant, positive, x)
    losses: Calls = {
        "kl_div": partial(f.kl_div, reduction="sum"),
        "bce": f.binary_cross_entropy_with_logits,
    }
    yield from each(losses, variant, x, replace(x, kind="constant"))
    yield from each(named(torch, "logical_not"), variant, mask)
    yield from each(named(torch, "logical_and logical_or logical_xor"), variant, mask, mask)
    yield Case("where", variant, (x, x, mask), lambda x, y, mask: torch.where(mask, x, y))
    yield from each({"masked_fill": lambda x, mask: x.masked_fill(mask, 5)}, variant, x, mask)


def of_matrices(variant: str, x: Input) -> Iterator[Case]:
    rows, columns = x.shape
    row = real(columns)
    unary = {
        **named(torch, "sum mean max min prod var norm tril triu"),
        "sum_rows": lambda x: x.sum(-1),
        "sum_columns": lambda x: x.sum(0),
        "amax": lambda x: x.amax(-1),
        "amin": lambda x: x.amin(0),
        "argmax": lambda x: x.argmax(-1),
        "argmin": lambda x: x.argmin(0),
        "std": lambda x: x.std(-1),
        "norm_1": lambda x: x.norm(1, -1),
        "normalize": f.normalize,
        "logsumexp": lambda x: x.logsumexp(-1),
        "cumsum": lambda x: x.cumsum(-1),
        "cumsum_columns": lambda x: x.cumsum(0),
        "softmax": lambda x: x.softmax(-1),
        "log_softmax": lambda x: x.log_softmax(-1),
        "softmax_columns": lambda x: x.softmax(0),
        "sort": lambda x: x.sort(stable=True).values,
        "topk": lambda x: x.topk(3).values,
        "tile": lambda x: x.tile(1, 2),
        "repeat_interleave": lambda x: x.repeat_interleave(2, -1),
        "flip": lambda x: x.flip(-1),
        "pad": lambda x: f.pad(x, (1, 2)),
        "pad_reflect": lambda x: f.pad(x, (1, 2), "reflect"),
    }
    yield from each(unary, variant, x)
    of_masks: Calls = {
        "any": lambda x: x.any(-1),
        "all": lambda x: x.all(0),
        "nonzero": torch.nonzero,
    }
    yield from each(of_masks, variant, replace(x, kind="mask"))
    joins: Calls = {"cat": lambda *x: torch.cat(x, -1), "stack": lambda *x: torch.stack(x, -1)}
    yield from each(joins, variant, x, x)
    yield Case("add", f"{variant}_row", (x, row), operator.add)
    yield Case("multiply", f"{variant}_column", (x, real(rows, 1)), operator.mul)
    yield Case(
        "slice_scatter", variant, (x, real(rows, 1)), lambda x, y: x.slice_scatter(y, -1, 1, 2)
    )
    classifying: Calls = {
        **named(f, "cross_entropy nll_loss"),
        "cross_entropy_smoothed": partial(f.cross_entropy, label_smoothing=0.1),
    }
    yield from each(classifying, variant, x, index(columns, rows))
    places = index(columns, rows, columns)
    yield Case("gather", variant, (x, places), lambda x, i: x.gather(-1, i))
    yield Case("index_select", variant, (x, index(columns, columns)), lambda x, i: x[:, i])
    yield Case("embedding", variant, (x, index(rows, rows)), lambda x, i: f.embedding(i, x))
    scatters: Calls = {
        "scatter": lambda x, i, y: x.scatter(-1, i, y),
        "scatter_add": lambda x, i, y: x.scatter_add(-1, i, y),
    }
    yield from each(scatters, variant, x, places, x)
    for name, bins in ((variant, rows), (f"{variant}_few_bins", 4)):
        inputs = (real(bins, columns), index(bins, rows), x)
        yield Case("index_add", name, inputs, lambda x, i, y: x.index_add(0, i, y))
    yield Case("layer_norm", variant, (x, row, row), lambda x, w, b: f.layer_norm(x, w.shape, w, b))
    yield Case("rms_norm", variant, (x, row), lambda x, w: f.rms_norm(x, w.shape, w))


def convolve(x: Tensor, weight: Tensor, bias: Tensor, stride: int) -> Tensor:
    groups = x.size(1) // weight.size(1)
    return f.conv2d(x, weight, bias, stride, weight.size(2) // 2, groups=groups)


def of_images(variant: str, x: Input) -> Iterator[Case]:
    channels = x.shape[1]
    each_channel = real(channels)
    pools: Calls = {
        "max_pool2d": lambda x: f.max_pool2d(x, 2),
        "max_pool2d_overlapping": lambda x: f.max_pool2d(x, 3, 2, 1),
        "avg_pool2d": lambda x: f.avg_pool2d(x, 2),
        "avg_pool2d_overlapping": lambda x: f.avg_pool2d(x, 3, 2, 1),
        "adaptive_avg_pool2d": lambda x: f.adaptive_avg_pool2d(x, 3),
        "global_avg_pool2d": lambda x: f.adaptive_avg_pool2d(x, 1),
        "interpolate": partial(f.interpolate, scale_factor=2),
        "interpolate_bilinear": partial(f.interpolate, scale_factor=2, mode="bilinear"),
        "interpolate_bicubic": partial(f.interpolate, scale_factor=2, mode="bicubic"),
    }
    yield from each(pools, variant, x)
    norms: Calls = {
        "group_norm": lambda x, w, b, _: f.group_norm(x, 8, w, b),
        "batch_norm": lambda x, w, b, _: f.batch_norm(x, None, None, w, b, training=True),
        "batch_norm_eval": lambda x, w, b, running: f.batch_norm(x, running, running, w, b),
    }
    yield from each(norms, variant, x, each_channel, each_channel, Input((channels,), "constant"))
    convolutions: Calls = {
        "conv2d": partial(convolve, stride=1),
        "conv2d_strided": partial(convolve, stride=2),
    }
    for name, depth, side in (("3x3", channels, 3), ("1x1", channels, 1), ("depthwise", 1, 3)):
        filters = real(channels, depth, side, side)
        yield from each(convolutions, f"{variant}_{name}", x, filters, each_channel)
    transposed = partial(f.conv_transpose2d, stride=2, padding=1)
    yield Case("conv_transpose2d", variant, (x, real(channels, channels // 2, 4, 4)), transposed)


def products(scale: int) -> Iterator[Case]:
    side = 512 if scale == 1 else 2048
    for variant, rows, depth, width in (
        ("square", side, side, side),
        ("one_row", 1, 4096, 2048),
        ("vocabulary", 2, 256, 50257),
        ("few_rows", 32, 2048, 2048),
        ("tall", 16384 * scale, 32, 32),
        ("deep", 32, 16384 * scale, 32),
    ):
        x = real(rows, depth)
        yield Case("matmul", variant, (x, real(depth, width)), operator.matmul)
        yield Case("linear", variant, (x, real(width, depth), real(width)), f.linear)
    batched: Calls = {"matmul": operator.matmul, "einsum": partial(torch.einsum, "bij,bkj->bik")}
    for variant, count, size in (("many_tiny", 32768 * scale, 4), ("batched", 64 * scale, 64)):
        yield from each(batched, variant, real(count, size, size), real(count, size, size))
    signals = (real(scale, 64, 4096), real(64, 64, 5), real(64))
    yield Case("conv1d", "long", signals, f.conv1d)
    stem = (real(2 * scale, 3, 224, 224), real(64, 3, 7, 7), real(64))
    yield Case("conv2d_strided", "stem", stem, partial(convolve, stride=2))
    yield Case("one_hot", "long", (index(16, 65536 * scale),), partial(f.one_hot, num_classes=16))


def attention(scale: int) -> Iterator[Case]:
    attend = f.scaled_dot_product_attention
    for variant, batch, heads, shared, queries, keys, width in (
        ("usual", scale, 6, 6, 512, 512, 64),
        ("long", 1, scale, scale, 2048, 2048, 128),
        ("many_tiny", 64 * scale, 4, 4, 16, 16, 32),
        ("grouped", scale, 8, 2, 512, 512, 64),
        ("one_query", scale, 12, 12, 1, 1024, 64),
    ):
        memory = real(batch, shared, keys, width)
        inputs = (real(batch, heads, queries, width), memory, memory)
        grouped = partial(attend, enable_gqa=shared < heads)
        yield Case("attention", variant, inputs, grouped)
        if queries > 1:
            yield Case("attention_causal", variant, inputs, partial(grouped, is_causal=True))
        if variant == "usual":
            dropping = partial(attend, dropout_p=0.1, is_causal=True)
            yield Case("attention_dropout", variant, inputs, dropping)
            yield Case(
                "attention_masked", variant, (*inputs, Input((queries, keys), "mask")), attend
            )


def science(scale: int) -> Iterator[Case]:
    x, positive = real(1024 * scale, 1024), Input((1024 * scale, 1024), "positive")
    yield from each(named(torch, "tan asin acos atan sinh cosh"), "dense", x)
    yield Case("lgamma", "dense", (positive,), torch.lgamma)
    yield Case("remainder", "dense", (x, positive), torch.remainder)
    along: Calls = {
        "cumprod": lambda x: x.cumprod(-1),
        "cumprod_columns": lambda x: x.cumprod(0),
        "roll": lambda x: x.roll(3, -1),
    }
    yield from each(along, "wide", Input((256, 4096 * scale), "positive"))
    yield from each(along, "many_tiny", Input((65536 * scale, 16), "positive"))
    yield Case("cross", "many", (real(262144 * scale, 3),) * 2, torch.linalg.cross)
    for count, width in ((16, 3), (1024, 3), (1024, 64), (256, 768)):
        points = (real(count * (scale if count > 16 else 1), width), real(count, width))
        yield Case("cdist", f"{count}x{width}", points, torch.cdist)
    some = index(1024, 1024 * scale)
    many = index(1024, 262144 * scale)
    yield Case("subscript_slices", "small", (real(16, 16),), lambda x: x[5, 1:-1])
    yield Case("subscript_rows", "dense", (x, some), operator.getitem)
    yield Case("subscript_pairs", "dense", (x, many, many), lambda x, i, j: x[i, j])
    yield Case("subscript_mask", "dense", (x, replace(x, kind="mask")), operator.getitem)


def transforms(scale: int) -> Iterator[Case]:
    """A complex input comes twice: as two parts for us, and side by side for PyTorch."""

    def spectrum(*shape: int) -> tuple[Input, ...]:
        return real(*shape), real(*shape), real(*shape, 2)

    def fft(_real: Tensor, _imag: Tensor, z: Tensor) -> Tensor:
        return cast(Tensor, torch.fft.fft(torch.view_as_complex(z)).real)

    def irfft(_real: Tensor, _imag: Tensor, z: Tensor) -> Tensor:
        return cast(Tensor, torch.fft.irfft(torch.view_as_complex(z)))

    def stft(x: Tensor, window: Tensor) -> Tensor:
        return torch.stft(x, len(window), window=window, return_complex=True).abs()

    def istft(_real: Tensor, _imag: Tensor, z: Tensor, window: Tensor) -> Tensor:
        return torch.istft(torch.view_as_complex(z), len(window), window=window)

    batches = [(16384, 16), (1024, 400), (256, 1024), (256, 1009), (4, 44100), (1, 65537)]
    for rows, n in [(1, 64), (1, 1024), (1, 1 << 20), *((rows * scale, n) for rows, n in batches)]:
        variant = f"{rows}x{n}"
        yield Case("fft", variant, spectrum(rows, n), fft)
        yield Case("rfft", variant, (real(rows, n),), lambda x: torch.fft.rfft(x).real)
        if n % 2 == 0:
            yield Case("irfft", variant, spectrum(rows, n // 2 + 1), irfft)
    for rows, samples, n in ((1, 1024, 64), (8 * scale, 16384, 512)):
        variant, window = f"{rows}x{samples}", Input((n,), "constant")
        yield Case("stft", variant, (real(rows, samples), window), stft)
        frames = spectrum(rows, n // 2 + 1, 4 * samples // n + 1)
        yield Case("istft", variant, (*frames, window), istft)


def factorisations() -> Iterator[Case]:
    la = torch.linalg
    of_any: Calls = {
        "pinv": la.pinv,
        "qr": lambda a: la.qr(a).Q,
        "svd": lambda a: la.svd(a, full_matrices=False).U,
    }
    of_squares: Calls = {
        **named(la, "cholesky inv det matrix_exp"),
        "slogdet": lambda a: la.slogdet(a).logabsdet,
        "eigh": lambda a: la.eigh(a).eigenvectors,
    }
    lstsq: Calls = {"lstsq": lambda a, b: la.lstsq(a, b).solution}
    systems: Calls = {
        "solve": la.solve,
        "solve_triangular": partial(la.solve_triangular, upper=False),
        "cholesky_solve": lambda a, b: torch.cholesky_solve(b, a),
    }
    for *batch, n in [(4,), (4096, 4), (256, 16), (16, 64), (256,), (2048,)]:
        a = Input((*batch, n, n), "regular")
        variant = "linalg_" + "x".join(map(str, a.shape))
        yield from each(of_any | of_squares, variant, a)
        yield from each(lstsq | systems, variant, a, real(*batch, n, 1 if n < 64 else 16))
    yield from each(of_any, "linalg_4096x64", real(4096, 64))
    yield from each(lstsq, "linalg_4096x64", real(4096, 64), real(4096, 1))


def all_cases(device: str) -> Iterator[Case]:
    """On a GPU they are 16 times as large, so that they take longer than their launches."""
    scale = 16 if device == "cuda" else 1
    strided = Input((1024 * scale, 1024), strided=True)
    yield from elementwise("dense", real(1024 * scale, 1024))
    yield from elementwise("strided", strided)
    yield Case("flatten", "strided", (strided,), lambda x: x.contiguous().flatten())
    yield from of_matrices("long", real(4, 262144 * scale))
    yield from of_matrices("wide", real(1024 * scale, 1000))
    yield from of_matrices("many_tiny", real(262144 * scale, 4))
    yield from of_matrices("strided", strided)
    yield from of_images("large", real(2 * scale, 32, 112, 112))
    yield from of_images("many_tiny", real(32 * scale, 256, 7, 7))
    yield from products(scale)
    yield from attention(scale)
    yield from science(scale)
    yield from transforms(scale)
