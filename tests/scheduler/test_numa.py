"""numa-aware: the four policies, the score, and how long a pick counts."""

import pytest
from msgspec.structs import replace

from tephra_events import Bind
from tests.support import build, cards, dra
from tests.support.dra import ClaimWorld, numa_aware, numatopology, pinning
from tests.support.world import binds, evicted, of_type

CONFIG = numa_aware(build.helm("enqueue, allocate, preempt"), weight=10)


def cluster(*objects, config=CONFIG):
    return ClaimWorld(config, build.node("n", cpu=16), *objects)


def picks(decisions):
    return [{pick.device: pick.cpus for pick in bind.numa} for bind in of_type(decisions, Bind)]


@pytest.mark.parametrize(
    ("policy", "free", "containers", "expected"),
    [
        ("none", (4, 4), (6,), [{}]),
        ("best-effort", (4, 4), (6,), [{"0": 4, "1": 2}]),
        ("best-effort", (1, 1), (6,), [{}]),
        ("restricted", (4, 4), (6,), []),
        ("restricted", (5, 8), (10,), [{"1": 8, "0": 2}]),
        ("single-numa-node", (8, 8), (10,), []),
        ("single-numa-node", (4, 8), (6,), [{"1": 6}]),
        ("single-numa-node", (8, 8), (5, 5), [{"0": 5, "1": 5}]),
        ("single-numa-node", (8, 8), (5, 5, 5), []),
    ],
)
def test_each_policy_admits_what_the_kubelet_would(policy, free, containers, expected):
    world = cluster(numatopology("n", *free, policy=policy), build.job("j", 1, **pinning(*containers)))
    assert picks(world.schedule()) == expected


@pytest.mark.parametrize("config", [build.helm(), build.config("allocate", "numa-aware:-enablePredicate")])
def test_nothing_is_judged_unless_the_plugin_filters(config):
    world = cluster(numatopology("n", 1, 1), build.job("j", 1, **pinning(6, policy="restricted")), config=config)
    assert picks(world.schedule()) == [{}]


def test_a_node_with_too_few_free_cpus_scores_lowest_under_best_effort():
    topologies = [numatopology(name, *free, policy="best-effort") for name, free in (("n", (1, 1)), ("o", (4, 4)))]
    world = cluster(build.node("o", cpu=16), topologies, build.job("j", 1, **pinning(6, policy="best-effort")))
    assert binds(world.schedule()) == {"j-w-0": "o"}


def two_placed():
    world = cluster(numatopology("n", 8, 8), build.job("old", 2, minimum=1, **pinning(5)))
    assert picks(world.schedule()) == [{"0": 5}, {"1": 5}]
    return world


def test_a_pick_outlasts_a_numatopology_that_cannot_have_seen_its_pod():
    world = two_placed()
    world.put(numatopology("n", 8, 7), build.job("new", 1, **pinning(4)))
    assert not binds(world.schedule())
    world.start_bound_pods()
    assert not binds(world.schedule())
    world.restart()
    assert not binds(world.schedule())


def test_a_pick_gives_way_to_what_the_kubelet_really_pinned():
    world = two_placed()
    world.start_bound_pods()
    world.put(numatopology("n", 0, 6), build.job("new", 1, **pinning(6)))
    assert picks(world.schedule()) == [{"1": 6}]


def test_a_pick_ends_with_a_refused_bind():
    world = two_placed()
    world.refuse(world.model.binds["ns/old-w-1"])
    world.put(build.job("new", 1, **pinning(8)))
    assert picks(world.schedule()) == [{"1": 8}]


def test_no_pod_is_evicted_for_cpus_whose_place_is_not_known():
    old, new = (build.job(name, 1, priority=p, **pinning(6)) for name, p in (("old", 1), ("new", 9)))
    running = [old[0], replace(old[1], node="n", phase="Running")]
    world = cluster(*map(build.priority_class, (1, 9)), numatopology("n", 5, 5), running, new)
    assert not evicted(world.schedule())
    assert world.model.statuses["ns/new"].details.rejected == {"NoNumaNodeFits": 1}


def test_a_pod_can_have_cards_claims_and_pinned_cpus_at_once():
    terms = cards.asking(memory=8, cpu=6) | dra.from_template("t") | {"pinned_cpus": (6,)}
    node = cards.node("n", 16), dra.pool("n", "T4", "T4", "T4"), numatopology("n", 8, 8)
    world = cluster(*node, dra.GPU_CLASS, dra.template("t"), config=cards.shared(CONFIG))
    world.put(build.job("j", 3, minimum=2, **terms))
    first, second = of_type(world.schedule(), Bind)
    assert [(one.kind, one.device) for one in (*second.devices, *second.numa)] == [
        ("vgpu", "n-a"),
        ("dra", f"{dra.DRIVER}/n/g1"),
        ("numa", "1"),
    ]
    world.put(replace(world.model.pods[first.pod], node="n", devices=first.devices[:1]))
    assert world.engine.cluster.tasks[first.pod].devices == first.devices + first.numa
