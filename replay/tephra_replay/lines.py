"""The line of a queue: its jobs that wait for their turn, in order."""

from tephra_daemon.cache.model import Job, QueueState
from tephra_daemon.scheduler.session.session import Session
from tephra_events.model.reasons import Reason

IN_LINE = frozenset(
    (
        *(Reason.NO_NODE_FITS, Reason.RESERVED, Reason.ROOM_KEPT, Reason.QUEUED_BEHIND, Reason.OVERCOMMITTED),
        *(Reason.QUEUE_CAPABILITY, Reason.QUEUE_SHARE, Reason.QUEUE_DESERVED, Reason.QUEUE_OVERUSED),
        *(Reason.RESOURCE_QUOTA, Reason.SEARCH_BUDGET_SPENT, Reason.SEARCH_DEFERRED, Reason.WOULD_BE_RECLAIMED),
        *(Reason.NO_VICTIMS, Reason.NOT_ENOUGH_VICTIMS, Reason.PREEMPTION_NEVER, Reason.CIRCLING),
        *(Reason.EVICTION_LIMIT, Reason.BACKOFF, Reason.VOLUME_BINDING, Reason.PAUSED, Reason.FAIR_SHARE),
    )
)
"""The reasons of the jobs that wait for their turn. For any other, the end of other jobs changes nothing."""


def line_of(session: Session, queue: QueueState) -> list[Job]:
    """The waiting jobs in the order in which they are tried. Jobs with pipelined pods come first."""
    waiting = (job for job in queue.jobs if job.reason in IN_LINE)
    return sorted(waiting, key=lambda job: (not job.reserved, session.policy.job_key(job)))
