"""A job runs with at least its minimum of pods, or not at all."""

from tephra_daemon.cache.model import RESERVED, Job
from tephra_daemon.scheduler.framework.assumed_evictions import AssumedEvictions
from tephra_daemon.scheduler.framework.interface import ACCEPT, DECLINE, VETO, Key, OrderPlugin, VictimPlugin, Vote
from tephra_daemon.scheduler.framework.plugin import Plugin
from tephra_daemon.scheduler.framework.preemptor import Preemptor
from tephra_daemon.scheduler.framework.victim import Victim
from tephra_events.fields import Fields


class Gang(Plugin, OrderPlugin, VictimPlugin):
    """Volcano's gang plugin: a job runs with at least its minimum of pods, or not at all."""

    name = "gang"
    summary = "Binds a job's `minMember` pods together or not at all, and protects them from eviction"
    keeps_gangs = reserves_whole_gangs = True

    def job_order(self, job: Job) -> Key:
        """A job that has its minimum comes after one that has not. Pods that request nothing are as good as placed."""
        return (job.ready_count + job.best_effort_pending >= job.min_member,)

    def starving(self, job: Job) -> bool:
        return job.gap(RESERVED) > 0

    def preemptable(self, preemptor: Preemptor, victim: Victim, assumed: AssumedEvictions) -> Vote:
        """No tier can break a gang. Another tier may still let it go whole."""
        if victim.whole:
            return DECLINE
        return ACCEPT if assumed.can_spare(victim) else VETO

    def preemptable_at(self, preemptor_priority: int, victim_priority: int) -> Vote:
        return ACCEPT

    reclaimable = preemptable


class WholeGangs(Plugin, VictimPlugin):
    """The gang plugin of gangpreempt and gangreclaim, where a whole gang is a victim like any other."""

    name = "gang"
    keeps_gangs = True

    def __init__(self, arguments: Fields) -> None:
        self._allowed = arguments.flag("allowWholeBundle", True)

    def preemptable(self, preemptor: Preemptor, victim: Victim, assumed: AssumedEvictions) -> Vote:
        if victim.job is preemptor.job or (victim.job.group and victim.job.group.preemptable is False):
            return VETO
        return ACCEPT if (self._allowed if victim.whole else assumed.can_spare(victim)) else VETO

    def preemptable_at(self, preemptor_priority: int, victim_priority: int) -> Vote:
        return ACCEPT

    reclaimable = preemptable
