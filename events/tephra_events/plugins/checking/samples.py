"""Varied views to ask about. They are the same in every run."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from random import Random
from typing import Any, NamedTuple, TypeVar

from tephra_events.plugins.api import JobView, NodeView, PodView
from tephra_events.plugins.checking.questions import Question

_View = TypeVar("_View", JobView, PodView, NodeView)
_JOBS, _PODS, _NODES = 40, 20, 8
_GIB = 2**30
_WORDS = ("default", "research", "true", "2", "")
_NODE_KEYS = ("kubernetes.io/hostname", "topology.kubernetes.io/zone", "node.kubernetes.io/instance-type")
_REQUESTS: Sequence[Mapping[str, int]] = (
    {},
    {"cpu": 100},
    {"cpu": 4000, "memory": 16 * _GIB},
    {"cpu": 8000, "memory": 64 * _GIB, "nvidia.com/gpu": 1},
    {"cpu": 96000, "memory": 1024 * _GIB, "nvidia.com/gpu": 8},
)


class Views(NamedTuple):
    """Views of each kind."""

    jobs: Sequence[JobView]
    pods: Sequence[PodView]
    nodes: Sequence[NodeView]


def questions_for(
    hooks: Sequence[str], keys: Sequence[str], arguments: Mapping[str, Any], given: Views
) -> list[Question]:
    """`keys` are those of the pod labels that the plugin reads. The user's views come first."""
    sampler = _Sampler(keys, arguments)
    jobs = [_as_shown(job, keys) for job in (*given.jobs, *(sampler.job(n) for n in range(_JOBS)))]
    pods = [_as_shown(pod, keys) for pod in (*given.pods, *(sampler.pod(n) for n in range(_PODS)))]
    nodes = [_as_shown(node, None) for node in (*given.nodes, *(sampler.node(n) for n in range(_NODES)))]
    subjects: Mapping[str, Sequence[Sequence[JobView | PodView | NodeView]]] = {
        "job_order": [jobs],
        "refuse_admission": [jobs],
        "node_fits": [pods, nodes],
        "node_score": [pods, nodes],
        "protects": [pods],
    }
    return [Question(hook, views) for hook in hooks for views in product(*subjects[hook])]


def _as_shown(view: _View, keys: Sequence[str] | None) -> _View:
    """The view with plain, sorted dicts, and only the labels that the scheduler would show."""
    maps: dict[str, Any] = {k: dict(sorted(v.items())) for k, v in vars(view).items() if isinstance(v, Mapping)}
    maps["labels"] = {key: value for key, value in maps["labels"].items() if keys is None or key in keys}
    return replace(view, **maps)


class _Sampler:
    """Names and labels are also drawn from the arguments, since those are what a plugin compares them with."""

    def __init__(self, keys: Sequence[str], arguments: Mapping[str, Any]) -> None:
        own = sorted(set(_texts_in(arguments)))
        self._random, self._keys = Random(0), keys
        self._words, self._node_keys = [*_WORDS, *own], [*keys, *_NODE_KEYS, *own]

    def job(self, number: int) -> JobView:
        pods = self._random.choice((0, 1, 2, 8, 64, 1000))
        requests = {name: amount * max(pods, 1) for name, amount in _requests(number).items()}
        least = self._random.choice((0, 1, pods))
        return JobView(**self._owner(number), min_member=least, pods=pods, requests=requests)

    def pod(self, number: int) -> PodView:
        role = self._random.choice(("", "master", "worker"))
        return PodView(**self._owner(number), role=role, requests=_requests(number))

    def node(self, number: int) -> NodeView:
        labels = self._labels(self._node_keys, number)
        return NodeView(name=f"node-{number}", labels=labels, allocatable={**_requests(number), "pods": 110})

    def _owner(self, number: int) -> dict[str, Any]:
        namespace, queue = (self._random.choice(self._words) or "default" for _ in range(2))
        priority = self._random.choice((-10, 0, 0, 100, 2_000_000_000))
        return {
            "namespace": namespace,
            "queue": queue,
            "priority": priority,
            "labels": self._labels(self._keys, number),
        }

    def _labels(self, keys: Sequence[str], number: int) -> dict[str, str]:
        """The first view has none of them, and the second has all."""
        chance = number if number < 2 else 0.7
        return {key: self._random.choice(self._words) for key in keys if self._random.random() < chance}


def _requests(number: int) -> Mapping[str, int]:
    return _REQUESTS[number % len(_REQUESTS)]


def _texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for inner in value.items() if isinstance(value, Mapping) else value:
            yield from _texts_in(inner)
