"""A real Redis, real daemons, and a generated cluster that is full of running pods."""

import tempfile
import time
from itertools import count, islice
from pathlib import Path

from tephra_events import Put
from tephra_events.redis_log.client import sortable_id
from tests.support import build
from tests.support.command import RedisServer
from tests.support.processes import Cluster, Daemon

MIB = 2**20
QUEUES = 20
MACHINES = ((96, 768, 8), (128, 1024, 8), (64, 512, 4), (104, 512, 2), (32, 256, 0))


def machines(nodes):
    for i in range(nodes):
        cpu, memory, gpu = MACHINES[i % len(MACHINES)]
        yield build.node(f"n{i:05}", cpu=cpu, memory=f"{memory}Gi", gpu=gpu, zone=f"z{i % 3}")
    yield from (build.queue(f"q{i}", weight=1 + i % 4) for i in range(QUEUES))


def running_jobs(nodes, pods):
    for i in range(pods // 10):
        places = [f"n{(10 * i + k) % nodes:05}" for k in range(10)]
        yield from build.job(f"r{i}", 10, on=places, queue=f"q{i % QUEUES}", cpu=1, memory="4Gi")


def busy(nodes=5000):
    """28 pods run on each node, and 500 jobs are too large for what is left of any."""
    yield from machines(nodes)
    yield from running_jobs(nodes, 28 * nodes)
    for i in range(500):
        yield from build.job(f"stuck{i}", 2, queue=f"q{i % QUEUES}", cpu=101 + i % 20, memory="16Gi", gpu=1)


def gang(name):
    return build.job(name, 8, queue="q0", cpu=8, memory="32Gi", gpu=1)


def puts(objects):
    return (Put(source="bench", object=found) for found in objects)


def resident_mib(process, field="VmRSS"):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) / 1024


class Rig:
    def __init__(self, stack):
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.server = RedisServer(self.folder / "redis", "appendfsync everysec", 'save ""').start()
        stack.callback(self.server.kill)
        self.log, self._stack, self._numbers = Cluster(self.server.url), stack, count()

    def start(self, *words):
        words = "--redis", self.server.url, "--data-dir", self.folder / "data", *words
        daemon = Daemon(self.folder / f"{next(self._numbers)}.log", *words)
        self._stack.callback(daemon.kill)
        return daemon

    def loaded(self, objects, *words):
        """A daemon that has folded these objects, and archived them."""
        last = self.send(puts(objects))
        daemon = self.start(*words)
        self.wait_for(last)
        return daemon.wait_to_say("segment archived")

    def send(self, changes):
        """Returns the id of the last."""
        changes, last = iter(changes), None
        while part := list(islice(changes, 5000)):
            last = self.log.publish(part)[-1]
        return last

    def wait_for(self, change_id):
        while not ((closed := self.log.closing()) and sortable_id(closed.changes_through) >= sortable_id(change_id)):
            time.sleep(0.01)
