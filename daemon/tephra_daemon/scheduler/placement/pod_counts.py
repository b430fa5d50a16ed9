"""Classes of tasks, and the counts of pods on each node that inter-pod rules read."""

from collections.abc import Hashable, Iterable
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.model import ALLOCATED, BOUND, INACTIVE, ON_NODE_NOW, NodeState, Status, Task
from tephra_daemon.cache.podsets import PodSet, PodSetIndex
from tephra_daemon.cache.shapes import PodAffinityTerm, Shape
from tephra_daemon.cache.storage import Mount
from tephra_daemon.cache.table import Domains, Floats, Mask
from tephra_events.model.objects import PersistentVolumeClaim

_MOST_FOLLOWED = 8  # totals by domain, which every move has to update


class When(IntEnum):
    """The moment at which pods are counted. A Reserve must be legal LATER, and a Bind both NOW and LATER."""

    NOW = 0
    LATER = 1
    """Terminating pods have gone, and pods with a reservation have arrived."""
    RUNNING = 2
    """NOW without its terminating pods, which topology spread does not count."""


class TaskClass(NamedTuple):
    """All that placement reads of a task. Tasks of one class can take each other's place."""

    shape: Shape
    memberships: tuple[PodSet, ...] = ()
    """The sets, among all that some pod's constraints name, that hold the task."""
    siblings: PodSet = ()
    """The pods from which it is spread by default."""
    reserved_domains: tuple[tuple[str, str], ...] = ()
    """Domains, as label and value, where it would spoil the topology spread of a pod for which capacity is reserved."""
    mounts: tuple[Mount, ...] = ()
    unbound: tuple[PersistentVolumeClaim, ...] = ()
    """In both of these, a claim that is the task's alone has no name."""


class PodCounts:
    """How many pods of one set are on each node."""

    def __init__(self, size: int, tasks: Iterable[Task]) -> None:
        self._counts = np.zeros((len(When), size))
        self.totals = [0] * len(When)
        self.staying: dict[Task, int] = {}
        """The row of each task that counts LATER."""
        self._by_domain: tuple[dict[tuple[int, int], tuple[Domains, Mask | None, Floats]], ...] = {}, {}, {}
        for task in tasks:
            if task.node and task.node.spec:
                self.count(task, task.node.row, task.status, 1)

    def count(self, task: Task, row: int, status: Status, step: int) -> None:
        for when, counted in enumerate((ON_NODE_NOW[status], ALLOCATED[status], status is BOUND)):
            if counted:
                self._counts[when, row] += step
                self.totals[when] += step
                for domains, among, totals in self._by_domain[when].values():
                    if domains.labelled[row] and (among is None or among[row]):
                        totals[domains.ids[row]] += step
        if ALLOCATED[status] and step > 0:
            self.staying[task] = row
        else:
            self.staying.pop(task, None)

    def empty_nodes(self, when: When) -> Mask:
        empty: Mask = self._counts[when] == 0
        return empty

    def per_domain(self, when: When, domains: Domains, among: Mask | None = None) -> Floats:
        """Whole numbers, by domain id, which the caller must not change. The last is zero: it is for no domain."""
        known, key = self._by_domain[when], (id(domains), id(among))
        if key not in known:
            if len(known) >= _MOST_FOLLOWED:
                known.clear()
            totals = sum_by_domain(self._counts[when] if among is None else self._counts[when] * among, domains)
            totals[-1] = 0
            known[key] = domains, among, totals
        return known[key][2]


def sum_by_domain(values: Floats | Mask, domains: Domains) -> Floats:
    return np.bincount(domains.ids, values, len(domains.values) + 1).astype(np.float64, copy=False)


class PodCountCache:
    """The PodCounts of one session. Each is built on first use, and then follows the session's moves."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster, self.table = cluster, cluster.table
        self._by_key: dict[Hashable, PodCounts] = {}
        self._sets = PodSetIndex()
        self._clashes: dict[Shape, list[Shape]] = {}
        cluster.listener = None

    def __len__(self) -> int:
        return len(self._by_key)

    def of_members(self, pods: PodSet) -> PodCounts:
        if pods not in self._by_key:
            self._sets.count(pods, 1)
            self._start(pods, self.cluster.members(pods))
        return self._by_key[pods]

    def of_term_owners(self, term: PodAffinityTerm) -> PodCounts:
        if term not in self._by_key:
            shapes = self.cluster.shapes.by_affinity_term[term.pods]
            self._start(term, self._tasks_of(shape for shape in shapes if term in shape.affinity_terms))
        return self._by_key[term]

    def of_ports(self, shape: Shape) -> PodCounts:
        """The pods whose host ports clash with any of the shape's."""
        if shape not in self._by_key:
            clashing = self.cluster.shapes.clashing_with(shape)
            for other in clashing:
                self._clashes.setdefault(other, []).append(shape)
            self._start(shape, self._tasks_of(clashing))
        return self._by_key[shape]

    def terms_selecting(self, task_class: TaskClass) -> list[PodAffinityTerm]:
        """What other pods' constraints say about a pod of this class."""
        by_affinity_term = self.cluster.shapes.by_affinity_term
        found = (
            s
            for pods in task_class.memberships
            for shape in by_affinity_term.get(pods, ())
            for s in shape.affinity_terms
            if s.pods == pods
        )
        return sorted(dict.fromkeys(found), key=repr)

    def _tasks_of(self, shapes: Iterable[Shape]) -> Iterable[Task]:
        return (task for shape in shapes for task in self.cluster.index.by_shape[shape])

    def _start(self, key: Hashable, tasks: Iterable[Task]) -> None:
        self._by_key[key] = PodCounts(self.table.size, tasks)
        self.cluster.listener = self._follow

    def _follow(self, task: Task, node: NodeState, old: Status, new: Status) -> None:
        keys: list[Hashable] = [*task.shape.affinity_terms, *self._sets.containing(task.pod, self.cluster.namespaces)]
        keys += self._clashes.get(task.shape.asked, ())
        for key in dict.fromkeys(keys):
            if pod_counts := self._by_key.get(key):
                for status, step in ((old, -1), (new, 1)):
                    if status is not INACTIVE:
                        pod_counts.count(task, node.row, status, step)
