"""A recorded session run again, with a record of every attempt, and a way back to any step of it."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tephra_daemon.cache.model import Job, SubJob
from tephra_daemon.engine import Engine
from tephra_daemon.scheduler.session.observer import Observer, SessionOptions
from tephra_daemon.scheduler.session.session import DEFRAGMENT, EVICTING_ACTIONS
from tephra_daemon.scheduler.topology.domains import Region
from tephra_daemon.scheduler.victims.filter import VictimFilter
from tephra_events.model.decisions import Decision, PodDecision, SessionClosed
from tephra_replay.seeker import stamp_of


class Attempt(NamedTuple):
    """One attempt for one job. `steps` are its places in the session's undo log."""

    job: Job
    action: str
    steps: range
    decisions: list[Decision]
    victim_filter: VictimFilter | None
    """That of its last search for victims."""


def move_of(decision: PodDecision) -> tuple[object, ...]:
    """What a decision does to its pod."""
    return type(decision), decision.pod, decision.node, getattr(decision, "devices", ())


class Trace(Observer):
    """A recorded session, run again and observed. The engine has applied its changes, and `rewind(0)` undoes it."""

    def __init__(self, engine: Engine, closed: SessionClosed, subject: Job | None = None) -> None:
        """The subject's reasons are given with their numbers, even if they have not changed."""
        self.engine, self.closed = engine, closed
        self.attempts: list[Attempt] = []
        self.regions: dict[int, Mapping[SubJob, Region]] = {}
        """The network domains to which each step was confined."""
        self._victim_filter: VictimFilter | None = None
        jobs = [subject] if subject else []
        options = SessionOptions(self, repeat_reasons=jobs, repeat_discards=jobs)
        draft = engine.decide(stamp_of(closed), options)
        self.session, self.decisions = draft.session, draft.decisions

    def repeats(self, recorded: Iterable[Decision], job: Job | None = None) -> bool:
        """Whether it has moved the same pods to the same nodes and GPUs as the log says: all pods, or one job's."""
        ours, theirs = (
            [move_of(d) for d in made if isinstance(d, PodDecision) and (not job or d.job == job.key)]
            for made in (self.decisions, recorded)
        )
        return ours == theirs

    def task_moving(self, step: int, regions: Mapping[SubJob, Region]) -> None:
        self.regions[step] = regions

    def victims_sought(self, victim_filter: VictimFilter) -> None:
        self._victim_filter = victim_filter

    def session_restarted(self) -> None:
        self.attempts.clear()

    def attempt_ended(self, job: Job, action: str, steps: range, decisions: list[Decision]) -> None:
        self.attempts.append(Attempt(job, action, steps, decisions, self._victim_filter))
        self._victim_filter = None

    def rewind(self, step: int, attempt: Attempt | None = None) -> None:
        """To the state just before that step, as the attempt saw it. There is no way forward again."""
        session = self.session
        session.earmarks.apply_for(None)
        session.staging.rollback(step)
        session.placer.drop_fits()
        if attempt:
            session.earmarks.apply_for(attempt.job, may_borrow=attempt.action not in (*EVICTING_ACTIONS, DEFRAGMENT))
