"""From what the API server shows to changes."""

from itertools import count

import pytest

from tephra_daemon.kube.client.resources import ALL_WATCHED, NAMESPACE, NODE, POD, POD_GROUP
from tephra_daemon.kube.watch.reading import read

versions = count()


def item(name, uid="1", namespace="ns", **rest):
    return {
        "metadata": {"name": name, "namespace": namespace, "uid": uid, "resourceVersion": str(next(versions))},
        **rest,
    }


def pod(name, cpu="1", **spec):
    containers = [
        {"name": "main", "env": [{"name": "KEY", "value": "hunter2"}], "resources": {"requests": {"cpu": cpu}}}
    ]
    return item(name, spec={"schedulerName": "tephra", "containers": containers, **spec})


def types(changes):
    return [type(change).__name__ for change in changes]


def test_the_bridges_own_status_writes_do_not_come_back_as_changes(cache, sent):
    cache.put(POD_GROUP, item("job", spec={"minMember": 2}))
    cache.put(POD_GROUP, item("job", spec={"minMember": 2}, status={"phase": "Inqueue", "running": 1}))
    cache.put(POD, pod("p"))
    cache.put(POD, pod("p") | {"status": {"conditions": [{"type": "PodScheduled", "status": "False"}]}})
    assert types(sent) == ["Put", "Put"]
    assert "hunter2" not in repr(cache.objects)
    assert [change.object.phase for change in list(cache.sync())[1:-1]] == ["Inqueue", "Pending"]


def test_a_new_list_sends_only_what_differs_and_as_one_batch(cache, sent):
    manifests = {name: pod(name) for name in ("same", "changed", "gone")}
    for manifest in manifests.values():
        cache.put(POD, manifest)
    sent.clear()
    listed = [manifests["same"], pod("changed", nodeName="n1"), pod("new")]
    cache.replace(POD, {f"ns/{m['metadata']['name']}": read(POD, m, None) for m in listed})
    assert types(sent) == ["BatchStarted", "Put", "Delete", "Put", "BatchCompleted"]
    assert (sent[1].object.node, sent[2].key, sent[2].uid, sent[3].object.name) == ("n1", "ns/gone", "1", "new")


def test_the_watch_is_restored_only_when_every_kind_is(cache, sent):
    for kind in ALL_WATCHED:
        cache.watch_restored(kind)
    sent.clear()
    cache.watch_lost(POD)
    cache.watch_lost(NODE)
    cache.watch_restored(POD)
    assert types(sent) == ["WatchLost"]
    cache.watch_restored(NODE)
    assert types(sent) == ["WatchLost", "WatchRestored"]


def test_each_checkpoint_of_a_running_pod_is_sent_and_a_malformed_time_counts_as_none(cache, sent):
    for text in ("1970-01-01T00:00:01Z", "1970-01-01T00:00:02Z", "1970-01-01T00:00:02Z", "just now"):
        running = pod("p", nodeName="n1") | {"status": {"phase": "Running"}}
        running["metadata"]["annotations"] = {"volcano.sh/last-checkpoint-time": text}
        cache.put(POD, running)
    assert [change.object.checkpointed_us for change in sent] == [1_000_000, 2_000_000, None]
    assert (sent[-1].object.unsupported, sent[-1].object.requests) == ((), {"cpu": 1000})


def test_a_deleted_namespace_is_still_one_to_hide(cache):
    cache.put(NAMESPACE, item("rival", namespace=None))
    cache.delete(NAMESPACE, item("rival", namespace=None))
    assert cache.namespaces == {"rival"}


def test_an_object_that_cannot_be_read_waits_or_keeps_its_resources(cache, sent):
    cache.put(POD_GROUP, item("job", spec={"minTaskMember": {"worker": -1}}))
    assert sent[-1].object.unsupported == ("spec.minTaskMember.worker",)
    cache.put(POD, pod("p", nodeName="n1"))
    cache.put(POD, pod("p", cpu="many", nodeName="n1"))
    assert (sent[-1].object.node, sent[-1].object.requests) == ("n1", {"cpu": 1000})


@pytest.mark.parametrize(
    "unreadable",
    [
        {"tolerations": [{"key": "sla", "operator": "Between", "value": "1"}]},
        {"topologySpreadConstraints": [{"topologyKey": "zone", "maxSkew": 1, "whenUnsatisfiable": "Ponder"}]},
        {"affinity": {"nodeAffinity": {"requiredDuringSchedulingRequiredDuringExecution": {}}}},
        {"initContainers": [{"name": "init", "resources": {"requests": {"luck": "1"}, "wishes": {}}}]},
        {"containers": [{"name": "main", "resources": {"requests": {"cpu": "60", "luck": "1"}, "wishes": {}}}]},
    ],
    ids=lambda spec: next(iter(spec)),
)
def test_a_running_pod_that_is_unreadable_from_the_start_keeps_all_that_can_be_read(cache, sent, unreadable):
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    running = pod("p", cpu="60", nodeName="n1", priority=7, volumes=volumes, **unreadable)
    cache.put(POD, running | {"status": {"phase": "Running"}})
    found = sent[-1].object
    assert (found.node, found.phase, found.requests) == ("n1", "Running", {"cpu": 60_000})
    assert (found.priority, found.claims) == (7, ("data",))
    assert found.unsupported[0].startswith(f"spec.{next(iter(unreadable))}")
