"""What users see with kubectl."""

from tephra_daemon.kube.client.rate_limiter import MAX_IN_FLIGHT, RequestPriority
from tephra_events import Bind
from tephra_events.manifests.annotations import QUEUE_GATE
from tests.kube.live.manifests import GPU, gang, group, node, pod, queue
from tests.support import build
from tests.support.command import eventually


def test_each_waiting_pod_says_why_once_and_only_a_lack_of_nodes_is_unschedulable(cluster, proxy):
    cluster.create(node("n1"), queue("small", capability={GPU: "1"}), gang("full", 1, gpu=2, on="n1"))
    cluster.create(gang("nodes", 1, gpu=3), gang("quota", 1, gpu=2, queue="small"))
    cluster.create(pod("gated", schedulingGates=[{"name": "example.com/wait"}]))
    cluster.create(pod("dra", resourceClaims=[{"name": "gpu", "resourceClaimName": "gpu"}]))
    cluster.create(group("podless", 2, minResources={GPU: "1"}))
    cluster.start_daemon()
    first = cluster.start_bridge(through=proxy)

    eventually(lambda: len(cluster.events("FailedScheduling")) == 3)
    reasons = {name: cluster.scheduled(name)["reason"] for name in ("nodes-0", "quota-0", "gated", "dra")}
    assert reasons == {
        "nodes-0": "Unschedulable",
        "quota-0": "QueueCapability",
        "gated": "SchedulingGated",
        "dra": "ResourceClaimUnready",
    }
    eventually(lambda: cluster.status("PodGroup", "podless").get("phase") == "Inqueue")
    [condition] = cluster.status("PodGroup", "quota")["conditions"]
    assert (condition["type"], condition["reason"]) == ("Unschedulable", "QueueCapability")
    eventually(lambda: cluster.status("Queue", "small").get("inqueue") == 1)
    first.stop()

    # The next bridge rewrites no condition, and can still put the reason into words for a new pod.
    proxy.answered.clear()
    cluster.start_bridge(through=proxy).wait_to_say("acting")
    cluster.create(pod("quota-1", "quota", gpu=2))
    eventually(lambda: len(cluster.events("FailedScheduling")) == 4)
    assert cluster.scheduled("quota-1")["message"] == cluster.scheduled("quota-0")["message"]
    assert [request.path for request in proxy.seen("PATCH .*/(pods|podgroups|events)/")] == [
        cluster.path("Pod", "quota-1", "status")
    ]


def test_a_late_status_does_not_overwrite_the_condition_of_a_bound_pod(cluster, proxy):
    hold = proxy.hold("PATCH .*/pods/train-0/status")
    cluster.create(gang("train", 1))
    cluster.start_daemon()
    cluster.start_bridge(through=proxy)
    eventually(lambda: hold.paths)

    cluster.create(node("n1"))
    eventually(lambda: cluster.bound())
    hold.release()
    [late] = eventually(lambda: proxy.seen("PATCH .*/pods/train-0/status"))
    assert late.status == 409
    assert cluster.scheduled("train-0")["status"] == "True"


def test_no_status_is_written_while_a_bind_waits_for_its_turn(cluster, proxy):
    hold, at_once = proxy.hold("POST .*/binding"), MAX_IN_FLIGHT[RequestPriority.EFFECT]
    cluster.create(node("n1", gpu=100), gang("train", at_once + 1))
    cluster.start_daemon()
    cluster.start_bridge(through=proxy)
    eventually(lambda: len(hold.paths) == at_once)
    for number in (2, 3):  # two more rounds through the bridge, in which the group's phase is due
        cluster.create(pod(f"later-{number}"))
        eventually(lambda number=number: len(cluster.decisions(Bind)) == at_once + number)
    assert (len(hold.paths), proxy.seen("PATCH")) == (at_once, [])

    hold.release()
    eventually(lambda: cluster.status("PodGroup", "train").get("phase") == "Running")


def test_a_pod_that_a_full_cluster_does_not_admit_is_unschedulable(cluster):
    running = gang("full", 1, gpu=4, on="n1")
    running[0]["spec"]["minResources"] = {GPU: "4"}
    cluster.create(node("n1"), running, group("more", 1, minResources={GPU: "1"}), pod("more-0", "more"))
    cluster.start_daemon(cluster.config(build.config("enqueue, allocate", "gang predicates proportion")))
    cluster.start_bridge()
    condition = eventually(lambda: cluster.scheduled("more-0"))
    assert (condition["reason"], condition["message"].partition(":")[0]) == ("Unschedulable", "QueueShare")


def test_the_queue_allocation_gate_is_removed_once_the_queue_has_quota(cluster):
    def gated(name, queue, gpu):
        head, member = gang(name, 1, queue=queue, gpu=gpu, schedulingGates=[{"name": QUEUE_GATE}])
        member["metadata"]["annotations"][QUEUE_GATE] = "true"
        return [head, member]

    cluster.create(node("n1"), queue("small", capability={GPU: "1"}))
    cluster.create(gated("fits", "default", 1), gated("lacks-nodes", "default", 4), gated("lacks-quota", "small", 2))
    cluster.start_daemon()
    cluster.start_bridge()
    eventually(lambda: cluster.bound() == {"fits-0": "n1"})
    eventually(lambda: cluster.scheduled("lacks-nodes-0")["reason"] == "Unschedulable")
    assert cluster.scheduled("lacks-quota-0")["reason"] == "SchedulingGated"
    assert cluster.get("Pod", "lacks-quota-0")["spec"]["schedulingGates"] == [{"name": QUEUE_GATE}]

    cluster.patch("Queue", "small", {"spec": {"capability": {GPU: "2"}}})
    eventually(lambda: "lacks-quota-0" in cluster.bound())


def test_a_message_whose_numbers_have_changed_is_rewritten_in_its_event_too(cluster):
    cluster.create(node("n1", gpu=1), gang("train", 1, gpu=2))
    cluster.start_daemon()
    cluster.start_bridge()
    eventually(lambda: "0 of 1 nodes" in cluster.scheduled("train-0").get("message", ""))
    cluster.create(node("n2", gpu=1))
    eventually(lambda: ["0 of 2 nodes" in text for _, text in cluster.events("FailedScheduling")] == [True])
    assert "0 of 2 nodes" in cluster.scheduled("train-0")["message"]
