"""System pods are never evicted."""

from tephra_daemon.scheduler.framework.assumed_evictions import AssumedEvictions
from tephra_daemon.scheduler.framework.interface import ACCEPT, VETO, VictimPlugin, Vote
from tephra_daemon.scheduler.framework.plugin import Plugin
from tephra_daemon.scheduler.framework.preemptor import Preemptor
from tephra_daemon.scheduler.framework.victim import Victim, is_system_pod


class Conformance(Plugin, VictimPlugin):
    """Volcano's conformance plugin: system pods are never evicted."""

    name = "conformance"
    summary = "Protects `kube-system` and the two system priority classes"

    def protects(self, victim: Victim, assumed: AssumedEvictions) -> bool:
        return any(is_system_pod(task.pod) for task in victim.tasks)

    def preemptable(self, preemptor: Preemptor, victim: Victim, assumed: AssumedEvictions) -> Vote:
        """Spelt out, since nearly every configuration asks it of every victim."""
        for task in victim.tasks:
            if is_system_pod(task.pod):
                return VETO
        return ACCEPT

    def preemptable_at(self, preemptor_priority: int, victim_priority: int) -> Vote:
        return ACCEPT

    reclaimable = preemptable
