"""Times the bridge against a real API server: `python -m tests.benchmarks.bridge`, after `sh scripts/find-kube.sh`.

500 nodes and 3,000 pods in gangs of 10 exist first. Redis, the daemon and the bridge then start together, and the time
runs until a watch has seen the last bind. Once that cluster is idle, one-pod jobs are made one at a time.
"""

import os
import queue
import statistics
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import msgspec
import urllib3

from tests.kube.live.cluster import CRDS, Cluster, compile_sources, install_crds
from tests.kube.live.manifests import gang, node
from tests.kube.live.plane import MANIFESTS, ControlPlane
from tests.support.command import RedisServer, eventually

NODES, GANGS, GANG_SIZE, SINGLE_JOBS = 500, 300, 10, 40
REQUESTS = {"cpu": "100m", "memory": "128Mi"}


def watch_binds(cluster, binds):
    """Puts each pod's name and the time on the queue, when it is first seen bound."""
    plane, seen = cluster.plane, set()
    headers = {"Authorization": f"Bearer {plane.admin_token}"}
    path = cluster.path("Pod", f"{cluster.namespace}/") + "?fieldSelector=spec.nodeName!="
    version = plane.call("GET", path)["metadata"]["resourceVersion"]

    def follow(version):
        with suppress(urllib3.exceptions.HTTPError):  # the end of the run
            while True:
                url = f"{plane.url}{path}&watch=true&resourceVersion={version}"
                rest = b""
                for chunk in plane.http.request("GET", url, headers=headers, preload_content=False).read_chunked():
                    *lines, rest = (rest + chunk).split(b"\n")
                    for metadata in (msgspec.json.decode(line)["object"]["metadata"] for line in lines):
                        version = metadata["resourceVersion"]
                        if metadata["name"] not in seen:
                            seen.add(metadata["name"])
                            binds.put((metadata["name"], time.perf_counter()))

    threading.Thread(target=follow, args=(version,), daemon=True).start()


def cpu_s(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def wait_until_idle(bridge):
    def is_idle():
        before = cpu_s(bridge)
        time.sleep(2)
        return cpu_s(bridge) - before < 0.05

    eventually(is_idle)


def measure(cluster, redis):
    binds, pods = queue.Queue(), GANGS * GANG_SIZE
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(cluster.create, (node(f"n{i}") for i in range(NODES))))
        list(pool.map(cluster.create, (gang(f"job-{i}", GANG_SIZE, requests=REQUESTS) for i in range(GANGS))))
    watch_binds(cluster, binds)

    started = time.perf_counter()
    redis.start()
    daemon, bridge = cluster.start_daemon(MANIFESTS / "trial/scheduler.yaml"), cluster.start_bridge()
    times = [binds.get(timeout=120)[1] - started for _ in range(pods)]
    print(
        f"{pods} pods: first bind after {times[0]:.2f} s, last after {times[-1]:.2f} s: {pods / times[-1]:.0f} pods/s"
    )
    print(f"CPU by then: bridge {cpu_s(bridge):.1f} s, daemon {cpu_s(daemon):.1f} s")

    wait_until_idle(bridge)
    waits = []
    for number in range(SINGLE_JOBS):
        started = time.perf_counter()
        cluster.create(gang(f"single-{number}", 1, requests=REQUESTS))
        waits.append(1000 * (binds.get(timeout=60)[1] - started))
        time.sleep(0.25)
    median = statistics.median(waits)
    print(f"one-pod job, from creating its group to its bind: median {median:.0f} ms, most {max(waits):.0f} ms")


def main():
    compile_sources()
    with tempfile.TemporaryDirectory() as name, ControlPlane(Path(name), controllers="") as plane:
        install_crds(plane, "volcano" if CRDS["volcano"] else "ours")
        plane.let_bridge_act(True)
        redis = RedisServer(Path(name))
        cluster = Cluster(plane, redis.url, Path(name))
        try:
            measure(cluster, redis)
        finally:
            for process in cluster.processes:
                process.kill()
                process.wait()
            if hasattr(redis, "process"):
                redis.kill()


if __name__ == "__main__":
    main()
