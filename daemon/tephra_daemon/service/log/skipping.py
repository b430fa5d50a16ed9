"""`tephra skip`: removing the changes of a newer format version, which keep sessions from running."""

from collections.abc import Sequence
from itertools import islice

from tephra_daemon.service.log.backlog import NewerEntry, last_applied_change, newer_changes
from tephra_daemon.service.log.lease import leased
from tephra_daemon.service.log.writer import Writer
from tephra_daemon.service.process.runtime import Runtime
from tephra_events.errors import InputError
from tephra_events.model.changes import EntrySkipped
from tephra_events.model.decisions import SessionClosed
from tephra_events.redis_log.client import PAGE_ENTRIES
from tephra_events.redis_log.streams import Log

SOURCE = "skip"


def skip(log: Log, ids: Sequence[str] | None, runtime: Runtime | None = None) -> list[NewerEntry]:
    """Skip these entries, or with None all of a newer format that are in no session. Raises InputError.

    An entry is taken out of the stream, so every reader of every release agrees that no session applied it. The lease
    makes sure that no daemon of a newer release is applying it meanwhile.
    """
    if not _chosen(log, log.closing(), ids):
        return []
    with leased(log, runtime or Runtime(), "which may be able to read the entry; nothing was skipped") as lease:
        writer = Writer(log, lease)
        staged = writer.staged()
        chosen = _chosen(log, staged[1] if staged else log.closing(), ids)
        records = (EntrySkipped(source=SOURCE, entry_id=entry.id, version=entry.version) for entry in chosen)
        while page := list(islice(records, PAGE_ENTRIES)):
            writer.skip(page)
    return chosen


def _chosen(log: Log, last_session: SessionClosed | None, ids: Sequence[str] | None) -> list[NewerEntry]:
    waiting = {entry.id: NewerEntry.of(entry) for entry in newer_changes(log, last_applied_change(last_session))}
    if ids is None:
        return list(waiting.values())
    if unknown := [given for given in ids if given not in waiting]:
        hint = f"the first that waits is {next(iter(waiting))}" if waiting else "no such entry waits"
        raise InputError(f"{unknown[0][:60]} is not an entry of a newer format that waits for a session; {hint}")
    return [waiting[given] for given in dict.fromkeys(ids)]
