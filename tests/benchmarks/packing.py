"""How full a cluster of shared GPUs gets: `python -m tests.benchmarks.packing FOLDER [POLICY] [SEEDS] [--one-by-one]`.

It is the experiment of docs/studies.md. The folder holds the CSV files of cluster-trace-gpu-v2023.
"""

import csv
import gc
import sys
import time
from itertools import accumulate
from pathlib import Path
from random import Random
from statistics import mean

from tephra_daemon.offline import OfflineRun
from tephra_events import Bind, Configure, Constraints, Delete, Put, Requirement
from tests.support import build, cards
from tests.support.world import START_US

CARD, FIRST_SEED = 1000, 42
BASE = build.config("allocate", "priority gang", "predicates")
POLICIES = {
    "fragmentation": cards.shared(BASE, "fragmentation"),
    "binpack": cards.shared(BASE, VGPUEnable=True, SchedulePolicy="binpack", ScheduleWeight=1),
}


def read(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def node_of(row):
    size = {"cpu": f"{row['cpu_milli']}m", "memory": f"{row['memory_mib']}Mi", "pods": 1001}
    return cards.node(row["sn"], *[CARD] * int(row["gpu"]), shares=100, labels={"model": row["model"]}, **size)


def job_of(number, row):
    requests = {"cpu": int(row["cpu_milli"]), "memory": int(row["memory_mib"]) * 2**20}
    requests |= cards.limits(int(row["num_gpu"]), int(row["gpu_milli"])) if demand(row) else {}
    models = (Requirement(key="model", values=tuple(row["gpu_spec"].split("|"))),) if row["gpu_spec"] else ()
    return build.job(f"j{number:05}", 1, requests=requests, constraints=Constraints(node_selector=models))


def demand(row):
    return int(row["num_gpu"]) * int(row["gpu_milli"])


def drawn(rows, most, random):
    order = random.sample(rows, len(rows))
    total = sum(map(demand, order))
    while total + int((row := random.choice(rows))["gpu_milli"]) <= most:
        order.append(row)
        total += demand(row)
    return order


def placed(config, nodes, batches):
    """The jobs that were bound, and the CPU time of the sessions. A pod that finds no place is dropped."""
    run, bound, spent_s = OfflineRun(), set(), 0.0
    run.fold(
        [Configure(source="bench", config=config), *(Put(source="bench", object=node) for node in nodes)], START_US
    )
    for batch in batches:
        run.fold([Put(source="bench", object=found) for job in batch for found in job], START_US)
        began_s = time.process_time()
        while run.engine.next_session_us() is not None:
            bound.update(d.job for d in run.run_session(START_US).decisions if isinstance(d, Bind))
        spent_s += time.process_time() - began_s
        dropped = (found for job in batch if job[0].key not in bound for found in job)
        run.fold([Delete(source="bench", kind=found.kind, key=found.key) for found in dropped], START_US)
    return bound, spent_s


def one_run(config, nodes, rows, seed, one_by_one):
    capacity = CARD * sum(len(node.vgpu_cards) for node in nodes)
    order = drawn(rows, 1.3 * capacity, Random(seed))
    jobs = [job_of(number, row) for number, row in enumerate(order)]
    bound, spent_s = placed(config, nodes, [[job] for job in jobs] if one_by_one else [jobs])
    allocated = accumulate(demand(row) * (job[0].key in bound) for row, job in zip(order, jobs, strict=True))
    steps = [
        (round(100 * a / capacity), 100 * b / capacity)
        for a, b in zip(accumulate(map(demand, order)), allocated, strict=True)
    ]
    return *(mean(percent for asked, percent in steps if asked == mark) for mark in (100, 130)), spent_s


def main(folder, policy="fragmentation", seeds="10", *, one_by_one):
    gc.set_threshold(200_000, 20, 50)  # as the command does
    nodes = [node_of(row) for row in read(Path(folder, "openb_node_list_all_node.csv")) if int(row["gpu"])]
    for name in ("default", "gpuspec33"):
        rows = read(Path(folder, f"openb_pod_list_{name}.csv"))
        runs = [one_run(POLICIES[policy], nodes, rows, FIRST_SEED + i, one_by_one) for i in range(int(seeds))]
        print(
            "{}: {:.2f} / {:.2f} percent allocated, in {:.1f} s".format(name, *map(mean, zip(*runs, strict=True))),
            flush=True,
        )


if __name__ == "__main__":
    main(*(word for word in sys.argv[1:] if word != "--one-by-one"), one_by_one="--one-by-one" in sys.argv)
