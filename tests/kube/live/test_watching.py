"""What reaches the log."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tephra_daemon.kube.client.api import PAGE_OBJECTS
from tephra_daemon.kube.client.resources import ALL_WATCHED, WATCHED
from tephra_events import Bind, Delete, Node, Pod, Put, Queue, SyncCompleted, SyncStarted
from tephra_events.model.objects import NodeUsage
from tests.kube.live.cluster import install_crds
from tests.kube.live.manifests import gang, group, node, pod
from tests.support.command import eventually


def puts(cluster, kind, name=None):
    return [
        put.object for put in cluster.changes(Put) if isinstance(put.object, kind) and name in (None, put.object.name)
    ]


def test_lists_are_paged_watches_resumed_and_idle_updates_dropped(cluster, proxy):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(cluster.create, (node(f"n{i}") for i in range(PAGE_OBJECTS + 1))))
    expired = json.dumps({"kind": "Status", "code": 410, "reason": "Expired", "message": "too old"}).encode()
    proxy.on("GET /api/v1/nodes.*continue=", lambda request: request.answer(410, expired))
    bridge = cluster.start_bridge(act=False, through=proxy)
    eventually(lambda: cluster.changes(SyncCompleted))
    assert len(puts(cluster, Node)) == PAGE_OBJECTS + 1
    assert set(cluster.changes(SyncStarted)[0].kinds) == {kind.name for kind in WATCHED}
    absent = "batch.volcano.sh", "scheduling.x-k8s.io", "scheduling.k8s.io/[^/]+/podgroups"
    eventually(lambda: len(proxy.seen("watch=true", 200)) == len(ALL_WATCHED) - len(absent))
    a_list = f"^(?!.*({'|'.join(absent)})).*limit="  # those are looked for again and again
    lists = len(proxy.seen(a_list))

    heartbeat = {"type": "Ready", "status": "True", "lastHeartbeatTime": "2026-01-01T00:00:00Z"}
    cluster.patch("Node", "n0", {"status": {"conditions": [heartbeat]}}, "status")
    hold = proxy.hold("GET /api/v1/nodes.*watch=true")
    eventually(lambda: proxy.cut_watches() or hold.paths)
    cluster.patch("Node", "n1", {"spec": {"unschedulable": True}})
    hold.release()
    eventually(lambda: puts(cluster, Node, "n1")[-1].cordoned)
    assert len(puts(cluster, Node, "n0")) == 1
    assert len(proxy.seen(a_list)) == lists
    bridge.wait_to_say("no daemon serves this cluster")


@pytest.mark.parametrize("crds", ["none"], indirect=True)
def test_without_crds_a_bare_pod_is_scheduled_and_they_are_noticed_later(cluster):
    cluster.create(node("n1"), pod("bare"), pod("foreign", scheduler="default-scheduler"), pod("member", "train"))
    cluster.start_daemon()
    cluster.start_bridge()
    eventually(lambda: cluster.scheduled("member").get("reason") == "GroupMissing")
    eventually(lambda: cluster.bound() == {"bare": "n1"})

    install_crds(cluster.plane, "ours")
    cluster.create(group("train", 1))
    eventually(lambda: cluster.bound() == {"bare": "n1", "member": "n1"})
    assert cluster.scheduled("foreign") == {}


def test_drift_in_the_watch_and_in_the_log_is_reported_and_fixed(cluster, proxy):
    cluster.create(node("n1"), gang("old", 1, gpu=4, on="n1"), gang("train", 1))
    cluster.start_daemon()
    bridge = cluster.start_bridge("--reconcile-every", "1s", through=proxy)
    eventually(lambda: cluster.scheduled("train-0"))
    assert "drift" not in bridge.said

    proxy.withholds = lambda event: event["type"] == "DELETED"
    cluster.delete("Pod", "old-0")
    eventually(lambda: cluster.bound() == {"train-0": "n1"})
    assert "fixing drift in the watch" in bridge.said

    ghost = Put(source="kubernetes", object=Queue(name="ghost"))
    usage = Put(source="usage", object=NodeUsage(name="usage", measured_us=0))
    syncs = len(puts(cluster, Node, "n1"))  # a daemon that starts after the bridge asks it for a second one
    cluster.log.publish([Delete(source="a slip", kind="Node", key="n1"), ghost, usage])
    eventually(lambda: len(puts(cluster, Node, "n1")) == syncs + 1)
    eventually(lambda: "ghost" in {delete.key for delete in cluster.changes(Delete)})
    assert "fixing drift in the log" in bridge.said
    assert "usage" not in {delete.key for delete in cluster.changes(Delete)}


def test_a_running_pods_checkpoints_reach_the_log_and_a_malformed_time_does_no_harm(cluster):
    def saved_at(text):
        cluster.patch("Pod", "train", {"metadata": {"annotations": {"volcano.sh/last-checkpoint-time": text}}})

    cluster.create(node("n1"), pod("train", on="n1"))
    cluster.start_bridge(act=False).wait_to_say("observing")
    saved_at("1970-01-01T01:00:05+01:00")
    eventually(lambda: puts(cluster, Pod)[-1].checkpointed_us == 5_000_000)
    saved_at("just now")
    eventually(lambda: puts(cluster, Pod)[-1].checkpointed_us is None)
    assert puts(cluster, Pod)[-1] == puts(cluster, Pod)[0]


def test_a_sync_is_sent_when_asked_for_and_when_redis_has_lost_everything(cluster):
    cluster.create(node("n1"), pod("first"))
    cluster.start_daemon()
    cluster.start_bridge()
    eventually(lambda: cluster.bound())
    syncs = len(cluster.changes(SyncCompleted))
    cluster.log.connection.call("SET", cluster.log.key("sync-request"), "once more")
    eventually(lambda: len(cluster.changes(SyncCompleted)) > syncs)

    cluster.log.connection.call("FLUSHALL")
    cluster.create(pod("second", gpu=3), pod("third", gpu=3))
    eventually(lambda: len(cluster.bound()) == 2 and cluster.events("FailedScheduling"))
    assert len(cluster.decisions(Bind)) == 2  # the daemon has written the first again
