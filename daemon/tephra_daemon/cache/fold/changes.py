"""Folding one change of any type but Configure, which the engine parses first."""

from tephra_daemon.cache.fold.settlement import fold_refusal, fold_withdrawal
from tephra_daemon.cache.fold.store import Store
from tephra_events.folding.changes import fold_objects
from tephra_events.folding.sources import Sources
from tephra_events.model.changes import Change, Refused, Withdrawn


def fold_change(store: Store, sources: Sources, change: Change, number: int, time_us: int) -> None:
    fold_objects(store, sources, change, number, time_us)
    if type(change) is Refused:
        fold_refusal(store.cluster, change, time_us)
    elif type(change) is Withdrawn:
        fold_withdrawal(store.cluster, observing=change.observing)
