"""Which of the workloads in some files are expanded, and the limits on that."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from tephra_events.errors import InputError
from tephra_events.manifests.documents import MAX_FILE_BYTES, Progress
from tephra_events.manifests.metadata import controller_of
from tephra_events.manifests.workloads import Workload
from tephra_events.manifests.workloads.operators.table import NAME_LABELS
from tephra_events.model.objects import AnyObject, ConfigMap, Pod, PriorityClass
from tephra_events.text import counted

MAX_EXPANDED = 1_000_000

Dependents = dict[tuple[str, str, str], str]
"""The name of an object that has a controller, by its kind, its namespace and the controller's `Kind/name`."""


class ControlledPods:
    """An index of pods by their controller, for finding those of a workload."""

    def __init__(self, objects: Iterable[AnyObject]) -> None:
        self._pods: defaultdict[tuple[str, str], list[Pod]] = defaultdict(list)
        for pod in objects:
            if isinstance(pod, Pod) and pod.owner:
                name = pod.owner.partition("/")[2]
                # A Deployment's ReplicaSet has one more word in its name.
                for key in {
                    name,
                    name.rpartition("-")[0],
                    *map(pod.labels.__getitem__, NAME_LABELS.intersection(pod.labels)),
                }:
                    self._pods[pod.namespace, key].append(pod)

    def of(self, workload: Workload) -> list[Pod]:
        names = dict.fromkeys((workload.name, workload.label_value))
        found = {pod.key: pod for name in names for pod in self._pods.get((workload.namespace, name), ())}
        return list(filter(workload.controls, found.values()))


def expand(workloads: list[Workload], given: list[AnyObject], dependents: Dependents, progress: Progress) -> int:
    """Fills in each workload's `objects`. Returns how many were left as they are, since their pods are given too."""
    pods = ControlledPods(given)
    wanted = [
        w
        for w in _without_parts(workloads)
        if not (pods.of(w) or ("ReplicaSet", w.namespace, f"{w.kind}/{w.name}") in dependents)
    ]
    _check_size(wanted)
    priorities = {found.name: found.value for found in given if isinstance(found, PriorityClass)}
    device_configs = [found for found in given if isinstance(found, ConfigMap)]
    taken = {(found.kind, found.key) for found in given}
    makers: dict[tuple[str, str], Workload] = {}
    for number, workload in enumerate(wanted):
        progress(number / len(wanted))
        # Volcano makes a job's pods only once its group is admitted, so an export may have the group alone.
        group_name = dependents.get(("PodGroup", workload.namespace, workload.owner), workload.group_name)
        workload.device_configs = device_configs
        with _errors_of(workload):
            made = workload.expand(priorities, group_name)
        workload.expanded = True
        workload.objects = [found for found in made if (found.kind, found.key) not in taken]
        for found in workload.objects:
            if (other := makers.setdefault((found.kind, found.key), workload)) is not workload:
                raise InputError(f"{workload.place}: makes the {found.kind} {found.key}, as does {other.place}")
    return len(workloads) - len(wanted)


def expansion_notes(workloads: Iterable[Workload]) -> Iterator[str]:
    """The workloads' notes. Each is given once, with the first workload that it is about."""
    places: defaultdict[str, list[str]] = defaultdict(list)
    for workload in workloads:
        if workload.expanded and (note := workload.note()):
            places[note].append(workload.place)
    for note, (first, *others) in places.items():
        yield f"{first} {note}" + (f"; the same goes for {counted(len(others), 'other workload')}" if others else "")


def _without_parts(workloads: Sequence[Workload]) -> Iterator[Workload]:
    """The workloads that no other made. An export may have an operator's workload and also those made from it."""
    named: defaultdict[tuple[str, str], list[Workload]] = defaultdict(list)
    for workload in workloads:
        named[workload.namespace, workload.name].append(workload)
    for workload in workloads:
        with _errors_of(workload):
            labels = workload.metadata.map("labels")
            names = (controller_of(workload.metadata).text("name"), *map(labels.text, NAME_LABELS))
            wholes = (whole for name in names for whole in named.get((workload.namespace, name), ()))
            is_part = any(whole.stands_for(workload) for whole in wholes)
        if not is_part:
            yield workload


def _check_size(workloads: Sequence[Workload]) -> None:
    """Refuse workloads that are too large before any is expanded, so that the refusal is quick."""
    objects = size = 0
    for workload in workloads:
        with _errors_of(workload):
            for template, number in workload.replicas():
                objects += number
                size += number * _written_size(template.raw, workload.spec.raw.get("volumes"))
            if objects > MAX_EXPANDED:
                raise InputError(f"the workloads expand to more than the limit of {MAX_EXPANDED:,} pods and claims")
            if size > MAX_FILE_BYTES:
                raise InputError(f"the expanded pods would be over the limit of {MAX_FILE_BYTES // 2**20} MiB")


def _written_size(*parts: object) -> int:
    try:
        return len(json.dumps(parts))
    except RecursionError:
        raise InputError("a template is nested too deeply") from None


@contextmanager
def _errors_of(workload: Workload) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{workload.place}: {error}") from None
