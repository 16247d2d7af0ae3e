"""The workloads of bench/ in PyTorch: eager, and on a GPU also replayed as a CUDA graph.

A graph replays the one batch that it captured, which spares it the copy of a new one.
"""

import itertools
import sys
from collections.abc import Callable
from functools import partial

import protocol
import torch
import torch_models
import torch_real_models
from protocol import EXAMPLES, HIDDEN_WIDTH, INPUT_WIDTH, SEQUENCES, STEPS, Step
from torch import Tensor, nn
from torch.nn import functional


def mlp(widths: list[int], activation: Callable[[], nn.Module]) -> nn.Module:
    layers: list[nn.Module] = []
    for fan_in, fan_out in itertools.pairwise(widths):
        layers += [nn.Linear(fan_in, fan_out), activation()]
    return nn.Sequential(*layers[:-1])


def training(
    loss: Callable[[Tensor, Tensor], Tensor],
    optimizer: torch.optim.Optimizer,
    inputs: Tensor,
    targets: Tensor,
    batch: int,
) -> Step:
    batches = itertools.cycle(zip(inputs.split(batch), targets.split(batch), strict=True))

    def step() -> None:
        optimizer.zero_grad()
        loss(*next(batches)).backward()
        optimizer.step()

    return step


def classifier(
    model: nn.Module, optimizer: torch.optim.Optimizer, widths: list[int], batch: int, device: str
) -> Step:
    inputs = torch.rand(EXAMPLES, widths[0], device=device)
    classes = torch.randint(widths[-1], (EXAMPLES,), device=device)
    return training(
        lambda x, y: functional.cross_entropy(model(x), y), optimizer, inputs, classes, batch
    )


def relu_mlp(widths: list[int], batch: int, device: str) -> Step:
    model = mlp(widths, nn.ReLU).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.003, fused=True)
    return classifier(model, optimizer, widths, batch, device)


def wide_mlp_in_bfloat16(device: str) -> Step:
    widths, batch = protocol.RELU_MLPS["mlp_wide"]
    model = mlp(widths, nn.ReLU).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.003, fused=True)
    # A graph cannot be captured with the cache of casts, and here each weight is cast only once.
    autocast = torch.autocast(device, torch.bfloat16, cache_enabled=False)
    return classifier(autocast(model), optimizer, widths, batch, device)


def adam_for(model: nn.Module, kind: type[torch.optim.Adam], device: str) -> torch.optim.Optimizer:
    return kind(model.parameters(), fused=True, capturable=device == "cuda")


def cnn(device: str) -> Step:
    model = torch_models.cnn().to(device)
    return classifier(model, adam_for(model, torch.optim.AdamW, device), [784, 10], 64, device)


def pinn(device: str) -> Step:
    network = mlp([2, 20, 20, 20, 20, 1], nn.Tanh).to(device, torch.float64)
    x, t = torch.rand(2, 2500, 1, dtype=torch.float64, device=device)
    loss = partial(torch_models.mean_squared_residual, network)
    return training(loss, adam_for(network, torch.optim.Adam, device), 2 * x - 1, t, len(t))


def gpt(device: str, has_plain_attention: bool = False) -> Step:
    sizes = torch_models.GptSizes()
    model = torch_models.Gpt(sizes, has_plain_attention).to(device)
    parameters = list(model.parameters())
    optimizer = adam_for(model, torch.optim.AdamW, device)

    def clip(*_: object) -> None:
        nn.utils.clip_grad_norm_(parameters, 1)

    optimizer.register_step_pre_hook(clip)
    shape = (2, 16 * 32, sizes.context)
    text, targets = torch.randint(sizes.alphabet, shape, device=device)
    return training(
        lambda x, y: functional.cross_entropy(model(x), y.flatten()), optimizer, text, targets, 32
    )


def peak_mebibytes(step: Step) -> float:
    """Of the whole process, so this must come before any larger work."""
    for _ in range(3):
        step()
    return float(torch.cuda.max_memory_allocated()) / 2**20


def tanh_mlp_adam(device: str) -> Step:
    widths = [101, 257, 129, 67, 11]
    model = mlp(widths, nn.Tanh).to(device)
    return classifier(model, adam_for(model, torch.optim.Adam, device), widths, 32, device)


def residual_mlp(device: str) -> Step:
    first, last = nn.Linear(32, 128), nn.Linear(128, 8)
    blocks = [mlp([128, 128, 128], nn.ReLU) for _ in range(3)]
    parameters = nn.ModuleList([first, *blocks, last]).to(device).parameters()

    def loss(x: Tensor, target: Tensor) -> Tensor:
        h = first(x)
        for block in blocks:
            h = h + block(h)
        return functional.mse_loss(last(h), target)

    optimizer = torch.optim.SGD(parameters, lr=0.003, momentum=0.9, fused=True)
    inputs, targets = (torch.rand(EXAMPLES, width, device=device) for width in (32, 8))
    return training(loss, optimizer, inputs, targets, 64)


def cell_loop(kind: Callable[[int, int], nn.Module], device: str) -> Step:
    cell = kind(INPUT_WIDTH, HIDDEN_WIDTH).to(device)
    x = torch.randn(STEPS, SEQUENCES, INPUT_WIDTH, device=device)

    def step() -> None:
        cell.zero_grad()
        h = torch.zeros(SEQUENCES, HIDDEN_WIDTH, device=device)
        for t in range(STEPS):
            h = cell(x[t], h)
        h.sum().backward()

    return step


