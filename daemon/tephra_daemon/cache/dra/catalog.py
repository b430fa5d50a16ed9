"""The cluster's DeviceClasses, ResourceSlices and ResourceClaimTemplates."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from tephra_daemon.cache.dra.inventory import NO_DEVICES, DeviceInventory
from tephra_daemon.cache.dra.pools import Pool, pool_key
from tephra_daemon.cache.dra.requests import AskedClaim, asked_claim, unallocatable
from tephra_daemon.cache.indexes import count_in, discard_from, set_member
from tephra_daemon.cache.matching import matches_any_term
from tephra_events.model.dra import CLASS_PREFIX, ClaimSpec, NodeAccess
from tephra_events.model.objects import DeviceClass, Node, ResourceClaimTemplate, ResourceSlice

_MOST_REMEMBERED = 4096


class ClassProfile(NamedTuple):
    """What the pools with devices of a class are like."""

    is_plain: bool
    largest: int
    """The most such devices in one."""


class DeviceCatalog:
    """What there is to allocate."""

    def __init__(self) -> None:
        self.classes: dict[str, DeviceClass] = {}
        self.templates: dict[str, ResourceClaimTemplate] = {}
        self.pools: dict[str, Pool] = {}
        self._profiles: dict[str, dict[ClassProfile, int]] = {}
        """For each class, its pools, counted by what they are like."""
        self._slices: dict[str, dict[str, ResourceSlice]] = {}
        self._local: dict[str, dict[Pool, None]] = {}
        self._remote: dict[Pool, None] = {}
        self._asked: dict[tuple[str, ClaimSpec], tuple[AskedClaim, str]] = {}

    def set_class(self, name: str, spec: DeviceClass | None) -> None:
        self.classes.pop(name, None)
        self._profiles.pop(name, None)
        self._asked.clear()
        if spec:
            self.classes[name], self._profiles[name] = spec, {}
            for pool in self.pools.values():
                self._count(spec, pool, 1)

    def profile(self, name: str) -> ClassProfile:
        pools = self._profiles.get(name, ())
        return ClassProfile(all(one.is_plain for one in pools), max((one.largest for one in pools), default=0))

    def _count(self, spec: DeviceClass, pool: Pool, step: int) -> None:
        if devices := pool.selected(spec.selectors).matching.bit_count():
            count_in(self._profiles[spec.name], ClassProfile(pool.is_plain, devices), step)

    def set_slice(self, one: ResourceSlice, *, present: bool) -> list[Pool]:
        """Returns its pool as it was and as it is."""
        key = pool_key(one)
        slices = self._slices.setdefault(key, {})
        slices.pop(one.name, None)
        old = self.pools.pop(key, None)
        if present:
            slices[one.name] = one
        if slices:
            self.pools[key] = Pool(slices.values())
        else:
            del self._slices[key]
        changed = [pool for pool in (old, self.pools.get(key)) if pool]
        for pool in changed:
            self._index(pool, present=pool is not old)
        return changed

    def _index(self, pool: Pool, *, present: bool) -> None:
        if not pool.node:
            set_member(self._remote, pool, present)
        elif present:
            self._local.setdefault(pool.node, {})[pool] = None
        else:
            discard_from(self._local, pool.node, pool)
        for spec in self.classes.values():
            self._count(spec, pool, 1 if present else -1)

    def inventory(self, node: Node) -> DeviceInventory:
        """Pools are in order of name, after the node's own."""
        if not self.pools:
            return NO_DEVICES
        reaches = partial(_reaches, node)
        remote = (pool for pool in self._remote if any(map(reaches, pool.accesses)))
        pools = sorted((*self._local.get(node.name, ()), *remote), key=lambda pool: (not pool.node, pool.key))
        if not pools:
            return NO_DEVICES
        inventory = DeviceInventory(pools, reaches)
        inventory.classes = dict(self._classes_in(inventory))
        return inventory

    def _classes_in(self, inventory: DeviceInventory) -> Iterator[tuple[str, int]]:
        for name in sorted(self.classes):
            if devices := inventory.selected(self.classes[name].selectors).matching & inventory.usable:
                yield CLASS_PREFIX + name, devices

    def asked(self, name: str, spec: ClaimSpec) -> tuple[AskedClaim, str]:
        """A pod's claim, and what keeps it from being allocated."""
        known = self._asked.get((name, spec))
        if known is None:
            if len(self._asked) > _MOST_REMEMBERED:
                self._asked.clear()
            claim = asked_claim(name, spec, self.classes)
            known = self._asked[name, spec] = claim, unallocatable(claim, self.classes)
        return known


def _reaches(node: Node, access: NodeAccess) -> bool:
    return access.node == node.name if access.node else matches_any_term(access.selector, node)
