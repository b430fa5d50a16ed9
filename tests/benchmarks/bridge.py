"""Times the bridge against a real API server: `python -m tests.benchmarks.bridge`, after `sh scripts/find-kube.sh`.

500 nodes and 3,000 pods in gangs of 10 exist first. Redis, the daemon and the bridge then start together, and the time
runs until a watch has seen the last bind. Once that cluster is idle, one-pod jobs are made one at a time. If
VOLCANO_STACK is set, Volcano's scheduler is timed in the same way, in turns with Tephra.
Each run has a fresh control plane.
"""

import os
import queue
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from tephra_daemon.scheduler.config.parser import HELM_DEFAULT
from tests.kube.live.cluster import CRDS, Cluster, compile_sources, install_crds
from tests.kube.live.manifests import gang, manifest, node
from tests.kube.live.plane import ControlPlane
from tests.kube.volcano.programs import RealVolcano, why_absent
from tests.support.command import RedisServer, eventually

NODES, GANGS, GANG_SIZE, SINGLE_JOBS, ROUNDS = 500, 300, 10, 20, 3
REQUESTS = {"cpu": "100m", "memory": "128Mi"}


def watch_binds(cluster):
    """A queue of each pod's name and the time, as it is first seen bound."""
    binds = queue.Queue()

    def note(change, pod):
        if change == "ADDED":
            binds.put((pod["metadata"]["name"], time.perf_counter()))

    cluster.plane.watch(cluster.path("Pod", f"{cluster.namespace}/") + "?fieldSelector=spec.nodeName!=", note)
    return binds


def cpu_s(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def wait_until_quiet(plane):
    """Until statuses and Events are no longer being written."""

    def revision():
        return int(plane.call("GET", "/api/v1/nodes?limit=1")["metadata"]["resourceVersion"])

    def is_quiet():
        before = revision()
        time.sleep(2)
        return revision() - before < 5

    eventually(is_quiet)


def start_tephra(cluster, redis, config, cleanup):
    redis.start()
    cleanup.callback(redis.kill)
    processes = [cluster.start_daemon(config), cluster.start_bridge()]
    for process in processes:
        cleanup.callback(process.kill)
    return processes


def start_volcano(cluster, _redis, config, cleanup):
    volcano = RealVolcano(cluster.plane)
    cleanup.callback(volcano.stop)
    return [volcano.start_scheduler(config)]


def fill(cluster):
    """With no controller running, the queue is opened by hand."""
    cluster.create(manifest("Queue", "root", spec={"weight": 1}), manifest("Queue", "default", spec={"weight": 1}))
    cluster.patch("Queue", "default", {"status": {"state": "Open"}}, "status")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(cluster.create, (node(f"n{i}") for i in range(NODES))))
        list(pool.map(cluster.create, (gang(f"job-{i}", GANG_SIZE, requests=REQUESTS) for i in range(GANGS))))


def single_job_ms(cluster, binds, number):
    time.sleep(0.25)
    started = time.perf_counter()
    cluster.create(gang(f"single-{number}", 1, requests=REQUESTS))
    return 1000 * (binds.get(timeout=60)[1] - started)


def measure(name, start):
    """Returns the pods bound a second."""
    with tempfile.TemporaryDirectory() as folder, ControlPlane(Path(folder), "") as plane, ExitStack() as cleanup:
        if why_absent():
            install_crds(plane, "volcano" if CRDS["volcano"] else "ours")
        else:
            RealVolcano(plane).install_crds()
        plane.let_bridge_act(True)
        redis = RedisServer(Path(folder))
        cluster, pods = Cluster(plane, redis.url, Path(folder)), GANGS * GANG_SIZE
        fill(cluster)
        binds, config = watch_binds(cluster), cluster.config(HELM_DEFAULT)

        started = time.perf_counter()
        processes = start(cluster, redis, config, cleanup)
        times = [binds.get(timeout=120)[1] - started for _ in range(pods)]
        used_s = sum(map(cpu_s, processes))
        wait_until_quiet(plane)
        waits = [single_job_ms(cluster, binds, number) for number in range(SINGLE_JOBS)]
    print(
        f"{name}: first bind after {times[0]:.2f} s, last after {times[-1]:.2f} s: {pods / times[-1]:.0f} pods/s, "
        f"{used_s:.1f} s of CPU; a one-pod job: median {statistics.median(waits):.0f} ms, most {max(waits):.0f} ms",
        flush=True,
    )
    return pods / times[-1]


def main():
    compile_sources()
    schedulers = {"Tephra": start_tephra} | ({} if why_absent() else {"Volcano": start_volcano})
    rounds = [[measure(name, start) for name, start in schedulers.items()] for _ in range(ROUNDS)]
    if not why_absent():
        print("Tephra over Volcano, by round:", ", ".join(f"{ours / theirs:.2f}x" for ours, theirs in rounds))


if __name__ == "__main__":
    main()
