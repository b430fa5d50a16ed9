"""More quota."""

from collections.abc import Callable, Iterator, Mapping
from difflib import get_close_matches
from functools import partial

from msgspec.structs import replace

from tephra_daemon.cache.jobs import ImpliedGroup
from tephra_daemon.cache.model import Job
from tephra_daemon.scheduler.session.queue_shares import queue_shares
from tephra_daemon.scheduler.session.session import Session
from tephra_events.model.dra import CLASS_PREFIX
from tephra_events.model.objects import Queue, ResourceQuota
from tephra_events.model.quantity import CPU, MEMORY, format_amounts
from tephra_events.model.reasons import Details, Reason
from tephra_events.model.record import MAX_INTEGER
from tephra_replay.explain.adjustments.adjustment import QUOTA, Adjustment, Step, once

_MOST_WEIGHT = 2**16


def quota(session: Session, job: Job, unit: Mapping[str, int], needed: int) -> Iterator[Adjustment]:
    queue = job.queue
    if queue is None:
        return
    if (spec := queue.spec) is None:
        known = sorted(name for name, other in session.cluster.queues.items() if other.spec)
        meant = next(iter(get_close_matches(queue.name, known, n=1)), None)
        if meant and job.group and not isinstance(job.group, ImpliedGroup):
            yield once(QUOTA, f"correct its queue's name to {meant}", replace(job.group, queue=meant))
        unless = f", unless you meant {meant}" if meant else ""
        yield once(QUOTA, f"create queue {queue.name}{unless}", Queue(name=queue.name))
        return
    if spec.state != "Open":
        yield once(QUOTA, f"open queue {queue.name}", replace(spec, state="Open"))
    plugins = {entry.plugin.name for entry in session.policy.entries}
    # Whoever waits ahead of the job takes the first of any new quota.
    most = 2 * (needed + sum(max(len(other.pending), other.min_member) for other in queue.jobs if other.reason))
    line = _with_ancestors(session, spec)
    if any(name in member.capability for member, _ in line for name in unit):
        yield _raising(partial(_raised, line, "capability"), unit, most, needed)
    if "capacity" in plugins:
        yield _raising(partial(_raised, line, "deserved"), unit, most, needed)
    if "proportion" in plugins and spec.weight < _MOST_WEIGHT:
        text = f"raise spec.weight of queue {queue.name} from {spec.weight} to "
        yield Adjustment(
            QUOTA, lambda n: Step(f"{text}{spec.weight + n}", [replace(spec, weight=spec.weight + n)]), _MOST_WEIGHT
        )


def _raising(
    raised: Callable[[Mapping[str, int], int], Step], unit: Mapping[str, int], most: int, needed: int
) -> Adjustment:
    """Under `firstAvailable`, more of just one device class may be enough."""
    classes = [name for name in unit if name.startswith(CLASS_PREFIX)]
    rest = {name: amount for name, amount in unit.items() if name not in classes}
    parts = [rest | {name: unit[name]} for name in classes] if len(classes) > 1 else []
    narrower = [Adjustment(QUOTA, partial(raised, part), most, needed) for part in parts]
    return Adjustment(QUOTA, partial(raised, unit), most, needed, narrower=narrower)


def _with_ancestors(session: Session, spec: Queue) -> list[tuple[Queue, Mapping[str, int]]]:
    """The queue and its ancestors, each with its allocation. Where queues are flat, only the queue itself."""
    queues, allocated = session.cluster.queues, {one.queue: one.allocated for one in queue_shares(session)}
    line = {spec.name: spec}
    if any(entry.flags["enableHierarchy"] for entry in session.policy.entries):
        while spec.parent not in line and spec.parent in queues and (parent := queues[spec.parent].spec):
            line[parent.name] = spec = parent
    return [(member, allocated[name]) for name, member in line.items()]


def _raised(line: list[tuple[Queue, Mapping[str, int]]], field: str, unit: Mapping[str, int], pods: int) -> Step:
    """Raise it to each queue's allocation plus `pods` pods. A device that `deserved` leaves out counts as 0."""
    texts, changed = [], []
    for spec, allocated in line:
        old = getattr(spec, field)
        names = [name for name in unit if name in old]
        if field == "deserved" and spec is line[0][0]:
            names = [name for name in unit if name in old or name not in (CPU, MEMORY)] or list(unit)
        wanted = {name: min(allocated.get(name, 0) + pods * unit[name], MAX_INTEGER) for name in names}
        if new := {name: amount for name, amount in wanted.items() if amount > old.get(name, 0)}:
            was = format_amounts({name: old.get(name, 0) for name in new})
            texts.append(f"of queue {spec.name} from {was} to {format_amounts(new)}")
            changed.append(replace(spec, **{field: {**old, **new}}))
    return Step(f"raise spec.{field} {', and '.join(texts)}", changed)


def resource_quota(session: Session, reason: str, details: Details) -> Iterator[Adjustment]:
    quota = session.cluster.objects(ResourceQuota).get(details.subject) if reason == Reason.RESOURCE_QUOTA else None
    if quota:
        hard = {name: min(details.used[name] + amount, MAX_INTEGER) for name, amount in details.needed.items()}
        text = f"raise the ResourceQuota {quota.key} from {format_amounts(details.limit)} to {format_amounts(hard)}"
        yield once(QUOTA, text, replace(quota, hard={**quota.hard, **hard}))
