"""Where each device is published."""

from collections.abc import Iterator
from typing import NamedTuple

from tephra_daemon.kube.watch.cache_index import CacheIndex
from tephra_daemon.kube.watch.informer_cache import InformerCache
from tephra_events.model.dra import NodeAccess, SliceDevice, device_id
from tephra_events.model.objects import ResourceSlice


class Published(NamedTuple):
    """A device as its slice has it, and the nodes that can use it."""

    device: SliceDevice
    access: NodeAccess | None


def pool_of(device: str) -> str:
    """The `driver/pool` of a `driver/pool/name`."""
    return device.rpartition("/")[0]


def published_in(piece: ResourceSlice, device: str) -> Published | None:
    pool, _, name = device.rpartition("/")
    found = next((one for one in piece.devices if one.name == name), None) if pool == _pool(piece) else None
    return Published(found, piece.access or found.access) if found else None


class Pools:
    """The cached ResourceSlices by pool. Only those of a pool's highest generation count."""

    def __init__(self, cache: InformerCache) -> None:
        self._index = CacheIndex(cache, ResourceSlice, lambda piece: [_pool(piece)])

    def slices(self, pool: str) -> list[ResourceSlice]:
        found = self._index.get(pool)
        newest = max((piece.generation for piece in found), default=0)
        return [piece for piece in found if piece.generation == newest]

    def devices(self, pool: str) -> Iterator[tuple[str, SliceDevice]]:
        for piece in self.slices(pool):
            yield from ((device_id(piece.driver, piece.pool, one.name), one) for one in piece.devices)

    def find(self, device: str) -> Published | None:
        return next(filter(None, (published_in(piece, device) for piece in self.slices(pool_of(device)))), None)


def _pool(piece: ResourceSlice) -> str:
    return f"{piece.driver}/{piece.pool}"
