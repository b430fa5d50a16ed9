"""Volumes, claims, storage classes and CSI nodes as manifests."""

from tephra_events.manifests.writers.values import Manifest, deletion, given, label_selector, metadata, node_selector
from tephra_events.model.objects import CSINode, PersistentVolume, PersistentVolumeClaim, StorageClass


def claim_manifest(claim: PersistentVolumeClaim) -> Manifest:
    annotations = given(**{"volume.kubernetes.io/selected-node": claim.selected_node})
    return {
        "metadata": metadata(claim, annotations=annotations, deletionTimestamp=deletion(claim, claim.terminating)),
        "spec": given(
            **_terms(claim),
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
        "spec": given(
            **_terms(volume),
            capacity={"storage": str(volume.bytes)},
            nodeAffinity=given(required=node_selector(volume.node_affinity)),
            csi=given(driver=volume.driver),
            claimRef=given(namespace=namespace, name=claim, uid=volume.claim_uid),
        ),
        "status": {"phase": "Available" if volume.available else "Bound"},
    }


def class_manifest(storage: StorageClass) -> Manifest:
    allowed = [
        {"matchLabelExpressions": [{"key": rule.key, "values": list(rule.values)} for rule in term.labels]}
        for term in storage.allowed_nodes or ()
    ]
    return given(
        provisioner=storage.provisioner or "kubernetes.io/no-provisioner",
        volumeBindingMode="WaitForFirstConsumer" if storage.waits_for_consumer else "Immediate",
        allowedTopologies=allowed,
    )


def csi_node_manifest(node: CSINode) -> Manifest:
    return {"spec": {"drivers": [{"name": name, "allocatable": {"count": most}} for name, most in node.limits.items()]}}


def _terms(found: PersistentVolume | PersistentVolumeClaim) -> Manifest:
    mode = "Block" if found.block else None
    return {"storageClassName": found.storage_class, "accessModes": list(found.access_modes), "volumeMode": mode}
