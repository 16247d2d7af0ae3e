"""Exported models pass onnx's checker, and both ONNX Runtime and `load_onnx` give their outputs.

The arguments are the programs built from onnx_runner.cpp and onnx_models.cpp, and the op table's
tests.
"""

import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx_cases import failures, open_session
from safetensors.numpy import load_file

OP_TABLE, MODELS, RUNNER = sys.argv.pop(), sys.argv.pop(), sys.argv.pop()


class Export(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def check(self, path: Path) -> None:
        onnx.checker.check_model(path, full_check=True)
        session = open_session(path)
        kept = load_file(path.with_suffix(".safetensors"))
        self.assertIn("0.out.0", kept)
        for probe in {name.partition(".")[0] for name in kept}:
            feed = {x.name: kept[f"{probe}.in.{i}"] for i, x in enumerate(session.get_inputs())}
            for index, actual in enumerate(session.run(None, feed)):
                expected = kept[f"{probe}.out.{index}"]
                self.assertEqual((actual.shape, actual.dtype), (expected.shape, expected.dtype))
                np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5)

    def check_all(self, at_least: int) -> None:
        paths = sorted(self.folder.glob("*.onnx"))
        self.assertGreaterEqual(len(paths), at_least)
        for path in paths:
            with self.subTest(path.stem):
                self.check(path)
        self.assertEqual(failures(RUNNER, paths, rtol=1e-5, atol=1e-5), {})

    def test_models_at_other_batch_sizes(self) -> None:
        subprocess.run([MODELS, self.folder], check=True)
        self.check_all(at_least=62)

        mlp = onnx.load(self.folder / "mlp.onnx").graph
        self.assertIn("0.bias", [weight.name for weight in mlp.initializer])
        self.assertEqual(mlp.output[0].type.tensor_type.shape.dim[0].dim_param, "batch")
        operators = [node.op_type for node in mlp.node]
        self.assertEqual(
            operators, ["MatMul", "Add", "Relu", "MatMul", "Add", "Softmax", "Identity"]
        )

        for name in ("tied", "tied_unnamed"):
            weights = onnx.load(self.folder / f"{name}.onnx").graph.initializer
            self.assertEqual([len(w.raw_data) for w in weights if len(w.raw_data) > 100], [32000])

        for name in ("transformer", "last_row", "patched", "differences"):
            nodes = onnx.load(self.folder / f"{name}.onnx").graph.node
            self.assertNotIn("If", [node.op_type for node in nodes], name)

        logits = onnx.load(self.folder / "free_transformer.onnx").graph.output[0]
        axes = [axis.dim_param or axis.dim_value for axis in logits.type.tensor_type.shape.dim]
        self.assertEqual(axes, ["batch", "time", 11])

        onnxruntime.set_default_logger_severity(4)
        limited = onnxruntime.InferenceSession(self.folder / "limited.onnx")
        for batch in (2, 21):
            with self.assertRaisesRegex(Exception, "cannot take this batch size"):
                limited.run(None, {"input": np.ones((batch, 4), np.float32)})

    def test_every_op(self) -> None:
        command = [OP_TABLE, "--gtest_brief=1", "--gtest_filter=OpTable.ExportsToOnnx"]
        subprocess.run(command, env={**os.environ, "ONNX_CASES": str(self.folder)}, check=True)
        self.check_all(at_least=300)


if __name__ == "__main__":
    unittest.main()
