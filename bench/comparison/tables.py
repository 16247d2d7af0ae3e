"""Results as Markdown tables, padded so that they also read well in a terminal."""

from .goals import FASTEST, LIBTORCH, Baseline, Group, groups_for, ratio
from .results import RUNNERS, Results


def format_time(microseconds: float) -> str:
    return f"{microseconds:.0f}" if microseconds >= 99.95 else f"{microseconds:#.3g}"


def format_ratio(value: float | None, goal: float | None = None) -> str:
    if value is None:
        return "-"
    if goal is None:
        return f"{value:.2f}×"
    return f"{value:.2f}× ({'meets' if value >= goal else '**misses**'} {goal:.3g})"


def markdown(rows: list[list[str]]) -> str:
    """The first row is the heading. The first column is set left and the others right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    lines = [
        [row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]
        for row in [rows[0], rule, *rows[1:]]
    ]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def group_table(group: Group, results: Results) -> str | None:
    rows = [(row, times) for row in group.rows if (times := results.microseconds.get(row.workload))]
    if not rows:
        return None
    runners = [runner for runner in RUNNERS if any(runner in times for _, times in rows)]
    baselines: dict[str, Baseline] = {"eager": group.eager_baseline} if group.eager_baseline else {}
    baselines["fused"] = group.fused_baseline

    cells = [
        ["Workload"]
        + [f"{RUNNERS[runner].removeprefix('tapewind ')} {group.unit}" for runner in runners]
        + [f"{mode} vs {baseline.name}" for mode, baseline in baselines.items()]
    ]
    for row, times in rows:
        goals = {"eager": row.eager_goal, "fused": row.fused_goal}
        cells.append(
            [f"`{row.workload}`"]
            + [format_time(times[runner]) if runner in times else "-" for runner in runners]
            + [format_ratio(ratio(times, mode, b), goals[mode]) for mode, b in baselines.items()]
        )
    return f"**{group.title}**\n\n{markdown(cells)}"


def facts(runs: list[Results]) -> str:
    versions = dict.fromkeys(version for run in runs for version in run.versions)
    host = [f"Host: {runs[0].processor}."] if runs[0].gpu else []
    failures = [f"**Incomplete:** {failure}." for run in runs for failure in run.failures]
    return " ".join([*host, f"Peers: {', '.join(versions) or 'none found'}.", *failures])


def full_report(results: Results) -> str:
    """For the terminal: each ratio beside its goal."""
    tables = filter(None, (group_table(group, results) for group in groups_for(results)))
    return "\n\n".join([f"### {results.hardware}", facts([results]), *tables])


def machine_report(runs: list[Results]) -> str:
    """For the manual: one table, with the thread counts side by side in each cell."""
    measured = [times for run in runs for times in run.microseconds.values()]
    runners = [runner for runner in RUNNERS if any(runner in times for times in measured)]
    modes = ("eager", "fused")

    def figures(times: dict[str, float]) -> list[str]:
        own = [format_time(times[runner]) if runner in times else "-" for runner in runners]
        return own + [format_ratio(ratio(times, mode, FASTEST)) for mode in modes]

    cells = [
        ["Workload, µs"]
        + [RUNNERS[runner].removeprefix("tapewind ") for runner in runners]
        + [f"{mode} vs best peer" for mode in modes]
    ]
    for group in groups_for(runs[0]):
        for row in group.rows:
            by_run = [run.microseconds.get(row.workload, {}) for run in runs]
            if any(by_run):
                name = f"`{row.workload}`" + ("" if group.unit == "µs" else f", {group.unit}")
                columns = zip(*map(figures, by_run), strict=True)
                cells.append([name, *("-" if set(c) == {"-"} else " / ".join(c) for c in columns)])
    title = runs[0].hardware
    if len(runs) > 1:
        title = f"{runs[0].processor}, {' / '.join(str(run.threads) for run in runs)} threads"
    return "\n\n".join([f"### {title}", facts(runs), markdown(cells)])


def headline(all_results: list[Results]) -> str:
    """The MNIST step on each machine."""
    cells = [
        ["MNIST step, batch 16", "eager", "fused", "LibTorch", "best peer", "fused vs best peer"]
    ]
    for results in all_results:
        times = results.microseconds.get("mlp_b16", {})
        peers = [runner for runner in FASTEST.runners if runner in times]
        if not {"eager", "fused", *LIBTORCH.runners} <= times.keys():
            continue
        best = min(peers, key=times.__getitem__)
        cells.append(
            [results.hardware]
            + [f"{format_time(times[runner])} µs" for runner in ("eager", "fused", "libtorch")]
            + [f"{format_time(times[best])} µs, {RUNNERS[best]}"]
            + [f"**{format_ratio(ratio(times, 'fused', FASTEST))}**"]
        )
    return markdown(cells)
