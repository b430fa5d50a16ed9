"""enqueue: admit Pending jobs whose minResources the plugins accept."""

from functools import cache, partial

from tephra_daemon.cache.model import BOUND, Job, QueueState
from tephra_daemon.scheduler.actions._admission import EvictionForecast
from tephra_daemon.scheduler.backlog.lines import Line, Turn, Turns
from tephra_daemon.scheduler.framework.job_classes import JobClass
from tephra_daemon.scheduler.placement.selections import least_request
from tephra_daemon.scheduler.session.eligibility import job_blocker, missing_objects
from tephra_daemon.scheduler.session.fifo import is_fifo
from tephra_daemon.scheduler.session.like_jobs import active_lines, fall_together
from tephra_daemon.scheduler.session.minimums import stage_minimum
from tephra_daemon.scheduler.session.session import Session
from tephra_daemon.scheduler.waits import Wait
from tephra_events.model.reasons import Details, Reason

ACTION = "enqueue"

_FOR_LACK_OF_CAPACITY = (Reason.OVERCOMMITTED, Reason.QUEUE_SHARE, Reason.QUEUE_CAPABILITY)


def enqueue(session: Session) -> None:
    voted_on = []
    for line in active_lines(session, _is_unadmitted):
        job = line.job
        started = job.counts[BOUND] and not job.gap()
        has_vote = (job.group and job.group.min_resources is not None) or is_fifo(line.queue)
        if (session.policy.gates or (has_vote and not _is_infeasible(session, line.queue, job))) and not started:
            voted_on.append(line)
        else:
            _admit_line(session, line)
    if voted_on:
        Turns(session.policy, voted_on).run(_Vote(session).take_turn)


def _is_infeasible(session: Session, queue: QueueState, job: Job) -> bool:
    """A job that can never fit is charged to nothing, so there is nothing to vote on (law 9). Only a gate stops it."""
    return session.classes.standing(job).never_fits is not None and not session.policy.closed(queue)


def admit_all(session: Session) -> None:
    """As allocate does, where enqueue is not configured."""
    for line in active_lines(session, _is_unadmitted):
        _admit_line(session, line)


def _is_unadmitted(job_class: JobClass) -> bool:
    return job_class.state.phase == "Pending" and not missing_objects(job_class.first)


def _admit_line(session: Session, line: Line) -> None:
    for job in (line.job, *line.behind()):
        session.admit(job)


class _Vote:
    """The admission of one session's jobs, in order."""

    def __init__(self, session: Session) -> None:
        self._session, self._forecast = session, EvictionForecast(session)
        self._heads: dict[QueueState, Job] = {}
        """The first job that was refused in each fifo queue."""

    def take_turn(self, line: Line) -> Turn:
        self._session.attempt(line.job, ACTION, partial(self._on, line.queue, line.job))
        if line.job.phase != "Pending":
            return Turn.NEXT
        return fall_together(self._session, line, self._describe, blocks=self._heads.get(line.queue) is line.job)

    def _describe(self, line: Line) -> None:
        with self._session.describing():
            self._session.attempt(line.job, ACTION, partial(self._on, line.queue, line.job))

    def _on(self, queue: QueueState, job: Job) -> bool:
        session = self._session
        if queue in self._heads:
            session.discard(job, ACTION, Wait(Reason.QUEUED_BEHIND, Details(subject=self._heads[queue].key)))
        elif refusal := self._refusal(queue, job):
            session.discard(job, ACTION, refusal)
            # A job that could never be admitted holds up no other.
            too_large = any(amount > refusal.details.limit[name] for name, amount in refusal.details.needed.items())
            if is_fifo(queue) and refusal.details.needed and not too_large:
                self._heads[queue] = job
        elif not session.only_describes:
            session.admit(job)
        return False

    def _refusal(self, queue: QueueState, job: Job) -> Wait | None:
        policy = self._session.policy
        if (refusal := policy.gate_refusal(job)) or _is_infeasible(self._session, queue, job):
            return refusal
        if job.group is None or job.group.min_resources is None:
            return None
        could_start = cache(partial(_could_start, self._session, job)) if job.pending else bool
        refusals = policy.admission_refusals(job, could_start)
        curable = refusals and all(refusal.reason in _FOR_LACK_OF_CAPACITY for refusal in refusals)
        if not refusals or (curable and self._forecast.could_start(queue, job)):
            return None
        # A capability comes first, since more nodes would not help.
        capped = next((refusal for refusal in refusals if refusal.reason is Reason.QUEUE_CAPABILITY), None)
        return capped or _over_capability(self._session, queue, job) or refusals[0]


def _over_capability(session: Session, queue: QueueState, job: Job) -> Wait | None:
    """By its pods, if it has any yet. The vote counts only minResources."""
    if not (job.pending and session.policy.limits(queue, hard_only=True) and (tasks := session.placeable(job))):
        return None
    least = least_request(tasks, min(session.policy.bind_gap(job) or 1, len(tasks)))
    return session.policy.quota_refusal(queue, least, hard_only=True)


def _could_start(session: Session, job: Job) -> bool:
    if not job.pending or job_blocker(job, session.policy, session.now_us):
        return False
    start, tasks = session.staging.mark(), session.placeable(job)
    groups = session.placer.group(tasks)
    if sum(min(len(members), fit.view.total_slots(now=True)) for fit, members in groups.items()) < (
        session.policy.bind_gap(job) or 1
    ):
        return False
    staged = stage_minimum(session, job, tasks, now=True, quota=False, counted=False)
    session.staging.rollback(start)
    return staged is True
