#!/usr/bin/env python3
"""Checks that each folder includes only what its layer may use. docs/architecture.md says why."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

BELOW_VALUES = ["core/platform", "core/support", "core/instructions"]
OP_FAMILIES = ["conversion", "creation", "elementwise", "linalg", "reductions", "signal"]
NN_JOBS = ["data", "modules", "optim"]
# Each may use those before it.
CUDA_LAYERS = [
    f"backends/cuda/{name}" for name in ["kernels", "runtime", "lowering", "jit", "plan"]
]
# What each layer may include besides itself. A folder stands for all those within it.
MAY_USE: dict[str, set[str]] = {
    "core/platform": set(),
    "core/support": {"core/platform"},
    "core/instructions": {"core/support"},
    "core/values": {"core/support", "core/instructions"},
    "core/tape": {"core"},
    "backends": {"core", "backends"},
    "backends/cpu": {"core", "backends/cpu"},
    "backends/cpu/kernels": {"core/platform", "core/instructions"},
    "backends/cpu/runtime": {"core/platform", "core/support", "backends/cpu/kernels"},
    "backends/cpu/lowering": {*BELOW_VALUES, "backends/cpu/kernels", "backends/cpu/runtime"},
    "backends/cpu/linalg": {
        *BELOW_VALUES,
        *(f"backends/cpu/{name}" for name in ["kernels", "runtime", "lowering"]),
    },
    "backends/cpu/plan": {*BELOW_VALUES, "backends/cpu"},
    "backends/cuda": {"core", "backends/cuda"},
    **{layer: {*BELOW_VALUES, *CUDA_LAYERS[:i]} for i, layer in enumerate(CUDA_LAYERS)},
    "fusion": {*BELOW_VALUES, "core/values", "fusion"},
    "fusion/trace": {*BELOW_VALUES, "core/values"},
    "fusion/passes": {*BELOW_VALUES, "fusion/trace"},
    "fusion/run": {*BELOW_VALUES, "core/values", "fusion/trace", "fusion/passes"},
    "fusion/batch": {*BELOW_VALUES, "core/values", "fusion/trace", "fusion/run"},
    "ops/common": {"core"},
    "ops/shaping": {"core", "ops/common"},
    **{f"ops/{family}": {"core", "ops/common", "ops/shaping"} for family in OP_FAMILIES},
    "ops/network": {"core", "ops/common", "ops/shaping", "ops/linalg", "ops/reductions"},
    "autograd": {"core", "ops", "fusion"},
    "nn": {"core", "ops"},
    **{f"nn/{job}": {"core", "ops", "autograd", "fusion", "nn/state.hpp"} for job in NN_JOBS},
    "io": {"core", "ops", "autograd", "fusion", "nn"},
    "compile": {"core", "ops", "autograd", "fusion"},
    "compile/c": {"core", "ops", "autograd", "fusion", "compile", "io"},
    "distributed": {"core", "ops", "autograd", "nn", "backends/cuda"},
    "inspect": {"core", "nn"},
    "interop": {"core", "ops"},
}
# The top folder that implements a public header, by its name or folder. The others are core's.
IMPLEMENTED_IN = {
    "autograd": "autograd",
    "autograd.hpp": "autograd",
    "batches.hpp": "nn",
    "borrow.hpp": "interop",
    "compile.hpp": "compile",
    "distributed.hpp": "distributed",
    "distributions.hpp": "nn",
    "factories.hpp": "ops",
    "fused.hpp": "fusion",
    "generator.hpp": "ops",
    "inspect.hpp": "inspect",
    "io.hpp": "io",
    "linalg.hpp": "ops",
    "loader.hpp": "nn",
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
FOLDERS = {name.split("/")[0] for name in [*MAY_USE, *PROGRAMS, "tests"]}
INCLUDE = re.compile(r'\s*#\s*include\s*[<"]([^>"]+)[>"]')


def top_of(path: str) -> str:
    return path.split("/")[0]


def is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder}/")


def layer_of(path: str) -> str | None:
    return max((name for name in MAY_USE if is_within(path, name)), key=len, default=None)


def objection_from_layer(user: str, header: str) -> str | None:
    if is_within(header, "tapewind"):
        used = IMPLEMENTED_IN.get(header.split("/")[1], "core")
        is_allowed = used in map(top_of, [user, *MAY_USE[user]])
    else:
        used = layer_of(header) or top_of(header)
        is_ours = top_of(header) in FOLDERS
        is_named = any(is_within(header, folder) for folder in MAY_USE[user])
        is_allowed = used == user or is_named or not is_ours
    return None if is_allowed else f"{user} may not use {used}"


def objection(file: str, header: str) -> str | None:
    is_public = is_within(header, "tapewind")
    if ".." in header:
        return "write the path from the project's root"
    if is_within(file, "include"):
        is_standard = re.fullmatch("[a-z_]+", header) or header == BRIDGES.get(file)
        return None if is_public or is_standard else "public headers use the standard library only"
    if top_of(file) in PROGRAMS:
        is_own = top_of(header) == top_of(file) or is_within(header, "examples/models")
        is_allowed = is_own or top_of(header) not in FOLDERS
        return None if is_allowed else "programs use the public headers and examples/models only"
    user = layer_of(file)
    return objection_from_layer(user, header) if user else "its folder is in no layer"


def faults(root: Path) -> Iterator[str]:
    folders = {"include", *FOLDERS} - {"tests"}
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
