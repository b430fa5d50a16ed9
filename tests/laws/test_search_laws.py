"""Law 18: a session's searching is bounded as a whole, goes on in turn, and keeps no job that fits waiting."""

import random
from itertools import pairwise

import pytest

from tephra_daemon.scheduler.victims.node_order import NodeOrder
from tephra_daemon.scheduler.victims.search import VictimSearch
from tephra_events import Constraints, Evict, HostPort, JobStatus, Reserve, SessionClosed
from tephra_events.model.objects import PodDisruptionBudget
from tephra_replay.verify import verify
from tests.replay.asking import answer, saved
from tests.support import build
from tests.support.world import World, binds, of_type

NODES = 12


def contended(seed, budget):
    """Full nodes whose pods a disruption budget protects, but on the last. Searches elsewhere fail, and only late."""
    draw = random.Random(seed)
    config = build.helm("enqueue, allocate, preempt", "proportion pdb", sessionSearchBudget=budget)
    world = World(config, build.priority_class(5), build.priority_class(9))
    world.put(PodDisruptionBudget(name="all", namespace="ns", selector=build.selector(guarded="yes"), allowed=1))
    for i in range(NODES):
        last = i == NODES - 1
        world.put(build.node(f"n{i}", cpu=64, memory="1Ti", gpu=4, zone="open" if last else "guarded"))
        world.put(build.job(f"r{i}", 4, minimum=0, on=f"n{i}", gpu=1, labels={} if last else {"guarded": "yes"}))
    guarded = Constraints(node_selector=build.selector(**{build.ZONE: "guarded"}))
    for i in range(draw.randint(4, 9)):
        world.put(build.job(f"hopeless{i}", 1, priority=9, cpu=i + 1, gpu=draw.randint(2, 4), constraints=guarded))
    world.put(build.job("entitled", 1, priority=5, gpu=4), build.job("fits", 1, cpu=1))
    return world


@pytest.fixture
def searches(monkeypatch):
    """The jobs for which victims were sought, in order."""
    sought, run = [], VictimSearch.run
    monkeypatch.setattr(
        VictimSearch, "run", lambda search, pool: (sought.append(search._preemptor.job.key), run(search, pool))[1]
    )
    return sought


@pytest.mark.parametrize("seed", range(8))
def test_law_18_a_session_stops_searching_and_still_binds_what_fits(searches, seed):
    world = contended(seed, budget=1)
    first = world.session()
    assert (len(searches), list(binds(first))) == (1, ["fits-w-0"])
    assert first[-1].searches_deferred > 0
    assert world.engine.next_session_us() == world.now_us


@pytest.mark.parametrize("seed", range(8))
def test_law_18_every_job_has_its_search_before_any_has_a_second(searches, seed):
    """That holds although the cluster keeps changing, and every backoff has run out by the next session."""
    world = contended(seed, budget=random.Random(seed).choice([1, 100, 300]))
    for number in range(12):
        world.put(build.job(f"small{number}", 1, cpu=1))
        world.wait(120)
        if of_type(world.session(), Evict):
            break
    before = searches[: searches.index("ns/entitled")] if "ns/entitled" in searches else None
    assert before
    assert len(before) == len(set(before))
    assert verify(world.run).failure is None


def test_a_costly_search_that_failed_is_repeated_only_after_a_change_and_a_pause(searches):
    world = contended(0, budget=1000)
    world.schedule()
    world.next_round()
    world.wait(5)
    world.schedule()
    searches.clear()

    world.put(PodDisruptionBudget(name="all", namespace="ns", selector=build.selector(guarded="yes"), allowed=4))
    assert (of_type(world.schedule(), Evict), searches) == ([], [])
    assert world.engine.next_session_us() == world.now_us + 1_000_000
    world.wait(1)
    assert {evict.for_job for evict in of_type(world.schedule(), Evict)} == {"ns/hopeless0"}


def test_failed_searches_leave_an_idle_cluster_idle():
    world = contended(0, budget=1)
    world.finish("ns/entitled")
    times = []
    while world.engine.next_session_us() is not None and len(times) < 100:
        world.now_us = max(world.now_us, world.engine.next_session_us())
        times.append(world.session()[-1].time_us)
    assert len(times) < 100
    assert sum(later > earlier for earlier, later in pairwise(times)) <= 1


def test_a_gang_of_many_unlike_pods_lets_a_job_that_came_with_it_go_first():
    world = World(build.helm(), [build.node(f"n{i}", cpu=64, pods=300) for i in range(2)], build.priority_class(9))
    world.put(
        build.group("unlike", 250, priority=9), [build.pod(f"u{i}", "unlike", cpu=f"{i + 1}m") for i in range(250)]
    )
    world.put(build.job("small", 1, cpu=1))
    assert list(binds(world.session())) == ["small-w-0"]
    assert len(binds(world.session())) == 250


