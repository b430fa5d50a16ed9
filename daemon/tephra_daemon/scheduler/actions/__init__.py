"""The actions, by their names in the configuration.

A job's *turn* is one step toward placing it, after which jobs and queues are ordered again. A *borrower* is a job that
would take its queue beyond its share. A *short gang* runs below its minimum because a decision was refused or a pod was
lost. A *regret* is a placement that the next session would undo.
"""

from collections.abc import Callable, Sequence

from tephra_daemon.scheduler.actions.allocate import PLACING_ACTIONS, allocate
from tephra_daemon.scheduler.actions.backfill import backfill
from tephra_daemon.scheduler.actions.defragment.choice import defragment
from tephra_daemon.scheduler.actions.enqueue import enqueue
from tephra_daemon.scheduler.actions.shuffle import shuffle
from tephra_daemon.scheduler.session.session import Session

_OTHERS = {action.__name__: action for action in (enqueue, backfill, shuffle, defragment)}


def steps_of(actions: Sequence[str]) -> list[Callable[[Session], None]]:
    """The actions that place pods are one step, where the first is listed. `reserve` acts before every step."""
    first = next((index for index, action in enumerate(actions) if action in PLACING_ACTIONS), None)
    steps = (allocate if index == first else _OTHERS.get(action) for index, action in enumerate(actions))
    return [step for step in steps if step]
