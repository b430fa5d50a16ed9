"""The ways to give a pod's containers their cards on one node."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from itertools import combinations, product

from tephra_daemon.cache.cards import CardRequest, CardUse, Inventory, geometry_of
from tephra_daemon.cache.devices.card_uses import Uses
from tephra_daemon.cache.devices.interface import DeviceOrder
from tephra_events.model.devices import Device, Devices

_MOST_STEPS = 2000


def devices_on(request: CardRequest, container: int, card: str, use: CardUse) -> list[Device]:
    """The best first. There are several only under MIG."""
    ask, (position, name) = request.asks[container], request.containers[container]
    instances = [instance.name for instance in ask.instances_on(use)] if use.kind.instances else [""]
    memory, kind = ask.memory_on(use.kind), request.kind
    return [
        Device(device=card, kind=kind, container=name, position=position, memory=memory, cores=ask.cores, instance=one)
        for one in instances
    ]


def alike(uses: Uses | list[CardUse]) -> Hashable:
    """It is equal for the same cards in another order."""
    return frozenset(Counter(uses).items())


class CardChoices:
    """A search in which each container takes its best cards, and an earlier one gives way if a later one finds none."""

    def __init__(self, request: CardRequest, cards: Inventory, order: DeviceOrder | None) -> None:
        self._request, self._cards, self._order = request, cards, order
        self._steps_left = _MOST_STEPS
        self._seen: set[Hashable] = set()

    def among(self, uses: Uses, container: int = 0) -> Iterator[Devices]:
        if container == len(self._request.asks):
            yield ()
            return
        for chosen, devices in self._for_one(container, uses):
            self._steps_left -= 1
            if self._steps_left < 0:
                return
            after = list(uses)
            for index, device in zip(chosen, devices, strict=True):
                after[index] = uses[index].plus(device)
            if (state := (container, alike(after))) not in self._seen:
                self._seen.add(state)
                yield from (devices + rest for rest in self.among(tuple(after), container + 1))

    def _for_one(self, container: int, uses: Uses) -> Iterator[tuple[tuple[int, ...], Devices]]:
        """An unused MIG card offers its first geometry, and then the others."""

        def offered(index: int) -> Iterable[Device]:
            firsts: dict[str, Device] = {}
            for device in devices_on(self._request, container, self._cards.names[index], uses[index]):
                firsts.setdefault(geometry_of(device.instance), device)
            return firsts.values()

        ranked = self._ranked(container, uses)
        for chosen in combinations(ranked, min(self._request.asks[container].cards, len(ranked) + 1)):
            yield from ((chosen, devices) for devices in product(*map(offered, chosen)))

    def _ranked(self, container: int, uses: Uses) -> list[int]:
        """As in Volcano, a tie goes to the first card, and with no policy at all to the last."""
        ask, order = self._request.asks[container], self._order
        keys = {use: order(ask, use) if order else () for use in dict.fromkeys(uses) if ask.capacity(use)}
        usable = (index for index, use in enumerate(uses) if use in keys)
        return sorted(usable, key=lambda index: (keys[uses[index]], index if keys[uses[index]] else -index))
