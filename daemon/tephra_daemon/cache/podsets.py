"""Sets of pods named by selectors, and an index from a pod to the sets that may hold it."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from tephra_daemon.cache.matching import selects
from tephra_events.constraints import PodTerm, Requirement, Selector
from tephra_events.objects import Namespace, Pod


class Clause(NamedTuple):
    selector: Selector | None
    namespaces: tuple[str, ...]
    namespace_selector: Selector | None = None


PodSet = tuple[Clause, ...]
"""The pods that match every clause."""


def set_of_terms(terms: Iterable[PodTerm], own_namespace: str) -> PodSet:
    return tuple(
        Clause(term.selector, term.namespaces, term.namespace_selector)
        if term.namespaces or term.namespace_selector is not None
        else Clause(term.selector, (own_namespace,))
        for term in terms
    )


def set_of_selector(selector: Selector | None, namespace: str) -> PodSet:
    """As topology spread reads it: an empty selector counts no pod."""
    return (Clause(selector or None, (namespace,)),)


def contains(pods: PodSet, pod: Pod, namespaces: Mapping[str, Namespace]) -> bool:
    return all(
        clause.selector is not None and selects(clause.selector, pod.labels) and _in_namespace(clause, pod, namespaces)
        for clause in pods
    )


def anchor_of(pods: PodSet) -> Requirement | None:
    """A label of which every pod in the set has one of a few values."""
    return next((r for clause in pods for r in clause.selector or () if r.operator == "In"), None)


def _in_namespace(clause: Clause, pod: Pod, namespaces: Mapping[str, Namespace]) -> bool:
    if pod.namespace in clause.namespaces:
        return True
    if clause.namespace_selector is None:
        return False
    known = namespaces.get(pod.namespace)
    labels = {**(known.labels if known else {}), "kubernetes.io/metadata.name": pod.namespace}
    return selects(clause.namespace_selector, labels)


class PodSetIndex:
    """A counted collection of sets, filed under their anchors."""

    def __init__(self) -> None:
        self._filed: dict[tuple[str, str] | None, dict[PodSet, int]] = {}

    def __bool__(self) -> bool:
        return bool(self._filed)

    def count(self, pods: PodSet, step: int) -> None:
        anchor = anchor_of(pods)
        labels = [(anchor.key, value) for value in dict.fromkeys(anchor.values)] if anchor else [None]
        for label in labels:
            filed = self._filed.setdefault(label, {})
            filed[pods] = filed.get(pods, 0) + step
            if not filed[pods]:
                del filed[pods]
            if not filed:
                del self._filed[label]

    def containing(self, pod: Pod, namespaces: Mapping[str, Namespace]) -> Iterator[PodSet]:
        """In no stated order."""
        for label in (None, *pod.labels.items()):
            for pods in self._filed.get(label, ()):
                if contains(pods, pod, namespaces):
                    yield pods
