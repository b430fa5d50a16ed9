"""Whether a job that the plugins refuse could start by evicting, and so is admitted all the same (law 17)."""

from tephra_daemon.cache.capacity import FreeColumns
from tephra_daemon.cache.features.searches import ADMISSION
from tephra_daemon.cache.model import BOUND, RESERVED, Job, QueueState, Task
from tephra_daemon.cache.resources import Resources
from tephra_daemon.scheduler.actions._entitlement import quota_for
from tephra_daemon.scheduler.framework.preemptor import LeastRequest, Preemptor, Scope
from tephra_daemon.scheduler.framework.quota import excess
from tephra_daemon.scheduler.placement.selections import least_request
from tephra_daemon.scheduler.session.eligibility import job_blocker, missing_pods
from tephra_daemon.scheduler.session.session import Session
from tephra_daemon.scheduler.victims.filter import VictimFilter
from tephra_daemon.scheduler.victims.pool import VictimPool
from tephra_daemon.scheduler.waits import Wait, without_pods
from tephra_events.model.quantity import PODS

_STEPS_TO_BEGIN, _VICTIMS_PER_STEP = 4, 4


class EvictionForecast:
    """The plugins' votes on every running pod, added up. Nodes are not considered: the job may have no pods yet."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def could_start(self, queue: QueueState, job: Job) -> bool:
        session, searches = self._session, self._session.searches
        request = self._request(queue, job) if session.policy.scopes else None
        if request is None:
            return False
        least = LeastRequest(job.priority, job.gap(RESERVED) > 0, without_pods(request), {}, job.counts[BOUND] > 0)
        scopes = [scope for scope in session.policy.scopes if session.victim_supply().might_help(queue, least, scope)]
        if not scopes or searches.backs_off(job, ADMISSION) or not searches.may_begin():
            return False
        steps = searches.counter.steps
        if any(self._is_enough(queue, job, request, scope) for scope in scopes):
            return True
        searches.note_failure(job, ADMISSION, steps)
        return False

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
        counted, enough = set[Task](), False
        pool = VictimPool(session.victims, victim_filter, table)
        for victim in pool.each_allowed():
            for task in (task for task in victim.tasks if task not in counted):
                counted.add(task)
                lacking.add(task.shape.request, -1)
                for name in over if preemptor.frees_quota(victim) else ():
                    over[name] -= task.shape.amounts[name]
            if enough := max((*lacking.values(), *over.values())) <= 0:
                break
        session.searches.counter.steps += _STEPS_TO_BEGIN + pool.size_reached() // _VICTIMS_PER_STEP
        return enough
