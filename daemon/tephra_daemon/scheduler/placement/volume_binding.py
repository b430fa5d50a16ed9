"""Claims that wait for their first consumer: each needs a volume of its own that its node can reach, or a new one.

Which volume a claim gets is settled only when its pod is reserved. Until then the claims of staged pods need only have
a matching, so no early choice can block a later pod, and the order of the moves does not matter.
"""

from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.matching import selects
from tephra_daemon.cache.model import RESERVED, Task
from tephra_daemon.cache.node_masks import any_term_mask
from tephra_daemon.cache.storage import StorageCatalog
from tephra_daemon.cache.table import Floats, Mask
from tephra_daemon.cache.volumes import Volumes
from tephra_daemon.scheduler.placement.inter_pod import InterPodRule
from tephra_daemon.scheduler.placement.pod_counts import PodCounts, TaskClass, When
from tephra_events.model.decisions import ClaimBinding
from tephra_events.model.objects import PersistentVolume, PersistentVolumeClaim

NAMELESS = "-"


class Choices(NamedTuple):
    """What a claim can get on one node."""

    volumes: tuple[str, ...]
    """Smallest first."""
    provisions: bool

    def both(self, other: "Choices") -> "Choices":
        return Choices(tuple(v for v in self.volumes if v in other.volumes), self.provisions and other.provisions)


def interchangeable(volumes: Volumes, claim: PersistentVolumeClaim) -> PersistentVolumeClaim:
    """Without its name if nothing depends on that, so that the pods of a gang share their rules."""
    if len(volumes.users[claim.key]) > 1 or claim.key in volumes.catalog.naming:
        return claim
    return replace(claim, name=NAMELESS, uid="", owner_uid="", created_us=None)


def with_claims(task_class: TaskClass, volumes: Volumes, task: Task) -> TaskClass:
    mounts = (m if len(volumes.users[m.claim]) > 1 else m._replace(claim="") for m in volumes.mounts[task])
    unbound = (interchangeable(volumes, claim) for claim in volumes.unbound_claims(task))
    return task_class._replace(mounts=tuple(mounts), unbound=tuple(unbound))


def candidates(catalog: StorageCatalog, claim: PersistentVolumeClaim) -> tuple[list[PersistentVolume], bool]:
    """The volumes that suit it, and whether a new one would do. One that names the claim is its only choice."""
    naming = (catalog.volumes[name] for name in sorted(catalog.naming.get(claim.key, ())))
    if own := [v for v in naming if v.claim_uid in ("", claim.uid) and _can_hold(v, claim)]:
        return own[:1], False
    free = () if claim.selected_node else map(catalog.volumes.__getitem__, catalog.free.get(claim.storage_class, ()))
    suited = [v for v in free if _can_hold(v, claim) and _suits(v, claim)]
    return sorted(suited, key=lambda v: (v.bytes, v.name)), bool(catalog.classes[claim.storage_class].provisioner)


def _can_hold(volume: PersistentVolume, claim: PersistentVolumeClaim) -> bool:
    """These hold even for a volume that names the claim."""
    return volume.bytes >= claim.bytes and (volume.block, volume.attributes_class) == (
        claim.block,
        claim.attributes_class,
    )


def _suits(volume: PersistentVolume, claim: PersistentVolumeClaim) -> bool:
    return all(mode in volume.access_modes for mode in claim.access_modes) and selects(claim.selector, volume.labels)


def _by_row(cluster: Cluster, claim: PersistentVolumeClaim) -> list[Choices]:
    catalog, table = cluster.volumes.catalog, cluster.table
    known: dict[Hashable, list[Choices]] = table.derived("choices", dict, stamp=catalog.version)
    if claim not in known:
        volumes, provisions = candidates(catalog, claim)
        by_affinity: dict[Hashable, list[int]] = {}
        for rank, volume in enumerate(volumes):
            by_affinity.setdefault(volume.node_affinity, []).append(rank)
        groups = list(by_affinity.values())
        reached: list[tuple[int, ...]] = [()] * table.size
        for group, ranks in enumerate(groups):
            for row in np.flatnonzero(any_term_mask(volumes[ranks[0]].node_affinity, table)).tolist():
                reached[row] += (group,)
        names = {
            node_class: tuple(
                volumes[rank].name for rank in sorted(rank for group in node_class for rank in groups[group])
            )
            for node_class in dict.fromkeys(reached)
        }
        allowed = any_term_mask(catalog.classes[claim.storage_class].allowed_nodes, table) & provisions
        known[claim] = [
            Choices(names[node_class], new) for node_class, new in zip(reached, allowed.tolist(), strict=True)
        ]
    return known[claim]


def assumed_bindings(volumes: Volumes, task: Task) -> Sequence[ClaimBinding]:
    """What the reservation that the task stands on says of its claims."""
    if task.status is not RESERVED or task.node is None:
        return ()
    node, bindings = volumes.assumed.get(task, (None, ()))
    if node is task.node:
        return bindings
    return task.reservation.volumes if task.reservation and task.reservation.node == task.node.name else ()


