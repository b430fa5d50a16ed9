"""Writing what a pod's own manifest cannot say: its DRA devices into claims, and its CPUs into Numatopologies."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.devices.numa_fit import free_cpus
from tephra_daemon.cache.model import Free
from tephra_events.allocations.state import has_finished
from tephra_events.manifests.metadata import MAX_NAME_LENGTH
from tephra_events.model.constraints import NodeTerm, Requirement
from tephra_events.model.devices import Device, cards_among, of_kind
from tephra_events.model.dra import AllocatedDevice, ClaimAllocation, NodeAccess, PodClaim, device_id
from tephra_events.model.objects import (
    AnyObject,
    Numatopology,
    Pod,
    ResourceClaim,
    ResourceClaimTemplate,
    ResourceSlice,
)


def with_devices_written(cluster: Cluster, objects: Sequence[AnyObject]) -> list[AnyObject]:
    """The objects as a cluster would report them once its controllers and exporters have caught up with the pods."""
    claims = _Claims(objects)
    written: list[AnyObject] = []
    for found in objects:
        if isinstance(found, Pod):
            entries = claims.allocate(found) if found.node and not has_finished(found) else found.resource_claims
            written.append(replace(found, resource_claims=entries, devices=cards_among(found.devices)))
        elif isinstance(found, Numatopology):
            written.append(_less_picks(cluster, found))
        elif not isinstance(found, ResourceClaim):
            written.append(found)
    return written + claims.all()


def _less_picks(cluster: Cluster, topology: Numatopology) -> Numatopology:
    nodes = topology.numa_nodes
    if node := cluster.nodes.get(topology.name):
        free = free_cpus(node, topology, Free.NOW)
        nodes = tuple(replace(one, free=cpus) for one, cpus in zip(nodes, free, strict=True))
    return replace(topology, numa_nodes=nodes, revision=0)


class _Claims:
    """The ResourceClaims among some objects, and those that are made for templates."""

    def __init__(self, objects: Sequence[AnyObject]) -> None:
        self._claims = {found.key: found for found in objects if isinstance(found, ResourceClaim)}
        self._templates = {found.key: found for found in objects if isinstance(found, ResourceClaimTemplate)}
        slices = sorted((one for one in objects if isinstance(one, ResourceSlice)), key=lambda one: one.generation)
        self._access = {device_id(s.driver, s.pool, d.name): s.access or d.access for s in slices for d in s.devices}

    def all(self) -> list[AnyObject]:
        return list(self._claims.values())

    def allocate(self, pod: Pod) -> tuple[PodClaim, ...]:
        """Allocate and reserve the claims of a pod that is on a node. Returns its entries, which now name them."""
        return tuple(self._allocated(pod, entry) for entry in pod.resource_claims)

    def _allocated(self, pod: Pod, entry: PodClaim) -> PodClaim:
        devices = [one for one in of_kind(pod.devices, "dra") if one.claim == entry.name]
        claim = self._claims.get(f"{pod.namespace}/{entry.claim}")
        if not devices:
            return entry
        claim = claim or self._new_claim(pod, entry)
        allocation = claim.allocation or self._allocation(pod.node, devices)
        consumers = tuple(dict.fromkeys((*claim.reserved_for, pod.uid)))
        self._claims[claim.key] = replace(claim, allocation=allocation, reserved_for=consumers)
        return replace(entry, claim=claim.name, implied=False)

    def _new_claim(self, pod: Pod, entry: PodClaim) -> ResourceClaim:
        name = entry.claim or next(name for name in _names(pod, entry) if f"{pod.namespace}/{name}" not in self._claims)
        claim = ResourceClaim(namespace=pod.namespace, name=name, owner_uid=pod.uid if entry.template else "")
        template = self._templates.get(f"{pod.namespace}/{entry.template}")
        return replace(claim, spec=template.spec) if template else claim

    def _allocation(self, node: str, devices: Sequence[Device]) -> ClaimAllocation:
        results = (AllocatedDevice(device=d.device, request=d.request, admin_access=d.admin_access) for d in devices)
        accesses = [self._access.get(one.device) or NodeAccess(node=node) for one in devices]
        return ClaimAllocation(devices=tuple(results), node_selector=_common_nodes(node, accesses))


def _names(pod: Pod, entry: PodClaim) -> Iterator[str]:
    stem = f"{pod.name}-{entry.name}"[: MAX_NAME_LENGTH - 10]
    yield stem
    yield from (f"{stem}-{number}" for number in range(2, 10**9))


def _common_nodes(node: str, accesses: Sequence[NodeAccess]) -> tuple[NodeTerm, ...] | None:
    """An allocation's `nodeSelector`, as Kubernetes makes it."""
    if any(access.node for access in accesses):
        return (NodeTerm(names=(Requirement(key="metadata.name", values=(node,)),)),)
    terms = [term for access in accesses for term in access.selector or ()]
    labels = dict.fromkeys(requirement for term in terms for requirement in term.labels)
    names = dict.fromkeys(requirement for term in terms for requirement in term.names)
    return (NodeTerm(labels=tuple(labels), names=tuple(names)),) if terms else None
