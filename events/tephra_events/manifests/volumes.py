"""The manifests of volumes, claims, storage classes and CSI nodes."""

from typing import get_args

from tephra_events.fields import Fields
from tephra_events.manifests.metadata import controller_of, identity, namespaced_identity
from tephra_events.manifests.resources import amounts
from tephra_events.manifests.selectors import label_selector, node_term
from tephra_events.model import objects
from tephra_events.model.constraints import NodeTerm, Requirement

SELECTED_NODE = "volume.kubernetes.io/selected-node"
_OLD_CLASS = "volume.beta.kubernetes.io/storage-class"
# Kubernetes' own plugins, whose volumes count against the limits of the CSI drivers that have replaced them.
_MIGRATED = (
    ("awsElasticBlockStore", "kubernetes.io/aws-ebs", "ebs.csi.aws.com"),
    ("azureDisk", "kubernetes.io/azure-disk", "disk.csi.azure.com"),
    ("cinder", "kubernetes.io/cinder", "cinder.csi.openstack.org"),
    ("gcePersistentDisk", "kubernetes.io/gce-pd", "pd.csi.storage.gke.io"),
    ("vsphereVolume", "kubernetes.io/vsphere-volume", "csi.vsphere.vmware.com"),
)


def claim_names(spec: Fields, pod_name: str) -> tuple[str, ...]:
    names = []
    for volume in spec.maps("volumes"):
        if volume.has("persistentVolumeClaim"):
            names.append(volume.map("persistentVolumeClaim").required_text("claimName"))
        elif volume.has("ephemeral"):
            names.append(_ephemeral_name(volume, pod_name))
    return tuple(dict.fromkeys(names))


def ephemeral_claim_names(spec: Fields, pod_name: str) -> tuple[str, ...]:
    return tuple(_ephemeral_name(volume, pod_name) for volume in spec.maps("volumes") if volume.has("ephemeral"))


def _ephemeral_name(volume: Fields, pod_name: str) -> str:
    return f"{pod_name}-{volume.required_text('name')}"


def to_claim(item: Fields) -> objects.PersistentVolumeClaim:
    metadata, spec = item.map("metadata"), item.map("spec")
    annotations = metadata.map("annotations")
    phases: tuple[objects.ClaimPhase, ...] = get_args(objects.ClaimPhase)
    return objects.PersistentVolumeClaim(
        **namespaced_identity(metadata),
        storage_class=annotations.text(_OLD_CLASS) or spec.text("storageClassName"),
        bytes=amounts(spec.map("resources").map("requests")).get("storage", 0),
        access_modes=spec.texts("accessModes"),
        block=spec.text("volumeMode") == "Block",
        selector=label_selector(spec, "selector") or (),
        volume=spec.text("volumeName"),
        selected_node=annotations.text(SELECTED_NODE),
        phase=item.map("status").choice("phase", phases, "Bound" if spec.text("volumeName") else "Pending"),
        terminating=metadata.has("deletionTimestamp"),
        attributes_class=spec.text("volumeAttributesClassName"),
        owner_uid=controller_of(metadata).text("uid"),
    )


def to_volume(item: Fields) -> objects.PersistentVolume:
    metadata, spec = item.map("metadata"), item.map("spec")
    reference, required = spec.map("claimRef"), spec.map("nodeAffinity").map("required")
    migrated = (driver for source, _, driver in _MIGRATED if spec.has(source))
    return objects.PersistentVolume(
        **identity(metadata),
        storage_class=metadata.map("annotations").text(_OLD_CLASS) or spec.text("storageClassName"),
        bytes=amounts(spec.map("capacity")).get("storage", 0),
        access_modes=spec.texts("accessModes"),
        block=spec.text("volumeMode") == "Block",
        labels=metadata.text_map("labels"),
        node_affinity=tuple(map(node_term, required.maps("nodeSelectorTerms"))) if required else None,
        driver=spec.map("csi").text("driver") or next(migrated, ""),
        claim=f"{reference.text('namespace', 'default')}/{reference.text('name')}" if reference.has("name") else "",
        claim_uid=reference.text("uid"),
        attributes_class=spec.text("volumeAttributesClassName"),
        available=item.map("status").text("phase", "Available") == "Available"
        and not metadata.has("deletionTimestamp"),
    )


def to_storage_class(item: Fields) -> objects.StorageClass:
    provisioner = item.text("provisioner")
    drivers = {plugin: driver for _, plugin, driver in _MIGRATED} | {"kubernetes.io/no-provisioner": ""}
    mode = item.choice("volumeBindingMode", ("Immediate", "WaitForFirstConsumer"), "Immediate")
    return objects.StorageClass(
        **identity(item.map("metadata")),
        provisioner=drivers.get(provisioner, provisioner),
        waits_for_consumer=mode == "WaitForFirstConsumer",
        allowed_nodes=tuple(map(_topology, item.maps("allowedTopologies"))) or None,
    )


def to_csi_node(item: Fields) -> objects.CSINode:
    limited = [driver for driver in item.map("spec").maps("drivers") if driver.map("allocatable").has("count")]
    return objects.CSINode(
        **identity(item.map("metadata")),
        limits={d.required_text("name"): d.map("allocatable").integer("count", least=0) for d in limited},
    )


def _topology(term: Fields) -> NodeTerm:
    expressions = term.maps("matchLabelExpressions")
    return NodeTerm(
        labels=tuple(Requirement(key=e.required_text("key"), values=e.texts("values")) for e in expressions)
    )
