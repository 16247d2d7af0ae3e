"""Times tapewind and whichever of LibTorch, PyTorch and JAX are installed, prints each peer's time
over ours beside the goal, and saves the results. docs/performance.md gives the method."""

import argparse
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from . import programs, publish, tables
from .goals import groups_for
from .measure import Peer, gpu_name, measure_ours, processor_name
from .results import Results

PYTHON_PEERS = {"pytorch": "torch", "jax": "jax"}  # With the package that each needs.


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/compare", description=__doc__)
    add = parser.add_argument
    everyone = ["libtorch", *PYTHON_PEERS]
    add("--device", choices=["cpu", "cuda"], help="default: cuda if there is a GPU")
    add("--threads", type=int, default=1, help="for CPU work (default: 1)")
    add("--rounds", type=int, default=1, help="keep each runner's best of so many (default: 1)")
    add("--only", default="", metavar="REGEX", help="the workloads to time (default: all)")
    add("--peers", nargs="*", choices=everyone, default=everyone, help="default: all installed")
    add("--python", default=sys.executable, help="the interpreter that has PyTorch or JAX")
    add("--libtorch", type=Path, metavar="DIR", help="default: the one inside PyTorch")
    add("--program", type=Path, metavar="FILE", help="a tapewind-bench that is already built")
    add("--libtorch-program", type=Path, metavar="FILE", help="likewise for peers/libtorch.cpp")
    add("--out", type=Path, default=programs.BUILD, metavar="DIR", help="default: build/bench")
    add(
        "--publish",
        nargs="*",
        type=Path,
        metavar="RESULTS",
        help="time nothing: keep these saved results in bench/results, and rewrite the README's "
        "headline and chart and the tables of docs/performance.md from all that are kept",
    )
    add("--check", action="store_true", help="time nothing: fail if --publish would change a file")
    return parser.parse_args()


def libtorch_program(options: argparse.Namespace) -> Path | None:
    if "libtorch" not in options.peers:
        return None
    if options.libtorch_program:
        return Path(options.libtorch_program).absolute()
    folder = options.libtorch or programs.package_folder(options.python, "torch")
    return programs.build_libtorch_peer(folder) if folder else None


def compare(options: argparse.Namespace) -> Results:
    gpu = gpu_name() if options.device != "cpu" else ""
    if options.device == "cuda" and not gpu:
        raise SystemExit("bench/compare: nvidia-smi finds no GPU")
    results = Results("cuda" if gpu else "cpu", options.threads, processor_name(), gpu)
    known = [row.workload for group in groups_for(results) for row in group.rows]
    workloads = [name for name in known if re.search(options.only, name)]
    if not workloads:
        raise SystemExit(f"bench/compare: --only matches none of {', '.join(known)}")

    if options.rounds < 1:
        raise SystemExit("bench/compare: --rounds must be at least 1")
    for _ in range(options.rounds):
        run_round(options, results, workloads)
    return results


def run_round(options: argparse.Namespace, results: Results, workloads: list[str]) -> None:
    with ExitStack() as cleanup, ThreadPoolExecutor() as builders:
        peers: list[Peer] = []

        def start(name: str, *command: object) -> None:
            peers.append(Peer(name, [str(word) for word in command], results, workloads))
            cleanup.callback(peers[-1].process.kill)

        ours = builders.submit(lambda: options.program or programs.build_ours())
        for name, package in PYTHON_PEERS.items():
            if name in options.peers and programs.package_folder(options.python, package):
                start(name, options.python, programs.PEERS / f"with_{name}.py")
        if libtorch := libtorch_program(options):
            start("libtorch", libtorch)
        for peer in peers:
            peer.wait_until_ready()

        measure_ours(ours.result(), results, workloads)
        for peer in reversed(peers):
            print(f"timing {peer.name}", file=sys.stderr)
            peer.measure()


def main() -> None:
    options = parse_arguments()
    if options.check:
        publish.check()
    elif options.publish is not None:
        publish.publish(options.publish)
    else:
        results = compare(options)
        print(f"\n{tables.full_report(results)}\n\nSaved as {results.save(options.out)}")
        sys.exit(1 if results.failures else 0)


if __name__ == "__main__":
    try:
        main()
    except (OSError, re.error, subprocess.CalledProcessError) as error:
        sys.exit(f"bench/compare: {error}")
