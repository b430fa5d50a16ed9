"""What each domain has, and has free. They follow the table's journal, so a placement changes only its own domains."""

from collections.abc import Sequence

import numpy as np

from tephra_daemon.cache.capacity import FreeColumns, free_on
from tephra_daemon.cache.table import Ints, NodeTable


class Totals:
    """Each domain's allocatable and free resources, by domain index. Terminating pods count as gone."""

    def __init__(self, table: NodeTable, rows: Sequence[Ints]) -> None:
        self._table, self._rows = table, rows
        self.most = 2**62 // max(table.size, 1)
        """No node counts for more, so that sums fit 64 bits. Hold a need to it too, before comparing."""
        self._domains_of: list[list[int]] = [[] for _ in range(table.size)]
        for index, members in enumerate(rows):
            for row in members.tolist():
                self._domains_of[row].append(index)
        self._allocatable: dict[str, Ints] = {}
        self._free: dict[str, tuple[Ints, Ints]] = {}
        """By node, and by domain."""
        self._version = table.version

    def allocatable(self, name: str) -> Ints:
        if name not in self._allocatable:
            self._allocatable[name] = self._summed(np.minimum(self._table.allocatable[name], self.most))
        return self._allocatable[name]

    def free(self, name: str) -> Ints:
        self._catch_up()
        if name not in self._free:
            by_node = np.clip(FreeColumns(self._table)[name], 0, self.most)
            self._free[name] = by_node, self._summed(by_node)
        return self._free[name][1]

    def _summed(self, by_node: Ints) -> Ints:
        return np.array([by_node[members].sum() for members in self._rows], np.int64)

    def _catch_up(self) -> None:
        table = self._table
        if self._version == table.version:
            return
        touched, self._version = table.touched_since(self._version), table.version
        if touched is None:
            self._free.clear()
        for row in dict.fromkeys(touched or ()):
            node = table.nodes[row]
            for name, (by_node, by_domain) in self._free.items():
                free = max(0, min(free_on(node, name), self.most))
                if change := free - int(by_node[row]):
                    by_node[row] = free
                    for index in self._domains_of[row]:
                        by_domain[index] += change
