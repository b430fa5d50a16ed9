"""Predicates and scorers, one at a time."""

from fractions import Fraction
from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from tephra_daemon.scheduler.config.parser import parse_config
from tephra_daemon.scheduler.framework.policy import Policy
from tephra_daemon.scheduler.placement.placer import Placer
from tephra_daemon.scheduler.plugins.queues.proportion import QueueDemand, water_fill
from tephra_events import (
    Constraints,
    HostPort,
    Namespace,
    NodeTerm,
    PodTerm,
    ReplicaSet,
    Requirement,
    Service,
    Taint,
    Toleration,
)
from tests.support import build
from tests.support.build import HOST, ZONE
from tests.support.world import World, binds

SCORERS = "leastrequested balancedresource nodeaffinity podaffinity tainttoleration imagelocality podtopologyspread"


def placer_for(world):
    policy = Policy(parse_config(world.model.config))
    return Placer(world.engine.cluster, policy.filters, policy.scorers)


def scores(plugin, *objects, **pod):
    """Each feasible node's score for the pod `p`."""
    config = build.config("allocate", [{"name": "predicates"}, plugin])
    world = World(config, *objects, build.pod("p", "j", **pod))
    cluster = world.engine.cluster
    found = placer_for(world).fit(cluster.tasks["ns/p"]).scores(now=True)
    return {node.name: float(score) for node, score in zip(cluster.table.nodes, found, strict=True) if score > -np.inf}


def only(*scorers):
    weights = {f"{name}.weight": 0 for name in SCORERS.split()} | {f"{name}.weight": 1 for name in scorers}
    return {"name": "nodeorder", "arguments": weights}


def open_nodes(*objects, **rules):
    return " ".join(scores(only(), *objects, constraints=Constraints(**rules)))


LABELLED = [build.node("a", labels={"gen": "4"}), build.node("b", labels={"gen": "10"}), build.node("c")]


@pytest.mark.parametrize(
    ("operator", "values", "expected"),
    [
        ("In", ("4", "5"), "a"),
        ("NotIn", ("4",), "b c"),
        ("Exists", (), "a b"),
        ("DoesNotExist", (), "c"),
        ("Gt", ("9",), "b"),
        ("Lt", ("9",), "a"),
        ("Gt", ("nine",), ""),
    ],
)
def test_node_affinity_operators(operator, values, expected):
    term = NodeTerm(labels=(Requirement(key="gen", operator=operator, values=values),))
    assert open_nodes(*LABELLED, node_affinity=(term,)) == expected


def test_terms_are_alternatives_and_an_empty_one_matches_nothing():
    by_name = NodeTerm(names=(Requirement(key="metadata.name", values=("c",)),))
    assert open_nodes(*LABELLED, node_affinity=(NodeTerm(), by_name, NodeTerm(labels=build.selector(gen="4")))) == "a c"


@pytest.mark.parametrize(
    ("toleration", "expected"),
    [
        (Toleration(key="other"), "soft"),
        (Toleration(key="gpu", value="a100"), "gpu soft"),
        (Toleration(key="gpu", value="h100"), "soft"),
        (Toleration(key="gpu", operator="Exists", effect="NoSchedule"), "soft"),
        (Toleration(key="node.kubernetes.io/unschedulable", operator="Exists"), "cordoned soft"),
        (Toleration(operator="Exists"), "cordoned down gpu soft"),
    ],
)
def test_taints_cordons_and_readiness(toleration, expected):
    nodes = [
        build.node("gpu", taints=(Taint(key="gpu", value="a100", effect="NoExecute"),)),
        build.node("soft", taints=(Taint(key="spot", effect="PreferNoSchedule"),)),
        build.node("cordoned", cordoned=True),
        build.node("down", ready=False),
    ]
    assert open_nodes(*nodes, tolerations=(toleration,)) == expected


