"""A cluster's status, for people."""

from collections import Counter
from collections.abc import Iterator, Sequence

from tephra_cli.output import Rows, Table, print_parts
from tephra_cli.screen import BAD, GOOD, WAITING, Screen, Section
from tephra_daemon.scheduler.session.queue_shares import QueueShare
from tephra_daemon.service.log.health import ConsumerLag
from tephra_daemon.service.log.status import Status
from tephra_events.model.describe import briefly
from tephra_events.model.quantity import MEMORY, PODS, format_quantity
from tephra_events.model.times import age, format_time
from tephra_events.plugins.versions import what_to_install
from tephra_events.text import counted
from tephra_replay.formatting import amount_text, is_or_are, main_resource

_MOST_AHEAD_S = 10
_MORE = "Use --all to see every consumer, resource and waiting job, with full reasons."


def print_status(status: Status, *, show_all: bool) -> None:
    """With `show_all` no line is wrapped, so that each job has one."""
    tone, *verdict = _verdict(status)
    sections = [section for section in _sections(status, show_all) if section.parts]
    if show_all:
        print_parts([*verdict, *(part for section in sections for part in ("", *section.parts))])
    else:
        Screen().show(verdict, tone, sections, _MORE)


def _verdict(status: Status) -> Sequence[str]:
    """The tone, and then the sentences."""
    stopped = f"Cluster {status.cluster} is not being scheduled"
    if status.newer_entries and not status.leader:
        first, *others = status.newer_entries
        cause = f"{stopped}: entry {first.id} has format version {first.version}, which this release cannot read."
        return (
            BAD,
            cause,
            f"Upgrade Tephra, or stop its producer and run `tephra skip {'--all' if others else first.id}`.",
        )
    if not status.leader:
        return BAD, f"{stopped}: no daemon holds the lease.", "Start `tephra run`, or check its log if it is running."
    if status.held_by:
        sources = ", ".join(status.held_by)
        return (
            BAD,
            f"{stopped}: Tephra is waiting for {sources} to finish sending the cluster's state.",
            "If this lasts, check that source. The daemon stops waiting after its --sync-timeout.",
        )
    for name, version in status.missing_plugins.items():
        advice = f"Where the daemon runs, {what_to_install(name, version)}, and restart it. Its log has the cause."
        return BAD, f"{stopped}: the leader cannot load the plugin {name}.", advice
    if status.paused:
        return BAD, f"{stopped}: it is paused.", "Set pause: false in the configuration to resume."
    dry_run = " as a dry run (the bridge does not act)" if status.bridge_observes else ""
    running = f"Cluster {status.cluster} is being scheduled{dry_run}"
    if not status.waiting:
        return WAITING if status.bridge_observes else GOOD, f"{running}, and no job is waiting."
    count = len(status.waiting)
    line = f"{running}, and {counted(count, 'job')} {is_or_are(count)} waiting."
    return WAITING, line, f"To see why the oldest waits, run `tephra explain --job {status.waiting[0].job}`."


def _sections(status: Status, show_all: bool) -> Iterator[Section]:
    yield Section([Table(list(_headlines(status)), indent="")])
    consumers = sorted(status.consumers, key=lambda one: (not one.trimmed_past, not one.dead, -one.lag_sessions))
    readers = [(r.name, r.kind, _behind(r), str(r.pending), str(r.dead)) for r in consumers]
    is_sound = not any(one.trimmed_past or one.dead for one in consumers)
    yield _section(("CONSUMER", "KIND", "SESSIONS BEHIND", "PENDING", "DEAD"), readers, 4 if is_sound else 1, 2)
    waiting = Counter(job.queue for job in status.waiting)
    queues = [queue for queue in status.queues if queue.queue != "root" or queue.requested]
    if not show_all:
        queues.sort(key=lambda queue: (not queue.borrowed, not waiting[queue.queue], not queue.requested))
    rows = [row for queue in queues for row in _queue_rows(queue, waiting[queue.queue], show_all)]
    yield _section(
        ("QUEUE", "WAITING", "RESOURCE", "ALLOCATED", "DESERVED", "BORROWED"), rows, 2, 4 if waiting else None
    )
    header = "WAITING JOB", "QUEUE", "AGE", "PODS", "REASON"
    jobs = [
        (
            j.job,
            j.queue,
            _age(status, j.created_us),
            str(j.pending_pods),
            f"{j.reason}: {j.message if show_all else briefly(j.reason, j.message, j.details)}",
        )
        for j in status.waiting
    ]
    yield _section(header, jobs, 3, None)


def _queue_rows(queue: QueueShare, waiting: int, show_all: bool) -> Iterator[Sequence[str]]:
    """Only for the resource that says most, unless all are asked for."""
    main = main_resource(queue.borrowed or queue.requested, queue.allocated, queue.deserved)
    others = sorted({*queue.allocated, *queue.deserved} - {main, PODS}) if show_all else []
    for name in (main, *others):
        deserved = amount_text(name, queue.deserved) if name in (*queue.deserved, *queue.borrowed) else "-"
        borrowed = amount_text(name, queue.borrowed) if name in queue.borrowed else "-"
        yield queue.queue, str(waiting), name, amount_text(name, queue.allocated), deserved, borrowed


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
    yield "Lag:", lag if status.lag_changes else "none"
    if newer := status.newer_entries:
        yield "Unreadable:", f"{counted(len(newer), 'change')} of a newer format, from entry {newer[0].id} on"
    if status.ids_ahead_s > _MOST_AHEAD_S:
        yield "Clock:", f"the id of the newest change is {status.ids_ahead_s:,.0f} s ahead of Redis's clock"
    if status.held_by:
        yield "Blocked:", f"an unfinished sync or batch, or a lost watch, of {', '.join(status.held_by)}"
    if status.bridge_observes:
        yield "Bridge:", f"NOT ACTING: {status.bridge_observes}"
    yield from _pause_and_plugins(status)
    if status.waiting:
        reasons = Counter(job.reason for job in status.waiting).most_common()
        yield "Waiting:", ", ".join(f"{count} {reason}" for reason, count in reasons)
    for setting, advice in status.unsafe_settings.items():
        yield "UNSAFE:", f"Redis's {setting}: {advice}"


def _pause_and_plugins(status: Status) -> Iterator[tuple[str, str]]:
    if status.missing_plugins:
        yield "Paused:", f"the leader cannot load {', '.join(status.missing_plugins)}"
    elif status.paused:
        yield "Paused:", "the configuration has pause: true"
    for name, version in status.plugins_missing_here.items():
        if name not in status.missing_plugins:
            yield "Plugin:", f"to see the full reasons on this machine, {what_to_install(name, version)}"


def _section(header: Sequence[str], rows: Rows, rank: int, most: int | None) -> Section:
    return Section([Table([header, *rows], indent="")] if rows else (), rank, most_rows=most)


def _behind(reader: ConsumerLag) -> str:
    return f"{reader.lag_sessions}, MISSED TRIMMED SESSIONS" if reader.trimmed_past else str(reader.lag_sessions)


def _age(status: Status, since_us: int | None) -> str:
    return "-" if since_us is None else age(since_us, status.now_us)
