"""One shared GPU card: what it is, what is in use on it, and how many containers of one size it can still take."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec import Struct

from tephra_daemon.cache.resources import Pairs
from tephra_events.model.devices import Device, DeviceKind

ALL_CORES = 100
SAME_JOB, AWAITS_A_CORE, FIRST_RULE = 1, 2, 4
"""Marks on a card: it has a pod of the job at hand; one is reserved that asks for no cores; the exclusive rules."""


class Instance(NamedTuple):
    """A MIG instance. Both amounts are in the units of the card's memory."""

    group: str
    name: str
    holds: int
    charge: int


def geometry_of(instance: str) -> str:
    """The `group2` of `group2-3`."""
    return instance.rpartition("-")[0]


class CardKind(Struct, frozen=True, cache_hash=True):
    """What cards that can take each other's place have in common."""

    type: str
    """In upper case."""
    memory: int
    shares: int
    healthy: bool
    instances: tuple[Instance, ...] = ()
    """Of all its MIG geometries: group by group, and within one the smallest first."""

    def instance(self, name: str) -> Instance | None:
        return next((instance for instance in self.instances if instance.name == name), None)

    def charge(self, device: Device) -> int:
        """The memory that the device takes from the card."""
        instance = self.instance(device.instance) if device.instance else None
        return instance.charge if instance else device.memory


class CardUse(Struct, frozen=True, cache_hash=True):
    """A card, with what some pods use of it."""

    kind: CardKind
    shares: int = 0
    memory: int = 0
    cores: int = 0
    marks: int = 0
    instances: frozenset[str] = frozenset()

    def plus(self, device: Device, marks: int = 0) -> "CardUse":
        instances = self.instances | {device.instance} if self.kind.instances else self.instances
        memory, cores = self.memory + self.kind.charge(device), self.cores + device.cores
        return CardUse(self.kind, self.shares + 1, memory, cores, self.marks | marks, instances)

    def and_also(self, other: "CardUse") -> "CardUse":
        """What fits beside this fits beside each of the two."""
        most = max(self.shares, other.shares), max(self.memory, other.memory), max(self.cores, other.cores)
        return CardUse(self.kind, *most, self.marks | other.marks, self.instances | other.instances)

    def free_instances(self) -> Iterator[Instance]:
        """A card in use keeps its geometry. One that is in use without a known geometry has none to give."""
        groups = {geometry_of(name) for name in self.instances}
        return (one for one in self.kind.instances if groups <= {one.group} and one.name not in self.instances)


NO_CARD = CardUse(CardKind("", 0, 0, healthy=False))


class Ask(Struct, frozen=True, cache_hash=True):
    """What one container asks of each of its cards. The types are in upper case."""

    cards: int
    memory: int = 0
    percent: int = 0
    cores: int = 0
    types: tuple[str, ...] = ()
    avoided_types: tuple[str, ...] = ()
    mode: str = ""
    marks: int = 0
    """It shares no card with a pod that has one of these."""

    def suits(self, kind: CardKind) -> bool:
        """By type and mode."""
        if "NVIDIA" not in kind.type or self.mode not in ("", "mig" if kind.instances else "hami-core"):
            return False
        named = any(part in kind.type for part in self.types or self.avoided_types)
        return named if self.types else not named

    def memory_on(self, kind: CardKind) -> int:
        """A card's largest MIG instance is a little smaller than the card, and serves as all of it."""
        if self.percent == 100 and kind.instances:
            return min(kind.memory, max(instance.holds for instance in kind.instances))
        return kind.memory * self.percent // 100 if self.percent else self.memory

    def clashes_on(self, kind: CardKind) -> int:
        """MIG instances are apart already, so the exclusive rules do not apply to them."""
        return self.marks & SAME_JOB if kind.instances else self.marks

    def instances_on(self, use: CardUse) -> list[Instance]:
        """The free ones that are large enough, the best first."""
        memory = self.memory_on(use.kind)
        return [instance for instance in use.free_instances() if instance.holds >= memory]

    def capacity(self, use: CardUse) -> int:
        """How many more pods can have such a container on the card."""
        kind, clashes = use.kind, self.clashes_on(use.kind)
        if not (kind.healthy and self.suits(kind)) or use.marks & clashes or (self.percent and not kind.memory):
            return 0
        most = min(kind.shares - use.shares, self._by_cores(use), 1 if clashes else kind.shares)
        if kind.instances:
            free = self.instances_on(use)
            most = min(most, sum(instance.group == free[0].group for instance in free))
        elif memory := self.memory_on(kind):
            most = min(most, (kind.memory - use.memory) // memory)
        return max(most, 0)

    def charge_on(self, use: CardUse) -> int:
        """The memory that it would take from the card, or zero if it does not fit."""
        if not self.capacity(use):
            return 0
        return self.instances_on(use)[0].charge if use.kind.instances else self.memory_on(use.kind)

    def _by_cores(self, use: CardUse) -> int:
        if self.cores == ALL_CORES:
            return int(not use.shares)
        if self.cores:
            return (ALL_CORES - bool(use.marks & AWAITS_A_CORE) - use.cores) // self.cores
        return use.kind.shares if use.cores < ALL_CORES else 0


class CardRequest(Struct, frozen=True, cache_hash=True):
    """The cards that a pod asks for, container by container."""

    kind: DeviceKind
    asks: tuple[Ask, ...]
    containers: tuple[tuple[int, str], ...]
    """The position and name of each."""
    charged: Pairs
    """What replaces the pod's own figures in its request. Memory is the least that it could take in this cluster."""
    resources: tuple[str, ...]
    """Those that its cards can be short of. The first is their memory, under vGPU."""
    job: str = ""
    """Its own, if it is spread over cards."""


class Inventory:
    """A node's cards, in index order."""

    def __init__(self, kind: DeviceKind, cards: dict[str, CardKind]) -> None:
        self.kind, self.names = kind, tuple(cards)
        self.index = {name: index for index, name in enumerate(cards)}
        self.unused = tuple(map(CardUse, cards.values()))
        self.use: Any = None
        """What is on the cards, as it was last worked out. It belongs to `devices`."""

    def index_of(self, device: Device) -> int | None:
        return self.index.get(device.device) if device.kind == self.kind else None

    def charge(self, device: Device) -> int:
        index = self.index_of(device)
        return device.memory if index is None else self.unused[index].kind.charge(device)