@pytest.mark.parametrize(
    ("port", "expected"),
    [
        (HostPort(port=80), ""),
        (HostPort(port=80, address="10.0.0.1"), ""),
        (HostPort(port=80, address="10.0.0.2"), "n"),
        (HostPort(port=80, protocol="UDP"), "n"),
    ],
)
def test_host_ports_clash_by_protocol_and_address(port, expected):
    holder = build.pod(
        "holder", "x", on="n", constraints=Constraints(host_ports=(HostPort(port=80, address="10.0.0.1"),))
    )
    assert open_nodes(build.node("n"), holder, host_ports=(port,)) == expected


@pytest.mark.parametrize(
    ("scope", "expected"),
    [
        ({}, "a"),
        ({"namespaces": ("team",)}, "b"),
        ({"namespace_selector": build.selector(tier="gold")}, "b"),
        ({"namespace_selector": ()}, "a b"),
    ],
)
def test_pod_affinity_looks_in_the_namespaces_that_it_names(scope, expected):
    pods = [build.pod("db", "db", on="a"), build.pod("db", "db", on="b", namespace="team")]
    term = PodTerm(topology_key=HOST, selector=build.selector(job="db"), **scope)
    assert open_nodes(*LABELLED, *pods, Namespace(name="team", labels={"tier": "gold"}), affinity=(term,)) == expected


def test_spread_with_too_few_domains_counts_from_zero():
    objects = [build.node(name, zone=name) for name in "ab"] + [build.pod(name, "j", on=name) for name in "ab"]
    assert open_nodes(*objects, spread=build.spread("j").spread) == "a b"
    assert open_nodes(*objects, spread=build.spread("j", min_domains=3).spread) == ""


def test_a_predicate_can_be_switched_off():
    config = build.config("allocate", [{"name": "predicates", "arguments": {"predicate.TaintTolerationEnable": False}}])
    assert binds(World(config, build.node("n", cpu=1, taints=(Taint(key="t"),)), build.job("j", 1, cpu=1)).schedule())


def test_a_gated_pod_waits_until_its_gate_is_removed():
    group, pod = build.job("j", 1, cpu=1, gates=("approval",))
    world = World(build.helm(), build.node("n", cpu=1), group, pod)
    world.schedule()
    assert world.model.statuses["ns/j"].reason == "SchedulingGated"
    world.put(replace(pod, gates=()))
    assert binds(world.schedule()) == {"j-w-0": "n"}


def test_a_nominated_node_is_tried_first():
    nodes = [build.node("best", cpu=64), build.node("nominated", cpu=2)]
    world = World(build.config("allocate", "nodeorder"), *nodes, build.job("j", 1, cpu=1, nominated_node="nominated"))
    assert binds(world.schedule()) == {"j-w-0": "nominated"}


LOADED = [build.node("n", cpu=4, memory="8192Mi"), build.pod("old", "x", cpu=1, memory="2048Mi", on="n")]
ASKING = {"cpu": "500m", "scoring_requests": {"memory": 200 * 2**20}}


@pytest.mark.parametrize(
    ("scorer", "expected"), [("leastrequested", 67), ("mostrequested", 32), ("balancedresource", 93)]
)
def test_the_resource_scorers(scorer, expected):
    assert scores(only(scorer), *LOADED, **ASKING) == {"n": expected}


def test_balance_counts_gpus_if_the_pod_asks_for_them():
    # Fractions of 1/4, 1/4 and 1 have a standard deviation of 0.354.
    assert scores(only("balancedresource"), build.node("n", cpu=4, memory=4, gpu=1), cpu=1, memory=1, gpu=1) == {
        "n": 64
    }


def test_binpack_weighs_the_listed_resources():
    arguments = {"binpack.weight": 2, "binpack.resources": " nvidia.com/gpu", "binpack.resources.nvidia.com/gpu": 3}
    found = scores({"name": "binpack", "arguments": arguments}, build.node("n", cpu=4, gpu=2), cpu=1, gpu=1)
    assert found == {"n": (1 / 4 + 3 / 2) / 4 * 200}


def test_preferences_are_scaled_over_the_candidates():
    terms = tuple(NodeTerm(labels=build.selector(gen=gen), weight=weight) for gen, weight in (("4", 10), ("10", 30)))
    assert scores(only("nodeaffinity"), *LABELLED, constraints=Constraints(preferred_nodes=terms)) == {
        "a": 33,
        "b": 100,
        "c": 0,
    }
    soft = [Taint(key=key, effect="PreferNoSchedule") for key in "xy"]
    tainted = [build.node(f"n{count}", taints=tuple(soft[:count])) for count in range(3)]
    assert scores(only("tainttoleration"), *tainted) == {"n0": 100, "n1": 50, "n2": 0}


