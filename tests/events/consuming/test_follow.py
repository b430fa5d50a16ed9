"""Log.follow, on which a standby daemon and the bridge's mirror rest."""

import threading

import pytest

import tephra_events as te
from tephra_events import testing as build
from tephra_events.model.checkpoint import Position
from tests.events.consuming.support import until_error

CHANGE = te.Put(source="s", object=build.node())


@pytest.fixture
def logged(scribe):
    return [scribe.add(build.bind(), build.evict(), changes=[CHANGE] * count) for count in (2, 0, 3)]


def position_after(decisions):
    closed = decisions[-1]
    known = {"log_id": closed.log_id, "session": closed.session, "hash": closed.hash, "time_us": closed.time_us}
    return Position(**known, last_change=closed.changes_through)


@pytest.mark.parametrize("page", [1, 2, 2000])
def test_sessions_come_as_stored_and_decoded_from_any_position(scribe, logged, monkeypatch, page):
    monkeypatch.setattr("tephra_events.redis_log.client.PAGE_ENTRIES", page)
    expected = list(zip(scribe.recorded, logged, strict=True))
    for count, position in enumerate([Position(), *map(position_after, logged)]):
        assert list(scribe.log.follow(position)) == expected[count:]


def test_it_waits_for_the_next_session_and_ends_though_the_log_grows(scribe, logged):
    writer = threading.Timer(0.1, scribe.add)
    writer.start()
    sessions = scribe.log.follow(position_after(logged[-1]), wait_ms=30_000)
    assert next(sessions)[0].closed.session == 4
    writer.join()
    scribe.add()
    assert list(sessions) == []


def test_a_follower_that_was_trimmed_past_is_told_where_the_log_begins(scribe, logged):
    scribe.trim_to(3)
    with pytest.raises(te.TrimmedError, match="session 2 is missing from the decisions") as caught:
        list(scribe.log.follow(position_after(logged[0])))
    assert caught.value.resume_at == 3
    assert len(list(scribe.log.follow(position_after(logged[1])))) == 1


@pytest.mark.parametrize("rewritten", [0, 2, 4])
def test_a_position_that_redis_has_lost_is_noticed_however_far_the_log_has_grown_again(scribe, logged, rewritten):
    scribe.lose_all_after(1, build.LOG_ID)
    for _ in range(rewritten):
        scribe.add(build.bind(), build.evict())
    with pytest.raises(te.NewLogError, match="session 3 is no longer in Redis") as caught:
        list(scribe.log.follow(position_after(logged[-1]), cross_logs=True))
    assert caught.value.lost


def test_a_new_log_id_stops_the_follower_unless_logs_may_be_crossed(scribe, logged):
    scribe.memory.log_id = "second"
    scribe.add(build.bind())
    given, error = until_error(scribe.log.follow(Position()), te.NewLogError)
    assert (len(given), error.lost, "new id" in str(error)) == (3, False, True)
    assert len(list(scribe.log.follow(Position(), cross_logs=True))) == 4


@pytest.mark.parametrize("stream", ["changes", "decisions"])
def test_a_missing_entry_is_a_gap_after_the_sessions_before_it(scribe, logged, stream):
    scribe.client.xdel(scribe.log.key(stream), getattr(scribe.recorded[2], stream)[1].id)
    given, error = until_error(scribe.log.follow(Position()), te.GapError)
    assert (len(given), "session 3" in str(error)) == (2, True)
