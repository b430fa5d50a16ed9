"""Comparing the victims of the two schedulers.

The other scheduler does not say for whom it evicts. Its victims are taken to be for the first job that was waiting
then, and that it goes on to bind to one of their nodes.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

from msgspec import Struct

from tephra_daemon.cache.model import BOUND, Task
from tephra_daemon.engine import Engine
from tephra_events.model.decisions import Bind, Decision, Evict, JobStatus, Reserve
from tephra_events.model.objects import Pod
from tephra_events.model.reasons import Reason
from tephra_events.model.times import MINUTE_US
from tephra_replay.trial.starts import HeldBack
from tephra_replay.trial.states import JobIdentity, catches_up, task_of

LONGEST_START_US = 10 * MINUTE_US
"""A job that is bound later than this after an eviction is not what it was for."""


class Preemption(Struct):
    """The other scheduler's victims at one moment, and Tephra's in the same state."""

    time_us: int
    other: list[str]
    tephra: list[str]


class StartByEviction(Struct):
    """Jobs that the other scheduler started by evicting, and what Tephra would have done when it began to."""

    time_us: int
    jobs: list[str]
    other: list[str]
    lost_to_other: int
    """Its victims, and the pods that restart with them."""
    tephra: list[str]
    not_started_by_tephra: list[str]
    avoided: int
    added: int


class ProposedEviction(Struct):
    """Pods that Tephra would have evicted for a job, and the other scheduler left alone."""

    for_job: str | None
    time_us: int
    pods: list[str]


@dataclass(eq=False)
class _Moment:
    """A Preemption, with what Tephra would have done for each job that waited."""

    preemption: Preemption
    victims_for: dict[JobIdentity, list[str]]
    """The jobs that Tephra would have placed."""
    waits: dict[JobIdentity, JobStatus]
    """Those that it would not."""
    lost: set[str] = field(default_factory=set)
    """The other's victims, and the pods that restart with them."""
    started: dict[JobIdentity, None] = field(default_factory=dict)


