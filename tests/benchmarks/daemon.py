"""The daemon on a real Redis: `python -m tests.benchmarks.daemon [NAME...]`. It needs Linux's /proc."""

import re
import signal
import statistics
import subprocess
import sys
import time
from collections import deque
from contextlib import ExitStack
from functools import partial
from itertools import count

from msgspec.structs import replace

from tephra_events import Delete, decode_decision
from tephra_events.redis_log.streams import time_of_id
from tests.benchmarks.rig import MIB, Rig, puts, resident_mib
from tests.benchmarks.workloads import busy, gang, gpu_nodes, running_jobs
from tests.support import build
from tests.support.command import BIN, free_port
from tests.support.processes import cpu_s

clock = time.perf_counter


class Kubelets:
    """Reports bound pods as running, and later deletes their jobs."""

    def __init__(self, rig):
        self._rig, self._read = rig, rig.log.last_id("decisions")
        self._pods, self._groups, self._running = {}, {}, deque()

    @property
    def waiting(self):
        return len(self._pods)

    def submit(self, objects):
        for found in objects:
            (self._pods if found.kind == "Pod" else self._groups)[found.key] = found
        self._rig.send(puts(objects))

    def read_binds(self, wait_ms):
        page = self._rig.log.read("decisions", self._read, wait_ms=wait_ms)
        self._read = page[-1].id if page else self._read
        binds = [decode_decision(entry) for entry in page if entry.type == b"Bind"]
        return [
            replace(self._pods.pop(bind.pod), node=bind.node, phase="Running")
            for bind in binds
            if bind.pod in self._pods
        ]

    def report(self, started, keep):
        """Returns the number of changes sent."""
        self._running += started
        ended = [self._running.popleft() for _ in range(len(self._running) - keep)]
        groups = [self._groups.pop(f"ns/{pod.group}") for pod in ended if pod.name.endswith("-7")]
        deletions = [Delete(source="bench", kind=found.kind, key=found.key) for found in (*ended, *groups)]
        self._rig.send([*puts(started), *deletions])
        return len(started) + len(deletions)


def said(daemon, text):
    return daemon.log_path.read_text().count(text)


def latency(rig, nodes=5000, gangs=2000, every_s=0.04):
    """Gangs are due at a fixed pace and timed from when they were due, so a stall counts for all that it delays."""
    daemon = rig.loaded(busy(nodes), "--listen", f":{free_port()}")
    kubelets, took, began = Kubelets(rig), [], clock()
    for number in range(gangs):
        objects, due = gang(f"new{number}"), began + number * every_s
        time.sleep(max(0, due - clock()))
        kubelets.submit(objects)
        started = []
        while kubelets.waiting:
            started += kubelets.read_binds(1000)
        took.append((clock() - due) * 1000)
        kubelets.report(started, keep=80)
    cuts = statistics.quantiles(took, n=100)
    print(f"{nodes} nodes: median {cuts[49]:.1f} ms, p99 {cuts[98]:.1f} ms, most {max(took):.0f} ms")
    print(
        f"{said(daemon, 'checkpoint stored') - 1} checkpoints; at most {resident_mib(daemon, 'VmHWM'):.0f} MiB resident"
    )