class Matching:
    """The unbound claims of all placed pods, and volumes for those that cannot have a new one."""

    def __init__(self, cluster: Cluster) -> None:
        volumes = cluster.volumes
        placed = sorted((t.key, t.node.row, t) for t in volumes.unbound if t.node and t.node.spec)
        self.assumed = {b.claim: b.volume for _, _, task in placed for b in assumed_bindings(volumes, task)}
        self._assumed_volumes = {volume: claim for claim, volume in self.assumed.items() if volume}
        self.choices: dict[str, Choices] = {}
        for _, row, task in placed:
            for claim in volumes.unbound_claims(task):
                here = _by_row(cluster, interchangeable(volumes, claim))[row]
                self.choices[claim.key] = self.narrowed(claim.key, here)
        self.holders: dict[str, str] = {}
        """Claims, by volume."""
        for key, choices in self.choices.items():
            if not choices.provisions:
                _augment(key, self.choices, self.holders, set())

    def narrowed(self, key: str, here: Choices) -> Choices:
        """By the assumed bindings, and by the other nodes on which pods use the claim."""
        if key in self.assumed:
            here = here.both(Choices((self.assumed[key],), provisions=not self.assumed[key]))
        elif self._assumed_volumes:
            here = Choices(tuple(v for v in here.volumes if v not in self._assumed_volumes), here.provisions)
        return here.both(self.choices[key]) if key in self.choices else here

    def can_match(self, wanted: dict[str, Choices]) -> bool:
        choices = self.choices | {key: self.narrowed(key, here) for key, here in wanted.items()}
        holders = {volume: key for volume, key in self.holders.items() if key not in wanted}
        return all(choices[key].provisions or _augment(key, choices, holders, set()) for key in wanted)

    def settle(self, key: str) -> str:
        """A claim's volume, or none if it is to get a new one. A volume that is there is preferred to a new one."""
        held = next((volume for volume, holder in self.holders.items() if holder == key), "")
        unused = (volume for volume in self.choices[key].volumes if volume not in self.holders)
        if chosen := held or next(unused, ""):
            self.holders[chosen] = key
        return chosen


def _augment(key: str, choices: dict[str, Choices], holders: dict[str, str], tried: set[str]) -> bool:
    """Find the claim a volume, if need be by finding another for that volume's holder."""
    found = next((volume for volume in choices[key].volumes if volume not in holders), None)
    for volume in choices[key].volumes if found is None else ():
        if holders[volume] not in tried:
            tried.add(holders[volume])
            if _augment(holders[volume], choices, holders, tried):
                found = volume
                break
    if found is not None:
        holders[found] = key
    return found is not None


class VolumeBinding(InterPodRule):
    """The rule that each of a pod's unbound claims can get a volume on the node."""

    name = "VolumeBinding"
    opens = False

    def __init__(self, cluster: Cluster, claims: Sequence[PersistentVolumeClaim]) -> None:
        super().__init__(PodCounts(0, ()), counts_itself=True)
        self._cluster = cluster
        self._keys = [f"{NAMELESS}{i}" if claim.name == NAMELESS else claim.key for i, claim in enumerate(claims)]
        node_classes: dict[tuple[Choices, ...], int] = {}
        rows = zip(*map(partial(_by_row, cluster), claims), strict=True)
        self._class_of_row = np.array(
            [node_classes.setdefault(node_class, len(node_classes)) for node_class in rows], np.int64
        )
        self._node_classes = [dict(zip(self._keys, node_class, strict=True)) for node_class in node_classes]
        self._when_unused = np.array([_matchable(node_class) for node_class in self._node_classes], np.bool_)
        self._classes_with: dict[str, list[int]] = {}
        for index, node_class in enumerate(self._node_classes):
            for volume in dict.fromkeys(v for here in node_class.values() if not here.provisions for v in here.volumes):
                self._classes_with.setdefault(volume, []).append(index)
        self._allowed: tuple[int, Mask] | None = None

    def allows(self, when: When) -> Mask:
        version = self._cluster.table.version
        if self._allowed is None or self._allowed[0] != version:
            verdicts = self._when_unused.copy()
            if self._classes_with or not all(key.startswith(NAMELESS) for key in self._keys):
                matching = Matching(self._cluster)
                for index in self._contested(matching):
                    verdicts[index] = matching.can_match(self._node_classes[index])
            self._allowed = version, verdicts[self._class_of_row]
        return self._allowed[1]

    def capacity(self, slots: Floats) -> int:
        """Pods that each need a volume of their own can be no more than the volumes."""
        own = [key for key in self._keys if key.startswith(NAMELESS)]
        static = sum(not any(node_class[key].provisions for node_class in self._node_classes) for key in own)
        return min(int(slots.sum()), len(self._classes_with) // static) if static else int(slots.sum())

    def _contested(self, matching: Matching) -> Iterator[int]:
        if any(key in matching.choices for key in self._keys):
            return iter(range(len(self._node_classes)))
        used = (*matching.holders, *matching.assumed.values())
        return iter(dict.fromkeys(index for volume in used for index in self._classes_with.get(volume, ())))


def _matchable(wanted: dict[str, Choices]) -> bool:
    holders: dict[str, str] = {}
    return all(here.provisions or _augment(key, wanted, holders, set()) for key, here in wanted.items())
