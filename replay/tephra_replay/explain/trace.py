"""A recorded session run again, with notes of every turn, and a way back to any step of it."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, cast

from tephra_daemon.cache.model import Job, NodeState, Status, SubJob, Task
from tephra_daemon.engine import Engine
from tephra_daemon.scheduler.placement.placer import Placer
from tephra_daemon.scheduler.session.session import EVICTING_ACTIONS, Session
from tephra_daemon.scheduler.staging import Staging
from tephra_daemon.scheduler.topology.domains import Region
from tephra_daemon.scheduler.victims.filter import VictimFilter
from tephra_daemon.scheduler.victims.pool import VictimPool
from tephra_daemon.scheduler.victims.pools import VictimPools
from tephra_events.model.decisions import Decision, SessionClosed
from tephra_replay.seeker import stamp_of


class Turn(NamedTuple):
    """One attempt for one job. `steps` are its places in the session's undo log."""

    job: Job
    action: str
    steps: range
    decisions: list[Decision]
    jury: VictimFilter | None
    """That of the last claim for which it sought victims."""


class _NotingPools:
    def __init__(self, pools: VictimPools) -> None:
        self._pools = pools
        self.jury: VictimFilter | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._pools, name)

    def for_claim(self, jury: VictimFilter, now_us: int) -> tuple[VictimPool, Counter[str]]:
        self.jury = jury
        return self._pools.for_claim(jury, now_us)


class _NotingStaging(Staging):
    def __init__(self, placer: Placer) -> None:
        super().__init__(placer.cluster)
        self._placer = placer
        self.regions: dict[int, Mapping[SubJob, Region]] = {}

    def move(self, task: Task, status: Status, node: NodeState | None = None) -> None:
        self.regions[self.mark()] = self._placer._regions
        super().move(task, status, node)


class _NotingSession(Session):
    def __init__(self, *parts: Any) -> None:
        super().__init__(*parts)
        self.turns: list[Turn] = []
        self.staging = _NotingStaging(self.placer)
        self._noted = _NotingPools(self.pools)
        self.pools = cast(VictimPools, self._noted)

    def guarded(self, job: Job, action: str, attempt: Callable[[], bool]) -> bool:
        mark, count, self._noted.jury = self.staging.mark(), len(self.recorder.decisions), None
        outcome = super().guarded(job, action, attempt)
        steps = range(mark, self.staging.mark())
        self.turns.append(Turn(job, action, steps, self.recorder.decisions[count:], self._noted.jury))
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
        self.regions = cast(_NotingStaging, draft.session.staging).regions
        """The network domains to which each step was confined."""

    def rewind(self, step: int, turn: Turn | None = None) -> None:
        """To the state just before that step, as a turn saw it. There is no way forward again."""
        session = self.session
        session.keeps.face(None)
        session.staging.rollback(step)
        session.placer.forget_peers()
        if turn:
            session.keeps.face(turn.job, may_borrow=turn.action not in EVICTING_ACTIONS)
