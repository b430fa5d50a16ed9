"""Nodes and cards score by how little GPU a placement would strand."""

from functools import partial

import numpy as np

from tephra_daemon.cache.capacity import FreeColumns
from tephra_daemon.cache.cards import Ask, CardUse
from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.devices.card_uses import CardColumns
from tephra_daemon.cache.model import Free
from tephra_daemon.cache.shapes import Shape
from tephra_daemon.cache.table import Floats, Ints, NodeTable
from tephra_daemon.scheduler.framework.arguments import Argument
from tephra_daemon.scheduler.framework.plugin import Plugin
from tephra_daemon.scheduler.placement.interface import ScorePlugin
from tephra_daemon.scheduler.placement.views import Scoring
from tephra_daemon.scheduler.plugins.nodes._gpu_mix import GPU, STEPS, GpuMix, free_gpus, steps_used
from tephra_events.fields import Fields

_UNUSABLE = 2**40
_LEAN = 0.8
"""A GPU counts as stranded once it has less than this part of the CPU or memory that pods ask for on average."""
_SCARCITY = 0.5
"""The cost of taking a GPU of which all are asked for, against one for which there is no demand."""
_TIE = 1000
"""What is left free costs one part in this many, so that a tie goes to the fuller node and card."""


class Fragmentation(Plugin, ScorePlugin):
    """A score from three costs: remainders that no request fills, GPUs without CPU or memory, and scarce GPUs."""

    name = "fragmentation"
    summary = "Prefers the node and GPU where a pod leaves the least unusable GPU capacity. Not in Volcano"
    arguments = (Argument("fragmentation.weight", "1", "The plugin's weight. At 1, a stranded GPU costs 100 points"),)

    def __init__(self, arguments: Fields) -> None:
        self._weight = arguments.integer("fragmentation.weight", 1, least=0)

    def begin(self, cluster: Cluster, now_us: int) -> None:
        super().begin(cluster, now_us)
        self._mix: GpuMix | None = None

    @property
    def mix(self) -> GpuMix:
        """No pod comes or goes during a session. One that places nothing does not pay for it."""
        self._mix = self._mix or GpuMix(self.cluster)
        return self._mix

    def node_scoring(self, shape: Shape, table: NodeTable) -> Scoring:
        return Scoring(preferences=[partial(self._scores, shape, table)])

    def card_order(self, ask: Ask, use: CardUse) -> tuple[int, ...]:
        return (self._card_cost(ask, use),)

    def _card_cost(self, ask: Ask, use: CardUse) -> int:
        if not ask.capacity(use):
            return _UNUSABLE
        after = CardUse(use.kind, use.shares + 1, use.memory + ask.charge_on(use), use.cores + ask.cores)
        left = (STEPS - steps_used(after)) * (GPU // STEPS)
        return self.mix.card_waste(after) - self.mix.card_waste(use) + left // _TIE

    def _scores(self, shape: Shape, table: NodeTable, rows: Ints) -> Floats:
        mix = self.mix
        if not mix.per_gpu:
            return np.zeros(len(rows))
        taken, free = mix.gpus_of(shape), free_gpus(table, Free.LATER, rows)
        cost = self._stranded(shape, table, rows, free, taken) + (free - taken) / _TIE
        if taken:
            cost += mix.pressure[rows] * (_SCARCITY * taken / 1000) + self._remainders(shape, table, rows)
        return cost * (-100 * self._weight / GPU)

    def _remainders(self, shape: Shape, table: NodeTable, rows: Ints) -> Ints:
        """The change in what is likely to stay empty of the cards that it would take."""
        columns, mix, cost = CardColumns.of(table), self.mix, np.zeros(len(rows), np.int64)
        for ask in shape.cards.asks if shape.cards else ():
            costs = columns.figures((ask, mix.key), partial(self._card_cost, ask), Free.LATER, rows)
            cost += costs.min(axis=0) if ask.cards == 1 else np.sort(costs, axis=0)[: ask.cards].sum(axis=0)
        return cost

    def _stranded(self, shape: Shape, table: NodeTable, rows: Ints, free: Ints, taken: int) -> Floats:
        """The change in the free GPU that has too little CPU or memory beside it."""
        columns = FreeColumns(table, Free.LATER, rows)
        before = after = np.zeros(len(rows))
        for name, per_gpu in self.mix.per_gpu.items():
            if per_gpu:
                serves = GPU / (_LEAN * per_gpu)
                lacking = free - columns[name] * serves
                before = np.maximum(before, lacking)
                after = np.maximum(after, lacking + (shape.amounts[name] * serves - taken))
        return after - before
