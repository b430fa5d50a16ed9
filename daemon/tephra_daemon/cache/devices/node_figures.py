"""Figures that are worked out node by node, as columns. Only the nodes that have changed are worked out again."""

from collections.abc import Callable, Hashable

import numpy as np

from tephra_daemon.cache.model import NodeState
from tephra_daemon.cache.table import Ints, NodeTable

_MOST_CELLS = 2_000_000


def node_figures(
    table: NodeTable, key: Hashable, figure: Callable[[NodeState], int], *, fixed: bool = False, local: bool = True
) -> Ints:
    """Equal keys must stand for equal figures. No placement changes a `fixed` one. Do not change the array."""
    columns: dict[Hashable, tuple[int, Ints]] = table.derived("node figures", dict)
    version, column = columns.pop(key, (0, None))
    rows = None if column is None else () if fixed else table.touched_since(version, local=local)
    if column is None or rows is None:
        column = np.array(list(map(figure, table.nodes)), np.int64)
    for row in set(rows or ()):
        column[row] = figure(table.nodes[row])
    columns[key] = table.version, column
    if len(columns) * max(table.size, 1000) > _MOST_CELLS:
        del columns[next(iter(columns))]
    return column
