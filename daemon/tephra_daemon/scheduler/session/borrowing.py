"""Whether a job that displaces others of its queue would end up on capacity that another queue waits for (law 16)."""

from collections.abc import Collection, Iterable, Mapping

from tephra_daemon.cache.model import QueueState, Task
from tephra_daemon.cache.resources import Resources
from tephra_daemon.scheduler.session.session import Session
from tephra_daemon.scheduler.waits import without_pods


def borrows_from_waiting(
    session: Session, queue: QueueState, request: Mapping[str, int], displaced: Iterable[Task]
) -> bool:
    """Whether the queue would grow past its deserved. The lender could then reclaim what the others made way for."""
    policy, growth = session.policy, Resources(request)
    if not policy.reclaiming:
        return False
    for task in displaced:
        growth.add(task.shape.request, -1)
    grown = without_pods(growth)
    return bool(grown) and not policy.within_share(queue, grown) and _lender_waits(session, queue, grown)


def _lender_waits(session: Session, queue: QueueState, resources: Collection[str]) -> bool:
    """Whether another queue asks for more of one of these, and holds less than it deserves."""
    for other in session.cluster.queues.values():
        if other.spec and other is not queue:
            deserved, requested = session.policy.deserved(other), session.demand.requested(other)
            if any(other.allocated[name] < min(deserved.get(name, 0), requested[name]) for name in resources):
                return True
    return False
