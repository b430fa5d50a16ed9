"""The Services and controllers whose pods Kubernetes spreads by default."""

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.features.base import Feature
from tephra_daemon.cache.podsets import PodSet, PodSetIndex, set_of_selector
from tephra_events.model.objects import Pod, SelectingObject, Service


class DefaultSpread(Feature):
    """The selectors of Services, ReplicaSets, StatefulSets and ReplicationControllers."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.count = 0
        self._services = PodSetIndex()
        self._owners: dict[tuple[str, str], SelectingObject] = {}

    def add(self, subject: SelectingObject, step: int) -> None:
        """With a step of -1, remove."""
        self.count += step
        if isinstance(subject, Service):
            self._services.count(set_of_selector(subject.selector, subject.namespace), step)
        elif step > 0:
            self._owners[subject.namespace, f"{subject.kind}/{subject.name}"] = subject
        else:
            del self._owners[subject.namespace, f"{subject.kind}/{subject.name}"]

    def siblings(self, pod: Pod) -> PodSet:
        """The pods that this one's Services and its owner all select."""
        sets = sorted(self._services.containing(pod, self.cluster.namespaces), key=repr)
        owner = self._owners.get((pod.namespace, pod.owner))
        if owner and owner.selector:
            sets.append(set_of_selector(owner.selector, pod.namespace))
        return tuple(selector for pods in sets for selector in pods)
