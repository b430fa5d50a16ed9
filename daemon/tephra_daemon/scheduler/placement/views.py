"""What the nodes look like to one shape: where it has room, and how each node scores."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from operator import and_
from typing import NamedTuple

import numpy as np

from tephra_daemon.cache.shapes import Shape
from tephra_daemon.cache.table import Floats, Ints, Mask, NodeTable
from tephra_daemon.scheduler.placement.lanes import SCALAR, VECTOR, Lane, Load, LoadScorer, Ops, Rows
from tephra_daemon.scheduler.placement.masks import everywhere

NO_ROOM = -np.inf
MAX_SLOTS = 2**31

_SCALAR_ROWS = 8  # up to here, plain Python is quicker than numpy

Preference = Callable[[Ints], Floats]
"""Scores for some rows, scaled against each other, so that they cannot be kept from one placement to the next."""


class NodeRule(NamedTuple):
    """A rule that no placement changes."""

    name: str
    passed: Mask
    lasting: bool = True
    """False if time alone can change it, so that it cannot show that a job never fits."""


class Scoring(NamedTuple):
    by_load: Sequence[LoadScorer] = ()
    fixed: Sequence[Floats] = ()
    preferences: Sequence[Preference] = ()


class View:
    """`now` and `later` hold each node's score, or NO_ROOM. Call `refresh` before reading them."""

    def __init__(
        self,
        shape: Shape,
        table: NodeTable,
        rules: Sequence[NodeRule],
        scoring: Scoring,
        at_rest: Callable[[], bool] = bool,
    ) -> None:
        self._at_rest = at_rest
        self.shape, self.table, self.rules = shape, table, rules
        self.preferences = scoring.preferences
        self.admitted = everywhere(table)
        for rule in rules:
            self.admitted &= rule.passed
        self.now, self.later = np.empty(table.size), np.empty(table.size)
        self._scorers = scoring.by_load
        self._base = np.where(self.admitted, sum(scoring.fixed, 0.0), NO_ROOM)
        self._version = -(2**62)
        self._total_slots: dict[bool, int] = {}
        self._slots_when_empty: int | None = None

    def refresh(self) -> None:
        table = self.table
        if self._version == table.version:
            return
        rows = table.touched_since(self._version)
        self._version = table.version
        self._total_slots.clear()
        if rows is not None and len(rows) <= _SCALAR_ROWS:
            for row in dict.fromkeys(rows):
                self._refresh_row(row)
            return
        table.sync()
        if rows is None or len(rows) > table.size // 2:
            self._refresh_rows(table, slice(None))
        else:
            index = np.array(rows, np.int64)
            self._refresh_rows(Rows(table, index, at_rest=self._at_rest()), index)

    def slots(self, now: bool) -> Floats:
        """How many pods of the shape each node has room for."""
        self.table.sync()
        later = self._slots(self.table.committed)
        return np.minimum(later, self._slots(self.table.used)) if now else later

    def total_slots(self, now: bool) -> int:
        self.refresh()
        if now not in self._total_slots:
            self._total_slots[now] = int(self.slots(now).sum())
        return self._total_slots[now]

    def slots_when_empty(self) -> int:
        if self._slots_when_empty is None:
            self._slots_when_empty = int(self.empty_slots().sum())
        return self._slots_when_empty

    def empty_slots(self) -> Floats:
        """How many pods of the shape each node would hold with no others."""
        return self._slots(None)

    def _slots(self, taken: Mapping[str, Ints] | None) -> Floats:
        slots: Ints = self.admitted.astype(np.int64) * MAX_SLOTS
        for name, amount in self.shape.request:
            free = self.table.allocatable[name] - (0 if taken is None else taken[name])
            slots = np.minimum(slots, free // amount)
        return np.maximum(slots, 0).astype(np.float64)

    def _refresh_row(self, row: int) -> None:
        node = self.table.nodes[row]
        now, later = self._has_room(node)
        score = self._score(node, SCALAR, float(self._base[row])) if later else NO_ROOM
        self.later[row] = score
        self.now[row] = score if now else NO_ROOM

    def _refresh_rows(self, load: Load, rows: Ints | slice) -> None:
        now, later = self._has_room(load)
        self.later[rows] = score = np.where(later, self._score(load, VECTOR, self._base[rows]), NO_ROOM)
        self.now[rows] = score if now is later else np.where(now, score, NO_ROOM)

    def _has_room(self, load: Load) -> tuple[Lane, Lane]:
        allocatable, committed = load.allocatable, load.committed
        if committed is load.used:
            fits = reduce(and_, [committed[name] + amount <= allocatable[name] for name, amount in self.shape.request])
            return fits, fits
        now = later = True
        for name, amount in self.shape.request:
            most = allocatable[name] - amount
            now = now & (load.used[name] <= most)
            later = later & (committed[name] <= most)
        return now, later

    def _score(self, load: Load, ops: Ops, score: Lane) -> Lane:
        for scorer in self._scorers:
            score = score + scorer(load, ops)
        return score


class Narrowed(View):
    """A shape's view with more rules and scores, which hold for some of its pods only. Good for one session."""

    def __init__(self, base: View, rules: Sequence[NodeRule], scores: Sequence[Floats | Preference]) -> None:
        fixed = [score for score in scores if isinstance(score, np.ndarray)]
        preferences = [*base.preferences, *(score for score in scores if not isinstance(score, np.ndarray))]
        super().__init__(base.shape, base.table, [*base.rules, *rules], Scoring((), fixed, preferences))
        self._whole = base

    def refresh(self) -> None:
        if self._version != self.table.version:
            self._version = self.table.version
            self._total_slots.clear()
            self._whole.refresh()
            self.now, self.later = self._whole.now + self._base, self._whole.later + self._base

    def empty_slots(self) -> Floats:
        slots = self._whole.empty_slots()
        for rule in self.rules[len(self._whole.rules) :]:
            if rule.lasting:
                slots = slots * rule.passed
        return slots
