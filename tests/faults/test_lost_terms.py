"""A failover that loses a leader's whole term leaves the note of the leader before it, who must not trust that."""

import random

import pytest

from tephra_daemon.service.leader.config_watch import ConfigWatch
from tephra_daemon.service.leader.context import Options
from tephra_daemon.service.leader.daemon import Daemon
from tephra_daemon.service.leader.retention import Retention
from tephra_events import Put
from tephra_events.model.times import MINUTE_US
from tephra_events.redis_log.client import sortable_id
from tests.faults.clock import Clock, Process
from tests.faults.network import Network
from tests.support import build

OPTIONS = Options(Retention(60 * MINUTE_US, 2**30, None, 0, 0), 60 * MINUTE_US)


class Scene:
    """No fault strikes unless the test says so."""

    def __init__(self):
        self.clock = Clock(random.Random(0))
        self.network = Network(self.clock)

    def start_daemon(self):
        process = Process(self.clock, "daemon")
        daemon = Daemon(self.network.log(process), OPTIONS, ConfigWatch(None), process)
        process.spawn("main", daemon.run)
        self.wait_for(lambda: daemon.leads)
        return process, daemon

    def wait_for(self, probe):
        deadline = self.clock.now + 60
        while not probe():
            assert self.clock.now < deadline, "it never happened"
            self.clock.run_until(self.clock.now + 0.002)

    def pass_time(self, seconds):
        self.clock.run_until(self.clock.now + seconds)

    def next_session(self):
        log = self.network.log()
        [change] = log.publish([Put(source="test", object=build.node(f"n{self.clock.now}", cpu=1))])
        self.wait_for(lambda: (closed := log.closing()) and sortable_id(closed.changes_through) >= sortable_id(change))
        self.pass_time(1)
        return log.closing()


@pytest.fixture
def scene():
    scene = Scene()
    yield scene
    scene.clock.close()


def break_its_connection(scene, process, daemon):
    """It gives up the lease, and is then too slow to ask for it again."""
    scene.network.rates = {"lost reply": 1}
    scene.wait_for(lambda: not daemon.leads)
    scene.network.rates = {}
    scene.pass_time(0.05)
    process.frozen_until = scene.clock.now + 30
    other, _ = scene.start_daemon()
    return other, scene.next_session()


def freeze_it_until_it_is_deposed(scene, process, daemon):
    """It wakes to find the lease gone, and has no time to read the log."""
    process.frozen_until = scene.clock.now + 10
    other, _ = scene.start_daemon()
    lost = scene.next_session()
    scene.wait_for(lambda: not daemon.leads)
    scene.pass_time(0.05)
    return other, lost


@pytest.mark.parametrize("depose", [break_its_connection, freeze_it_until_it_is_deposed])
def test_a_leader_whose_term_ended_before_the_failover_opens_a_new_log_id(scene, depose):
    first = scene.start_daemon()
    kept = scene.next_session()
    scene.network.stall_replica()
    other, lost = depose(scene, *first)
    other.dead = True
    scene.network.fail_over(loses_tail=True)
    assert scene.network.log().closing() == kept

    assert scene.next_session().log_id != lost.log_id == kept.log_id


def test_a_leader_whose_term_ended_with_the_failover_keeps_the_log_id(scene):
    scene.start_daemon()
    before = scene.next_session()
    scene.network.fail_over()
    assert scene.next_session().log_id == before.log_id
