"""How a session's cost grows with ten times the nodes, pods, queues, shapes and gang size.

    python -m tests.benchmarks.scaling [CASE ...]

Each case changes one thing about a base workload. Times are CPU seconds of the first session, the fastest of two runs.
"""

import gc
import sys
import time
import tracemalloc
from typing import NamedTuple

from tephra_daemon.offline import OfflineRun
from tephra_events import Bind, Configure, Put
from tests.support import build
from tests.support.world import START_US


class Workload(NamedTuple):
    nodes: int = 1000
    pods: int = 1000
    queues: int = 10
    shapes: int = 10
    gang: int = 10

    def objects(self):
        yield from (build.node(f"n{i:05}", cpu=96, memory="768Gi", gpu=16) for i in range(self.nodes))
        yield from (build.queue(f"q{i}", weight=1 + i % 4) for i in range(self.queues))
        for i in range(self.pods // self.gang):
            request = {"cpu": f"{1000 + i % self.shapes}m", "memory": "8Gi", "gpu": 1}
            yield from build.job(f"j{i}", self.gang, queue=f"q{i % self.queues}", **request)


BASE = Workload()
CASES = {
    "nodes": BASE._replace(nodes=10_000),
    "pods": BASE._replace(pods=10_000),
    "queues": BASE._replace(queues=100),
    "shapes": BASE._replace(shapes=100),
    "gang": BASE._replace(gang=100),
    "own-shapes": BASE._replace(gang=1, shapes=1000),
}
CROWDED = Workload(nodes=5000, pods=3000, gang=1, shapes=3000)


def loaded(workload):
    run = OfflineRun()
    changes = [Put(source="bench", object=found) for found in workload.objects()]
    run.fold([Configure(source="bench", config=build.helm()), *changes], START_US)
    return run


def seconds(workload):
    run, started = loaded(workload), time.process_time()
    decisions = run.run_session(START_US).decisions
    took = time.process_time() - started
    assert sum(isinstance(decision, Bind) for decision in decisions) == workload.pods
    return took


def peak_megabytes(workload):
    run = loaded(workload)
    tracemalloc.start()
    run.run_session(START_US)
    return tracemalloc.get_traced_memory()[1] / 2**20


def main(names):
    gc.set_threshold(200_000, 20, 50)  # as the command does
    base = min(seconds(BASE) for _ in range(2))
    print(f"{'base':11} {base:6.3f} s         {BASE}", flush=True)
    for name, workload in CASES.items():
        if name in names or not names:
            took = min(seconds(workload) for _ in range(2))
            print(f"{name:11} {took:6.3f} s {took / base:5.1f}x  {workload}", flush=True)
    if "memory" in names or not names:
        print(f"{'memory':11} {peak_megabytes(CROWDED):6.0f} MiB at the session's peak, for {CROWDED}")


if __name__ == "__main__":
    main(sys.argv[1:])
