"""A history's claims and Numatopologies, without what followed from its placements, since a run makes its own.

No claim's status is simulated. A pod uses the devices of its Bind for as long as it is on its node.
"""

from msgspec.structs import replace

from tephra_daemon.cache.cluster import Cluster
from tephra_events.model.dra import PodClaim
from tephra_events.model.objects import AnyObject, Numatopology, Pod, ResourceClaim, ResourceClaimTemplate
from tephra_replay.devices.copies import unpinned

DeviceObject = ResourceClaim | ResourceClaimTemplate | Numatopology


class RecordedDevices:
    """A filter for those objects, which passes each on only when what is left of it has changed."""

    def __init__(self) -> None:
        self._last: dict[tuple[str, str], AnyObject] = {}
        self._named: set[str] = set()

    def change(self, found: DeviceObject, present: bool) -> AnyObject | None:
        """The object to simulate, if it changed. None is deleted, since a pod may start later than it did."""
        if isinstance(found, Numatopology):
            found = unpinned(found)
        elif isinstance(found, ResourceClaim):
            found = ResourceClaim(namespace=found.namespace, name=found.name, spec=found.spec)
        if not present or self._last.get((found.kind, found.key)) == found:
            return None
        self._last[found.kind, found.key] = found
        return found

    def as_simulated(self, pod: Pod, cluster: Cluster) -> Pod:
        """The pod with the devices that its claims' status or its Bind gave it, in case it stays on its node."""
        if not pod.resource_claims:
            return pod
        entries = tuple(_unowned(pod, entry, cluster) for entry in pod.resource_claims)
        self._named.update(f"{pod.namespace}/{entry.claim}" for entry in entries)
        task = cluster.tasks.get(pod.key)
        devices = task.devices if task and task.pod.uid == pod.uid and pod.node else pod.devices
        return replace(pod, resource_claims=entries, devices=devices)

    def is_needed(self, found: AnyObject) -> bool:
        """Whether the simulation needs the object. Call this only after all pods have been seen."""
        return not isinstance(found, ResourceClaim) or found.key in self._named


def _unowned(pod: Pod, entry: PodClaim, cluster: Cluster) -> PodClaim:
    """Only the recorded pod could use a claim that it owns. Its template stands for it, if that is still known."""
    if entry.claim and f"{pod.namespace}/{entry.template}" not in cluster.claims.catalog.templates:
        return replace(entry, template="")
    return replace(entry, claim="", implied=True)
