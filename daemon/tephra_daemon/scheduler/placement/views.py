"""What the nodes look like to one shape: where it has capacity, and how each node scores."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tephra_daemon.cache.capacity import ALL_ROWS, MAX_SLOTS, FreeColumns, load_on, load_on_rows, slots_on
from tephra_daemon.cache.model import Free
from tephra_daemon.cache.node_masks import everywhere
from tephra_daemon.cache.shapes import Shape
from tephra_daemon.cache.table import Floats, Ints, Mask, NodeTable
from tephra_daemon.scheduler.placement.score_math import SCALAR, VECTOR, LoadScorer

NO_FIT = -np.inf

_MOST_SCALAR = 6  # for this many nodes, plain Python is quicker than numpy
_MOST_SORTED_OUT = 64  # more changes than this are seldom on so few nodes
_NEVER = -(2**62)

Preference = Callable[[Ints], Floats]
"""Scores for some rows, scaled against each other, so that they cannot be kept from one placement to the next."""


class NodeRule(NamedTuple):
    """A rule that no placement changes."""

    name: str
    passed: Mask
    lasting: bool = True
    """False if time alone can change it, so that it cannot show that a job never fits."""
    of_devices: bool = False


class Scoring(NamedTuple):
    """A plugin's scores for a shape: by each node's load, fixed, and scaled over the nodes that pass."""

    by_load: Sequence[LoadScorer] = ()
    fixed: Sequence[Floats] = ()
    preferences: Sequence[Preference] = ()


class ShapeView:
    """Each node's fit and score for one shape. It catches up with changed nodes when its scores are read."""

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
        self._scorers = scoring.by_load
        plain = not scoring.fixed and self.admitted.all()
        self._base = None if plain else np.where(self.admitted, sum(scoring.fixed, 0.0), NO_FIT)
        unrequested = [(name, 0) for name in shape.scoring if name not in shape.amounts]
        self._counted = (*shape.footprint, *unrequested) if self._scorers else shape.request
        self._limited = (*shape.amounts, *(name for name, _ in unrequested))
        self._now = self._later = np.empty(0)  # one array, until some node's future differs from its present
        self._version = _NEVER
        self._total_slots: dict[bool, tuple[int, int]] = {}
        self._later_slots: tuple[int, Floats] = _NEVER, self._now

    def scores(self, now: bool) -> Floats:
        """Each node's score, or NO_FIT. The caller must not change the array."""
        if self._version != self.table.version:
            self._refresh()
            self._version = self.table.version
        return self._now if now else self._later

    def slots(self, now: bool) -> Floats:
        """How many pods of the shape each node can take. The caller must not change the array."""
        later = self._slots_later()
        return np.minimum(later, self._slots(Free.NOW)) if now else later

    def total_slots(self, now: bool) -> int:
        version, total = self._total_slots.get(now, (_NEVER, 0))
        if version != self.table.version:
            total = self.total_slots(now=False) if now else int(self._slots_later().sum())
            total = int(self.slots(now).sum()) if now and total else total
            self._total_slots[now] = self.table.version, total
        return total

    def _slots_later(self) -> Floats:
        table, (version, slots) = self.table, self._later_slots
        if version != table.version:
            is_near = table.version - version <= _MOST_SORTED_OUT
            rows = table.touched_since(version, local=self.shape.is_local) if is_near else None
            if rows is None or len(distinct := set(rows)) > 2 * _MOST_SCALAR:
                slots = self._slots(Free.LATER)
            else:
                for row in distinct:
                    slots[row] = min(slots_on(table.nodes[row], self.shape), MAX_SLOTS) if self.admitted[row] else 0
            self._later_slots = table.version, slots
        return slots

    def slots_when_empty(self) -> int:
        return self._when_empty[0]

    def nodes_when_empty(self) -> int:
        """How many nodes would hold a pod of the shape, with no others."""
        return self._when_empty[1]

    @cached_property
    def _when_empty(self) -> tuple[int, int]:
        slots = self.empty_slots()
        return int(slots.sum()), int(np.count_nonzero(slots))

    def empty_slots(self) -> Floats:
        """How many pods of the shape each node would hold with no others."""
        return self._slots(Free.WHEN_EMPTY)

    def _slots(self, when: Free) -> Floats:
        return FreeColumns(self.table, when).slots(self.shape, self.admitted).astype(np.float64)

    def _refresh(self) -> None:
        table, at_rest = self.table, self._at_rest()
        rows = table.touched_since(self._version, local=self.shape.is_local)
        if rows is None or len(rows) > table.size // 2 + _MOST_SORTED_OUT:
            self._now, self._later = self._score_rows(ALL_ROWS, at_rest)
            return
        if not at_rest and self._now is self._later:
            self._now = self._later.copy()
        if len(rows) <= _MOST_SORTED_OUT and len(distinct := dict.fromkeys(rows)) <= _MOST_SCALAR:
            for row in distinct:
                self._now[row], self._later[row] = self._score_row(row, at_rest)
            return
        index = np.frombuffer(rows, np.int64)
        now, self._later[index] = self._score_rows(index, at_rest)
        if self._now is not self._later:
            self._now[index] = now

    def _score_row(self, row: int, at_rest: bool) -> tuple[float, float]:
        """The node's score for a Bind and for a Reserve."""
        load = load_on(self.table.nodes[row], self.shape, self._counted, at_rest)
        if load is None:
            return NO_FIT, NO_FIT
        score = 0.0 if self._base is None else float(self._base[row])
        for scorer in self._scorers:
            score += scorer(load, SCALAR)
        return score if load.fits_now else NO_FIT, score

    def _score_rows(self, rows: Ints | slice, at_rest: bool) -> tuple[Floats, Floats]:
        """As `_score_row`, for many."""
        load = load_on_rows(self.table, rows, self.shape, self._counted, self._limited, at_rest)
        score = 0.0 if self._base is None else self._base[rows]
        for scorer in self._scorers if np.count_nonzero(load.fits_later) else ():
            score = score + scorer(load, VECTOR)
        scores = np.where(load.fits_later, score, NO_FIT)
        return scores if at_rest else np.where(load.fits_now, scores, NO_FIT), scores


class NarrowedView(ShapeView):
    """A shape's view with more rules and scores, which hold for some of its pods only. Good for one session."""

    def __init__(self, base: ShapeView, rules: Sequence[NodeRule], scores: Sequence[Floats | Preference]) -> None:
        fixed = [score for score in scores if isinstance(score, np.ndarray)]
        preferences = [*base.preferences, *(score for score in scores if not isinstance(score, np.ndarray))]
        super().__init__(base.shape, base.table, [*base.rules, *rules], Scoring((), fixed, preferences))
        self._whole = base

    def _refresh(self) -> None:
        own = 0.0 if self._base is None else self._base
        now, later = self._whole.scores(now=True), self._whole.scores(now=False)
        self._later = later + own
        self._now = self._later if now is later else now + own

    def empty_slots(self) -> Floats:
        slots = self._whole.empty_slots()
        for rule in self.rules[len(self._whole.rules) :]:
            if rule.lasting:
                slots = slots * rule.passed
        return slots
