"""Sorting a job's pods into buckets: sets that are meant to share a node."""

from collections import Counter
from itertools import permutations

from tephra_daemon.cache.model import BOUND, Job, Task
from tephra_events.model.objects import PodGroup
from tephra_events.model.quantity import CPU, MEMORY, PODS

_MOST_ROLES = 64


class Bucket:
    """Pods of one job that are meant to share a node."""

    def __init__(self, index: int) -> None:
        self.index = index
        self.members: list[Task] = []
        self.roles: Counter[str] = Counter()
        self.waiting = 0
        self.weight = 0

    def add(self, task: Task) -> None:
        self.members.append(task)
        self.roles[task.pod.role] += 1
        if task.status is not BOUND:
            self.waiting += 1
            self.weight += sum(_size(name, amount) for name, amount in task.shape.request)


class Buckets:
    """A job's buckets. It has none if its annotations name a role that no pod has, or repeat one within a group."""

    def __init__(self, job: Job, group: PodGroup) -> None:
        self.job = job
        self.of: dict[Task, Bucket] = {}
        self._all: list[Bucket] = []
        self._order = group.role_order
        roles = {task.pod.role for task in job.tasks}
        listed = (*group.role_affinity, *group.role_anti_affinity, group.role_order)
        if not all(len(set(names)) == len(names) <= _MOST_ROLES and roles.issuperset(names) for names in listed):
            return
        self._near, self.apart = _pairs(group.role_affinity), _pairs(group.role_anti_affinity)
        self._strength: dict[str, int] = {}
        for pairs, alone, with_others in ((self._near, 2, 3), (self.apart, 4, 1)):
            for role, other in pairs:
                self._strength[role] = max(self._strength.get(role, 0), alone if role == other else with_others)
        self._fill()

    @property
    def largest(self) -> int:
        return max(len(bucket.members) for bucket in self._all)

    def rank(self, role: str) -> tuple[int, int]:
        return self._order.index(role) if role in self._order else len(self._order), -self._strength[role]

    def _fill(self) -> None:
        job = self.job
        running = [task for task in job.tasks if task.status is BOUND and task.pod.role in self._strength]
        by_node = {name: Bucket(i) for i, name in enumerate(sorted({task.node.name for task in running if task.node}))}
        self._all += by_node.values()
        for task in running:
            if task.node:
                self._join(task, by_node[task.node.name])
        waiting = (task for task in (*job.pending, *job.reserved) if task.pod.role in self._strength)
        for task in sorted(waiting, key=lambda task: (self.rank(task.pod.role), task.key)):
            best = min(self._all, key=lambda b: (-self._attraction(task, b), b.weight, b.index), default=None)
            if best is None or self._attraction(task, best) < 0:
                self._all.append(best := Bucket(len(self._all)))
            self._join(task, best)

    def _join(self, task: Task, bucket: Bucket) -> None:
        bucket.add(task)
        self.of[task] = bucket

    def _attraction(self, task: Task, bucket: Bucket) -> int:
        pairs = (((task.pod.role, role), count) for role, count in bucket.roles.items())
        return sum(((pair in self._near) - (pair in self.apart)) * count for pair, count in pairs)


def _pairs(groups: tuple[tuple[str, ...], ...]) -> set[tuple[str, ...]]:
    """A group of one relates the role to itself."""
    return {pair for roles in groups if roles for pair in (permutations(roles, 2) if len(roles) > 1 else [roles * 2])}


def _size(name: str, amount: int) -> int:
    """Millicores, MiB and thousandths of all else, as Volcano adds them up."""
    return amount // 2**20 if name == MEMORY else amount if name in (CPU, PODS) else amount * 1000
