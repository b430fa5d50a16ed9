"""The events of the changes stream: everything that can affect a decision."""

from collections.abc import Mapping
from typing import Any

from tephra_events.model.objects import AnyObject
from tephra_events.model.record import Count, Name, Record


class SourcedChange(Record, frozen=True, kw_only=True, tag=True, tag_field="type"):
    """The base of all changes. A change with an older `epoch` of its source, or an old `seq`, is dropped."""

    source: Name
    epoch: Count | None = None
    seq: Count | None = None


class Put(SourcedChange, frozen=True, kw_only=True):
    """Creates an object, or replaces the whole of it."""

    object: AnyObject


class Delete(SourcedChange, frozen=True, kw_only=True):
    """Deletes an object. If `uid` is given, an object with the same name and another UID is not deleted."""

    kind: Name
    key: Name
    uid: str = ""


class Configure(SourcedChange, frozen=True, kw_only=True):
    """Sets the scheduler configuration, which has the same structure as the configuration file."""

    config: Mapping[str, Any]


class Refused(SourcedChange, frozen=True, kw_only=True):
    """The Bind or Evict with this id could not be carried out."""

    log_id: str
    session: Count
    index: Count
    message: str = ""
    blameless: bool = False
    """It was abandoned only because another decision of its gang or preemption failed, so the pod does not back off."""


class Withdrawn(SourcedChange, frozen=True, kw_only=True):
    """Cancels every Bind and Evict that is not yet settled. No pod backs off."""

    observing: bool = False
    """Later decisions will not be carried out either, until a Withdrawn without this flag. Only reports read it."""


class SyncStarted(SourcedChange, frozen=True, kw_only=True):
    """The source is about to put all its objects of these kinds. Scheduling is paused until the sync ends."""

    kinds: tuple[str, ...]


class SyncCompleted(SourcedChange, frozen=True):
    """Ends a sync and a lost watch. The source's objects of the synced kinds that it did not put again are deleted."""


class BatchStarted(SourcedChange, frozen=True):
    """The source's next changes belong together. Scheduling is paused until the batch ends."""


class BatchCompleted(SourcedChange, frozen=True):
    """Ends the source's batch."""


class WatchLost(SourcedChange, frozen=True):
    """The source cannot see its cluster. Scheduling is paused until the watch is restored."""


class WatchRestored(SourcedChange, frozen=True):
    """The source can see its cluster again."""


class Abandoned(SourcedChange, frozen=True, kw_only=True):
    """The leader stopped waiting for a source's sync, batch or watch. No object is deleted."""

    silent_source: Name


class SyncRequested(SourcedChange, frozen=True, kw_only=True):
    """The leader does not trust what these sources have sent. Scheduling is paused until each has synced again."""

    asked: tuple[Name, ...] = ()
    cause: str = ""


class EntrySkipped(SourcedChange, frozen=True, kw_only=True):
    """Records that `tephra skip` removed an entry of a newer format version from the stream. It has no other effect."""

    entry_id: str
    version: Count


Change = (
    Put
    | Delete
    | Configure
    | Refused
    | Withdrawn
    | SyncStarted
    | SyncCompleted
    | BatchStarted
    | BatchCompleted
    | WatchLost
    | WatchRestored
    | Abandoned
    | SyncRequested
    | EntrySkipped
)
