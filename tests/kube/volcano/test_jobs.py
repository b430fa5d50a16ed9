"""The life of jobs under Tephra, beside Volcano's controllers."""

import json

import pytest

from tephra_events import Bind, Evict, Refused
from tests.kube.live.manifests import manifest, node
from tests.kube.volcano.workloads import deployment, volcano_job
from tests.support import build
from tests.support.command import eventually

RESTARTS = ["PodEvicted"]
FORWARD = ["Pending", "Inqueue", "Running", "Completed"]


def only_go_forward(cluster, job):
    """Whether none of the job's PodGroups has been Unknown, or gone back to an earlier phase."""
    return all(shown == [phase for phase in FORWARD if phase in shown] for shown in cluster.phases_of(job))


def test_on_a_fresh_install_a_job_runs_ends_and_is_found_by_its_name(cluster):
    cluster.add_nodes(1)
    assert cluster.get("Queue", "default") is None
    cluster.start_tephra(build.helm())
    assert cluster.get("Queue", "root")["spec"]["reclaimable"] is False
    cluster.submit(volcano_job("first", 2, 4, run="2s"))

    eventually(lambda: cluster.job("first") == ("Completed", 0))
    assert only_go_forward(cluster, "first")
    assert "Scheduled" in (reasons := dict(cluster.job_events("first")))
    assert not {"PodGroupPending", "Unschedulable"} & set(reasons)
    name = f"{cluster.namespace}/first"
    eventually(lambda: " Completed " in cluster.tephra("get", "job", name).stdout)
    assert "went to n0" in cluster.tephra("replay", "explain", "--job", name).stdout
    assert "Bind" in cluster.tephra("replay", "story", "--job", name).stdout


def test_a_job_says_why_it_waits_until_it_starts_and_then_no_longer(cluster):
    cluster.add_nodes(1)
    cluster.start_tephra()
    cluster.submit(volcano_job("first", 1, 8))
    eventually(lambda: cluster.running("first"))
    cluster.submit(volcano_job("second", 1, 8))
    eventually(lambda: "NoNodeFits" in cluster.describe_job("second"))

    cluster.delete("VolcanoJob", "first")
    eventually(lambda: "Scheduled" in dict(cluster.job_events("second")))
    assert "Unschedulable" not in dict(cluster.job_events("second"))
    assert "its minimum" not in dict(cluster.job_events("second")).get("PodGroupPending", "")


def test_a_job_whose_second_role_waits_for_the_first_names_the_role_that_has_no_pods_now(cluster):
    job = volcano_job("staged", 2, 1)
    [workers] = job["spec"]["tasks"]
    job["spec"]["tasks"] = [workers | {"name": "ps", "replicas": 1}, workers | {"dependsOn": {"name": ["ps"]}}]
    cluster.add_nodes(1)
    cluster.start_tephra()
    cluster.submit(job)
    eventually(lambda: "for the role w is 2" in cluster.describe_job("staged"))
    assert "role ps" not in cluster.describe_job("staged")
    assert "for the role w is 2" in cluster.scheduled("staged-ps-0")["message"]


@pytest.mark.parametrize("stop_most", [None, "3s"], ids=["together", "one by one"])
@pytest.mark.parametrize("action", ["preempt", "reclaim"])
def test_a_victim_restarts_once_says_why_and_runs_again_when_there_is_capacity(cluster, action, stop_most):
    cluster.add_nodes(1)
    cluster.start_tephra(build.helm("enqueue, allocate, preempt, reclaim"))
    cluster.add_queues("other")
    victims = ("a", "b")
    cluster.submit(
        *(volcano_job(name, 4, 1, priority="low", restarts_on=RESTARTS, stop_most=stop_most) for name in victims)
    )
    eventually(lambda: all(cluster.job(name)[0] == "Running" for name in victims))
    cluster.submit(volcano_job("urgent", 1, 4, **({"priority": "high"} if action == "preempt" else {"queue": "other"})))

    eventually(lambda: cluster.running("urgent"))
    [victim] = {evict.pod.partition("/")[2].partition("-")[0] for evict in cluster.decisions(Evict)}
    [told] = eventually(lambda: [text for reason, text in cluster.job_events(victim) if reason == "Evict"])
    assert f"capacity for {cluster.namespace}/urgent" in told
    assert told in cluster.describe_job(victim)

    cluster.delete("VolcanoJob", "urgent")
    eventually(lambda: len(cluster.running(victim)) == 4)
    assert sorted(cluster.job(name)[1] for name in victims) == [0, 1]
    assert (len(cluster.decisions(Evict)), only_go_forward(cluster, victim)) == (4, True)


