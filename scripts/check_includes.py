#!/usr/bin/env python3
"""Checks that each folder includes only what its layer may use. docs/architecture.md says why."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# What each layer may include besides itself.
MAY_USE: dict[str, set[str]] = {
    "core": set(),
    "backends": {"core", "backends/cpu", "backends/cuda"},
    "backends/cpu": {"core"},
    "backends/cuda": {"core"},
    "fusion": {"core"},
    "ops": {"core"},
    "autograd": {"core", "ops"},
    "nn": {"core", "ops", "autograd", "fusion"},
    "io": {"core", "ops", "autograd", "fusion", "nn"},
    "distributed": {"core", "ops", "autograd", "nn", "backends/cuda"},
    "inspect": {"core", "nn"},
    "interop": {"core", "ops"},
}
# The layer that implements a public header, by its name or folder. The others are core's.
IMPLEMENTED_IN = {
    "autograd": "autograd",
    "autograd.hpp": "autograd",
    "batches.hpp": "nn",
    "borrow.hpp": "interop",
    "distributed.hpp": "distributed",
    "distributions.hpp": "nn",
    "factories.hpp": "ops",
    "fused.hpp": "fusion",
    "generator.hpp": "ops",
    "inspect.hpp": "inspect",
    "io.hpp": "io",
    "nn": "nn",
    "onnx.hpp": "io",
    "ops": "ops",
    "optim": "nn",
    "optim.hpp": "nn",
    "tapewind.hpp": "the whole library",
}
# Public headers that a user opts into, with the one foreign header that each may include.
BRIDGES = {
    "include/tapewind/dlpack.hpp": "dlpack/dlpack.h",
    "include/tapewind/eigen.hpp": "Eigen/Core",
}
PROGRAMS = ["examples", "bench"]
INCLUDE = re.compile(r'\s*#\s*include\s*[<"]([^>"]+)[>"]')


def layer_of(path: str) -> str | None:
    if path.startswith("tapewind/"):
        return IMPLEMENTED_IN.get(path.split("/")[1], "core")
    folders = [*MAY_USE, *PROGRAMS, "tests"]
    return max((name for name in folders if path.startswith(f"{name}/")), key=len, default=None)


def objection(file: str, header: str) -> str | None:
    is_public = header.startswith("tapewind/")
    if ".." in header:
        return "write the path from the project's root"
    if file.startswith("include/"):
        is_standard = re.fullmatch("[a-z_]+", header) or header == BRIDGES.get(file)
        return None if is_public or is_standard else "public headers use the standard library only"
    user, used = layer_of(file), layer_of(header)
    if user is None or used in (None, user):
        return None
    if user in PROGRAMS:
        is_allowed = is_public or header.startswith("examples/models/")
        return None if is_allowed else "programs use the public headers and examples/models only"
    return None if used in MAY_USE[user] else f"{user} may not use {used}"


def faults(root: Path) -> Iterator[str]:
    folders = {name.split("/")[0] for name in ["include", *MAY_USE, *PROGRAMS]}
    for path in sorted(path for folder in folders for path in (root / folder).rglob("*")):
        if path.suffix not in (".cpp", ".hpp", ".cuh"):
            continue
        file = path.relative_to(root).as_posix()
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), start=1):
            if (found := INCLUDE.match(line)) and (reason := objection(file, found[1])):
                yield f"{file}:{number}: includes {found[1]}: {reason}"


if __name__ == "__main__":
    project = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).resolve().parents[1]
    sys.exit("\n".join(faults(project)) or 0)
