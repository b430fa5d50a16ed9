"""What each change did to the objects, which only the fold can tell, and which changes led to a decision."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from tephra_daemon.cache.model import ON_NODE_NOW, Job, Task
from tephra_daemon.engine import Engine
from tephra_events.encoding.codec import Entry, decode_change
from tephra_events.errors import MalformedEntryError
from tephra_events.model.changes import Change, Configure, Delete, Put, Refused, SyncCompleted, Withdrawn
from tephra_events.model.decisions import Bind, Evict, JobDecision, PodDecision, Reserve
from tephra_events.model.objects import AnyObject, Pod
from tephra_replay.phrases import change_text, differences, duration, summary

_MOST_ALIKE = 8


class Standing(NamedTuple):
    """An object and what it is tied to."""

    object: AnyObject
    job: str = ""
    queue: str = ""
    node: str = ""
    holds_room: bool = False
    bind: Bind | None = None
    eviction: Evict | None = None


class TimelineEvent(NamedTuple):
    time_us: int
    type: str
    kind: str
    key: str
    job: str = ""
    queue: str = ""
    node: str = ""
    frees_room: bool = False
    settles: Bind | Evict | None = None
    """The decision whose outcome it is."""
    old: AnyObject | None = None
    new: AnyObject | None = None
    remark: str = ""

    @property
    def text(self) -> str:
        if self.old and self.new:
            text = _pod_change(self.old, self.new) or "; ".join(differences(self.old, self.new))
        else:
            text = summary(self.new) if self.new else self.remark
        if self.settles is None:
            return text
        after = f"{duration(self.time_us - self.settles.time_us)} after the {type(self.settles).__name__}"
        return f"{text} ({after})" if text else after


def fold(engine: Engine, entry: Entry) -> list[TimelineEvent]:
    """Fold a change, and say what it did. A repeat does nothing, and the end of a sync may delete much."""
    try:
        change = decode_change(entry)
    except MalformedEntryError:
        engine.fold(entry)
        return []
    if isinstance(change, Refused | Withdrawn):
        return _fold_refusal(engine, entry, change)
    config, before = engine.config, [(name, _standing(engine, *name)) for name in _at_stake(engine, change)]
    engine.fold(entry)
    if isinstance(change, Configure) and engine.config != config:
        text = change_text(change).removeprefix("Configure: ")
        return [TimelineEvent(entry.time_us, "Configured", "", "", remark=text)]
    remark = "a sync no longer listed it" if isinstance(change, SyncCompleted) else ""
    return [one for name, old in before for one in _compared(entry.time_us, old, _standing(engine, *name), remark)]


class Causes:
    """The log records which changes a session folded. Those that bear on a decision are picked by what they touch."""

    def __init__(self, session: int, happenings: Sequence[TimelineEvent]) -> None:
        self.session, self._happenings = session, happenings

    def of(self, decision: JobDecision) -> list[TimelineEvent]:
        """Beside the changes to the decision's own job."""
        found = [*self._get("", ""), *self._get("Queue", decision.queue)]
        if isinstance(decision, PodDecision):
            found += self._get("Node", decision.node)
        if isinstance(decision, Evict) and decision.for_job:
            found += self._get("PodGroup", decision.for_job) or self._get("joined", decision.for_job)
        if isinstance(decision, Bind | Reserve) and not self._get("joined", decision.job):
            found += self._get("left node", decision.node)
            return found or self._get("left queue", decision.queue) or self._get("left", "")
        return found

    def _get(self, kind: str, key: str) -> list[TimelineEvent]:
        return self._index.get((kind, key), [])[:_MOST_ALIKE]

    @cached_property
    def _index(self) -> dict[tuple[str, str], list[TimelineEvent]]:
        index: defaultdict[tuple[str, str], list[TimelineEvent]] = defaultdict(list)
        for happening in self._happenings:
            if happening.frees_room:
                for key in (("left node", happening.node), ("left queue", happening.queue), ("left", "")):
                    index[key].append(happening)
            elif happening.kind != "Pod":
                index[happening.kind, happening.key].append(happening)
            elif happening.type == "Created":
                index["joined", happening.job].append(happening)
        return index


def _at_stake(engine: Engine, change: Change) -> list[tuple[str, str]]:
    match change:
        case Put(object=given):
            return [(given.kind, given.key)]
        case Delete():
            return [(change.kind, change.key), (change.kind, f"default/{change.key}")]
        case SyncCompleted():
            return [(s.object.kind, s.object.key) for s in engine.store if s.source == change.source]
    return []


def _standing(engine: Engine, kind: str, key: str) -> Standing | None:
    found = engine.store.get(kind, key)
    if found is None:
        return None
    if kind == "Pod":
        return _of_task(engine.cluster.tasks[key])
    if kind == "PodGroup":
        return Standing(found, key, _queue_of(engine.cluster.jobs.get(key)))
    return Standing(found, queue=key if kind == "Queue" else "", node=key if kind == "Node" else "")


def _of_task(task: Task) -> Standing:
    job, node = task.job.key if task.job else "", task.node.name if task.node else task.pod.node
    return Standing(task.pod, job, _queue_of(task.job), node, bool(ON_NODE_NOW[task.status]), task.bind, task.eviction)


def _queue_of(job: Job | None) -> str:
    return job.queue.name if job and job.queue else ""


def _compared(time_us: int, old: Standing | None, new: Standing | None, remark: str) -> Iterator[TimelineEvent]:
    if old and new and old.object.uid == new.object.uid:
        if old.object != new.object:
            settles = old.bind if old.bind and not new.bind else _terminated(old, new)
            freed = old.holds_room and not new.holds_room
            yield TimelineEvent(time_us, "Changed", *_ties(new), freed, settles, old.object, new.object)
        return
    if old:
        remark = "another of that name took its place" if new else remark
        yield TimelineEvent(time_us, "Deleted", *_ties(old), old.holds_room, old.eviction, old.object, remark=remark)
    if new:
        yield TimelineEvent(time_us, "Created", *_ties(new), new=new.object)


def _terminated(old: Standing, new: Standing) -> Evict | None:
    before, after = (isinstance(s.object, Pod) and s.object.terminating for s in (old, new))
    return old.eviction if after and not before else None


def _ties(standing: Standing) -> tuple[str, str, str, str, str]:
    return standing.object.kind, standing.object.key, standing.job, standing.queue, standing.node


def _fold_refusal(engine: Engine, entry: Entry, change: Refused | Withdrawn) -> list[TimelineEvent]:
    unsettled = engine.cluster.unsettled
    named = [(change.log_id, change.session, change.index)] if isinstance(change, Refused) else sorted(unsettled)
    before = {decision_id: _of_task(unsettled[decision_id]) for decision_id in named if decision_id in unsettled}
    engine.fold(entry)
    remark = change.message or "no message" if isinstance(change, Refused) else "it will not be carried out"
    found = []
    for decision_id, old in before.items():
        if decision_id not in unsettled:
            bound = old.bind is not None and old.bind.id == decision_id
            settles = old.bind if bound else old.eviction
            found.append(
                TimelineEvent(entry.time_us, type(change).__name__, *_ties(old), bound, settles, remark=remark)
            )
    return found


def _pod_change(old: AnyObject, new: AnyObject) -> str:
    """The usual steps of a pod's life read better as words than as fields."""
    if not (isinstance(old, Pod) and isinstance(new, Pod)):
        return ""
    usual = {"node": f"seen on {new.node}", "phase": new.phase, "terminating": "terminating" * new.terminating}
    return ", ".join(usual.get(text.partition(":")[0]) or text for text in differences(old, new))
