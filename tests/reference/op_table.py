"""PyTorch's side of the op table: for each row of tests/ops/table, the same call and its inputs.

An input is a shape, which gets real numbers from -2 to 2 and a gradient, or a tensor.
"""

import operator
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as f

Row = tuple[Callable[..., Tensor], list[Any]]
Calls = dict[str, Callable[..., Tensor]]


def real(shape: tuple[int, ...], low: float = -2, high: float = 2) -> Tensor:
    """With few digits to keep the file small, all distinct, and off every kink."""
    count = torch.Size(shape).numel()
    steps = torch.randperm(round((high - low) * 100))[:count]
    return (low + steps / 100 + 0.003).reshape(shape)


def positive(*shape: int) -> Tensor:
    """Halfway between the numbers that shapes get."""
    return real(shape, 0.505, 2.005).requires_grad_()


def taking(calls: Calls, *inputs: Any) -> Iterator[tuple[str, Row]]:
    for name, call in calls.items():
        yield name, (call, list(inputs))


def named(module: Any, names: str) -> Calls:
    return {name: getattr(module, name) for name in names.split()}


def elementwise_rows() -> Iterator[tuple[str, Row]]:
    yield from taking(named(torch, "log sqrt log1p rsqrt"), positive(4))
    yield "compound_assignments", (lambda x: (4 * x * x - 1) / x, [positive(4)])
    yield from taking(
        {
            **named(torch, "abs sign relu exp sin cos tanh sigmoid erf square expm1 floor round"),
            **named(f, "gelu silu"),
            "negate": torch.neg,
            "cube": lambda x: x**3,
            "clamp": lambda x: x.clamp(-0.5, 1),
            "leaky_relu": lambda x: f.leaky_relu(x, 0.2),
            "elu": lambda x: f.elu(x, 0.7),
            "softplus": lambda x: f.softplus(x, 2),
            "log_sigmoid": f.logsigmoid,
            "gelu_tanh": lambda x: f.gelu(x, approximate="tanh"),
            "isnan": lambda x: x.log().isnan(),
            "isinf": lambda x: x.floor().log().isinf(),
            "isfinite": lambda x: x.floor().log().isfinite(),
            "logical_not": lambda x: x.floor().logical_not(),
        },
        torch.tensor([-1.7, -0.3, 0.2, 0.9, 1.6], requires_grad=True),
    )
    yield from taking(
        # PyTorch's own hardsigmoid has a float32 sixth in its gradient.
        {**named(f, "relu6 hardswish"), "hardsigmoid": lambda x: f.relu6(x + 3) / 6},
        torch.tensor([-3.5, -1.2, 0.4, 4.0, 6.5], requires_grad=True),
    )
    binary = named(torch, "add subtract multiply divide pow maximum minimum eq ne")
    binary |= named(torch, "less greater less_equal greater_equal")
    number = torch.tensor(0.75)
    for name, call in binary.items():
        yield name, (call, [positive(2, 1), positive(3)])
        yield f"{name}_number", (partial(lambda op, x: op(x, number), call), [positive(4)])
        yield f"number_{name}", (partial(call, number), [positive(4)])
    yield "atan2", (torch.atan2, [(2, 3), (3,)])
    yield "clamp_tensors", (lambda x, low: x.clamp(low, low + 1), [(4, 3), (3,)])
    for name, call in named(torch, "logical_and logical_or logical_xor").items():
        pairs = [torch.tensor([[-1.0], [2.0]]), torch.tensor([-1.0, 1.0])]
        yield name, (partial(lambda op, x, y: op(x.relu(), y > 0), call), pairs)
    chosen = torch.tensor([True, False, True])
    yield "where", (torch.where, [chosen, (2, 3), (3,)])
    yield "masked_fill", (lambda x, mask: x.masked_fill(mask, 5), [(2, 3), chosen])


