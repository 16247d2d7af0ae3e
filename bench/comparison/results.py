"""One comparison's measurements, as they are saved."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

RUNNERS = {
    "eager": "tapewind eager",
    "fused": "tapewind fused",
    "libtorch": "LibTorch",
    "pytorch": "PyTorch",
    "pytorch_graph": "PyTorch graph",
    "pytorch_compiled": "torch.compile",
    "jax": "JAX",
    "memcpy": "memory copy",
}


@dataclass
class Results:
    device: str
    threads: int
    processor: str
    gpu: str
    versions: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    # By workload and runner. Those of a workload that ends in "_peak" are mebibytes.
    microseconds: dict[str, dict[str, float]] = field(default_factory=dict)

    @property
    def hardware(self) -> str:
        if self.device == "cuda":
            return self.gpu
        return f"{self.processor}, {self.threads} thread{'s' if self.threads > 1 else ''}"

    def add(self, workload: str, runner: str, time: float) -> None:
        times = self.microseconds.setdefault(workload, {})
        times[runner] = min(round(time, 3), times.get(runner, float("inf")))

    def save(self, folder: Path) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / ("cuda.json" if self.device == "cuda" else f"cpu-{self.threads}.json")
        path.write_text(json.dumps(asdict(self), indent=1) + "\n", encoding="utf-8")
        return path

    @staticmethod
    def load(path: Path) -> "Results":
        try:
            return Results(**json.loads(path.read_text(encoding="utf-8")))
        except (OSError, TypeError, ValueError) as error:
            raise SystemExit(f"{path}: is not a saved comparison: {error}") from error