def churn(rig, pods_per_s=2000, seconds=60):
    daemon, names = rig.loaded(busy()), count()
    kubelets, began, submitted, lags = Kubelets(rig), clock(), 0, []
    while (elapsed := clock() - began) < seconds:
        due = int(elapsed * pods_per_s / 8) - submitted
        kubelets.submit([found for _ in range(due) for found in gang(f"new{next(names)}")])
        submitted += due
        kubelets.report(kubelets.read_binds(20), keep=4000)
        newest, through = rig.log.last_id("changes"), rig.log.closing().changes_through
        lags.append((elapsed, (time_of_id(newest) - time_of_id(through)) / 1000))
    by_ten = [statistics.median(lag for at, lag in lags if at // 10 == part) for part in range(seconds // 10)]
    print(f"{(8 * submitted - kubelets.waiting) / seconds:.0f} pods bound a second; {kubelets.waiting} left waiting")
    print("median lag in each 10 s:", ", ".join(f"{lag:.0f} ms" for lag in by_ten))
    print(f"at most {resident_mib(daemon, 'VmHWM'):.0f} MiB resident")


def start_up(rig):
    """With no checkpoint, until the daemon has read and folded every change. Then ten idle seconds."""
    last = rig.send(puts(busy()))
    changes, began, daemon = rig.server.client.xlen(rig.log.key("changes")), clock(), rig.start()
    daemon.wait_to_say("leading")
    whole_s, folding_s = clock() - began, float(re.search(r"seconds=([0-9.]+)", daemon.log_path.read_text())[1])
    print(
        f"{changes} changes read and folded at {changes / folding_s:.0f} a second; {whole_s:.2f} s from process start"
    )
    rig.wait_for(last)
    daemon.wait_to_say("segment archived")
    before = cpu_s(daemon)
    time.sleep(10)
    print(f"idle: {(cpu_s(daemon) - before) * 10:.1f}% of a core, {resident_mib(daemon):.0f} MiB resident")


def restart(rig):
    """From starting the process to the first bind, with a fresh checkpoint and with the longest tail after one."""
    daemon = rig.loaded(busy())
    for tail in (0, 19_000):
        if pods := [replace(o, labels={"seen": "again"}) for o in running_jobs(5000, tail) if o.kind == "Pod"]:
            rig.wait_for(rig.send(puts(pods)))
        took = []
        for turn in range(3):
            daemon.stop()
            waiting = rig.send(puts(gang(f"new-{tail}-{turn}")))
            began, daemon = clock(), rig.start()
            rig.wait_for(waiting)
            took.append(f"{clock() - began:.2f} s")
        behind = sum(1 for _ in rig.log.entries("changes", rig.log.starts()[-1].last_change))
        print(f"{behind} changes after the checkpoint:", ", ".join(took))
    stored = rig.server.client.hstrlen(rig.log.key("checkpoints"), rig.log.starts()[-1].session)
    print(f"a checkpoint takes {stored / MIB:.1f} MiB")


def takeover(rig):
    """From the signal to the standby's first bind."""
    leader = rig.loaded(busy())
    for number in (signal.SIGTERM, signal.SIGKILL, signal.SIGSTOP):
        standby = rig.start().wait_to_say("standing by")
        began = clock()
        leader.send_signal(number)
        standby.wait_to_say("leading")
        rig.wait_for(rig.send(puts(gang(f"new-{number}"))))
        print(f"{number.name}: {clock() - began:.2f} s")
        leader.kill()
        leader = standby


def soak(rig, changes=1_000_000):
    """Gangs with names and labels of their own arrive, are bound, run and are deleted."""
    daemon = rig.loaded(busy(), "--retention-size", "64Mi", "--archive-size", "32Mi")
    kubelets, names, sent = Kubelets(rig), count(), 0
    while sent < changes:
        kubelets.submit(objects := [found for _ in range(100) for found in gang(f"new{next(names)}")])
        started = []
        while kubelets.waiting:
            started += kubelets.read_binds(1000)
        earlier, sent = sent, sent + len(objects) + kubelets.report(started, keep=4000)
        if sent // 100_000 > earlier // 100_000:
            redis_mib = rig.server.client.info("memory")["used_memory"] / MIB
            disk_mib = sum(path.stat().st_size for path in rig.folder.glob("data/archive/*/0*")) / MIB
            print(f"{sent:7}: daemon {resident_mib(daemon):.0f} MiB, Redis {redis_mib:.0f}, archive {disk_mib:.0f}")


def redis_cost(rig, pods=10_000):
    """The memory that a pod's life leaves in the log, and how long Redis takes to commit all the binds at once."""
    client, kubelets, started = rig.server.client, Kubelets(rig), []
    client.config_set("slowlog-log-slower-than", 1000)
    nodes = gpu_nodes(pods // 8)
    kubelets.submit([*nodes, build.queue("q0"), *(found for i in range(pods // 8) for found in gang(f"g{i}"))])
    rig.start()
    while kubelets.waiting:
        started += kubelets.read_binds(1000)
    longest_ms = max(entry["duration"] for entry in client.slowlog_get(128)) / 1000
    kubelets.report(started, keep=0)
    rig.wait_for(rig.log.last_id("changes"))
    streams = [f"tephra:{{default}}:{name}" for name in ("changes", "decisions")]
    entries, size = sum(map(client.xlen, streams)), sum(client.memory_usage(key, samples=0) for key in streams)
    print(f"{pods} pods: {entries} entries, {size / MIB:.1f} MiB; Redis's longest command took {longest_ms:.0f} ms")


def help_time(_rig):
    took = []
    for _ in range(21):
        began = clock()
        subprocess.run([BIN / "tephra", "--help"], check=True, capture_output=True)
        took.append(clock() - began)
    print(f"median {statistics.median(took) * 1000:.0f} ms")


BENCHMARKS = {
    "help": help_time,
    "start-up": start_up,
    "restart": restart,
    "takeover": takeover,
    "latency": latency,
    "latency-10x": partial(latency, nodes=50_000, gangs=6000),
    "churn": churn,
    "soak": soak,
    "redis": redis_cost,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or BENCHMARKS:
        print(f"\n{name}", flush=True)
        with ExitStack() as stack:
            BENCHMARKS[name](Rig(stack))
