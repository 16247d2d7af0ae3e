"""What every peer program does, and the method that they share with tapewind-bench.

    PEER cpu|cuda THREADS WORKLOAD...

A peer that cannot use the device exits quietly. Otherwise it loads and compiles what it needs,
prints "ready <its name and version>" and waits for a line on its input, so that all peers can get
ready at once and then be timed one at a time. For each workload that it knows, it then prints
"<workload> <runner> <microseconds>". Of several lines for one runner, the fastest counts.
"""

import statistics
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

WARM_UP_SECONDS = 0.2
BLOCK_SECONDS = 0.05
BLOCKS = 5

EXAMPLES = 16384
STEPS, SEQUENCES, INPUT_WIDTH, HIDDEN_WIDTH = 64, 16, 64, 128
RELU_MLPS = {  # Widths and batch size.
    "mlp_b16": ([784, 300, 100, 10], 16),
    "mlp_b256": ([784, 300, 100, 10], 256),
    "mlp_tiny": ([8, 64, 64, 4], 32),
    "mlp_wide": ([4096, 4096, 4096, 10], 4096),
}
DERIVATIVES = {  # The widths of a tanh network.
    "jacobian_tall": [10, 128, 128, 1000],
    "jacobian_wide": [100, 128, 128, 10],
    "hessian": [32, 64, 64, 1],
}

Step = Callable[[], object]


class Request(NamedTuple):
    device: str
    threads: int
    workloads: list[str]


def read_request() -> Request:
    if len(sys.argv) < 4:
        sys.exit(f"usage: {sys.argv[0]} cpu|cuda THREADS WORKLOAD...")
    return Request(sys.argv[1], int(sys.argv[2]), sys.argv[3:])


def wait_for_turn(version: str) -> None:
    print("ready", version, flush=True)
    sys.stdin.readline()


def microseconds(step: Step, wait: Callable[[object], object]) -> float:
    """The warm median time of a step. `wait` is given the last result of each block."""

    def seconds_for(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count - 1):
            step()
        wait(step())
        return time.perf_counter() - start

    seconds_for(3)
    count, warm = 1, 0.0
    while warm < WARM_UP_SECONDS:
        seconds = seconds_for(count)
        warm += seconds
        if seconds < BLOCK_SECONDS:
            count += count // 2 + 1
    return statistics.median(seconds_for(count) for _ in range(BLOCKS)) * 1e6 / count


def report(workload: str, runner: str, time_taken: float) -> None:
    print(workload, runner, time_taken, flush=True)