@pytest.mark.parametrize("seed", range(6))
def test_a_gang_of_many_unlike_pods_evicts_only_what_it_needs_without_ordering_the_nodes_for_each(monkeypatch, seed):
    draw, orders, order = random.Random(seed), [], NodeOrder.__init__
    monkeypatch.setattr(NodeOrder, "__init__", lambda *given: (orders.append(1), order(*given))[1])
    world = World(build.helm("enqueue, allocate, preempt"), build.priority_class(9))
    for i in range(40):
        world.put(build.node(f"n{i}", cpu=64, memory="1Ti", gpu=4), build.job(f"r{i}", 4, minimum=0, on=f"n{i}", gpu=1))
    asks = [{"cpu": f"{1000 + i}m", "memory": f"{draw.randint(1, 99)}Gi", "gpu": draw.randint(1, 2)} for i in range(60)]
    world.put(
        build.group("unlike", 60, priority=9), [build.pod(f"u{i}", "unlike", **ask) for i, ask in enumerate(asks)]
    )
    decisions = world.schedule()
    assert (len(of_type(decisions, Reserve)), len(of_type(decisions, Evict))) == (60, sum(ask["gpu"] for ask in asks))
    assert len(orders) < 6


def test_preemptors_of_many_shapes_use_up_the_budget_sooner():
    def served_at_once(shapes):
        world = World(build.helm("enqueue, allocate, preempt", sessionSearchBudget=1000), build.priority_class(9))
        for i in range(200):
            world.put(build.node(f"n{i}", cpu=64, gpu=1), build.job(f"r{i}", 1, minimum=0, on=f"n{i}", gpu=1))
        world.put([part for i in range(80) for part in build.job(f"p{i}", 1, priority=9, gpu=1, cpu=1 + i % shapes)])
        return len(of_type(world.session(), Reserve))

    assert 16 < served_at_once(shapes=40) < served_at_once(shapes=16)


def test_a_new_job_that_gives_way_is_told_so():
    world = World(build.helm(), build.node("n0", cpu=64, pods=300), build.job("small", 1, cpu=1))
    world.put(build.group("unlike", 250), [build.pod(f"u{i}", "unlike", cpu=f"{i + 1}m") for i in range(250)])
    assert {status.job: status.reason for status in of_type(world.session(), JobStatus)}[
        "ns/unlike"
    ] == "SearchDeferred"
    assert len(binds(world.session())) == 250


def test_explain_asks_for_no_change_where_a_job_only_waits_for_its_turn(tmp_path):
    world = contended(0, budget=1)
    world.session()
    found = answer("explain", saved(world, tmp_path), "--job", "ns/entitled")
    assert {one["action"]: one["reason"] for one in found["attempts"]}["preempt"] == "SearchDeferred"
    assert [(remedy["kinds"], remedy["result"]) for remedy in found["remedies"]] == [([], "reserved")]


def test_a_pod_with_ten_thousand_host_ports_is_placed_and_keeps_clashing_pods_away():
    def with_ports(name, ports):
        return build.job(name, 1, cpu=1, constraints=Constraints(host_ports=tuple(HostPort(port=p) for p in ports)))

    world = World(build.helm(), build.node("n0", cpu=8), build.node("n1", cpu=8))
    world.put(with_ports("a", range(1000, 11_000)), with_ports("b", range(10_999, 21_000)), with_ports("c", [10_999]))
    assert binds(world.schedule()) == {"a-w-0": "n0", "b-w-0": "n1"}


def past_limits():
    many, terms = {f"example.com/r{i}": 1 for i in range(101)}, build.apart("other").anti_affinity
    yield "100 resource names in the requests", build.job("huge", 2, requests=many)
    yield "100 resource names in the minResources", build.job("huge", 2, cpu=1, min_resources=many)
    yield "100 terms", build.job("huge", 2, cpu=1, constraints=Constraints(anti_affinity=terms * 101))
    yield (
        "5000 requirements",
        build.job("huge", 2, cpu=1, constraints=Constraints(node_selector=build.selector(a="b") * 5001)),
    )
    yield "1000 claims", build.job("huge", 2, cpu=1, claims=tuple(f"c{i}" for i in range(1001)))


@pytest.mark.parametrize(
    ("limit", "job"), list(past_limits()), ids=lambda value: value if isinstance(value, str) else ""
)
def test_a_job_past_a_limit_is_told_which_and_delays_nobody(limit, job):
    world = World(build.helm(), build.node("n", cpu=8), job, build.job("small", 1, cpu=1))
    decisions = world.schedule()
    [status] = [d for d in of_type(decisions, JobStatus) if d.job == "ns/huge"][-1:]
    assert (status.reason, f"more than {limit}" in status.message) == ("Unsupported", True)
    assert list(binds(decisions)) == ["small-w-0"]
    assert not any(name.startswith("example.com") for name in world.engine.cluster.queues["default"].requested)
    assert not any(closed.searches_deferred for closed in of_type(decisions, SessionClosed))
    assert verify(world.run).failure is None
