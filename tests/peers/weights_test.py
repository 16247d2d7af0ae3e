"""load_weights, on files that the real NumPy, safetensors and PyTorch write.

The one argument is the program built from file_tool.cpp.
"""

import argparse
import collections
import json
import os
import pickle
import subprocess
import sys
import tempfile
import unittest
import warnings
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import nn

TOOL = sys.argv.pop()
# What comes back, for the types that tensors do not have.
WIDENED = {
    **dict.fromkeys([torch.int8, torch.int16, torch.uint16], torch.int32),
    **dict.fromkeys([torch.uint32, torch.uint64], torch.int64),
    **dict.fromkeys([torch.float8_e4m3fn, torch.float8_e5m2], torch.float32),
}
KEPT = [torch.bool, torch.uint8, torch.int32, torch.int64]
KEPT += [torch.float16, torch.bfloat16, torch.float32, torch.float64]
WAYS_TO_SAVE = [
    {"_use_new_zipfile_serialization": zipped, "pickle_protocol": protocol}
    for zipped in (True, False)
    for protocol in (2, 3, 4, 5)
]


def named_tensors(value: Any, *path: object) -> Iterator[tuple[str, Any]]:
    if isinstance(value, torch.Tensor):
        yield ".".join(map(str, path)), value.detach().to(WIDENED.get(value.dtype, value.dtype))
    elif isinstance(value, dict | list | tuple | collections.deque):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from named_tensors(item, *path, key)


def rewrite(path: Path, change: Callable[[str, bytes], bytes], method: int = 0) -> None:
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, change(name, data))


