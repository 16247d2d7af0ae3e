"""Compares the examples on published weights with PyTorch. scripts/release-check runs it.

Its arguments are four folders: of the built examples, GPT-2, ResNet-18 and MNIST's IDX files.
"""

import gzip
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch.nn import functional
from transformers import AutoTokenizer, GPT2LMHeadModel

EXAMPLES, GPT2, RESNET, MNIST = (Path(folder).resolve() for folder in sys.argv[1:])
PROSE = (Path(__file__).resolve().parents[2] / "LICENSE").read_text()
PROMPT = "The best way to learn a language is"
# The examples print four decimals.
PRINTED = {"rtol": 0, "atol": 2e-4}


def run(name: str, *flags: object) -> str:
    command = [str(EXAMPLES / f"tapewind-{name}"), "--device", "cpu", *map(str, flags)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def figures(output: str, name: str) -> list[float]:
    return [float(figure) for figure in re.findall(rf"{name} ([\d.]+)", output)]


class Gpt2(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.tokenizer = AutoTokenizer.from_pretrained(GPT2)

    def link(self, *names: str) -> None:
        for name in names:
            (self.folder / name).symlink_to(GPT2 / name)

    def greedy_text(self, model: Any, count: int) -> str:
        prompt = self.tokenizer(PROMPT, return_tensors="pt")
        tokens = model.eval().generate(**prompt, max_new_tokens=count, do_sample=False)
        return str(self.tokenizer.decode(tokens[0]))

    def test_tokens(self) -> None:
        self.link("vocab.json", "merges.txt")
        signs = "It's  they'LL\t\r\n\n 1,234.5 ½ ٣ naïve e\u0301 日本語\u3000"
        signs += "\U0001f469\u200d\U0001f467 <|endoftext|>x \xa0 "
        alphabets = "".join(chr(code) + " a"[: code % 3] for code in range(1, 0x800))
        for text in (PROSE, signs, alphabets, "a" * 50_000, " " * 999 + "=" * 999):
            for folder in (GPT2, self.folder):
                ours = run("gpt2", "--model", folder, "--show-tokens", "--prompt", text)
                self.assertEqual(list(map(int, ours.split())), self.tokenizer.encode(text))

    def test_greedy_text_and_its_speed(self) -> None:
        model = GPT2LMHeadModel.from_pretrained(GPT2)
        count = 100
        for threads in sorted({1, torch.get_num_threads()}):
            torch.set_num_threads(threads)
            flags = ["--prompt", PROMPT, "--tokens", count, "--top-k", 1, "--threads", threads]
            ours, theirs = [], []
            for _ in range(3):
                output = run("gpt2", "--model", GPT2, *flags)
                ours += figures(output, "tokens per second")
                start = time.perf_counter()
                text = self.greedy_text(model, count)
                theirs.append(count / (time.perf_counter() - start))
                self.assertEqual(output.partition(f"\n\n{count} tokens in")[0], text)
            print(
                f"  GPT-2's tokens per second with --threads {threads}: "
                f"{statistics.median(ours):.1f}, and PyTorch's {statistics.median(theirs):.1f}"
            )

    def test_fine_tuning(self) -> None:
        """Without dropout, and in one batch, so that no random number matters."""
        self.link("model.safetensors", "tokenizer.json")
        config = json.loads((GPT2 / "config.json").read_text())
        config |= {"attn_pdrop": 0, "embd_pdrop": 0, "resid_pdrop": 0}
        (self.folder / "config.json").write_text(json.dumps(config))
        tokens = torch.tensor(self.tokenizer.encode(PROSE)[:200])
        (self.folder / "text").write_text(self.tokenizer.decode(tokens))
        flags = ["--text", self.folder / "text", "--context", 16, "--batch-size", 99, "--epochs", 3]
        flags += ["--prompt", PROMPT, "--tokens", 20, "--top-k", 1]
        output = run("gpt2", "--model", self.folder, *flags)

        # In float32, PyTorch's own rounding reaches the fourth decimal.
        model = GPT2LMHeadModel.from_pretrained(self.folder).double()

        def loss_on(part: Any) -> Any:
            passages = part.unfold(0, 17, 16)
            logits = model(passages[:, :-1]).logits
            return functional.cross_entropy(logits.flatten(0, 1), passages[:, 1:].flatten())

        optimizer = torch.optim.AdamW(model.parameters(), lr=5e-5)
        losses = [loss_on(tokens[180:]).item()]
        for _ in range(3):
            loss = loss_on(tokens[:180])
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
            optimizer.step()
            optimizer.zero_grad()
            losses += [loss.item(), loss_on(tokens[180:]).item()]
        torch.testing.assert_close(figures(output, "loss")[:7], losses, **PRINTED)
        self.assertIn(self.greedy_text(model, 20), output)


def resnet_features(weights: dict[str, Any], images: Any) -> Any:
    def layer(x: Any, convolution: str, norm: str, stride: int = 1) -> Any:
        filters = weights[f"{convolution}.weight"]
        x = functional.conv2d(x, filters, stride=stride, padding=filters.size(-1) // 2)
        parts = ("running_mean", "running_var", "weight", "bias")
        return functional.batch_norm(x, *(weights[f"{norm}.{part}"] for part in parts))

    x = functional.max_pool2d(layer(images, "conv1", "bn1", 2).relu(), 3, 2, 1)
    for block in (f"layer{stage}.{index}" for stage in range(1, 5) for index in range(2)):
        halves = f"{block}.downsample.0.weight" in weights
        inner = layer(x, f"{block}.conv1", f"{block}.bn1", 2 if halves else 1).relu()
        if halves:
            x = layer(x, f"{block}.downsample.0", f"{block}.downsample.1", 2)
        x = (x + layer(inner, f"{block}.conv2", f"{block}.bn2")).relu()
    return x.mean((2, 3))


def digits(part: str, count: int) -> tuple[Any, Any]:
    def elements(name: str, header: int) -> Any:
        data = next(MNIST.glob(f"{part}-{name}*")).read_bytes()
        data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
        return torch.frombuffer(bytearray(data[header:]), dtype=torch.uint8)

    grey = elements("images", 16).view(-1, 1, 28, 28)[:count] / 255
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    images = (functional.interpolate(grey, 64, mode="bilinear") - mean) / deviation
    return images, elements("labels", 8)[:count].long()


class ResNet(unittest.TestCase):
    def test_fine_tuning(self) -> None:
        """In one batch, so that its order does not matter."""
        count, epochs = 200, 5
        flags = ["--examples", count, "--batch-size", count, "--epochs", epochs]
        output = run("resnet", "--model", RESNET, "--data", MNIST, *flags)

        weights = load_file(RESNET / "model.safetensors")
        train, test = (
            (resnet_features(weights, images), labels)
            for images, labels in (digits("train", count), digits("t10k", count))
        )
        head = torch.nn.Linear(512, 10)
        for parameter in head.parameters():
            torch.nn.init.zeros_(parameter)
        optimizer = torch.optim.Adam(head.parameters(), lr=0.01)
        losses = []
        for _ in range(epochs):
            optimizer.zero_grad()
            loss = functional.cross_entropy(head(train[0]), train[1])
            loss.backward()
            optimizer.step()
            losses += [loss.item(), functional.cross_entropy(head(test[0]), test[1]).item()]
        torch.testing.assert_close(figures(output, "loss"), losses, **PRINTED)
        accuracy = (head(test[0]).argmax(1) == test[1]).double().mean().item()
        torch.testing.assert_close(figures(output, "test accuracy"), [accuracy], **PRINTED)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
