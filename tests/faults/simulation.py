"""The real service loop, under faults that a seed chooses: `python -m tests.faults.simulation FIRST [COUNT]`."""

import errno
import random
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path
from unittest import mock

import structlog
from greenlet import getcurrent

from tephra_daemon.engine import Engine
from tephra_daemon.scheduler.config.parser import parse_config
from tephra_daemon.service.leader.config_watch import ConfigWatch
from tephra_daemon.service.leader.context import Options
from tephra_daemon.service.leader.daemon import Daemon
from tephra_daemon.service.leader.retention import Retention
from tephra_daemon.service.log.lost_keys import lost_keys
from tephra_daemon.service.log.recovery import latest_engine
from tephra_events import LogError, UnreachableError
from tephra_events.model.times import MINUTE_US, SECOND_US
from tephra_events.redis_log.streams import LiveHistory, time_of_id
from tephra_replay.verify import verify
from tests.faults.clock import Clock, Process
from tests.faults.cluster import Cluster
from tests.faults.network import Network
from tests.faults.slips import Slips
from tests.support import build

STORMY_S, MOST_CALM_S = 15, 180
CONFIG = parse_config(build.helm("enqueue, allocate, preempt")).document
STEP_FAULTS = ("crash", "freeze", "lost request", "lost reply", "duplicate")
EVENTS = ("failover", "restart", "replica stall", "full Redis", "full disk", "SIGTERM")
SLIPS = ("lost keys", "future id", "newer entry", "reopening", "restore")
SYNC_TIMEOUT_US = 25 * SECOND_US
"""Longer than the faults last, since to give up on the cluster's own sync is to decide on what may be wrong."""


