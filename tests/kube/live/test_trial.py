"""A trial beside another scheduler, which the test plays, and the way from there to acting and back."""

from tephra_events import Bind, Evict
from tests.kube.live.manifests import GPU, gang, node, queue
from tests.support.command import eventually, json_lines, tephra


def binds_of(cluster, job):
    return [bind for bind in cluster.decisions(Bind) if bind.job == f"{cluster.namespace}/{job}"]


def explained(cluster, job):
    return json_lines("replay", "explain", "--job", f"{cluster.namespace}/{job}", *cluster.where)[0]


def preempt(cluster, pod):
    """As Volcano does."""
    condition = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
    cluster.patch("Pod", pod, {"status": {"conditions": [condition]}}, "status")
    cluster.plane.call("DELETE", cluster.path("Pod", pod))


def test_a_trial_writes_nothing_follows_the_other_scheduler_and_reports_the_differences(cluster, proxy):
    def key(name):
        return f"{cluster.namespace}/{name}"

    cluster.create(node("n1"), node("n2"), gang("old", 2, gpu=2, on="n2", minimum=1), gang("first", 2, gpu=2))
    cluster.start_daemon()
    cluster.start_bridge(act=False, through=proxy)
    eventually(lambda: binds_of(cluster, "first"))

    # The other scheduler gives the capacity to another job, so Tephra's choice no longer stands.
    cluster.create(gang("second", 1, gpu=4))
    cluster.bind("second-0", "n1")
    eventually(lambda: (explained(cluster, "first")["waiting"] or {}).get("reason") == "NoNodeFits")
    assert explained(cluster, "first")["job"]["pods"] == {"Pending": 2}

    # Then it evicts a pod, which is not enough for the gang.
    preempt(cluster, "old-0")
    report = eventually(lambda: [r for r in json_lines("bridge", "report", *cluster.where) if r["preemptions"]])[0]
    assert [(job["job"], job["other_us"]) for job in report["started_sooner"]] == [(key("first"), None)]
    assert [(job["job"], job["reason"]) for job in report["held_back"]] == [(key("second"), "NoNodeFits")]
    assert (report["evicted_by_other"], report["evicted_without_start"], report["evictions_avoided"]) == (1, 1, 0)
    assert f"{key('old-0')}  nothing" in tephra("bridge", "report", *cluster.where).stdout

    assert {request.method for request in proxy.answered} == {"GET"}
    assert proxy.seen("", 403) == []


def test_decisions_of_a_trial_are_never_carried_out(cluster, proxy):
    cluster.create(node("n1"), queue("research", deserved={GPU: "0"}), queue("production", deserved={GPU: "8"}))
    cluster.create(gang("sweep", 1, gpu=4, queue="research", on="n1"), gang("train", 1, gpu=4, queue="production"))
    cluster.create(gang("light", 1, requests={"cpu": "1"}))
    cluster.start_daemon()
    trial = cluster.start_bridge(act=False)
    eventually(lambda: cluster.decisions(Evict) and binds_of(cluster, "light"))
    assert trial.stop() == 0
    last_of_trial = cluster.decisions()[-1].session

    # The preemptor is still there, but no longer needs its victim.
    cluster.create(node("n2"))
    acting = cluster.start_bridge(through=proxy)
    eventually(lambda: len(cluster.bound()) == 3)
    assert cluster.bound()["train-0"] == "n2"
    assert proxy.seen("/eviction") == []
    assert len(proxy.seen("/binding")) == 2
    assert binds_of(cluster, "light")[-1].session > last_of_trial

    assert acting.stop() == 0
    cluster.create(gang("late", 1, requests={"cpu": "1"}))
    cluster.start_bridge(act=False).wait_to_say("no longer binds pods")
    eventually(lambda: binds_of(cluster, "late"))
    assert "late-0" not in cluster.bound()
