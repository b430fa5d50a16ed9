"""Finding the last state of a workload whose PodGroup and pods have all been deleted."""

from tephra_daemon.engine import Engine
from tephra_events.model.decisions import JobStatus
from tephra_events.model.reasons import Reason
from tephra_replay.explain.record import Record
from tephra_replay.formatting import session_at
from tephra_replay.listing.item import Item
from tephra_replay.listing.items import items_of
from tephra_replay.seeker import HistorySeeker
from tephra_replay.subjects import Subject
from tephra_replay.workloads import resolved


def ended_job(seeker: HistorySeeker, engine: Engine, now_us: int, name: str) -> Item | None:
    """As it was before its deletion began, if `name` is that of a workload whose job `engine` no longer has."""
    asked, last = Subject.parse("job", name), engine.position.session
    subject = resolved(asked, seeker, engine.cluster, last)
    if subject == asked or subject.exists_in(engine.cluster):
        return None
    statuses = [d for d in Record(seeker, subject, last, None, None).decisions if isinstance(d, JobStatus)]
    if not statuses:
        return None
    status = next((status for status in reversed(statuses) if not _is_going(status)), statuses[-1])
    when = session_at(status.session, status.time_us)
    seeker.notes.append(f"{asked.key} has ended, and its PodGroup and pods are gone; it is shown as it was in {when}")
    items = items_of(seeker, seeker.engine_after(status.session), "jobs", now_us)
    return next((item._replace(workload=asked.key) for item in items if item.key == subject.key), None)


def _is_going(status: JobStatus) -> bool:
    """A job passes through these as its objects are deleted one by one."""
    lacks_objects = status.reason in (Reason.GROUP_MISSING, Reason.NOT_ENOUGH_PODS)
    return lacks_objects or (status.reason is None and status.phase in ("Pending", "Inqueue", "Unknown"))
