"""What `defragment` means for a job: when it is tried, why no pod moves for it, and where moved pods will go."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from tephra_daemon.cache.features.moves import is_replaced_by
from tephra_daemon.cache.model import Job
from tephra_daemon.engine import Engine
from tephra_daemon.scheduler.actions.defragment.choice import defragment_clock
from tephra_daemon.scheduler.actions.defragment.movable import JUST_MOVED
from tephra_daemon.scheduler.plugins.min_run_time import MinRunTime
from tephra_daemon.scheduler.session.session import DEFRAGMENT, Session
from tephra_events.model.checkpoint import Move
from tephra_events.model.decisions import Evict
from tephra_events.model.reasons import Reason
from tephra_replay.coming_moves import coming_moves
from tephra_replay.explain.waiting import Situation, Why
from tephra_replay.forks import ForkedCall

_FOR_LACK_OF_NODES = (Reason.NO_NODE_FITS, Reason.ROOM_KEPT, Reason.SEARCH_BUDGET_SPENT)


class Defragmenting(Struct, frozen=True):
    """Where a job that lacks nodes stands with `defragment`."""

    due_us: int
    """From when pods may be moved for it."""
    lacking: list[str]
    """The resources of which too little is free in total, so that no move can help."""
    attempt: Why | None
    """What the action ran into in that session."""
    moves_at_us: int | None = None
    """When pods would be moved for it if only time passed, if a minimum run time or `moveInterval` is in the way."""


def defragmenting(
    session: Session, job: Job, why: Why, attempts: Sequence[Why], seen: Situation | None
) -> Defragmenting | None:
    config = session.policy.config
    due_us = defragment_clock(session.cluster, config)(job) if DEFRAGMENT in config.actions else None
    if due_us is None or why.reason not in _FOR_LACK_OF_NODES:
        return None
    fits = seen.nodes.room if seen and seen.nodes else {}
    lacking = [name for name, fit in fits.items() if fit.minimum_needs > fit.free_on_all_nodes]
    return Defragmenting(due_us, lacking, next((one for one in attempts if one.action == DEFRAGMENT), None))


def with_time_of_moves(state: Defragmenting, engine: Engine, job: Job) -> Defragmenting:
    def first_us() -> int | None:
        moves = (move for session in coming_moves(engine) for move in session)
        return next((move.time_us for move in moves if isinstance(move, Evict) and move.for_job == job.key), None)

    is_delayed = state.attempt and {MinRunTime.name, JUST_MOVED} & state.attempt.details.protected.keys()
    return replace(state, moves_at_us=ForkedCall(first_us).result()) if is_delayed else state


def moves_in_the_way(session: Session, job: Job, why: Why) -> list[Move]:
    """The moves of the job for which, by this job's reason, the capacity is reserved."""
    moves = (move for move in session.earmarks.moves if move.job == why.details.kept_for)
    return [move for move in moves if not any(is_replaced_by(move, task) for task in job.pending)]
