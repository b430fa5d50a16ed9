"""AllocationReader on histories that are spelt out. tests/replay/accounting compares it with the engine."""

from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

import tephra_events as te
from tephra_daemon.offline import OfflineRun
from tephra_events import testing
from tephra_events.encoding.history import MemoryHistory
from tephra_events.model.times import HOUR_US
from tests.support import build
from tests.support.world import START_US, World, of_type

CONFIG = build.config("enqueue, allocate, preempt", "priority", "predicates")
TRIAL = te.Withdrawn(source="bridge", observing=True)


def at(hours):
    return datetime(2026, 1, 1, tzinfo=UTC) + timedelta(hours=hours)


def read(source, **period):
    """Each allocation as its pod's name, its queue, and its start and end in hours."""
    found = te.AllocationReader(source, **period)
    return sorted((a.pod[3:], a.queue, *((us - START_US) / HOUR_US for us in (a.start_us, a.end_us))) for a in found)


def lost(source, **period):
    return {a.pod[3:]: a.lost_us / HOUR_US for a in te.AllocationReader(source, **period) if a.lost_us}


def world_with(*objects):
    world = World(CONFIG, build.node("n", gpu=4), build.queue("a"), build.queue("b"), *objects)
    world.schedule()
    return world


def an_hour_later(world, *changes):
    world.wait(3600)
    world.send(*changes)
    return world.schedule()


def put(found, **fields):
    return te.Put(source="test", object=replace(found, **fields))


def delete(found):
    return te.Delete(source="test", kind=found.kind, key=found.key)


def refusal(decision):
    return te.Refused(source="test", log_id=decision.log_id, session=decision.session, index=decision.index)


def keep_checkpoint(world):
    world.run.append(world.engine.checkpoint())


def test_a_pod_holds_its_requests_from_its_bind_until_it_is_gone():
    _, pod = job = build.job("j", 1, gpu=2, queue="a", uid="u")
    world = world_with(job)
    an_hour_later(world, put(pod, node="n", phase="Running"))
    an_hour_later(world, put(pod, terminating=True))
    an_hour_later(world, delete(pod))
    an_hour_later(world)
    reader = te.AllocationReader(world.run)
    [held] = reader
    named = {"pod": "ns/j-w-0", "pod_uid": "u", "job": "ns/j", "queue": "a", "node": "n", "requests": pod.requests}
    assert held == te.Allocation(**named, start_us=START_US, end_us=START_US + 3 * HOUR_US)
    assert (held.namespace, held.hours, reader.period) == ("ns", 3, (at(0), at(4)))
    assert read(world.run, since=at(0.5), until="2026-01-01T03:30:00+02:00") == [("j-w-0", "a", 0.5, 1.5)]


def test_a_pod_follows_its_group_to_another_queue_and_stays_there_when_the_group_is_deleted():
    group, _ = job = build.job("j", 1, gpu=1, queue="a", on="n")
    world = world_with(job)
    an_hour_later(world, put(group, queue="b"))
    an_hour_later(world, delete(group))
    keep_checkpoint(world)
    an_hour_later(world)
    assert read(world.run) == [("j-w-0", "a", 0, 1), ("j-w-0", "b", 1, 3)]
    assert read(world.run, since=at(2.5)) == [("j-w-0", "b", 2.5, 3)]
    assert read(world.run.since(world.run.starts()[-1])) == [("j-w-0", "", 2, 3)]


def test_a_pod_that_starts_after_its_group_was_deleted_has_no_queue():
    group, pod = job = build.job("j", 1, gpu=8, queue="a")
    world = world_with(job)
    an_hour_later(world, delete(group))
    an_hour_later(world, put(pod, node="larger"))
    an_hour_later(world)
    assert read(world.run) == [("j-w-0", "", 2, 3)]


def test_a_bind_that_is_refused_after_the_period_costs_nothing_in_it():
    world = world_with(build.job("j", 2, gpu=1, queue="a"))
    an_hour_later(world)
    assert [a.confirmed for a in te.AllocationReader(world.run)] == [False, False]
    first, second = of_type(world.decisions, te.Bind)
    an_hour_later(world, refusal(first), put(world.model.pods[second.pod], node="n"))
    assert [(a.pod, a.hours, a.confirmed) for a in te.AllocationReader(world.run, until=at(1))] == [
        (second.pod, 1, True)
    ]


def test_a_trial_bills_the_pods_that_the_other_scheduler_started_and_none_of_its_own_binds():
    (_, pod), idle = job, _ = build.job("real", 1, gpu=1, queue="a"), build.job("idle", 1, gpu=1, queue="a")
    world = World(CONFIG, build.node("n", gpu=4), build.queue("a"), job, idle)
    world.send(TRIAL)
    assert len(of_type(world.schedule(), te.Bind)) == 2
    an_hour_later(world, TRIAL, put(pod, node="n", phase="Running"))
    keep_checkpoint(world)
    an_hour_later(world)
    assert read(world.run) == read(world.run, since=at(1)) == [("real-w-0", "a", 1, 2)]
    assert read(world.run, until=at(0.5)) == []


