"""Readers, on a real Redis and on an archive of the same log."""

import asyncio
import threading
from datetime import UTC, datetime

import pytest

import tephra_events as te
from tephra_events import testing as build
from tephra_events.model.checkpoint import Position
from tests.events.consuming.support import take, until_error
from tests.support.command import eventually, free_port

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
NOON_US, HOUR_US = int(NOON.timestamp()) * 10**6, 3600 * 10**6


@pytest.fixture
def logged(scribe):
    """Three sessions, at 11:00, noon and 13:00."""
    change = te.Put(source="s", object=build.node())
    return [
        *scribe.add(build.bind("a/1", queue="red"), build.bind("b/2"), changes=[change], time_us=NOON_US - HOUR_US),
        *scribe.add(build.evict("a/1", queue="red"), build.job_status("b/j"), time_us=NOON_US),
        *scribe.add(build.evict("b/2"), changes=[change] * 3, time_us=NOON_US + HOUR_US),
    ]


@pytest.fixture(params=["redis", "archive", "archive with checkpoints"])
def source(request, scribe, logged, tmp_path):
    scribe.memory.write(tmp_path / "log.tephra")
    if "checkpoints" in request.param:
        parts = [part for session in scribe.recorded for part in (session, checkpoint_after(session.closed))]
        te.write_archive(tmp_path / "log.tephra", te.Checkpoint(), parts)
    return scribe.url if request.param == "redis" else tmp_path / "log.tephra"


def time_of(decision):
    return datetime.fromtimestamp(decision.time_us // 10**6, UTC)


def read(source, **options):
    with te.Reader(source, follow=False, **options) as reader:
        return list(reader)


def test_a_reader_starts_at_the_start_a_session_a_time_or_now(source, logged):
    assert read(source) == read(source, start="2020-01-01T00:00:00Z") == logged
    assert read(source, start=2) == read(source, start=NOON) == logged[3:]
    assert read(source, start="2026-03-01T13:00:01+01:00") == logged[6:]
    assert read(source, start="now") == read(source, start=4) == read(source, start="2030-01-01T00:00:00Z") == []


def test_filters_combine(source, logged):
    assert read(source, types=te.Evict) == read(source, types=["evict"]) == [logged[3], logged[6]]
    assert read(source, queues="red") == read(source, namespaces=["a"]) == [logged[0], logged[3]]
    assert read(source, types=[te.Bind, te.JobStatus], namespaces="b") == [logged[1], logged[4]]
    assert read(source, types=te.Bind | te.Evict, namespaces="b") == [logged[1], logged[6]]
    assert read(source, types=[]) == read(source, queues=[]) == read(source, namespaces=[]) == []
    assert read(source, types=te.SessionClosed, queues="red") == [logged[2], logged[5], logged[7]]


def test_sessions_come_whole_with_their_changes_and_filtered_ones_only_if_they_hold_something(source, logged):
    whole = list(te.Reader(source, follow=False, changes=True).sessions())
    assert [(s.number, len(s.changes), len(s.decisions)) for s in whole] == [(1, 1, 2), (2, 0, 2), (3, 3, 1)]
    red = te.Reader(source, follow=False, queues="red").sessions()
    assert [(s.closed, s.decisions) for s in red] == [(logged[2], [logged[0]]), (logged[5], [logged[3]])]


@pytest.mark.parametrize("gone", [1, 3])
def test_sessions_before_one_whose_changes_are_gone_are_given_before_the_error(scribe, logged, gone):
    scribe.client.xdel(scribe.log.key("changes"), *(entry.id for entry in scribe.recorded[2].changes[:gone]))
    given, error = until_error(te.Reader(scribe.url, follow=False, changes=True).sessions(), te.TrimmedError)
    assert ([session.number for session in given], error.first_missing) == ([1, 2], 3)


@pytest.mark.parametrize("page", [1, 3, 2000])
def test_every_cursor_resumes_in_redis_just_behind_its_decision(source, scribe, logged, monkeypatch, page):
    monkeypatch.setattr("tephra_events.redis_log.client.PAGE_ENTRIES", page)
    reader = te.Reader(source, follow=False)
    cursors = [reader.cursor, *(reader.cursor for _ in reader)]
    for count, cursor in enumerate(cursors):
        assert read(source, after=cursor) == read(scribe.log, after=cursor) == logged[count:]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"start": 0}, "not start, now"),
        ({"start": "yesterday"}, "not start, now"),
        ({"start": NOON.replace(tzinfo=None)}, "no time zone"),
        ({"after": "3-1"}, "not a cursor"),
        ({"types": [te.Put]}, "not a type of decision"),
        ({"queue": "red"}, "unknown argument 'queue'"),
    ],
)
def test_a_bad_argument_is_named(options, complaint):
    with pytest.raises((te.InputError, TypeError), match=complaint):
        te.Reader(build.MemoryLog(), **options)


