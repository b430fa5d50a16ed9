"""The mix of GPU requests among a cluster's pods, and what it says will be wasted. All figures are integers."""

from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tephra_daemon.cache import node_masks as masks
from tephra_daemon.cache.capacity import FreeColumns
from tephra_daemon.cache.cards import ALL_CORES, Ask, CardKind, CardUse
from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.devices.card_uses import CardColumns
from tephra_daemon.cache.model import Free
from tephra_daemon.cache.shapes import NodeSelection, Shape
from tephra_daemon.cache.table import Ints, Mask, NodeTable
from tephra_events.model.quantity import CPU, MEMORY

GPU = 200_000
"""The unit of every amount and cost here is this part of one GPU."""
STEPS = 200
"""A card is reckoned in so many steps."""
_MOST_GPUS = 64
_WEIGHTS = 256
_OFFERS = 4
_MOST_SIZES, _MOST_POOLS = 32, 64
_MOST_PRESSURE = 2

Sizes = tuple[tuple[int, int], ...]
"""Each size that is asked for, with its weight."""
_Pool = tuple[NodeSelection, Ask | None]
"""What decides which GPUs a pod can use."""


class _Demand(NamedTuple):
    gpus: int
    pool: _Pool


def whole_gpu_names(table: NodeTable) -> list[str]:
    """The resources that count whole GPUs, such as `nvidia.com/gpu`, on nodes that do not share theirs."""

    def names() -> list[str]:
        return sorted(
            {name for node in table.nodes if not node.cards for name in node.allocatable if name.endswith("/gpu")}
        )

    return table.derived("whole GPUs", names)


@lru_cache(maxsize=16384)
def steps_of(ask: Ask, kind: CardKind) -> int:
    """The larger of its parts of the card's memory and cores. Zero if it does not fit the card."""
    unused = CardUse(kind)
    return max(steps_used(CardUse(kind, 1, ask.charge_on(unused), ask.cores)), 1) if ask.capacity(unused) else 0


