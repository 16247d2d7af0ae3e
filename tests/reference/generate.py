"""Writes the .txt files beside it from PyTorch, in float64: python tests/reference/generate.py

A file is a list of cases. A case is a line "case NAME" and then a line per tensor:
"NAME [SIZES] VALUES". Options are tensors with no axes, and "grad.x" is the gradient of "x".
"""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import torch
from op_table import op_cases
from torch import Tensor, nn
from torch.nn.utils import rnn as packing

Tensors = dict[str, Tensor]
Cases = Iterator[tuple[str, Mapping[str, Any]]]

STEPS, BATCH, INPUT, HIDDEN = 4, 3, 2, 3


def random(*shape: int) -> Tensor:
    """From -1 to 1, with few digits to keep the files small."""
    return torch.randint(-999, 1000, shape) / 1000


def randomize(module: nn.Module) -> Tensors:
    parameters = dict(module.named_parameters())
    for parameter in parameters.values():
        parameter.data = random(*parameter.shape)
    return parameters


def differentiated(leaves: Tensors, results: Tensors, silent: tuple[str, ...] = ()) -> Tensors:
    """Sends a random gradient into each result that is not silent, and lists all tensors."""
    upstream = {name: random(*r.shape) for name, r in results.items() if name not in silent}
    torch.autograd.backward([results[name] for name in upstream], list(upstream.values()))
    return {
        **leaves,
        **results,
        **{f"upstream.{name}": gradient for name, gradient in upstream.items()},
        **{f"grad.{name}": leaf.grad for name, leaf in leaves.items()},
    }


def initial_state(kind: str, *shape: int) -> tuple[Tensors, Any]:
    """By name, and as PyTorch takes it."""
    h, c = (random(*shape, HIDDEN).requires_grad_() for _ in range(2))
    return ({"h0": h, "c0": c}, (h, c)) if kind == "lstm" else ({"h0": h}, h)


def final_state(state: Any) -> Tensors:
    return {"h": state[0], "c": state[1]} if isinstance(state, tuple) else {"h": state}


def make_module(kind: str, suffix: str, width: int, **options: Any) -> nn.Module:
    if kind in ("tanh", "relu"):
        return getattr(nn, f"RNN{suffix}")(width, HIDDEN, nonlinearity=kind, **options)
    return getattr(nn, f"{kind.upper()}{suffix}")(width, HIDDEN, **options)


def cell_case(kind: str, bias: bool = True, state: bool = True, batched: bool = True) -> Tensors:
    cell = make_module(kind, "Cell", INPUT, bias=bias)
    batch = [BATCH] if batched else []
    x = random(*batch, INPUT).requires_grad_()
    states, given = initial_state(kind, *batch) if state else ({}, None)
    leaves = {**randomize(cell), "x": x, **states}
    return differentiated(leaves, final_state(cell(x, given)))


