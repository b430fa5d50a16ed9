"""A plugin whose only say is a veto on victims."""

from tephra_daemon.cache.model import RELEASING, Task
from tephra_daemon.scheduler.framework.plugin import ACCEPT, VETO, Plugin, Vote
from tephra_daemon.scheduler.framework.preemptor import AssumedEvictions, Preemptor, Victim


class Protector(Plugin):
    def preemptable(self, claim: Preemptor, victim: Victim, taken: AssumedEvictions) -> Vote:
        return VETO if self.protects(victim, taken) else ACCEPT

    reclaimable = preemptable


def is_evicted(task: Task) -> bool:
    """By Tephra, in this session or an earlier one, and not yet gone."""
    return task.status is RELEASING and (task.eviction is not None or not task.pod.terminating)
