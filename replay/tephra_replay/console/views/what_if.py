"""What another configuration or a new job would change. It is all done in a fork, and nothing is written."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import msgspec
import yaml
from msgspec import Struct

from tephra_daemon.engine import Engine
from tephra_daemon.scheduler.config.parser import HELM_DEFAULT
from tephra_daemon.service.config_file.read import parse_config_text
from tephra_events.errors import InputError
from tephra_events.manifests.files import parse_manifests
from tephra_events.manifests.reconciling import to_apply
from tephra_events.model.changes import Change, Delete
from tephra_events.model.decisions import Decision, Evict, JobDecision, JobStatus
from tephra_events.model.describe import row_of
from tephra_events.model.objects import AnyObject, NamespacedObject, Pod, PodGroup
from tephra_events.text import counted
from tephra_replay.console.views.base import Scope, View
from tephra_replay.explain.supposing import SOURCE, put, sessions_after
from tephra_replay.views import JobView, job_view
from tephra_replay.whatif import Comparison, what_if

MOST_DECISIONS = 500
_NO_NAMESPACE = "; set metadata.namespace on each object, because an object without one is in `default`"


class Configuration(View, frozen=True):
    """The logged configuration, as YAML."""

    def answer(self, scope: Scope) -> str:
        scope.viewer.require_all("viewing the configuration")
        return yaml.safe_dump(msgspec.to_builtins(scope.engine.config or HELM_DEFAULT), sort_keys=False)


class NewJob(Struct, frozen=True):
    """A job of the manifests after the sessions, and why it would wait if it would."""

    job: JobView
    message: str


class DecisionRow(Struct, frozen=True):
    """A decision, and its detail as `tephra schedule` prints it."""

    decision: Decision
    text: str


class Supposed(Struct, frozen=True):
    """What the next sessions would decide. The counts are of all decisions, by type, and the list is of the first."""

    jobs: list[NewJob]
    counts: dict[str, int]
    decisions: list[DecisionRow]


class WhatIf(View, frozen=True):
    """The next sessions with these manifests applied, under this configuration. Either may be empty."""

    is_heavy = True
    manifests: str = ""
    config: str = ""

    def answer(self, scope: Scope) -> Supposed:
        engine = scope.engine
        if not (self.manifests.strip() or self.config.strip()):
            raise InputError("give manifests, a configuration or both")
        if self.config.strip():
            engine.override_config(_parsed_config(self.config, scope))
        objects, changes = _changes(self.manifests, scope)
        sessions = sessions_after(engine, changes, scope.when.time_us)
        made = [d for decided in sessions for d in decided if isinstance(d, JobDecision) and _concerns(d, scope)]
        made.sort(key=lambda decision: not isinstance(decision, Evict))
        _note_other_schedulers(engine, objects, scope)
        messages = {d.job: d.message for d in made if isinstance(d, JobStatus)}
        return Supposed(
            [NewJob(view, messages.get(view.name, "")) for view in _jobs_of(engine, objects)[:MOST_DECISIONS]],
            dict(Counter(type(decision).__name__ for decision in made)),
            [DecisionRow(decision, (row_of(decision) or ("",))[-1]) for decision in made[:MOST_DECISIONS]],
        )


def _parsed_config(text: str, scope: Scope) -> Mapping[str, Any]:
    scope.viewer.require_all("trying a configuration")
    return parse_config_text(text.encode(), "the configuration").document


def _changes(text: str, scope: Scope) -> tuple[list[AnyObject], list[Change]]:
    manifests, engine = parse_manifests(text.encode(), "the manifests"), scope.engine
    for found in manifests.objects:
        if not isinstance(found, NamespacedObject):
            scope.viewer.require_all(f"trying a {found.kind}")
        else:
            scope.viewer.require(found.namespace, _NO_NAMESPACE)
    for workload in manifests.workloads:
        scope.viewer.require(workload.namespace, _NO_NAMESPACE)
    scope.seeker.notes += manifests.notes
    scope.seeker.notes += [
        f"skipped {counted(n, kind)}: scheduling does not read it" for kind, n in manifests.skipped.items()
    ]
    plan = to_apply(manifests, (stored.object for stored in engine.store), engine.cluster.settings.scheduler_names)
    if replaced := [found for found in plan.puts if engine.store.get(found.kind, found.key)]:
        scope.seeker.notes.append(f"{replaced[0].kind} {replaced[0].key} already exists, so your manifest replaces it")
    deletes = [Delete(source=SOURCE, kind=kind, key=key, uid=uid) for kind, key, uid in plan.deletes]
    return plan.puts, [*deletes, *map(put, plan.puts)]


def _concerns(decision: JobDecision, scope: Scope) -> bool:
    preemptor = decision.for_job if isinstance(decision, Evict) else None
    return any(job and scope.viewer.sees(job) for job in (decision.job, preemptor))


def _jobs_of(engine: Engine, objects: list[AnyObject]) -> list[JobView]:
    cluster = engine.cluster
    tasks = (cluster.tasks.get(found.key) for found in objects if isinstance(found, Pod))
    keys = {found.key for found in objects if isinstance(found, PodGroup)} | {t.job.key for t in tasks if t and t.job}
    return [job_view(cluster.jobs[key]) for key in sorted(keys) if key in cluster.jobs]


def _note_other_schedulers(engine: Engine, objects: list[AnyObject], scope: Scope) -> None:
    tasks = (engine.cluster.tasks.get(found.key) for found in objects if isinstance(found, Pod))
    if count := sum(task is not None and task.job is None for task in tasks):
        names = " or ".join(engine.cluster.settings.scheduler_names)
        scope.seeker.notes.append(f"{counted(count, 'pod')} would not be scheduled, since schedulerName is not {names}")


class WhatIfHistory(View, frozen=True):
    """The recorded sessions, decided again under this configuration."""

    is_heavy = True
    config: str
    since: str = "-1h"

    def answer(self, scope: Scope) -> Comparison:
        config = _parsed_config(self.config, scope)
        found = what_if(scope.seeker, scope.span(self.since), config)
        if len(found.changes) > MOST_DECISIONS:
            scope.seeker.notes.append(f"only the first {MOST_DECISIONS} of {len(found.changes):,} changes are listed")
        return msgspec.structs.replace(found, changes=found.changes[:MOST_DECISIONS])
