"""The main paths, with our CRDs and with Volcano's."""

import re

import pytest

from tephra_events import Bind, Discard, Evict, Refused
from tephra_events.model.changes import WatchLost, WatchRestored
from tests.kube.live.manifests import GPU, gang, group, manifest, node, pod, queue
from tests.kube.live.plane import MANIFESTS
from tests.support.command import eventually

pytestmark = pytest.mark.parametrize("crds", ["ours", "volcano"], indirect=True)


def two_queues():
    return [queue(name, deserved={GPU: "4"}) for name in ("research", "production")]


def test_a_gang_from_a_job_waits_for_nodes_and_then_starts_whole(cluster):
    cluster.create(node("n1", cpu=1), queue("default"))
    cluster.start_daemon()
    cluster.start_bridge()
    cluster.plane.kubectl("apply", "-n", cluster.namespace, "-f", MANIFESTS / "job.yaml")

    eventually(lambda: [cluster.scheduled(name).get("reason") for name in cluster.pods()] == ["Unschedulable"] * 4)
    assert cluster.bound() == {}
    assert cluster.status("PodGroup", "hello")["phase"] == "Inqueue"
    eventually(lambda: len({name for name, text in cluster.events("FailedScheduling") if "NeverFits" in text}) == 4)
    described = cluster.plane.kubectl("describe", "pod", "-n", cluster.namespace, min(cluster.pods())).stdout
    assert "2 of its 4 pods fit" in described

    cluster.create(node("n2", cpu=1))
    eventually(lambda: len(cluster.events("Scheduled")) == 5)
    assert sorted(cluster.bound().values()) == ["n1", "n1", "n2", "n2"]
    for name in cluster.pods():
        assert cluster.scheduled(name)["status"] == "True"
        cluster.run(name)
    eventually(lambda: cluster.status("PodGroup", "hello").get("running") == 4)
    status = cluster.status("PodGroup", "hello")
    assert (status["phase"], [c["type"] for c in status["conditions"]]) == ("Running", ["Scheduled"])
    eventually(lambda: cluster.status("Queue", "default").get("running") == 1)
    assert cluster.status("Queue", "default")["allocated"]["cpu"] == "2"


def test_a_gang_keeps_to_one_rack(cluster):
    def rack(name, *nodes):
        members = [{"type": "Node", "selector": {"exactMatch": {"name": member}}} for member in nodes]
        return [manifest("HyperNode", name, spec={"tier": 1, "members": members}), *map(node, nodes)]

    cluster.create(rack("small", "n1"), rack("other", "n2"), pod("w-0", "train", gpu=4), pod("w-1", "train", gpu=4))
    cluster.create(group("train", 2, networkTopology={"mode": "hard", "highestTierAllowed": 1}))
    cluster.start_daemon()
    cluster.start_bridge()
    eventually(lambda: cluster.scheduled("w-0").get("reason") == "Unschedulable")

    cluster.create(rack("large", "n3", "n4"))
    eventually(lambda: sorted(cluster.bound().values()) == ["n3", "n4"])


def test_a_reclaim_evicts_pipelines_the_job_and_names_no_other_tenant(cluster):
    theirs = cluster.new_namespace()
    cluster.create(node("n1"), node("n2"), two_queues())
    cluster.create(gang("keep", 4, queue="research", on="n1", namespace=theirs))
    cluster.patch("Pod", f"{theirs}/keep-0", {"metadata": {"labels": {"volcano.sh/preemptable": "false"}}})
    cluster.create(gang("sweep", 2, gpu=2, queue="research", on="n2", namespace=theirs))
    cluster.create(gang("secret-project", 2, gpu=2, queue="production"))
    cluster.start_daemon()
    cluster.start_bridge()

    eventually(lambda: len(cluster.events("Evict", theirs)) == 4)
    assert cluster.terminating(theirs) == ["sweep-0", "sweep-1"]
    for _, message in cluster.events("Evict", theirs):
        assert "Reclaimed" in message
        assert "queue research uses" in message
        assert "another namespace" in message
        assert "secret-project" not in message
        assert cluster.namespace not in message
    eventually(lambda: [pod["status"].get("nominatedNodeName") for pod in cluster.pods().values()] == ["n2", "n2"])
    assert cluster.scheduled("secret-project-0")["reason"] == "Reserved"
    assert cluster.bound() == {}

    for victim in cluster.terminating(theirs):
        cluster.delete("Pod", f"{theirs}/{victim}")
    eventually(lambda: cluster.bound() == {"secret-project-0": "n2", "secret-project-1": "n2"})
    assert len(cluster.decisions(Evict)) == 2
    eventually(lambda: not any("nominatedNodeName" in pod["status"] for pod in cluster.pods().values()))
    assert cluster.scheduled("secret-project-0")["status"] == "True"


