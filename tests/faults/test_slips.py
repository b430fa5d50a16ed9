"""Each kind of slip by itself, in virtual time. tests/service/test_slips_in_redis.py has them on a real Redis."""

from dataclasses import replace
from itertools import count

import pytest

from tephra_daemon.service.log.lost_keys import lost_keys
from tephra_daemon.service.log.recovery import latest_engine
from tephra_events import (
    BatchCompleted,
    BatchStarted,
    Put,
    SyncCompleted,
    SyncStarted,
    WatchLost,
    WatchRestored,
    encode,
)
from tephra_events.model.times import MINUTE_US, SECOND_US
from tephra_events.redis_log.streams import LiveHistory
from tephra_replay.verify import verify
from tests.faults.scene import OPTIONS
from tests.faults.slips import KEYS
from tests.support import build

LOG_KEYS = [name for name in KEYS if name not in ("lease", "pins")]
TIMEOUT_S = 32
IMPATIENT = replace(OPTIONS, sync_timeout_us=TIMEOUT_S * SECOND_US)


@pytest.fixture
def trimming(tmp_path):
    retention = replace(OPTIONS.retention, age_us=4 * SECOND_US, folder=tmp_path, archive_age_us=60 * MINUTE_US)
    return replace(OPTIONS, retention=replace(retention, archive_bytes=2**30))


def wait_for_a_trim(scene):
    last = scene.next_session()
    scene.wait_for(lambda: scene.network.log().first_session() > last.session, 0.2)
    return last


def nodes(log):
    return latest_engine(log).cluster.table.size


@pytest.mark.parametrize("survivor", ["leader", "standby"])
@pytest.mark.parametrize("names", [*([name] for name in LOG_KEYS), KEYS], ids="+".join)
def test_lost_keys_cost_no_object_and_no_session_and_archiving_goes_on(scene, trimming, tmp_path, names, survivor):
    log, (leader, _) = scene.network.log(), scene.start_daemon(trimming)
    scene.start_daemon(trimming, leads=False)
    wait_for_a_trim(scene)
    before = scene.next_session()
    log.connection.call("DEL", *map(log.key, names))
    leader.dead = survivor == "standby"

    scene.wait_for(lambda: log.closing() and not lost_keys(log, None, as_leader=True), 0.2)
    after = wait_for_a_trim(scene)
    report = verify(LiveHistory(log, tmp_path))
    assert (nodes(log), report.failure, report.sessions) == (3, None, after.session)
    assert (after.log_id != before.log_id) == ("decisions" in names)


@pytest.mark.parametrize("step", range(30))
@pytest.mark.parametrize("name", ["positions", "checkpoints", "trimmed", "changes", "decisions"])
def test_a_key_that_is_lost_at_any_step_of_a_takeover_is_written_again(scene, trimming, monkeypatch, name, step):
    log, (leader, _) = scene.network.log(), scene.start_daemon(trimming)
    standby, _ = scene.start_daemon(trimming, leads=False)
    wait_for_a_trim(scene)
    execute, steps, lost = scene.network.execute, count(), []

    def lose_it_on_the_way(process, commands):
        has_lease = (
            process is standby and (log.connection.call("GET", log.key("lease")) or b"")[:16].decode() in standby.tokens
        )
        if has_lease and next(steps) == step:
            lost.append(log.connection.call("DEL", log.key(name)))
        return execute(process, commands)

    monkeypatch.setattr(scene.network, "execute", lose_it_on_the_way)
    leader.dead = True
    scene.wait_for(lambda: lost == [1] and not lost_keys(log, None, as_leader=True) and log.closing(), 0.2)
    scene.next_session()
    assert (nodes(log), verify(log).failure) == (2, None)


