"""Tephra and Kubernetes' own scheduler agree on whether a single pod's claims can be met."""

import os
from concurrent.futures import ThreadPoolExecutor

from tephra_events import Bind
from tephra_events.manifests import to_object
from tests.kube.live.random_dra import RandomCluster
from tests.support import build
from tests.support.command import eventually
from tests.support.world import World, of_type

PODS_AT_ONCE = 60
ROUNDS = int(os.environ.get("TEPHRA_TEST_SCALE", "1"))
ADMIN_ACCESS = {"resource.kubernetes.io/admin-access": "true"}
ELSEWHERE = {"apiGroup": "example.com", "resource": "holders", "name": "holder", "uid": "1"}
"""A consumer, without which kube-scheduler would clear an allocation that is in its way."""


def set_up(cluster, drawn):
    """Returns the objects as the API server has them, with its defaults."""
    cluster.create(drawn.manifests)
    for name, allocation in drawn.allocations.items():
        status = {"allocation": allocation, "reservedFor": [ELSEWHERE]}
        cluster.patch("ResourceClaim", name, {"status": status}, "status")
    return [cluster.get(one["kind"], one["metadata"]["name"]) for one in drawn.manifests]


def tephra_places(cluster, drawn, stored):
    pod = drawn.pod("tephra")
    pod["metadata"]["namespace"] = cluster.namespace
    return bool(of_type(World(build.helm(), *map(to_object, (*stored, pod))).schedule(), Bind))


def verdicts(cluster):
    """kube-scheduler's, with its message, for the pods that it has tried."""
    conditions = {name: pod["status"].get("conditions", ()) for name, pod in cluster.pods().items()}
    return {name: (c["status"] == "True", c.get("message")) for name, some in conditions.items() for c in some}


def compare(cluster, seeds):
    cluster.namespace = cluster.new_namespace()
    cluster.patch("Namespace", cluster.namespace, {"metadata": {"labels": ADMIN_ACCESS}})
    clusters = list(map(RandomCluster, seeds))
    with ThreadPoolExecutor(4) as pool:
        stored = list(pool.map(lambda drawn: set_up(cluster, drawn), clusters))
    cluster.create([drawn.pod("default-scheduler") for drawn in clusters])
    with cluster.plane.kube_scheduler():  # only now, so that its first try of each pod has seen every object
        ours = {drawn.name: tephra_places(cluster, drawn, one) for drawn, one in zip(clusters, stored, strict=True)}
        theirs = eventually(lambda: len(found := verdicts(cluster)) == len(clusters) and found)
    cluster.sweep_devices()
    return {name: (ours[name], *theirs[name]) for name in ours}


def test_both_schedulers_place_the_same_pods_on_random_clusters(cluster):
    outcomes = {}
    for start in range(0, ROUNDS * PODS_AT_ONCE, PODS_AT_ONCE):
        outcomes |= compare(cluster, range(start, start + PODS_AT_ONCE))
    placed = sum(theirs for _, theirs, _ in outcomes.values())
    print(f"kube-scheduler placed {placed} of {len(outcomes)} pods")
    assert {name: outcome for name, outcome in outcomes.items() if outcome[0] != outcome[1]} == {}
    assert 0.3 < placed / len(outcomes) < 0.7
