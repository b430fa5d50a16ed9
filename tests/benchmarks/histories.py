"""Whole simulated histories of an overloaded cluster: `python -m tests.benchmarks.histories [SEEDS]`.

Each run is `tephra simulate --generate 500 --load 1.5 --seed N` with Helm's tiers, and three queues that deserve 13, 13
and 6 parts of the cluster. A cell is the mean over the seeds, with its standard error. Time is virtual, so no machine
changes the figures.
"""

import statistics
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from tephra_daemon.scheduler.config.parser import parse_config
from tephra_replay.simulate import generator, scaling
from tephra_replay.simulate.results import summarize
from tephra_replay.simulate.simulation import Simulation
from tephra_replay.simulate.workload import GPU, Conditions
from tests.benchmarks.workloads import EVICTING
from tests.support import build

JOBS, LOAD, SEEDS = 500, 1.5, 10
PARTS = {"production": 13, "research": 13, "batch": 6}
QUEUES = [build.queue(name, weight=part, deserved={GPU: 8 * part}) for name, part in PARTS.items()]
ACTIONS = {"None": "enqueue, allocate, backfill", "On": EVICTING, "On, with `reserve`": f"{EVICTING}, reserve"}
SCORES = {
    "Volcano's defaults": [{"name": "nodeorder"}, {"name": "binpack"}],
    "`binpack`": [{"name": "binpack", "arguments": {"binpack.resources": GPU, f"binpack.resources.{GPU}": 10}}],
    "`fragmentation`": [{"name": "fragmentation"}],
}
ROWS = [
    *((evictions, "proportion", score) for evictions in ("None", "On") for score in SCORES),
    *((evictions, "capacity", "`binpack`") for evictions in ("On", "On, with `reserve`")),
]
WHOLE_NODES = "5-8 GPUs", "9-32 GPUs", "over 32 GPUs"
"""All generated jobs of these sizes have pods of 8 GPUs, and no others do."""


def figures(evictions, queues, score, seed):
    config = build.helm(ACTIONS[evictions], queues)
    config["tiers"][1]["plugins"][-2:] = SCORES[score]
    workload = scaling.with_load(generator.generate(JOBS, generator.default_nodes(), seed), LOAD)
    simulation = Simulation(scaling.with_objects(workload, (), QUEUES), parse_config(config), Conditions(seed=seed))
    run = summarize(score, simulation, simulation.run())
    assert (run.jobs_finished, simulation.faults) == (JOBS, []), f"{evictions}, {queues}, {score}, seed {seed}"
    whole = [run.wait_by_size[size] for size in WHOLE_NODES]
    return {
        "GPU use, %": 100 * run.gpu_use_while_jobs_wait,
        "Work lost, %": 100 * run.gpu_hours.lost_to_evictions / run.gpu_hours.useful,
        "Fairness, %": 100 * run.fairness,
        "Mean wait, min": run.wait.mean_s / 60,
        "Whole-node wait, min": statistics.fmean([w.mean_s for w in whole], [w.jobs for w in whole]) / 60,
    }


def cell(values):
    error = statistics.stdev(values) / len(values) ** 0.5
    return f"{statistics.mean(values):.1f} ± {error:.1f}" if any(values) else "0"


def main(seeds):
    with ProcessPoolExecutor() as pool:
        for row in ROWS:
            runs = list(pool.map(partial(figures, *row), range(1, seeds + 1)))
            if row is ROWS[0]:
                print(f"| Evictions | Queue plugin | Node scores | {' | '.join(runs[0])} |\n{'|---' * 8}|")
            cells = (cell([run[name] for run in runs]) for name in runs[0])
            print(f"| {row[0]} | `{row[1]}` | {row[2]} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(max(int(sys.argv[1]), 2) if sys.argv[1:] else SEEDS)
