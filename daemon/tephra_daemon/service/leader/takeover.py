"""What a new leader settles before it decides: whether Redis may have lost entries, and whether this is an upgrade."""

from typing import NamedTuple

import msgspec

from tephra_daemon.engine import ENGINE_VERSION, Engine
from tephra_daemon.release import this_release
from tephra_daemon.service.log.recovery import Loss
from tephra_daemon.service.log.server import ServerInfo
from tephra_events.redis_log.streams import Log

LOST = "Redis has lost acknowledged sessions"
CHANGES_LOST = "Redis has lost changes"
RESTORED = "the log was restored from an archive"
UNRECORDED = "the last leader's record is missing"
NO_SESSION = "the last leader ended before the first session, so changes may have been lost unnoticed"
MOVED = "Redis has restarted or failed over"
UNFINISHED = "the first leader has found a sync or batch whose end may be lost"
UPGRADED = "Tephra was upgraded"


class LeaderRecord(msgspec.Struct, frozen=True, kw_only=True):
    """The record that each leader leaves in Redis for the next."""

    log_id: str = ""
    """The leader's log id, which may be newer than the last session's.

    If it is empty, the next leader opens a new log.
    """
    server: str = ""
    holder: str = ""
    release: str = ""
    file: str = ""
    """A digest of the leader's --config."""
    stopped: bool = False
    """Whether the leader was stopped in good order."""
    sync_cause: str = ""
    """Why the next leader must ask for a sync, after the log was repaired or restored."""


class TakeoverPlan(NamedTuple):
    """What a new leader must do before its first session."""

    cause: str | None
    """Why the sources must sync, if they must."""
    log_id: str | None
    """None if decision ids that were given out might be given out again, so that a new log id is needed."""
    upgraded: bool


def last_record(log: Log) -> LeaderRecord | None:
    stored = log.connection.call("GET", log.key("term"))
    try:
        return msgspec.json.decode(stored, type=LeaderRecord) if stored else None
    except msgspec.DecodeError:
        return None


def next_record(last: LeaderRecord | None, log_id: str, server: ServerInfo, holder: str) -> LeaderRecord:
    """The new leader's record. It keeps the last digest until that leader has dealt with its own --config."""
    file = last.file if last else ""
    return LeaderRecord(log_id=log_id, server=server.run_id, holder=holder, release=this_release().name, file=file)


def cause_in_backlog(last: LeaderRecord | None, engine: Engine) -> str | None:
    """A further cause for a sync, which shows only once the backlog is applied."""
    sources = engine.sources
    return UNFINISHED if last is None and any(source in sources.positions for source in sources.holds) else None


def plan_takeover(
    log: Log, server: ServerInfo, loss: Loss | None, own_holder: str, *, replicated: bool
) -> TakeoverPlan:
    """`own_holder` is the lease token with which this daemon last led, if it led until its Redis server ended."""
    record, closed = last_record(log), log.closing()
    moved = record is not None and record.server != server.run_id
    same_release = record is not None and record.release == this_release().name
    upgraded = closed is not None and (closed.engine != ENGINE_VERSION or not same_release)
    log_id = record.log_id if record else closed.log_id if closed else None
    lost = loss is not None and (closed is None or log_id == loss.position.log_id)  # else another has dealt with it
    if record and moved:
        # A leader that has died since may have seen sessions acknowledged which no daemon here knows of.
        restarted_whole = not server.promoted and (server.syncs_every_write or record.stopped)
        log_id = log_id if replicated or restarted_whole or record.holder == own_holder else None
    moved = moved or (record is None and server.promoted)  # all that the first leader wrote may be lost
    causes = (
        (LOST, lost),
        (record.sync_cause, bool(record.sync_cause)) if record else (UNRECORDED, closed is not None),
        (MOVED, moved),
        (UPGRADED, upgraded),
        (NO_SESSION, record is not None and not (closed or record.stopped)),
    )
    cause = next((cause for cause, applies in causes if applies), None)
    return TakeoverPlan(cause, None if lost else log_id, upgraded)
