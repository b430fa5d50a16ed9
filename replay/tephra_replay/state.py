"""The cluster after some session, and the difference between two such states."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

from msgspec import Struct

from tephra_daemon.engine import Engine
from tephra_events.model.objects import AnyObject
from tephra_events.model.reasons import Reason
from tephra_replay import views
from tephra_replay.formatting import differences, summary
from tephra_replay.queue_figures import queues_after
from tephra_replay.seeker import HistorySeeker, Span
from tephra_replay.views import JobView, NodeView, PodView, QueueView

_MISSING = "it does not exist, but other objects refer to it"
_VIEWED = {"Node": "nodes", "Queue": "queues", "PodGroup": "jobs", "Pod": "pods"}
_SHOWN_BY_VIEW = {
    "Node": ("allocatable", "cordoned", "ready"),
    "Queue": ("weight", "capability", "guarantee", "state"),
    "PodGroup": ("min_member", "queue", "phase"),
    "Pod": ("requests", "node:", "phase", "terminating", "devices"),
}


class State(Struct, frozen=True):
    """The answer of `replay state`: the cluster after one session."""

    session: int
    time_us: int
    config: Mapping[str, Any] | None
    nodes: list[NodeView]
    queues: list[QueueView]
    jobs: list[JobView]
    pods: list[PodView]


class ObjectDiff(Struct, frozen=True):
    kind: str
    name: str
    change: Literal["added", "removed", "changed"]
    fields: list[str]
    """For people. `before` and `after` are for programs."""
    before: Struct | None
    after: Struct | None


class SessionTime(Struct, frozen=True):
    session: int
    time_us: int


class Diff(Struct, frozen=True):
    """The answer of `replay diff`: what differs between the states after two sessions."""

    since: SessionTime
    until: SessionTime
    config: list[str]
    """The sections that differ."""
    objects: list[ObjectDiff]
    decisions: dict[str, int]
    """How many of each type lie between."""


def state_of(seeker: HistorySeeker, engine: Engine) -> State:
    cluster, queues = engine.cluster, queues_after(seeker, engine)
    return State(
        session=engine.position.session,
        time_us=engine.position.time_us,
        config=engine.config,
        nodes=[views.node_view(cluster.nodes[name], cluster.settings.sharing) for name in sorted(cluster.nodes)],
        queues=[queue for queue in queues.values() if views.is_worth_listing(engine, queue)],
        jobs=[views.job_view(cluster.jobs[key]) for key in sorted(cluster.jobs)],
        pods=[views.pod_view(cluster.tasks[key]) for key in sorted(cluster.tasks)],
    )


def diff(seeker: HistorySeeker, since: int, until: int) -> Diff:
    """Between the states after two sessions, of which either may be the earlier."""
    (old, old_objects), (new, new_objects) = (_with_objects(seeker, number) for number in (since, until))
    between = seeker.play(Span(min(since, until) + 1, max(since, until)), "counting")
    made = Counter(entry.type.decode(errors="replace") for session in between for entry in session.decisions[:-1])
    old_config, new_config = old.config or {}, new.config or {}
    kinds = dict.fromkeys([*_VIEWED, *sorted({*old_objects, *new_objects})])
    return Diff(
        since=SessionTime(old.session, old.time_us),
        until=SessionTime(new.session, new.time_us),
        config=[key for key in sorted({*old_config, *new_config}) if old_config.get(key) != new_config.get(key)],
        objects=[
            changed
            for kind in kinds
            for changed in _changed(kind, _views(old, kind), _views(new, kind), old_objects, new_objects)
        ],
        decisions=dict(sorted(made.items())),
    )


_Objects = dict[str, dict[str, AnyObject]]


def _with_objects(seeker: HistorySeeker, number: int) -> tuple[State, _Objects]:
    engine = seeker.engine_after(number)
    objects: _Objects = {}
    for stored in engine.store:
        objects.setdefault(stored.object.kind, {})[stored.object.key] = stored.object
    return state_of(seeker, engine), objects


def _views(state: State, kind: str) -> dict[str, Struct]:
    listed: Sequence[Any] = getattr(state, _VIEWED[kind]) if kind in _VIEWED else ()
    return {view.name: view for view in listed}


def _is_missing(view: object) -> bool:
    return getattr(view, "state", None) == "Missing" or getattr(view, "reason", None) == Reason.GROUP_MISSING


def _changed(
    kind: str, old_views: Mapping[str, Struct], new_views: Mapping[str, Struct], old: _Objects, new: _Objects
) -> Iterator[ObjectDiff]:
    old_objects, new_objects = old.get(kind, {}), new.get(kind, {})
    for name in sorted({*old_views, *new_views, *old_objects, *new_objects}):
        was, now = old_objects.get(name), new_objects.get(name)
        before, after = old_views.get(name, was), new_views.get(name, now)
        if before is None or after is None:
            given = now or was
            remark = summary(given) if given else _MISSING * _is_missing(after or before)
            yield ObjectDiff(kind, name, "added" if after else "removed", [remark] if remark else [], before, after)
            continue
        fields = [*differences(before, after)]
        if was and now and kind in _VIEWED:
            more = (text for text in differences(was, now) if not text.startswith(_SHOWN_BY_VIEW[kind]))
            fields = list(dict.fromkeys((*fields, *more)))
        if was and now and was.uid != now.uid:
            fields = ["recreated", *(text for text in fields if not text.startswith(("uid:", "created_us:")))]
        if fields:
            yield ObjectDiff(kind, name, "changed", fields, before, after)
