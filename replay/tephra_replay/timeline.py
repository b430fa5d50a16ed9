"""What each change did to the objects, and which changes led to a decision."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from tephra_daemon.cache.model import ON_NODE_NOW, Job, Task
from tephra_daemon.engine import Engine
from tephra_events.encoding.codec import Entry, readable_change
from tephra_events.model.changes import Change, Configure, Delete, Put, Refused, SyncCompleted, Withdrawn
from tephra_events.model.decisions import Bind, Evict, JobDecision, PodDecision, Reserve
from tephra_events.model.describe import cards_text
from tephra_events.model.devices import cards_among, of_kind
from tephra_events.model.dra import device_id
from tephra_events.model.objects import AnyObject, Pod, ResourceClaim, ResourceSlice
from tephra_replay.formatting import change_text, clock, differences, duration, summary

_MOST_ALIKE = 8


class _ObjectState(NamedTuple):
    """An object, with its job, queue, node and unsettled decisions."""

    object: AnyObject
    job: str = ""
    queue: str = ""
    node: str = ""
    occupies_node: bool = False
    bind: Bind | None = None
    eviction: Evict | None = None


class TimelineEvent(NamedTuple):
    """What one change did to one object."""

    time_us: int
    type: str
    kind: str
    key: str
    job: str = ""
    queue: str = ""
    node: str = ""
    frees_capacity: bool = False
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
    """Apply a change, and say what it did. A repeat does nothing, and the end of a sync may delete much."""
    if (change := readable_change(entry)) is None:
        engine.fold(entry)
        return []
    if isinstance(change, Refused | Withdrawn):
        return _fold_refusal(engine, entry, change)
    config, before = engine.config, [(name, _state_of(engine, *name)) for name in _affected_keys(engine, change)]
    engine.fold(entry)
    if isinstance(change, Configure) and engine.config != config:
        text = change_text(change).removeprefix("Configure: ")
        return [TimelineEvent(entry.time_us, "Configured", "", "", remark=text)]
    remark = "its source no longer listed it in a sync" if isinstance(change, SyncCompleted) else ""
    return [one for name, old in before for one in _compared(entry.time_us, old, _state_of(engine, *name), remark)]


class Causes:
    """An index of one session's changes, which picks those that bear on a decision by what they touch."""

    def __init__(self, session: int, events: Sequence[TimelineEvent]) -> None:
        self.session, self._events = session, events

    def of(self, decision: JobDecision) -> list[TimelineEvent]:
        """Beside the changes to the decision's own job."""
        found = [*self._get("", ""), *self._get("Queue", decision.queue)]
        if isinstance(decision, PodDecision):
            found += self._get("Node", decision.node)
        if isinstance(decision, Bind | Reserve):
            found += self._of_devices(decision)
        if isinstance(decision, Evict) and decision.for_job:
            found += self._get("PodGroup", decision.for_job) or self._get("joined", decision.for_job)
        if isinstance(decision, Bind | Reserve) and not self._get("joined", decision.job):
            found += self._get("left node", decision.node)
            return found or self._get("left queue", decision.queue) or self._get("left", "")
        return found

    def _of_devices(self, decision: Bind | Reserve) -> list[TimelineEvent]:
        keys = [("ConfigMap", "")] * bool(cards_among(decision.devices))
        keys += [("Numatopology", decision.node)] * bool(decision.numa)
        for device in of_kind(decision.devices, "dra"):
            keys += [("DeviceClass", device.device_class), ("offered", device.device)]
        return list({id(event): event for key in keys for event in self._get(*key)}.values())

    def _get(self, kind: str, key: str) -> list[TimelineEvent]:
        return self._index.get((kind, key), [])[:_MOST_ALIKE]

    @cached_property
    def _index(self) -> dict[tuple[str, str], list[TimelineEvent]]:
        index: defaultdict[tuple[str, str], list[TimelineEvent]] = defaultdict(list)
        for event in self._events:
            if event.frees_capacity:
                for key in (("left node", event.node), ("left queue", event.queue), ("left", "")):
                    index[key].append(event)
            elif event.kind == "ConfigMap":
                index[event.kind, ""].append(event)
            elif event.kind in ("ResourceSlice", "ResourceClaim"):
                for device in _devices_offered(event):
                    index["offered", device].append(event)
            elif event.kind != "Pod":
                index[event.kind, event.key].append(event)
            elif event.type == "Created":
                index["joined", event.job].append(event)
        return index


