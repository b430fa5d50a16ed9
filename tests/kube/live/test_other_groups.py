"""Gangs without Volcano."""

import pytest

from tephra_events import Delete
from tephra_events.model.kinds import COSCHEDULING_GROUP
from tests.kube.live.manifests import gang, manifest, node, pod
from tests.kube.live.plane import KINDS
from tests.support.command import eventually

DEFINITIONS = KINDS["CustomResourceDefinition"]


@pytest.fixture
def install(plane):
    """A function that installs a CRD for coscheduling's PodGroup, which stores anything."""
    kind = COSCHEDULING_GROUP
    name = f"{kind.plural}.{kind.group}"

    def install():
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        versions = [{"name": "v1alpha1", "served": True, "storage": True, "schema": schema}]
        names = {"kind": kind.name, "plural": kind.plural}
        spec = {"group": kind.group, "scope": "Namespaced", "names": names, "versions": versions}
        plane.call("POST", DEFINITIONS.path(), {"metadata": {"name": name}, "spec": spec})
        eventually(lambda: plane.call("GET", kind.path(), allow=(404, 429, 503)))

    yield install
    plane.call("DELETE", DEFINITIONS.path(name), allow=(404,))
    eventually(lambda: not plane.call("GET", DEFINITIONS.path(name), allow=(404,)))


def create_group(cluster, name, **spec):
    group = manifest("PodGroup", name, spec=spec) | {"apiVersion": COSCHEDULING_GROUP.api_version}
    return cluster.plane.call("POST", COSCHEDULING_GROUP.path(f"{cluster.namespace}/"), group)


def with_metadata(found, **metadata):
    return found | {"metadata": found["metadata"] | metadata}


def members(name, size, **each):
    labels = {"scheduling.x-k8s.io/pod-group": name}
    return [with_metadata(pod(f"{name}-co-{i}", scheduler="tephra", **each), labels=labels) for i in range(size)]


def message(cluster, name):
    return cluster.scheduled(name).get("message", "")


@pytest.mark.parametrize("crds", ["none"], indirect=True)
def test_a_cluster_without_volcano_runs_gangs_once_it_has_a_crd_for_them(cluster, install):
    kai = with_metadata(pod("kai", scheduler="tephra"), annotations={"pod-group-name": "theirs"})
    cluster.create(node("n1", gpu=2), members("train", 3), kai)
    cluster.start_daemon()
    bridge = cluster.start_bridge("--reconcile-every", "1s")
    eventually(lambda: "train@coscheduling, which does not exist" in message(cluster, "train-co-0"))
    eventually(lambda: "Unsupported: Tephra does not support the KAI PodGroup theirs" in message(cluster, "kai"))

    install()
    create_group(cluster, "train", minMember=3)
    eventually(lambda: "2 of its 3 pods fit" in message(cluster, "train-co-0"))
    assert cluster.bound() == {}
    assert "drift in the log" not in bridge.said

    cluster.tephra("delete", "podgroups.scheduling.x-k8s.io", f"{cluster.namespace}/train")
    bridge.wait_to_say("fixing drift in the log")
    cluster.create(node("n2", gpu=2))
    eventually(lambda: set(cluster.bound()) == {"train-co-0", "train-co-1", "train-co-2"})


def test_kubernetes_own_group_is_watched_under_whichever_version_is_served(cluster, install, proxy):
    """This API server is older than that API. So the proxy serves it from the CRD, and pods give the logged name."""

    def serve_only(version):
        def redirect(request):
            request.path = request.path.replace(f"scheduling.k8s.io/{version}", COSCHEDULING_GROUP.api_version)
            request.forward()

        proxy.forget_rules()
        proxy.on(f"GET /apis/scheduling.k8s.io/{version}/podgroups", redirect, times=1000)
        proxy.cut_watches()

    def create_gang(name):
        create_group(cluster, name, schedulingPolicy={"gang": {"minCount": 2}})
        cluster.create([with_metadata(pod(f"{name}-{i}", f"{name}@kubernetes"), labels=None) for i in range(2)])

    install()
    serve_only("v1alpha2")
    cluster.create(node("n1", gpu=3))
    create_gang("first")
    cluster.start_daemon()
    cluster.start_bridge(through=proxy)
    eventually(lambda: len(cluster.bound()) == 2)

    serve_only("v1beta1")
    create_gang("second")
    eventually(lambda: "1 of its 2 pods fit" in message(cluster, "second-0"))
    assert [delete for delete in cluster.changes(Delete) if delete.kind == "PodGroup"] == []


def test_a_gang_preempts_with_its_pods_priority_and_only_volcanos_group_is_written_to(cluster, install, proxy):
    install()
    high = manifest("PriorityClass", "of-other-groups", value=1000)
    cluster.create(high, node("n1", gpu=3), gang("train", 3, minimum=1, on="n1"))
    created = create_group(cluster, "train", minMember=2)
    cluster.start_daemon()
    cluster.start_bridge(through=proxy)
    eventually(lambda: cluster.status("PodGroup", "train").get("phase") == "Running")

    cluster.create(members("train", 2, priorityClassName="of-other-groups"))
    eventually(lambda: len(cluster.terminating()) == 2)
    for name in cluster.terminating():
        cluster.delete("Pod", name)
    eventually(lambda: set(cluster.bound()) > {"train-co-0", "train-co-1"})
    cluster.delete("PriorityClass", "of-other-groups")

    assert cluster.plane.call("GET", COSCHEDULING_GROUP.path(f"{cluster.namespace}/train")) == created
    written = {request.path for request in proxy.answered if request.method != "GET" and "podgroups" in request.path}
    assert written == {cluster.path("PodGroup", "train")}
