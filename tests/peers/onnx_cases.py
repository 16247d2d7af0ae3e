"""Hands models to the program built from onnx_runner.cpp, with the tensors they should give."""

import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from safetensors.numpy import save_file

Arrays = Sequence[Any]


def save_probes(model: Path, probes: Sequence[tuple[Arrays, Arrays]]) -> None:
    """Each probe is the model's inputs and its outputs."""
    tensors = {
        f"{number}.{side}.{index}": np.array(array, order="C")
        for number, probe in enumerate(probes)
        for side, arrays in zip(("in", "out"), probe, strict=True)
        for index, array in enumerate(arrays)
    }
    save_file(tensors, model.with_suffix(".safetensors"))


def open_session(model: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def feed_of(session: onnxruntime.InferenceSession, inputs: Arrays) -> dict[str, Any]:
    return {port.name: x for port, x in zip(session.get_inputs(), inputs, strict=True)}


def save_runtime_probes(model: Path, each_inputs: Sequence[Arrays]) -> None:
    """The outputs are ONNX Runtime's."""
    session = open_session(model)
    save_probes(model, [(x, session.run(None, feed_of(session, x))) for x in each_inputs])


def verdicts(runner: str, models: Sequence[Path], rtol: float, atol: float) -> dict[str, str]:
    """By the models' stems: "passed", "refused: ..." or "wrong: ..."."""
    command = [runner, "check", str(rtol), str(atol), *map(str, models)]
    lines = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return dict(zip((model.stem for model in models), lines.splitlines(), strict=True))


def failures(runner: str, models: Sequence[Path], rtol: float, atol: float) -> dict[str, str]:
    found = verdicts(runner, models, rtol, atol)
    return {name: verdict for name, verdict in found.items() if verdict != "passed"}
