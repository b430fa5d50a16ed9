"""What makes sessions slow on the busy cluster: `python -m tests.benchmarks.hard_cases [NAME ...]`.

Each line gives the CPU time of the first session, and the median of later ones. Each of those follows one small change,
which is a new gang of 8 unless the case says otherwise.
"""

import gc
import statistics
import sys
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

from tephra_daemon.offline import OfflineRun
from tephra_events import Configure, Delete, Put, Service
from tephra_events.model.objects import PodDisruptionBudget
from tests.benchmarks.rig import puts
from tests.benchmarks.workloads import MACHINES, QUEUES, gang, machines, running_jobs
from tests.support import build
from tests.support.world import START_US

NODES = 5000
EVICTING = "enqueue, allocate, preempt, reclaim, backfill"


def new_gang(turn):
    return puts(gang(f"new{turn}"))


class Case(NamedTuple):
    objects: Callable[[], Iterable]
    config: dict = build.helm()
    change: Callable[[int], Iterable] = new_gang


def jobs(count, size, terms):
    for i in range(count):
        yield from build.job(f"w{i}", size, **{"queue": f"q{i % QUEUES}"} | terms(i))


def stuck(count=500, terms=lambda _: {}):
    return jobs(count, 2, lambda i: {"cpu": 101 + i % 20, "memory": "16Gi", "gpu": 1} | terms(i))


def backlog():
    """Every GPU is taken."""
    for i in range(NODES):
        if gpus := MACHINES[i % len(MACHINES)][2]:
            yield from build.job(f"g{i}", gpus, minimum=1, on=f"n{i:05}", queue=f"q{i % QUEUES}", cpu=1, gpu=1)
    yield from jobs(3000, 2, lambda i: {"cpu": 4 + i % 20, "memory": "16Gi", "gpu": 1 + i % 2})


def gpus_come_free(turn):
    return (Delete(source="bench", kind="Pod", key=f"ns/g{5 * turn}-w-{i}") for i in range(8))


def node_changes(turn):
    node = build.node("n00004", cpu=32, memory="256Gi", labels={"turn": str(turn)})
    return [Put(source="bench", object=node), *new_gang(turn)]


def budgets():
    """No running pod may go, and an urgent job would need some to."""
    for i in range(28 * NODES // 10):
        yield PodDisruptionBudget(name=f"r{i}", namespace="ns", selector=build.selector(job=f"r{i}"))
    yield build.priority_class(9)
    yield from stuck(1, lambda _: {"priority": 9})


def services():
    """Their selectors share the first label."""
    for i in range(2000):
        labels = {"component": "server", "instance": f"i{i}"}
        yield Service(name=f"s{i}", namespace="ns", selector=build.selector(**labels))
        yield from build.job(f"s{i}", 5, on=f"n{i:05}", queue="q1", cpu="100m", labels=labels)
    yield from jobs(100, 4, lambda i: {"cpu": 1, "labels": {"component": "server", "instance": f"i{i}"}})


def tree():
    yield from (build.queue(f"d{i}", deserved=build.amounts(cpu=4000)) for i in range(50))
    yield from (build.queue(f"x{i}", parent=f"d{i // 20}", deserved=build.amounts(cpu=200)) for i in range(1000))
    yield from jobs(2000, 1, lambda i: {"queue": f"x{i % 1000}", "cpu": 1})


def with_plugin(config, **entry):
    return config | {"tiers": [*config["tiers"], {"plugins": [entry]}]}


CASES = {
    "stuck": Case(stuck),
    "node-changes": Case(stuck, change=node_changes),
    "shapes": Case(lambda: stuck(3000, lambda i: {"memory": f"{16000 + i}Mi"})),
    "anti-affinity": Case(lambda: stuck(500, lambda i: {"constraints": build.apart(f"w{i}")})),
    "not-admitted": Case(lambda: stuck(3000, lambda _: {"min_resources": build.amounts(cpu=220, gpu=2)})),
    "evicting": Case(stuck, build.helm(EVICTING)),
    "budgets": Case(budgets, with_plugin(build.helm(EVICTING), name="pdb")),
    "backlog": Case(backlog, change=gpus_come_free),
    "backlog-reserve": Case(backlog, build.helm("enqueue, allocate, reserve, backfill"), gpus_come_free),
    "services": Case(services),
    "tree": Case(tree, with_plugin(build.helm(queues=""), name="capacity", enableHierarchy=True)),
}


def timed_session(run, changes, turn):
    now_us = START_US + turn * 20 * 60_000_000
    assert not run.fold(changes, now_us)
    started = time.process_time()
    assert not run.run_session(now_us).faults
    return time.process_time() - started


def measure(case):
    run, objects = OfflineRun(), (*machines(NODES), *running_jobs(NODES, 28 * NODES), *case.objects())
    first = timed_session(run, [Configure(source="bench", config=case.config), *puts(objects)], 0)
    return first, statistics.median(timed_session(run, case.change(turn), 1) for turn in range(7))


if __name__ == "__main__":
    gc.disable()  # the daemon too keeps the collector away from the cluster
    for name in sys.argv[1:] or CASES:
        first_s, later_s = measure(CASES[name])
        print(f"{name:16} first {first_s:5.2f} s, later {later_s * 1000:5.0f} ms", flush=True)
        gc.collect()
