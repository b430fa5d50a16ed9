"""What Tephra relies on in Volcano's controllers, and the stand-ins must do too. The tests play the scheduler."""

import time

import pytest

from tests.kube.live.manifests import GPU
from tests.kube.volcano.stand_ins import GROUP
from tests.kube.volcano.workloads import deployment, volcano_job
from tests.support.command import eventually

QUIET_S = 1
"""How long something is watched for not happening."""


@pytest.fixture(autouse=True)
def _installed(cluster):
    cluster.add_nodes(1)
    cluster.add_queues("root", "default")


def group_of(cluster, job):
    name = "{name}-{uid}".format(**cluster.get("VolcanoJob", job)["metadata"])
    return cluster.get("PodGroup", name)


def set_status(cluster, job, **status):
    cluster.patch("PodGroup", eventually(lambda: group_of(cluster, job))["metadata"]["name"], {"status": status})


def start(cluster, job, pods):
    set_status(cluster, job, phase="Inqueue")
    eventually(lambda: len(cluster.pods()) == pods and not cluster.bound())
    for name in cluster.pods():
        cluster.bind(name, "n0")
    eventually(lambda: cluster.job(job)[0] == "Running")
    return {name: pod["metadata"]["uid"] for name, pod in cluster.pods().items()}


def evict(cluster, pod):
    cluster.plane.call("DELETE", cluster.path("Pod", pod))


def test_a_job_gets_a_group_then_pods_once_that_is_admitted_and_loses_the_group_as_it_completes(cluster):
    cluster.submit(volcano_job("train", 3, 2, minimum=2, priority="low", run="2s"))
    spec = eventually(lambda: group_of(cluster, "train"))["spec"]
    assert (spec["minMember"], spec["minTaskMember"], spec["minResources"][GPU]) == (2, {"w": 2}, "4")
    assert (spec["queue"], spec["priorityClassName"]) == ("default", "low")
    time.sleep(QUIET_S)
    assert cluster.pods() == {}

    assert list(start(cluster, "train", 3)) == ["train-w-0", "train-w-1", "train-w-2"]
    eventually(lambda: cluster.job("train") == ("Completed", 0) and not group_of(cluster, "train"))
    assert [pod["status"]["phase"] for pod in cluster.pods().values()] == ["Succeeded"] * 3


def test_an_evicted_pod_is_replaced_alone_unless_a_policy_says_otherwise(cluster):
    cluster.submit(volcano_job("train", 2, 1))
    before = start(cluster, "train", 2)
    evict(cluster, "train-w-0")
    eventually(lambda: list(cluster.bound()) == ["train-w-1"] and len(cluster.pods()) == 2)
    assert (cluster.pods()["train-w-1"]["metadata"]["uid"], cluster.job("train")[1]) == (before["train-w-1"], 0)


def test_restart_job_acts_once_the_pod_has_gone_makes_all_anew_and_fails_the_job_the_third_time(cluster):
    cluster.submit(volcano_job("train", 2, 1, restarts_on=["PodEvicted"], stop="2s"))
    for restarts in (1, 2, 3):
        start(cluster, "train", 2)
        group = group_of(cluster, "train")["metadata"]["uid"]
        evict(cluster, "train-w-0")
        time.sleep(QUIET_S)
        assert cluster.job("train")[1] == restarts - 1
        eventually(lambda restarts=restarts: cluster.job("train")[1] == restarts and not cluster.bound())
        assert (group_of(cluster, "train") or {}).get("metadata", {}).get("uid") != group
    eventually(lambda: cluster.job("train")[0] == "Failed")


def test_the_phase_unknown_is_an_event_and_a_condition_is_copied_to_the_job_for_good(cluster):
    cluster.submit(volcano_job("train", 2, 1, restarts_on=["Unknown"]))
    condition = {"type": "Unschedulable", "status": "True", "message": "no pods yet"}
    set_status(cluster, "train", conditions=[condition])
    start(cluster, "train", 2)
    set_status(cluster, "train", phase="Running", conditions=[])
    copied = "PodGroupPending", f"PodGroup {cluster.namespace}:train unschedulable, reason: no pods yet"
    eventually(lambda: copied in cluster.job_events("train"))

    set_status(cluster, "train", phase="Unknown")
    eventually(lambda: cluster.job("train")[1] == 1)


def test_a_deployments_pods_get_a_group_that_is_named_after_their_replica_set(cluster):
    cluster.create(deployment("web", 2, 1, minimum=2))
    [replica_set] = eventually(lambda: cluster.get("ReplicaSet", f"{cluster.namespace}/")["items"])
    name = f"podgroup-{replica_set['metadata']['uid']}"
    eventually(lambda: [pod["metadata"]["annotations"].get(GROUP) for pod in cluster.pods().values()] == [name] * 2)
    assert cluster.get("PodGroup", name)["spec"]["minMember"] == 2
