"""Adding up, over virtual time, what the cluster has, allocates and wastes."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from tephra_events.model.objects import Node
from tephra_events.model.quantity import CPU
from tephra_replay.simulate.meter import DeservedOf, GpuMeter, Holding
from tephra_replay.simulate.workload import ONE_GPU, gpus_on


class UsageLevels(NamedTuple):
    """The cluster's capacity and use at one time. Only ready nodes count, and GPUs are in ONE_GPU's units."""

    gpus: int = 0
    gpus_held: int = 0
    gpus_fragmented: int = 0
    """Free, on a node that has other GPUs in use."""
    gpus_blocked: int = 0
    """Given to pods that need less. These count as free."""
    gpus_overlapping: int = 0
    """Allocated beyond whole GPUs, which happens when one share is mostly memory and another mostly cores."""
    cpu: int = 0
    cpu_held: int = 0
    jobs_waiting: int = 0


@dataclass
class Entitlement:
    """A queue's resource-microseconds while jobs waited. `received` counts nothing above what was due then."""

    due: float = 0.0
    received: float = 0.0


@dataclass
class _NodeUse:
    gpus: int = 0
    cpu: int = 0
    gpus_held: int = 0
    gpus_blocked: int = 0
    cpu_held: int = 0
    cards: Counter[str] = field(default_factory=Counter)

    def add(self, holding: Holding, step: int) -> None:
        self.gpus_held += step * holding.gpus
        self.gpus_blocked += step * holding.blocked
        self.cpu_held += step * holding.cpu
        for card, part in holding.cards:
            self.cards[card] += step * part

    def levels(self) -> tuple[int, ...]:
        overlapping = sum(max(part - ONE_GPU, 0) for part in self.cards.values())
        held = min(self.gpus_held - overlapping, self.gpus)
        fragmented, blocked = self.gpus - held if held else 0, min(self.gpus_blocked, self.gpus - held)
        return self.gpus, held, fragmented, blocked, overlapping, self.cpu, min(self.cpu_held, self.cpu)


@dataclass
class UsageRecorder:
    """The cluster's use over virtual time, and how much of its deserved share each queue received."""

    meter: GpuMeter
    by_gpus: bool
    """Whether fairness is judged by GPUs, and not by CPU."""
    waiting: set[int] = field(default_factory=set)
    """The jobs that have pods to place, apart from those that the cluster is too small for."""
    wanted: Counter[str] = field(default_factory=Counter)
    """Each queue's demand for that resource, without the jobs that the cluster is too small for."""
    steps: list[tuple[int, UsageLevels]] = field(default_factory=list)
    """The levels, each from its time on."""
    entitlements: defaultdict[str, Entitlement] = field(default_factory=lambda: defaultdict(Entitlement))
    now_us: int = 0
    _nodes: defaultdict[str, _NodeUse] = field(default_factory=lambda: defaultdict(_NodeUse))
    _sums: tuple[int, ...] = (0,) * 7
    _held: Counter[str] = field(default_factory=Counter)
    _deserved: Mapping[str, float] = field(default_factory=dict)
    _at_last_progress: tuple[int, int, Mapping[str, Entitlement]] = field(default_factory=lambda: (0, 0, {}))

    def set_node(self, node: Node, present: bool) -> None:
        self.meter.set_node(node)
        use, is_up = self._nodes[node.name], present and node.ready
        before = use.levels()
        use.gpus, use.cpu = is_up * ONE_GPU * gpus_on(node, self.meter.gpu), is_up * node.allocatable.get(CPU, 0)
        self._replace(before, use.levels())

    def hold(self, node: str, queue: str, holding: Holding, step: int) -> None:
        use = self._nodes[node]
        before = use.levels()
        use.add(holding, step)
        self._replace(before, use.levels())
        self._held[queue] += step * (holding.gpus if self.by_gpus else holding.cpu)

    def set_deserved(self, deserved_of: DeservedOf) -> None:
        self._deserved = self.meter.deserved(deserved_of) if self.by_gpus else deserved_of(CPU)

    def advance(self, now_us: int) -> None:
        """Nothing has changed between the last call and this time."""
        span_us = now_us - self.now_us
        levels = UsageLevels._make((*self._sums, len(self.waiting)))
        if span_us and not (self.steps and self.steps[-1][1] == levels):
            self.steps.append((self.now_us, levels))
        for queue, deserved in self._deserved.items() if self.waiting else ():
            due = min(deserved, self.wanted[queue])
            self.entitlements[queue].due += due * span_us
            self.entitlements[queue].received += min(due, self._held[queue]) * span_us
        self.now_us = now_us

    def intervals(self) -> Iterator[tuple[int, int, UsageLevels]]:
        """From when, until when, and the levels."""
        ends = [time_us for time_us, _ in self.steps[1:]] + [self.now_us]
        return ((start_us, end_us, levels) for (start_us, levels), end_us in zip(self.steps, ends, strict=False))

    def mark_progress(self) -> None:
        self._at_last_progress = (
            self.now_us,
            len(self.steps),
            {queue: Entitlement(part.due, part.received) for queue, part in self.entitlements.items()},
        )

    def drop_idle_end(self) -> None:
        """Drop the time since the last progress if nothing ran in it. It only shows how long giving up took."""
        time_us, count, entitlements = self._at_last_progress
        if not any(levels.gpus_held or levels.cpu_held for _, levels in self.steps[count:] or self.steps[-1:]):
            self.now_us, self.entitlements = time_us, defaultdict(Entitlement, entitlements)
            del self.steps[count:]

    def _replace(self, before: tuple[int, ...], after: tuple[int, ...]) -> None:
        self._sums = tuple(total - old + new for total, old, new in zip(self._sums, before, after, strict=True))
