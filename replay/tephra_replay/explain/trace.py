"""A recorded session run again, with notes of every turn, and a way back to any step of it."""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

from tephra_daemon.cache.model import Job
from tephra_daemon.engine import Engine
from tephra_daemon.scheduler.session import Session
from tephra_events.decisions import Decision, SessionClosed
from tephra_replay.tape import stamp_of


class Turn(NamedTuple):
    """One attempt for one job. `steps` are its places in the session's undo log."""

    job: Job
    action: str
    steps: range
    decisions: list[Decision]


class _NotingSession(Session):
    def __init__(self, *parts: Any) -> None:
        super().__init__(*parts)
        self.turns: list[Turn] = []

    def guarded(self, job: Job, action: str, attempt: Callable[[], bool]) -> bool:
        mark, count = self.staging.mark(), len(self.recorder.decisions)
        outcome = super().guarded(job, action, attempt)
        self.turns.append(Turn(job, action, range(mark, self.staging.mark()), self.recorder.decisions[count:]))
        return outcome


class Trace:
    """The engine has folded the session's changes. It is left with the session undone once `rewind(0)` is called."""

    def __init__(self, engine: Engine, closed: SessionClosed, aloud: Job | None = None) -> None:
        """The log gives a reason's numbers only when it changes. With that of `aloud` forgotten, they come afresh."""
        if aloud:
            remembered = aloud.reason, aloud.discards
            aloud.reason, aloud.discards = None, {}
        draft = engine.decide(stamp_of(closed), _NotingSession)
        if aloud:
            aloud.reason, aloud.discards = remembered
        self.session, self.decisions = draft.session, draft.decisions
        self.turns = cast(_NotingSession, draft.session).turns

    def rewind(self, step: int) -> None:
        """To the state just before that step. There is no way forward again."""
        self.session.staging.rollback(step)
        self.session.placer.forget_peers()
