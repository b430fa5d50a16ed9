"""Law 5's order as integers: of two sets of victims, the one with the smaller sum of weights is preferred."""

from collections.abc import Sequence

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.model import BOUND, Job, Task
from tephra_daemon.cache.shapes import Shape
from tephra_daemon.scheduler.framework.victim import Victim
from tephra_events.model.quantity import PODS
from tephra_events.model.times import MINUTE_US

_WHOLE_CLUSTER = 2**26
_MOST_MINUTES = 2**18
_POD_BITS = 20
_RANK_BITS = 10
_WORK_BITS = 26 + 19 + _RANK_BITS
"""With these limits, no set of victims carries from one level into the next."""


class WorkLost:
    """What evicting a pod costs: its dominant share of the cluster, times the minutes of work that it loses."""

    def __init__(self, cluster: Cluster, now_us: int) -> None:
        self._total, self._minute = cluster.total(), now_us // MINUTE_US
        self._restart_minutes = min(-(-cluster.settings.restart_cost_us // MINUTE_US), _MOST_MINUTES)
        self._sizes: dict[Shape, int] = {}

    def __call__(self, task: Task) -> int:
        return (self._sizes.get(task.shape) or self._size(task.shape)) * (self.minutes(task) + self._restart_minutes)

    def minutes(self, task: Task) -> int:
        """Since it started or last saved. A pod on a node that gives no start is taken to have started when made."""
        pod = task.pod
        if pod.phase == "Pending" and pod.started_us is None:
            return 0
        started_us, saved_us = (
            pod.created_us or 0 if pod.started_us is None else pod.started_us,
            pod.checkpointed_us or 0,
        )
        minutes = self._minute - (saved_us if saved_us > started_us else started_us) // MINUTE_US
        return 0 if minutes < 0 else minutes if minutes < _MOST_MINUTES else _MOST_MINUTES

    def _size(self, shape: Shape) -> int:
        """Rounded up, so that two halves are never less than a whole."""
        if shape not in self._sizes:
            shares = (-(-n * _WHOLE_CLUSTER // max(self._total[name], n)) for name, n in shape.request if name != PODS)
            self._sizes[shape] = max(shares, default=1)
        return self._sizes[shape]


class Costs:
    """The weights within one level: by pod priority within a job, then by work lost, then by pods."""

    def __init__(self, cluster: Cluster, now_us: int) -> None:
        self._cluster = cluster
        self._work = WorkLost(cluster, now_us) if cluster.settings.victim_cost == "work" else None
        self.level_bits = _POD_BITS + (_WORK_BITS if self._work else _RANK_BITS)
        """Each level's costs are shifted this much further than those of the level before."""

    def assign(self, job: Job, victims: Sequence[Victim]) -> None:
        if len(victims) == 1:
            victims[0].cost = sum(map(self._cost, victims[0].tasks))
            return
        surcharges, costs = self._surcharges(job), {task: self._cost(task) for task in job.tasks}
        for victim in victims:
            victim.cost = sum(map(costs.__getitem__, victim.tasks))
            if surcharges and not victim.whole:
                victim.cost += max(surcharges[self._cluster.task_priority(task.pod)] for task in victim.tasks)

    def _cost(self, task: Task) -> int:
        return (self._work(task) << _POD_BITS) + 1 if self._work else 1

    def _surcharges(self, job: Job) -> dict[int, int]:
        """A pod weighs more than all the pods of lower priority in its job together."""
        by_priority: dict[int, list[Task]] = {}
        for task in job.tasks:
            if task.status is BOUND:
                by_priority.setdefault(self._cluster.task_priority(task.pod), []).append(task)
        surcharges, below = {}, 0
        for priority in sorted(by_priority) if len(by_priority) > 1 else ():
            surcharges[priority] = below
            total = below + sum(below + self._cost(task) for task in by_priority[priority])
            below = min(total, 1 << self.level_bits - _RANK_BITS)
        return surcharges
