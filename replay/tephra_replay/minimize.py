"""Shrinking a state to the few objects that still lead to one decision, by delta debugging."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, cast

from msgspec import Struct

from tephra_daemon.offline import OfflineRun
from tephra_daemon.scheduler.config.parser import HELM_DEFAULT
from tephra_daemon.service.config_file.read import configuration_in
from tephra_events.encoding.codec import decode_decision
from tephra_events.errors import InputError
from tephra_events.manifests.files import object_in_file
from tephra_events.model.changes import Configure, Put
from tephra_events.model.decisions import Decision, PodDecision
from tephra_events.model.devices import of_kind
from tephra_events.model.objects import AnyObject, Node, Numatopology, Pod, PodGroup, ResourceSlice
from tephra_replay.delegation import ask, note_missing
from tephra_replay.explain.record import Record
from tephra_replay.other_plugins import note_other_plugins, other_plugins
from tephra_replay.seeker import HistorySeeker, Span
from tephra_replay.state_manifests import current_objects, read_back
from tephra_replay.subjects import AboutJob, Subject

_MOST_SESSIONS = 3
_SOURCE = "file"
_COMPARED_FIELDS = (
    *("job", "pod", "node", "action", "reason", "phase"),
    *("for_job", "cause", "rule", "whole_gang", "destination"),
)

_Unit = list[AnyObject]


class Reduction(NamedTuple):
    """The objects and configuration that are enough to reproduce a decision."""

    decision: AboutJob
    config: Mapping[str, Any]
    objects: list[AnyObject]
    objects_before: int
    runs: int
    minimal: bool
    """Whether leaving out any one object is known to lose the decision."""


class _TheirReduction(Struct):
    """What `minimize -o json` prints. The first item is the ConfigMap."""

    items: list[dict[str, Any]]
    objects_before: int
    runs: int
    minimal: bool

    def reduction(self, decision: AboutJob) -> Reduction:
        config = cast(Mapping[str, Any], configuration_in([self.items[0]]))
        objects = list(filter(None, map(object_in_file, self.items[1:])))
        return Reduction(decision, config, objects, self.objects_before, self.runs, self.minimal)


class _OutOfRunsError(Exception):
    pass


def by_id(seeker: HistorySeeker, number: int, index: int) -> AboutJob:
    entries = next(seeker.sessions(Span(number, number))).decisions
    decision = decode_decision(entries[index]) if index < len(entries) else None
    if not isinstance(decision, AboutJob):
        has = f"its decisions are 0 to {len(entries) - 2}" if len(entries) > 1 else "it decided nothing"
        raise InputError(f"--decision: session {number} has no decision {index}; {has}")
    return decision


def last_about(seeker: HistorySeeker, subject: Subject, number: int, kind: str | None) -> AboutJob:
    job, task = subject.job_and_task(seeker.engine_after(number).cluster)
    candidates = partial(_candidates, subject, kind)
    found = candidates(Record(seeker, subject, number, job, task, enough=candidates).decisions)
    if not found:
        raise InputError(f"there is no {kind or 'decision'} about {subject.kind} {subject.key} up to session {number}")
    return found[-1]


def _candidates(subject: Subject, kind: str | None, known: Sequence[AboutJob]) -> list[AboutJob]:
    """For a pod, only the decisions that name it count, unless there are none or another type is asked for."""
    own = [d for d in known if not isinstance(d, PodDecision) or getattr(d, subject.kind) == subject.key]
    if kind:
        return [decision for decision in own if type(decision).__name__ == kind]
    return [decision for decision in own if subject.kind == "pod" and isinstance(decision, PodDecision)] or own


def minimize(seeker: HistorySeeker, decision: AboutJob, most_runs: int) -> Reduction:
    maker, span = seeker.maker(decision.session), Span(decision.session, decision.session)
    words = "minimize", f"--decision={decision.session}:{decision.index}", f"--max-runs={most_runs}"
    if theirs := ask(seeker, maker, span, words, _TheirReduction):
        seeker.notes.append(f"{maker} made that decision, so run the result with its `tephra schedule`")
        return theirs.reduction(decision)
    if not maker.has_this_engine:
        note_missing(seeker, maker, f"session {decision.session}", "this release's engine is tried in its place")
    engine, recorded = seeker.engine_before(decision.session)
    others = other_plugins(engine, recorded.closed)
    if missing := next((other for other in others if other.is_missing), None):
        raise InputError(f"that decision cannot be reproduced: {missing}; {missing.advice}")
    note_other_plugins(seeker, others, "this version is tried in its place")
    objects = list(filter(None, map(read_back, current_objects(engine))))  # what the reader of the result will get
    shrinker = _Shrinker(seeker, decision, engine.config or HELM_DEFAULT, objects, most_runs)
    if not (shrinker.reproduces(objects) or shrinker.reproduces_on_other_devices()):
        raise InputError(
            f"the objects alone do not lead to that {type(decision).__name__}: either it depends on state that only "
            "the log has, such as a pipelined pod or a backoff, or another engine version made it; "
            f"`tephra replay export --since {decision.session} --until {decision.session}` keeps that state"
        )
    minimal = False
    with suppress(_OutOfRunsError):
        shrinker.shrink()
        minimal = True
    return Reduction(decision, shrinker.config, shrinker.kept, len(objects), shrinker.runs, minimal)


@dataclass
class _Shrinker:
    """The search for objects to leave out. `kept` always leads to the decision."""

    _seeker: HistorySeeker
    _decision: AboutJob
    config: Mapping[str, Any]
    kept: list[AnyObject]
    _most_runs: int
    runs: int = 0
    _fields: tuple[str, ...] = (*_COMPARED_FIELDS, "devices")

    def shrink(self) -> None:
        """A node goes with its pods and devices, and a group with its own, since neither can often go alone."""
        size = None
        while size != len(self.kept):
            size = len(self.kept)
            for key in (_by_node, _by_job, id):
                self._drop_units(key)

    def reproduces_on_other_devices(self) -> bool:
        """A manifest cannot name the devices of a pipelined pod. From here on, devices are not compared."""
        self._fields = _COMPARED_FIELDS
        devices = getattr(self._decision, "devices", ())
        if found := bool(devices) and self.reproduces(self.kept):
            what = "devices" if of_kind(devices, "dra") else "GPUs"
            self._seeker.notes.append(f"the objects alone lead to the same node, but to other {what}")
        return found

    def reproduces(self, objects: Sequence[AnyObject]) -> bool:
        """As `tephra schedule` would run them."""
        self.runs += 1
        self._seeker.show_progress(lambda: f"minimizing: {len(self.kept):,} objects left after {self.runs:,} runs")
        run, now_us, wanted = OfflineRun(), self._decision.time_us, self._compared(self._decision)
        run.fold(
            [Configure(source=_SOURCE, config=self.config), *(Put(source=_SOURCE, object=o) for o in objects)], now_us
        )
        for _ in range(_MOST_SESSIONS):
            if any(self._compared(decision) == wanted for decision in run.run_session(now_us).decisions):
                return True
            if not run.engine.position.progressed:
                break
        return False

    def _compared(self, decision: Decision) -> tuple[object, ...]:
        """Not its numbers, which shrink with the cluster."""
        return type(decision), *(getattr(decision, field, None) for field in self._fields)

    def _drop_units(self, key: Callable[[AnyObject], object]) -> None:
        units: dict[object, _Unit] = {}
        for found in self.kept:
            if (name := key(found)) is not None:
                units.setdefault(name, []).append(found)
        waiting = [[unit for unit in units.values() if not any(map(self._is_named, unit))]]
        while waiting:
            chunk = waiting.pop()
            if chunk and not self._can_do_without(chunk) and len(chunk) > 1:
                waiting += chunk[: len(chunk) // 2], chunk[len(chunk) // 2 :]

    def _can_do_without(self, chunk: list[_Unit]) -> bool:
        if self.runs >= self._most_runs:
            raise _OutOfRunsError
        gone = {id(found) for unit in chunk for found in unit}
        rest = [found for found in self.kept if id(found) not in gone]
        if enough := self.reproduces(rest):
            self.kept = rest
        return enough

    def _is_named(self, found: AnyObject) -> bool:
        """Those would only cost runs."""
        fields = {"Pod": ("pod",), "PodGroup": ("job", "for_job"), "Node": ("node",)}.get(found.kind, ())
        return any(getattr(self._decision, field, None) == found.key for field in fields)


def _by_node(found: AnyObject) -> str | None:
    if isinstance(found, Node | Numatopology):
        return found.name
    if isinstance(found, ResourceSlice) and found.access:
        return found.access.node or None
    return found.node or None if isinstance(found, Pod) else None


def _by_job(found: AnyObject) -> str | None:
    if isinstance(found, Pod):
        return f"{found.namespace}/{found.group}" if found.group else None
    return found.key if isinstance(found, PodGroup) else None
