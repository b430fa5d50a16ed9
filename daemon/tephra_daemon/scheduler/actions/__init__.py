"""The actions, by their names in the configuration.

A job's *turn* is one attempt in allocate or backfill, after which jobs and queues are ordered again. A *short gang*
runs below its minimum because a decision was refused or a node was lost.
"""

from collections.abc import Callable
from functools import partial

from tephra_daemon.scheduler.actions.allocate import allocate
from tephra_daemon.scheduler.actions.backfill import backfill
from tephra_daemon.scheduler.actions.enqueue import enqueue
from tephra_daemon.scheduler.actions.preempt import evict_for_starving
from tephra_daemon.scheduler.actions.shuffle import shuffle
from tephra_daemon.scheduler.session.session import EVICTING_ACTIONS, Session

ACTIONS: dict[str, Callable[[Session], None]] = {
    **{action.__name__: action for action in (enqueue, allocate, backfill, shuffle)},
    **{name: partial(evict_for_starving, action=name, reclaims=name.endswith("reclaim")) for name in EVICTING_ACTIONS},
}
"""`reserve` is not here: it acts before all of these, wherever it is listed."""
