"""Tephra and Kubernetes' own scheduler agree on whether a single pod's claims can be met."""

import os
import re
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from tephra_events import Bind, JobStatus
from tephra_events.manifests import to_object
from tests.kube.live.dra import results
from tests.kube.live.random_dra import RandomCluster
from tests.support import build
from tests.support.command import eventually
from tests.support.world import World, of_type

PODS_AT_ONCE = 60
ROUNDS = int(os.environ.get("TEPHRA_TEST_SCALE", "1"))
ADMIN_ACCESS = {"resource.kubernetes.io/admin-access": "true"}
GIVES_UP = re.compile("asks for all devices, but resource pool|because a claim constraint would not be satisfied")
ELSEWHERE = {"apiGroup": "example.com", "resource": "holders", "name": "holder", "uid": "1"}
"""A consumer, without which kube-scheduler would clear an allocation that is in its way."""


def set_up(cluster, drawn):
    """Returns the objects as the API server has them, with its defaults."""
    cluster.create(drawn.manifests)
    for name, allocation in drawn.allocations.items():
        status = {"allocation": allocation, "reservedFor": [ELSEWHERE]}
        cluster.patch("ResourceClaim", name, {"status": status}, "status")
    return [cluster.get(one["kind"], one["metadata"]["name"]) for one in drawn.manifests]


class Verdict(NamedTuple):
    """One scheduler's, on one pod."""

    pools: set[str] | None
    """Those of the devices that it allocated. None if it did not place the pod."""
    message: str = ""


def tephras_verdict(cluster, drawn, stored):
    pod = drawn.pod("tephra")
    pod["metadata"]["namespace"] = cluster.namespace
    decisions = World(build.helm(), *map(to_object, (*stored, pod))).schedule()
    for bind in of_type(decisions, Bind):
        return Verdict({one.device.split("/")[1] for one in bind.devices if one.claim in drawn.new_entries})
    return Verdict(None, of_type(decisions, JobStatus)[-1].message)


def kube_schedulers_verdicts(cluster, count):
    def conditions():
        found = {name: one for name, pod in cluster.pods().items() for one in pod["status"].get("conditions", ())}
        return len(found) == count and found

    tried, pools = eventually(conditions), defaultdict(set)
    for claim in cluster.get("ResourceClaim", "")["items"]:
        name, _, role = claim["metadata"]["name"].partition("-")
        pools[name].update(one["pool"] for one in results(claim) if not role.startswith("held"))
    return {
        name: Verdict(pools[name] if c["status"] == "True" else None, c.get("message", "")) for name, c in tried.items()
    }


def outcome(drawn, ours, theirs):
    """How they compare. Two differences are meant, and each is known by its own evidence."""
    assert not (ours.pools or set()) & drawn.incomplete_pools
    if (ours.pools is None) == (theirs.pools is None):
        return "neither" if ours.pools is None else "both"
    if theirs.pools and theirs.pools & drawn.incomplete_pools:
        return "kube-scheduler 1.34 allocates from an incomplete pool, which later releases do not"
    if GIVES_UP.search(theirs.message):
        return "kube-scheduler gives up on all nodes and sub-requests where `All` fails on one"
    return f"they disagree on {drawn.name}: Tephra has {ours}, kube-scheduler {theirs}"


def compare(cluster, seeds):
    cluster.namespace = cluster.new_namespace()
    cluster.patch("Namespace", cluster.namespace, {"metadata": {"labels": ADMIN_ACCESS}})
    clusters = list(map(RandomCluster, seeds))
    with ThreadPoolExecutor(4) as pool:
        stored = list(pool.map(lambda drawn: set_up(cluster, drawn), clusters))
    cluster.create([drawn.pod("default-scheduler") for drawn in clusters])
    with cluster.plane.kube_scheduler():  # only now, so that its first try of each pod has seen every object
        ours = [tephras_verdict(cluster, drawn, one) for drawn, one in zip(clusters, stored, strict=True)]
        theirs = kube_schedulers_verdicts(cluster, len(clusters))
    cluster.sweep_devices()
    return [outcome(drawn, verdict, theirs[drawn.name]) for drawn, verdict in zip(clusters, ours, strict=True)]


def test_both_schedulers_place_the_same_pods_on_random_clusters(cluster):
    outcomes = Counter()
    for start in range(0, ROUNDS * PODS_AT_ONCE, PODS_AT_ONCE):
        outcomes.update(compare(cluster, range(start, start + PODS_AT_ONCE)))
    print(*(f"{count}: {what}" for what, count in outcomes.most_common()), sep="\n")
    assert [what for what in outcomes if what.startswith("they disagree")] == []
    assert min(outcomes["both"], outcomes["neither"]) > 0.3 * outcomes.total()