def one_tensor_rows() -> Iterator[tuple[str, Row]]:
    norm = torch.linalg.vector_norm
    yield from taking(
        {
            **named(torch, "sum mean max min"),
            "sum_first": lambda x: x.sum(0),
            "sum_middle_kept": lambda x: x.sum(-2, True),
            "sum_outer": lambda x: x.sum((0, -1)),
            "mean_last": lambda x: x.mean(-1),
            "mean_inner_kept": lambda x: x.mean((1, 2), True),
            "amax_middle": lambda x: x.amax(1),
            "amax_outer_kept": lambda x: x.amax((0, 2), True),
            "argmax_middle": lambda x: x.argmax(1),
            "argmax_last": lambda x: x.argmax(-1),
            "var": lambda x: x.var(1),
            "var_biased_kept": lambda x: x.var((0, -1), correction=0, keepdim=True),
            "amin": lambda x: x.amin(1, True),
            "argmin": lambda x: x.argmin(1),
            "std": lambda x: x.std(1),
            "norm": norm,
            "norm_1": lambda x: norm(x, 1, 1),
            "norm_3": lambda x: norm(x, 3, (0, 1), True),
            "norm_inf": lambda x: norm(x, torch.inf, -1),
            "normalize": f.normalize,
            "logsumexp": lambda x: x.logsumexp((0, 2)),
            "prod": lambda x: x.prod(2).prod(0),
            "cumsum": lambda x: x.cumsum(1),
            "any": lambda x: (x > 0.6).any(1),
            "all": lambda x: (x > -0.6).all(-1, True),
            "sort": lambda x: x.sort(1).values,
            "argsort": lambda x: x.floor().argsort(dim=1, descending=True, stable=True),
            "topk": lambda x: x.topk(2, 1).values,
            "topk_smallest": lambda x: x.topk(2, 1, False).indices,
            "reshape": lambda x: x.reshape(-1, 2, 3),
            "softmax": lambda x: x.softmax(-1),
            "softmax_first": lambda x: x.softmax(0),
            "softmax_fast": lambda x: x.softmax(1),
            "log_softmax": lambda x: x.log_softmax(-1),
            "log_softmax_middle": lambda x: x.log_softmax(-2),
        },
        (2, 3, 3),
    )
    yield from taking(
        {
            "transpose": lambda x: x.transpose(0, -1),
            "permute": lambda x: x.permute(1, -1, 0),
            "unsqueeze": lambda x: x.unsqueeze(-2),
            "expand": lambda x: x.expand(2, -1, 5, -1),
            "slice": lambda x: x[:, -4:99:2],
            "slice_of_nothing": lambda x: x[:, 4:2],
            "select": lambda x: x.select(-2, -1),
            "slices_that_tile": lambda x: torch.cat([x[:, 2:5], x[:, :2]], 1),
            "slices_that_overlap": lambda x: torch.cat([x[:, :3], x[:, 1:4]], 1),
        },
        (1, 5, 2),
    )
    yield from taking(
        {
            "squeeze": lambda x: x.squeeze(0),
            "flatten": lambda x: x.flatten(1),
            "split": lambda x: x.split([1, 3], 1)[1],
            "chunk": lambda x: x.chunk(2, -1)[1],
            "tile": lambda x: x.tile(2, 1, 1, 3),
            "repeat_interleave": lambda x: x.repeat_interleave(3, 1),
            "flip": lambda x: x.flip(1, -1),
            "tril": lambda x: x.tril(-1),
            "triu": lambda x: x.triu(1),
            "pad": lambda x: f.pad(x, (1, 2, -1, 1), value=7),
            "pad_reflect": lambda x: f.pad(x, (2, 1), "reflect"),
            "pad_replicate": lambda x: f.pad(x, (4, 1), "replicate"),
            "pad_circular": lambda x: f.pad(x, (2, 3), "circular"),
            "max_pool1d": lambda x: f.max_pool1d(x, 2, 1, 1),
            "avg_pool1d": lambda x: f.avg_pool1d(x, 3, 2, 1),
            "adaptive_avg_pool1d": lambda x: f.adaptive_avg_pool1d(x, 4),
        },
        (1, 4, 3),
    )
    yield from taking(
        {
            "max_pool2d": lambda x: f.max_pool2d(x, 2),
            "max_pool2d_overlapping": lambda x: f.max_pool2d(x, (3, 2), (2, 1), 1),
            "avg_pool2d": lambda x: f.avg_pool2d(x, 2),
            "avg_pool2d_overlapping": lambda x: f.avg_pool2d(x, (3, 2), (2, 1), 1),
            "adaptive_avg_pool2d": lambda x: f.adaptive_avg_pool2d(x, (2, 3)),
            "adaptive_avg_pool2d_global": lambda x: f.adaptive_avg_pool2d(x, 1),
            "interpolate": lambda x: f.interpolate(x, (7, 3)),
            "interpolate_bilinear": lambda x: f.interpolate(x, (3, 9), mode="bilinear"),
            "interpolate_bicubic": lambda x: f.interpolate(x, (7, 3), mode="bicubic"),
            "interpolate_corners": lambda x: f.interpolate(x, (1, 6), None, "bicubic", True),
        },
        (1, 2, 5, 4),
    )


