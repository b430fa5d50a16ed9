"""Which pods must end before a pod can have cards on a node."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, combinations, islice, product

from tephra_daemon.cache.cards import ALL_CORES, CardKind, CardRequest, Inventory, geometry_of
from tephra_daemon.cache.devices.card_choices import devices_on
from tephra_daemon.cache.devices.card_uses import NodeCards, marks_of, uses_on
from tephra_daemon.cache.devices.interface import Lack, Shortfall
from tephra_daemon.cache.model import Free, NodeState, Task
from tephra_events.model.devices import Device, Devices

_MOST_CHOICES = 32
Held = Sequence[tuple[Task, Device]]


class CardShortfalls:
    """The pods that will be on each of a node's cards, set against one request."""

    def __init__(self, request: CardRequest, node: NodeState, cards: Inventory) -> None:
        self._request, self._cards, self._uses = request, cards, uses_on(node, Free.LATER)
        self._on_cards = NodeCards.of(node, cards)

    def each(self, weigh: Callable[[Shortfall], int | None]) -> Iterator[Shortfall]:
        """For one card, every choice. For more, the first few that the cheapest cards make up."""
        asks = self._request.asks
        if len(asks) == 1 and asks[0].cards == 1:
            return (self.of((device,)) for device in self._candidates(0))
        choices = [list(self._choices(container, weigh)) for container in range(len(asks))]
        return (self.of(tuple(chain(*parts))) for parts in islice(product(*choices), 2 * _MOST_CHOICES))

    def of(self, devices: Devices) -> Shortfall:
        by_card: dict[int, list[Device]] = {}
        for device in devices:
            by_card.setdefault(self._cards.index[device.device], []).append(device)
        return [lack for index, wanted in by_card.items() for lack in self._on_card(index, wanted)]

    def _choices(self, container: int, weigh: Callable[[Shortfall], int | None]) -> Iterator[Devices]:
        weighed = ((weigh(self.of((device,))), device) for device in self._candidates(container))
        cheapest: dict[str, Device] = {}
        for _, device in sorted((pair for pair in weighed if pair[0] is not None), key=lambda pair: pair[0] or 0):
            cheapest.setdefault(device.device, device)
        wanted = min(self._request.asks[container].cards, len(cheapest) + 1)
        return islice(combinations(cheapest.values(), wanted), _MOST_CHOICES)

    def _candidates(self, container: int) -> Iterator[Device]:
        """Under MIG: each instance of the card's geometry, and the one that the card would give once it is empty."""
        ask = self._request.asks[container]
        for name, unused, use in zip(self._cards.names, self._cards.unused, self._uses, strict=True):
            if ask.capacity(unused):
                first, *others = devices_on(self._request, container, name, unused)
                groups = {geometry_of(instance) for instance in use.instances}
                yield from (first, *(device for device in others if geometry_of(device.instance) in groups))

    def _on_card(self, index: int, wanted: list[Device]) -> Iterator[Lack]:
        use, held = self._uses[index], self._on_cards.staying(index)
        cores = max(sum(device.cores for device in wanted), 1)
        if (shares := use.shares + len(wanted) - use.kind.shares) > 0:
            yield _lack(shares, held, lambda _: 1)
        if use.cores + cores > ALL_CORES:
            yield _lack(use.cores + cores - ALL_CORES, held, lambda device: device.cores)
        memory = use.memory + sum(device.memory for device in wanted) - use.kind.memory
        if memory > 0 and not use.kind.instances:
            yield _lack(memory, held, lambda device: device.memory)
        if in_the_way := {task: 1 for task, device in held if self._excludes(use.kind, task, device, wanted)}:
            yield Lack(len(in_the_way), in_the_way)

    def _excludes(self, kind: CardKind, task: Task, held: Device, wanted: list[Device]) -> bool:
        if (clashes := self._request.asks[0].clashes_on(kind)) and marks_of(task, self._request.job) & clashes:
            return True
        return any(device.cores == ALL_CORES or (kind.instances and _overlaps(device, held)) for device in wanted)


def _lack(amount: int, held: Held, part: Callable[[Device], int]) -> Lack:
    gives: Counter[Task] = Counter()
    for task, device in held:
        gives[task] += part(device)
    return Lack(amount, gives)


def _overlaps(first: Device, second: Device) -> bool:
    return first.instance == second.instance or geometry_of(first.instance) != geometry_of(second.instance)
