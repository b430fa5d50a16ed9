"""Restoring an empty Redis from an archive: the final state, and as many of the last sessions as fit the limits."""

from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

from msgspec import Struct

from tephra_daemon.engine import Engine
from tephra_daemon.service.leader import takeover
from tephra_daemon.service.log.lease import leased
from tephra_daemon.service.log.tail import Contents, stand_in_for
from tephra_daemon.service.log.writer import LOG_KEYS, Writer
from tephra_daemon.service.process.runtime import Runtime
from tephra_events.encoding.codec import Entry
from tephra_events.encoding.history import History, RecordedSession
from tephra_events.encoding.stored_checkpoints import pack_checkpoint
from tephra_events.errors import InputError, LogError
from tephra_events.model.checkpoint import Position
from tephra_events.redis_log.client import sortable_id
from tephra_events.redis_log.streams import Log

MOST_ITEMS, MOST_BYTES = 100_000, 64 * 2**20
"""Limits on entries and checkpointed objects together. Redis takes them in one step, during which it answers nobody."""


class Restored(Struct, frozen=True, kw_only=True):
    """The report that `tephra restore` prints."""

    cluster: str
    session: int
    session_time_us: int
    first_session: int
    """The oldest session that is in Redis again. It is after `session` if only the state was restored."""
    objects: int


class _Stretch(NamedTuple):
    """The sessions between two checkpoints, and the state after them."""

    after: int
    sessions: list[RecordedSession]
    end: Position
    checkpoint: bytes
    objects: int


def restore(log: Log, history: History, runtime: Runtime | None = None) -> Restored:
    """Raises InputError if Redis has any key of the cluster's log, and LogError if the archive's end is damaged."""
    _refuse_unless_empty(log)
    stretches = list(_newest_first(history))[::-1]
    if not stretches:
        raise InputError("the archive has no session, so there is nothing to restore")
    contents, last = _contents(stretches), stretches[-1]
    with leased(log, runtime or Runtime(), "so this Redis is in use; stop the daemons first") as lease:
        record = takeover.LeaderRecord(sync_cause=takeover.RESTORED)  # with no log id, the first leader opens a new one
        if not Writer(log, lease).rewrite(contents, record, only_if_empty=True):
            raise _not_empty_error(log, _keys_in_use(log))
    return Restored(
        cluster=log.cluster,
        session=last.end.session,
        session_time_us=last.end.time_us,
        first_session=contents.trimmed + 1,
        objects=last.objects,
    )


def _keys_in_use(log: Log) -> list[str]:
    return [name for name in LOG_KEYS if log.connection.call("EXISTS", log.key(name))]


def _refuse_unless_empty(log: Log) -> None:
    if names := _keys_in_use(log):
        raise _not_empty_error(log, names)


def _not_empty_error(log: Log, names: Sequence[str]) -> InputError:
    return InputError(
        f"the Redis at {log.connection.address} is not empty: cluster {log.cluster} has the keys {', '.join(names)}; "
        f"to replace that log, stop its daemons, bridges and producers, and delete {log.key('*')}"
    )


def _newest_first(history: History) -> Iterator[_Stretch]:
    """The stretches up to the first that is over the limits, or up to a damaged one."""
    items = size = 0
    last: int | None = None
    for start in reversed(history.starts()):
        try:
            stretch = _replayed(history.since(start), None if last is None else last - start.session)
        except LogError:
            if not items:
                raise
            return
        last, entries = start.session, [entry for session in stretch.sessions for part in session for entry in part]
        if entries:
            yield stretch
            items += len(entries) + stretch.objects
            size += len(stretch.checkpoint) + sum(len(entry.data) for entry in entries)
        if items > MOST_ITEMS or size > MOST_BYTES:
            return


def _replayed(history: History, count: int | None) -> _Stretch:
    """The stretch of the first `count` sessions. Each is checked against its hash."""
    engine = Engine(history.checkpoint())
    after, sessions = engine.position.session, list(islice(history.sessions(), count))
    for session in sessions:
        engine.recover(session)
    rest, snapshot = engine.snapshot()
    objects = list(snapshot)
    return _Stretch(after, sessions, engine.position, pack_checkpoint(rest, objects), len(objects))


def _contents(stretches: Sequence[_Stretch]) -> Contents:
    """What to write to Redis. A trimmed stream keeps its last entry, so the oldest stretch gives only those entries."""
    oldest = stretches[0]
    changes = [entry for stretch in stretches for session in stretch.sessions for entry in session.changes]
    decisions = [entry for stretch in stretches for session in stretch.sessions for entry in session.decisions]
    checkpoints = {stretch.end: stretch.checkpoint for stretch in stretches}
    _check_order(changes)
    _check_order(decisions)
    if not oldest.after and len(changes) + len(decisions) <= MOST_ITEMS and _size(changes, decisions) <= MOST_BYTES:
        return Contents(0, checkpoints, changes, decisions)
    trimmed_changes = sum(len(session.changes) for session in oldest.sessions)
    trimmed_decisions = sum(len(session.decisions) for session in oldest.sessions)
    changes = changes[trimmed_changes - 1 :] if trimmed_changes else stand_in_for(oldest.end.last_change) + changes
    return Contents(oldest.end.session, checkpoints, changes, decisions[trimmed_decisions - 1 :])


def _size(*streams: Sequence[Entry]) -> int:
    return sum(len(entry.data) for entries in streams for entry in entries)


def _check_order(entries: Sequence[Entry]) -> None:
    """Redis would refuse an id that is out of order in the middle of the step, and keep what came before it."""
    for before, following in pairwise([(0, 0), *(sortable_id(entry.id) for entry in entries)]):
        if following <= before or max(following) >= 2**64:
            raise InputError(f"the archive cannot be restored: its id {following[0]}-{following[1]} is out of order")
