"""Where Tephra would have differed from the scheduler that it watched. It reads only the log."""

from collections import Counter

from msgspec import Struct

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.model import Job, Task
from tephra_daemon.engine import Engine
from tephra_events.encoding.codec import readable_change
from tephra_events.encoding.history import History
from tephra_events.errors import InputError
from tephra_events.model.changes import Put, Withdrawn
from tephra_events.model.decisions import Bind, Decision, Evict, JobStatus
from tephra_events.model.objects import Pod
from tephra_replay.seeker import close_as_recorded


class EarlierStart(Struct):
    """A job that Tephra would have bound at `tephra_us`, and the other scheduler at `other_us` or never."""

    job: str
    tephra_us: int
    other_us: int | None
    pods: int


class HeldBack(Struct):
    """A job that the other scheduler started when Tephra would have left it waiting."""

    job: str
    other_us: int
    reason: str
    message: str


class Preemption(Struct):
    """The other scheduler's victims at one moment, and Tephra's in the same state."""

    time_us: int
    other: list[str]
    tephra: list[str]


class ProposedEviction(Struct):
    """Pods that Tephra would have evicted for a job, and the other scheduler left alone."""

    for_job: str | None
    time_us: int
    pods: list[str]


class Report(Struct):
    """The answer of `bridge report`."""

    from_us: int
    to_us: int
    sessions: int
    started_alike: int
    started_sooner: list[EarlierStart]
    held_back: list[HeldBack]
    evicted_by_other: int
    evictions_avoided: int
    preemptions: list[Preemption]
    evicted_only_by_tephra: list[ProposedEviction]


_Identity = tuple[str, str]


def report(history: History, margin_us: int) -> Report:
    """A job that both would start within `margin_us` of each other counts as started alike."""
    engine = Engine(history.checkpoint())
    starts, evictions = _Starts(engine, margin_us), _Evictions(engine)
    observing, times_us = False, []
    for session in history.sessions():
        for entry in session.changes:
            match readable_change(entry):
                case Withdrawn() as withdrawn:
                    observing = withdrawn.observing
                case Put(object=Pod() as pod) if observing:
                    starts.note_pod(pod, entry.time_us)
                    evictions.note_pod(pod, entry.time_us)
            engine.fold(entry)
        decisions = close_as_recorded(engine, session)
        if observing:
            times_us.append(decisions[-1].time_us)
            starts.note_session(decisions)
            evictions.note_session(decisions)
    if not engine.position.session:
        raise InputError("the log has no sessions: is `tephra run` serving this --cluster?")
    if not times_us:
        raise InputError("the log has no session of a trial: run `tephra bridge` without --act")
    return Report(
        from_us=times_us[0],
        to_us=times_us[-1],
        sessions=len(times_us),
        started_alike=starts.alike,
        started_sooner=sorted([*starts.sooner, *starts.proposed.values()], key=lambda job: (job.tephra_us, job.job)),
        held_back=starts.held_back,
        evicted_by_other=sum(len(p.other) for p in evictions.preemptions),
        evictions_avoided=sum(max(0, len(p.other) - len(p.tephra)) for p in evictions.preemptions),
        preemptions=evictions.preemptions,
        evicted_only_by_tephra=evictions.only_by_tephra(),
    )


class _Starts:
    def __init__(self, engine: Engine, margin_us: int) -> None:
        self._engine, self._margin_us = engine, margin_us
        self.alike = 0
        self.sooner: list[EarlierStart] = []
        self.held_back: list[HeldBack] = []
        self.proposed: dict[_Identity, EarlierStart] = {}
        """Jobs that Tephra has bound, and the other scheduler has not started."""

    def note_pod(self, pod: Pod, time_us: int) -> None:
        """Called before the change is folded, when the state is still the one in which the other scheduler chose."""
        task = _task_of(self._engine.cluster, pod)
        job = task.job if task else None
        if not (pod.node and job) or _has_started(job):
            return
        identity = job.key, job.uid
        if _catches_up(self._engine):
            self.proposed.pop(identity, None)
            return
        if identity not in self.proposed:
            decisions = self._engine.preview(time_us)
            self._note_binds(decisions)
            waits = (d for d in decisions if isinstance(d, JobStatus) and d.job == job.key and d.reason)
            if identity not in self.proposed and (wait := next(waits, None)):
                self.held_back.append(HeldBack(job.key, time_us, wait.reason or "", wait.message))
                return
        proposal = self.proposed.pop(identity, None)
        if proposal and proposal.tephra_us + self._margin_us < time_us:
            proposal.other_us = time_us
            self.sooner.append(proposal)
        else:
            self.alike += 1

    def note_session(self, decisions: list[Decision]) -> None:
        self._note_binds(decisions)
        for identity in [i for i in self.proposed if not _still_waits(self._engine.cluster, i)]:
            proposal = self.proposed.pop(identity)
            if proposal.tephra_us + self._margin_us < decisions[-1].time_us:
                self.sooner.append(proposal)

    def _note_binds(self, decisions: list[Decision]) -> None:
        counts = Counter((d.job, d.job_uid) for d in decisions if isinstance(d, Bind))
        for identity, pods in counts.items():
            if identity not in self.proposed and not _has_started(self._engine.cluster.jobs[identity[0]]):
                self.proposed[identity] = EarlierStart(identity[0], decisions[-1].time_us, None, pods)


class _Evictions:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.preemptions: list[Preemption] = []
        self._open: Preemption | None = None
        """Victims that arrive between two sessions are taken for one choice."""
        self._proposed: dict[_Identity, list[Evict]] = {}
        self._accounted_for: set[str] = set()

    def note_pod(self, pod: Pod, time_us: int) -> None:
        task = _task_of(self._engine.cluster, pod)
        if not (pod.preempted and task and task.job) or task.pod.preempted:
            return
        self._accounted_for.add(task.pod.uid)
        if _catches_up(self._engine):
            return
        if self._open is None:
            own = [d for d in self._engine.preview(time_us) if isinstance(d, Evict)]
            self._accounted_for.update(evict.pod_uid for evict in own)
            self._open = Preemption(time_us, [], sorted(evict.pod for evict in own))
            self.preemptions.append(self._open)
        self._open.other.append(pod.key)

    def note_session(self, decisions: list[Decision]) -> None:
        """An eviction is proposed again after every withdrawal. Its latest form counts."""
        self._open = None
        proposed: dict[_Identity, list[Evict]] = {}
        for evict in decisions:
            if isinstance(evict, Evict):
                proposed.setdefault((evict.for_job or "", evict.for_job_uid or evict.job_uid), []).append(evict)
        self._proposed |= proposed

    def only_by_tephra(self) -> list[ProposedEviction]:
        left = ([e for e in evicts if e.pod_uid not in self._accounted_for] for evicts in self._proposed.values())
        return [ProposedEviction(own[0].for_job, own[0].time_us, sorted(e.pod for e in own)) for own in left if own]


def _task_of(cluster: Cluster, pod: Pod) -> Task | None:
    task = cluster.tasks.get(pod.key)
    return task if task and pod.uid in ("", task.pod.uid) else None


def _catches_up(engine: Engine) -> bool:
    """After a break, changes do not say when or in what order things happened."""
    return any(hold.sync or hold.watch_lost for hold in engine.sources.holds.values())


def _has_started(job: Job) -> bool:
    return any(task.pod.node and not task.pod.terminating and task.pod.phase != "Failed" for task in job.tasks)


def _still_waits(cluster: Cluster, identity: _Identity) -> bool:
    job = cluster.jobs.get(identity[0])
    return job is not None and job.uid == identity[1] and bool(job.tasks)
