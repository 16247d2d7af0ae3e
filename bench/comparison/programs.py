"""Finds and builds the programs to be timed."""

import os
import subprocess
import sys
from pathlib import Path

from .results import ROOT

BUILD = ROOT / "build" / "bench"
PEERS = ROOT / "bench" / "peers"


def build_ours() -> Path:
    for arguments in (["--preset", "bench"], ["--build", "--preset", "bench"]):
        subprocess.run(["cmake", *arguments], cwd=ROOT, check=True, stdout=sys.stderr)
    return BUILD / "bench" / "tapewind-bench"


def package_folder(python: str, package: str) -> Path | None:
    """Where `python` would import a package from, found without importing it."""
    code = f"import importlib.util as u; s = u.find_spec({package!r}); print(s.origin if s else '')"
    origin = subprocess.check_output([python, "-c", code], text=True).strip()
    return Path(origin).parent if origin else None


def build_libtorch_peer(libtorch: Path) -> Path:
    """Calls the compiler itself: LibTorch's CMake package insists on a matching CUDA compiler."""
    source, library = PEERS / "libtorch.cpp", libtorch.resolve() / "lib"
    if not (library / "libtorch.so").exists():
        raise SystemExit(f"{libtorch}: is not a LibTorch folder: it has no lib/libtorch.so")
    program = BUILD / "libtorch-peer"
    command = [os.environ.get("CXX", "c++"), "-std=c++20", "-O2", str(source), "-o", str(program)]
    for folder in ("include", "include/torch/csrc/api/include"):
        command += ["-isystem", str(library.parent / folder)]
    command += [f"-L{library}", f"-Wl,-rpath,{library}", "-Wl,--no-as-needed"]
    command += ["-ltorch", "-ltorch_cpu", "-lc10", "-Wl,--allow-shlib-undefined"]
    if (library / "libtorch_cuda.so").exists():
        command.append("-ltorch_cuda")

    stamp = program.with_suffix(".made-from")
    inputs = [*sorted(PEERS.glob("*.[ch]pp")), library / "libtorch.so"]
    made_from = repr([command, [file.stat().st_mtime for file in inputs]])
    if not (program.exists() and stamp.exists() and stamp.read_text() == made_from):
        BUILD.mkdir(parents=True, exist_ok=True)
        subprocess.run(command, check=True)
        stamp.write_text(made_from)
    return program
