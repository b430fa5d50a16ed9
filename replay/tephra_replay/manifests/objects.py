"""One object to one manifest: the inverse of `tephra_events.to_object`."""

from collections.abc import Callable
from typing import Any

from tephra_events import objects
from tephra_replay.manifests import volumes
from tephra_replay.manifests.pods import pod_manifest
from tephra_replay.manifests.values import Manifest, equalities, given, label_selector, metadata, quantities

_VOLCANO = "scheduling.volcano.sh/v1beta1"
_UNSUPPORTED: dict[str, Manifest] = {
    "spec.networkTopology": {"networkTopology": {"mode": "hard"}},
    "spec.subGroupPolicy": {"subGroupPolicy": [{"name": "part"}]},
}


def to_manifest(found: objects.AnyObject) -> Manifest:
    version, write = _WRITERS[found.kind]
    return {"apiVersion": version, "kind": found.kind, "metadata": metadata(found)} | write(found)


def _node(node: objects.Node) -> Manifest:
    taints = [given(key=taint.key, value=taint.value, effect=taint.effect) for taint in node.taints]
    return given(
        metadata=metadata(node, labels=dict(node.labels)),
        spec=given(taints=taints, unschedulable=node.cordoned or None),
        status=given(
            allocatable=quantities({"pods": 0, **node.allocatable}),
            conditions=[] if node.ready else [{"type": "Ready", "status": "False"}],
            images=[{"names": [name], "sizeBytes": size} for name, size in node.images.items()],
        ),
    )


def _pod_group(group: objects.PodGroup) -> Manifest:
    spec = given(
        minMember=group.min_member,
        minTaskMember=dict(group.min_role_member),
        queue=group.queue,
        priorityClassName=group.priority_class,
    )
    if group.min_resources is not None:
        spec["minResources"] = quantities(group.min_resources)
    for name in group.unsupported:
        spec |= _UNSUPPORTED.get(name, {})
    return {"spec": spec, "status": {"phase": group.phase}}


def _queue(queue: objects.Queue) -> Manifest:
    spec = given(
        weight=queue.weight,
        priority=queue.priority or None,
        capability=quantities(queue.capability),
        guarantee=given(resource=quantities(queue.guarantee)),
        deserved=quantities(queue.deserved),
        reclaimable=queue.reclaimable,
        parent=queue.parent,
    )
    return {"spec": spec, "status": {"state": queue.state}}


def _priority_class(rank: objects.PriorityClass) -> Manifest:
    policy = None if rank.preempts else "Never"
    return given(value=rank.value, globalDefault=rank.global_default or None, preemptionPolicy=policy)


def _namespace(namespace: objects.Namespace) -> Manifest:
    return {"metadata": metadata(namespace, labels=dict(namespace.labels))}


def _by_labels(owner: objects.SelectingObject) -> Manifest:
    return {"spec": {"selector": equalities(owner.selector)}}


def _by_selector(owner: objects.SelectingObject) -> Manifest:
    return {"spec": {"selector": label_selector(owner.selector)}}


_WRITERS: dict[str, tuple[str, Callable[[Any], Manifest]]] = {
    "Node": ("v1", _node),
    "Pod": ("v1", pod_manifest),
    "PodGroup": (_VOLCANO, _pod_group),
    "Queue": (_VOLCANO, _queue),
    "PriorityClass": ("scheduling.k8s.io/v1", _priority_class),
    "Namespace": ("v1", _namespace),
    "Service": ("v1", _by_labels),
    "ReplicationController": ("v1", _by_labels),
    "ReplicaSet": ("apps/v1", _by_selector),
    "StatefulSet": ("apps/v1", _by_selector),
    "PersistentVolumeClaim": ("v1", volumes.claim_manifest),
    "PersistentVolume": ("v1", volumes.volume_manifest),
    "StorageClass": ("storage.k8s.io/v1", volumes.class_manifest),
    "CSINode": ("storage.k8s.io/v1", volumes.csi_node_manifest),
}