def whole_layer(kind: Callable[[int, int], nn.Module], device: str) -> Step:
    layer = kind(INPUT_WIDTH, HIDDEN_WIDTH).to(device)
    x = torch.randn(STEPS, SEQUENCES, INPUT_WIDTH, device=device, requires_grad=True)
    upstream = torch.randn(STEPS, SEQUENCES, HIDDEN_WIDTH, device=device)

    def step() -> None:
        layer.zero_grad()
        x.grad = None
        layer(x)[0].backward(upstream)

    return step


def softmax(shape: tuple[int, ...], axis: int, device: str) -> Step:
    return partial(torch.softmax, torch.randn(shape, device=device), axis)


def cross_entropy(device: str) -> Step:
    logits = torch.randn(4096, 50257, device=device, requires_grad=True)
    target = torch.randint(50257, (4096,), device=device)

    def step() -> None:
        logits.grad = None
        functional.cross_entropy(logits, target).backward()

    return step


def per_example_gradients(model: nn.Module, batch: tuple[int, ...], device: str) -> Step:
    def loss(weights: dict[str, Tensor], x: Tensor, label: Tensor) -> Tensor:
        return functional.cross_entropy(torch.func.functional_call(model, weights, x), label)

    weights = {name: each.detach() for name, each in model.to(device).named_parameters()}
    x, labels = torch.randn(batch, device=device), torch.randint(10, (batch[0], 1), device=device)
    return partial(torch.vmap(torch.func.grad(loss), (None, 0, 0)), weights, x, labels)


def per_example_mlp(device: str) -> Step:
    return per_example_gradients(mlp([64, 128, 128, 10], nn.Tanh), (64, 1, 64), device)


def per_example_cnn(device: str) -> Step:
    layers: list[nn.Module] = []
    for before, after in ((1, 16), (16, 32)):
        layers += [nn.Conv2d(before, after, 3), nn.ReLU(), nn.MaxPool2d(2)]
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(32 * 5 * 5, 10))
    return per_example_gradients(model, (64, 1, 1, 28, 28), device)


MANY_KERNELS: dict[str, Callable[[str], Step]] = {
    **{name: partial(relu_mlp, *sizes) for name, sizes in protocol.RELU_MLPS.items()},
    "mlp_wide_bfloat16": wide_mlp_in_bfloat16,
    "cnn": cnn,
    "pinn": pinn,
    "gpt": gpt,
    "tanh_mlp_adam": tanh_mlp_adam,
    "residual_mlp": residual_mlp,
    "rnn_cell_loop": partial(cell_loop, nn.RNNCell),
    "gru_cell_loop": partial(cell_loop, nn.GRUCell),
    "rnn_layer": partial(whole_layer, nn.RNN),
    "lstm_layer": partial(whole_layer, nn.LSTM),
}
# A graph gains these nothing, or is not how they are used.
FEW_KERNELS: dict[str, Callable[[str], Step]] = {
    "per_example_mlp": per_example_mlp,
    "per_example_cnn": per_example_cnn,
    "softmax_last": partial(softmax, (4096, 1024), -1),
    "softmax_middle": partial(softmax, (64, 256, 256), 1),
    "softmax_ten": partial(softmax, (419430, 10), -1),
    "softmax_65536x1024": partial(softmax, (65536, 1024), -1),
    "softmax_8192x8192": partial(softmax, (8192, 8192), -1),
    "softmax_1334x50304": partial(softmax, (1334, 50304), -1),
    "softmax_6710886x10": partial(softmax, (6710886, 10), -1),
    "softmax_64x1024x1024_axis1": partial(softmax, (64, 1024, 1024), 1),
    "softmax_64x21x49932_axis1": partial(softmax, (64, 21, 49932), 1),
    "softmax_8192x8192_axis0": partial(softmax, (8192, 8192), 0),
    "cross_entropy": cross_entropy,
}


def captured(step: Step) -> Step:
    side_stream = torch.cuda.Stream()
    side_stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side_stream):
        for _ in range(3):
            step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    replay: Step = graph.replay
    return replay


def main() -> None:
    device, threads, workloads = protocol.read_request()
    if device == "cuda" and not torch.cuda.is_available():
        sys.exit(0)
    torch.set_num_threads(threads)
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_tf32 = False
    relu_mlp([8, 8], 8, device)()  # Loads the optimizers and the device's libraries.
    protocol.wait_for_turn(f"PyTorch {torch.__version__}")

    if "gpt_peak" in workloads:
        peak = peak_mebibytes(gpt(device, has_plain_attention=True))
        protocol.report("gpt_peak", "pytorch", peak)

    def wait(_: object) -> None:
        if device == "cuda":
            torch.cuda.synchronize()

    # First, since compiling frees memory that graphs leave behind, which would lower their peaks.
    for name in workloads:
        torch_real_models.measure(name, device, wait)
    for name in workloads:
        if setup := (MANY_KERNELS | FEW_KERNELS).get(name):
            torch.manual_seed(0)
            step = setup(device)
            protocol.report(name, "pytorch", protocol.microseconds(step, wait))
            if device == "cuda" and name in MANY_KERNELS:
                protocol.report(name, "pytorch_graph", protocol.microseconds(captured(step), wait))


if __name__ == "__main__":
    main()
