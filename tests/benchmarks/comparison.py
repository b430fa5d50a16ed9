"""Times Tephra and Volcano on the same manifests: `python -m tests.benchmarks.comparison [NAME ...]`.

Volcano is timed only if VOLCANO_STACK is set. docs/performance.md has the method.
"""

import json
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

from tephra_events.manifests.writers.objects import to_manifest
from tests.benchmarks import workloads
from tests.kube.live.plane import KINDS, ControlPlane
from tests.kube.volcano.programs import RealVolcano, why_absent
from tests.support import build
from tests.support.command import BIN, eventually, free_port, metrics

RUNS = 3
CONFIG = "config/scheduler.json"  # Volcano loads it again whenever any file in its folder changes
# With proportion in the second tier, Volcano's reclaim would not ask it for victims.
RECLAIMING = build.config("enqueue, allocate, reclaim", "priority gang conformance proportion", "predicates nodeorder")
PREEMPTING = build.config("enqueue, allocate, preempt", "priority gang conformance", "predicates proportion nodeorder")
IN_RACKS = build.helm(queues="proportion network-topology-aware")
WORKLOADS = {
    "backlog": (workloads.BACKLOG.config(), workloads.BACKLOG.objects),
    "backlog-capacity": (workloads.CAPACITY.config(), workloads.CAPACITY.objects),
    "many-reclaims": (workloads.RECLAIM.config(), workloads.RECLAIM.objects),
    "huge-gang": (workloads.GANG.config(), workloads.GANG.objects),
    "urgent-gangs": (PREEMPTING, workloads.urgent_gangs),
    "reclaiming-gang": (RECLAIMING, workloads.reclaiming_gang),
    "large-gangs": (build.helm(), workloads.large_gangs),
    "small-jobs": (build.helm(), workloads.small_jobs),
    "spread-gangs": (build.helm(), workloads.spread_gangs),
    "rack-gangs": (IN_RACKS, workloads.rack_gangs),
}


def manifest_of(found):
    """With what an API server requires, and what would let Volcano's scheduler take the pod."""
    manifest = to_manifest(found)
    if found.kind == "Pod":
        manifest["spec"]["schedulerName"] = "volcano"
        for container in manifest["spec"]["containers"]:
            container["image"] = "main"
            container["resources"]["limits"] = container["resources"]["requests"]
    elif found.kind == "Queue":
        manifest["status"] = {"state": "Open"}
    return manifest


def time_tephra(folder):
    """The seconds of all sessions and of the whole command, and the count of each type of decision."""
    words = ["schedule", "cluster.json", "--config", CONFIG, "--timings", "timings.json", "-o", "json"]
    began = time.perf_counter()
    printed = subprocess.check_output([BIN / "tephra", *words], cwd=folder)
    whole_s, sessions_s = time.perf_counter() - began, json.loads((folder / "timings.json").read_text())["session_s"]
    return sum(sessions_s), whole_s, Counter(json.loads(line)["type"] for line in printed.splitlines())


def create(plane, manifest):
    kind, metadata = KINDS[manifest["kind"]], manifest["metadata"]
    namespace = f"{metadata['namespace']}/" if kind.namespaced else ""
    plane.call("POST", kind.path(namespace), manifest)
    # The server ignores the status of these when it creates them.
    if kind.name == "Queue" or (kind.name == "Pod" and "nodeName" in manifest["spec"]):
        plane.call("PATCH", kind.path(namespace + metadata["name"], "status"), {"status": manifest["status"]})


def volcanos_actions_s(scheduler, port, last_action):
    """Waits for the first session's last action to end, and adds up the times that Volcano reports for the actions."""
    series = "volcano_action_scheduling_latency_milliseconds_sum"
    while scheduler.poll() is None:
        time.sleep(1)
        with suppress(OSError):  # it is not listening yet
            if f'{series}{{action="{last_action}"}}' in (found := metrics(port)):
                return sum(value for name, value in found.items() if name.startswith(series)) / 1000
    raise RuntimeError("Volcano's scheduler has stopped")


def volcanos_pods(scheduler, log):
    """How many pods have each status in its cache, which it writes to its log on SIGUSR2."""
    scheduler.send_signal(signal.SIGUSR2)
    eventually(lambda: "scheduler memory stat" in log.read_text())  # the dump's last line
    return Counter(re.findall(r", status (\w+), pri ", log.read_text().partition("Dump of jobs info")[2]))


def time_volcano(folder, config, manifests):
    with ControlPlane(folder, "") as plane, ExitStack() as cleanup, ThreadPoolExecutor(8) as pool:
        volcano, port = RealVolcano(plane), free_port()
        cleanup.callback(volcano.stop)
        volcano.install_crds()
        plane.call("POST", KINDS["Namespace"].path(), {"metadata": {"name": "ns"}})
        for kind in dict.fromkeys(manifest["kind"] for manifest in manifests):
            list(pool.map(lambda manifest: create(plane, manifest), (m for m in manifests if m["kind"] == kind)))
        for name in ("root", "default"):
            create(plane, manifest_of(build.queue(name)))
        # One session, whose binds and evictions wait in the rate limiter, so that the API server leaves it the cores.
        flags = f"--schedule-period=1h --kube-api-qps=1 --kube-api-burst=100 --listen-address=127.0.0.1:{port}"
        scheduler = volcano.start_scheduler(folder / CONFIG, flags, "--enable-metrics=true --cache-dumper=true")
        seconds = volcanos_actions_s(scheduler, port, config["actions"].split(", ")[-1])
        return seconds, volcanos_pods(scheduler, folder / "volcano-scheduler.log")


def compare(name, folder):
    config, objects = WORKLOADS[name]
    config, manifests = {key: config[key] for key in ("actions", "tiers")}, list(map(manifest_of, objects()))
    (folder / CONFIG).parent.mkdir()
    (folder / CONFIG).write_text(json.dumps(config))
    (folder / "cluster.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": manifests}))
    sessions_s, whole_s, made = min((time_tephra(folder) for _ in range(RUNS)), key=lambda run: run[0])
    counts = ", ".join(f"{made[kind]} {kind}" for kind in ("Bind", "Reserve", "Evict"))
    line = f"{name:17} Tephra {sessions_s:.2f} s (whole command {whole_s:.1f} s; {counts})"
    if why_absent():
        return line
    theirs_s, pods = time_volcano(folder, config, manifests)
    counts = f"{pods['Binding'] + pods['Bound']} bound, {pods['Releasing']} evicted"
    return f"{line}; Volcano {theirs_s:.1f} s ({counts}), {theirs_s / sessions_s:.1f} times as long"


if __name__ == "__main__":
    for chosen in sys.argv[1:] or WORKLOADS:
        with tempfile.TemporaryDirectory() as scratch:
            print(compare(chosen, Path(scratch)), flush=True)
