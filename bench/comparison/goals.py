"""Which workloads are compared, with whom, and the ratio that each should reach."""

from typing import NamedTuple

from .results import Results


class Baseline(NamedTuple):
    """The fastest of some runners."""

    name: str
    runners: tuple[str, ...]


LIBTORCH = Baseline("LibTorch", ("libtorch",))
FASTEST = Baseline(
    "fastest peer", ("libtorch", "pytorch", "pytorch_graph", "pytorch_compiled", "jax")
)
GRAPH = Baseline("PyTorch graph", ("pytorch_graph",))
PYTORCH = Baseline("PyTorch", ("pytorch",))
COPY = Baseline("copy", ("memcpy",))
EAGER = Baseline("eager", ("eager",))


class Row(NamedTuple):
    workload: str
    eager_goal: float | None = None
    fused_goal: float | None = None


class Group(NamedTuple):
    title: str
    eager_baseline: Baseline | None
    fused_baseline: Baseline
    rows: list[Row]
    unit: str = "µs"


REAL_MODELS = ["gpt_11m", "gpt2_124m", "resnet18"]
UNTUNED = ["tanh_mlp_adam", "gru_cell_loop", "residual_mlp"]
EXAMPLES = [Row("cnn", fused_goal=1), Row("pinn", fused_goal=2), Row("gpt", fused_goal=1)]
LOOPS = Group(
    "The user's own loops",
    None,
    FASTEST,
    [Row(name) for name in ("pendulum", "pendulum_varying", "kalman", "scalar_ode", "maml")],
)
TRANSFORMS = Group(
    "Per-example gradients, Jacobians and Hessians",
    FASTEST,
    FASTEST,
    [
        *(Row(f"per_example_{name}", fused_goal=2) for name in ("mlp", "cnn")),
        *(Row(name, fused_goal=1) for name in ("jacobian_tall", "jacobian_wide", "hessian")),
    ],
)
NEVER_REPEATING = Group(
    "Graphs that never repeat",
    None,
    EAGER,
    [Row("random_trees", fused_goal=1 / 1.1), Row("forest")],
)


def compiled_loops(**goals: float) -> Group:
    rows = [Row(f"{name}_compiled", fused_goal=goal) for name, goal in goals.items()]
    return Group("The same loops with compile and scan", FASTEST, FASTEST, rows)


def cpu_groups(on_intel: bool) -> list[Group]:
    standard = [
        Row("mlp_b16", 1.7, 2.8),
        # MKL's large products are at their best on Intel's processors.
        Row("mlp_b256", 1, 1) if on_intel else Row("mlp_b256", 1.3, 1.5),
        Row("mlp_tiny", 3.5, 6),
        Row("scalar_chain_1000", 12, 6),
        Row("rnn_cell_loop", 2.5, 3.5),
        Row("rnn_layer", 3.5, 3.5),
        Row("lstm_layer", 1, 1),
        Row("softmax_last", 1.5, 1.5),
        Row("softmax_middle", 2, 2),
        Row("softmax_ten", 5, 5),
    ]
    latency = [
        Row(f"latency_{name}{tail}") for name in ("mlp", "lstm_cell") for tail in ("", "_p999")
    ]
    return [
        Group("Standard workloads", LIBTORCH, LIBTORCH, standard),
        Group("Other models", LIBTORCH, LIBTORCH, [Row(name) for name in UNTUNED]),
        Group("The examples' training steps", LIBTORCH, LIBTORCH, EXAMPLES),
        Group("Real models", FASTEST, FASTEST, [Row(name, None, 1.1) for name in REAL_MODELS[::2]]),
        Group("Inference latency: median, and 99.9th percentile", LIBTORCH, LIBTORCH, latency),
        LOOPS,
        compiled_loops(pendulum=1.5, kalman=2, scalar_ode=2, maml=1),
        NEVER_REPEATING,
        TRANSFORMS,
    ]


def gpu_groups() -> list[Group]:
    standard = [
        Row("mlp_b16", 4, 1.6),
        Row("mlp_b256", 3, 1.1),
        Row("mlp_tiny"),
        Row("mlp_wide", 0.97, 0.97),
        Row("rnn_cell_loop", 3, 2.5),
        Row("rnn_layer", 1.5, 0.95),
        Row("lstm_layer", 1.3, 0.95),
    ]
    shares_of_a_copy = {
        "softmax_65536x1024": 0.9,
        "softmax_8192x8192": 0.8,
        "softmax_1334x50304": 0.7,
        "softmax_6710886x10": 0.8,
        "softmax_64x1024x1024_axis1": 0.55,
        "softmax_64x21x49932_axis1": 0.7,
        "softmax_8192x8192_axis0": 0.5,
    }
    peaks = [Row("gpt_peak", 1, 1), Row("gpt_recomputed_peak")]
    peaks += [Row(f"{name}_peak", fused_goal=1 / 1.1) for name in REAL_MODELS]
    real = [Row(name, None, 1.15 if name == "gpt_11m" else 1.05) for name in REAL_MODELS]
    softmax = [Row(name, share, share) for name, share in shares_of_a_copy.items()]
    return [
        Group("Standard workloads", LIBTORCH, FASTEST, standard),
        Group("Other models", LIBTORCH, GRAPH, [Row(name, fused_goal=1) for name in UNTUNED]),
        Group("The examples' training steps", LIBTORCH, GRAPH, EXAMPLES),
        Group("Real models", FASTEST, FASTEST, real),
        Group("Peak memory", FASTEST, FASTEST, peaks, unit="MiB"),
        Group("Autocast", PYTORCH, FASTEST, [Row("mlp_wide_bfloat16", 0.97, 0.97)]),
        Group("Softmax", COPY, COPY, softmax),
        Group("Cross-entropy", FASTEST, FASTEST, [Row("cross_entropy", 2, 2)]),
        LOOPS,
        compiled_loops(pendulum=2.5, kalman=3, scalar_ode=4, maml=1),
        NEVER_REPEATING,
        TRANSFORMS,
    ]


def groups_for(results: Results) -> list[Group]:
    return gpu_groups() if results.device == "cuda" else cpu_groups("Intel" in results.processor)


def ratio(times: dict[str, float], mode: str, baseline: Baseline) -> float | None:
    """The baseline's time over ours, if both were measured."""
    theirs = [times[runner] for runner in baseline.runners if runner in times]
    return min(theirs) / times[mode] if theirs and mode in times else None