def joining_rows() -> Iterator[tuple[str, Row]]:
    table, listed = torch.tensor([[2, 0, 2, 1], [1, 1, 1, 0]]), torch.tensor([2, 0, 2, 2])
    yield "cat", (lambda *parts: torch.cat(parts, -2), [(2, 3), (1, 3)])
    yield "stack", (lambda *parts: torch.stack(parts, -1), [(2, 2), (2, 2)])
    yield "slice_scatter", (lambda x, part: x.slice_scatter(part, 1, 1, 4, 2), [(2, 5), (2, 2)])
    yield "gather", (lambda x, i: x.gather(-1, i), [(2, 3), table])
    yield "index_select", (lambda x, i: x.index_select(1, i), [(2, 3), listed])
    yield "embedding", (f.embedding, [table, (3, 2)])
    yield "one_hot", (lambda i: f.one_hot(i, 3), [table])
    yield "scatter_add", (lambda x, i, y: x.scatter_add(-1, i, y[:, :4]), [(2, 3), table, (2, 5)])
    yield "scatter", (lambda x, i, y: x.scatter(-1, i, y[:, :4]), [(2, 3), table, (2, 5)])
    yield "nonzero", (lambda x: (x > 0.6).nonzero(), [(2, 3, 2)])
    yield "index_add", (lambda x, i, y: x.index_add(0, i, y), [(3, 2), listed, (4, 2)])
    yield "matmul", (operator.matmul, [(2, 1, 2, 3), (2, 3, 2)])
    yield "linear", (f.linear, [(2, 2, 3), (2, 3), (2,)])
    yield "einsum_product", (partial(torch.einsum, "...j,jk"), [(2, 2, 3), (3, 2)])
    yield "einsum_chain", (partial(torch.einsum, "bii,ij,bk->kb"), [(2, 3, 3), (3, 2), (2, 4)])


def layer_rows() -> Iterator[tuple[str, Row]]:
    yield "conv2d", (f.conv2d, [(2, 2, 4, 3), (3, 2, 2, 2), (3,)])
    strided = partial(f.conv2d, stride=(2, 3), padding=(1, 2), dilation=(1, 2), groups=2)
    yield "conv2d_everything", (strided, [(2, 4, 4, 4), (4, 2, 3, 2), (4,)])
    yield "conv1d", (lambda *t: f.conv1d(*t, 2, 1, 2, 2), [(2, 2, 6), (4, 1, 2), (4,)])
    yield (
        "conv_transpose2d",
        (
            lambda *t: f.conv_transpose2d(*t, (2, 1), (1, 0), 1, 2, (1, 2)),
            [(1, 4, 2, 3), (4, 2, 3, 2), (4,)],
        ),
    )
    yield "layer_norm", (lambda x, *t: f.layer_norm(x, (2, 3), *t), [(2, 2, 3), (2, 3), (2, 3)])
    yield "group_norm", (lambda x, w, b: f.group_norm(x, 2, w, b), [(2, 4, 3), (4,), (4,)])
    yield "rms_norm", (lambda x, w: f.rms_norm(x, [3], w, 0.01), [(2, 3), (3,)])
    yield (
        "batch_norm",
        (lambda x, w, b: f.batch_norm(x, None, None, w, b, True), [(3, 2, 2), (2,), (2,)]),
    )
    yield "batch_norm_eval", (f.batch_norm, [(3, 2, 2), real((2,)), real((2,), 1), (2,), (2,)])
    attend = f.scaled_dot_product_attention
    sequences = [(2, 3, 2), (2, 4, 2), (2, 4, 1)]
    yield "attention", (partial(attend, scale=0.4), sequences)
    yield "attention_causal", (partial(attend, is_causal=True), sequences)
    cached = partial(attend, attn_mask=torch.ones(2, 5).tril(3).bool(), enable_gqa=True)
    yield "attention_cached", (cached, [(4, 2, 2), (2, 5, 2), (2, 5, 1)])
    seen = torch.tensor([[1, 0, 1, 1], [0, 0, 0, 0], [0, 1, 0, 1]]).bool()
    yield "attention_masked", (attend, [*sequences, seen])


