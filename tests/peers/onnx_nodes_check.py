"""Runs the ONNX project's node tests, from the onnx package, through `load_onnx`.

    onnx_nodes_check.py RUNNER [COUNT]   COUNT takes a seeded sample of them

Of those whose inputs and outputs are tensors of tapewind's types, at least 85% must pass, and the
rest must be refused. The tolerances are the tests' own. Some stored results were later corrected,
or are beyond their type's precision: one is *disputed* if ONNX Runtime, or the project's own
evaluator, gives ours in its place.
"""

import contextlib
import random
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx.reference import ReferenceEvaluator
from onnx_cases import save_probes, verdicts

TYPES = ["BOOL", "UINT8", "INT32", "INT64", "BFLOAT16", "FLOAT16", "FLOAT", "DOUBLE"]
CODES = {getattr(TensorProto, name) for name in TYPES}


def has_our_types(model: onnx.ModelProto) -> bool:
    ports = [*model.graph.input, *model.graph.output]
    return all(port.type.tensor_type.elem_type in CODES for port in ports)


def is_left_to_chance(model: onnx.ModelProto) -> bool:
    """Such a test stores one run's draws, which nothing could repeat."""
    return any(
        node.op_type.startswith("Random") and "seed" not in [a.name for a in node.attribute]
        for node in model.graph.node
    )


def read_case(test: Any) -> None:
    """Older packages keep the tests as files, and newer ones generate them."""

    def tensors(data: Path, side: str) -> list[TensorProto]:
        count = len(list(data.glob(f"{side}_*.pb")))
        return [onnx.load_tensor(data / f"{side}_{index}.pb") for index in range(count)]

    test.model = onnx.load(Path(test.model_dir) / "model.onnx")
    if has_our_types(test.model):
        sets = sorted(Path(test.model_dir).glob("test_data_set_*"))
        test.data_sets = [(tensors(data, "input"), tensors(data, "output")) for data in sets]


def arrays(tensors: list[Any]) -> list[Any]:
    return [
        numpy_helper.to_array(x) if isinstance(x, TensorProto) else np.asarray(x) for x in tensors
    ]


def tolerances_of(test: Any) -> tuple[float, float]:
    """As the project's runner has them."""
    types = [output.type.tensor_type.elem_type for output in test.model.graph.output]
    return max(test.rtol, 2**-6) if TensorProto.BFLOAT16 in types else test.rtol, test.atol


def is_disputed(runner: str, test: Any, path: Path) -> bool:
    def by_runtime(model: onnx.ModelProto, feed: dict[str, Any]) -> Any:
        if model.graph.node[0].op_type == "LpNormalization":
            model.opset_import[0].version = 21  # It lacks the next version, which only adds a type.
        return onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)

    def by_evaluator(model: onnx.ModelProto, feed: dict[str, Any]) -> Any:
        return ReferenceEvaluator(model).run(None, feed)

    inputs = arrays(test.data_sets[0][0])
    feed = {port.name: x for port, x in zip(test.model.graph.input, inputs, strict=True)}
    for run in (by_runtime, by_evaluator):
        with contextlib.suppress(Exception):  # Either may lack the operator.
            save_probes(path, [(inputs, run(test.model, feed))])
            if verdicts(runner, [path], *tolerances_of(test))[test.name] == "passed":
                return True
    return False


def write_case(test: Any, folder: str) -> Path:
    model = Path(folder) / f"{test.name}.onnx"
    onnx.save(test.model, model)
    save_probes(model, [(arrays(inputs), arrays(outputs)) for inputs, outputs in test.data_sets])
    return model


def main(runner: str, count: str | None = None) -> str | None:
    tests = sorted(load_model_tests(kind="node"), key=lambda test: test.name)
    if count:
        tests = random.Random(0).sample(tests, int(count))
    for test in tests:
        if test.model is None:
            read_case(test)
    ours = [test for test in tests if has_our_types(test.model)]
    found: dict[str, str] = {}
    with tempfile.TemporaryDirectory() as folder:
        by_tolerance = defaultdict(list)
        for test in ours:
            if not is_left_to_chance(test.model):
                by_tolerance[tolerances_of(test)].append(write_case(test, folder))
        for (rtol, atol), cases in by_tolerance.items():
            found |= verdicts(runner, cases, rtol, atol)
        for test in ours:
            is_wrong = found.get(test.name, "").startswith("wrong")
            if is_wrong and is_disputed(runner, test, Path(folder) / f"{test.name}.onnx"):
                found[test.name] = found[test.name].replace("wrong", "disputed")
    for name, verdict in found.items():
        if verdict != "passed":
            print(name, verdict.replace(f"{folder}/{name}.onnx: ", ""))
    passed, refused, disputed, wrong = (
        sum(verdict.startswith(word) for verdict in found.values())
        for word in ("passed", "refused", "disputed", "wrong")
    )
    print(
        f"onnx {onnx.__version__}, of {len(ours)} node tests: {passed} passed, {refused} refused, "
        f"{disputed} disputed, {wrong} wrong, {len(ours) - len(found)} random"
    )
    return None if wrong == 0 and passed >= 0.85 * len(ours) > 0 else "That is not good enough."


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