@pytest.mark.parametrize("start", ["start", "now", 2, 9, NOON, "2030-01-01T00:00:00Z"])
def test_a_cursor_keeps_the_start_until_something_is_read_and_no_part_of_it_is_a_cursor(source, scribe, logged, start):
    expected, cursor = read(source, start=start), te.Reader(source, start=start).cursor
    later = scribe.add(build.bind())
    expected += later if start not in (9, "2030-01-01T00:00:00Z") else []
    assert read(scribe.log, after=cursor.encode()) == expected
    for length in range(len(cursor)):
        with pytest.raises(te.InputError, match="not a cursor"):
            te.Reader(source, after=cursor[:length])


@pytest.mark.parametrize(
    ("source", "complaint"), [(None, "NoneType cannot be read"), ("localhost:1", "redis://localhost:1")]
)
def test_a_source_that_cannot_be_read_is_named(source, complaint):
    with pytest.raises(te.InputError, match=complaint):
        te.Reader(source)


def test_a_reader_that_has_read_nothing_yet_can_be_trimmed_past(scribe, logged):
    reader = te.Reader(scribe.log)
    scribe.trim_to(3)
    assert until_error(reader, te.TrimmedError)[1].first_missing == 1


def test_a_wrong_address_fails_at_once():
    with pytest.raises(te.UnreachableError):
        te.Reader(f"redis://127.0.0.1:{free_port()}")


def test_a_follower_goes_on_through_a_restart_of_redis(server, scribe, logged, caplog):
    reader, seen = te.Reader(scribe.log, start="now"), []
    thread = threading.Thread(target=seen.extend, args=[reader], daemon=True)
    thread.start()
    expected = scribe.add(build.bind())
    server.kill()
    eventually(lambda: "trying again" in caplog.text)
    server.start()
    expected += scribe.add(build.evict())
    eventually(lambda: seen == expected)
    reader.close()
    thread.join()


def test_an_outage_is_borne_only_as_long_as_asked(server, scribe):
    reader = te.Reader(scribe.log, retry_for_s=0.1)
    server.kill()
    with pytest.raises(te.UnreachableError):
        list(reader)


def test_being_trimmed_past_says_where_to_resume(scribe, logged):
    reader = te.Reader(scribe.log)
    assert take(reader, len(logged)) == logged
    later = [scribe.add(build.bind()) for _ in range(2)]
    scribe.trim_to(5)
    for _ in range(2):
        with pytest.raises(te.TrimmedError, match=r"session 4 is missing.*start=5") as caught:
            reader.poll()
    reader.seek(caught.value.resume_at)
    assert reader.poll() == later[1]
    assert read(scribe.log) == read(scribe.log, start=time_of(later[1][0])) == later[1]
    for start in (4, NOON, time_of(later[0][0])):
        with pytest.raises(te.TrimmedError, match="start=5"):
            read(scribe.log, start=start)


def test_trimming_only_what_was_read_is_no_gap_even_if_it_was_filtered_away(scribe, logged):
    reader = te.Reader(scribe.log, follow=False, types=te.Bind)
    assert list(reader) == logged[:2]
    later = scribe.add(build.bind())
    scribe.trim_to(4)
    assert read(scribe.log, after=reader.cursor) == later


