"""Published models give ONNX Runtime's results through `load_onnx`, and on one core take at most
1.25 times as long. It downloads them, and needs transformers.

    onnx_models_check.py RUNNER [FOLDER]   FOLDER keeps the exported files for another run
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from onnx_cases import Arrays, feed_of, open_session, save_runtime_probes, verdicts
from transformers import ResNetForImageClassification

ROUNDS = 9
generator = np.random.default_rng(0)


def minilm(path: Path) -> list[Arrays]:
    """As Optimum exported it, in operator set 11."""

    def sentences(batch: int, length: int) -> Arrays:
        mask = np.ones((batch, length), np.int64)
        mask[1:, length // 2 :] = 0
        return [generator.integers(1000, 30000, (batch, length)), mask, np.zeros_like(mask)]

    shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)
    return [sentences(1, 128), sentences(3, 17)]


def resnet50(path: Path) -> list[Arrays]:
    model = ResNetForImageClassification.from_pretrained("microsoft/resnet-50").eval()
    images = [torch.randn(1, 3, 224, 224), torch.randn(2, 3, 96, 131)]
    free = {"images": {0: "batch", 2: "height", 3: "width"}}
    torch.onnx.export(
        model, (images[0],), path, input_names=["images"], dynamic_axes=free, dynamo=False
    )
    return [[x.numpy()] for x in images]


class Tagger(torch.nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.embed = torch.nn.Embedding(5000, 128)
        self.lstm = torch.nn.LSTM(128, 256, num_layers=2, bidirectional=True, batch_first=True)
        self.out = torch.nn.Linear(512, 20)

    def forward(self, words: torch.Tensor) -> torch.Tensor:
        return torch.log_softmax(self.out(self.lstm(self.embed(words))[0]), -1)


def lstm_tagger(path: Path) -> list[Arrays]:
    words = [torch.randint(5000, (1, 100)), torch.randint(5000, (5, 3))]
    free = {"words": {0: "batch", 1: "length"}}
    torch.onnx.export(
        Tagger().eval(), (words[0],), path, input_names=["words"], dynamic_axes=free, dynamo=False
    )
    return [[x.numpy()] for x in words]


def least_seconds(runner: str, path: Path, inputs: Arrays) -> list[float]:
    """Of ONNX Runtime, eager tapewind and fused tapewind, which take turns."""
    session = open_session(path)
    feed = feed_of(session, inputs)
    rounds = []
    with subprocess.Popen(
        [runner, "time", path],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={**os.environ, "OMP_NUM_THREADS": "1"},
        text=True,
    ) as ours:
        assert ours.stdin and ours.stdout
        for _ in range(ROUNDS):
            session.run(None, feed)
            start = time.thread_time()
            session.run(None, feed)
            theirs = time.thread_time() - start
            print(file=ours.stdin, flush=True)
            rounds.append([theirs, *map(float, ours.stdout.readline().split())])
    return [min(column) for column in zip(*rounds, strict=True)]


def passes(runner: str, folder: Path, make: Callable[[Path], list[Arrays]]) -> bool:
    path = folder / f"{make.__name__}.onnx"
    probes = make(path)
    save_runtime_probes(path, probes)
    verdict = verdicts(runner, [path], rtol=1e-4, atol=1e-4)[path.stem]
    if verdict != "passed":
        print(path.stem, verdict)
        return False
    theirs, eager, fused = least_seconds(runner, path, probes[0])
    print(
        f"{path.stem}: ONNX Runtime {1000 * theirs:.1f} ms, eager {1000 * eager:.1f} ms "
        f"({eager / theirs:.2f} times), fused {1000 * fused:.1f} ms ({fused / theirs:.2f} times)"
    )
    return fused <= 1.25 * theirs


def main(runner: str, kept: str | None = None) -> str | None:
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        results = [
            passes(runner, Path(kept or scratch), m) for m in (minilm, resnet50, lstm_tagger)
        ]
    return None if all(results) else "That is not good enough."


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
