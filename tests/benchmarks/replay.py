"""Times the replay commands on a long history: `python -m tests.benchmarks.replay [ARCHIVE] [--evicting]`.

The history has 1,000 nodes of 8 GPUs that stay nearly full, three queues, and gangs of 1 to 16 pods. Sessions are
ten seconds apart. The configuration is Helm's default; --evicting adds preempt and reclaim. An ARCHIVE that exists is
used again, since recording takes longer than verifying. Each time is that of the whole command.
"""

import argparse
import gc
import json
import resource
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from random import Random

from msgspec.structs import replace

from tephra_daemon.offline import OfflineRun
from tephra_events import Archive, Bind, Configure, Delete, Evict, Put
from tests.browser.chromium import chromium, load
from tests.support import build
from tests.support.command import BIN
from tests.support.world import START_US

NODES = 1000
TICK_US = 10_000_000
QUEUES = ("a", "b", "c")


class Workload:
    """Jobs arrive while less than the whole cluster is asked for. `first` runs for ever, and `huge` never starts."""

    def __init__(self, actions, nodes=NODES):
        self.run, self.random, self.events = OfflineRun(), Random(1), 0
        self._gpus, self._asked, self._jobs = 8 * nodes, 0, 0
        self._pods, self._members, self._ends = {}, {}, defaultdict(list)
        self._changes = [Configure(source="b", config=build.helm(actions))]
        self._put(*(build.node(f"n{i}", cpu=96, memory="768Gi", gpu=8) for i in range(nodes)))
        self._put(*map(build.queue, QUEUES), build.priority_class(1), build.priority_class(9))
        self._put(*build.job("first", 1, queue="a", cpu=4, gpu=1, preemptable=False))
        self._put(*build.job("huge", 8, queue="a", cpu=4, gpu=16))

    def play(self, events):
        tick = 0
        while self.events < events:
            for name in self._ends.pop(tick, ()):
                self._finish(name)
            while self._asked < self._gpus:
                self._submit(tick)
            changes, self._changes = self._changes, []
            self.run.fold(changes, START_US + tick * TICK_US)
            decisions = self.run.run_session(START_US + tick * TICK_US).decisions
            for decision in decisions:
                self._carry_out(decision)
            self.events += len(changes) + len(decisions)
            tick += 1
        return self.run

    def _put(self, *objects):
        self._pods |= {found.key: found for found in objects if found.kind == "Pod"}
        self._changes += [Put(source="b", object=found) for found in objects]

    def _delete(self, kind, key):
        self._changes.append(Delete(source="b", kind=kind, key=key))

    def _submit(self, tick):
        random, name = self.random, f"job{self._jobs}"
        size, gpu = random.choice([1, 1, 2, 4, 8, 16]), random.choice([1, 1, 1, 2, 4])
        terms = {"queue": random.choice(QUEUES), "priority": 9 if random.random() < 0.1 else 1}
        group, *pods = build.job(name, size, cpu=8 * gpu, memory=f"{64 * gpu}Gi", gpu=gpu, **terms)
        self._put(group, *pods)
        self._jobs, self._asked, self._members[name] = self._jobs + 1, self._asked + size * gpu, pods
        self._ends[tick + random.randint(5, 75)].append(name)

    def _finish(self, name):
        for pod in self._members.pop(name):
            self._asked -= self._pods.pop(pod.key).requests[build.GPU]
            self._delete("Pod", pod.key)
        self._delete("PodGroup", f"ns/{name}")

    def _carry_out(self, decision):
        if isinstance(decision, Bind):
            self._put(replace(self._pods[decision.pod], node=decision.node, phase="Running"))
        elif isinstance(decision, Evict):
            self._delete("Pod", decision.pod)
            self._put(replace(self._pods[decision.pod], node="", phase="Pending"))


def timed(*words):
    """Seconds on the clock, seconds of CPU, and the command's JSON."""
    used, started = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
    done = subprocess.run(
        [BIN / "tephra", "replay", *map(str, words), "-o", "json"], stdout=subprocess.PIPE, check=True
    )
    seconds = time.perf_counter() - started
    return seconds, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used, json.loads(done.stdout)


def subjects(archive, session):
    """What is hardest to explain at that session: the longest way back, the most trials, and an eviction."""
    yield "a pod bound in the first session", "--pod", "ns/first-w-0"
    yield "a job that never fits", "--job", "ns/huge"
    state = timed("state", archive, "--at", session)[2]
    if waiting := [job for job in state["jobs"] if job["reason"] not in (None, "NeverFits", "Reserved")]:
        yield "the largest waiting job", "--job", max(waiting, key=lambda job: job["min_member"])["name"]
    if evicted := [pod["name"] for pod in state["pods"] if pod["state"] == "Evicted"]:
        yield "an evicted pod", "--pod", evicted[0]


def measure(archive, folder, *, verify):
    starts = [start.session for start in Archive(archive).starts()]
    last = timed("state", archive)[2]["session"]
    if verify:
        seconds, cpu, report = timed("verify", archive)
        events = report["changes"] + report["decisions"]
        print(f"verify: {events:,} events in {last:,} sessions, {seconds:.1f} s ({cpu:.1f} s of CPU)", end="")
        print(f", {events / seconds:,.0f} events a second", flush=True)
    # A checkpoint's own session is the one that is furthest from the checkpoint before.
    for session in dict.fromkeys([*starts[1:2], starts[-1] or last]):
        for label, *subject in subjects(archive, session):
            seconds, cpu, _ = timed("explain", archive, *subject, "--at", session)
            print(f"explain at session {session:5}: {seconds:5.2f} s ({cpu:5.2f} s of CPU)  {label}", flush=True)
    measure_report(archive, folder / "report.html")


def measure_report(archive, path):
    """Of the first 100,000 decisions."""
    decisions = until = 0
    for session in Archive(archive).sessions():
        if decisions >= 100_000:
            break
        decisions, until = decisions + len(session.decisions), until + 1
    seconds, cpu, _ = timed("report", archive, "--until", until, "--out", path)
    print(
        f"report: {decisions:,} decisions, {seconds:.1f} s ({cpu:.1f} s of CPU), {path.stat().st_size / 2**20:.1f} MiB"
    )
    with chromium() as browser:
        page, started = browser.new_page(), time.perf_counter()
        load(page, path)
        opened = time.perf_counter()
        page.get_by_role("searchbox").fill("job777-w-0")
        page.get_by_role("heading", name="ns/job777").wait_for()
        print(f"Chromium opens it in {opened - started:.2f} s; a search takes {time.perf_counter() - opened:.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", nargs="?", type=Path)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--evicting", action="store_true")
    parser.add_argument("--no-verify", action="store_true")
    given = parser.parse_args()
    gc.set_threshold(200_000, 20, 50)  # as the command does
    with tempfile.TemporaryDirectory() as folder:
        archive = given.archive or Path(folder, "long.tephra")
        if not archive.exists():
            Workload("enqueue, allocate, backfill" + ", preempt, reclaim" * given.evicting).play(given.events).write(
                archive
            )
        measure(archive, Path(folder), verify=not given.no_verify)


if __name__ == "__main__":
    main()
