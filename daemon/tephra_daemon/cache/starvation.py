"""How long a job has been blocked for lack of room, and the room that is kept for it, from its JobStatus."""

from tephra_daemon.cache.model import Job
from tephra_events.model.checkpoint import Keep
from tephra_events.model.decisions import JobStatus
from tephra_events.model.reasons import Reason

_FOR_LACK_OF_ROOM = (
    *(Reason.NO_NODE_FITS, Reason.SEARCH_BUDGET_SPENT, Reason.ROOM_KEPT),
    *(Reason.QUEUE_SHARE, Reason.QUEUE_OVERUSED, Reason.OVERCOMMITTED),
)
_ON_THE_WAY = (Reason.NOT_ENOUGH_PODS, Reason.RESERVED, Reason.BACKOFF, Reason.EVICTION_LIMIT, Reason.PAUSED)
"""These neither start the clock nor stop it. A job's pods are often made only once it is admitted."""


def fold_blockage(job: Job, status: JobStatus) -> None:
    details, keep = status.details, None
    if status.reason == Reason.ROOM_KEPT:
        keep = Keep(kept=details.kept, until_us=details.until_us or 0, expected_start_us=details.expected_start_us)
    elif job.keep and job.keep.until_us <= status.time_us:
        job.blocked_since_us, job.stalled_nodes = status.time_us, tuple(sorted(set(job.keep.kept.values())))
    job.keep = keep
    if status.reason in _FOR_LACK_OF_ROOM:
        job.blocked_since_us = status.time_us if job.blocked_since_us is None else job.blocked_since_us
    elif status.reason not in _ON_THE_WAY:
        job.blocked_since_us, job.stalled_nodes = None, ()
