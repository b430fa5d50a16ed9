"""The daemon on a real Redis: `python -m tests.benchmarks.daemon restart|takeover|soak`."""

import random
import signal
import sys
import tempfile
import time
from contextlib import ExitStack
from itertools import count, islice
from pathlib import Path

from msgspec.structs import replace

from tephra_events import Bind, Delete, Put, decode_decision
from tephra_events.streams import sortable_id
from tests.integration.conftest import Cluster, Daemon
from tests.support import build
from tests.support.command import RedisServer

MIB = 2**20
GANG = 8


class Bench:
    def __init__(self, stack):
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.server = RedisServer(self.folder / "redis", "appendfsync everysec").start()
        stack.callback(self.server.kill)
        self.log, self._stack, self._numbers = Cluster(self.server.url), stack, count()

    def start(self, *words):
        words = "--redis", self.server.url, "--data-dir", self.folder / "data", *words
        daemon = Daemon(self.folder / f"{next(self._numbers)}.log", *words)
        self._stack.callback(daemon.kill)
        return daemon

    def send(self, changes):
        """Returns the id of the last."""
        changes, last = iter(changes), None
        while part := list(islice(changes, 5000)):
            last = self.log.publish(part)[-1]
        return last

    def wait_for(self, change_id):
        while not ((closed := self.log.closing()) and sortable_id(closed.changes_through) >= sortable_id(change_id)):
            time.sleep(0.005)


def puts(objects):
    return (Put(source="bench", object=found) for found in objects)


def running_jobs(nodes, pods, prefix="job"):
    draw = random.Random(0)
    for number in range(pods // GANG):
        places = [f"node-{(number * GANG + i) % nodes}" for i in range(GANG)]
        yield from build.job(f"{prefix}-{number}", GANG, on=places, cpu=draw.choice([1, 2]), memory="4Gi")


def loaded(bench, nodes, pods, *words):
    """A daemon that has folded a running cluster, and stored a checkpoint of it."""
    machines = (build.node(f"node-{i}", cpu=96, memory="512Gi", gpu=8, zone=f"z{i % 3}") for i in range(nodes))
    bench.send(puts(machines))
    bench.send(puts(running_jobs(nodes, pods)))
    return bench.start(*words).wait_to_say("checkpoint stored")


def resident_mib(process):
    return int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) * 4096 / MIB


def restart(bench):
    """From starting the process to the first bind, with a fresh checkpoint and with the longest tail after one."""
    daemon = loaded(bench, 5000, 140_000)
    for tail in (0, 28_000):
        pods = [replace(o, labels={"seen": "again"}) for o in running_jobs(5000, tail) if o.kind == "Pod"]
        if pods:
            bench.wait_for(bench.send(puts(pods)))
        for turn in range(3):
            daemon.stop()
            behind = sum(1 for _ in bench.log.entries("changes", bench.log.starts()[-1].last_change))
            waiting = bench.send(puts(build.job(f"new-{tail}-{turn}", GANG, gpu=1)))
            began, daemon = time.perf_counter(), bench.start()
            bench.wait_for(waiting)
            took = time.perf_counter() - began
            print(f"{behind} changes after the checkpoint: {took:.2f} s, {resident_mib(daemon):.0f} MiB resident")
    stored = bench.server.client.hstrlen(bench.log.key("checkpoints"), bench.log.starts()[-1].session)
    print(f"a checkpoint takes {stored / MIB:.1f} MiB")


def takeover(bench):
    """From the signal to the standby's first bind."""
    leader = loaded(bench, 5000, 140_000)
    for number in (signal.SIGTERM, signal.SIGKILL, signal.SIGSTOP):
        standby = bench.start().wait_to_say("standing by")
        time.sleep(3)
        began = time.perf_counter()
        leader.send_signal(number)
        standby.wait_to_say("leading")
        bench.wait_for(bench.send(puts(build.job(f"new-{number}", GANG, gpu=1))))
        print(f"{number.name}: {time.perf_counter() - began:.2f} s")
        leader.kill()
        leader = standby


def soak(bench, changes=1_000_000):
    """Gangs with names and labels of their own arrive, are bound, run and are deleted."""
    daemon = loaded(bench, 2000, 50_000, "--retention-size", "64Mi", "--archive-size", "16Mi")
    sent, names, began = 0, count(), time.perf_counter()
    while sent < changes:
        before = bench.log.closing()
        jobs = [found for _ in range(100) for found in build.job(f"soak-{next(names)}", GANG, gpu=1)]
        bench.wait_for(bench.send(puts(jobs)))
        made = map(decode_decision, bench.log.entries("decisions", f"{before.session}-{before.index}"))
        nodes = {decision.pod: decision.node for decision in made if isinstance(decision, Bind)}
        started = [replace(o, node=nodes[o.key], phase="Running") for o in jobs if o.kind == "Pod"]
        bench.wait_for(bench.send(puts(started)))
        bench.wait_for(bench.send(Delete(source="bench", kind=found.kind, key=found.key) for found in jobs))
        earlier, sent = sent, sent + 2 * len(jobs) + len(started)
        if sent // 100_000 > earlier // 100_000:
            redis_mib = bench.server.client.info("memory")["used_memory"] / MIB
            archive_mib = sum(path.stat().st_size for path in bench.folder.glob("data/archive/*/0*")) / MIB
            print(
                f"{sent:9} changes, {time.perf_counter() - began:4.0f} s: daemon {resident_mib(daemon):.0f} MiB, "
                f"Redis {redis_mib:.0f} MiB, archive {archive_mib:.0f} MiB"
            )


if __name__ == "__main__":
    with ExitStack() as stack:
        {"restart": restart, "takeover": takeover, "soak": soak}[sys.argv[1]](Bench(stack))