def test_changes_that_wait_are_saved_and_those_sent_since_the_loss_stay(scene):
    log = scene.network.log()
    scene.start_daemon()
    log.publish([BatchStarted(source="s"), Put(source="s", object=build.node("read", cpu=1))])
    scene.pass_time(1)
    token = log.sync_request()
    log.connection.call("DEL", log.key("changes"))
    log.publish([Put(source="s", object=build.node("later", cpu=1)), BatchCompleted(source="s")])
    scene.wait_for(lambda: log.sync_request() != token)
    scene.next_session()
    assert (nodes(log), verify(log).failure) == (3, None)


def test_a_lost_note_of_a_trim_through_the_first_session_is_noticed(scene, trimming):
    """That session's end is still in the stream, as it is in a log that was never trimmed."""
    log = scene.network.log()
    log.publish([Put(source="s", object=build.node("n", cpu=1))])
    leader, _ = scene.start_daemon(trimming)
    scene.wait_for(lambda: log.first_session() == 2, 0.2)
    leader.dead = True
    log.connection.call("DEL", log.key("trimmed"))
    assert lost_keys(log, None) == ["trimmed"]


def test_a_daemons_copy_of_the_log_begins_at_the_latest_checkpoint(scene, trimming):
    daemons = scene.start_daemon(trimming)[1], scene.start_daemon(trimming, leads=False)[1]
    wait_for_a_trim(scene)
    wait_for_a_trim(scene)
    assert [(len(d._replica.tail.changes), len(d._replica.tail.decisions)) for d in daemons] == [(1, 1)] * 2


def sync(source, **numbers):
    return SyncStarted(source=source, kinds=("Node",), **numbers)


NEVER_CLOSING = {
    "a sync is reopened": lambda _: [sync("s")],
    "a sync is reopened by a new epoch": lambda step: [sync("s", epoch=step)],
    "a batch is reopened by a new epoch": lambda step: [BatchStarted(source="s", epoch=step)],
    "a lost watch is followed by syncs that never end": lambda _: [WatchLost(source="s"), sync("s")],
    "a sync goes on talking": lambda step: [sync("s")] * (step == 1) + [Put(source="s", object=build.node("n", cpu=1))],
    "two syncs overlap": lambda step: [sync(f"s{step % 2}"), SyncCompleted(source=f"s{1 - step % 2}")],
    "each sync has a new source": lambda step: [sync(f"s{step}")],
}


def sessions_while(scene, changes_at, seconds):
    """How many run while a producer sends these changes every second."""
    log, steps = scene.network.log(), count(1)
    scene.start_daemon(IMPATIENT)
    before = scene.next_session().session
    for _ in range(seconds):
        log.publish(changes_at(next(steps)))
        scene.pass_time(1)
    return log.closing().session - before


@pytest.mark.parametrize("kind", NEVER_CLOSING)
def test_syncs_and_batches_hold_up_sessions_no_longer_than_the_timeout(scene, kind):
    assert sessions_while(scene, NEVER_CLOSING[kind], TIMEOUT_S + 2) > 0


def test_a_source_that_goes_on_reopening_is_waited_for_less_and_less(scene):
    assert sessions_while(scene, lambda _: [sync("s")], 3 * TIMEOUT_S) > 10


def test_a_sync_is_waited_for_until_the_timeout(scene):
    assert sessions_while(scene, lambda _: [sync("s")], TIMEOUT_S - 1) == 0


@pytest.mark.parametrize("ids", ["of now", "in the future"])
def test_a_source_that_keeps_saying_that_its_watch_is_lost_is_waited_for(scene, ids):
    scene.network.missing_commands, log = (b"XSETID",), scene.network.log()
    if ids == "in the future":
        _, *fields = encode(WatchRestored(source="skewed"))
        words = (word for pair in zip(("v", "type", "data"), fields, strict=True) for word in pair)
        log.connection.call("XADD", log.key("changes"), "4102444800000-0", *words)
    assert sessions_while(scene, lambda _: [WatchLost(source="s")], 2 * TIMEOUT_S) == 0
    held_at = log.closing()
    scene.pass_time(TIMEOUT_S + 1)
    assert log.closing() != held_at
