"""Higher priority goes first, and may preempt lower."""

from collections.abc import Hashable

from tephra_daemon.cache.model import RESERVED, Job, Task
from tephra_daemon.scheduler.framework.plugin import DECLINE, ENTITLE, VETO, Key, Plugin, Vote
from tephra_daemon.scheduler.framework.preemptor import AssumedEvictions, Preemptor, Victim


class Priority(Plugin):
    name = "priority"
    summary = "Orders by priority, and lets higher preempt lower"

    def job_order(self, job: Job) -> Key:
        return (-job.priority,)

    def task_order(self, task: Task) -> Key:
        return (-self.cluster.task_priority(task.pod),)

    def starving(self, job: Job) -> bool:
        return job.ready_count + job.counts[RESERVED] < len(job.tasks)

    def preemptable(self, claim: Preemptor, victim: Victim, taken: AssumedEvictions) -> Vote:
        ours, theirs = claim.job.priority, victim.job.priority
        if victim.job is claim.job:
            ours, theirs = self._lowest(claim), max(self.cluster.task_priority(task.pod) for task in victim.tasks)
        if theirs == ours:
            return DECLINE
        return ENTITLE if theirs < ours else VETO

    def claim_class(self, claim: Preemptor) -> Hashable:
        return claim.job.priority, self._lowest(claim)

    def _lowest(self, claim: Preemptor) -> int:
        return min(self.cluster.task_priority(task.pod) for task in claim.tasks)