def test_pod_preferences_count_in_both_directions():
    def prefers(job, weight):
        return Constraints(
            preferred_pods=(PodTerm(topology_key=HOST, selector=build.selector(job=job), weight=weight),)
        )

    pods = [build.pod("friend", "friend", on="a"), build.pod("foe", "foe", on="b", constraints=prefers("j", -30))]
    assert scores(only("podaffinity"), *LABELLED, *pods, constraints=prefers("friend", 10)) == {
        "a": 100,
        "b": 0,
        "c": 75,
    }


def test_an_image_counts_by_its_size_and_by_how_many_nodes_have_it():
    nodes = [build.node("has", images={"work:latest": 1023 * 2**20}), build.node("lacks")]
    assert scores(only("imagelocality"), *nodes, images=("work",)) == {"has": 50, "lacks": 0}


def test_soft_spread_prefers_the_emptier_zone_and_gives_nothing_without_the_key():
    objects = [build.node("a", zone="a"), build.node("b", zone="b"), build.node("c"), *build.job("j", 2, on="a")]
    assert scores(only("podtopologyspread"), *objects, constraints=build.spread("j", ZONE, required=False)) == {
        "a": 0,
        "b": 100,
        "c": 0,
    }


@pytest.mark.parametrize(("kind", "owner"), [(Service, ""), (ReplicaSet, "ReplicaSet/web")])
def test_the_pods_of_a_service_or_an_owner_are_spread_by_default(kind, owner):
    objects = [build.node("a"), build.node("b"), *build.job("j", 1, on="a")]
    assert scores(only("podtopologyspread"), *objects, owner=owner) == {"a": 0, "b": 0}
    selecting = kind(name="web", namespace="ns", selector=build.selector(job="j"))
    assert scores(only("podtopologyspread"), *objects, selecting, owner=owner) == {"a": 66, "b": 100}


@given(st.integers(0, 2**32))
def test_rows_refreshed_one_by_one_or_in_batches_have_the_same_bits_as_a_fresh_view(seed):
    random = Random(seed)

    def size(most):
        return {
            "cpu": f"{random.randint(0, most * 1000)}m",
            "memory": random.randint(0, most * 2**47),
            "gpu": random.randint(0, most),
        }

    world = World(build.helm(), *(build.node(f"n{i}", **size(64)) for i in range(40)), build.pod("p", "j", **size(4)))
    kept, shape = placer_for(world), world.engine.cluster.tasks["ns/p"].shape
    for number, batch in enumerate((0, 1, 3, 15, 200, 2, 15)):
        pods = [build.pod(f"r{number}-{i}", "x", on=f"n{random.randrange(40)}", **size(8)) for i in range(batch)]
        leaving = pods[: random.randint(0, 1)]  # while one terminates, a node's present differs from its future
        world.put(pods, [replace(pod, terminating=True) for pod in leaving])
        old, new = kept.view(shape), placer_for(world).view(shape)
        for now in (True, False):
            assert old.scores(now).tolist() == new.scores(now).tolist()
        for pod in leaving:
            world.delete("Pod", pod.key)


@pytest.mark.parametrize(
    ("total", "vessels", "expected"),
    [
        (100, [(1, 0, 10), (1, 0, 100), (2, 0, 55)], [10, 35, 55]),
        (90, [(1, 50, 90), (1, 0, 90), (1, 0, 90)], [50, 20, 20]),
        (10, [(1, 0, 10)] * 3, [Fraction(10, 3)] * 3),
        (10, [(1, 20, 20), (1, 0, 5)], [20, 0]),
        (10, [(1, 0, 2), (9, 0, 3)], [2, 3]),
    ],
)
def test_deserved_is_the_exact_weighted_water_fill(total, vessels, expected):
    assert water_fill(total, [QueueDemand(*vessel) for vessel in vessels]) == expected
