"""shuffle: evict the pods that plugins want moved. Every protection holds, whatever its plugin's flags."""

from collections.abc import Callable
from functools import partial

from tephra_daemon.cache.features.evictions import SHUFFLED
from tephra_daemon.cache.model import BOUND, RELEASING, Task
from tephra_daemon.cache.node_masks import everywhere
from tephra_daemon.cache.table import Mask
from tephra_daemon.scheduler.actions._protection import protection
from tephra_daemon.scheduler.framework.assumed_evictions import AssumedEvictions
from tephra_daemon.scheduler.framework.quota import excess
from tephra_daemon.scheduler.framework.victim import Victim
from tephra_daemon.scheduler.placement.views import NO_FIT
from tephra_daemon.scheduler.session.recorder import EvictionReason
from tephra_daemon.scheduler.session.session import Session
from tephra_daemon.scheduler.session.statement import Statement
from tephra_events.model.decisions import Grounds

ACTION = "shuffle"


def shuffle(session: Session) -> None:
    """As in Volcano, the first tier that evicts anything is the last."""
    before = session.recorder.eviction_count
    for tier in session.policy.shufflers:
        for plugin in tier:
            plugin.shuffle(_Shuffler(session, plugin.name))
        if session.recorder.eviction_count > before:
            return


class _Shuffler:
    def __init__(self, session: Session, rule: str) -> None:
        self._session, self._rule = session, rule
        self._unevictable = session.victims.unevictable()

    def target_nodes(self, task: Task) -> Mask:
        session, queue = self._session, task.job and task.job.queue
        policy, nowhere = session.policy, ~everywhere(session.cluster.table)
        if not (queue and queue.spec) or policy.closed(queue) or policy.queue_fault(queue):
            return nowhere
        if excess(policy.limits(queue), queue.allocated.less(task.shape.amounts), task.shape.amounts):
            return nowhere
        session.earmarks.apply_for(task.job, may_borrow=False)
        return session.placer.fit(task).scores(now=False) > NO_FIT

    def evict(self, task: Task, grounds: Grounds, message: Callable[[Victim], str], *, most: int = 1) -> int:
        victim = self._victim(task, most)
        if victim is None or protection(self._session, victim, AssumedEvictions(()), self._unevictable):
            return 0
        reason = EvictionReason(SHUFFLED, None, self._rule, victim.whole, grounds, f"{message(victim)} ({self._rule})")
        return len(victim.tasks) * self._session.attempt(victim.job, ACTION, partial(self._commit, victim, reason))

    def _victim(self, task: Task, most: int) -> Victim | None:
        job, policy = task.job, self._session.policy
        if job is None or job.queue is None or task.status is not BOUND:
            return None
        alone = Victim(job, job.queue, (task,), whole=False)
        if not (policy.validates_gangs or alone.essential) or AssumedEvictions(()).can_spare(alone):
            return alone
        if job.counts[BOUND] > most:
            return None
        running = sorted((other for other in job.tasks if other.status is BOUND), key=policy.task_key)
        return Victim(job, job.queue, running, whole=True)

    def _commit(self, victim: Victim, reason: EvictionReason) -> bool:
        statement = Statement(self._session, victim.job, ACTION)
        for task in victim.tasks:
            statement.evictions[task] = reason
            self._session.staging.move(task, RELEASING, task.node)
        return statement.commit()