class Weights(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.file = self.folder / "weights.bin"
        self.copy = self.folder / "copy"
        torch.manual_seed(0)

    def load(self, path: Path) -> subprocess.CompletedProcess[str]:
        command = [TOOL, "weights", str(path), str(self.copy)]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    def assert_reads(self, path: Path, saved: Any) -> int:
        """Gives the peak memory."""
        outcome = self.load(path)
        self.assertEqual(outcome.returncode, 0, outcome.stderr)
        torch.testing.assert_close(load_file(self.copy), dict(named_tensors(saved)), rtol=0, atol=0)
        return int(outcome.stdout)

    def assert_refuses(self, words: str) -> None:
        outcome = self.load(self.file)
        self.assertEqual(outcome.returncode, 1)
        self.assertIn(words, outcome.stderr)

    def assert_round_trips(self, saved: Any) -> None:
        for way in WAYS_TO_SAVE:
            with self.subTest(**way):
                torch.save(saved, self.file, **way)
                self.assert_reads(self.file, saved)

    def test_every_type_and_shape(self) -> None:
        shapes = [(), (0,), (2, 0, 3), (1, 2, 1, 2, 1, 2, 1, 2), (300, 301)]
        self.assert_round_trips(
            {
                f"{dtype} é {shape}": (100 * torch.rand(shape)).round().to(dtype)
                for dtype in [*KEPT, *WIDENED]
                for shape in shapes
            }
        )

    def test_views_of_shared_storages(self) -> None:
        for dtype in (torch.float32, torch.bfloat16, torch.int16):
            base = torch.arange(120).to(dtype).reshape(2, 3, 4, 5)
            views = [base, base, base[1], base[:, 1:, ::2, 3], base.permute(3, 0, 2, 1)]
            views += [base[1, 2, 3, 4], base[2:], base[0, 0, 1].expand(7, 5)]
            views += [base.flatten().unfold(0, 9, 2)]
            self.assert_round_trips([*views, base.contiguous(memory_format=torch.channels_last)])
            for view in views:
                torch.save(view, self.file)
                self.assert_reads(self.file, view)

    def test_a_training_checkpoint(self) -> None:
        model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4))
        optimizer = torch.optim.AdamW(model.parameters())
        schedule = torch.optim.lr_scheduler.MultiStepLR(optimizer, [3, 5])
        model(torch.randn(5, 3)).square().sum().backward()
        optimizer.step()
        tagged = nn.Parameter(torch.randn(2))
        tagged.hidden = torch.randn(3)
        plain: list[Any] = [None, True, -1, 2**40, -(2**70), 0.5, 1j]
        plain += ["é" * 300, b"\xff", b"", bytearray(2)]
        plain += [{1}, frozenset([2]), np.float64(0.9), torch.Size([1]), torch.device("cuda:1")]
        self.assert_round_trips(
            {
                "model": model.state_dict(),
                "parameters": dict(model.named_parameters()),
                "optimizer": optimizer.state_dict(),
                "schedule": schedule.state_dict(),
                "random": torch.get_rng_state(),
                "attributes": (tagged, nn.Buffer(torch.randn(2))),
                "history": collections.defaultdict(list, {-7: [torch.ones(1)]}),
                "recent": collections.deque([torch.ones(2)], maxlen=3),
                "plain": [*plain, torch.float16, torch.__version__, {(1, 2): 3}],
                "many": [torch.tensor(i) for i in range(1100)],
            }
        )

    def test_what_other_machines_and_tools_write(self) -> None:
        saved = {"w": torch.randn(3, 4)}
        changes: dict[str, Callable[[str, bytes], bytes]] = {
            "from a GPU": lambda _, data: data.replace(b"X\3\0\0\0cpu", b"X\6\0\0\0cuda:1"),
            "big-endian": lambda name, data: (
                np.frombuffer(data, "f4").byteswap().tobytes()
                if "/data/" in name
                else data.replace(b"little", b"big")
            ),
        }
        for name, change in changes.items():
            with self.subTest(name):
                torch.save(saved, self.file)
                rewrite(self.file, change, zipfile.ZIP_DEFLATED)
                self.assert_reads(self.file, saved)
        torch.serialization.set_crc32_options(False)
        self.addCleanup(torch.serialization.set_crc32_options, True)
        self.assert_round_trips(saved)

    def test_npz(self) -> None:
        table = np.random.default_rng(0).normal(size=(300, 301))
        arrays = {"a/b.c": table, "é": np.asfortranarray(table), "big": table.astype(">f2")}
        arrays |= {"one": np.array(7, "i2"), "none": np.zeros((0, 2), bool)}
        expected = {k: torch.tensor(v.astype(v.dtype.newbyteorder("="))) for k, v in arrays.items()}
        for save in (np.savez, np.savez_compressed):
            with self.file.open("wb") as file:
                save(file, classes=["cat", "dog"], **arrays)
            self.assert_reads(self.file, expected)

    def test_sizes_and_offsets_in_zip64_fields(self) -> None:
        saved = {"a": torch.randn(9), "b": torch.randn(7)}
        torch.save(saved, self.file)
        with mock.patch("zipfile.ZIP64_LIMIT", 8):
            rewrite(self.file, lambda _, data: data)
        self.assertIn(b"\xff" * 8, self.file.read_bytes())
        self.assert_reads(self.file, saved)

    def test_more_members_than_plain_zip_counts(self) -> None:
        arrays = {str(i): np.array(i) for i in range(2**16 + 1)}
        np.savez(self.folder / "many.npz", **arrays)
        self.assertEqual(self.load(self.folder).returncode, 0)
        self.assertEqual({k: v.item() for k, v in load_file(self.copy).items()}, arrays)

    def test_shards_in_either_format(self) -> None:
        saved = {f"layers.{i}.weight": torch.randn(i, 3).bfloat16() for i in range(6)}
        for name, save in (("pytorch_model.bin", torch.save), ("model.safetensors", save_file)):
            files = {
                key: name.replace(".", f"-0000{i % 2 + 1}-of-00002.") for i, key in enumerate(saved)
            }
            for file in set(files.values()):
                save({key: saved[key] for key in saved if files[key] == file}, self.folder / file)
            index = self.folder / f"{name}.index.json"
            index.write_text(json.dumps({"metadata": {"total_size": 90}, "weight_map": files}))
            self.assert_reads(index, saved)
            self.assert_reads(self.folder, saved)

    def test_at_most_one_tensor_more_is_held(self) -> None:
        size = 2**20
        saved = {str(i): torch.randn(512, 512).T for i in range(8)}
        saved["tied"] = saved["also"] = torch.randn(512, 512)
        for way in WAYS_TO_SAVE:
            torch.save(saved, self.file, **way)
            self.assertLessEqual(self.assert_reads(self.file, saved), 10.1 * size)
        del saved["also"]
        np.savez_compressed(self.folder / "w.npz", **saved)
        self.assertLessEqual(self.assert_reads(self.folder / "w.npz", saved), 10.1 * size)

    def test_what_is_not_read_is_named(self) -> None:
        marker = self.folder / "made"

        class Command:
            def __reduce__(self) -> Any:
                return os.mkdir, (str(marker),)

        loop: list[Any] = []
        loop.append(loop)
        one = torch.ones(1)
        refused = {
            "posix.mkdir": Command(),
            "torch.nn.modules.linear.Linear": nn.Linear(2, 2),
            "save the model's state_dict()": nn.ReLU(),
            "argparse.Namespace": argparse.Namespace(),
            "_rebuild_sparse_tensor": torch.eye(2).to_sparse(),
            "_rebuild_meta_tensor": one.to("meta"),
            "ComplexFloatStorage": one.cfloat(),
            "numpy.": np.ones(2),
            "resolve_neg": one._neg_view(),
            "limit of 8 axes": torch.ones([1] * 9),
            'two tensors named "w.a.b"': {"a.b": one, "a": {"b": one}},
            "neither text nor an integer": {(1, 2): one},
            "holds itself": loop,
        }
        for words, value in refused.items():
            for way in WAYS_TO_SAVE:
                with self.subTest(words, **way):
                    torch.save({"w": value}, self.file, **way)
                    self.assert_refuses(words)
        self.assertFalse(marker.exists())

    def test_other_files_are_named(self) -> None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # TorchScript is deprecated.
            torch.jit.trace(nn.Linear(2, 2), torch.ones(2)).save(self.file)
        self.assert_refuses("TorchScript")
        self.file.write_bytes(pickle.dumps({"w": torch.ones(1)}))
        self.assert_refuses("a pickle that torch.save did not write")
        for words, array in (("pickled objects", np.array({})), ('"<c16"', np.array(1j))):
            with self.file.open("wb") as file:
                np.savez(file, w=array)
            self.assert_refuses(words)
        rewrite(self.file, lambda _, data: data, zipfile.ZIP_LZMA)
        self.assert_refuses("zip method 14")

    def test_damaged_archives(self) -> None:
        def storage(change: Callable[[bytes], bytes]) -> Callable[[str, bytes], bytes]:
            return lambda name, data: change(data) if "/data/" in name else data

        saved = {"w": torch.randn(8)}
        torch.save(saved, self.file)
        whole = self.file.read_bytes()
        self.file.write_bytes(whole.replace(saved["w"].numpy().tobytes(), bytes(32)))
        self.assert_refuses("its checksum is wrong")
        self.file.write_bytes(whole.replace(b"/data/0", b"/data/1"))
        self.assert_refuses('lacks its member "weights/data/0"')
        self.file.write_bytes(whole)
        rewrite(self.file, storage(lambda data: data[4:]))
        self.assert_refuses('has 28 bytes, but tensor "w" needs 32')

    def test_sizes_that_an_archive_only_claims(self) -> None:
        claims = {"cannot unpack": (2**20, 2**30 + 2**29), "limit of 2 GiB": (2**22, 2**31 + 1)}
        for words, (packed, claimed) in claims.items():
            with zipfile.ZipFile(self.file, "w", zipfile.ZIP_DEFLATED) as archive:
                archive.writestr("w.npy", os.urandom(packed))
                archive.getinfo("w.npy").file_size = claimed
            self.assert_refuses(words)


if __name__ == "__main__":
    unittest.main()
