"""fairshare: the order of namespaces by past use, the gate, and queues that take turns."""

import math
from collections import Counter

import pytest

from tephra_daemon.cache.decay import decay
from tephra_daemon.cache.features.past_use import PastUses
from tephra_events import Bind
from tests.support import build
from tests.support.world import World, evicted, of_type

HOUR_US = 3_600_000_000


def config(actions="enqueue, allocate", queues="proportion", **arguments):
    fair = {"name": "fairshare", "arguments": {f"fairshare.{name}": value for name, value in arguments.items()}}
    quota = {"name": queues.removesuffix(" tree"), "enableHierarchy": queues.endswith("tree")}
    return build.config(
        actions, "priority conformance", "gang", [fair, {"name": "drf", "enablePreemptable": False}, quota]
    )


def jobs(namespace, count, name="j", **rest):
    return [build.job(f"{name}{i:02}", 1, namespace=namespace, gpu=1, **rest) for i in range(count)]


def bound(decisions):
    return Counter(bind.job.partition("/")[0] for bind in of_type(decisions, Bind))


def after_an_hour_of(namespace, settings):
    world = World(settings, build.node("n", gpu=4), jobs(namespace, 4, "first"))
    world.schedule()
    world.wait(3600)
    for index in range(4):
        world.finish(f"{namespace}/first{index:02}")
    return world


@pytest.mark.parametrize("half_lives", [0, 0.3, 1, 7.77, 500])
def test_decay_is_exponential(half_lives):
    assert decay(int(half_lives * HOUR_US), HOUR_US) == pytest.approx(2**-half_lives, rel=1e-12, abs=1e-60)


def test_the_namespace_that_has_used_less_goes_first_also_after_a_restart():
    world = after_an_hour_of("flood", config())
    world.schedule()
    world.restart()
    world.put(jobs("flood", 9), jobs("light", 3))
    assert bound(world.schedule()) == {"light": 3, "flood": 1}


@pytest.mark.parametrize("minutes", [60, "60"], ids=["a number", "in quotes, as for Volcano"])
def test_use_is_the_decayed_sum_of_what_was_allocated(minutes):
    world = after_an_hour_of("a", config(halfLifeMinutes=minutes))
    world.schedule()
    seconds = PastUses.of(world.engine.cluster).seconds(("default", "a"), world.now_us + HOUR_US)
    assert seconds == pytest.approx(4 * 3600 / math.log(2) / 2 / 2)


def test_namespaces_with_no_history_alternate():
    world = World(config(), build.node("n", gpu=6), jobs("flood", 9), jobs("light", 9))
    assert bound(world.schedule()) == {"flood": 3, "light": 3}


@pytest.mark.parametrize("arguments", [{"targetQueues": "other"}, {"resourceKey.default": "cpu"}])
def test_use_counts_only_in_the_target_queues_and_the_given_resource(arguments):
    world = after_an_hour_of("flood", config(**arguments))
    world.put(jobs("flood", 4), jobs("light", 4))
    assert bound(world.schedule()) == {"flood": 4}


def test_the_gate_admits_nothing_for_a_namespace_that_has_its_share_while_another_waits():
    world = World(config(enableEnqueueGate=True), build.node("n", gpu=4), jobs("flood", 4, "first"))
    world.schedule()
    world.put(jobs("flood", 1), jobs("light", 2))
    world.schedule()
    status = world.model.statuses["flood/j00"]
    assert (status.phase, status.reason, status.details.limit) == ("Pending", "FairShare", {build.GPU: 2})
    for job in ("light/j00", "light/j01", "flood/first00"):
        world.finish(job)
    assert bound(world.schedule()) == {"flood": 1}


def test_the_gate_does_not_hide_that_a_job_can_never_fit():
    world = World(config(enableEnqueueGate=True), build.node("n", gpu=4), jobs("flood", 4, "first"))
    world.schedule()
    world.put(build.job("huge", 1, namespace="flood", gpu=5))
    world.schedule()
    assert world.model.statuses["flood/huge"].reason == "NeverFits"


def rivals(settings, weights, **terms):
    queues = [
        build.queue(name, weight=weight, deserved={build.GPU: 8 * weight // sum(weights)}, **terms)
        for name, weight in zip("ab", weights, strict=True)
    ]
    gangs = [build.job(name, 2, gpu=4, queue=name) for name in "ab"]
    return World(settings, build.node("n", gpu=8), queues, gangs)


@pytest.mark.parametrize("queues", ["proportion", "capacity", "capacity tree"])
@pytest.mark.parametrize("weights", [(1, 1), (1, 3)])
def test_two_queues_that_each_need_the_whole_cluster_take_turns_by_their_weights(queues, weights):
    world = rivals(config("enqueue, allocate, reclaim", queues, queueShift=2, halfLifeMinutes=120), weights)
    periods = Counter()
    for _ in range(24 * 6):
        if evicted(world.schedule()):
            world.next_round()
        world.start_bound_pods()
        periods.update({pod.group for pod, _ in world.model.running()})
        world.wait(600)
    assert periods["a"] / periods.total() == pytest.approx(weights[0] / sum(weights), rel=0.15)


@pytest.mark.parametrize("queues", ["proportion", "capacity"])
def test_past_use_never_takes_a_queue_below_its_guarantee(queues):
    settings = config("allocate, reclaim", queues, queueShift=100)
    shares = [build.queue(name, deserved={build.GPU: 4}, guarantee={build.GPU: 2}) for name in "ab"]
    world = World(settings, build.node("n", gpu=8), shares, jobs("ns", 8, "a", queue="a"))
    world.schedule()
    world.start_bound_pods()
    world.wait(4 * 3600)
    world.put(jobs("ns", 8, "b", queue="b"))
    world.schedule()
    world.next_round()
    assert Counter(pod.group[0] for pod, _ in world.model.running()) == {"a": 2, "b": 6}


def test_without_the_shift_the_queue_that_came_first_keeps_the_cluster():
    world = rivals(config("enqueue, allocate, reclaim"), (1, 1))
    for _ in range(10):
        assert not evicted(world.next_round())
        world.wait(3600)
