"""The simulation passes, can fail, and stands on a store that answers as Redis does."""

import random

import pytest

from tephra_daemon.engine import Engine
from tephra_daemon.service.leader import daemon, repair, retention, source_timeouts
from tephra_daemon.service.leader.takeover import LeaderRecord
from tephra_daemon.service.log import health, writer
from tephra_daemon.service.log.lease import FencedError, Lease
from tephra_daemon.service.log.lost_keys import lost_keys, replacement
from tephra_daemon.service.log.recovery import EngineReplica, latest_engine
from tephra_events import EntrySkipped, Log, Put
from tests.faults.clock import Clock, Process
from tests.faults.network import Network
from tests.faults.simulation import simulate
from tests.support import build
from tests.support.command import RedisServer

ONCE_FAILED = (284, 1356, 7213)


@pytest.mark.parametrize("seed", [*range(200), *ONCE_FAILED])
def test_under_faults_no_pod_is_bound_twice_no_node_is_overfilled_and_the_log_verifies(seed):
    assert simulate(seed)["sessions"] > 0


def test_a_seed_always_gives_the_same_run():
    assert simulate(7) == simulate(7)


SABOTAGE = {
    "commits need no lease": (writer, "_COMMIT", writer._COMMIT.replace("if not leads", "if false")),
    "no sync is asked for": (daemon.Daemon, "_sync_request", lambda *_: None),
    "a staged session is dropped": (daemon.Daemon, "_commit_staged", lambda *_: None),
    "nothing is archived": (retention, "archive", lambda *_, **__: None),
    "a commit leaves out its end": (writer, "_COMMIT", writer._COMMIT.replace("4, #ARGV, 4", "4, #ARGV - 4, 4")),
    "lost keys are not written again": (repair, "_rewrite", lambda *_: None),
    "an id in the future stays": (writer.Writer, "redate", lambda *_: None),
    "a sync may be reopened for ever": (source_timeouts.SourceTimeouts, "_open_too_long", lambda *_: set()),
    "a newer entry is not skipped": (writer.Writer, "skip", lambda *_: None),
    "the size needs MEMORY": (health, "_ESTIMATE", "return redis.call('MEMORY', 'USAGE', KEYS[1])"),
}
NOTICED_BY = {"commits need no lease": 72, "a staged session is dropped": 303, "an id in the future stays": 9}
"""Where to start looking, for the faults that few seeds notice. It only saves time."""


@pytest.mark.parametrize("fault", SABOTAGE)
def test_a_fault_in_the_service_is_noticed_and_its_seed_is_printed(monkeypatch, fault):
    monkeypatch.setattr(*SABOTAGE[fault])
    with pytest.raises(AssertionError) as caught:
        list(map(simulate, range(NOTICED_BY.get(fault, 0), 2000)))
    assert "python -m tests.faults.simulation" in caught.value.__notes__[-1]


def lead_for_a_while(log, lease):
    """What can be seen of the log after each step. Times and hashes differ between stores."""
    engine, leader, seen = Engine(), writer.Writer(log, lease), [lease.acquire(), Lease(log).acquire()]

    def note(step):
        try:
            step()
        except FencedError as error:
            seen.append(str(error))
        kept = [[entry.type for entry in log.entries(stream)] for stream in ("changes", "decisions")]
        seen.append((kept, [start.session for start in log.starts()], log.first_session(), bool(leader.staged())))

    for name in "abc":
        log.publish(Put(source="test", object=found) for found in (build.node(name, cpu=1), *build.job(name, 1, cpu=1)))
        for entry in log.entries("changes", engine.last_change):
            engine.fold(entry)
        outcome = engine.run_session(1, "log", 1)
        for write in (leader.stage, leader.commit, leader.commit):
            note(lambda write=write, outcome=outcome: write(outcome.entries, outcome.closed))
        note(lambda: retention.store_checkpoint(leader, *engine.snapshot()))
    log.pin("reader", 1)
    for start in log.starts()[1:]:
        note(lambda start=start: leader.trim(start))
    future = "4102444800000-0"
    log.connection.call("XADD", log.key("changes"), future, "v", 2, "type", "Put", "data", "")
    seen.append(leader.redate(log.now_us() + 10**6))
    note(lambda: leader.skip([EntrySkipped(source="test", entry_id=log.last_id("changes"), version=2)]))
    (replica := EngineReplica(keeps_tail=True)).catch_up(log)
    for name in ("changes", "decisions", "checkpoints", "positions", "trimmed"):
        log.connection.call("DEL", log.key(name))
        seen.append(lost := lost_keys(log, replica.tail))
        note(lambda lost=lost: leader.rewrite(replacement(log, replica.tail, lost), LeaderRecord()))
    lease.release()
    note(lambda: leader.trim(log.starts()[-1]))
    return [*seen, latest_engine(log).position.session]


def test_the_simulated_store_answers_as_redis_does(tmp_path):
    server, clock = RedisServer(tmp_path), Clock(random.Random(0))
    server.start()
    try:
        real = lead_for_a_while(log := Log(server.url), Lease(log))
    finally:
        server.kill()
    simulated = Network(clock).log()
    assert lead_for_a_while(simulated, Lease(simulated, runtime=Process(clock, "leader"))) == real
    assert "a reader has pinned these sessions" in real
