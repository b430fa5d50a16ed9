"""Pods with DRA claims on 1,000 nodes of 8 GPUs: `python -m tests.benchmarks.claims [NAME ...]`.

Each line gives the CPU time of applying the objects, and of all sessions until nothing more is decided.
"""

import gc
import sys
import time

from msgspec.structs import replace

from tephra_daemon.offline import OfflineRun
from tephra_events import Bind, Configure, Evict, PodClaim, Put
from tests.support import build, dra
from tests.support.world import START_US, of_type

NODES, GPUS, GANG = 1000, 8, 8
LARGE = f"device.capacity['{dra.DRIVER}'].memory.compareTo(quantity('32Gi')) >= 0"
ONE_GPU = dra.option(selectors=(LARGE,))


def cluster():
    yield from (dra.GPU_CLASS, build.priority_class(1), build.priority_class(9))
    for n in range(NODES):
        devices = [dra.device(f"g{i}", "A100", memory=40, root=i // 4) for i in range(GPUS)]
        unique = [replace(one, attributes=one.attributes | {"uuid": f"GPU-{n}-{one.name}"}) for one in devices]
        yield from dra.node(f"n{n:04}", *unique, cpu=64, memory="512Gi")


def gang(name, size, *requests, running_on="", match="", priority=1):
    """Each pod owns a claim, as Kubernetes' controller makes them from a template."""
    group, *pods = build.job(name, size, cpu=4, memory="32Gi", priority=priority, on=running_on)
    yield group
    for index, pod in enumerate(pods):
        claim = replace(dra.claim(f"{pod.name}-gpu", *requests, match=match), owner_uid=pod.key)
        yield dra.allocated(claim, running_on, f"g{index}", reserved_for=[pod.key]) if running_on else claim
        yield replace(pod, uid=pod.key, resource_claims=(PodClaim(name="gpu", claim=claim.name, template=name),))


def gangs(count, size, *requests, **rest):
    return (one for i in range(count) for one in gang(f"j{i}", size, *requests, **rest))


def sharing_gangs():
    for i in range(NODES):
        yield dra.claim(f"j{i}", dra.option(count=GPUS))
        yield from build.job(f"j{i}", GANG, cpu=4, **dra.naming(f"j{i}"))


def preemption():
    yield from (one for n in range(NODES) for one in gang(f"old{n}", GPUS, ONE_GPU, running_on=f"n{n:04}"))
    yield from gangs(100, GANG, ONE_GPU, priority=9)


def backlog():
    yield from (one for n in range(NODES) for one in gang(f"old{n}", GPUS, ONE_GPU, running_on=f"n{n:04}"))
    yield from gangs(3000, 2, ONE_GPU)


CASES = {
    "gangs": lambda: gangs(NODES, GANG, ONE_GPU),
    "single-pods": lambda: gangs(NODES * GPUS, 1, ONE_GPU),
    "match-attribute": lambda: gangs(NODES // 2, GANG, dra.option(count=2), match="root"),
    "first-available": lambda: gangs(NODES, GANG, [dra.option("H100"), ONE_GPU]),
    "shared-claims": sharing_gangs,
    "preemption": preemption,
    "backlog": backlog,
}


def measure(name):
    config = build.helm("enqueue, allocate, backfill, preempt, reclaim")
    changes = [Configure(source="bench", config=config)]
    changes += [Put(source="bench", object=one) for one in (*cluster(), *CASES[name]())]
    run, decisions, started = OfflineRun(), [], time.process_time()
    assert run.fold(changes, START_US) == []
    applied = time.process_time()
    while not decisions or run.engine.position.progressed:
        outcome = run.run_session(START_US)
        assert outcome.faults == []
        decisions += outcome.decisions
    counts = f"{len(of_type(decisions, Bind))} binds, {len(of_type(decisions, Evict))} evictions"
    print(f"{name:16} apply {applied - started:5.2f} s  sessions {time.process_time() - applied:5.2f} s  {counts}")


if __name__ == "__main__":
    gc.disable()
    for case in sys.argv[1:] or CASES:
        measure(case)
        gc.collect()
