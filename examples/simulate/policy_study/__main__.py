"""Measures fairshare, minimum run times and defragment, and prints their tables in docs/studies.md.

    python examples/simulate/policy_study [--philly FOLDER] [--only TEXT] [--seeds N] [--days N]

With several seeds, each cell is their mean, followed by the lowest and highest value.
"""

import argparse
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from statistics import mean
from typing import NamedTuple

import figures
import philly
import workloads
from runner import Variant, simulate
from workloads import Workload

_A_DAY = "halfLifeMinutes: 240", "halfLifeMinutes: 1440"
ORDERS = [Variant("first come, first served", "binpack"), Variant("fairshare", "fairshare")]
SHIFTS = [
    Variant("no time sharing", "reclaim"),
    Variant("half-life 4h", "turns"),
    Variant("half-life 24h", "turns", edit=_A_DAY),
    Variant("half-life 24h, no checkpoints", "turns", save_every="0s", edit=_A_DAY),
]
MINIMUMS = [
    Variant("1h minimum, half-life 4h", "turns", min_run_time="1h"),
    Variant("4h minimum, half-life 4h", "turns", min_run_time="4h"),
    Variant("4h minimum, half-life 24h", "turns", min_run_time="4h", edit=_A_DAY),
    Variant("12h minimum, half-life 24h", "turns", min_run_time="12h", edit=_A_DAY),
]
QUEUES = [
    Variant("no time sharing", "reclaim"),
    Variant("no time sharing, 4h minimum run time", "reclaim", min_run_time="4h"),
    Variant("time sharing", "turns", edit=_A_DAY),
    Variant("time sharing, 4h minimum run time", "turns", min_run_time="4h", edit=_A_DAY),
]
PLACEMENTS = [
    Variant("spread", "spread"),
    Variant("defragment", "defragment"),
    Variant("defragment, no checkpoints", "defragment", save_every="0s"),
    Variant("binpack", "binpack"),
]


class Table(NamedTuple):
    """One table of results. Every variant is run on every workload, with the workload's index as the seed."""

    title: str
    workloads: Sequence[Workload | int]
    variants: Sequence[Variant]
    figures: figures.Figures
    weights: Mapping[str, int] = {"default": 1}
    options: Sequence[str] = ()


def generated_tables(seeds: range, days: float) -> Iterator[Table]:
    yield Table("One tenant floods the queue", [workloads.flood(seed, days) for seed in seeds], ORDERS, figures.FLOOD)
    rivals, stop = [workloads.rivals(seed, days) for seed in seeds], ["--stop-after", f"{round(days * 86_400)}s"]
    for title, variants in (("Time sharing", SHIFTS), ("Time sharing with a minimum run time", MINIMUMS)):
        for weight in (1, 3):
            yield Table(
                f"{title}, weights 1:{weight}", rivals, variants, figures.TIME_SHARING, {"a": 1, "b": weight}, stop
            )
    scattered = [workloads.scattered(seed, days) for seed in seeds]
    yield Table("Whole-node jobs among small jobs", scattered, PLACEMENTS, figures.MOVES)
    queues = dict.fromkeys(("production", "research", "batch"), 1)
    yield Table("Generated training jobs", [round(600 * days / 7)] * len(seeds), PLACEMENTS, figures.MOVES, queues)


def philly_tables(folder: Path, start: datetime, days: float) -> Iterator[Table]:
    pool, tick = philly.window(folder, start, days), ["--tick", "10s"]
    queued = pool._replace(jobs=[job._replace(queue=job.namespace) for job in pool.jobs])
    yield Table("Philly in one queue", [pool], ORDERS, figures.TENANTS, options=tick)
    yield Table(
        "Philly in eleven queues", [queued], QUEUES, figures.TENANTS_WITH_EVICTION, philly.weights(folder), tick
    )
    yield Table("Philly with pods spread across nodes", [pool], PLACEMENTS, figures.MOVES, options=tick)


def show(table: Table) -> None:
    columns = [
        [
            simulate(workload, variant, table.weights, [*table.options, "--seed", str(seed)])
            for seed, workload in enumerate(table.workloads)
        ]
        for variant in table.variants
    ]
    print(f"| {table.title} | {' | '.join(one.title for one in table.variants)} |\n{'|---' * (1 + len(columns))}|")
    for label, figure in table.figures.items():
        print(f"| {label} | {' | '.join(cell(list(map(figure, runs))) for runs in columns)} |")
    print(flush=True)


def cell(values: Sequence[float]) -> str:
    is_count = all(float(value).is_integer() for value in values)
    digits = 0 if is_count else 1 if mean(values) >= 3 else 2
    middle, least, most = (f"{value:,.{digits}f}" for value in (mean(values), min(values), max(values)))
    return middle if least == most else f"{middle} ({least} to {most})"


def main() -> None:
    parser = argparse.ArgumentParser("policy_study", description="Measure fairshare, minimum run times and defragment.")
    parser.add_argument("--philly", type=Path, metavar="FOLDER", help="the folder with philly.csv and philly_vc.csv")
    parser.add_argument("--start", type=datetime.fromisoformat, default="2017-11-01", help="start of the Philly window")
    parser.add_argument("--days", type=float, default=7)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", default="", metavar="TEXT", help="only the tables with this in their titles")
    given = parser.parse_args()
    tables = list(generated_tables(range(given.seeds), given.days))
    tables += philly_tables(given.philly, given.start, given.days) if given.philly else []
    for table in tables:
        if given.only in table.title:
            show(table)


if __name__ == "__main__":
    main()
