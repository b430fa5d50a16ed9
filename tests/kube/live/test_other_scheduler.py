"""The bridge does not act beside another scheduler, which the tests play, and leaves a clean cluster behind."""

from datetime import UTC, datetime

import pytest
import yaml

from tephra_daemon.kube.client.resources import OPTIONAL_TO_ACT
from tephra_events import Bind
from tests.kube.live.manifests import gang, manifest, node, pod, queue
from tests.kube.live.plane import MANIFESTS
from tests.support.command import eventually, free_port, metrics

REFUSING = "refusing to act"


def lease(namespace, renewed):
    spec = {
        "holderIdentity": "volcano-0",
        "leaseDurationSeconds": 3600,
        "renewTime": f"{renewed:%Y-%m-%dT%H:%M:%S.%fZ}",
    }
    return manifest("Lease", "volcano", namespace=namespace, spec=spec)


def sign_of_volcano(kind, namespace):
    if kind == "Lease":
        return lease(namespace, datetime.now(UTC))
    running = pod("volcano", namespace=namespace, scheduler="default-scheduler", on="n1")
    running["metadata"]["labels"] = {"app": "volcano-scheduler"}
    return running


@pytest.mark.parametrize("kind", ["Lease", "Pod"])
def test_nothing_is_written_until_volcanos_scheduler_has_gone_nor_once_it_is_back(cluster, proxy, kind):
    system, port = cluster.new_namespace(), free_port()
    cluster.create(node("n1"), queue("default"), sign_of_volcano(kind, system), gang("first", 1))
    cluster.start_daemon()
    bridge = cluster.start_bridge("--volcano-namespace", system, "--listen", f"127.0.0.1:{port}", through=proxy)
    bridge.wait_to_say(REFUSING)
    eventually(lambda: cluster.decisions(Bind))
    assert f"{system}/volcano; scale it to 0" in bridge.said
    assert [metrics(port)[f"tephra_bridge_{name}"] for name in ("other_scheduler", "ready")] == [1, 0]
    eventually(lambda: "NOT ACTING: Volcano's scheduler" in cluster.tephra("status").stdout)
    assert proxy.seen("PATCH|POST (?!.*reviews)") == []

    cluster.delete(kind, f"{system}/volcano")
    eventually(lambda: cluster.bound() and cluster.status("Queue", "default").get("running"))
    assert [metrics(port)[f"tephra_bridge_{name}"] for name in ("other_scheduler", "ready")] == [0, 1]
    assert "NOT ACTING" not in cluster.tephra("status").stdout

    cluster.create(sign_of_volcano(kind, system))
    eventually(lambda: "running" not in cluster.status("Queue", "default"))
    cluster.create(gang("second", 1))
    eventually(lambda: cluster.decisions(Bind)[-1].job.endswith("/second"))
    assert (len(proxy.seen("/binding")), bridge.said.count(REFUSING)) == (1, 2)


def test_a_lease_that_ran_out_or_a_tenants_likeness_of_volcano_stops_nothing(cluster):
    system = cluster.new_namespace()
    cluster.create(node("n1"), lease(system, datetime(2020, 1, 1, tzinfo=UTC)), gang("train", 1))
    cluster.create([sign_of_volcano(kind, cluster.namespace) for kind in ("Lease", "Pod")])
    cluster.start_daemon()
    bridge = cluster.start_bridge("--volcano-namespace", system)
    eventually(lambda: "train-0" in cluster.bound())
    assert REFUSING not in bridge.said


@pytest.mark.parametrize("allowed", [False, True])
def test_another_binder_of_tephras_pods_stops_it_unless_that_is_allowed(cluster, allowed):
    cluster.create(node("n1"), gang("own", 1), gang("large", 1, gpu=8), pod("theirs", scheduler="default-scheduler"))
    cluster.start_daemon()
    bridge = cluster.start_bridge(*["--allow-other-scheduler"] * allowed)
    cluster.bind("theirs", "n1")
    eventually(lambda: "own-0" in cluster.bound() and cluster.scheduled("large-0"))
    assert REFUSING not in bridge.said

    cluster.bind("large-0", "n1")
    if not allowed:
        bridge.wait_to_say(f"another scheduler has bound {cluster.namespace}/large-0 to n1").wait_to_say("observing")
    cluster.create(gang("light", 1, requests={"cpu": "1"}))
    eventually(lambda: cluster.decisions(Bind)[-1].job.endswith("/light"))
    assert allowed or "light-0" not in cluster.bound()
    eventually(lambda: "light-0" in cluster.bound())  # for one that refuses, once the other has been quiet
    assert (REFUSING in bridge.said) == (not allowed)


def test_a_scheduler_that_only_says_why_pods_wait_is_noticed_too(cluster):
    cluster.create(node("n1"), gang("large", 1, gpu=8), pod("theirs", gpu=8, scheduler="default-scheduler"))
    cluster.start_daemon()
    bridge = cluster.start_bridge()
    eventually(lambda: cluster.scheduled("large-0"))
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "0/1 nodes fit"}
    for name in ("theirs", "large-0"):
        cluster.patch("Pod", name, {"status": {"conditions": [condition]}}, "status")
    bridge.wait_to_say(f"another scheduler has marked {cluster.namespace}/large-0 unschedulable")
    assert "theirs" not in bridge.said


def test_the_way_back_names_the_pods_that_volcano_will_not_serve_and_leaves_no_counts(cluster):
    cluster.create(node("n1"), queue("team"), gang("ours", 1, queue="team", scheduler="tephra"), gang("any", 1))
    cluster.start_daemon()
    acting = cluster.start_bridge()
    eventually(lambda: cluster.status("Queue", "team").get("running") == 1)
    assert acting.stop() == 0
    assert list(cluster.status("Queue", "team")) == ["allocated"]

    trial = cluster.start_bridge(act=False).wait_to_say("no scheduler serves schedulerName: tephra")
    assert (f"{cluster.namespace}/ours-0" in trial.said, "any-0" in trial.said) == (True, False)


def test_a_bridge_with_only_the_rights_that_it_must_have_warns_and_acts(cluster, plane):
    role, _ = yaml.safe_load_all((MANIFESTS / "act/rbac.yaml").read_text())
    for rule in role["rules"]:
        rule["verbs"] = [
            v
            for v in rule["verbs"]
            if not any(p.verb == v and p.resource in rule["resources"] for p in OPTIONAL_TO_ACT)
        ]
    role["rules"] = [rule for rule in role["rules"] if rule["verbs"]]
    plane.let_bridge_act(True)
    plane.kubectl("apply", "-f", "-", input=yaml.safe_dump(role))
    try:
        cluster.create(node("n1"), gang("train", 1))
        cluster.start_daemon()
        bridge = cluster.start_bridge()
        eventually(cluster.bound)
        warnings = [line for line in bridge.said.splitlines() if "carrying on without the right to" in line]
        assert len(warnings) == len(set(OPTIONAL_TO_ACT.values()))
        for right, effect in OPTIONAL_TO_ACT.items():
            assert any(f"{right.verb} {right.resource}," in line and effect in line for line in warnings)
    finally:
        plane.kubectl("apply", "-f", MANIFESTS / "act/rbac.yaml")