class Simulation:
    def __init__(self, seed, folder):
        self.draw = draw = random.Random(seed)
        self.clock = Clock(draw)
        self.network = Network(self.clock)
        self.network.rates = {fault: draw.choice([0, 0.002, 0.006]) for fault in STEP_FAULTS}
        self.events = draw.sample(EVENTS, draw.randint(1, len(EVENTS))) + ["failover"] * draw.choice([0, 3])
        self.events += draw.sample(SLIPS, draw.choice([0, 1, 1, 2, 3])) * 2
        self.slips = Slips(self.network)
        self.network.missing_commands = draw.choice([(), (), (b"MEMORY",)])
        self.copies = []
        """The daemons that had a copy of the log's end when keys were last lost."""
        self.damaged = False
        age_us, most_bytes = draw.choice([(8 * SECOND_US, 2**30), (60 * MINUTE_US, 20_000)])
        retention = Retention(age_us, most_bytes, folder, 60 * MINUTE_US, 2**30, checkpoint_entries=60)
        self.options = Options(retention, SYNC_TIMEOUT_US, wait_replicas=draw.choice([0, 0, 1]))
        self.daemons = [None] * draw.randint(1, 3)
        self.cluster = Cluster(self.network, process := Process(self.clock, "cluster"))
        process.spawn("cluster", self.cluster.run)

    def run(self):
        while self.clock.now < STORMY_S:
            self._supervise()
            if self.draw.random() < 0.35:
                self._strike(self.draw.choice(self.events))
        self.network.rates, self.cluster.submitting = {}, False
        # No race is left to find, and standbys that poll through a long wait would take much of the run's time.
        with mock.patch("tephra_daemon.service.leader.daemon.STANDBY_POLL_S", 1):
            self._wait_until_all_is_done()

    def _wait_until_all_is_done(self):
        log = self.network.log()
        while self.cluster.pods or lost_keys(log, None) or not log.closing():
            assert self.clock.now < STORMY_S + MOST_CALM_S, "pods wait or keys are missing, long after the last fault"
            self._supervise()

    def _supervise(self):
        self.slips.supervise()
        if self.damaged:
            self._restore()
        for index, running in enumerate(self.daemons):
            if running is None or running[0].dead:
                self.daemons[index] = self._start_daemon(f"daemon {index}")
        self.clock.run_until(self.clock.now + self.draw.uniform(0.2, 1.5))

    def _start_daemon(self, name):
        process, config = Process(self.clock, name), ConfigWatch(None)
        config.document = CONFIG
        daemon = Daemon(self.network.log(process), self.options, config, process)

        def live():
            try:
                with suppress(UnreachableError):  # at start-up; it is started again
                    daemon.run()
            except LogError:
                if not self.network.faults["lost keys"] or process in self.copies:
                    raise
                self.damaged = all(other.dead for other in self.copies)  # else one of those must repair it
            process.dead = True

        process.spawn("main", live)
        return process, daemon

    def _strike(self, event):
        network, until = self.network, self.clock.now + self.draw.uniform(0.5, 5)
        network.faults[event] += 1
        if event == "failover":
            network.replica_stalled_until = until
            self.clock.run_until(self.clock.now + self.draw.uniform(0, 2))
            network.fail_over()
            network.replica_stalled_until = 0
        elif event == "restart":
            network.restart()
        elif event in SLIPS:
            self._slip(event)
        elif event == "SIGTERM":
            self.draw.choice(self.daemons)[1].stop()
        else:
            names = {"replica stall": "replica_stalled_until", "full Redis": "full_until"}
            setattr(network, names.get(event, "disk_full_until"), until)

    def _slip(self, event):
        if event == "lost keys":
            self.copies = [process for process, daemon in self.daemons if daemon.ready]
        {
            "lost keys": self.slips.lose_keys,
            "future id": self.slips.append_in_the_future,
            "newer entry": self.slips.append_a_newer_entry,
            "reopening": self.slips.reopen_for_ever,
            "restore": self._restore,
        }[event]()

    def _restore(self):
        for process, _ in self.daemons:
            process.dead = True
        self.network.faults["restore of a damaged log"] += self.damaged
        self.damaged = False
        self.slips.restore(self.options.retention.folder)

    def fsync(self, _descriptor):
        self.network.step(getcurrent().process)
        if self.clock.now < self.network.disk_full_until:
            raise OSError(errno.ENOSPC, "No space left on device")

    def check(self):
        log = self.network.log()
        history = LiveHistory(log, self.options.retention.folder)
        # Sessions before a checkpoint may not be archived yet when keys are lost, and no daemon keeps a copy of those.
        lost_keys_struck = self.network.faults["lost keys"]
        may_have_gap = lost_keys_struck or self.network.faults["failover that loses every session"]
        assert history.starts()[0].session == 0 or may_have_gap, "sessions were trimmed that no segment holds"
        assert time_of_id(log.closing().changes_through) < log.now_us() + MINUTE_US, "a future id is in a session"
        assert verify(history).failure is None
        engine, logged = Engine(history.checkpoint()), {}
        for session in history.sessions():
            logged |= {decision.id: decision for decision in engine.recover(session)}
        assert latest_engine(log).checkpoint() == engine.checkpoint(), "the latest checkpoint has drifted"
        if self.options.wait_replicas and not (lost_keys_struck or self.network.faults["restore"]):
            lost = [found for found in self.cluster.seen.values() if logged.get(found.id) != found]
            assert lost == [], "decisions were lost although replicas were waited for"
        self.network.faults["gap in the archive"] += history.starts()[0].session > 0
        self.network.faults["trim"] += log.first_session() > 1
        self.network.faults["reused id"] += bool(self.cluster.reused_ids)
        self.network.faults["sessions"] += engine.position.session


def simulate(seed):
    """Returns how often each fault struck."""
    with ExitStack() as stack:
        simulation = Simulation(seed, Path(stack.enter_context(tempfile.TemporaryDirectory()), "archive"))
        stack.enter_context(mock.patch("os.fsync", simulation.fsync))
        stack.enter_context(
            mock.patch("tephra_events.redis_log.client.PAGE_ENTRIES", page := simulation.draw.choice([5, 2000]))
        )
        stack.enter_context(mock.patch("tephra_daemon.service.leader.loop.PAGE_ENTRIES", page))
        said = stack.enter_context(structlog.testing.capture_logs())
        stack.callback(simulation.clock.close)
        try:
            simulation.run()
            simulation.check()
            assert not [line for line in said if "a fault in Tephra" in str(line) or "exc_info" in line]
            assert not [line for line in said if "unknown command" in str(line)], "a missing command stops something"
        except Exception as error:
            error.add_note("\n".join(map(str, said[-25:])))
            error.add_note(f"seed {seed}, at {simulation.clock.now:.3f} s: python -m tests.faults.simulation {seed}")
            raise
        return simulation.network.faults


if __name__ == "__main__":
    first, count = int(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 1
    totals = sum(map(simulate, range(first, first + count)), Counter())
    print(f"{count} seeds passed:", ", ".join(f"{name} {times}" for name, times in sorted(totals.items())))
