"""Sets of pods named by selectors, and an index from a pod to the sets that may hold it."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from tephra_daemon.cache.indexes import discard_from
from tephra_daemon.cache.matching import selects
from tephra_events.model.constraints import PodTerm, Selector
from tephra_events.model.objects import Namespace, Pod


class PodSelector(NamedTuple):
    """A label selector, with the namespaces in which it applies."""

    selector: Selector | None
    namespaces: tuple[str, ...]
    namespace_selector: Selector | None = None


PodSet = tuple[PodSelector, ...]
"""The pods that match every clause."""

NAMESPACE = "\ud800namespace"
"""An anchor's key that no label has, since UTF-8 cannot hold a lone surrogate."""


class Anchor(NamedTuple):
    """A label of which every pod in a set has one of these values. Indexes file the set under it."""

    key: str
    values: tuple[str, ...]


def set_of_terms(terms: Iterable[PodTerm], own_namespace: str) -> PodSet:
    return tuple(
        PodSelector(term.selector, term.namespaces, term.namespace_selector)
        if term.namespaces or term.namespace_selector is not None
        else PodSelector(term.selector, (own_namespace,))
        for term in terms
    )


def set_of_selector(selector: Selector | None, namespace: str) -> PodSet:
    """As topology spread reads it: an empty selector counts no pod."""
    return (PodSelector(selector or None, (namespace,)),)


def contains(pods: PodSet, pod: Pod, namespaces: Mapping[str, Namespace]) -> bool:
    return all(
        pod_selector.selector is not None
        and selects(pod_selector.selector, pod.labels)
        and _in_namespace(pod_selector, pod, namespaces)
        for pod_selector in pods
    )


def anchors_of(pods: PodSet) -> list[Anchor]:
    """The labels, and the namespace, of which every pod in the set has one of a few values."""
    labels = [(r.key, r.values) for pod_selector in pods for r in pod_selector.selector or () if r.operator == "In"]
    spaces = [(NAMESPACE, pod_selector.namespaces) for pod_selector in pods if pod_selector.namespace_selector is None]
    return [Anchor(key, tuple(dict.fromkeys(values))) for key, values in labels + spaces]


def value_of(pod: Pod, key: str) -> str | None:
    """For an anchor's key."""
    return pod.namespace if key == NAMESPACE else pod.labels.get(key)


def _in_namespace(pod_selector: PodSelector, pod: Pod, namespaces: Mapping[str, Namespace]) -> bool:
    if pod.namespace in pod_selector.namespaces:
        return True
    if pod_selector.namespace_selector is None:
        return False
    known = namespaces.get(pod.namespace)
    labels = {**(known.labels if known else {}), "kubernetes.io/metadata.name": pod.namespace}
    return selects(pod_selector.namespace_selector, labels)


_Label = tuple[str, str] | None


class PodSetIndex:
    """A counted collection of sets, each filed under the anchor that had the fewest when it came."""

    def __init__(self) -> None:
        self._filed: dict[_Label, dict[PodSet, None]] = {}
        self._counted: dict[PodSet, tuple[int, list[_Label]]] = {}

    def __bool__(self) -> bool:
        return bool(self._counted)

    def count(self, pods: PodSet, step: int) -> int:
        """Returns the new count."""
        count, labels = self._counted.pop(pods) if pods in self._counted else (0, self._file(pods))
        if count + step:
            self._counted[pods] = count + step, labels
        else:
            for label in labels:
                discard_from(self._filed, label, pods)
        return count + step

    def _file(self, pods: PodSet) -> list[_Label]:
        choices: list[list[_Label]] = [[(key, value) for value in values] for key, values in anchors_of(pods)]
        labels: list[_Label] = min(choices, key=self._crowding) if choices else [None]
        for label in labels:
            self._filed.setdefault(label, {})[pods] = None
        return labels

    def _crowding(self, labels: list[_Label]) -> int:
        return sum(len(self._filed.get(label, ())) for label in labels)

    def containing(self, pod: Pod, namespaces: Mapping[str, Namespace]) -> Iterator[PodSet]:
        """In no stated order."""
        for label in (None, (NAMESPACE, pod.namespace), *pod.labels.items()):
            for pods in self._filed.get(label, ()):
                if contains(pods, pod, namespaces):
                    yield pods
