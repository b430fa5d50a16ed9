"""A trial beside Volcano's own scheduler, the switch over, and the way back."""

import json

import pytest

from tests.kube.volcano.workloads import EVICTING, deployment, volcano_job
from tests.support.command import eventually

pytestmark = pytest.mark.parametrize("programs", ["real"], indirect=True)


def test_without_the_queue_default_the_webhooks_deny_every_job(cluster):
    with pytest.raises(AssertionError, match="unable to find job queue"):
        cluster.create(volcano_job("first", 1, 1))


def test_tephra_takes_over_only_once_volcano_has_stopped_and_hands_back_cleanly(cluster, volcano):
    config = cluster.config(EVICTING)
    cluster.add_nodes(2)
    volcano.start_scheduler(config, "--leader-elect=true")
    cluster.wait_for_queue("default")
    cluster.submit(volcano_job("before", 2, 2, restarts_on=["PodEvicted"]))
    eventually(lambda: cluster.job("before")[0] == "Running")
    placed = cluster.running("before")

    cluster.start_daemon(config)
    acting = cluster.start_bridge().wait_to_say("holds the Lease volcano-system/volcano")
    cluster.submit(volcano_job("meanwhile", 1, 2))
    eventually(lambda: cluster.running("meanwhile"))
    assert " acting " not in acting.said

    volcano.stop_scheduler()
    cluster.submit(volcano_job("during", 1, 2))
    cluster.create(deployment("own", 1, 1, minimum=1, scheduler="tephra"))
    eventually(lambda: cluster.running("during") and cluster.running("own"))
    eventually(lambda: cluster.status("Queue", "default").get("running") == 4)

    assert acting.stop() == 0
    cluster.start_bridge(act=False).wait_to_say("no scheduler serves schedulerName: tephra")
    volcano.start_scheduler(config)
    cluster.submit(volcano_job("after", 1, 2))
    eventually(lambda: cluster.running("after"))
    assert not {"pending", "inqueue", "running"} & set(cluster.status("Queue", "default"))
    assert (cluster.running("before"), cluster.job("before")) == (placed, ("Running", 0))


def test_a_volcano_scheduler_without_a_lease_or_a_pod_is_noticed_as_it_starts_a_job(cluster, volcano):
    cluster.add_nodes(2)
    acting = cluster.start_tephra(EVICTING | {"tephra": {"pause": True}})
    volcano.start_scheduler(cluster.folder / "config" / "scheduler.yaml")
    cluster.submit(volcano_job("train", 1, 1))
    acting.wait_to_say(f"{cluster.namespace}/train-w-0").wait_to_say("refusing to act")


def test_a_volcano_scheduler_that_has_nothing_to_bind_is_noticed_by_its_conditions(cluster, volcano):
    cluster.add_nodes(1)
    acting = cluster.start_tephra()
    cluster.submit(volcano_job("full", 1, 8), volcano_job("waits", 1, 8))
    eventually(lambda: cluster.events("FailedScheduling") and cluster.bound())
    volcano.start_scheduler(cluster.folder / "config" / "scheduler.yaml")
    acting.wait_to_say("another scheduler has marked")


def test_a_trial_claims_only_what_tephra_would_do_and_tephra_then_starts_the_job(cluster, volcano):
    def report():
        return json.loads(cluster.tephra("bridge", "report", "-o", "json").stdout)

    config = cluster.config(EVICTING)
    cluster.add_nodes(4)
    volcano.start_scheduler(config)
    cluster.wait_for_queue("default")
    cluster.add_queues("other")
    small = [volcano_job(f"small{i}", 4, 2, minimum=1, priority="low", stop_most="3s") for i in range(4)]
    cluster.submit(*small)
    eventually(lambda: len(cluster.bound()) == 16)
    cluster.start_daemon(config)
    trial = cluster.start_bridge(act=False).wait_to_say("observing")

    cluster.submit(volcano_job("claim", 2, 8, queue="other"))
    [start] = eventually(lambda: cluster.running("claim") and report()["starts_by_eviction"])
    assert (len(start["tephra"]), start["not_started_by_tephra"]) == (8, [])
    assert report()["evictions_avoided"] == len(start["other"]) - 8

    cluster.delete("VolcanoJob", "claim")
    eventually(lambda: sum(len(cluster.running(job["metadata"]["name"])) for job in small) == 16)
    volcano.stop_scheduler()
    assert trial.stop() == 0
    cluster.start_bridge()
    cluster.submit(volcano_job("again", 2, 8, queue="other"))
    eventually(lambda: len(cluster.running("again")) == 2)
