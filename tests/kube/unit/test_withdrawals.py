"""The two ways in which a bridge takes decisions back without blaming a pod."""

from tephra_daemon.cache.features.backoffs import Backoffs
from tephra_daemon.cache.features.short_gangs import ShortGangs
from tephra_events import Bind, Evict, Refused, Release
from tephra_events.model.changes import Put, Withdrawn
from tests.support import build
from tests.support.world import World, binds, evicted, of_type

PREEMPT = build.config("enqueue, allocate, preempt", "priority conformance", "gang", "predicates proportion")


def contested(**settings):
    low = [build.job(name, 1, cpu=2, on="n1", priority=1) for name in ("a", "b")]
    classes = build.priority_class(1), build.priority_class(9)
    config = PREEMPT | {"tephra": settings}
    return World(config, build.node("n1", cpu=4), *classes, *low, build.job("high", 1, cpu=4, priority=9))


def refuse(world, decision, **how):
    world.send(Refused(source="test", log_id=decision.log_id, session=decision.session, index=decision.index, **how))


def test_withdrawn_binds_use_no_capacity_and_are_made_again_at_once():
    world = World(build.helm(), build.node("n1", cpu=4), build.job("first", 2, cpu=2))
    made = binds(world.schedule())
    world.send(Withdrawn(source="test", observing=True))
    assert binds(world.schedule()) == made

    other = build.pod("other", "", cpu=1, on="n1", scheduler="default-scheduler")
    world.send(Withdrawn(source="test", observing=True), Put(source="test", object=other))
    assert binds(world.schedule()) == {}
    cluster = world.engine.cluster
    assert cluster.nodes["n1"].used["cpu"] == 1000
    assert (cluster.unsettled, Backoffs.of(cluster).active, ShortGangs.of(cluster).disrupted) == ({}, {}, {})


def test_withdrawn_evictions_count_against_no_limit_however_often_they_are_made():
    world = contested(maxEvictionsPerMinute=2)
    for _ in range(6):
        assert evicted(world.schedule()) == ["a-w-0", "b-w-0"]
        world.send(Withdrawn(source="test", observing=True))
    decisions = world.schedule()
    assert [release.reason for release in of_type(decisions, Release)] == ["RoomLost"]


def test_a_blameless_refusal_leaves_the_pod_a_candidate():
    world = contested()
    guarded, plain = of_type(world.schedule(), Evict)
    refuse(world, guarded)
    refuse(world, plain, blameless=True)
    assert evicted(world.schedule()) == []
    assert [task.key for task in Backoffs.of(world.engine.cluster).active] == [guarded.pod]


def test_a_blamelessly_refused_bind_is_made_again_at_once():
    world = World(build.helm(), build.node("n1", cpu=4), build.job("job", 2, cpu=1))
    for bind in of_type(world.schedule(), Bind):
        refuse(world, bind, blameless=True)
    assert len(binds(world.schedule())) == 2
