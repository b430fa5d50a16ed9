"""Shared GPU cards as a kind of device."""

from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from functools import lru_cache, reduce

import numpy as np
from msgspec.structs import replace

from tephra_daemon.cache.cards import ALL_CORES, Ask, CardRequest, CardUse, Inventory
from tephra_daemon.cache.devices.card_choices import CardChoices, alike, devices_on
from tephra_daemon.cache.devices.card_shortfalls import CardShortfalls
from tephra_daemon.cache.devices.card_uses import CardColumns, Uses, uses_on
from tephra_daemon.cache.devices.interface import DeviceOrder, KindFit, Shortfall
from tephra_daemon.cache.model import Free, NodeState, Task
from tephra_daemon.cache.shapes import Shape
from tephra_daemon.cache.table import Ints, Mask, NodeTable
from tephra_events.model.devices import Devices
from tephra_events.model.reasons import Details

_ALL = slice(None)


class CardFit(KindFit):
    """A pod's request for cards, set against the nodes' inventories."""

    rule, kinds = "NoGpuFits", ("vgpu", "gpushare")

    def __init__(self, request: CardRequest) -> None:
        self._request = request

    @property
    def resources(self) -> tuple[str, ...]:
        return self._request.resources

    @property
    def counts_exactly(self) -> bool:
        """With several cards to a pod, the choice for one pod can cost another its place."""
        ask, *others = self._request.asks
        return not others and (ask.cards == 1 or ask.cores == ALL_CORES)

    def node_rules(self, table: NodeTable, admitted: Mask) -> Iterator[tuple[str, Mask]]:
        readable, present = table.derived("inventories", lambda: _inventories(table))
        yield "GpuInventoryInvalid", readable
        yield "NoGpuInventory", present
        yield "GpuTypeOrMode", CardColumns.of(table).suited(self._request.asks[0])
        yield "GpusTooFewOrSmall", self.slots(table, Free.WHEN_EMPTY, _ALL) > 0

    def slots_on(self, node: NodeState, when: Free, gone: Collection[Task] = ()) -> int:
        return _slots_among(self._request, uses_on(node, when, gone, self._request.job))

    def slots(self, table: NodeTable, when: Free, rows: Ints | slice) -> Ints:
        asks, columns = self._request.asks, CardColumns.of(table)
        each = (_pods_by_node(columns.figures(ask, ask.capacity, when, rows), ask.cards) for ask in asks)
        slots: Ints = reduce(np.minimum, each)
        if len(asks) > 1 or self._request.job:  # the columns know neither a pod's other containers nor its job
            open_ones = np.flatnonzero(slots)
            slots[open_ones] = [self.slots_on(table.nodes[r], when) for r in np.arange(table.size)[rows][open_ones]]
        return slots

    def assignments(
        self, node: NodeState, when: Free, order: DeviceOrder | None, beside: Sequence[Shape] = ()
    ) -> Iterator[Devices]:
        if node.cards:
            yield from CardChoices(self._request, node.cards, order).among(uses_on(node, when, (), self._request.job))

    def is_free(self, node: NodeState, when: Free, devices: Devices) -> bool:
        request, uses = self._request, list(uses_on(node, when, (), self._request.job))
        if not node.cards or len(devices) != sum(ask.cards for ask in request.asks):
            return False
        containers = [container for container, ask in enumerate(request.asks) for _ in range(ask.cards)]
        for container, device in zip(containers, devices, strict=True):
            index = node.cards.index_of(device)
            if index is None or not request.asks[container].capacity(uses[index]):
                return False
            if device not in devices_on(request, container, device.device, uses[index]):
                return False
            uses[index] = uses[index].plus(device)
        return True

    def shortfall(self, node: NodeState, devices: Devices) -> Shortfall:
        return CardShortfalls(self._request, node, node.cards).of(devices) if node.cards else ()

    def shortfalls(self, node: NodeState, weigh: Callable[[Shortfall], int | None]) -> Iterator[Shortfall]:
        return CardShortfalls(self._request, node, node.cards).each(weigh) if node.cards else iter(())

    def node_class(self, node: NodeState) -> Hashable:
        return tuple(alike(uses_on(node, when, (), self._request.job)) for when in (Free.NOW, Free.LATER))

    def with_figures(self, details: Details, table: NodeTable, among: Mask) -> Details:
        return replace(details, card_free=self._most_free(table, among)) if self.rule in details.rejected else details

    def _most_free(self, table: NodeTable, among: Mask) -> dict[str, int]:
        """Of any one card that suits the pod."""
        ask, columns, rows = self._request.asks[0], CardColumns.of(table), np.flatnonzero(among)

        def most(name: str, free: Callable[[CardUse], int]) -> int:
            def if_suited(use: CardUse) -> int:
                return free(use) * (use.kind.healthy and ask.suits(use.kind))

            return int(columns.figures((ask, name), if_suited, Free.LATER, rows).max(initial=0))

        found = {"memory": most("memory", _free_memory)}
        return found | ({"cores": most("cores", lambda use: ALL_CORES - use.cores)} if ask.cores else {})


def _inventories(table: NodeTable) -> tuple[Mask, Mask]:
    readable = np.array([not node.cards_fault for node in table.nodes], np.bool_)
    return readable, np.array([node.cards is not None for node in table.nodes], np.bool_)


def _free_memory(use: CardUse) -> int:
    if use.kind.instances:
        return max((instance.holds for instance in use.free_instances()), default=0)
    return max(use.kind.memory - use.memory, 0)


@lru_cache(maxsize=16384)
def _slots_among(request: CardRequest, uses: Uses) -> int:
    slots = min(_pods([ask.capacity(use) for use in uses], ask) for ask in request.asks)
    if slots and len(request.asks) > 1:
        cards = Inventory(request.kind, {str(index): use.kind for index, use in enumerate(uses)})
        return slots if next(CardChoices(request, cards, None).among(uses), None) else 0
    return slots


def _pods(capacities: Sequence[int], ask: Ask) -> int:
    """Each pod takes distinct cards. So whichever j cards are left out, the others must give every pod all but j."""
    if ask.cards > len(capacities):
        return 0
    ranked = sorted(capacities)
    return min(sum(ranked[: len(ranked) - j]) // (ask.cards - j) for j in range(ask.cards))


def _pods_by_node(capacities: Ints, cards: int) -> Ints:
    """As `_pods`, for a column of cards on each node."""
    if cards == 1 or cards > len(capacities):
        total: Ints = capacities.sum(axis=0) * (cards == 1)
        return total
    sums = np.sort(capacities, axis=0).cumsum(axis=0)
    least: Ints = (sums[-cards:] // np.arange(1, cards + 1)[:, None]).min(axis=0)
    return least
