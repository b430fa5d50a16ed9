"""PersistentVolumes, their claims and classes, and what they require of a pod's node."""

from typing import NamedTuple

from tephra_daemon.cache.indexes import discard_from
from tephra_events.model.checkpoint import ProvisioningFailure
from tephra_events.model.constraints import NodeTerm, Operator, Requirement
from tephra_events.model.objects import CSINode, PersistentVolume, PersistentVolumeClaim, Pod, StorageClass

StorageObject = PersistentVolume | PersistentVolumeClaim | StorageClass | CSINode
_OLD_PREFIX, _NEW_PREFIX = "failure-domain.beta.kubernetes.io/", "topology.kubernetes.io/"
_ZONE_LABELS = tuple(prefix + level for prefix in (_OLD_PREFIX, _NEW_PREFIX) for level in ("zone", "region"))
Affinity = tuple[NodeTerm, ...]
"""A node must match one of the terms."""


class Storage(NamedTuple):
    """The part of a pod's shape that comes from its claims."""

    affinities: tuple[Affinity, ...] = ()
    zones: tuple[Affinity, ...] = ()
    unbound: bool = False
    """Whether a claim waits for the pod's node to be chosen."""
    obstacle: str = ""
    """Why the pod cannot be placed at all."""


class Mount(NamedTuple):
    """A pod's use of a claim, which counts against a CSI driver's attach limit."""

    driver: str
    claim: str


class StorageCatalog:
    """The PersistentVolumes, claims, StorageClasses and CSINodes, with indexes between them."""

    def __init__(self) -> None:
        self.claims: dict[str, PersistentVolumeClaim] = {}
        self.volumes: dict[str, PersistentVolume] = {}
        self.classes: dict[str, StorageClass] = {}
        self.csi_nodes: dict[str, CSINode] = {}
        self.free: dict[str, dict[str, None]] = {}
        """Available volumes that name no claim, by class."""
        self.naming: dict[str, dict[str, None]] = {}
        """Volumes, by the claim that they name."""
        self.named_by: dict[str, dict[str, None]] = {}
        """Claims, by the volume that they name."""
        self.failures: dict[str, ProvisioningFailure] = {}
        """By unbound claim."""
        self.version = 0

    def set(self, subject: StorageObject, *, present: bool) -> list[str]:
        """Returns the claims whose pods may be affected."""
        self.version += 1
        key = subject.key
        if isinstance(subject, PersistentVolumeClaim):
            if old_claim := self.claims.pop(key, None):
                discard_from(self.named_by, old_claim.volume, key)
            if present:
                self.claims[key] = subject
                self.named_by.setdefault(subject.volume, {})[key] = None
            if subject.volume or not present:
                self.failures.pop(key, None)
            return [key]
        if isinstance(subject, PersistentVolume):
            self._set_volume(subject, present)
            return sorted(self.named_by.get(key, ()))
        if isinstance(subject, StorageClass):
            self.classes.pop(key, None)
            self.classes |= {key: subject} if present else {}
            return sorted(name for name in self.named_by.get("", ()) if self.claims[name].storage_class == key)
        self.csi_nodes.pop(key, None)
        self.csi_nodes |= {key: subject} if present else {}
        return []

    def _set_volume(self, volume: PersistentVolume, present: bool) -> None:
        if old := self.volumes.pop(volume.name, None):
            discard_from(self.free, old.storage_class, old.name)
            discard_from(self.naming, old.claim, old.name)
        if present:
            self.volumes[volume.name] = volume
            if volume.claim:
                self.naming.setdefault(volume.claim, {})[volume.name] = None
            elif volume.available:
                self.free.setdefault(volume.storage_class, {})[volume.name] = None

    def storage_of(self, pod: Pod) -> Storage:
        affinities: list[Affinity] = []
        zones: list[Affinity] = []
        unbound = False
        for key in claim_keys(pod):
            if obstacle := self._obstacle(key) or self._ownership_obstacle(key, pod):
                return Storage(obstacle=f"the claim {key} {obstacle}")
            claim = self.claims[key]
            if claim.volume:
                volume = self.volumes[claim.volume]
                affinities += [] if volume.node_affinity is None else [volume.node_affinity]
                zones += [_zone(label, volume.labels[label]) for label in _ZONE_LABELS if label in volume.labels]
                continue
            unbound = True
            affinities += self._while_unbound(claim)
        return Storage(tuple(dict.fromkeys(affinities)), tuple(dict.fromkeys(zones)), unbound)

    def _while_unbound(self, claim: PersistentVolumeClaim) -> list[Affinity]:
        # A gang on many nodes may share a claim, which only one of them is selected for.
        if claim.selected_node and not any(mode.endswith("Many") for mode in claim.access_modes):
            return [_by_name("In", (claim.selected_node,))]
        failure = self.failures.get(claim.key)
        return [_by_name("NotIn", failure.nodes)] if failure else []

    def mounts_of(self, pod: Pod) -> tuple[Mount, ...]:
        """A claim that is not bound yet counts for the driver that would provision it."""
        claims = filter(None, map(self.claims.get, claim_keys(pod)))
        return tuple(Mount(driver, claim.key) for claim in claims if (driver := self._driver(claim)))

    def _driver(self, claim: PersistentVolumeClaim) -> str:
        if claim.volume:
            return self.volumes[claim.volume].driver if claim.volume in self.volumes else ""
        return self.classes[claim.storage_class].provisioner if claim.storage_class in self.classes else ""

    def _obstacle(self, key: str) -> str:
        claim = self.claims.get(key)
        if claim is None or claim.terminating:
            return "does not exist" if claim is None else "is being deleted"
        if claim.volume and (claim.phase == "Lost" or claim.volume not in self.volumes):
            return f"names the volume {claim.volume}, which does not exist"
        if claim.volume:
            return "" if claim.phase == "Bound" else "is not bound to its volume yet"
        if claim.storage_class and claim.storage_class not in self.classes:
            return f"names the storage class {claim.storage_class}, which does not exist"
        waits = claim.storage_class and self.classes[claim.storage_class].waits_for_consumer
        return "" if waits else "is not bound yet, and does not wait for its first consumer"

    def _ownership_obstacle(self, key: str, pod: Pod) -> str:
        """The kubelet would never start the pod, which would also keep its predecessor's claim from being deleted."""
        claim = self.claims[key]
        return "was not made for this pod" if claim.name in pod.ephemeral_claims and claim.owner_uid != pod.uid else ""


NO_STORAGE = Storage()


def claim_keys(pod: Pod) -> list[str]:
    return [f"{pod.namespace}/{name}" for name in dict.fromkeys(pod.claims)]


def _by_name(operator: Operator, nodes: tuple[str, ...]) -> Affinity:
    return (NodeTerm(names=(Requirement(key="metadata.name", operator=operator, values=nodes),)),)


def _zone(label: str, value: str) -> Affinity:
    """As in Kubernetes: `a__b` names two zones, the newer label stands in for the older, and a node in none passes."""
    values = tuple(value.split("__"))
    newer = Requirement(key=label.replace(_OLD_PREFIX, _NEW_PREFIX), values=values)
    return (
        NodeTerm(labels=(Requirement(key=label, values=values),)),
        NodeTerm(labels=(Requirement(key=label, operator="DoesNotExist"), newer)),
        NodeTerm(labels=tuple(Requirement(key=key, operator="DoesNotExist") for key in _ZONE_LABELS)),
    )
