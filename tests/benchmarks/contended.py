"""A full cluster with a backlog, with preempt and reclaim on: `python -m tests.benchmarks.contended [NAME ...]`.

`sessions` times each workload until nothing more is decided, and `growth` does so with ten times the backlog, the
nodes, the preemptors and the gang's size. `latency` times a small job on a real daemon while other jobs end. A
name that ends in + has fairshare, defragment and minimum run times on.
"""

import gc
import statistics
import sys
import time
from contextlib import ExitStack

from tephra_daemon.offline import OfflineRun
from tephra_events import Configure, Delete, Reserve, decode_decision
from tests.benchmarks.rig import Rig, puts
from tests.benchmarks.workloads import BACKLOG, CAPACITY, EVICTING, GANG, RECLAIM
from tests.support import build
from tests.support.world import START_US

SESSIONS = {"backlog": BACKLOG, "capacity": CAPACITY, "reclaim": RECLAIM, "gang": GANG}
SESSIONS |= {f"{name}+": workload._replace(policies=True) for name, workload in SESSIONS.items()}
FEW_PREEMPTORS = RECLAIM._replace(nodes=2000, preemptors=100)
GROWTH = {
    "backlog": (BACKLOG, BACKLOG._replace(waiting=30_000)),
    "nodes": (RECLAIM, RECLAIM._replace(nodes=10_000)),
    "preemptors": (FEW_PREEMPTORS, FEW_PREEMPTORS._replace(preemptors=1000)),
    "gang size": (GANG._replace(gang=400), GANG),
}
LATENCY = {
    "proportion": BACKLOG,
    "capacity": CAPACITY,
    "reserve": CAPACITY._replace(actions=f"{EVICTING}, reserve"),
    "proportion+": SESSIONS["backlog+"],
    "not admitted": BACKLOG._replace(podless=True),
    "30,000 jobs": BACKLOG._replace(waiting=30_000),
}


def until_quiet(workload):
    """The CPU seconds of each session, and the pods for which capacity was reserved."""
    run, seconds, reserved = OfflineRun(), [], 0
    run.fold([Configure(source="bench", config=workload.config()), *puts(workload.objects())], START_US)
    gc.collect()
    gc.freeze()
    while not seconds or run.engine.position.progressed:
        started = time.process_time()
        outcome = run.run_session(START_US)
        seconds.append(time.process_time() - started)
        assert not outcome.faults
        reserved += sum(isinstance(decision, Reserve) for decision in outcome.decisions)
    gc.unfreeze()
    return seconds, reserved


def sessions():
    for name, workload in SESSIONS.items():
        seconds, reserved = until_quiet(workload)
        print(f"{name:12} {sum(seconds):5.2f} s, {reserved} reserved; longest of {len(seconds)}: {max(seconds):.2f} s")


def growth():
    for name, pair in GROWTH.items():
        (small, few), (large, many) = map(until_quiet, pair)
        print(f"{name:12} {sum(small):5.2f} s, then {sum(large) / sum(small):4.1f}x that; {few} to {many} reserved")


def wait_for_bind(rig, read, pod):
    """Returns the last id read. Meanwhile evicted pods go at once."""
    while True:
        page = rig.log.read("decisions", read, wait_ms=1000)
        read = page[-1].id if page else read
        moves = [decode_decision(entry) for entry in page if entry.type in (b"Bind", b"Evict")]
        rig.send(Delete(source="bench", kind="Pod", key=move.pod) for move in moves if hasattr(move, "cause"))
        if any(move.pod == pod for move in moves):
            return read


def latency(probes=200, every_s=0.1):
    for name, workload in LATENCY.items():
        with ExitStack() as stack:
            rig, objects, read, took = Rig(stack), list(workload.objects()), "0-0", []
            ending = [found for found in objects if found.kind == "Pod" and found.node and found.name.endswith("-0")]
            rig.send([Configure(source="bench", config=workload.config()), *puts([*objects, build.queue("small")])])
            rig.start()
            for number in range(probes + 1):
                pod, began = build.pod(f"small{number}", "", queue="small", cpu="100m"), time.perf_counter()
                rig.send(puts([pod]))
                read = wait_for_bind(rig, read, pod.key)
                took.append(1000 * (time.perf_counter() - began))
                job = ending.pop().group
                gone = [pod, *(found for found in objects if job in (found.name, getattr(found, "group", None)))]
                rig.send(Delete(source="bench", kind=found.kind, key=found.key) for found in gone)
                time.sleep(every_s)
            cuts = statistics.quantiles(took[1:], n=100)
            print(f"{name:12} first {took[0] / 1000:.1f} s, then median {cuts[49]:.0f} ms and p99 {cuts[98]:.0f} ms")


if __name__ == "__main__":
    gc.set_threshold(200_000, 20, 50)  # as the command does
    sys.stdout.reconfigure(line_buffering=True)
    for benchmark in (sessions, growth, latency):
        if benchmark.__name__ in sys.argv[1:] or not sys.argv[1:]:
            print(f"\n{benchmark.__name__}")
            benchmark()
