"""Runs the programs, one at a time, and collects their times."""

import json
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from .results import Results


def processor_name() -> str:
    cpuinfo = Path("/proc/cpuinfo").read_text(encoding="utf-8")
    model = re.search(r"model name\s*: (.*)", cpuinfo)
    name = re.sub(r"\((R|TM)\)| \d+-Core| Processor", "", model[1]) if model else platform.machine()
    widest = "AVX-512" if " avx512f" in cpuinfo else "AVX2" if " avx2" in cpuinfo else None
    return f"{name} ({widest})" if widest else name


def gpu_name() -> str:
    """Empty if there is none."""
    if not shutil.which("nvidia-smi"):
        return ""
    query = ["nvidia-smi", "--id=0", "--query-gpu=name", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True, check=False)
    return answer.stdout.strip() if answer.returncode == 0 else ""


class Peer:
    """A program that follows peers/protocol.py. It gets ready in the background."""

    def __init__(self, name: str, command: list[str], results: Results, workloads: list[str]):
        self.name = name
        self.results = results
        self.process = subprocess.Popen(
            [*command, results.device, str(results.threads), *workloads],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def wait_until_ready(self) -> None:
        for line in self.process.stdout or []:
            if line.startswith("ready "):
                version = line.removeprefix("ready ").strip()
                if version not in self.results.versions:
                    self.results.versions.append(version)
                return

    def measure(self) -> None:
        output, _ = self.process.communicate("go\n")
        for workload, runner, time in re.findall(r"^(\w+) (\w+) ([\d.e+]+)$", output, re.MULTILINE):
            self.results.add(workload, runner, float(time))
        if self.process.returncode != 0:
            self.results.failures.append(f"{self.name} ended with status {self.process.returncode}")


def medians_of(program: Path, results: Results, pattern: str) -> list[dict[str, Any]]:
    """Runs those of our benchmarks whose names match."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "output.json"
        command = [
            str(program.absolute()),
            f"--threads={results.threads}",
            f"--benchmark_filter=^{pattern}",
            f"--benchmark_out={output}",
        ]
        status = subprocess.run(command, stdout=sys.stderr, check=False).returncode
        if status != 0:
            results.failures.append(f"tapewind-bench ended with status {status}")
        try:
            runs = json.loads(output.read_text(encoding="utf-8"))["benchmarks"]
        except (OSError, ValueError):
            runs = []  # It ended early, which has just been noted.
    return [run for run in runs if run.get("aggregate_name") == "median"]


def measure_our_peak(program: Path, results: Results, name: str) -> None:
    """Each mode gets a process of its own, whose whole peak counts."""
    for mode in ("eager", "fused"):
        pattern = f"{name.removesuffix('_peak')}/{results.device}/{mode}"
        for run in medians_of(program, results, pattern):
            results.add(name, mode, run["peak_MiB"])


def measure_ours(program: Path, results: Results, workloads: list[str]) -> None:
    peaks = [name for name in workloads if name.endswith("_peak")]
    for name in peaks:
        measure_our_peak(program, results, name)
    if peaks == workloads:
        return

    gpu_softmax = [w for w in workloads if results.device == "cuda" and w.startswith("softmax_")]
    names = [*workloads, "device_copy"] if gpu_softmax else workloads
    for run in medians_of(program, results, f"({'|'.join(names)})/{results.device}/"):
        workload, _, runner, *_ = run["run_name"].split("/")
        if "p50_us" in run:
            results.add(workload, runner, run["p50_us"])
            results.add(f"{workload}_p999", runner, run["p999_us"])
        else:
            for name in gpu_softmax if workload == "device_copy" else [workload]:
                results.add(name, runner, run["real_time"])
