"""CSI attach limits: a node takes only so many volumes of one driver. One that its pods share counts once."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

import numpy as np

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.model import ALLOCATED, ON_NODE_NOW, Task
from tephra_daemon.cache.storage import Mount
from tephra_daemon.cache.table import Floats, Mask
from tephra_daemon.scheduler.placement.inter_pod import Conflict, Conflicts, InterPodRule
from tephra_daemon.scheduler.placement.pod_counts import PodCounts, When

_COUNTED = {When.NOW: ON_NODE_NOW, When.LATER: ALLOCATED}


class _Attached:
    """How many more volumes of a driver each node can take. It catches up from the table's journal."""

    def __init__(self, cluster: Cluster, driver: str) -> None:
        self._cluster, self._driver, self._table = cluster, driver, cluster.table
        known = (cluster.volumes.catalog.csi_nodes.get(node.name) for node in self._table.nodes)
        self._limits = np.array([found.limits.get(driver, np.inf) if found else np.inf for found in known], np.float64)
        self.limited = bool(np.isfinite(self._limits).any())
        self._free = {when: self._limits.copy() for when in _COUNTED}
        self._version = -(2**62)

    def free(self, when: When) -> Floats:
        rows, self._version = self._table.touched_since(self._version), self._table.version
        for row in np.flatnonzero(np.isfinite(self._limits)).tolist() if rows is None else dict.fromkeys(rows):
            for each, free in self._free.items():
                free[row] = self._limits[row] - len({claim for _, claim in self.uses(row, each)})
        return self._free[when]

    def uses(self, row: int, when: When) -> Iterator[tuple[Task, str]]:
        for task in self._table.nodes[row].tasks:
            for mount in self._cluster.volumes.mounts.get(task, ()) if _COUNTED[when][task.status] else ():
                if mount.driver == self._driver:
                    yield task, mount.claim


class AttachLimit(InterPodRule):
    """The rule that a node can attach a pod's volumes of one CSI driver."""

    name = "VolumeAttachLimit"
    opens = False
    concerns_running_pods = True

    def __init__(self, cluster: Cluster, attached: _Attached, claims: list[str]) -> None:
        """A claim that no other pod uses has no name."""
        super().__init__(PodCounts(0, ()), counts_itself=True)
        self._cluster, self._attached = cluster, attached
        self._own, self._shared = claims.count(""), [claim for claim in claims if claim]

    def allows(self, when: When) -> Mask:
        needed = self._needed(when)
        allowed: Mask = (needed == 0) | (needed <= self._attached.free(when))
        return allowed

    def capacity(self, slots: Floats) -> int:
        if not self._own:
            return int(slots.sum())
        return int(np.clip(np.floor(self._attached.free(When.LATER) / self._own), 0, slots).sum())

    def conflicts(self) -> Conflicts:
        found = _PerNode(self.pod_counts, None, None)
        lacking = self._needed(When.LATER) - self._attached.free(When.LATER)
        found.by_row = {row: self._conflict(row, int(lacking[row])) for row in np.flatnonzero(lacking > 0).tolist()}
        return found

    def _conflict(self, row: int, lacking: int) -> Conflict:
        """As many pods as surely free enough. The search lets off those that turn out not to be needed."""
        uses = [(task, claim) for task, claim in self._attached.uses(row, When.LATER) if claim not in self._shared]
        users = Counter(claim for _, claim in uses)
        frees = Counter(task for task, claim in uses if users[claim] == 1)
        if frees.total() < lacking:
            tasks = list(dict.fromkeys(task for task, _ in uses))
            return Conflict(len(tasks) + (len(users) < lacking), tasks)
        sizes = np.cumsum(sorted(frees.values()))
        return Conflict(int(np.searchsorted(sizes, lacking)) + 1, list(frees))

    def _needed(self, when: When) -> Floats:
        needed = np.full(self._cluster.table.size, float(self._own + len(self._shared)))
        for claim in self._shared:
            users = (task for task in self._cluster.volumes.users[claim] if _COUNTED[when][task.status])
            needed[sorted({task.node.row for task in users if task.node and task.node.spec})] -= 1
        return needed


class _PerNode(Conflicts):
    by_row: dict[int, Conflict]

    def at(self, row: int) -> Conflict:
        return self.by_row[row]


def attach_limits(cluster: Cluster, mounts: tuple[Mount, ...]) -> Iterator[InterPodRule]:
    for driver in sorted({mount.driver for mount in mounts}):
        attached = cluster.table.derived(("attached", driver), partial(_Attached, cluster, driver))
        if attached.limited:
            yield AttachLimit(cluster, attached, [mount.claim for mount in mounts if mount.driver == driver])