def loss_rows() -> Iterator[tuple[str, Row]]:
    bce = f.binary_cross_entropy_with_logits
    yield from taking(
        {
            "mse_loss": f.mse_loss,
            "l1_loss": partial(f.l1_loss, reduction="sum"),
            "huber_loss": partial(f.huber_loss, reduction="none", delta=1.5),
            "kl_div": partial(f.kl_div, reduction="batchmean"),
            "kl_div_of_logs": lambda x, y: f.kl_div(x, y, reduction="none", log_target=True).mean(),
            "bce": lambda x, y: bce(x, y / 2),
        },
        (2, 3),
        positive(2, 3),
    )
    weighted = [(2, 3), real((2, 3), 0, 1), real((2, 1), 1), real((3,), 1)]
    yield "bce_weighted", (lambda x, y, w, p: bce(x, y, w, reduction="sum", pos_weight=p), weighted)
    loss = f.cross_entropy
    yield from taking(
        {
            "nll_loss": partial(f.nll_loss, ignore_index=1),
            "cross_entropy": loss,
            "cross_entropy_sum": partial(loss, reduction="sum", ignore_index=1),
            "cross_entropy_each": partial(loss, reduction="none"),
            "cross_entropy_ignoring": partial(loss, ignore_index=2),
            "cross_entropy_smoothed": partial(loss, label_smoothing=0.2),
            "cross_entropy_smoothed_each": partial(
                loss, reduction="none", ignore_index=1, label_smoothing=0.2
            ),
        },
        (4, 3),
        torch.tensor([2, 0, 1, 2]),
        real((3,), 1),
    )


def written(x: Tensor, index: Any, value: Any) -> Tensor:
    copy = x.clone()
    copy[index] = value
    return copy


def parts(z: Tensor) -> Tensor:
    return torch.stack([z.real, z.imag])


def science_rows() -> Iterator[tuple[str, Row]]:
    yield from taking(named(torch, "tan atan sinh cosh lgamma"), (6,))
    yield from taking(named(torch, "asin acos"), real((6,), -1, 0.99).requires_grad_())
    yield "remainder", (torch.remainder, [(2, 3), (3,)])
    yield "remainder_number", (lambda x: x % -0.75, [(6,)])
    yield "cumprod", (lambda x: x.cumprod(1), [(2, 4, 2)])
    kept = torch.tensor([[1, 0, 1, 1], [1, 0, 1, 0], [0, 1, 1, 1]]).bool()
    yield "cumprod_with_zeros", (lambda x, m: x.where(m, 0).cumprod(-1), [(3, 4), kept])
    yield "roll", (lambda x: x.roll(-5, 0), [(3, 2)])
    yield "cross", (torch.linalg.cross, [(2, 3), (1, 3)])
    yield "cdist", (torch.cdist, [(2, 3, 2), (4, 2)])
    yield "bool_operators", (lambda a, b, c: a & ~b | c, [kept, kept[0], kept[1:2].T[:3]])
    yield "subscripts", (lambda x: x.flip(1)[-1, None, ::2, ..., 1:], [(2, 4, 3)])
    rows, columns = torch.tensor([[-1], [0]]), torch.tensor([3, -1, 1])
    yield "subscripts_of_tensors", (lambda x, i, j: x[i, :, j], [(3, 2, 4), rows, columns])
    yield "at_slices", (lambda x, y: written(x, (slice(1, None, 2), 1), y), [(4, 3, 2), (2,)])
    yield "at_mask", (lambda x, m: written(x, m, 0.5), [(4, 3), kept[0]])
    some = (slice(None), [-1, 0, 1])
    yield "at_indices", (lambda x, y: written(x, some, x[some] * y), [(2, 4), (2, 3)])


def signal_rows() -> Iterator[tuple[str, Row]]:
    def of_complex(call: Callable[..., Tensor]) -> Callable[..., Tensor]:
        return lambda a, b, *rest: call(torch.complex(a, b), *rest)

    def of_two(call: Callable[..., Tensor]) -> Callable[..., Tensor]:
        return of_complex(lambda z, c, d: parts(call(z, torch.complex(c, d))))

    for name, call in named(torch, "add subtract multiply divide").items():
        yield f"complex_{name}", (of_two(call), [(2, 3), (2, 3), (3,), (3,)])
    of_one: Calls = {
        "complex_abs": torch.abs,
        "complex_angle": torch.angle,
        "complex_conj": lambda z: parts(z.conj()),
        "fft": lambda z: parts(torch.fft.fft(z, dim=0)),
        "ifft": lambda z: parts(torch.fft.ifft(z, dim=0)),
        "irfft": lambda z: torch.fft.irfft(z, 6),
        "irfft_odd": lambda z: torch.fft.irfft(z, 5),
    }
    yield from taking({name: of_complex(call) for name, call in of_one.items()}, (3, 4), (3, 4))
    yield "rfft", (lambda x: parts(torch.fft.rfft(x, dim=0)), [(6, 2)])
    yield "stft", (lambda x, w: parts(x.stft(5, 2, window=w, return_complex=True)), [(2, 7), (5,)])
    istft = of_complex(lambda z, w: z.istft(4, 2, window=w, length=8))
    yield "istft", (istft, [(2, 3, 4), (2, 3, 4), positive(4)])


