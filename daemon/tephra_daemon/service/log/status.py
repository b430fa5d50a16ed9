"""A cluster's present state, worked out from the log alone, so that it needs no daemon."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile

from msgspec import Struct

from tephra_daemon.engine import Engine
from tephra_daemon.scheduler.session.queue_shares import QueueShare, queue_shares
from tephra_daemon.service.log.backlog import NewerEntry
from tephra_daemon.service.log.health import ConsumerLag, read_health
from tephra_daemon.service.log.lease import lease_holder
from tephra_daemon.service.log.recovery import latest_engine
from tephra_daemon.service.log.server import inspect_server
from tephra_events.encoding.codec import is_newer
from tephra_events.model.decisions import JobStatus
from tephra_events.model.reasons import NO_DETAILS, Details
from tephra_events.plugins.versions import MISSING, logged_versions, versions_in
from tephra_events.redis_log.streams import Log

BRIDGE_OBSERVES = "bridge:observes"
"""The key in which a bridge that carries out no decisions says why."""


class WaitingJob(Struct, frozen=True):
    job: str
    queue: str
    phase: str
    pending_pods: int
    created_us: int | None
    reason: str
    message: str
    details: Details


class Status(Struct, frozen=True, kw_only=True):
    """The report that `tephra status` prints."""

    cluster: str
    redis: str
    now_us: int
    leader: str | None
    log_id: str
    session: int
    session_time_us: int
    lag_s: float
    lag_changes: int
    ids_ahead_s: float = 0
    """How far the id of the newest change is ahead of Redis's clock."""
    newer_entries: Sequence[NewerEntry] = ()
    """The waiting changes of a newer format. No daemon of this release gets past the first."""
    held_by: list[str]
    """The sources that pause scheduling with an open sync, an open batch or a lost watch."""
    paused: bool
    missing_plugins: Mapping[str, str] = {}
    """The Python plugins that the leader could not load in the last session, each with its logged version."""
    plugins_missing_here: Mapping[str, str] = {}
    """The plugins that this command cannot load. Without them the waiting jobs have no messages."""
    bridge_observes: str | None
    """Why the bridge carries out no decision, if one says so."""
    first_session: int
    checkpoint_session: int
    memory_bytes: int
    unsafe_settings: Mapping[str, str]
    nodes: int
    pods: int
    consumers: list[ConsumerLag]
    queues: list[QueueShare]
    waiting: list[WaitingJob]


def read_status(log: Log) -> Status:
    engine = latest_engine(log)
    queues, waiting = queue_shares(engine.survey()), _waiting(engine)
    position, nodes, pods = engine.position, engine.cluster.table.size, len(engine.cluster.tasks)
    health = read_health(log)
    missing, missing_here = _missing_at_leader(log, engine), _with_versions(engine, engine.missing_plugins)
    lag_changes, newer_entries = _apply_waiting(log, engine) if health.lag_s else (0, [])
    return Status(
        cluster=log.cluster,
        redis=log.connection.address,
        now_us=log.now_us(),
        leader=lease_holder(log),
        log_id=position.log_id,
        session=position.session,
        session_time_us=position.time_us,
        lag_s=health.lag_s,
        lag_changes=lag_changes,
        ids_ahead_s=health.ids_ahead_s,
        newer_entries=newer_entries,
        held_by=sorted(engine.sources.holds),
        paused=bool(missing or (engine.config and engine.config["tephra"]["pause"])),
        missing_plugins=missing,
        plugins_missing_here=missing_here,
        bridge_observes=bridge_observes(log),
        first_session=health.first_session,
        checkpoint_session=health.checkpoint_session,
        memory_bytes=health.memory_bytes,
        unsafe_settings=inspect_server(log).unsafe_settings,
        nodes=nodes,
        pods=pods,
        consumers=health.readers,
        queues=queues,
        waiting=waiting,
    )


def bridge_observes(log: Log) -> str | None:
    cause: bytes | None = log.connection.call("GET", log.key(BRIDGE_OBSERVES))
    return cause.decode(errors="replace") if cause else None


def _apply_waiting(log: Log, engine: Engine) -> tuple[int, list[NewerEntry]]:
    """Apply the backlog up to the first change of a newer format. Returns its length, and all such changes in it."""
    for session in log.sessions(engine.position):  # those that closed during the reading
        engine.recover(session)
    waiting = list(log.entries("changes", engine.last_change))
    engine.fold_all(takewhile(lambda entry: not is_newer(entry.v), waiting))
    return len(waiting), [NewerEntry.of(entry) for entry in waiting if is_newer(entry.v)]


def _missing_at_leader(log: Log, engine: Engine) -> dict[str, str]:
    """The plugins that the leader lacks, according to the log. What is installed here may differ."""
    closed = log.closing()
    ran = versions_in(closed.plugins if closed else ())
    return _with_versions(engine, (name for name, version in ran.items() if version == MISSING))


def _with_versions(engine: Engine, names: Iterable[str]) -> dict[str, str]:
    versions = logged_versions(engine.config)
    return {name: versions.get(name, "") for name in names}


def _waiting(engine: Engine) -> list[WaitingJob]:
    """The waiting jobs, oldest first."""
    decisions = [] if engine.missing_plugins else engine.preview(0)
    fresh = {(d.job, d.reason): (d.message, d.details) for d in decisions if isinstance(d, JobStatus)}
    found = []
    for job in engine.cluster.waiting:
        if job.reason:
            queue, created_us = job.queue.name if job.queue else "", job.group.created_us if job.group else None
            message, details = fresh.get((job.key, job.reason), ("", NO_DETAILS))
            pending = len(job.pending) + len(job.reserved)
            found.append(WaitingJob(job.key, queue, job.phase, pending, created_us, job.reason, message, details))
    return sorted(found, key=lambda waiting: (waiting.created_us or 0, waiting.job))
