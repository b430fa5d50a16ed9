"""Higher priority goes first, and may preempt lower."""

from collections.abc import Hashable

from tephra_daemon.cache.model import RESERVED, Job, Task
from tephra_daemon.scheduler.framework.assumed_evictions import AssumedEvictions
from tephra_daemon.scheduler.framework.interface import DECLINE, ENTITLE, VETO, Key, OrderPlugin, VictimPlugin, Vote
from tephra_daemon.scheduler.framework.plugin import Plugin
from tephra_daemon.scheduler.framework.preemptor import Preemptor
from tephra_daemon.scheduler.framework.victim import Victim


class Priority(Plugin, OrderPlugin, VictimPlugin):
    """Volcano's priority plugin: higher priority goes first, and may preempt lower."""

    name = "priority"
    summary = "Orders jobs and pods by priority, and lets a higher priority preempt a lower one"
    orders_by_priority = True

    def job_order(self, job: Job) -> Key:
        return (-job.priority,)

    def task_order(self, task: Task) -> Key:
        return (-self.cluster.task_priority(task.pod),)

    def starving(self, job: Job) -> bool:
        return job.ready_count + job.counts[RESERVED] < len(job.tasks)

    def preemptable(self, preemptor: Preemptor, victim: Victim, assumed: AssumedEvictions) -> Vote:
        ours, theirs = preemptor.job.priority, victim.job.priority
        if victim.job is preemptor.job:
            ours, theirs = self._lowest(preemptor), max(self.cluster.task_priority(task.pod) for task in victim.tasks)
        return self.preemptable_at(ours, theirs)

    def preemptable_at(self, preemptor_priority: int, victim_priority: int) -> Vote:
        if victim_priority == preemptor_priority:
            return DECLINE
        return ENTITLE if victim_priority < preemptor_priority else VETO

    def preemptor_class(self, preemptor: Preemptor) -> Hashable:
        return preemptor.job.priority, self._lowest(preemptor)

    def _lowest(self, preemptor: Preemptor) -> int:
        return min((self.cluster.task_priority(task.pod) for task in preemptor.tasks), default=0)
