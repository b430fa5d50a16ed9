"""What keeps a pod from an eviction on which the plugins do not vote, as in shuffle and defragment."""

from collections.abc import Mapping

from tephra_daemon.cache.model import Task
from tephra_daemon.scheduler.framework.assumed_evictions import AssumedEvictions
from tephra_daemon.scheduler.framework.victim import Victim, is_system_pod
from tephra_daemon.scheduler.session.session import Session
from tephra_daemon.scheduler.victims.units import NOT_PREEMPTABLE, why_unevictable


def protection(session: Session, victim: Victim, assumed: AssumedEvictions, unevictable: Mapping[Task, str]) -> str:
    """Empty if there is none. Every protection holds, whatever its plugin's flags."""
    if victim.job.group and victim.job.group.preemptable is False:
        return NOT_PREEMPTABLE
    for task in victim.tasks:
        if rule := why_unevictable(task, unevictable, session.cluster.settings):
            return rule
        if is_system_pod(task.pod):
            return "conformance"
    return session.policy.protector(victim, assumed) or ""
