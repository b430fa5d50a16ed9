"""Whether a job may look for victims in a scope, and within which of its queue's limits."""

from tephra_daemon.scheduler.framework.preemptor import Preemptor, Scope
from tephra_daemon.scheduler.framework.quota import Limit, exceeded, excess
from tephra_daemon.scheduler.session.minimums import overused
from tephra_daemon.scheduler.session.session import Session
from tephra_daemon.scheduler.waits import Wait, without_pods
from tephra_events.model.reasons import Details, Reason


def quota_for(session: Session, preemptor: Preemptor, scope: Scope) -> list[Limit] | Wait:
    """The limits that the victims must bring its queue within, or why it may not evict. It updates the preemptor."""
    policy, queue = session.policy, preemptor.queue
    limits = policy.limits(queue)
    if (refusal := policy.closed(queue)) or not scope.reclaim:
        return refusal or limits
    # Victims from other queues free none of this queue's quota, but those below an ancestor free some of its.
    shared = [limit for limit in limits if limit.owner and excess((limit,), queue.allocated, preemptor.request)]
    preemptor.within = min((limit.owner.queues for limit in shared if limit.owner), key=len, default=None)
    own = [limit for limit in limits if limit.hard and not limit.owner]
    if not scope.preempt:
        refusal = exceeded(queue.name, own, queue.allocated, preemptor.request)
        return refusal or policy.reclaim_refusal(preemptor) or overused(session, queue) or shared
    deserved = policy.deserved(queue)
    share = {name: int(deserved[name]) for name in without_pods(preemptor.request) if name in deserved}
    own.append(Limit(Reason.QUEUE_DESERVED, share, hard=False))
    over = excess(own, queue.allocated, preemptor.request)
    if over and all(queue.allocated[name] >= share.get(name, 0) for name in over):
        return Wait(Reason.QUEUE_DESERVED, Details(subject=queue.name))  # it has nothing to reclaim
    preemptor.own_quota, preemptor.queue_after = over, preemptor.queue_after.less(over)
    return policy.reclaim_refusal(preemptor) or [*own, *shared]
