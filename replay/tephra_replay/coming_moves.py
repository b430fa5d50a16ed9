"""The moves that `defragment` would make as time alone passes, at moments for which the log has no session."""

from collections.abc import Iterator

from tephra_daemon.engine import Engine
from tephra_daemon.scheduler.actions.defragment.choice import might_move_pods
from tephra_daemon.scheduler.session.recorder import Stamp
from tephra_daemon.scheduler.session.session import DEFRAGMENT
from tephra_events.model.decisions import Evict, Reserve
from tephra_events.model.record import MAX_TIME_US

_MOST_SESSIONS = 32
"""Some timers never run out."""


def coming_moves(engine: Engine, before_us: int = MAX_TIME_US) -> Iterator[list[Evict | Reserve]]:
    """The moves of each session that a timer would start. Each session is undone, but time does not go back."""
    position = engine.position
    time_us = position.time_us
    for count in range(_MOST_SESSIONS if engine.cluster.waiting and not engine.held else 0):
        if (time_us := engine.next_timer_us(time_us) or before_us) >= before_us:
            return
        if not (count or might_move_pods(engine.cluster)):
            return
        draft = engine.decide(Stamp(position.log_id, position.session + 1, time_us))
        draft.undo()
        if moves := [d for d in draft.decisions if isinstance(d, Evict | Reserve) and d.action == DEFRAGMENT]:
            yield moves