def test_a_job_is_not_evicted_so_often_that_it_fails(cluster):
    cluster.add_nodes(1)
    cluster.start_tephra()
    cluster.submit(volcano_job("low", 1, 8, priority="low", restarts_on=RESTARTS, stop="200ms"))
    for restarts in range(3):
        eventually(lambda restarts=restarts: cluster.running("low") and cluster.job("low") == ("Running", restarts))
        cluster.submit(volcano_job(f"urgent{restarts}", 1, 8, priority="high", run="1s"))
        if restarts < 2:
            eventually(lambda restarts=restarts: cluster.job(f"urgent{restarts}")[0] == "Completed")
    eventually(lambda: "protected: 1 by maxRetry" in cluster.describe_job("urgent2"))
    assert cluster.job("low") == ("Running", 2)


def test_two_elastic_jobs_that_restart_whole_settle_on_half_each(cluster):
    cluster.add_nodes(4)
    cluster.start_tephra()
    cluster.add_queues("other")
    cluster.submit(volcano_job("first", 4, 8, minimum=1, restarts_on=RESTARTS))
    eventually(lambda: len(cluster.running("first")) == 4)
    cluster.submit(volcano_job("second", 4, 8, minimum=1, restarts_on=RESTARTS, queue="other"))
    eventually(
        lambda: [len(cluster.running(name)) for name in ("first", "second")] == [2, 2] and cluster.job("first")[1]
    )
    eventually(lambda: [cluster.job(name) for name in ("first", "second")] == [("Running", 1), ("Running", 0)])
    assert len(cluster.decisions(Evict)) == 4


def test_a_refused_eviction_restarts_nothing(cluster, proxy):
    cluster.add_nodes(1)
    cluster.start_tephra(through=proxy)
    cluster.submit(volcano_job("low", 2, 4, priority="low", restarts_on=["Unknown", "PodEvicted"]))
    eventually(lambda: cluster.job("low")[0] == "Running")
    denial = json.dumps({"kind": "Status", "message": "denied by policy"}).encode()
    proxy.on("POST .*/low-w-0/eviction", lambda request: request.answer(403, denial), times=100)
    cluster.submit(volcano_job("urgent", 1, 4, priority="high"))
    eventually(lambda: len(cluster.changes(Refused)) >= 4)
    assert (cluster.job("low"), only_go_forward(cluster, "low"), cluster.terminating()) == (("Running", 0), True, [])


def test_a_drained_gang_restarts_elsewhere(cluster):
    cluster.add_nodes(3)
    cluster.start_tephra()
    cluster.submit(volcano_job("train", 2, 8, restarts_on=RESTARTS))
    eventually(lambda: cluster.job("train")[0] == "Running")
    budget = {"minAvailable": 1, "selector": {"matchLabels": {"job": "train"}}}
    cluster.create(manifest("PodDisruptionBudget", "train", spec=budget))
    eventually(lambda: cluster.status("PodDisruptionBudget", "train")["disruptionsAllowed"])
    drained = cluster.running("train")["train-w-0"]
    cluster.plane.kubectl("drain", drained, "--timeout=60s")

    eventually(lambda: cluster.job("train") == ("Running", 1) and len(cluster.running("train")) == 2)
    assert drained not in cluster.running("train").values()
    assert cluster.decisions(Evict) == []


def test_while_volcanos_controller_is_down_no_pod_starts_without_the_group_that_it_will_make(cluster, volcano):
    cluster.add_nodes(2)
    cluster.start_tephra()
    volcano.stop_controllers()
    cluster.create(deployment("large", 3, 8, minimum=3), deployment("small", 2, 1, minimum=1))

    def reasons():
        return [cluster.scheduled(name).get("reason") for name in cluster.pods()]

    eventually(lambda: reasons() == ["GroupMissing"] * 5)
    assert "GroupMissing" in cluster.tephra("replay", "explain", "--job", f"{cluster.namespace}/large").stdout
    volcano.start_controllers()
    eventually(lambda: reasons() == ["Unschedulable"] * 3 + [None] * 2)
    assert {bind.pod.partition("/")[2].partition("-")[0] for bind in cluster.decisions(Bind)} == {"small"}


def test_a_gang_that_volcanos_controller_does_not_serve_is_still_a_gang(cluster):
    cluster.add_nodes(2)
    cluster.start_tephra()
    cluster.create(deployment("web", 3, 8, minimum=3, scheduler="tephra"))
    eventually(lambda: [cluster.scheduled(name).get("reason") for name in cluster.pods()] == ["Unschedulable"] * 3)
    assert cluster.decisions(Bind) == []
    cluster.create(node("n2", gpu=8))
    eventually(lambda: len(cluster.running("web")) == 3)
