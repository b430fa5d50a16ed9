"""The join of Volcano's Jobs with their pods, whichever the watches bring first."""

from itertools import count, permutations

import pytest

from tephra_daemon.kube.client.resources import ALL_WATCHED, POD
from tephra_events import Put, SyncStarted
from tephra_events.model.kinds import VOLCANO_JOB

versions = count()


def item(name, uid, spec, **metadata):
    identity = {"name": name, "namespace": "ns", "uid": uid, "resourceVersion": str(next(versions))}
    return {"metadata": identity | metadata, "spec": spec}


def job(action="RestartJob", uid="1"):
    elastic = {"name": "elastic", "policies": [{"event": "PodEvicted", "action": "RestartPod"}]}
    worker = {"name": "worker", "template": {"spec": {"containers": [{"env": [{"value": "hunter2"}]}]}}}
    return item("train", uid, {"policies": [{"event": "PodEvicted", "action": action}], "tasks": [worker, elastic]})


def pod(name, role="worker", job_uid="1", annotations=None, labels=None, api_version=VOLCANO_JOB.api_version):
    owner = {"apiVersion": api_version, "kind": "Job", "name": "train", "uid": job_uid, "controller": True}
    annotations = {"volcano.sh/task-spec": role} | (annotations or {})
    return item(name, name, {"containers": []}, ownerReferences=[owner], annotations=annotations, labels=labels)


def essential(changes):
    """The pods that are essential after these changes."""
    last = {change.object.name: change.object for change in changes if isinstance(change, Put)}
    return sorted(name for name, found in last.items() if found.essential)


def types(changes):
    return [type(change).__name__ for change in changes]


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_a_job_and_its_pods_may_be_seen_in_any_order(cache, sent, order):
    events = (VOLCANO_JOB, job()), (POD, pod("w")), (POD, pod("e", "elastic"))
    for index in order:
        cache.put(*events[index])
    assert essential(sent) == essential(cache.sync()) == ["w"]


def test_a_changed_policy_sends_only_the_pods_that_it_changes_and_as_one_batch(cache, sent):
    for manifest in (pod("w-0"), pod("w-1"), pod("e", "elastic"), pod("gone")):
        cache.put(POD, manifest)
    cache.delete(POD, pod("gone"))
    cache.put(VOLCANO_JOB, job("RestartTask"))
    sent.clear()
    cache.put(VOLCANO_JOB, job("AbortJob"))
    assert types(sent) == ["BatchStarted", "Put", "Put", "BatchCompleted"]
    assert essential(sent) == ["w-0", "w-1"]
    cache.put(VOLCANO_JOB, job("RestartPod"))
    assert essential(sent) == []


def test_idle_updates_of_a_job_or_its_pod_send_nothing(cache, sent):
    cache.put(VOLCANO_JOB, job())
    cache.put(POD, pod("w"))
    cache.put(VOLCANO_JOB, job() | {"status": {"running": 1}})
    cache.put(POD, pod("w"))
    assert (types(sent), essential(sent)) == (["Put"], ["w"])


def test_a_job_made_again_under_its_name_has_no_say_over_the_old_pods(cache, sent):
    cache.put(POD, pod("old"))
    cache.put(POD, pod("new", job_uid="2"))
    cache.put(VOLCANO_JOB, job())
    assert essential(sent) == ["old"]
    cache.delete(VOLCANO_JOB, job())
    assert essential(sent) == []
    cache.put(VOLCANO_JOB, job(uid="2"))
    assert essential(sent) == ["new"]


def test_a_pods_own_word_stands_whatever_its_job_says(cache, sent):
    cache.put(POD, pod("spare", annotations={"tephra/essential": "false"}))
    cache.put(POD, pod("head", labels={"ray.io/node-type": "head"}))
    cache.put(POD, pod("namesake", api_version="batch/v1"))
    for action in ("RestartJob", "RestartPod"):
        cache.put(VOLCANO_JOB, job(action))
        assert essential(sent) == ["head"]


def test_a_new_list_of_jobs_is_one_batch(cache, sent):
    cache.put(POD, pod("w"))
    sent.clear()
    cache.replace(VOLCANO_JOB, {"ns/train": cache.read(VOLCANO_JOB, job())})
    assert (types(sent), essential(sent)) == (["BatchStarted", "Put", "BatchCompleted"], ["w"])


def test_a_job_that_arrives_while_the_pods_are_being_listed_counts(cache, sent):
    listed = {"ns/w": cache.read(POD, pod("w"))}
    cache.put(VOLCANO_JOB, job())
    cache.replace(POD, listed)
    assert essential(sent) == ["w"]


def test_a_job_that_cannot_be_read_keeps_its_earlier_policies(cache, sent):
    cache.put(VOLCANO_JOB, job())
    cache.put(VOLCANO_JOB, item("train", "1", {"policies": "none"}))
    cache.put(POD, pod("w"))
    assert essential(sent) == ["w"]


def test_jobs_are_waited_for_but_neither_synced_nor_kept_whole(cache):
    for kind in set(ALL_WATCHED) - {VOLCANO_JOB}:
        cache.watch_restored(kind)
    assert not cache.synced.is_set()
    cache.put(VOLCANO_JOB, job())
    cache.watch_restored(VOLCANO_JOB)
    assert cache.synced.is_set()
    started, _completed = cache.sync()
    assert isinstance(started, SyncStarted)
    assert "Job" not in started.kinds
    assert "hunter2" not in repr(cache.objects)
