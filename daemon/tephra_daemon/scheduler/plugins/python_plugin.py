"""A plugin of the user's own, as one of the scheduler's.

A hook that raises gets the answer that does least harm: no place in the order, no admission, no node, no score, and
no eviction. That concerns only the job, pod or node that it was asked about.
"""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping
from copy import deepcopy
from types import MappingProxyType
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tephra_daemon.cache.model import Job, Task
from tephra_daemon.cache.resources import MAX_QUANTITY, Pairs
from tephra_daemon.cache.shapes import Shape
from tephra_daemon.cache.table import Floats, NodeTable
from tephra_daemon.scheduler.framework.arguments import WILDCARD, Argument
from tephra_daemon.scheduler.framework.assumed_evictions import AssumedEvictions
from tephra_daemon.scheduler.framework.interface import AdmissionPlugin, Key, OrderPlugin, VictimPlugin
from tephra_daemon.scheduler.framework.plugin import Plugin
from tephra_daemon.scheduler.framework.templates import waiting_pods
from tephra_daemon.scheduler.framework.victim import Victim
from tephra_daemon.scheduler.placement.interface import FilterPlugin, PlacementPlugin, ScorePlugin
from tephra_daemon.scheduler.placement.views import NodeRule
from tephra_daemon.scheduler.waits import Wait, without_pods
from tephra_events.fields import Fields
from tephra_events.model.reasons import Details, Reason
from tephra_events.plugins.api import JobView, NodeView, PodView, SchedulingPlugin
from tephra_events.plugins.installed import InstalledPlugin

_Answer = TypeVar("_Answer")
_Labels = tuple[tuple[str, str], ...]
_MOST_REMEMBERED, _MOST_COLUMNS, _LONGEST_TEXT = 50_000, 512, 300


class PluginError(Exception):
    """A hook of a Python plugin has raised, or has given an answer of the wrong kind."""


class _Job(NamedTuple):
    namespace: str
    queue: str
    priority: int
    min_member: int
    pods: int
    requests: Pairs
    labels: _Labels

    def view(self) -> JobView:
        return JobView(**self._asdict() | _read_only(self.requests, self.labels))


class _Pod(NamedTuple):
    namespace: str
    queue: str
    priority: int
    role: str
    requests: Pairs
    labels: _Labels

    def view(self) -> PodView:
        return PodView(**self._asdict() | _read_only(self.requests, self.labels))


def _read_only(requests: Pairs, labels: _Labels) -> dict[str, Any]:
    return {"requests": MappingProxyType(dict(requests)), "labels": MappingProxyType(dict(labels))}


class PythonPlugin(Plugin):
    """What the adapters of all five hooks share. With none of those, it stands for a plugin that cannot be loaded."""

    arguments = (Argument(WILDCARD, "", "It is passed on"),)
    plugin_class: type[SchedulingPlugin] = SchedulingPlugin

    def __init__(self, arguments: Fields) -> None:
        try:
            self._plugin = self.plugin_class(MappingProxyType(deepcopy(dict(sorted(arguments.raw.items())))))
            self._keys = tuple(sorted(_label_keys(self._plugin.labels)))
        except Exception as error:
            raise ValueError(str(error) if isinstance(error, ValueError) else f"it raised {error!r}") from error
        self._errors: dict[tuple[str, type], PluginError] = {}
        self._answers: dict[Hashable, Any] = {}
        self._jobs: dict[Job, tuple[int, _Job]] = {}

    def take_errors(self) -> list[Exception]:
        errors, self._errors = list[Exception](self._errors.values()), {}
        return errors

    def _ask(self, hook: str, views: tuple[object, ...], check: Callable[[Any], _Answer], failed: _Answer) -> _Answer:
        try:
            return check(getattr(self._plugin, hook)(*views))
        except (Exception, SystemExit) as error:
            contained = PluginError(f"the plugin {self.name} raised {error!r} in {hook}"[: 2 * _LONGEST_TEXT])
            contained.__cause__ = error
            self._errors.setdefault((hook, type(error)), contained)
            return failed

    def _about(self, hook: str, subject: _Job | _Pod, check: Callable[[Any], _Answer], failed: _Answer) -> _Answer:
        if (hook, subject) not in self._answers:
            if len(self._answers) > _MOST_REMEMBERED:
                self._answers.clear()
            self._answers[hook, subject] = self._ask(hook, (subject.view(),), check, failed)
        answer: _Answer = self._answers[hook, subject]
        return answer

    def _on_nodes(self, hook: str, pod: _Pod, table: NodeTable, check: Callable[[Any], float], failed: float) -> Floats:
        columns: dict[_Pod, Floats] = table.derived((self, hook), dict)
        if pod not in columns:
            if len(columns) > _MOST_COLUMNS:
                columns.clear()
            view, nodes = pod.view(), table.derived("node views", lambda: _node_views(table))
            columns[pod] = np.array([self._ask(hook, (view, node), check, failed) for node in nodes], np.float64)
        return columns[pod]

    def _pod(self, task: Task) -> _Pod:
        job, pod = task.job, task.pod
        queue, priority = (job.queue.name if job.queue else "", job.priority) if job else ("", 0)
        labels = tuple((key, pod.labels[key]) for key in self._keys if key in pod.labels)
        return _Pod(
            pod.namespace, queue, priority, pod.role, tuple(without_pods(task.shape.asked.amounts).items()), labels
        )

    def _job(self, job: Job) -> _Job:
        edits, known = self._jobs.get(job, (-1, None))
        if known is None or edits != job.edits:
            if len(self._jobs) > _MOST_REMEMBERED:
                self._jobs.clear()
            self._jobs[job] = job.edits, (known := self._described(job))
        return known

    def _described(self, job: Job) -> _Job:
        live = (task for task in job.tasks if task.pod.phase not in ("Succeeded", "Failed"))
        pods, requests = Counter(map(self._pod, live)), Counter[str]()
        for pod, count in pods.items():
            requests.update({name: amount * count for name, amount in pod.requests})
        amounts = without_pods(requests if pods else (job.group and job.group.min_resources) or {})
        labels = sorted(set.intersection(*(set(pod.labels) for pod in pods))) if pods else ()
        terms = job.key.partition("/")[0], job.queue.name if job.queue else "", job.priority, job.min_member
        return _Job(*terms, pods.total(), tuple(amounts.items()), tuple(labels))

    def job_traits(self, job: Job) -> Hashable:
        return self._job(job), tuple(self._pod(task).labels for task in waiting_pods(job)) if self._keys else ()


