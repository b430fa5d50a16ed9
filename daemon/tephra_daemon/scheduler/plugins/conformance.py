"""System pods are never evicted."""

from tephra_daemon.scheduler.plugin import ACCEPT, VETO, Plugin, Vote
from tephra_daemon.scheduler.victims.claim import Claim, Taken, Victim
from tephra_events.objects import Pod

_CRITICAL_CLASSES = ("system-cluster-critical", "system-node-critical")


class Conformance(Plugin):
    name = "conformance"
    summary = "Protects `kube-system` and the two system priority classes"

    def protects(self, victim: Victim, taken: Taken) -> bool:
        return any(is_system_pod(task.pod) for task in victim.tasks)

    def preemptable(self, claim: Claim, victim: Victim, taken: Taken) -> Vote:
        """Spelt out, since nearly every configuration asks it of every victim."""
        for task in victim.tasks:
            if is_system_pod(task.pod):
                return VETO
        return ACCEPT

    reclaimable = preemptable


def is_system_pod(pod: Pod) -> bool:
    return pod.namespace == "kube-system" or pod.priority_class in _CRITICAL_CLASSES
