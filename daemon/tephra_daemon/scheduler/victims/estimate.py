"""Whether some victims could be enough for a preemptor, by arithmetic alone. Nothing may be staged while it is used."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import reduce
from operator import or_

import numpy as np

from tephra_daemon.cache.capacity import FreeColumns, slots_on
from tephra_daemon.cache.charges import shared_charges
from tephra_daemon.cache.model import ALLOCATED, ClaimState, NodeState, Task
from tephra_daemon.cache.resources import Resources
from tephra_daemon.scheduler.framework.preemptor import Preemptor
from tephra_daemon.scheduler.framework.victim import Victim
from tephra_daemon.scheduler.placement.fit import Fit

MOST_GROUPS = 16
"""Of a preemptor's groups of like tasks, so many are each looked at on every node."""


class _Slots:
    """For one group of the preemptor's tasks."""

    def __init__(self, fit: Fit, wanted: int) -> None:
        view = fit.view
        self.shape, self.wanted, self.admitted = fit.shape, wanted, view.admitted
        self.most = 1 if fit.one_per_node else wanted
        self.on_node = np.minimum(view.slots(now=False), self.most)
        self.total = int(self.on_node.sum())
        self._fit = fit if fit.rules and not any(rule.concerns_running_pods for rule in fit.rules) else None
        """Evictions change nothing about such rules, so they can be asked about capacity that is not free yet."""

    def enough(self, *, alone: bool) -> bool:
        if self.total < self.wanted:
            return False
        return self._fit is None or self._fit.most_on(self.on_node, now=False, alone=alone) >= self.wanted

    def update(self, node: NodeState, freed: Resources, gone: set[Task]) -> None:
        if self.admitted[node.row]:
            slots = min(slots_on(node, self.shape, freed, gone), self.most)
            self.total += slots - int(self.on_node[node.row])
            self.on_node[node.row] = slots


def _pooled(groups: Mapping[Fit, Sequence[Task]]) -> list[tuple[Fit, int]]:
    """Groups that differ only in their scores, such as two sub-groups in one rack, are after the same capacity."""
    pooled: dict[Hashable, tuple[Fit, int]] = {}
    for fit, tasks in groups.items():
        key = fit if fit.rules or len(groups) == 1 else (fit.shape, fit.view.admitted.tobytes())
        pooled[key] = fit, len(tasks) + (pooled[key][1] if key in pooled else 0)
    return list(pooled.values())


def _lacking_in_total(preemptor: Preemptor) -> dict[str, int]:
    """What the nodes that any of the tasks could use lack between them."""
    views = [fit.view for fit in preemptor.groups]
    free, usable = FreeColumns(views[0].table), reduce(or_, [view.admitted for view in views])
    return {name: amount - free.total(name, usable) for name, amount in preemptor.request.items()}


class Estimate:
    """A running test of whether a set of victims frees enough for a preemptor, on the nodes and in quota."""

    def __init__(self, preemptor: Preemptor, quota_excess: Mapping[str, int], victims: Iterable[Victim] = ()) -> None:
        pooled = _pooled(preemptor.groups)
        self._groups = [_Slots(fit, wanted) for fit, wanted in pooled[:MOST_GROUPS]]
        self._lacking = Resources(_lacking_in_total(preemptor)) if len(pooled) > MOST_GROUPS else None
        """With more groups, the totals stand in for the rest."""
        apart = len(self._groups) == 1 or np.sum([group.admitted for group in self._groups], axis=0).max(initial=0) <= 1
        apart = apart and self._lacking is None
        alone = len(preemptor.groups) == 1
        self.exact = apart and all(fit.counts_exactly if alone else fit.is_plain for fit in preemptor.groups)
        """If not, "enough" only means that they might be."""
        self._excess, self._frees_quota = quota_excess, preemptor.frees_quota
        self._quota = Resources()
        self._sharers: Counter[tuple[ClaimState, object]] = Counter()
        self._counted: dict[Task, int] = {}
        self._freed: defaultdict[NodeState, Resources] = defaultdict(Resources)
        self._gone: set[Task] = set()
        self._table = next((fit.view.table for fit in preemptor.groups if not fit.shape.is_local), None)
        self._stale: dict[NodeState, None] = {}
        for victim in victims:
            self.count(victim, 1)

    def count(self, victim: Victim, step: int) -> None:
        """A pod that is in several of the victims, as alone and with its whole job, frees its capacity once."""
        frees_quota = self._excess and self._frees_quota(victim)
        for task in victim.tasks:
            before = self._counted.get(task, 0)
            self._counted[task] = before + step
            if before and before + step:
                continue
            if frees_quota:
                self._quota.add(task.shape.request, step)
                if task.pod.resource_claims:
                    self._count_shared(task, step)
            if self._lacking is not None:
                self._lacking.add(task.shape.request, -step)
            if task.node and task.node.spec:
                self._freed[task.node].add(task.shape.request, step)
                self._stale[task.node] = None
            if task.devices:
                self._gone ^= {task}
                if self._table and task.node and not all(pool.node for pool in task.node.dra.pools):
                    self._stale |= dict.fromkeys(self._table.nodes)

    def _count_shared(self, task: Task, step: int) -> None:
        """One of a queue's pods is charged for a shared claim, which is freed only with the last of them."""
        for claim, charge in shared_charges(task):
            queue = task.job and task.job.queue
            holders = sum([ALLOCATED[t.status] for t in claim.users if t.job and t.job.queue is queue])
            before = self._sharers[claim, queue]
            self._sharers[claim, queue] += step
            was_last = holders in (before, before + step)
            self._quota.add(charge, step * (was_last - (task in claim.bearers)))

    def enough(self) -> bool:
        for node in self._stale:
            for group in self._groups:
                group.update(node, self._freed[node], self._gone)
        self._stale.clear()
        if any(self._quota[name] < amount for name, amount in self._excess.items()):
            return False
        if self._lacking is not None and any(amount > 0 for amount in self._lacking.values()):
            return False
        return all(group.enough(alone=len(self._groups) == 1) for group in self._groups)
