"""What `defragment` means for a job: when it is tried, why nothing moves for it, and what is held for moved pods."""

from collections.abc import Sequence

from msgspec import Struct

from tephra_daemon.cache.features.moves import is_replaced_by
from tephra_daemon.cache.model import Job
from tephra_daemon.scheduler.actions.defragment.choice import defragment_clock
from tephra_daemon.scheduler.session.session import DEFRAGMENT, Session
from tephra_events.model.checkpoint import Move
from tephra_events.model.reasons import Reason
from tephra_replay.explain.waiting import Situation, Why

_FOR_LACK_OF_NODES = (Reason.NO_NODE_FITS, Reason.ROOM_KEPT, Reason.SEARCH_BUDGET_SPENT)


class Defragmenting(Struct, frozen=True):
    """Where a job that lacks nodes stands with `defragment`."""

    due_us: int
    """From when pods may be moved for it."""
    lacking: list[str]
    """The resources of which too little is free in total, so that no move can help."""
    attempt: Why | None
    """What the action ran into in that session."""


def defragmenting(
    session: Session, job: Job, why: Why, attempts: Sequence[Why], seen: Situation | None
) -> Defragmenting | None:
    config = session.policy.config
    due_us = defragment_clock(session.cluster, config)(job) if DEFRAGMENT in config.actions else None
    if due_us is None or why.reason not in _FOR_LACK_OF_NODES:
        return None
    room = seen.nodes.room if seen and seen.nodes else {}
    lacking = [name for name, fit in room.items() if fit.minimum_needs > fit.free_on_all_nodes]
    return Defragmenting(due_us, lacking, next((one for one in attempts if one.action == DEFRAGMENT), None))


def moves_in_the_way(session: Session, job: Job, why: Why) -> list[Move]:
    """The destinations of the job that its reason names as the one for which room is kept."""
    moves = (move for move in session.earmarks.moves if move.job == why.details.kept_for)
    return [move for move in moves if not any(is_replaced_by(move, task) for task in job.pending)]
