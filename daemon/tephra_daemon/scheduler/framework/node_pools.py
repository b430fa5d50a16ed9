"""The capacity that queues can use, split by who can use it. Only that is shared out (law 15)."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial, reduce
from operator import and_, or_
from typing import NamedTuple

import numpy as np

from tephra_daemon.cache.capacity import FreeColumns
from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.model import BOUND, QueueState
from tephra_daemon.cache.resources import Resources
from tephra_daemon.cache.shapes import NodeSelection
from tephra_daemon.cache.table import Ints, Mask, NodeTable
from tephra_daemon.scheduler.placement.interface import FilterPlugin

NodeSet = int
"""A bit for each row of the node table."""
Requests = Mapping[QueueState, Mapping[NodeSelection, Resources]]

_Key = tuple[QueueState, NodeSelection]
_MOST_NODE_SETS = 64
"""With more distinct sets of usable nodes than this, all usable nodes count as one pool."""
_MOST_REMEMBERED = 4096


class _Pool(NamedTuple):
    nodes: NodeSet
    rows: Ints


class NodePools:
    """The *pools* of one session: sets of nodes that the same pods can use. They are known by their indexes."""

    def __init__(self, cluster: Cluster, filters: Sequence[FilterPlugin], requests: Requests) -> None:
        self._cluster, self._table, self._filters = cluster, cluster.table, filters
        self._known: dict[_Key, NodeSet] = self._table.derived(
            "node sets", dict, stamp=(cluster.queue_tree, tuple(filters))
        )
        if len(self._known) > _MOST_REMEMBERED:
            self._known.clear()
        keys = [(queue, selection) for queue, by_selection in requests.items() for selection in by_selection]
        stamp = keys, cluster.queue_tree, filters
        sets, self._pools, self._unusable, self.open_to = self._table.derived(
            "pools in use", partial(self._lay_out, keys), stamp
        )
        """`open_to` has the pools that a queue's pods can use, by their selection."""
        self.layout = self._table.edition, sets
        """While it is the same, so are the pools and their indexes."""
        self._capacities: dict[str, list[int]] = self._table.derived(
            "pool capacities", dict, stamp=(sets, cluster.foreign_moves)
        )
        self.all = tuple(range(len(self._pools)))
        self.outside = self._running_on(self._unusable) if len(self._unusable) or cluster.unready else {}
        """What runs on nodes that take no new pod, such as cordoned ones."""

    def capacities(self, resource: str) -> list[int]:
        """Of each pool, without what other schedulers' pods take. The caller must not change the list."""
        if resource not in self._capacities:
            left = self._left_to_us(resource)
            self._capacities[resource] = [int(left[pool.rows].sum()) for pool in self._pools]
        return self._capacities[resource]

    def mask(self, pools: Iterable[int]) -> Mask:
        mask = np.zeros(self._table.size, np.bool_)
        for pool in pools:
            mask[self._pools[pool].rows] = True
        return mask

    def total(self, resource: str) -> int:
        outside = (amounts[resource] for by_selection in self.outside.values() for amounts in by_selection.values())
        return sum(self.capacities(resource)) + sum(outside)

    def unused(self, resource: str) -> int:
        """What is on nodes that could take pods, though none of those that exist. Ask before anything is staged."""
        table, rows = self._table, self._unusable
        free = np.minimum(self._left_to_us(resource), FreeColumns(table)[resource]).clip(0)
        return int(free[rows[(table.ready & table.uncordoned)[rows]]].sum())

    def _left_to_us(self, resource: str) -> Ints:
        table = self._table
        table.sync()
        left: Ints = table.allocatable[resource] - table.foreign[resource]
        return left.clip(0, 2**62 // max(table.size, 1))

    def _node_set(self, queue: QueueState, selection: NodeSelection) -> NodeSet:
        if (queue, selection) not in self._known:
            masks = (mask for plugin in self._filters for mask in plugin.node_pool(queue, selection, self._table))
            self._known[queue, selection] = _bits(reduce(and_, masks, self._table.ready))
        return self._known[queue, selection]

    def _lay_out(self, keys: list[_Key]) -> tuple[frozenset[NodeSet], list[_Pool], Ints, dict[_Key, tuple[int, ...]]]:
        usable = {key: self._node_set(*key) for key in keys}
        sets = frozenset(usable.values()) or frozenset([_bits(self._table.ready)])
        if len(sets) > _MOST_NODE_SETS:
            sets = frozenset([reduce(or_, sets)])
        pools, unusable = self._table.derived("node pools", lambda: _split(sets, self._table), stamp=sets)
        within = {
            nodes: tuple(i for i, pool in enumerate(pools) if pool.nodes & nodes) for nodes in set(usable.values())
        }
        return sets, pools, unusable, {key: within[nodes] for key, nodes in usable.items()}

    def _running_on(self, rows: Ints) -> dict[QueueState, dict[NodeSelection, Resources]]:
        unknown = (node for node in self._cluster.unready if node.spec is None)
        found: dict[QueueState, dict[NodeSelection, Resources]] = {}
        for node in (*map(self._table.nodes.__getitem__, rows.tolist()), *unknown):
            for task in node.tasks:
                if task.status is BOUND and task.job and task.job.queue:
                    by_selection = found.setdefault(task.job.queue, {})
                    by_selection.setdefault(task.shape.selection, Resources()).add(task.shape.request)
        return found


def _bits(mask: Mask) -> NodeSet:
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")


def _rows(nodes: NodeSet, table: NodeTable) -> Ints:
    packed = np.frombuffer(nodes.to_bytes(table.size // 8 + 1, "little"), np.uint8)
    return np.flatnonzero(np.unpackbits(packed, bitorder="little"))


def _split(sets: frozenset[NodeSet], table: NodeTable) -> tuple[list[_Pool], Ints]:
    """The pools, and the rows that are in none."""
    usable = reduce(or_, sets)
    parts = [usable] if usable else []
    for nodes in sets:
        parts = [half for part in parts for half in (part & nodes, part & ~nodes) if half]
    return [_Pool(part, _rows(part, table)) for part in sorted(parts)], _rows((1 << table.size) - 1 - usable, table)
