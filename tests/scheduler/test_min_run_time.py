"""A queue's minimum run time."""

import pytest

from tests.support import build
from tests.support.world import START_US, World, evicted

MINUTE_US = 60_000_000
CONFIG = build.config("allocate, preempt, reclaim", "priority conformance", "gang", "proportion")


def started(*objects, minutes=30, **queue):
    queues = build.queue("top", min_run_time_us=minutes * MINUTE_US), build.queue("q", parent="top", **queue)
    world = World(CONFIG, build.node("n", gpu=4), *queues, *map(build.priority_class, (1, 9)), *objects)
    world.schedule()
    world.wait(60)
    world.start_bound_pods()
    return world


@pytest.mark.parametrize("queue", ["q", "default"])
def test_a_job_is_evicted_only_once_it_has_had_the_time_that_its_queue_inherits(queue):
    world = started(build.job("old", 2, gpu=2, queue="q", priority=1))
    world.put(build.job("new", 1, gpu=2, queue=queue, priority=9))
    assert not evicted(world.schedule())
    status, end_us = world.model.statuses["ns/new"], START_US + 30 * MINUTE_US
    assert (status.details.protected, status.details.protected_until_us) == ({"minRunTime": 2}, end_us)
    assert "minimum run time at 2026-01-01T00:30:00Z" in status.message
    world.restart()
    assert world.engine.next_session_us() == end_us
    world.now_us = end_us
    assert len(evicted(world.schedule())) == 2


def test_a_queue_can_switch_off_what_it_would_inherit():
    world = started(build.job("old", 2, gpu=2, queue="q", priority=1), min_run_time_us=0)
    world.put(build.job("new", 1, gpu=2, queue="q", priority=9))
    assert evicted(world.schedule())


@pytest.mark.parametrize(("minimum", "wanted", "victims"), [(2, 2, 2), (2, 3, 0), (0, 3, 3), (0, 4, 0)])
def test_spare_pods_may_go_but_never_the_last(minimum, wanted, victims):
    world = started(build.job("old", 4, minimum=minimum, gpu=1, queue="q", priority=1))
    world.put(build.job("new", 1, gpu=wanted, queue="q", priority=9))
    assert len(evicted(world.schedule())) == victims


def test_the_time_that_is_told_is_when_enough_victims_are_free_to_go():
    old = [
        build.job(f"old{i}", 1, gpu=1, queue="q", priority=1, on="n", started_us=START_US - i * MINUTE_US)
        for i in range(4)
    ]
    world = started(old, build.job("new", 1, gpu=2, queue="q", priority=9))
    assert world.model.statuses["ns/new"].details.protected_until_us == START_US + 28 * MINUTE_US


def test_a_gang_with_spare_pods_is_said_to_be_protected_by_its_minimum_run_time_too():
    world = started(build.job("old", 4, minimum=2, gpu=1, queue="q", priority=1))
    world.put(build.job("new", 1, gpu=4, queue="q", priority=9))
    world.schedule()
    details = world.model.statuses["ns/new"].details
    assert (details.protected, details.protected_until_us) == ({"minRunTime": 2}, START_US + 30 * MINUTE_US)
