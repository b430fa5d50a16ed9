"""The rows of the tables: for each label, how its figure is read from a run."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from runner import Run

Figure = Callable[[Run], float]
Figures = dict[str, Figure]
_WHOLE_NODES = "5-8 GPUs", "9-32 GPUs", "over 32 GPUs"


def _mean_hours(groups: Iterable[Mapping[str, Any]]) -> float:
    """The mean wait of the jobs in all the groups together."""
    counted = [(waits["jobs"] - waits["never_started"], waits["mean_s"] or 0) for waits in groups]
    return float(sum(jobs * mean_s for jobs, mean_s in counted) / max(sum(jobs for jobs, _ in counted), 1) / 3600)


def _of_tenant(name: str, statistic: str = "mean_s") -> Figure:
    return lambda run: run["wait_by_namespace"][name][statistic] / 3600


def _of_sizes(*sizes: str) -> Figure:
    return lambda run: _mean_hours(waits for size, waits in run["wait_by_size"].items() if size in sizes)


def _of_ranks(ranks: slice) -> Figure:
    """Tenants are ranked by their useful work, which no policy changes. The lightest is first."""

    def figure(run: Run) -> float:
        hours = run["gpu_hours_by_namespace"]
        ranked = sorted(hours, key=lambda name: hours[name]["useful"])
        return _mean_hours(run["wait_by_namespace"][name] for name in ranked[ranks])

    return figure


def part_of(run: Run, tenant: str) -> float:
    return float(run["gpu_hours_by_namespace"][tenant]["held"] / run["gpu_hours"]["held"])


def lost(run: Run) -> float:
    """The fraction of GPU time lost to work that is done again, and to pods that are starting or stopping."""
    return float(1 - run["gpu_hours"]["useful"] / run["gpu_hours"]["held"])


_ALL: Figures = {"Mean wait of all jobs, hours": lambda run: run["wait"]["mean_s"] / 3600}
_USE: Figures = {"GPU use while jobs wait, %": lambda run: 100 * (run["gpu_use_while_jobs_wait"] or 0)}
_LOST: Figures = {"GPU-hours lost, %": lambda run: 100 * lost(run)}
_EVICTED: Figures = {"Pods evicted": lambda run: run["evictions"], **_LOST}

FLOOD: Figures = {
    "Light tenant's mean wait, hours": _of_tenant("light"),
    "Light tenant's p90 wait, hours": _of_tenant("light", "p90_s"),
    "Heavy tenant's mean wait, hours": _of_tenant("heavy"),
    **_ALL,
    **_USE,
}
TIME_SHARING: Figures = {"First tenant's share of the GPU-hours, %": lambda run: 100 * part_of(run, "a"), **_EVICTED}
TENANTS: Figures = {
    "Mean wait, five lightest tenants, hours": _of_ranks(slice(5)),
    "Mean wait, heaviest tenant, hours": _of_ranks(slice(-1, None)),
    "Mean wait, 8 GPUs or more, hours": _of_sizes(*_WHOLE_NODES),
    **_ALL,
    **_USE,
}
TENANTS_WITH_EVICTION: Figures = {
    **TENANTS,
    "Mean time to finish, hours": lambda run: run["mean_completion_s"] / 3600,
    **_EVICTED,
}
MOVES: Figures = {
    "Mean wait, 8 GPUs or more, hours": _of_sizes(*_WHOLE_NODES),
    "Mean wait, smaller jobs, hours": _of_sizes("1 GPU", "2-4 GPUs"),
    **_USE,
    "Pods moved": lambda run: run["moves"]["pods"],
    "Longest wait of a moved pod, seconds": lambda run: run["moves"]["max_gap_s"] or 0,
    **_LOST,
}
