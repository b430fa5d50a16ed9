"""A real Redis and real daemons, for the benchmarks that need them."""

import tempfile
import time
from itertools import count, islice
from pathlib import Path

from tephra_events import Put
from tephra_events.redis_log.client import sortable_id
from tests.support.command import RedisServer
from tests.support.processes import Cluster, Daemon

MIB = 2**20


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
