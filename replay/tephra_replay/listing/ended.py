"""Finding the last state of a workload whose PodGroup and pods have all been deleted."""

from tephra_daemon.engine import Engine
from tephra_events.model.decisions import JobStatus
from tephra_events.model.times import format_time
from tephra_replay.explain.record import Record
from tephra_replay.listing.query import Query
from tephra_replay.seeker import HistorySeeker
from tephra_replay.subjects import Subject
from tephra_replay.workloads import resolved


def engine_with_ended_job(seeker: HistorySeeker, engine: Engine, query: Query) -> Engine | None:
    """The state after the last status of the one workload that the query names, which `engine` does not have."""
    if not (query.names_one and "jobs" in query.targets):
        return None
    [name], last = query.targets["jobs"], engine.position.session
    asked = Subject.parse("job", f"{query.namespace}/{name}" if query.namespace and "/" not in name else name)
    subject = resolved(asked, seeker, engine.cluster, last)
    if subject == asked or subject.exists_in(engine.cluster):
        return None
    statuses = [d for d in Record(seeker, subject, last, None, None).decisions if isinstance(d, JobStatus)]
    if not statuses:
        return None
    status = statuses[-1]
    when = f"session {status.session}, {format_time(status.time_us)}"
    seeker.notes.append(f"{asked.key} has ended, and its pods are gone; this is its last status, from {when}")
    return seeker.engine_after(status.session)
