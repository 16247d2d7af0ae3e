"""Times every op beside PyTorch, alone and with its gradients, and prints our time over its, the
worst last. docs/performance.md gives the method."""

import argparse
import json
import os
import re
import statistics
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import torch

from . import programs
from .cases import Case, all_cases, factorisations

CLIFF = 1.5
PASSES = ["forward", "with_gradients"]


class Trial(NamedTuple):
    case: Case
    dtype: str

    def name(self) -> str:
        return f"{self.case.op}/{self.case.variant}/{self.dtype}"

    def request(self) -> str:
        inputs = [asdict(each) for each in self.case.inputs]
        return json.dumps({"op": self.case.op, "dtype": self.dtype, "inputs": inputs}) + "\n"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/sweep-ops", description=__doc__)
    add = parser.add_argument
    add("--device", choices=["cpu", "cuda"], default="cuda" if torch.cuda.is_available() else "cpu")
    add("--threads", type=int, default=1, help="for CPU work (default: 1)")
    types = ["float32", "bfloat16", "float64", "float16"]
    add("--types", nargs="+", choices=types, default=types[:3], help="default: all but float16")
    add("--only", default="", metavar="REGEX", help="on op/shape/type (default: all)")
    add("--program", type=Path, metavar="FILE", help="a tapewind-sweep that is already built")
    return parser.parse_args()


def microseconds(step: Callable[[], object], device: str) -> float:
    """The least of three warm blocks of about a millisecond."""
    wait = torch.cuda.synchronize if device == "cuda" else lambda: None

    def each_of(count: int) -> float:
        wait()
        start = time.perf_counter()
        for _ in range(count):
            step()
        wait()
        return (time.perf_counter() - start) * 1e6 / count

    each_of(1)
    count = max(1, min(int(1000 / each_of(1)), 100))
    return min(each_of(count) for _ in range(3))


def time_pytorch(trial: Trial, device: str) -> list[float]:
    call = trial.case.call
    inputs = [each.tensor(getattr(torch, trial.dtype), device) for each in trial.case.inputs]
    with torch.no_grad():
        times = [microseconds(lambda: call(*inputs), device)]
    if call(*inputs).requires_grad:
        variables = [each for each in inputs if each.requires_grad]
        upstream = torch.rand_like(call(*inputs))

        def both() -> None:
            call(*inputs).backward(upstream)
            for variable in variables:
                variable.grad = None

        times.append(microseconds(both, device))
    return times


def time_ours(trials: list[Trial], options: argparse.Namespace) -> list[list[float]]:
    output = subprocess.check_output(
        [options.program.absolute(), options.device, str(options.threads)],
        input="".join(trial.request() for trial in trials),
        env={**os.environ, "TAPEWIND_CUDA_COMPILE": "wait"},
        text=True,
    )
    return [[float(word) for word in line.split()] for line in output.splitlines()]


def compile_kernels(trials: list[Trial], options: argparse.Namespace) -> None:
    """Several processes fill the cache of kernels sooner than one."""
    count = min(os.cpu_count() or 1, 12)
    shares = [
        trials[len(trials) * i // count : len(trials) * (i + 1) // count] for i in range(count)
    ]
    with ThreadPoolExecutor(count) as pool:
        list(pool.map(lambda share: time_ours(share, options), shares))


def main() -> None:
    options = parse_arguments()
    options.program = options.program or programs.build_ours().with_name("tapewind-sweep")
    torch.set_num_threads(options.threads)
    torch.backends.cudnn.allow_tf32 = False
    trials = [Trial(case, dtype) for case in all_cases(options.device) for dtype in options.types]
    wide_types = [dtype for dtype in options.types if "16" not in dtype]
    trials += [Trial(case, dtype) for case in factorisations() for dtype in wide_types]
    trials = [trial for trial in trials if re.search(options.only, trial.name())]
    if not trials:
        raise SystemExit("bench/sweep-ops: --only matches no case")
    if options.device == "cuda":
        compile_kernels(trials, options)

    rows = []
    for trial, our_times in zip(trials, time_ours(trials, options), strict=True):
        try:
            their_times = time_pytorch(trial, options.device)
        except RuntimeError as error:
            print(f"{trial.name()} is left out, since PyTorch fails: {str(error).splitlines()[0]}")
            continue
        for name, ours, theirs in zip(PASSES, our_times, their_times, strict=False):
            rows.append((ours / theirs, f"{trial.name()} {name}", ours, theirs))
    print(f"{'':64} {'ours, us':>10} {'PyTorch':>10} {'ratio':>7}")
    for ratio, name, ours, theirs in sorted(rows):
        print(f"{name:64} {ours:10.1f} {theirs:10.1f} {ratio:7.2f}")
    ratios = [row[0] for row in rows]
    print(
        f"PyTorch {torch.__version__}. Of {len(rows)} timings, "
        f"{sum(ratio > CLIFF for ratio in ratios)} are over {CLIFF}; the median is "
        f"{statistics.median(ratios):.2f}, and the worst {max(ratios):.2f}."
    )


if __name__ == "__main__":
    main()