def evicting(minimum, **each):
    """Two pods have run for an hour when one is evicted. Returns the world, the Evict, the victim and the other."""
    world = world_with(build.priority_class(9))
    started = {"on": "n", "gpu": 2, "started_us": START_US}
    group, *pods = build.job("low", 2, minimum=1, **started | each)
    world.put(group, *pods)
    world.schedule()
    [evict] = of_type(an_hour_later(world, *map(put, build.job("high", 1, gpu=2, priority=9))), te.Evict)
    world.put(replace(group, min_member=minimum))
    world.schedule()
    return world, evict, *sorted(pods, key=lambda pod: pod.key != evict.pod)


def test_a_surplus_victim_loses_its_work_since_it_last_saved():
    world, _, victim, _ = evicting(minimum=1, checkpointed_us=START_US + HOUR_US // 4)
    an_hour_later(world, put(victim, terminating=True))
    an_hour_later(world, delete(victim))
    assert lost(world.run) == lost(world.run, until=at(2)) == {victim.name: 0.75}
    assert lost(world.run, since=at(2)) == {}


def test_a_gang_that_falls_below_its_minimum_loses_all_its_work_once():
    world, _, victim, other = evicting(minimum=2)
    an_hour_later(world, delete(victim))
    an_hour_later(world, delete(other))
    assert lost(world.run) == {victim.name: 1, other.name: 1}


def test_an_essential_victim_takes_its_jobs_work_along():
    world, _, victim, other = evicting(minimum=1)
    an_hour_later(world, put(victim, essential=True, terminating=True))
    assert lost(world.run) == {victim.name: 1, other.name: 1}


@pytest.mark.parametrize("outcome", ["refused", "observed", "finished first"])
def test_an_eviction_that_is_not_carried_out_loses_nothing(outcome):
    world, evict, victim, _ = evicting(minimum=2)
    first = {"refused": refusal(evict), "observed": TRIAL, "finished first": put(victim, phase="Succeeded")}[outcome]
    an_hour_later(world, first, delete(victim))
    assert lost(world.run) == {}


@pytest.fixture
def three_hours():
    """Sessions 1 to 4, an hour apart."""
    log = testing.MemoryLog()
    te.Producer(log, "test").put(testing.pod("ns/p", gpu=1, node="n"))
    for hour in range(4):
        log.add_session(time_us=START_US + hour * HOUR_US)
    return log


@pytest.mark.parametrize(
    ("period", "error", "text"),
    [
        ({"since": at(-1)}, te.TrimmedError, "begins before the history, which starts with session 1 at 2026"),
        ({"until": at(4)}, te.InputError, "beyond the history, which ends with session 4 at 2026-01-01T03:00:00Z"),
        ({"since": at(4)}, te.InputError, "beyond the history"),
        ({"until": 5}, te.InputError, "beyond the history"),
        ({"since": 3, "until": 2}, te.InputError, "ends before it begins"),
        ({"since": at(1.5), "until": 2}, te.InputError, "ends before it begins"),
        ({"since": at(2), "until": at(1)}, te.InputError, "ends before it begins"),
        ({"since": "yesterday"}, te.InputError, "not a time"),
        ({"until": at(1).replace(tzinfo=None)}, te.InputError, "no time zone"),
    ],
)
def test_a_period_that_the_history_does_not_cover_is_an_error(three_hours, period, error, text):
    with pytest.raises(error, match=text):
        read(three_hours, **period)


def test_a_missing_or_changed_session_is_an_error(three_hours):
    first, second, *rest = three_hours.sessions()
    with pytest.raises(te.GapError, match="session 2 is missing"):
        read(MemoryHistory(te.Checkpoint(), [first, *rest]))
    with pytest.raises(te.BrokenChainError, match="session 1"):
        read(MemoryHistory(te.Checkpoint(), [first._replace(changes=[]), second]))
    with pytest.raises(te.InputError, match="no sessions"):
        read(OfflineRun())


def test_a_new_log_id_is_an_error_for_the_periods_that_it_touches(three_hours):
    three_hours.log_id = "after-a-failover"
    for hour in (4, 5):
        three_hours.add_session(time_us=START_US + hour * HOUR_US)
    for period in ({}, {"until": at(3.5)}, {"since": at(3.5)}):
        with pytest.raises(te.NewLogError):
            read(three_hours, **period)
    assert read(three_hours, until=at(3)) + read(three_hours, since=5) == [
        ("p", "default", 0, 3),
        ("p", "default", 4, 5),
    ]
    assert read(three_hours, cross_logs=True) == [("p", "default", 0, 5)]


def test_the_period_is_not_known_before_the_end(three_hours):
    with pytest.raises(te.InputError, match="only once"):
        _ = te.AllocationReader(three_hours).period
