"""enqueue: admit Pending jobs whose minResources the plugins accept."""

from functools import cache, partial

from tephra_daemon.cache.model import BOUND, Job, QueueState
from tephra_daemon.scheduler.actions._admission import EvictionForecast
from tephra_daemon.scheduler.actions._order import take_turns
from tephra_daemon.scheduler.session.eligibility import job_blocker, missing_objects
from tephra_daemon.scheduler.session.minimums import stage_minimum
from tephra_daemon.scheduler.session.session import Session
from tephra_daemon.scheduler.waits import Wait
from tephra_events.model.reasons import Details, Reason

ACTION = "enqueue"

_FOR_LACK_OF_CAPACITY = (Reason.OVERCOMMITTED, Reason.QUEUE_SHARE, Reason.QUEUE_CAPABILITY)


def enqueue(session: Session) -> None:
    voted_on: dict[QueueState, list[Job]] = {}
    for queue, job in unadmitted(session):
        # A job that can never fit is charged to nothing, so there is nothing to vote on (law 9).
        infeasible = job in session.demand.never_fit and not session.policy.closed(queue)
        started = job.counts[BOUND] and not job.gap()
        fifo = queue.spec and queue.spec.fifo
        if job.group and (job.group.min_resources is not None or fifo) and not (infeasible or started):
            voted_on.setdefault(queue, []).append(job)
        else:
            session.admit(job)
    vote = _Vote(session)
    take_turns(session.policy, voted_on, lambda queue, job: session.attempt(job, ACTION, partial(vote.on, queue, job)))


def unadmitted(session: Session) -> list[tuple[QueueState, Job]]:
    waiting = session.cluster.waiting
    return [(job.queue, job) for job in waiting if job.phase == "Pending" and job.queue and not missing_objects(job)]


class _Vote:
    """The admission of one session's jobs, in order."""

    def __init__(self, session: Session) -> None:
        self._session, self._forecast = session, EvictionForecast(session)
        self._heads: dict[QueueState, Job] = {}
        """The first job that was refused in each fifo queue."""

    def on(self, queue: QueueState, job: Job) -> bool:
        session = self._session
        if queue in self._heads:
            session.discard(job, ACTION, Wait(Reason.QUEUED_BEHIND, Details(subject=self._heads[queue].key)))
        elif refusal := self._refusal(queue, job):
            session.discard(job, ACTION, refusal)
            # A job that could never be admitted holds up no other.
            too_large = any(amount > refusal.details.limit[name] for name, amount in refusal.details.needed.items())
            if queue.spec and queue.spec.fifo and refusal.details.needed and not too_large:
                self._heads[queue] = job
        else:
            session.admit(job)
        return False

    def _refusal(self, queue: QueueState, job: Job) -> Wait | None:
        if job.group is None or job.group.min_resources is None:
            return None
        could_start = cache(partial(_could_start, self._session, job))
        refusals = self._session.policy.admission_refusals(job, could_start)
        curable = refusals and all(refusal.reason in _FOR_LACK_OF_CAPACITY for refusal in refusals)
        return None if not refusals or (curable and self._forecast.could_start(queue, job)) else refusals[0]


def _could_start(session: Session, job: Job) -> bool:
    if not job.pending or job_blocker(job, session.policy, session.now_us):
        return False
    start = session.staging.mark()
    staged = stage_minimum(session, job, session.placeable(job), now=True, quota=False)
    session.staging.rollback(start)
    return staged is True
