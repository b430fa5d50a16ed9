"""Results as rows, with a column for each configuration. The terminal and the HTML report show the same."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from tephra_events.model.times import SECOND_US
from tephra_replay.formatting import duration
from tephra_replay.simulate.results import Results, Run, Waits

WAITS = "Wait: p50 / p90 / p99"


def headline(results: Results) -> str:
    counts = results.pods, results.jobs, results.nodes, results.gpus, round(results.cpus)
    named = zip(counts, ("pod", "job", "node", "GPU", "CPU"), strict=True)
    pods, jobs, nodes, gpus, cpus = (f"{count:,} {noun}{'s' * (count != 1)}" for count, noun in named)
    return f"{pods} in {jobs}, on {nodes} with {gpus} and {cpus}"


def sections(runs: Sequence[Run]) -> dict[str, list[list[str]]]:
    def rows(cells: Mapping[str, Callable[[Run], str]]) -> list[list[str]]:
        return [[label, *map(cell, runs)] for label, cell in cells.items()]

    queues = sorted({queue for run in runs for queue in run.fairness_by_queue})
    by_queue = [[f"queue {q}", *(percent(run.fairness_by_queue.get(q)) for run in runs)] for q in queues]
    has_tenants = any(len(run.wait_by_namespace) > 1 for run in runs)
    waits = [
        *_wait_rows([{"all jobs": run.wait} for run in runs], ""),
        *_wait_rows([run.wait_by_queue for run in runs], "queue "),
        *_wait_rows([run.wait_by_namespace for run in runs if has_tenants], "namespace "),
        *_wait_rows([run.wait_by_size for run in runs], ""),
    ]
    moved = _MOVED if any(run.moves.pods for run in runs) else {}
    blocked = _BLOCKED if any(run.gpu_hours_blocked for run in runs) else {}
    return {
        "Outcome": rows(_OUTCOME),
        "Use": rows(_USE),
        WAITS: waits,
        "Deserved share received": rows({"all queues": lambda run: percent(run.fairness)}) + by_queue,
        **({"GPU-hours allocated": list(_allocated_rows(runs))} if has_tenants else {}),
        "Evictions and lost work": rows(_LOSSES | moved | blocked),
    }


def percent(fraction: float | None) -> str:
    return "-" if fraction is None else f"{fraction:.1%}"


def seconds(span_s: float | None) -> str:
    return "-" if span_s is None else duration(round(span_s * SECOND_US))


def _hours(hours: float) -> str:
    return f"{hours:,.0f}" if hours >= 100 else f"{hours:.1f}"


def _allocated_rows(runs: Sequence[Run]) -> Iterator[list[str]]:
    by_run = [run.gpu_hours_by_namespace for run in runs]
    for name in sorted({name for hours in by_run for name in hours}):
        yield [f"namespace {name}", *(_hours(hours[name].held) if name in hours else "-" for hours in by_run)]


def _wait_rows(by_run: Sequence[Mapping[str, Waits]], prefix: str) -> Iterator[list[str]]:
    for name in dict.fromkeys(name for waits in by_run for name in waits):
        yield [f"{prefix}{name}", *(_percentiles(waits[name]) if name in waits else "-" for waits in by_run)]


def _percentiles(waits: Waits) -> str:
    never = f" ({waits.never_started:,} never started)" if waits.never_started else ""
    return " / ".join(map(seconds, (waits.p50_s, waits.p90_s, waits.p99_s))) + never


_OUTCOME: dict[str, Callable[[Run], str]] = {
    "simulated time": lambda run: seconds(run.duration_s),
    "jobs finished": lambda run: f"{run.jobs_finished:,}",
    "jobs unfinished": lambda run: f"{run.jobs_unfinished:,}",
    "jobs failed": lambda run: f"{run.jobs_failed:,}",
    "mean wait": lambda run: seconds(run.wait.mean_s),
    "mean time to finish": lambda run: seconds(run.mean_completion_s),
}
_USE: dict[str, Callable[[Run], str]] = {
    "GPU use": lambda run: percent(run.gpu_use),
    "GPU use while jobs wait": lambda run: percent(run.gpu_use_while_jobs_wait),
    "peak GPUs allocated": lambda run: f"{run.most_gpus_held:,}",
    "CPU use": lambda run: percent(run.cpu_use),
    "fragmentation": lambda run: percent(run.fragmentation),
}
_LOSSES: dict[str, Callable[[Run], str]] = {
    "evictions": lambda run: f"{run.evictions:,}",
    "pods evicted just after binding": lambda run: f"{run.victims_just_bound:,}",
    "job restarts": lambda run: f"{run.restarts:,}",
    "node failures": lambda run: f"{run.node_failures:,}",
    "GPU-hours of useful work": lambda run: _hours(run.gpu_hours.useful),
    "GPU-hours lost to evictions": lambda run: _hours(run.gpu_hours.lost_to_evictions),
    "GPU-hours lost to failures": lambda run: _hours(run.gpu_hours.lost_to_failures),
    "GPU-hours allocated but idle": lambda run: _hours(run.gpu_hours.idle),
}
_MOVED: dict[str, Callable[[Run], str]] = {
    "pods moved": lambda run: f"{run.moves.pods:,}",
    "longest wait of a moved pod": lambda run: seconds(run.moves.max_gap_s),
}
_BLOCKED: dict[str, Callable[[Run], str]] = {"GPU-hours stranded": lambda run: _hours(run.gpu_hours_blocked)}