def checkpoint_after(closed):
    position = Position(log_id=closed.log_id, session=closed.session, hash=closed.hash, time_us=closed.time_us)
    return te.Checkpoint(position=position)


def test_an_archive_that_begins_too_late_is_a_gap(scribe, logged, tmp_path):
    te.write_archive(tmp_path / "late", checkpoint_after(logged[2]), scribe.recorded[1:])
    assert read(tmp_path / "late") == read(tmp_path / "late", start=NOON) == logged[3:]
    for start in (1, "2020-01-01T00:00:00Z"):
        with pytest.raises(te.TrimmedError, match="start=2"):
            read(tmp_path / "late", start=start)


def test_a_hole_in_the_stream_comes_after_the_sessions_before_it(scribe, logged):
    scribe.client.xdel(scribe.log.key("decisions"), "2-1")
    given, error = until_error(te.Reader(scribe.log), te.GapError)
    assert (given, "decision 1 of session 2" in str(error)) == (logged[:3], True)


def test_a_new_log_id_raises_before_any_of_its_decisions_unless_logs_may_be_crossed(scribe, logged):
    scribe.memory.log_id = "second"
    later = scribe.add(build.bind())
    for source in (scribe.log, scribe.memory):
        reader = te.Reader(source, follow=False)
        given, error = until_error(reader, te.NewLogError)
        assert (given, error.resume_at, error.lost, "start=4" in str(error)) == (logged, 4, False, True)
        assert until_error(reader, te.NewLogError)[0] == []
        reader.seek(error.resume_at)
        assert list(reader) == later
        assert read(source, cross_logs=True) == logged + later


@pytest.mark.parametrize("log_id", ["second", build.LOG_ID])
@pytest.mark.parametrize(("survivors", "rewritten"), [(0, 0), (0, 5), (1, 0), (1, 1), (1, 2), (2, 3)])
def test_losing_what_was_read_raises_however_far_the_log_has_grown_again(scribe, logged, log_id, survivors, rewritten):
    reader = te.Reader(scribe.log, cross_logs=True)
    take(reader, len(logged))
    scribe.lose_all_after(survivors, log_id)
    for _ in range(rewritten):
        scribe.add(build.bind())
    for unlucky in (reader, te.Reader(scribe.log, after=reader.cursor)):
        with pytest.raises(te.NewLogError, match=f"start={survivors + 1}") as caught:
            unlucky.poll()
        assert caught.value.lost


def test_asyncio_reads_the_same(source, logged):
    async def both():
        async with te.AsyncReader(source, follow=False) as reader, te.AsyncReader(source, follow=False) as other:
            return [d async for d in reader], [s.number async for s in other.sessions()], reader.cursor == other.cursor

    assert asyncio.run(both()) == (logged, [1, 2, 3], True)


def test_cancelling_an_asyncio_read_loses_nothing_and_a_waiting_read_leaves_the_loop_free(scribe):
    async def scenario():
        expected, seen = [], []
        async with te.AsyncReader(scribe.log, start="now") as reader:
            for _ in range(20):
                waiting = asyncio.ensure_future(anext(reader))
                await asyncio.sleep(0.002)
                expected += scribe.add(build.bind())
                if not waiting.cancel():
                    seen.append(waiting.result())
            while len(seen) < len(expected):
                seen.append(await anext(reader))
            asyncio.get_running_loop().call_soon(reader.close)
            assert [d async for d in reader] == []
        assert seen == expected

    asyncio.run(scenario())


def test_an_asyncio_reader_resumes_after_an_error(scribe, logged):
    async def scenario():
        scribe.trim_to(3)
        async with te.AsyncReader(scribe.log, start=1, follow=False) as reader:
            with pytest.raises(te.TrimmedError) as caught:
                await anext(reader)
            await reader.seek(caught.value.resume_at)
            return [d async for d in reader]

    assert asyncio.run(scenario()) == logged[6:]
