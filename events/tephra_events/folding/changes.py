"""Applying the changes that put and delete objects, and the syncs and batches around them."""

from typing import Protocol

from tephra_events.folding.sources import Sources, Sync
from tephra_events.model import changes
from tephra_events.model.objects import AnyObject


class ObjectStore(Protocol):
    """The logged objects by kind and key, each with the source that last put it."""

    def put(self, given: AnyObject, source: str, change_number: int, time_us: int) -> None: ...

    def delete(self, kind: str, key: str, uid: str = "") -> None: ...

    def keys_from(self, source: str, kind: str) -> list[str]: ...


def fold_objects(store: ObjectStore, sources: Sources, change: changes.Change, number: int, time_us: int) -> None:
    """Apply an admitted change other than Configure. The caller applies what it says about decisions."""
    hold = sources.holds.get(change.source)
    if hold and (hold.sync or not hold.sync_requested):  # a source that owes a sync times out even if it sends
        hold.hear(time_us)
    if isinstance(change, changes.Put):  # most are, and this is much quicker than a `case`
        given = change.object
        # Objects that arrive together are equally old, however long the sending took.
        store.put(given, change.source, number, hold.since_us if hold else time_us)
        if hold and hold.sync:
            hold.sync.seen.add((given.kind, given.key))
        return
    match change:
        case changes.Delete():
            # A name alone is in the default namespace, if its kind has namespaces.
            for key in (change.key, f"default/{change.key}"):
                store.delete(change.kind, key, change.uid)
        case changes.Refused() | changes.Withdrawn() | changes.EntrySkipped():
            pass
        case changes.Abandoned():
            sources.holds.pop(change.silent_source, None)
        case changes.SyncRequested():
            sources.request_sync(change.asked, time_us)
        case _:
            _apply_marker(store, sources, change, time_us)


def _apply_marker(store: ObjectStore, sources: Sources, change: changes.Change, time_us: int) -> None:
    hold = sources.hold(change.source, time_us)
    match change:
        case changes.SyncStarted():
            hold.sync = Sync(change.kinds, hold.sync_requested)
            hold.hear(time_us)
        case changes.SyncCompleted():
            if hold.sync:
                _delete_unseen(store, change.source, hold.sync)
                hold.sync_requested &= not hold.sync.answers_request
            hold.sync, hold.watch_lost = None, False
        case changes.BatchStarted() | changes.BatchCompleted():
            hold.batch = isinstance(change, changes.BatchStarted)
        case changes.WatchLost() | changes.WatchRestored():
            hold.watch_lost = isinstance(change, changes.WatchLost)
    sources.drop_if_closed(change.source)


def _delete_unseen(store: ObjectStore, source: str, sync: Sync) -> None:
    for kind in sync.kinds:
        for key in store.keys_from(source, kind):
            if (kind, key) not in sync.seen:
                store.delete(kind, key)
