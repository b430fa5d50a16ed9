"""One manifest to one object."""

from collections.abc import Callable, Collection
from functools import partial

from tephra_events.fields import Fields
from tephra_events.manifests.annotations import QUEUE
from tephra_events.manifests.cards import to_device_config
from tephra_events.manifests.dra.claims import to_claim_template, to_device_class, to_resource_claim
from tephra_events.manifests.dra.slices import to_resource_slice
from tephra_events.manifests.group_names import SUFFIXES
from tephra_events.manifests.limits import to_disruption_budget, to_node_usage, to_resource_quota
from tephra_events.manifests.metadata import identity, namespaced_identity
from tephra_events.manifests.network import to_hypernode
from tephra_events.manifests.nodes import to_node
from tephra_events.manifests.numa import to_numatopology
from tephra_events.manifests.other_groups import to_other_group
from tephra_events.manifests.pods import to_pod
from tephra_events.manifests.selectors import equality_selector, label_selector
from tephra_events.manifests.volcano import to_pod_group, to_queue
from tephra_events.manifests.volumes import to_claim, to_csi_node, to_storage_class, to_volume
from tephra_events.model import objects
from tephra_events.model.kinds import KINDS, Kind


def to_object(manifest: object) -> objects.AnyObject | None:
    """The object for one manifest, or None for a kind that scheduling does not read.

    It expands no workload. Raises InputError, which names the field.
    """
    item = Fields(manifest)
    return convert(item, item.text("kind"))


def convert(item: Fields, kind: str) -> objects.AnyObject | None:
    if not kind:
        config = "; this looks like a scheduler configuration, which goes after --config"
        item.fail("kind", f"is required{config if item.has('actions') else ''}")
    if kind not in KINDS:
        reject_kind_typo(item, KINDS)
        return None
    if is_of_group(item, KINDS[kind]):
        return _READERS[kind](item)
    others = (other for other in SUFFIXES if other.name == kind and is_of_group(item, other))
    return next((to_other_group(other, item) for other in others), None)


def is_of_group(item: Fields, kind: Kind) -> bool:
    """Other projects have a PodGroup, Queue, Node or Job of their own. With no API group, the usual kind is meant."""
    group, slash, _ = item.text("apiVersion").partition("/")
    return not slash or group in kind.groups


def reject_kind_typo(item: Fields, kinds: Collection[str]) -> None:
    """Reject a kind with the wrong case or stray characters, which would be skipped as another project's."""
    given = item.text("kind")
    letters = "".join(filter(str.isalnum, given)).lower()
    for kind in kinds:
        if kind != given and kind.lower() == letters:
            item.fail("kind", f"unknown kind {given[:60]!r}; did you mean {kind!r}?")


def _priority_class(item: Fields) -> objects.PriorityClass:
    return objects.PriorityClass(
        **identity(item.map("metadata")),
        value=item.integer("value"),
        global_default=item.flag("globalDefault"),
        preempts=item.text("preemptionPolicy") != "Never",
    )


def _namespace(item: Fields) -> objects.Namespace:
    metadata = item.map("metadata")
    return objects.Namespace(
        **identity(metadata), labels=metadata.text_map("labels"), queue=metadata.map("annotations").text(QUEUE)
    )


def _by_labels(kind: type[objects.Service | objects.ReplicationController], item: Fields) -> objects.AnyObject:
    selector = equality_selector(item.map("spec").text_map("selector"))
    return kind(**namespaced_identity(item.map("metadata")), selector=selector)


def _by_selector(kind: type[objects.ReplicaSet | objects.StatefulSet], item: Fields) -> objects.AnyObject:
    selector = label_selector(item.map("spec"), "selector") or ()
    return kind(**namespaced_identity(item.map("metadata")), selector=selector)


_READERS: dict[str, Callable[[Fields], objects.AnyObject | None]] = {
    "ConfigMap": to_device_config,
    "Node": to_node,
    "Pod": to_pod,
    "PodGroup": to_pod_group,
    "Queue": to_queue,
    "PodDisruptionBudget": to_disruption_budget,
    "ResourceQuota": to_resource_quota,
    "HyperNode": to_hypernode,
    "NodeUsage": to_node_usage,
    "PriorityClass": _priority_class,
    "Namespace": _namespace,
    "Service": partial(_by_labels, objects.Service),
    "PersistentVolumeClaim": to_claim,
    "PersistentVolume": to_volume,
    "StorageClass": to_storage_class,
    "CSINode": to_csi_node,
    "DeviceClass": to_device_class,
    "ResourceSlice": to_resource_slice,
    "ResourceClaim": to_resource_claim,
    "ResourceClaimTemplate": to_claim_template,
    "Numatopology": to_numatopology,
    "ReplicationController": partial(_by_labels, objects.ReplicationController),
    "ReplicaSet": partial(_by_selector, objects.ReplicaSet),
    "StatefulSet": partial(_by_selector, objects.StatefulSet),
}
