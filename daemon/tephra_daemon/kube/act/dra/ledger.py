"""Which claim has each device. The API server would give one to two claims, so the bridge must know."""

import asyncio
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from tephra_daemon.cache.indexes import discard_from
from tephra_daemon.kube.act.dra.pools import Pools, pool_of
from tephra_daemon.kube.act.pod_client import RefusedError
from tephra_daemon.kube.client.api import ApiError
from tephra_daemon.kube.client.resources import RESOURCE_CLAIM
from tephra_daemon.kube.watch.cache_index import CacheIndex
from tephra_daemon.kube.watch.informer_cache import InformerCache
from tephra_events.model.kinds import Kind
from tephra_events.model.objects import ResourceClaim

LONGEST_REQUEST_S = 60
"""The API server's default limit, after which a request of the last bridge can no longer take effect."""


@dataclass(eq=False)
class _UnseenWrite:
    """An allocation that has been, or may yet be, written over this version of a claim."""

    claim: ResourceClaim
    version: str
    devices: Collection[str]


class DeviceLedger:
    """The allocations in the informer cache, and the bridge's own until the watch has shown what became of them."""

    def __init__(self, cache: InformerCache) -> None:
        self._cache, self.pools = cache, Pools(cache)
        self._allocated = CacheIndex(cache, ResourceClaim, _devices_in_use)
        self._by_claim: dict[str, dict[_UnseenWrite, None]] = {}
        self._by_device: dict[str, dict[_UnseenWrite, None]] = {}
        self._inherited: set[_UnseenWrite] = set()
        self.complete = asyncio.Event()
        """Set while no write of the last bridge can give away devices that the ledger does not know of."""
        self.complete.set()
        cache.listeners.append(self._note_update)

    def has_unseen_write(self, key: str) -> bool:
        return key in self._by_claim

    def inherit(self, claim: ResourceClaim, version: str) -> None:
        """For a claim whose allocation the last bridge may have sent just before it stopped."""
        if not self._inherited:
            asyncio.get_running_loop().call_later(LONGEST_REQUEST_S, self.complete.set)
        self._inherited.add(self._add(_UnseenWrite(claim, version, ())))
        self.complete.clear()

    def check_free(self, claim: ResourceClaim, devices: Collection[str]) -> None:
        """Raises RefusedError. Two partitions of one GPU have different names, so counters are checked too."""
        for device in devices:
            if self._is_taken(device, claim):
                raise RefusedError(f"stale: the device {device} has gone to another ResourceClaim")
        counted = (device for device in devices if (found := self.pools.find(device)) and found.device.consumes)
        for pool in dict.fromkeys(map(pool_of, counted)):
            if self._is_overdrawn(pool, claim, devices):
                raise RefusedError(f"stale: the counters of the pool {pool} have gone to another ResourceClaim")

    @contextmanager
    def allocating(self, claim: ResourceClaim, version: str, devices: Collection[str]) -> Iterator[None]:
        """Count the devices as taken around the write. Only a clear refusal frees them before the watch does."""
        self.check_free(claim, devices)
        write = self._add(_UnseenWrite(claim, version, devices))
        try:
            yield
        except ApiError as error:
            if not error.inconclusive:
                self._forget(write)
            raise
        finally:
            self._note_update(RESOURCE_CLAIM, claim.key)

    def _is_taken(self, device: str, by_other_than: ResourceClaim) -> bool:
        holders = (*self._allocated.get(device), *(write.claim for write in self._by_device.get(device, ())))
        return any(holder.uid != by_other_than.uid for holder in holders)

    def _is_overdrawn(self, pool: str, claim: ResourceClaim, devices: Collection[str]) -> bool:
        left, needed = Counter[tuple[str, str]](), set[tuple[str, str]]()
        for piece in self.pools.slices(pool):
            for name, counters in piece.counter_sets.items():
                left.update({(name, counter): amount for counter, amount in counters.items()})
        for device, published in self.pools.devices(pool):
            if device in devices or self._is_taken(device, claim):
                drawn = {(name, c): amount for name, part in published.consumes.items() for c, amount in part.items()}
                left.subtract(drawn)
                needed.update(drawn if device in devices else ())
        return any(left[counter] < 0 for counter in needed)

    def _note_update(self, kind: Kind, key: str) -> None:
        """The versions of one kind are numbers that rise, on which kube-scheduler's own cache relies too."""
        for write in list(self._by_claim.get(key, ())) if kind is RESOURCE_CLAIM else ():
            cached = self._cache.get(kind, key, write.claim.uid)
            if cached is None or int(cached.version) > int(write.version):
                self._forget(write)

    def _add(self, write: _UnseenWrite) -> _UnseenWrite:
        self._by_claim.setdefault(write.claim.key, {})[write] = None
        for device in write.devices:
            self._by_device.setdefault(device, {})[write] = None
        return write

    def _forget(self, write: _UnseenWrite) -> None:
        if write not in self._by_claim.get(write.claim.key, ()):
            return
        discard_from(self._by_claim, write.claim.key, write)
        for device in write.devices:
            discard_from(self._by_device, device, write)
        self._inherited.discard(write)
        if not self._inherited:
            self.complete.set()


def _devices_in_use(claim: ResourceClaim) -> list[str]:
    return [one.device for one in claim.allocation.devices if not one.admin_access] if claim.allocation else []
