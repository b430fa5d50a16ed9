"""Placing all of some tasks or none, going back on earlier choices when a later task finds no node."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from tephra_daemon.cache.capacity import FreeColumns
from tephra_daemon.cache.devices import device_fit
from tephra_daemon.cache.model import BOUND, RESERVED, Free, Task
from tephra_daemon.cache.resources import Resources
from tephra_daemon.scheduler.budget import SearchBudget
from tephra_daemon.scheduler.packing.layouts import free_slots, layouts
from tephra_daemon.scheduler.placement.fit import Fit
from tephra_daemon.scheduler.placement.inter_pod import AffinityRule
from tephra_daemon.scheduler.placement.placer import Placer
from tephra_daemon.scheduler.placement.views import NO_FIT
from tephra_daemon.scheduler.staging import Staging
from tephra_events.model.devices import Devices

_LOOK_AHEAD = 4  # groups whose capacity is checked after each placement
_ROWS_PER_STEP = 16

Move = tuple[int, int, Devices]
"""A group's index, a row, and the devices there."""


def pack(staging: Staging, placer: Placer, tasks: Sequence[Task], budget: SearchBudget, *, now: bool) -> bool:
    """Stage every task, as a Bind if `now` and else as a Reserve. On failure nothing stays staged."""
    if not placer.needs_domain(tasks):
        return _Packing(staging, placer, tasks, budget, now).run()
    for layout in layouts(placer, tasks, free_slots(now), budget):
        with placer.confined(layout.regions):
            if _Packing(staging, placer, tasks, budget, now).run():
                return True
        if not budget.spend(1 + len(tasks) // _ROWS_PER_STEP):
            break
    return False


def all_alike(groups: dict[Fit, list[Task]]) -> bool:
    """Whether no choice of node matters to the other tasks, so that going back on one is pointless."""
    return len(groups) == 1 and all(fit.is_plain for fit in groups)


def hardest_first(groups: dict[Fit, list[Task]]) -> list[tuple[Fit, list[Task]]]:
    """By how many such pods the empty cluster could hold."""
    return sorted(groups.items(), key=lambda group: group[0].view.slots_when_empty())


class _Packing:
    """A depth-first search for a node for each task."""

    def __init__(
        self, staging: Staging, placer: Placer, tasks: Sequence[Task], budget: SearchBudget, now: bool
    ) -> None:
        self._staging, self._table, self._budget, self._now = staging, placer.table, budget, now
        self._status = BOUND if now else RESERVED
        groups = hardest_first(placer.group(tasks))
        self._fits = [fit for fit, _ in groups]
        self._left = [members[::-1] for _, members in groups]
        self._count = len(tasks)
        self._path: list[Move] = []
        self._dead_ends: set[tuple[Move, ...]] = set()
        self._related = any(fit.rules for fit in self._fits)
        self._counts_exactly = len(self._fits) == 1 and self._fits[0].counts_exactly
        self._order_matters = any(rule.opens for fit in self._fits for rule in fit.rules)

    def run(self) -> bool:
        if len(self._fits) > 1 and not self._fits_in_total():
            return False
        start = self._staging.mark()
        levels = [self._moves()]
        while len(self._path) < self._count:
            move = next(levels[-1], None)
            if self._budget.spent or (move is None and not self._path):
                self._staging.rollback(start)
                return False
            if move is None:
                levels.pop()
                self._undo()
            elif not (self._dead_ends and tuple(sorted([*self._path, move])) in self._dead_ends):
                self._make(move)
                levels.append(self._moves())
        return True

    def _make(self, move: Move) -> None:
        group, row, devices = move
        self._budget.spend()
        self._staging.move(self._left[group].pop(), self._status, self._table.nodes[row], devices)
        self._path.append(move)

    def _undo(self) -> None:
        self._dead_ends.add(tuple(sorted(self._path)))
        group, *_ = self._path.pop()
        self._left[group].append(self._staging.steps[-1].task)
        self._staging.rollback(self._staging.mark() - 1)

    def _moves(self) -> Iterator[Move]:
        """Lazy: each move is worked out when the state is again what it was at this level."""
        groups = [group for group, left in enumerate(self._left) if left]
        # If the first look is exact, no later one can fail.
        settled = self._path and self._counts_exactly
        for group in () if settled else groups[:_LOOK_AHEAD]:
            if self._fits[group].most_placeable(self._now, alone=len(groups) == 1) < len(self._left[group]):
                return
        for group in groups if self._order_matters else groups[:1]:
            best = self._fits[group].best(self._now)
            if best:
                yield from self._moves_to(group, best.row)
                yield from (move for row in self._other_rows(self._fits[group]) for move in self._moves_to(group, row))

    def _moves_to(self, group: int, row: int) -> Iterator[Move]:
        task, beside = self._left[group][-1], [fit.shape for fit in self._fits]
        assignments = self._staging.assignments(task, self._status, self._table.nodes[row], beside)
        return ((group, row, devices) for devices in assignments)

    def _other_rows(self, fit: Fit) -> list[int]:
        scores = fit.scores(self._now)
        rows: list[int] = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores > NO_FIT)].tolist()
        if not self._budget.spend(len(rows) // _ROWS_PER_STEP + len(self._fits) - 1):
            return []
        return (self._across_domains(fit, rows) if self._related else self._unlike(rows))[1:]

    def _unlike(self, rows: list[int]) -> list[int]:
        """One of each class: nodes with the same capacity for the same groups lead to the same outcome."""
        now, later = FreeColumns(self._table, Free.NOW), FreeColumns(self._table)
        columns = [fit.view.admitted.astype(np.int64) for fit in self._fits]
        for name in {name: None for fit in self._fits for name, _ in fit.shape.request}:
            columns += now[name], later[name]
        first: dict[Hashable, int] = {}
        devices = [device_fit(fit.shape) for fit in self._fits if fit.shape.devices]
        for row, node_class in zip(rows, zip(*(column[rows].tolist() for column in columns), strict=True), strict=True):
            first.setdefault((node_class, *(one.node_class(self._table.nodes[row]) for one in devices)), row)
        return list(first.values())

    def _across_domains(self, fit: Fit, rows: list[int]) -> list[int]:
        """Pods that must stay together try every domain once before any twice."""
        together = next((rule for rule in fit.rules if isinstance(rule, AffinityRule)), None)
        if together is None:
            return rows
        seen: Counter[int] = Counter()
        turn = {}
        for row, domain in zip(rows, together.keys[0].ids[rows].tolist(), strict=True):
            turn[row] = seen[domain]
            seen[domain] += 1
        return sorted(rows, key=turn.__getitem__)

    def _fits_in_total(self) -> bool:
        """Whether the nodes that can take any of the tasks have enough between them."""
        free, wanted, usable = FreeColumns(self._table), Resources(), np.zeros(self._table.size, np.bool_)
        for fit, left in zip(self._fits, self._left, strict=True):
            wanted.add(fit.shape.request, len(left))
            usable |= fit.view.scores(now=False) > NO_FIT
        return all(amount <= free.total(name, usable) for name, amount in wanted.items())
