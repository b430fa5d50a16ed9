"""Which group a pod without one gets, whichever the watches bring first."""

from itertools import count, permutations

import pytest

from tephra_daemon.kube.client.resources import POD, QUEUE
from tephra_events import GroupTerms
from tephra_events.manifests.owners import OWNER_KINDS
from tephra_events.model.kinds import JOB, VOLCANO_JOB

versions = count()
GANG = {"scheduling.volcano.sh/group-min-member": "3"}
KINDS = [kind for kind in OWNER_KINDS if kind is not VOLCANO_JOB]


def item(name, uid, namespace="ns", spec=None, **metadata):
    identity = {"name": name, "namespace": namespace, "uid": uid, "resourceVersion": str(next(versions))}
    return {"metadata": identity | metadata, "spec": spec or {}}


def pod(kind=JOB, scheduler="volcano", annotations=None, **owner):
    reference = {"apiVersion": kind.api_version, "kind": kind.name, "name": "web", "uid": "7", "controller": True}
    return item(
        "p", "p", spec={"schedulerName": scheduler}, ownerReferences=[reference | owner], annotations=annotations
    )


def open_queue():
    return item("default", "q", namespace=None) | {"status": {"state": "Open"}}


def groups(sent):
    """What each Put of the pod said."""
    pods = [change.object for change in sent if getattr(getattr(change, "object", None), "kind", "") == "Pod"]
    return [(found.group, found.group_terms) for found in pods]


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.name)
@pytest.mark.parametrize("order", list(permutations(range(2))))
def test_a_gangs_pod_is_never_sent_as_a_job_of_its_own(cache, sent, kind, order):
    events = (kind, item("web", "7", annotations=GANG)), (POD, pod(kind))
    for index in order:
        cache.put(*events[index])
    *before, last = groups(sent)
    assert (last, set(before) - {("podgroup-7", None)}) == (("", GroupTerms(uid="7", min_member=3)), set())


def test_an_earlier_owner_of_the_same_name_does_not_end_the_wait(cache, sent):
    cache.put(JOB, item("web", "6"))
    cache.put(POD, pod())
    cache.put(JOB, item("web", "7"))
    assert groups(sent) == [("podgroup-7", None), ("", None)]


def test_an_owner_that_cannot_be_seen_is_not_waited_for(cache, sent):
    cache.put(POD, pod())
    cache.watch_forbidden(JOB)
    cache.put(POD, pod(apiVersion="example.com/v1"))
    assert groups(sent) == [("podgroup-7", None), ("", None)]


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_where_volcanos_controller_is_installed_its_pods_wait_for_the_group_that_it_makes(cache, order):
    events = (QUEUE, open_queue()), (JOB, item("web", "7")), (POD, pod())
    for index in order:
        cache.put(*events[index])
    assert cache.pod("ns/p", "p").group == "podgroup-7"
    cache.replace(VOLCANO_JOB, None)
    assert cache.pod("ns/p", "p").group == ""


@pytest.mark.parametrize(
    ("given", "group"),
    [
        ({"scheduler": "tephra"}, ""),
        ({"scheduler": "default-scheduler"}, ""),
        ({"annotations": {"scheduling.k8s.io/group-name": "named"}}, "named"),
    ],
)
def test_a_pod_that_the_controller_leaves_alone_does_not_wait_for_it(cache, sent, given, group):
    cache.put(QUEUE, open_queue())
    cache.put(JOB, item("web", "7"))
    cache.put(POD, pod(**given))
    assert groups(sent) == [(group, None)]
