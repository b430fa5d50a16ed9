"""The shapes that parked jobs wait for, and which of them a node that has changed could take."""

from collections.abc import Iterable

import numpy as np

from tephra_daemon.cache.capacity import FreeColumns, slots_now_on, slots_on
from tephra_daemon.cache.indexes import discard_from
from tephra_daemon.cache.model import Free
from tephra_daemon.cache.shapes import Shape
from tephra_daemon.cache.table import Ints, NodeTable
from tephra_daemon.scheduler.framework.job_classes import JobClass

_MOST_SCALAR = 64  # for this many pairs of a shape and a node, plain Python is quicker than numpy
_MOST_CELLS = 1_000_000


class AwaitedShapes:
    """Classes by the shapes of their pods, which need capacity that is free now, or later."""

    def __init__(self, when: Free) -> None:
        self._when, self._slots_on = when, slots_now_on if when is Free.NOW else slots_on
        self._classes: dict[Shape, dict[JobClass, None]] = {}
        self._requests: tuple[list[Shape], dict[str, Ints]] | None = None
        """The shapes as columns. Some may have left since."""

    def add(self, job_class: JobClass) -> None:
        for shape in job_class.template.shapes:
            if shape not in self._classes:
                self._classes[shape], self._requests = {}, None
            self._classes[shape][job_class] = None

    def discard(self, job_class: JobClass) -> None:
        for shape in job_class.template.shapes:
            discard_from(self._classes, shape, job_class)

    def fitting(self, table: NodeTable, rows: Iterable[int] | None) -> dict[JobClass, None]:
        """The classes with a pod that one of these nodes has the resources for. None stands for all nodes."""
        if not self._classes:
            return {}
        distinct = list(range(table.size) if rows is None else dict.fromkeys(rows))
        if len(distinct) * len(self._classes) <= _MOST_SCALAR:
            shapes = [s for s in self._classes if any(self._slots_on(table.nodes[row], s) for row in distinct)]
        else:
            shapes = self._fitting_shapes(table, np.array(distinct, np.int64))
        return {job_class: None for shape in shapes for job_class in self._classes.get(shape, ())}

    def _fitting_shapes(self, table: NodeTable, rows: Ints) -> list[Shape]:
        if self._requests is None:
            names = {name: None for shape in self._classes for name in shape.amounts}
            columns = {name: np.array([shape.amounts[name] for shape in self._classes], np.int64) for name in names}
            self._requests = list(self._classes), columns
        shapes, requests = self._requests
        found, at_once = np.zeros(len(shapes), np.bool_), max(1, _MOST_CELLS // len(shapes))
        for start in range(0, len(rows), at_once):
            free = FreeColumns(table, self._when, rows[start : start + at_once])
            fits = [amounts[:, None] <= np.maximum(free[name], 0) for name, amounts in requests.items()]
            found |= np.logical_and.reduce(fits).any(axis=1)
        return [shapes[index] for index in np.flatnonzero(found)]
