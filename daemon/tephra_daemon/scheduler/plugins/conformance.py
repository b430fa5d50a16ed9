"""System pods are never evicted."""

from tephra_daemon.scheduler.plugins._protector import Protector
from tephra_daemon.scheduler.victims.claim import Taken, Victim
from tephra_events.objects import Pod

_CRITICAL_CLASSES = ("system-cluster-critical", "system-node-critical")


class Conformance(Protector):
    name = "conformance"
    summary = "Protects `kube-system` and the two system priority classes"

    def protects(self, victim: Victim, taken: Taken) -> bool:
        for task in victim.tasks:  # noqa: SIM110 (this is asked of every victim, and a generator is slower)
            if is_system_pod(task.pod):
                return True
        return False


def is_system_pod(pod: Pod) -> bool:
    return pod.namespace == "kube-system" or pod.priority_class in _CRITICAL_CLASSES
