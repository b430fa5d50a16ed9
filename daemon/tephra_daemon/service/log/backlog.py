"""The changes that no session has applied yet, and those among them that have a newer format version."""

from collections.abc import Iterator

from msgspec import Struct

from tephra_events.encoding.codec import Entry, is_newer
from tephra_events.model.checkpoint import START_ID
from tephra_events.model.decisions import SessionClosed
from tephra_events.redis_log.streams import Log


class NewerEntry(Struct, frozen=True):
    """A change that this release cannot read."""

    id: str
    version: int

    @classmethod
    def of(cls, entry: Entry) -> "NewerEntry":
        return cls(entry.id, int(entry.v))


def last_applied_change(last_session: SessionClosed | None) -> str:
    """The id of the change after which the backlog begins."""
    return last_session.changes_through if last_session else START_ID


def newer_changes(log: Log, after: str) -> Iterator[Entry]:
    return (entry for entry in log.entries("changes", after) if is_newer(entry.v))
