"""The join of pods with the objects that control them, which come by separate watches and in any order."""

from collections.abc import Mapping

from msgspec.structs import replace

from tephra_daemon.cache.indexes import discard_from
from tephra_daemon.kube.watch.reading import CachedObject
from tephra_events.manifests.owners import Owner, OwnerReference, under_owner
from tephra_events.model.kinds import VOLCANO_JOB, Kind
from tephra_events.model.objects import Pod, implied_group_name

VOLCANO = "volcano"
"""The schedulerName that Volcano's scheduler and controllers serve by default."""


class OwnedPods:
    """An index of the pods that may take something from their owner, by that owner."""

    def __init__(self, objects: Mapping[Kind, Mapping[str, CachedObject]]) -> None:
        """`objects` is the cache's own map, which it keeps up to date."""
        self._objects = objects
        self._pods: dict[tuple[Kind | None, str], dict[str, None]] = {}
        self.has_volcano_controller = False
        self.forbidden: frozenset[Kind] = frozenset()
        """The kinds that the bridge may not read, and whose objects are therefore not waited for."""

    def of(self, kind: Kind, key: str) -> list[str]:
        return list(self._pods.get((kind, key), ()))

    def all(self) -> list[str]:
        return [key for pods in self._pods.values() for key in pods]

    def update(self, pod_key: str, earlier: CachedObject | None, cached: CachedObject | None) -> None:
        if earlier and earlier.owned:
            discard_from(self._pods, (earlier.owned.by.kind, earlier.owned.by.key), pod_key)
        if cached and cached.owned:
            self._pods.setdefault((cached.owned.by.kind, cached.owned.by.key), {})[pod_key] = None

    def joined(self, cached: CachedObject) -> CachedObject:
        """The pod with what it takes from its current owner. If that changes nothing, the same object is returned."""
        if not cached.owned:
            return cached
        as_read, reference = cached.owned
        found = self._objects[reference.kind].get(reference.key) if reference.kind else None
        owner = found.as_owner if found else None
        if self._awaits_group(as_read, reference, owner):
            pod = replace(as_read, group=implied_group_name(reference.uid), group_terms=None)
        else:
            pod = under_owner(as_read, reference, owner)
        return cached if pod == cached.object else cached._replace(object=pod)

    def _awaits_group(self, pod: Pod, reference: OwnerReference, owner: Owner | None) -> bool:
        """Whether the pod may yet become part of a gang. It then names the group to come, and waits for that group."""
        if reference.kind is VOLCANO_JOB:
            return False
        if self.has_volcano_controller and pod.scheduler == VOLCANO:
            return True
        is_known = owner is not None and reference.refers_to(owner)
        return not (is_known or pod.node or reference.kind is None or reference.kind in self.forbidden)
