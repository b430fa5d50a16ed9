"""Comparing when each scheduler starts a job."""

from collections import Counter

from msgspec import Struct

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.model import Job
from tephra_daemon.engine import Engine
from tephra_events.model.decisions import Bind, Decision, JobStatus
from tephra_events.model.objects import Pod
from tephra_replay.trial.states import JobIdentity, catches_up, task_of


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


class Starts:
    """The jobs that the other scheduler has started, or Tephra would have, sorted by who was first."""

    def __init__(self, engine: Engine, margin_us: int) -> None:
        self._engine, self._margin_us = engine, margin_us
        self.alike = 0
        self.sooner: list[EarlierStart] = []
        self.held_back: list[HeldBack] = []
        self.proposed: dict[JobIdentity, EarlierStart] = {}
        """Jobs that Tephra has bound, and the other scheduler has not started."""

    def note_pod(self, pod: Pod, time_us: int, held_back: HeldBack | None) -> None:
        """Call it before the change is applied. `held_back` is for a job that only the other's evictions let start."""
        task = task_of(self._engine.cluster, pod)
        job = task.job if task else None
        if not (pod.node and task and job) or task.pod.node or _has_started(job):
            return
        identity = job.key, job.uid
        if catches_up(self._engine):
            self.proposed.pop(identity, None)
            return
        if held_back:
            self.proposed.pop(identity, None)
            self.held_back.append(held_back)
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


def _has_started(job: Job) -> bool:
    return any(task.pod.node and not task.pod.terminating and task.pod.phase != "Failed" for task in job.tasks)


def _still_waits(cluster: Cluster, identity: JobIdentity) -> bool:
    job = cluster.jobs.get(identity[0])
    return job is not None and job.uid == identity[1] and bool(job.tasks)
