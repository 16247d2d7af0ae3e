"""`load_onnx` gives ONNX Runtime's results, on PyTorch's exports and on random nodes.

The one argument is the program built from onnx_runner.cpp.
"""

import random
import sys
import tempfile
import unittest
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from onnx_cases import failures, save_runtime_probes
from torch import nn

RUNNER = sys.argv.pop()
draws = random.Random(0)
numbers = np.random.default_rng(0)

# An operator, its inputs with None for those left out, its number of outputs, and its attributes.
Case = tuple[str, list[Any], int, dict[str, Any]]


def reals(*shape: int) -> Any:
    return numbers.standard_normal(shape, np.float32)


def some(low: int, high: int, count: int) -> list[int]:
    return [draws.randint(low, high) for _ in range(count)]


def windows(rank: int) -> dict[str, Any]:
    sliding = {"kernel_shape": some(2, 3, rank), "strides": some(1, 2, rank)}
    if draws.random() < 0.3:
        return {**sliding, "auto_pad": draws.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])}
    return {**sliding, "pads": some(0, 1, 2 * rank), "dilations": some(1, 2, rank)}


def convolution() -> Case:
    rank, groups = draws.randint(1, 3), draws.randint(1, 2)
    sliding = windows(rank)
    inputs = [reals(2, 4, *some(5, 7, rank)), reals(4, 4 // groups, *sliding["kernel_shape"])]
    op = draws.choice(["Conv", "ConvTranspose"])
    return op, [*inputs, reals(4)], 1, {**sliding, "group": groups}


def pooling() -> Case:
    rank = draws.randint(1, 3)
    x, sliding = reals(2, 2, *some(5, 7, rank)), windows(rank)
    if "pads" in sliding:
        sliding["ceil_mode"] = draws.randint(0, 1)
    if draws.random() < 0.5:
        return "MaxPool", [x], draws.randint(1, 2), sliding
    # ONNX Runtime miscounts padding that differs from axis to axis.
    counts_padding = draws.randint(0, 1) if "pads" in sliding else 0
    if counts_padding:
        sliding["pads"] = [1] * 2 * rank
    return "AveragePool", [x], 1, {**sliding, "count_include_pad": counts_padding}


def recurrence() -> Case:
    op, gates = draws.choice([("RNN", 1), ("GRU", 3), ("LSTM", 4)])
    direction = draws.choice(["forward", "reverse", "bidirectional"])
    ways, steps = 1 + (direction == "bidirectional"), draws.choice([2, 6])
    optional = [reals(ways, 8 * gates), np.array(some(1, steps, 3), np.int32), reals(ways, 3, 4)]
    attributes: dict[str, Any] = {"direction": direction, "hidden_size": 4}
    if op == "LSTM":
        optional += [reals(ways, 3, 4), reals(ways, 12)]
    if op == "GRU":
        attributes["linear_before_reset"] = draws.randint(0, 1)
    if draws.random() < 0.2:
        attributes["clip"] = 0.7
    if draws.random() < 0.2:
        attributes["activations"] = ["Sigmoid", "Relu", "Softsign"][: min(gates, 3 - (op == "GRU"))]
        attributes["activations"] *= ways
    inputs = [reals(steps, 3, 5), reals(ways, 4 * gates, 5) / 2, reals(ways, 4 * gates, 4) / 2]
    inputs += [x if draws.random() < 0.5 else None for x in optional]
    return op, inputs, 2 + (op == "LSTM"), attributes


def slicing() -> Case:
    bounds = [np.array(some(-7, 7, 2)) for _ in range(2)]
    steps = np.array([draws.choice([-3, -1, 1, 2]) for _ in range(2)])
    return "Slice", [reals(5, 2, 6), *bounds, np.array([-1, 0]), steps], 1, {}


def resizing() -> Case:
    places = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
    attributes = {
        "mode": draws.choice(["nearest", "linear", "cubic"]),
        "nearest_mode": draws.choice(["floor", "round_prefer_floor"]),
        "coordinate_transformation_mode": draws.choice(places),
    }
    sizes = np.array([1, 2, *some(2, 12, 2)])
    return "Resize", [reals(1, 2, 5, 7), None, None, sizes], 1, attributes


def dividing() -> Case:
    a = numbers.integers(-(2**63), 2**63, 200) >> numbers.integers(0, 63, 200)
    b = numbers.integers(-(2**63), 2**63, 200) >> numbers.integers(0, 63, 200)
    return draws.choice(["Div", "Mod"]), [a, b | 1], 1, {}


class Detours(nn.Module):  # type: ignore[misc]
    """Scripted, so that its branch and its loops are in the file."""

    def __init__(self) -> None:
        super().__init__()
        self.cell = nn.Linear(4, 4)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        state, states = torch.zeros_like(x[:, 0]), []
        for step in range(x.size(1)):
            state = torch.tanh(self.cell(state) + x[:, step])
            states.append(state)
        y = torch.stack(states, 1)
        while bool(y.abs().sum() > 1):
            y = y / 2
        return y * 2 if x.size(0) > 2 else y[:, 1:]


class Encoder(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.norm, self.project = nn.LayerNorm(4), nn.Linear(4, 12)
        self.gru = nn.GRU(4, 3, batch_first=True, bidirectional=True)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        heads = self.project(self.norm(x)).reshape(x.size(0), x.size(1), 3, 2, 2)
        query, key, value = heads.permute(2, 0, 3, 1, 4)
        scores = query @ key.transpose(2, 3) / 2**0.5
        y = (scores.softmax(-1) @ value).transpose(1, 2).flatten(2)
        return torch.relu(self.gru(nn.functional.gelu(y))[0])


def picture_net() -> nn.Module:
    return nn.Sequential(
        nn.Unflatten(2, (1, 4)),
        nn.ReflectionPad2d((1, 2, 0, 0)),
        nn.Upsample(scale_factor=2, mode="bilinear"),
        nn.SiLU(),
        nn.MaxPool2d(2, ceil_mode=True),
    )


class Import(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.maxDiff = None

    def check_all(self, count: int) -> None:
        paths = sorted(self.folder.glob("*.onnx"))
        self.assertEqual(len(paths), count)
        self.assertEqual(failures(RUNNER, paths, rtol=1e-4, atol=1e-5), {})

    def write_node(self, name: str, case: Case) -> None:
        """Its first input is the model's, and the others are stored."""
        op, inputs, output_count, attributes = case
        names = [f"in{i}" if x is not None else "" for i, x in enumerate(inputs)]
        outputs = [f"out{i}" for i in range(output_count)]
        code = helper.np_dtype_to_tensor_dtype(inputs[0].dtype)
        graph = helper.make_graph(
            [helper.make_node(op, names, outputs, **attributes)],
            name,
            [helper.make_tensor_value_info(names[0], code, inputs[0].shape)],
            [onnx.ValueInfoProto(name=output) for output in outputs],
            [
                numpy_helper.from_array(x, n)
                for x, n in zip(inputs[1:], names[1:], strict=True)
                if n
            ],
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
        path = self.folder / f"{name}-{op}.onnx"
        onnx.save(model, path)
        save_runtime_probes(path, [inputs[:1]])

    def test_nodes_with_random_attributes(self) -> None:
        kinds: list[Callable[[], Case]] = [
            convolution,
            pooling,
            recurrence,
            slicing,
            resizing,
            dividing,
        ]
        for number in range(80 * len(kinds)):
            self.write_node(str(number), kinds[number % len(kinds)]())
        self.check_all(80 * len(kinds))

    def test_pytorch_exports(self) -> None:
        warnings.simplefilter("ignore")
        torch.manual_seed(0)
        models = [(Encoder(), 11), (picture_net(), 13), (torch.jit.script(Detours()), 13)]
        for number, (model, oldest) in enumerate(models):
            for opset in (oldest, 17, 20):
                path = self.folder / f"{number}-{opset}.onnx"
                torch.onnx.export(
                    model.eval(),
                    (torch.randn(1, 5, 4),),
                    path,
                    input_names=["x"],
                    dynamic_axes={"x": {0: "batch", 1: "time"}},
                    opset_version=opset,
                    dynamo=False,
                )
                save_runtime_probes(path, [[reals(1, 5, 4)], [reals(3, 2, 4)]])
                if opset == 20:
                    onnx.save(onnx.load(path), path, save_as_external_data=True, size_threshold=48)
        self.check_all(9)


if __name__ == "__main__":
    unittest.main()
