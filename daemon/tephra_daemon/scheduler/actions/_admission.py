"""Whether a job that the plugins refuse could start by evicting, and so is admitted all the same (law 17)."""

from collections.abc import Hashable

from tephra_daemon.cache.capacity import FreeColumns
from tephra_daemon.cache.model import BOUND, RESERVED, Job, QueueState, Task
from tephra_daemon.cache.resources import Resources
from tephra_daemon.scheduler.actions._entitlement import quota_for, scopes_of
from tephra_daemon.scheduler.framework.preemptor import LeastRequest, Preemptor
from tephra_daemon.scheduler.framework.quota import excess
from tephra_daemon.scheduler.placement.selections import least_request
from tephra_daemon.scheduler.session.eligibility import job_blocker, missing_pods
from tephra_daemon.scheduler.session.session import Session
from tephra_daemon.scheduler.victims.filter import Scope, VictimFilter
from tephra_daemon.scheduler.victims.pool import VictimPool
from tephra_daemon.scheduler.waits import Wait, without_pods
from tephra_events.model.quantity import PODS


class EvictionForecast:
    """The plugins' votes on every running pod, added up. Nodes are not considered: the job may have no pods yet."""

    def __init__(self, session: Session) -> None:
        self._session, self._scopes = session, scopes_of(session.policy)
        self._known: dict[Hashable, bool] = {}

    def could_start(self, queue: QueueState, job: Job) -> bool:
        request = self._request(queue, job) if self._scopes else None
        if request is None:
            return False
        least = LeastRequest(job.priority, job.gap(RESERVED) > 0, without_pods(request), {}, job.counts[BOUND] > 0)
        if not self._session.victim_supply().might_help(queue, least):
            return False
        key = queue, job.priority, frozenset(request.items()), job if job.ready_count else None, job.min_member > 0
        if key not in self._known:
            self._known[key] = any(self._is_enough(queue, job, request, scope) for scope in self._scopes)
        return self._known[key]

    def _request(self, queue: QueueState, job: Job) -> Resources | None:
        """Without pods, the jobs that are yet to be tried count too, or one victim would admit a whole backlog."""
        session, group = self._session, job.group
        if job.pending and not missing_pods(job):
            tasks = [task for task in session.placeable(job) if session.cluster.may_preempt(task.pod)]
            needed = session.policy.bind_gap(job) or 1
            able = len(tasks) >= needed and not job_blocker(job, session.policy, session.now_us)
            return Resources(least_request(tasks, needed)) if able else None
        named = session.cluster.priority_classes.get(group.priority_class) if group else None
        if not (group and group.min_resources) or (named and not named.preempts):
            return None
        ahead = session.demand.admitted.awaiting_turn(queue, job)
        request = Resources({name: amount + ahead[name] for name, amount in group.min_resources.items() if amount})
        request[PODS] = max(job.min_member, 1)
        return request

    def _is_enough(self, queue: QueueState, job: Job, request: Resources, scope: Scope) -> bool:
        session, table = self._session, self._session.cluster.table
        preemptor = Preemptor(job, queue, (), session.placer, request)
        limits = quota_for(session, preemptor, scope)
        if isinstance(limits, Wait):
            return False
        victim_filter = VictimFilter(session.policy, scope, preemptor)
        free, over = FreeColumns(table), excess(limits, queue.allocated, request)
        lacking = Resources({name: amount - free.total(name, table.ready) for name, amount in request.items()})
        counted: set[Task] = set()
        for victim in VictimPool(session.victims, victim_filter, table).each_allowed():
            for task in (task for task in victim.tasks if task not in counted):
                counted.add(task)
                lacking.add(task.shape.request, -1)
                for name in over if preemptor.frees_quota(victim) else ():
                    over[name] -= task.shape.amounts[name]
            if max((*lacking.values(), *over.values())) <= 0:
                return True
        return False