class _Order(PythonPlugin, OrderPlugin):
    def job_order(self, job: Job) -> Key:
        return (self._about("job_order", self._job(job), _number, math.inf),)


class _Admission(PythonPlugin, AdmissionPlugin):
    def gate(self, job: Job) -> Wait | None:
        def check(text: str | None) -> Wait | None:
            if not isinstance(text, str | None):
                raise TypeError(f"the answer {text!r} is neither text nor None")
            printable = (text or "")[:_LONGEST_TEXT].encode(errors="replace").decode()
            return None if text is None else Wait(Reason.PLUGIN_REFUSED, Details(subject=f"{self.name}: {printable}"))

        failed: Wait | None = Wait(Reason.PLUGIN_FAILED, Details(subject=f"{self.name} has failed on it"))
        return self._about("refuse_admission", self._job(job), check, failed)


class _Placement(PythonPlugin, PlacementPlugin):
    def task_state(self, task: Task) -> Hashable:
        return self._pod(task)


class _Filter(_Placement, FilterPlugin):
    def task_rules(self, task_state: _Pod, table: NodeTable) -> Iterator[NodeRule]:
        answers = self._on_nodes("node_fits", task_state, table, _truth, -1)
        yield NodeRule(f"Plugin {self.name} failed", answers >= 0)
        yield NodeRule(f"Plugin {self.name}", answers > 0)


class _Score(_Placement, ScorePlugin):
    def task_scoring(self, task_state: _Pod, shape: Shape, table: NodeTable) -> Iterator[Floats]:
        yield self._on_nodes("node_score", task_state, table, _number, 0)


class _Veto(PythonPlugin, VictimPlugin):
    vetoes_only = reads_beyond_job = True

    def protects(self, victim: Victim, assumed: AssumedEvictions) -> bool:
        return any(self._about("protects", self._pod(task), _truth, 1.0) for task in victim.tasks)


_ADAPTERS = {
    "job_order": _Order,
    "refuse_admission": _Admission,
    "node_fits": _Filter,
    "node_score": _Score,
    "protects": _Veto,
}


def adapter_class(name: str, installed: InstalledPlugin) -> type[PythonPlugin]:
    """It has only the hooks that the plugin overrides, so the others cost nothing."""
    plugin, version = installed
    bases = [base for hook, base in _ADAPTERS.items() if getattr(plugin, hook) is not getattr(SchedulingPlugin, hook)]
    terms = {"name": name, "version": version, "plugin_class": plugin}
    return type(plugin.__name__, tuple(bases) or (PythonPlugin,), terms)


def _label_keys(given: object) -> list[str]:
    if not isinstance(given, tuple | list | set | frozenset) or not all(isinstance(key, str) for key in given):
        raise ValueError(f"its `labels` must be a tuple of label keys, not {given!r}")
    return list(given)


def _node_views(table: NodeTable) -> list[NodeView]:
    def sorted_view(values: Mapping[str, Any]) -> Mapping[str, Any]:
        return MappingProxyType(dict(sorted(values.items())))

    return [
        NodeView(name=node.name, labels=sorted_view(spec.labels), allocatable=sorted_view(node.allocatable))
        for node, spec in zip(table.nodes, table.specs, strict=True)
    ]


def _number(answer: object) -> float:
    if not isinstance(answer, int | float) or not abs(answer) <= MAX_QUANTITY:
        raise TypeError(f"the answer {answer!r} is not a number of at most 2**53")
    return float(answer)


def _truth(answer: object) -> float:
    if not isinstance(answer, bool):
        raise TypeError(f"the answer {answer!r} is neither True nor False")
    return float(answer)