def test_nobody_is_evicted_for_a_gang_that_would_still_not_start(cluster):
    cluster.create(node("n1"), node("n2"), queue("research", deserved={GPU: "0"}))
    cluster.create(queue("production", deserved={GPU: "8"}), gang("sweep", 4, minimum=1, queue="research", on="n1"))
    cluster.create(pod("foreign", gpu=4, on="n2", scheduler="default-scheduler"))
    cluster.create(gang("train", 2, gpu=4, queue="production"))
    cluster.start_daemon()
    cluster.start_bridge()

    eventually(lambda: cluster.scheduled("train-0").get("reason") == "Unschedulable")
    [discard] = [d for d in cluster.decisions(Discard) if d.action == "reclaim"]
    assert (discard.reason, len(discard.evictions)) == ("NotEnoughVictims", 4)
    assert cluster.decisions(Evict) == []
    assert cluster.terminating() == []
    assert "nominatedNodeName" not in cluster.status("Pod", "train-0")


def test_no_victim_goes_and_no_phase_changes_if_a_budget_that_is_not_seen_yet_refuses_one(cluster, proxy):
    cluster.create(node("n1"), queue("research", deserved={GPU: "0"}), queue("production", deserved={GPU: "4"}))
    cluster.create(gang("guarded", 1, gpu=2, queue="research", on="n1"))
    cluster.create(gang("plain", 1, gpu=2, queue="research", on="n1"))
    cluster.start_daemon()
    cluster.start_bridge(through=proxy)
    eventually(lambda: cluster.status("PodGroup", "guarded").get("phase") == "Running")
    proxy.withholds = lambda event: event["object"].get("kind") == "PodDisruptionBudget"
    budget = {"minAvailable": 1, "selector": {"matchLabels": {"job": "guarded"}}}
    cluster.create(manifest("PodDisruptionBudget", "guard", spec=budget))
    eventually(lambda: cluster.status("PodDisruptionBudget", "guard")["currentHealthy"] == 1)
    cluster.create(gang("train", 1, gpu=4, queue="production"))

    eventually(lambda: len(cluster.changes(Refused)) >= 2)
    evictions = {evict.id: evict.pod.partition("/")[2] for evict in cluster.decisions(Evict)}
    refusals = {evictions[r.log_id, r.session, r.index]: r for r in cluster.changes(Refused)[:2]}
    assert "disruption budget" in refusals["guarded-0"].message
    assert (refusals["guarded-0"].blameless, refusals["plain-0"].blameless) == (False, True)
    assert cluster.terminating() == []
    assert {patch.body["status"].get("phase") for patch in proxy.seen("PATCH .*/podgroups/(guarded|plain)")} == {
        "Running"
    }
    assert disruption(cluster, "guarded-0") is None

    cluster.delete("PodDisruptionBudget", "guard")
    eventually(lambda: cluster.terminating() == ["guarded-0", "plain-0"])
    eventually(lambda: disruption(cluster, "guarded-0") == "PreemptionByScheduler")


def disruption(cluster, name):
    conditions = cluster.status("Pod", name)["conditions"]
    return next((condition["reason"] for condition in conditions if condition["type"] == "DisruptionTarget"), None)


