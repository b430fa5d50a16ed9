"""System pods are never evicted."""

from tephra_daemon.scheduler.framework.plugin import ACCEPT, VETO, Plugin, Vote
from tephra_daemon.scheduler.framework.preemptor import AssumedEvictions, Preemptor, Victim
from tephra_events.model.objects import Pod

_CRITICAL_CLASSES = ("system-cluster-critical", "system-node-critical")


class Conformance(Plugin):
    name = "conformance"
    summary = "Protects `kube-system` and the two system priority classes"

    def protects(self, victim: Victim, taken: AssumedEvictions) -> bool:
        return any(is_system_pod(task.pod) for task in victim.tasks)

    def preemptable(self, claim: Preemptor, victim: Victim, taken: AssumedEvictions) -> Vote:
        """Spelt out, since nearly every configuration asks it of every victim."""
        for task in victim.tasks:
            if is_system_pod(task.pod):
                return VETO
        return ACCEPT

    reclaimable = preemptable


def is_system_pod(pod: Pod) -> bool:
    return pod.namespace == "kube-system" or pod.priority_class in _CRITICAL_CLASSES
