"""The results as an HTML page: the table, and a chart of each kind with a series for each configuration."""

from collections.abc import Callable, Mapping, Sequence

from tephra_events.model.times import HOUR_US
from tephra_replay.page import render
from tephra_replay.page.blocks import Chart, Choice, Grid, Section, Series, Table, Text, Unit
from tephra_replay.simulate import text
from tephra_replay.simulate.limits import DAY_US
from tephra_replay.simulate.results import Results, Run, Waits
from tephra_replay.simulate.usage import UsageLevels, UsageRecorder
from tephra_replay.simulate.workload import ONE_GPU

_POINTS = 400
_OVER_TIME: dict[str, tuple[Unit, Callable[[UsageLevels], float]]] = {
    "GPU use": ("percent", lambda at: 100 * at.gpus_held / max(at.gpus, 1)),
    "CPU use": ("percent", lambda at: 100 * at.cpu_held / max(at.cpu, 1)),
    "Jobs waiting": ("count", lambda at: at.jobs_waiting),
    "Free GPUs on partly used nodes": ("count", lambda at: at.gpus_fragmented / ONE_GPU),
}


def page_of(results: Results, usages: Sequence[UsageRecorder]) -> str:
    runs = results.runs
    names = [run.config for run in runs]
    tables = {title: Table([title, *names], rows) for title, rows in text.sections(runs).items()}
    wait_table, charts = tables.pop(text.WAITS), _time_charts(names, usages)
    waits = {rank: Grid(_wait_charts(runs, f"{rank}_s")) for rank in ("p90", "p50", "p99", "mean")}
    fairness = [{queue: 100 * share for queue, share in run.fairness_by_queue.items()} for run in runs]
    losses = [
        {"evictions": hours.lost_to_evictions, "failures": hours.lost_to_failures, "idle": hours.idle}
        | ({"stranded": blocked} if blocked else {})
        for hours, blocked in ((run.gpu_hours, run.gpu_hours_blocked) for run in runs)
    ]
    shares = [_bars("Deserved share received", names, fairness, "percent")] if any(fairness) else []
    return render(
        "Simulation",
        f"{text.headline(results)}; seed {results.seed}",
        [
            Section("Results", [*map(Text, results.notes), Grid(list(tables.values()))]),
            Section("Over time", [Grid(charts[:2]), Grid(charts[2:])], "Each point is the mean of its interval."),
            Section(
                "Waits",
                [Choice("Statistic", waits), wait_table],
                "A wait lasts from a job's arrival until its minMember pods are bound.",
            ),
            Section("Fairness and losses", [Grid([*shares, _bars("GPU-hours lost", names, losses, "count")])]),
        ],
    )


def _time_charts(names: Sequence[str], usages: Sequence[UsageRecorder]) -> list[Chart]:
    longest_us = max(usage.now_us for usage in usages)
    step_us = max(1, -(-longest_us // _POINTS))
    label, unit_us = ("days", DAY_US) if longest_us > 3 * DAY_US else ("hours", HOUR_US)
    x = [round(point * step_us / unit_us, 6) for point in range(_POINTS)]
    return [
        Chart(
            title,
            x,
            [Series(name, _means(usage, step_us, value)) for name, usage in zip(names, usages, strict=True)],
            axis="number",
            unit=unit,
            x_label=label,
        )
        for title, (unit, value) in _OVER_TIME.items()
    ]


def _means(usage: UsageRecorder, step_us: int, value_of: Callable[[UsageLevels], float]) -> list[float | None]:
    """The mean of a value in each step, or None for the steps after the run has ended."""
    sums, covered_us = [0.0] * _POINTS, [0] * _POINTS
    for start_us, end_us, levels in usage.intervals():
        for point in range(start_us // step_us, (end_us - 1) // step_us + 1):
            span_us = min(end_us, (point + 1) * step_us) - max(start_us, point * step_us)
            sums[point] += value_of(levels) * span_us
            covered_us[point] += span_us
    return [round(total / span_us, 2) if span_us else None for total, span_us in zip(sums, covered_us, strict=True)]


def _wait_charts(runs: Sequence[Run], statistic: str) -> list[Chart]:
    def chart(title: str, by_run: Sequence[Mapping[str, Waits]]) -> Chart:
        values = [{name: getattr(waits, statistic) for name, waits in groups.items()} for groups in by_run]
        return _bars(title, [run.config for run in runs], values, "seconds")

    by_size, by_queue = [run.wait_by_size for run in runs], [run.wait_by_queue for run in runs]
    return [chart("By job size", by_size), chart("By queue", by_queue)]


def _bars(title: str, names: Sequence[str], by_run: Sequence[Mapping[str, float | None]], unit: Unit) -> Chart:
    x = list(dict.fromkeys(key for values in by_run for key in values))
    series = [Series(name, [values.get(key) for key in x], "bar") for name, values in zip(names, by_run, strict=True)]
    return Chart(title, x, series, axis="category", unit=unit)
