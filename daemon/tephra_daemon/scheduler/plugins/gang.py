"""A job runs with at least its minimum of pods, or not at all."""

from tephra_daemon.cache.model import RESERVED, Job
from tephra_daemon.scheduler.framework.plugin import ACCEPT, DECLINE, VETO, Key, Plugin, Vote
from tephra_daemon.scheduler.framework.preemptor import AssumedEvictions, Preemptor, Victim


class Gang(Plugin):
    name = "gang"
    summary = "Binds a job's minimum together, and protects it"
    other_flags = ("enableJobReady", "enableJobPipelined")
    keeps_gangs = True

    def job_order(self, job: Job) -> Key:
        """A job that has its minimum comes after one that has not. Pods that request nothing are as good as placed."""
        return (job.ready_count + job.light_pending >= job.min_member,)

    def starving(self, job: Job) -> bool:
        return job.gap(RESERVED) > 0

    def preemptable(self, claim: Preemptor, victim: Victim, taken: AssumedEvictions) -> Vote:
        """No tier can break a gang. Another tier may still let it go whole."""
        if victim.whole:
            return DECLINE
        return ACCEPT if taken.can_spare(victim) else VETO

    reclaimable = preemptable


class WholeGangs(Plugin):
    """Stands in for `Gang` in gangpreempt and gangreclaim, where a whole gang is a victim like any other."""

    name = "gang"
    keeps_gangs = True

    def __init__(self, *, allowed: bool) -> None:
        self._allowed = allowed

    def preemptable(self, claim: Preemptor, victim: Victim, taken: AssumedEvictions) -> Vote:
        if victim.job is claim.job or (victim.job.group and victim.job.group.preemptable is False):
            return VETO
        return ACCEPT if (self._allowed if victim.whole else taken.can_spare(victim)) else VETO

    reclaimable = preemptable