def steps_used(use: CardUse) -> int:
    if not use.kind.healthy or use.shares >= use.kind.shares:
        return STEPS
    return min(max(use.memory * STEPS // max(use.kind.memory, 1), use.cores * STEPS // ALL_CORES), STEPS)


@lru_cache(maxsize=256)
def expected_waste(sizes: Sizes) -> list[int]:
    """For each remainder of a card, the part of it that is likely to stay empty, in thousandths of a step.

    A remainder is offered a few requests. It takes one that fits, and what is left of it is offered the same.
    """
    waste, total = [0], sum(weight for _, weight in sizes)
    for left in range(1, STEPS + 1):
        fitting = [(size, weight) for size, weight in sizes if size <= left]
        fits = sum(weight for _, weight in fitting)
        after = sum(weight * waste[left - size] for size, weight in fitting) // max(fits, 1)
        waste.append(after + (1000 * left - after) * (total - fits) ** _OFFERS // max(total, 1) ** _OFFERS)
    return waste


class GpuMix:
    """What the pods that the cluster has, running or waiting, ask for. Those that no node could hold are left out."""

    def __init__(self, cluster: Cluster) -> None:
        self._table, self._columns = cluster.table, CardColumns.of(cluster.table)
        self._kinds = cluster.shapes.sharing.kinds if cluster.shapes.sharing else {}
        self._asks: Counter[Ask] = Counter()
        self._sizes: dict[CardKind, Sizes] = {}
        pools: Counter[_Pool] = Counter()
        cpu = memory = 0
        known: dict[Shape, _Demand | None] = self._table.derived("GPU demands", dict)
        if len(known) > 2 * len(cluster.index.by_shape) + _MOST_POOLS:
            known.clear()
        for shape, tasks in cluster.index.by_shape.items():
            if demand := known[shape] if shape in known else known.setdefault(shape, self._demand(shape)):
                for ask in shape.cards.asks if shape.cards else ():
                    self._asks[ask] += ask.cards * len(tasks)
                pools[demand.pool] += demand.gpus * len(tasks)
                cpu, memory = cpu + shape.amounts[CPU] * len(tasks), memory + shape.amounts[MEMORY] * len(tasks)
        self.per_gpu = {CPU: cpu * GPU // pools.total(), MEMORY: memory * GPU // pools.total()} if pools else {}
        """The CPU and memory that pods ask for beside one GPU."""
        self.pressure = self._pressure(pools)
        """Demand over supply for each node's GPUs, in thousandths."""
        self.key = tuple(map(self.sizes_on, self._kinds))
        """While it is equal, so is the waste of every card."""

    def gpus_of(self, shape: Shape) -> int:
        """On the largest card that it can use."""
        if shape.cards:
            return sum(ask.cards * self._least_steps(ask) for ask in shape.cards.asks) * (GPU // STEPS)
        return GPU * sum(shape.amounts[name] for name in whole_gpu_names(self._table))

    def sizes_on(self, kind: CardKind) -> Sizes:
        if kind not in self._sizes:
            counts: Counter[int] = Counter()
            for ask, count in self._asks.items():
                counts[steps_of(ask, kind)] += count
            del counts[0]
            self._sizes[kind] = _commonest(counts)
        return self._sizes[kind]

    def card_waste(self, use: CardUse) -> int:
        return expected_waste(self.sizes_on(use.kind))[STEPS - steps_used(use)] * (GPU // STEPS) // 1000

    def _least_steps(self, ask: Ask) -> int:
        return min(filter(None, (steps_of(ask, kind) for kind in self._kinds)), default=0)

    def _demand(self, shape: Shape) -> _Demand | None:
        is_possible = all(amount <= self._table.allocatable[name].max(initial=0) for name, amount in shape.request)
        gpus = self.gpus_of(shape) if is_possible else 0
        return _Demand(gpus, _interned((shape.selection, _types_of(shape)))) if gpus else None

    def _pressure(self, pools: Mapping[_Pool, int]) -> Ints:
        """Each pool's demand is spread evenly over the GPUs that it can use."""
        pressure = np.zeros(self._table.size, np.int64)
        ranked = sorted(pools.values(), reverse=True)
        least = ranked[_MOST_POOLS] if len(ranked) > _MOST_POOLS else 0
        for pool in (pool for pool, demand in pools.items() if demand > least):
            usable, supply = self._usable(pool)
            pressure += usable * min(1000 * pools[pool] // max(supply, 1), 1000 * _MOST_PRESSURE)
        return pressure

    def _usable(self, pool: _Pool) -> tuple[Mask, int]:
        """The pool's nodes, and their GPUs."""
        known: dict[_Pool, tuple[Mask, int]] = self._table.derived("GPU pools", dict)
        if len(known) > 16 * _MOST_POOLS:
            known.clear()
        if pool not in known:
            (selection, ask), table = pool, self._table
            tolerated = masks.untolerated_counts(selection.rules, table, masks.repels) == 0
            usable = (
                masks.affinity_mask(selection.rules, table) & tolerated & (self._columns.suited(ask) if ask else True)
            )
            known[pool] = usable, int(free_gpus(table, Free.WHEN_EMPTY, np.flatnonzero(usable)).sum())
        return known[pool]


def free_gpus(table: NodeTable, when: Free, rows: Ints | slice) -> Ints:
    """Of each node, shared or whole."""
    cards = CardColumns.of(table).figures("free steps", lambda use: STEPS - steps_used(use), when, rows)
    columns = FreeColumns(table, when, rows)
    whole = sum((columns[name].clip(0, _MOST_GPUS) for name in whole_gpu_names(table)), 0)
    free: Ints = cards.sum(axis=0) * (GPU // STEPS) + whole * GPU
    return free


@lru_cache(maxsize=1024)
def _interned(pool: _Pool) -> _Pool:
    """Equal selections are slow to compare, unless they are one object."""
    return pool


def _types_of(shape: Shape) -> Ask | None:
    if shape.cards is None:
        return None
    ask = shape.cards.asks[0]
    return Ask(1, types=ask.types, avoided_types=ask.avoided_types, mode=ask.mode)


def _commonest(counts: Counter[int]) -> Sizes:
    """The weights are rounded, so that they seldom change from one session to the next."""
    ranked, total = sorted((+counts).items(), key=lambda pair: (-pair[1], pair[0]))[:_MOST_SIZES], counts.total()
    return tuple(sorted((size, max(count * _WEIGHTS // total, 1)) for size, count in ranked))