@pytest.mark.parametrize("selectors", [[{}], [{"matchLabels": {"job": "guarded"}}] * 2], ids=["empty", "two"])
def test_no_victim_is_chosen_that_the_api_server_refuses(cluster, selectors):
    cluster.create(node("n1"), queue("research", deserved={GPU: "0"}), queue("production", deserved={GPU: "4"}))
    cluster.create(gang("guarded", 1, gpu=4, queue="research", on="n1"))
    for index, selector in enumerate(selectors):
        spec = {"minAvailable": 2 - len(selectors), "selector": selector}
        cluster.create(manifest("PodDisruptionBudget", f"guard-{index}", spec=spec))
        eventually(lambda index=index: cluster.status("PodDisruptionBudget", f"guard-{index}")["currentHealthy"])
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "guarded-0"}}
    assert cluster.plane.call("POST", cluster.path("Pod", "guarded-0", "eviction"), eviction, allow=(429, 500)) is None

    cluster.create(gang("train", 1, gpu=4, queue="production"))
    cluster.start_daemon()
    cluster.start_bridge()
    assert "protected: 1 by a PodDisruptionBudget" in eventually(lambda: cluster.scheduled("train-0"))["message"]
    assert cluster.decisions(Evict) == []


def test_a_pod_that_is_replaced_while_it_is_being_bound_is_not_bound_in_its_stead(cluster, proxy):
    hold = proxy.hold("POST .*/train-0/binding", times=1)
    cluster.create(node("small", gpu=1), gang("train", 1))
    cluster.start_daemon()
    cluster.start_bridge(through=proxy)
    eventually(lambda: hold.paths)

    cluster.delete("Pod", "train-0")
    cluster.create(pod("train-0", "train", gpu=4))
    hold.release()
    [refused] = eventually(lambda: cluster.changes(Refused))
    assert (refused.log_id, refused.session, refused.index) == cluster.decisions(Bind)[0].id
    assert cluster.bound() == {}

    cluster.create(node("large"), pod("next"))
    eventually(lambda: len(cluster.bound()) == 2)
    assert cluster.bound()["train-0"] == "large"


def test_a_bridge_that_is_killed_mid_gang_is_relieved_and_nothing_is_lost_or_repeated(cluster, proxy):
    hold = proxy.hold("POST .*/train-[4-7]/binding")
    cluster.create(node("n1"), node("n2"), gang("train", 8))
    cluster.start_daemon()
    first = cluster.start_bridge(through=proxy).wait_to_say("acting")
    cluster.start_bridge(through=proxy).wait_to_say("standing by")
    eventually(lambda: len(hold.paths) == 4 and len(cluster.bound()) == 4)

    first.kill()
    first.wait()
    proxy.forget_rules()
    hold.drop()
    eventually(lambda: cluster.status("PodGroup", "train").get("phase") == "Running")
    assert cluster.bound() == {bind.pod.partition("/")[2]: bind.node for bind in cluster.decisions(Bind)}
    assert len(cluster.decisions(Bind)) == len(proxy.seen("POST .*/binding")) == 8
    assert cluster.changes(Refused) == []


def test_scheduling_goes_on_after_the_api_server_has_restarted_and_forgotten_its_history(cluster, proxy):
    cluster.create(node("n1"), gang("old", 1, gpu=4, on="n1"), gang("train", 4))
    cluster.start_daemon()
    bridge = cluster.start_bridge(through=proxy)
    eventually(lambda: cluster.scheduled("train-3").get("reason") == "Unschedulable")

    cluster.plane.crash()
    eventually(lambda: cluster.changes(WatchLost))
    hold = proxy.hold("GET /api/v1/pods")
    cluster.plane.compact()
    cluster.plane.start()
    cluster.delete("Pod", "old-0")
    hold.release()
    eventually(lambda: len(cluster.bound()) == 4)
    assert re.search("listing again.*kind='Pod'", bridge.said)
    assert cluster.changes(WatchRestored)
    assert cluster.changes(Refused) == []