def dominant(x: Tensor) -> Tensor:
    """As in tests/ops/table/linalg.cpp, whose weights are float32."""
    rows, columns = torch.arange(x.size(-2))[:, None], torch.arange(x.size(-1))
    rest = torch.tensor(1 / (x.size(-2) + x.size(-1) + 1), dtype=torch.float32)
    return x * torch.where(rows == columns, rows + 1, torch.where(rows < columns, rest, -2 * rest))


def linalg_rows() -> Iterator[tuple[str, Row]]:
    la = torch.linalg

    def about_1(*shape: int) -> Tensor:
        return real(shape, 0.8, 1.2).requires_grad_()

    def symmetric(x: Tensor) -> Tensor:
        return dominant(x) + dominant(x).mT

    def regular(x: Tensor) -> Tensor:
        return dominant(x).flip(-2)

    views: Calls = {
        "mT": lambda x: x.mT,
        "diagonal": lambda x: x.diagonal(0, -2, -1),
        "diag_embed": torch.diag_embed,
    }
    yield from taking(views, (2, 2, 3))
    yield "linalg_matrix_exp", (la.matrix_exp, [(2, 3, 3)])
    of_squares: Calls = {
        "linalg_cholesky": lambda a: la.cholesky(symmetric(a)),
        "linalg_inv": lambda a: la.inv(regular(a)),
        "linalg_det": lambda a: la.det(regular(a)),
        "linalg_slogdet": lambda a: operator.mul(*la.slogdet(regular(a))),
        "linalg_eigh_values": lambda a: la.eigh(symmetric(a))[0],
        "linalg_eigh_vectors": lambda a: la.eigh(symmetric(a))[1] ** 2,
    }
    yield from taking(of_squares, about_1(2, 3, 3))
    of_any: Calls = {
        "linalg_qr_q": lambda a: la.qr(dominant(a)).Q,
        "linalg_qr_r": lambda a: la.qr(dominant(a)).R,
        "linalg_svd_u": lambda a: la.svd(dominant(a), False).U ** 2,
        "linalg_svd_s": lambda a: la.svd(dominant(a), False).S,
        "linalg_svd_vh": lambda a: la.svd(dominant(a), False).Vh ** 2,
        "linalg_pinv": lambda a: la.pinv(dominant(a)),
    }
    yield from taking(of_any, about_1(2, 4, 3))
    systems: Calls = {
        "linalg_solve": lambda a, b: la.solve(regular(a), b),
        "linalg_solve_lower": lambda a, b: la.solve_triangular(dominant(a), b, upper=False),
        "linalg_solve_upper": lambda a, b: la.solve_triangular(dominant(a), b, upper=True),
        "linalg_cholesky_solve": lambda a, b: torch.cholesky_solve(b, dominant(a).tril()),
    }
    yield from taking(systems, about_1(3, 3), (2, 3, 2))
    yield "linalg_lstsq", (lambda a, b: la.lstsq(dominant(a), b)[0], [about_1(4, 3), (4, 2)])


def op_cases() -> Iterator[tuple[str, dict[str, Tensor]]]:
    """Inputs are named by position and kind: "0.real", "1.index", "2.mask"."""
    kinds = {torch.int64: "index", torch.bool: "mask"}
    families = [elementwise_rows, one_tensor_rows, joining_rows, layer_rows, loss_rows]
    for family in (*families, science_rows, signal_rows, linalg_rows):
        for name, (call, given) in family():
            torch.manual_seed(zlib.crc32(name.encode()))  # So a new row leaves the others alone.
            tensors = [real(x).requires_grad_() if isinstance(x, tuple) else x for x in given]
            inputs = {f"{i}.{kinds.get(x.dtype, 'real')}": x for i, x in enumerate(tensors)}
            case = {**inputs, "result": call(*tensors)}
            if case["result"].requires_grad:
                case["upstream.result"] = real(tuple(case["result"].shape), -1, 1)
                leaves = {f"grad.{key}": x for key, x in inputs.items() if x.requires_grad}
                gradients = torch.autograd.grad(
                    case["result"], list(leaves.values()), case["upstream.result"]
                )
                case |= zip(leaves, gradients, strict=True)
            yield f"{name}.0", case
