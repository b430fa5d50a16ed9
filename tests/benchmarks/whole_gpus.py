"""Node scores over whole contended histories of whole-GPU gangs: `python -m tests.benchmarks.whole_gpus [SEEDS]`.

Each run is `tephra simulate --generate 500 --load 1.5 --seed N` with Helm's tiers, and three queues of weights 13, 13
and 6. A cell is the mean over the seeds, and then the mean difference from `binpack` on the same seed, with its
standard error. Time is virtual, so no machine changes the figures.
"""

import statistics
import sys

from tephra_daemon.scheduler.config.parser import parse_config
from tephra_replay.simulate import generator, scaling
from tephra_replay.simulate.results import Run, summarize
from tephra_replay.simulate.simulation import Simulation
from tephra_replay.simulate.workload import GPU, Conditions
from tests.support import build

JOBS, LOAD, SEEDS = 500, 1.5, 10
QUEUES = [build.queue(name, weight=weight) for name, weight in (("production", 13), ("research", 13), ("batch", 6))]
ACTIONS = {"no evictions": "enqueue, allocate, backfill", "evictions": "enqueue, allocate, backfill, preempt, reclaim"}
SCORES = {
    "binpack": [{"name": "binpack", "arguments": {"binpack.resources": GPU, f"binpack.resources.{GPU}": 10}}],
    "Helm's scores": [{"name": "nodeorder"}, {"name": "binpack"}],
    "fragmentation": [{"name": "fragmentation"}],
}
WHOLE_NODES = "5-8 GPUs", "9-32 GPUs", "over 32 GPUs"
"""All generated jobs of these sizes have pods of 8 GPUs, and no others do."""


def simulate(actions: str, score: str, seed: int) -> Run:
    config = build.helm(actions)
    config["tiers"][1]["plugins"][-2:] = SCORES[score]
    workload = scaling.with_load(generator.generate(JOBS, generator.default_nodes(), seed), LOAD)
    simulation = Simulation(scaling.with_objects(workload, (), QUEUES), parse_config(config), Conditions(seed=seed))
    run = summarize(score, simulation, simulation.run())
    assert (run.jobs_finished, simulation.faults) == (JOBS, []), f"{score}, seed {seed}"
    return run


def figures(run: Run) -> dict[str, float]:
    whole = [run.wait_by_size[size] for size in WHOLE_NODES]
    return {
        "GPU use while jobs wait, %": 100 * run.gpu_use_while_jobs_wait,
        "Mean wait, min": run.wait.mean_s / 60,
        "Wait of whole-node jobs, min": statistics.fmean([w.mean_s for w in whole], [w.jobs for w in whole]) / 60,
        "Work lost, % of useful": 100 * run.gpu_hours.lost_to_evictions / run.gpu_hours.useful,
    }


def cell(values: list[float], baseline: list[float]) -> str:
    gaps = [value - base for value, base in zip(values, baseline, strict=True)]
    error = statistics.stdev(gaps) / len(gaps) ** 0.5
    return f"{statistics.mean(values):.1f}" + f" ({statistics.mean(gaps):+.1f} ± {error:.1f})" * any(gaps)


def main(seeds: int) -> None:
    for title, actions in ACTIONS.items():
        found = {score: [figures(simulate(actions, score, seed + 1)) for seed in range(seeds)] for score in SCORES}
        names = list(found["binpack"][0])
        print(f"\n| With {title} | {' | '.join(names)} |\n{'|---' * (1 + len(names))}|")
        for score, runs in found.items():
            cells = (cell([run[name] for run in runs], [run[name] for run in found["binpack"]]) for name in names)
            print(f"| {score} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(max(int(sys.argv[1]), 2) if sys.argv[1:] else SEEDS)