def _devices_offered(event: TimelineEvent) -> list[str]:
    """Those that a slice lists, or that a claim has let go of."""
    old, new = event.old, event.new
    if isinstance(new, ResourceSlice):
        return [device_id(new.driver, new.pool, device.name) for device in new.devices]
    if isinstance(old, ResourceClaim) and old.allocation and not (isinstance(new, ResourceClaim) and new.allocation):
        return [one.device for one in old.allocation.devices]
    return []


def _affected_keys(engine: Engine, change: Change) -> list[tuple[str, str]]:
    match change:
        case Put(object=given):
            return [(given.kind, given.key)]
        case Delete():
            return [(change.kind, change.key), (change.kind, f"default/{change.key}")]
        case SyncCompleted():
            return [(s.object.kind, s.object.key) for s in engine.store if s.source == change.source]
    return []


def _state_of(engine: Engine, kind: str, key: str) -> _ObjectState | None:
    found = engine.store.get(kind, key)
    if found is None:
        return None
    if kind == "Pod":
        return _of_task(engine.cluster.tasks[key])
    if kind == "PodGroup":
        return _ObjectState(found, key, _queue_of(engine.cluster.jobs.get(key)))
    return _ObjectState(found, queue=key if kind == "Queue" else "", node=key if kind == "Node" else "")


def _of_task(task: Task) -> _ObjectState:
    job, node = task.job.key if task.job else "", task.node.name if task.node else task.pod.node
    return _ObjectState(
        task.pod, job, _queue_of(task.job), node, bool(ON_NODE_NOW[task.status]), task.bind, task.eviction
    )


def _queue_of(job: Job | None) -> str:
    return job.queue.name if job and job.queue else ""


def _compared(time_us: int, old: _ObjectState | None, new: _ObjectState | None, remark: str) -> Iterator[TimelineEvent]:
    if old and new and old.object.uid == new.object.uid:
        if old.object != new.object:
            settles = old.bind if old.bind and not new.bind else _terminated(old, new)
            freed = old.occupies_node and not new.occupies_node
            yield TimelineEvent(time_us, "Changed", *_identifiers(new), freed, settles, old.object, new.object)
        return
    if old:
        remark = "a new object with the same name replaced it" if new else remark
        yield TimelineEvent(
            time_us, "Deleted", *_identifiers(old), old.occupies_node, old.eviction, old.object, remark=remark
        )
    if new:
        yield TimelineEvent(time_us, "Created", *_identifiers(new), new=new.object)


def _terminated(old: _ObjectState, new: _ObjectState) -> Evict | None:
    before, after = (isinstance(s.object, Pod) and s.object.terminating for s in (old, new))
    return old.eviction if after and not before else None


def _identifiers(state: _ObjectState) -> tuple[str, str, str, str, str]:
    return state.object.kind, state.object.key, state.job, state.queue, state.node


def _fold_refusal(engine: Engine, entry: Entry, change: Refused | Withdrawn) -> list[TimelineEvent]:
    unsettled = engine.cluster.unsettled
    named = [(change.log_id, change.session, change.index)] if isinstance(change, Refused) else sorted(unsettled)
    before = {decision_id: _of_task(unsettled[decision_id]) for decision_id in named if decision_id in unsettled}
    engine.fold(entry)
    remark = change.message or "no message" if isinstance(change, Refused) else "the decision will not be carried out"
    found = []
    for decision_id, old in before.items():
        if decision_id not in unsettled:
            bound = old.bind is not None and old.bind.id == decision_id
            settles = old.bind if bound else old.eviction
            found.append(
                TimelineEvent(entry.time_us, type(change).__name__, *_identifiers(old), bound, settles, remark=remark)
            )
    return found


def _pod_change(old: AnyObject, new: AnyObject) -> str:
    """The usual steps of a pod's life read better as words than as fields."""
    if not (isinstance(old, Pod) and isinstance(new, Pod)):
        return ""
    usual = {"node": f"bound to {new.node}", "phase": new.phase, "terminating": "terminating" * new.terminating}
    usual["devices"] = f"with {cards_text(new.devices)}" if new.devices and not old.devices else ""
    usual["started_us"] = f"started at {clock(new.started_us, new.started_us)}" if new.started_us else ""
    return ", ".join(usual.get(text.partition(":")[0]) or text for text in differences(old, new))
