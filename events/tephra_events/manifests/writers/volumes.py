"""Volumes, claims, storage classes and CSI nodes as manifests."""

from tephra_events.manifests.volumes import SELECTED_NODE
from tephra_events.manifests.writers.values import Manifest, label_selector, metadata, node_selector, omit_empty
from tephra_events.model.objects import CSINode, PersistentVolume, PersistentVolumeClaim, StorageClass


def claim_manifest(claim: PersistentVolumeClaim) -> Manifest:
    annotations = omit_empty(**{SELECTED_NODE: claim.selected_node})
    owners = [{"uid": claim.owner_uid, "controller": True}] if claim.owner_uid else []
    return {
        "metadata": metadata(claim, annotations=annotations, ownerReferences=owners, terminating=claim.terminating),
        "spec": omit_empty(
            **_shared_spec(claim),
            resources={"requests": {"storage": str(claim.bytes)}},
            selector=label_selector(claim.selector or None),
            volumeName=claim.volume,
        ),
        "status": {"phase": claim.phase},
    }


def volume_manifest(volume: PersistentVolume) -> Manifest:
    namespace, _, claim = volume.claim.partition("/")
    return {
        "metadata": metadata(volume, labels=dict(volume.labels)),
        "spec": omit_empty(
            **_shared_spec(volume),
            capacity={"storage": str(volume.bytes)},
            nodeAffinity=omit_empty(required=node_selector(volume.node_affinity)),
            csi=omit_empty(driver=volume.driver),
            claimRef=omit_empty(namespace=namespace, name=claim, uid=volume.claim_uid),
        ),
        "status": {"phase": "Available" if volume.available else "Bound"},
    }


def class_manifest(storage: StorageClass) -> Manifest:
    allowed = [
        {"matchLabelExpressions": [{"key": rule.key, "values": list(rule.values)} for rule in term.labels]}
        for term in storage.allowed_nodes or ()
    ]
    return omit_empty(
        provisioner=storage.provisioner or "kubernetes.io/no-provisioner",
        volumeBindingMode="WaitForFirstConsumer" if storage.waits_for_consumer else "Immediate",
        allowedTopologies=allowed,
    )


def csi_node_manifest(node: CSINode) -> Manifest:
    return {"spec": {"drivers": [{"name": name, "allocatable": {"count": most}} for name, most in node.limits.items()]}}


def _shared_spec(found: PersistentVolume | PersistentVolumeClaim) -> Manifest:
    mode = "Block" if found.block else None
    return {
        "storageClassName": found.storage_class,
        "accessModes": list(found.access_modes),
        "volumeMode": mode,
        "volumeAttributesClassName": found.attributes_class,
    }