class Evictions:
    """The other scheduler's victims and the jobs that they made way for, and the victims that Tephra proposed."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._moments: list[_Moment] = []
        self._open: _Moment | None = None
        """Victims that arrive between two sessions are taken for one choice."""
        self._freed: dict[str, dict[_Moment, None]] = {}
        """By node, until a job is bound there."""
        self._first_for: dict[JobIdentity, _Moment] = {}
        self._proposed: dict[JobIdentity, list[Evict]] = {}
        self._accounted_for: set[str] = set()

    @property
    def preemptions(self) -> list[Preemption]:
        return [moment.preemption for moment in self._moments]

    def note_pod(self, pod: Pod, time_us: int) -> HeldBack | None:
        """Call it before the change is applied. It says if this binds a job for which Tephra would not have evicted."""
        task = task_of(self._engine.cluster, pod)
        if not (task and task.job):
            return None
        if pod.preempted and not task.pod.preempted:
            self._note_victim(task, time_us)
        elif pod.node and not task.pod.node:
            identity = task.job.key, task.job.uid
            self._note_bind(identity, pod.node, time_us)
            if (first := self._first_for.get(identity)) and (wait := first.waits.get(identity)):
                return HeldBack(task.job.key, time_us, wait.reason or "", wait.message)
        return None

    def note_session(self, decisions: list[Decision]) -> None:
        """An eviction is proposed again after every withdrawal. Its latest form counts."""
        self._open = None
        proposed: dict[JobIdentity, list[Evict]] = {}
        for evict in decisions:
            if isinstance(evict, Evict):
                proposed.setdefault((evict.for_job or "", evict.for_job_uid or evict.job_uid), []).append(evict)
        self._proposed |= proposed

    def only_by_tephra(self) -> list[ProposedEviction]:
        left = ([e for e in evicts if e.pod_uid not in self._accounted_for] for evicts in self._proposed.values())
        return [ProposedEviction(own[0].for_job, own[0].time_us, sorted(e.pod for e in own)) for own in left if own]

    def without_start(self) -> int:
        """How many of the other's victims were followed by no job that was waiting."""
        return sum(len(moment.preemption.other) for moment in self._moments if not moment.started)

    def starts(self) -> list[StartByEviction]:
        return [self._compared(moments) for moments in _sharing_jobs(self._moments)]

    def _note_victim(self, task: Task, time_us: int) -> None:
        self._accounted_for.add(task.pod.uid)
        if catches_up(self._engine):
            return
        if self._open is None:
            self._open = self._moment(time_us)
            self._moments.append(self._open)
        self._open.preemption.other.append(task.key)
        going = task.job.tasks if task.job and task.pod.essential else ()
        for lost in (task, *(other for other in going if other.status is BOUND)):
            self._open.lost.add(lost.key)
            self._freed.setdefault(lost.pod.node, {})[self._open] = None

    def _moment(self, time_us: int) -> _Moment:
        decisions = self._engine.preview(time_us)
        placed = [(d.job, d.job_uid) for d in decisions if isinstance(d, Bind | Reserve)]
        statuses = {(d.job, d.job_uid): d for d in decisions if isinstance(d, JobStatus) and d.reason}
        placed += [identity for identity, status in statuses.items() if status.reason == Reason.RESERVED]
        victims_for: dict[JobIdentity, list[str]] = {identity: [] for identity in placed}
        own = [d for d in decisions if isinstance(d, Evict)]
        for evict in own:
            victims_for.get((evict.for_job or "", evict.for_job_uid or ""), []).append(evict.pod)
        self._accounted_for.update(evict.pod_uid for evict in own)
        waits = {identity: status for identity, status in statuses.items() if identity not in victims_for}
        return _Moment(Preemption(time_us, [], sorted(evict.pod for evict in own)), victims_for, waits)

    def _note_bind(self, job: JobIdentity, node: str, time_us: int) -> None:
        for moment in list(self._freed.get(node, ())):
            if time_us > moment.preemption.time_us + LONGEST_START_US:
                del self._freed[node][moment]
            elif job in moment.victims_for or job in moment.waits:
                del self._freed[node][moment]
                moment.started[job] = None
                first = self._first_for.setdefault(job, moment)
                self._first_for[job] = min(first, moment, key=lambda one: one.preemption.time_us)

    def _compared(self, moments: list[_Moment]) -> StartByEviction:
        """Each figure is the cautious one: a pod that restarts with a victim was lost, but not evicted."""
        jobs = sorted({job for moment in moments for job in moment.started})
        other = [pod for moment in moments for pod in moment.preemption.other]
        unstarted = [job[0] for job in jobs if job in self._first_for[job].waits]
        own = sorted({pod for job in jobs for pod in self._first_for[job].victims_for.get(job, ())})
        lost = max(len(other), len(set().union(*(moment.lost for moment in moments))))
        return StartByEviction(
            time_us=moments[0].preemption.time_us,
            jobs=[key for key, _ in jobs],
            other=other,
            lost_to_other=lost,
            tephra=own,
            not_started_by_tephra=unstarted,
            avoided=0 if unstarted else max(0, len(other) - len(own)),
            added=max(0, len(own) - lost),
        )


def _sharing_jobs(moments: Iterable[_Moment]) -> list[list[_Moment]]:
    """Groups of moments that made way for the same jobs, since a scheduler may evict for one job in several steps."""
    groups: dict[JobIdentity, list[_Moment]] = {}
    for moment in moments:
        earlier = {other: None for job in moment.started for other in groups.get(job, ())}
        joined = sorted((*earlier, moment), key=lambda one: one.preemption.time_us)
        groups |= {job: joined for one in joined for job in one.started}
    return sorted({id(group): group for group in groups.values()}.values(), key=lambda g: g[0].preemption.time_us)
