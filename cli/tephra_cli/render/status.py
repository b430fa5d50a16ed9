"""A cluster's status, for people."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from tephra_cli.output import Part, Rows, Table
from tephra_daemon.service.log.health import ConsumerLag
from tephra_daemon.service.log.status import Status
from tephra_events.model.quantity import MEMORY, PODS, format_amounts, format_quantity
from tephra_events.model.times import age, format_time
from tephra_events.text import counted
from tephra_replay.formatting import share_text

MOST_WAITING = 20


def status_parts(status: Status, *, show_all: bool) -> Iterator[Part]:
    yield Table(list(_headlines(status)), indent="")
    readers = [(r.name, r.kind, _behind(r), str(r.pending), str(r.dead)) for r in status.consumers]
    yield from _section(("CONSUMER", "KIND", "SESSIONS BEHIND", "PENDING", "DEAD"), readers)
    waiting = Counter(job.queue for job in status.waiting)
    queues = [
        (
            q.queue,
            share_text(q.share, q.deserved, q.borrowed),
            str(waiting[q.queue]),
            _amounts(q.allocated),
            _amounts(q.deserved),
        )
        for q in status.queues
        if q.queue != "root" or q.requested
    ]
    yield from _section(("QUEUE", "SHARE", "WAITING", "ALLOCATED", "DESERVED"), queues)
    shown = status.waiting if show_all else status.waiting[:MOST_WAITING]
    jobs = [(j.job, j.queue, _age(status, j.created_us), str(j.pending_pods), j.reason, j.message) for j in shown]
    yield from _section(("WAITING JOB", "QUEUE", "AGE", "PODS", "REASON", "DETAIL"), jobs)
    if len(shown) < len(status.waiting):
        yield f"and {len(status.waiting) - len(shown)} more; --all lists them"


def _headlines(status: Status) -> Iterator[tuple[str, str]]:
    size = f"{counted(status.nodes, 'node')}, {counted(status.pods, 'pod')}"
    yield "Cluster:", f"{status.cluster} at {status.redis}: {size}"
    yield "Leader:", status.leader or "NONE: no daemon holds the lease, so nothing is scheduled"
    if status.session:
        yield "Session:", f"{status.session} at {format_time(status.session_time_us)}, log id {status.log_id}"
        checkpoint = f"session {status.checkpoint_session}" if status.checkpoint_session else "none yet"
        memory = format_quantity(MEMORY, status.memory_bytes)
        yield "In Redis:", f"{memory}, from session {status.first_session}; latest checkpoint: {checkpoint}"
    else:
        yield "Session:", "none yet"
    lag = f"{counted(status.lag_changes, 'change')}, {status.lag_s:.1f} s"
    yield "Lag:", lag if status.lag_changes else "no change waits"
    if status.held_by:
        yield "Held:", f"sessions wait for a sync, batch or watch of {', '.join(status.held_by)}"
    if status.bridge_observes:
        yield "Bridge:", f"NOT ACTING: {status.bridge_observes}"
    if status.paused:
        yield "Paused:", "the configuration has pause: true"
    if status.waiting:
        reasons = Counter(job.reason for job in status.waiting).most_common()
        yield "Waiting:", ", ".join(f"{count} {reason}" for reason, count in reasons)
    for setting, advice in status.unsafe_settings.items():
        yield "UNSAFE:", f"Redis's {setting}: {advice}"


def _section(header: Sequence[str], rows: Rows) -> Sequence[Part]:
    return ("", Table([header, *rows], indent="")) if rows else ()


def _behind(reader: ConsumerLag) -> str:
    return f"{reader.lag_sessions}, TRIMMED PAST" if reader.trimmed_past else str(reader.lag_sessions)


def _amounts(amounts: Mapping[str, float]) -> str:
    return format_amounts({name: int(amount) for name, amount in amounts.items() if name != PODS})


def _age(status: Status, since_us: int | None) -> str:
    return "-" if since_us is None else age(since_us, status.now_us)
