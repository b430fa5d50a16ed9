"""Folding one change of any type but Configure, which the engine parses first."""

from tephra_daemon.cache.fold.settlement import fold_refusal, fold_withdrawal
from tephra_daemon.cache.fold.sources import Sources, Sync
from tephra_daemon.cache.fold.store import Store
from tephra_events.model import changes


def fold_change(store: Store, sources: Sources, change: changes.Change, number: int, time_us: int) -> None:
    hold = sources.holds.get(change.source)
    if hold and (hold.sync or not hold.sync_requested):  # a source that talks on but never syncs is given up on too
        hold.last_heard_us = time_us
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
        case changes.Refused():
            fold_refusal(store.cluster, change, time_us)
        case changes.Withdrawn():
            fold_withdrawal(store.cluster, observing=change.observing)
        case changes.Abandoned():
            sources.holds.pop(change.silent_source, None)
        case changes.SyncRequested():
            sources.request_sync(change.asked, time_us)
        case _:
            _fold_marker(store, sources, change, time_us)


def _fold_marker(store: Store, sources: Sources, change: changes.Change, time_us: int) -> None:
    hold = sources.hold(change.source, time_us)
    match change:
        case changes.SyncStarted():
            hold.sync, hold.last_heard_us = Sync(change.kinds, hold.sync_requested), time_us
        case changes.SyncCompleted():
            if hold.sync:
                _sweep(store, change.source, hold.sync)
                hold.sync_requested &= not hold.sync.answers_request
            hold.sync, hold.watch_lost = None, False
        case changes.BatchStarted() | changes.BatchCompleted():
            hold.batch = isinstance(change, changes.BatchStarted)
        case changes.WatchLost() | changes.WatchRestored():
            hold.watch_lost = isinstance(change, changes.WatchLost)
    sources.drop_if_closed(change.source)


def _sweep(store: Store, source: str, sync: Sync) -> None:
    for kind in sync.kinds:
        for key in store.keys_from(source, kind):
            if (kind, key) not in sync.seen:
                store.delete(kind, key)