def layer_case(
    kind: str,
    state: bool = False,
    batched: bool = True,
    skip_input: bool = False,
    lengths: list[int] | None = None,
    silent: tuple[str, ...] = (),
    **options: Any,
) -> dict[str, Any]:
    width = HIDDEN if skip_input else INPUT
    layer = make_module(kind, "", width, **options)
    parameters = randomize(layer)
    if skip_input:  # The input goes to every gate as it is.
        for name in [name for name in parameters if name.startswith("weight_ih_l0")]:
            weight = parameters.pop(name)
            weight.data = torch.eye(HIDDEN).repeat(len(weight) // HIDDEN, 1)

    batch = [BATCH] if batched else []
    first = layer.batch_first
    x = random(*([*batch, STEPS] if first else [STEPS, *batch]), width).requires_grad_()
    depth = layer.num_layers * (2 if layer.bidirectional else 1)
    states, given = initial_state(kind, depth, *batch) if state else ({}, None)
    if lengths:
        packed = packing.pack_padded_sequence(x, lengths, first, enforce_sorted=False)
        output, last = layer(packed, given)
        output, _ = packing.pad_packed_sequence(output, first, total_length=STEPS)
        options["lengths"] = lengths
    else:
        output, last = layer(x, given)
    results = {"output": output, **final_state(last)}
    tensors = differentiated({**parameters, "x": x, **states}, results, silent)
    return {**options, "skip_input": skip_input, **tensors}


KINDS = ["tanh", "relu", "lstm", "gru"]


def cell_cases() -> Cases:
    for kind in KINDS:
        yield f"{kind}.plain", cell_case(kind)
        yield f"{kind}.no_bias", cell_case(kind, bias=False)
        yield f"{kind}.no_state", cell_case(kind, state=False)
        yield f"{kind}.unbatched", cell_case(kind, batched=False)


def layer_cases() -> Cases:
    both_ways = {"bidirectional": True}
    modes: dict[str, dict[str, Any]] = {
        "plain": {"silent": ("h", "c")},
        "final_state_only": {"silent": ("output",), "state": True},
        "stacked": {"num_layers": 3},
        "bidirectional": {**both_ways, "state": True},
        "batch_first": {"batch_first": True, "state": True},
        "no_bias": {"bias": False},
        "lengths": {"lengths": [2, 4, 1]},
        "unbatched": {"batched": False, "state": True},
        "skip_input": {**both_ways, "skip_input": True},
        "everything": {
            **both_ways,
            "num_layers": 2,
            "batch_first": True,
            "state": True,
            "lengths": [1, 3, 2],
        },
    }
    for kind in KINDS:
        for name, mode in modes.items():
            yield f"{kind}.{name}", layer_case(kind, **mode)


def cross_entropy_case(
    shape: tuple[int, ...], reduction: str, probabilities: bool, **options: Any
) -> dict[str, Any]:
    leaves = {"logits": (3 * random(*shape)).requires_grad_()}
    if probabilities:
        target = leaves["probabilities"] = random(*shape).abs().requires_grad_()
        given = {}
    else:
        target = torch.randint(4, (*shape[:1], *shape[2:]) if len(shape) > 1 else ())
        if "ignore_index" in options:
            target.view(-1)[1] = options["ignore_index"]
        given = {"classes": target}
    loss = nn.functional.cross_entropy(leaves["logits"], target, reduction=reduction, **options)
    return {**options, **given, **differentiated(leaves, {"loss": loss})}


def cross_entropy_cases() -> Cases:
    weighted = {"weight": torch.tensor([0.5, 2, 1, 0.25])}
    smoothed = {"label_smoothing": 0.2}
    modes: dict[str, tuple[tuple[int, ...], dict[str, Any]]] = {
        "plain": ((5, 4), {}),
        "weighted": ((5, 4), weighted),
        "smoothed": ((5, 4), smoothed),
        "ignoring": ((5, 4), {"ignore_index": -100}),
        "ignoring_a_class": ((5, 4), {**weighted, **smoothed, "ignore_index": 2}),
        "one_row": ((4,), weighted | smoothed),
        "images": ((2, 4, 3, 2), weighted | smoothed),
    }
    for reduction in ("mean", "sum", "none"):
        for name, (shape, options) in modes.items():
            yield f"{reduction}.{name}", cross_entropy_case(shape, reduction, False, **options)
            if "ignore_index" not in options:
                case = cross_entropy_case(shape, reduction, True, **options)
                yield f"{reduction}.{name}_probabilities", case


def optimizer_case(
    make: Callable[..., torch.optim.Optimizer],
    max_norm: float | None = None,
    schedule: Callable[..., Any] | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Twenty steps that fit tanh(linear(x)) to y. Each step's parameters are listed."""
    x, y, weight, bias = random(5, 3), random(5, 2), random(2, 3), random(2)
    case: dict[str, Any] = {**options, "x": x, "y": y}
    if "beta1" in options:
        options["betas"] = options.pop("beta1"), options.pop("beta2")
    parameters = [weight.requires_grad_(), bias.requires_grad_()]
    optimizer = make(parameters, **options)
    weights, biases, norms = [weight.tolist()], [bias.tolist()], []
    scheduler = schedule(optimizer) if schedule else None

    def evaluate() -> float:
        optimizer.zero_grad()
        loss = (nn.functional.linear(x, weight, bias).tanh() - y).square().mean()
        torch.autograd.backward(loss)
        if max_norm:
            norms.append(nn.utils.clip_grad_norm_(parameters, max_norm).item())
        return float(loss.detach())

    for _ in range(20):
        optimizer.step(evaluate)
        if scheduler:
            scheduler.step()
        weights.append(weight.tolist())
        biases.append(bias.tolist())
    if max_norm:
        assert min(norms) < max_norm < max(norms), "some steps must be clipped, and some not"
        case |= {"max_norm": max_norm, "norms": norms}
    return case | {"weights": weights, "biases": biases}


def optimizer_cases() -> Cases:
    sgd, adam = torch.optim.SGD, torch.optim.Adam
    yield "sgd.plain", optimizer_case(sgd, lr=0.1)
    yield "sgd.momentum", optimizer_case(sgd, lr=0.1, momentum=0.9)
    yield "sgd.decay", optimizer_case(sgd, lr=0.1, weight_decay=0.1)
    yield "sgd.nesterov", optimizer_case(sgd, lr=0.1, momentum=0.8, weight_decay=0.1, nesterov=True)
    yield "sgd.clipped", optimizer_case(sgd, max_norm=0.2, lr=0.5, momentum=0.5)
    yield "adam.defaults", optimizer_case(adam)
    yield "adam.tuned", optimizer_case(adam, lr=0.05, beta1=0.8, beta2=0.9, eps=0.01)
    yield "adam.decay", optimizer_case(adam, lr=0.05, weight_decay=0.1)
    yield "adam.clipped", optimizer_case(adam, max_norm=0.2, lr=0.1)
    yield "adamw.defaults", optimizer_case(torch.optim.AdamW)
    yield "adamw.tuned", optimizer_case(torch.optim.AdamW, lr=0.05, weight_decay=0.3)
    rmsprop = torch.optim.RMSprop
    yield "rmsprop.defaults", optimizer_case(rmsprop)
    yield "rmsprop.momentum", optimizer_case(rmsprop, momentum=0.5, weight_decay=0.1)
    yield "rmsprop.centered", optimizer_case(rmsprop, centered=True, alpha=0.9)
    yield "rmsprop.both", optimizer_case(rmsprop, centered=True, momentum=0.5)
    searching = partial(torch.optim.LBFGS, line_search_fn="strong_wolfe", max_iter=1, max_eval=25)
    yield "lbfgs_searching.short", optimizer_case(searching, lr=0.05, history_size=3)
    yield "lbfgs_searching.long", optimizer_case(searching, lr=5)
    yield "lbfgs_plain.slow", optimizer_case(partial(torch.optim.LBFGS, max_iter=2), lr=0.05)
    schedules = torch.optim.lr_scheduler
    yield (
        "step_decay.sgd",
        optimizer_case(sgd, None, partial(schedules.StepLR, step_size=6, gamma=0.5), lr=0.5),
    )
    yield (
        "cosine.sgd",
        optimizer_case(
            sgd, None, partial(schedules.CosineAnnealingLR, T_max=20, eta_min=0.05), lr=0.5
        ),
    )
    yield (
        "warm_up.sgd",
        optimizer_case(
            sgd, None, partial(schedules.LinearLR, start_factor=1 / 8, total_iters=7), lr=0.5
        ),
    )


def module_case(module: nn.Module, x: Tensor, apply: Callable[..., Tensor]) -> dict[str, Any]:
    """The state before and the buffers after. Gradients are named by the parameter's position."""
    parameters = {str(i): parameter for i, parameter in enumerate(randomize(module).values())}
    state = {name: tensor.clone() for name, tensor in module.state_dict().items()}
    passes = differentiated({"x": x.requires_grad_(), **parameters}, {"y": apply(module, x)})
    return {
        "part_count": len(state),
        **state,
        **{name: tensor for name, tensor in passes.items() if name not in parameters},
        **{f"after.{name}": buffer for name, buffer in module.named_buffers()},
    }


def module_cases() -> Cases:
    def both_modes(module: nn.Module, x: Tensor) -> Tensor:
        trained: Tensor = module.train()(x)
        return trained.add(module.eval()(x))

    images = nn.Sequential(
        nn.Conv2d(2, 2, (3, 2), padding=1, groups=2),
        nn.BatchNorm2d(2, momentum=0.3),
        nn.LeakyReLU(0.1),
        nn.MaxPool2d(2),
        nn.ConvTranspose2d(2, 1, 2, 2),
        nn.ELU(),
        nn.AvgPool2d(2, 1),
        nn.AdaptiveAvgPool2d(2),
        nn.Flatten(),
    )
    yield "images.0", module_case(images, random(2, 2, 4, 3), both_modes)
    signals = nn.Sequential(
        nn.Conv1d(2, 3, 2, dilation=2, bias=False),
        nn.BatchNorm1d(3, affine=False, track_running_stats=False),
        nn.SiLU(),
        nn.MaxPool1d(2, 1),
        nn.LayerNorm([3, 4]),
        nn.GELU(),
        nn.AvgPool1d(2, 1),
        nn.RMSNorm(3, eps=0.01),
        nn.Softplus(),
        nn.LayerNorm(3, eps=0.1, bias=False),
        nn.GELU("tanh"),
        nn.Tanh(),
        nn.AdaptiveAvgPool1d(2),
        nn.Sigmoid(),
    )
    yield "signals.0", module_case(signals, random(2, 2, 7), both_modes)

    future = torch.ones(3, 3).triu(1).bool()
    layer = nn.MultiheadAttention(4, 2, batch_first=True)
    yield (
        "self_attention.0",
        module_case(layer, random(2, 3, 4), lambda m, x: m(x, x, x, attn_mask=future)[0]),
    )
    layer = nn.MultiheadAttention(4, 2, bias=False)
    yield "unbatched_attention.0", module_case(layer, random(3, 4), lambda m, x: m(x, x, x)[0])
    masks = {
        "attn_mask": torch.arange(24).reshape(4, 2, 3) / 8,
        "key_padding_mask": torch.tensor([[0, 0, -torch.inf], [0, -torch.inf, 0]]),
    }
    layer = nn.MultiheadAttention(4, 2)
    yield (
        "cross_attention.0",
        module_case(layer, random(3, 2, 4), lambda m, x: m(x[:2], x, x * x, **masks)[0]),
    )

    x, classes = random(2, 3).requires_grad_(), torch.tensor([[2, 0], [1, 1], [0, 2]])
    laws: Any = torch.distributions
    normal, by_logits = laws.Normal(x, x[0].exp()), laws.Categorical(logits=x)
    results = {
        "normal.log_prob": normal.log_prob(x[1] + 1),
        "normal.entropy": normal.entropy(),
        "logits.log_prob": by_logits.log_prob(classes),
        "logits.entropy": by_logits.entropy(),
        "probs.log_prob": laws.Categorical(x * x).log_prob(classes),
    }
    yield "distributions.0", {"classes": classes, **differentiated({"x": x}, results)}


def write(name: str, cases: Cases) -> None:
    torch.manual_seed(0)
    lines = [f"# Written by generate.py with PyTorch {torch.__version__}."]
    for case, entries in cases:
        lines.append(f"case {case}")
        for key, entry in entries.items():
            tensor = torch.as_tensor(entry)
            values = " ".join(f"{value:.12g}" for value in tensor.flatten().tolist())
            lines.append(f"{key} [{' '.join(map(str, tensor.shape))}] {values}")
    Path(__file__).with_name(f"{name}.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    torch.set_default_dtype(torch.float64)
    write("cells", cell_cases())
    write("layers", layer_cases())
    write("cross_entropy", cross_entropy_cases())
    write("optimizers", optimizer_cases())
    write("ops", op_cases())
    write("modules", module_cases())
