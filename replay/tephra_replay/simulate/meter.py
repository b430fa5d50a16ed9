"""Measuring pods in GPUs, whether they ask for whole ones or for fractions. Every amount is in ONE_GPU's units."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from tephra_daemon.cache.cards import CardKind, CardRequest, Inventory
from tephra_events.model.devices import Device, cards_among
from tephra_events.model.objects import Node, Pod
from tephra_events.model.quantity import CPU
from tephra_replay.simulate.cards import CardReader, part_asked, part_of
from tephra_replay.simulate.workload import ONE_GPU, Member

DeservedOf = Callable[[str], Mapping[str, float]]
"""Given a resource, how much of it each queue deserves."""


class Holding(NamedTuple):
    """The resources that a pod has allocated on its node."""

    gpus: int = 0
    """The GPUs that the pod needs."""
    blocked: int = 0
    """What it was given beyond that, such as the rest of a whole GPU."""
    cards: tuple[tuple[str, int], ...] = ()
    """The part of `gpus` that is on each known shared GPU, by the GPU's name."""
    cpu: int = 0


class GpuMeter:
    """The sizes of a run's pods. `gpu` is the resource of whole GPUs."""

    def __init__(self, reader: CardReader, gpu: str) -> None:
        self._reader, self.gpu = reader, gpu
        self._inventories: dict[str, Inventory | None] = {}

    def set_node(self, node: Node) -> None:
        self._inventories[node.name] = self._reader.inventory(node)

    def size(self, member: Member, kinds: Collection[CardKind] = ()) -> int:
        """A pod's size before placement: the least that it could take of those kinds of GPU, or else of any."""
        if member.gpus:
            return member.gpus
        if request := self._reader.request(member.as_given or member.pod):
            return _least(request, kinds) or _least(request, self._reader.kinds) or ONE_GPU
        return ONE_GPU * member.pod.requests.get(self.gpu, 0)

    def holding(self, member: Member, pod: Pod) -> Holding:
        """What the member has allocated, given its pod on a node."""
        inventory, cpu = self._inventories.get(pod.node), pod.requests.get(CPU, 0)
        cards = (
            tuple((one.device, _part_given(one, inventory)) for one in cards_among(pod.devices)) if inventory else ()
        )
        given = sum(part for _, part in cards)
        if given and not member.gpus:
            return Holding(given, 0, cards, cpu)
        size = self.size(member, [use.kind for use in inventory.unused] if inventory else ())
        if not (given or self._reader.request(pod)):
            given = ONE_GPU * pod.requests.get(self.gpu, 0)
        return Holding(size, max(given - size, 0), (), cpu)

    def deserved(self, deserved_of: DeservedOf) -> dict[str, float]:
        """The GPUs of each queue, whole and shared."""
        by_queue: defaultdict[str, dict[str, float]] = defaultdict(dict)
        for name in (self.gpu, *(self._reader.resources if self._reader.kinds else ())):
            for queue, amount in deserved_of(name).items():
                by_queue[queue][name] = amount
        return {queue: ONE_GPU * self._gpus_in(amounts) for queue, amounts in by_queue.items()}

    def _gpus_in(self, amounts: Mapping[str, float]) -> float:
        shared = self._reader.gpus_in(amounts) or 0
        # The device ConfigMap may give the name of whole GPUs to the count of shares.
        return shared if shared and self.gpu in self._reader.resources else shared + amounts.get(self.gpu, 0)


def _least(request: CardRequest, kinds: Collection[CardKind]) -> int:
    return sum(ask.cards * min(filter(None, (part_asked(ask, k) for k in kinds)), default=0) for ask in request.asks)


def _part_given(device: Device, inventory: Inventory) -> int:
    if (index := inventory.index_of(device)) is None:
        return 0
    if device.kind == "gpushare" and not device.memory:
        return ONE_GPU  # under gpu-number
    return part_of(inventory.unused[index].kind, inventory.charge(device), device.cores)
