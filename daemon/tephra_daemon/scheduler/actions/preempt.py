"""preempt and reclaim, and their gang forms: evict for a starving job, from queues over deserved or from its own.

A job gets one statement for its minimum, and then one for each further pod.
"""

from collections.abc import Sequence
from itertools import islice

from tephra_daemon.cache.features.searches import VICTIMS
from tephra_daemon.cache.model import RESERVED, Job, QueueState, Task
from tephra_daemon.cache.resources import Resources
from tephra_daemon.cache.shapes import Shape
from tephra_daemon.scheduler.actions._entitlement import quota_for
from tephra_daemon.scheduler.actions._failed_search import FailedSearch
from tephra_daemon.scheduler.budget import SearchBudget
from tephra_daemon.scheduler.framework.preemptor import Preemptor, Scope
from tephra_daemon.scheduler.placement.selections import selections, total_request
from tephra_daemon.scheduler.session.borrowing import borrows_from_waiting
from tephra_daemon.scheduler.session.device_quota import charged_more, nodes_as_large, possible_requests
from tephra_daemon.scheduler.session.recorder import NOTHING_STAGED, EvictionReason, RolledBack
from tephra_daemon.scheduler.session.reservations import Outranking, outranked_by
from tephra_daemon.scheduler.session.session import Session
from tephra_daemon.scheduler.session.statement import Statement
from tephra_daemon.scheduler.topology.domains import terms_of
from tephra_daemon.scheduler.victims.domain_search import DomainSearch
from tephra_daemon.scheduler.victims.filter import VictimFilter
from tephra_daemon.scheduler.victims.level import MOST_SHAPES
from tephra_daemon.scheduler.victims.node_order import NODES_PER_STEP
from tephra_daemon.scheduler.victims.pool import VictimPool
from tephra_daemon.scheduler.victims.restarts import plan_with_restarts
from tephra_daemon.scheduler.victims.search import Plan, VictimSearch
from tephra_daemon.scheduler.waits import Wait
from tephra_events.model.reasons import Details, Reason

_MOST_SELECTIONS = 32
_STEPS_PER_POD = 24
_STEPS_TO_BEGIN = 16
_MOST_CARD_SIZES = 4
_AS_ASKED: Sequence[Resources | None] = (None,)


def evict_for(session: Session, queue: QueueState, job: Job) -> bool:
    """Try each scope in turn. Returns whether a statement was committed."""
    searches, policy = session.searches, session.policy
    scopes = [scope for scope in policy.scopes if policy.starving(job, default=not scope.preempt)]
    if not (scopes and (tasks := session.placeable(job))):
        return False
    session.earmarks.apply_for(job, may_borrow=False)
    supply, least = session.victim_supply(), policy.least_request(job, tasks)
    hopeful = [scope for scope in scopes if job.reserved or supply.might_help(queue, least, scope)]
    if hopeful and ((backoff := searches.backs_off(job, VICTIMS)) or not searches.may_begin()):
        for action in dict.fromkeys(action for scope in hopeful for action in scope if action):
            session.note_put_off(job, action, backoff)
        return False
    steps = searches.counter.steps
    # A terse session puts the hopeless scopes last, so that it describes them only for a job that goes on waiting.
    for scope in sorted(scopes, key=lambda scope: scope not in hopeful) if session.is_terse else scopes:
        if scope in hopeful:
            if _attempt(session, queue, job, scope):
                return True
        elif not (all(scope) or session.is_lookahead):
            with session.describing():
                _attempt(session, queue, job, scope)
    searches.note_failure(job, VICTIMS, steps)
    return False


def _attempt(session: Session, queue: QueueState, job: Job, scope: Scope) -> bool:
    return session.attempt(
        job, scope.action, lambda: _Attempt(Statement(session, job, scope.action), queue, scope).run()
    )


class _Attempt:
    """One attempt to evict for one job."""

    def __init__(self, statement: Statement, queue: QueueState, scope: Scope) -> None:
        self._statement, self._queue, self._scope = statement, queue, scope
        self._session, self._job, self._policy = statement.session, statement.job, statement.session.policy
        self._need = self._policy.need(self._job, self._policy.reserve_gap(self._job), RESERVED)
        self._failure: tuple[Wait, RolledBack] | None = None
        # Each of the two actions has an attempt of its own, which says why it failed.
        self._silent = all(scope) or self._session.is_lookahead

    def run(self) -> bool:
        """Returns whether it committed."""
        session, statement = self._session, self._statement
        tasks = session.placeable(self._job)
        willing = [task for task in tasks if session.cluster.may_preempt(task.pod)]
        if not self._need.met_by(willing):
            if unwilling := next((task for task in tasks if task not in willing), None):
                statement.discard(Wait(Reason.PREEMPTION_NEVER, Details(subject=unwilling.key)))
            return False
        if session.waits_for_fifo(self._job, statement.action):
            return False
        if self._job in session.circling:
            statement.discard(Wait(Reason.CIRCLING))
            return False
        outranking = Outranking(statement, outranked_by(session, self._job))
        chosen = list(islice(selections(session.placer, willing, self._need), _MOST_SELECTIONS))
        budget = self._budget()
        asked = ((tasks, request) for tasks in chosen for request in possible_requests(session, tasks) or _AS_ASKED)
        searches = [found for tasks, request in asked if (found := self._search_for(tasks, budget, request))]
        for victim_filter, search in searches:
            if (plan := search.without_victims()) and self._is_as_charged(victim_filter.preemptor, search, plan):
                return self._use_free_capacity(victim_filter.preemptor, search, plan, outranking)
        for victim_filter, search in searches:
            if self._stage_as_charged(victim_filter, search, budget):
                outranking.give_back()
                return statement.commit()
        statement.rollback()
        if self._failure and not self._silent:
            statement.discard(*self._failure)
        return False

    def _is_as_charged(self, preemptor: Preemptor, search: VictimSearch, plan: Plan) -> bool:
        """The devices that are free may be those of an option which the queue cannot afford."""
        if not any(task.shape.claims and not task.shape.claims.has_fixed_charge for task in preemptor.tasks):
            return True
        start = self._session.staging.mark()
        search.stage(plan)
        charged = total_request(preemptor.tasks)
        self._session.staging.rollback(start)
        return charged == preemptor.request or not self._policy.quota_refusal(self._queue, charged)

    def _use_free_capacity(
        self, preemptor: Preemptor, search: VictimSearch, plan: Plan, outranking: Outranking
    ) -> bool:
        """Place a job that has reservations without evicting. Any other job is left to allocate."""
        if not self._job.reserved or self._policy.quota_refusal(self._queue, preemptor.request):
            self._statement.rollback()
            return False
        search.stage(plan)
        outranking.give_back()
        return self._statement.commit()

    def _budget(self) -> SearchBudget:
        """On top of the setting, enough to look at each node once and to place each pod."""
        cluster = self._session.cluster
        steps = cluster.settings.search_budget + cluster.table.size + _STEPS_PER_POD * self._need.pods
        return SearchBudget(steps, self._session.searches.counter)

    def _search_for(
        self, tasks: Sequence[Task], budget: SearchBudget, charged: Resources | None = None
    ) -> tuple[VictimFilter, VictimSearch] | None:
        session, policy = self._session, self._policy
        preemptor = Preemptor(self._job, self._queue, tasks, session.placer, charged)
        limits = quota_for(session, preemptor, self._scope)
        if isinstance(limits, Wait):
            self._failure = self._failure or (limits, NOTHING_STAGED)
            return None
        victim_filter = VictimFilter(policy, self._scope, preemptor)
        prefers = policy.prefers_low_tiers and terms_of(self._job)
        search = DomainSearch if prefers or session.placer.needs_domain(tasks) else VictimSearch
        return victim_filter, search(session.staging, session.placer, victim_filter, limits, budget)

    def _stage_as_charged(
        self,
        victim_filter: VictimFilter,
        search: VictimSearch,
        budget: SearchBudget,
        closed: Sequence[frozenset[int]] = (),
    ) -> bool:
        """If its devices charge more than it asked for, it must be entitled to that much, or else find others."""
        session, tasks, start = self._session, victim_filter.preemptor.tasks, self._session.staging.mark()
        if not self._stage(victim_filter, search, budget):
            return False
        if not (larger := charged_more(tasks)) or total_request(tasks) == victim_filter.preemptor.request:
            return True
        charged, closed = total_request(tasks), [*closed, nodes_as_large(session.cluster.table, larger)]
        self._statement.rollback(start)
        again = self._search_for(tasks, budget, charged)
        if again and self._stage(*again, budget) and total_request(tasks) == charged:
            return True
        self._statement.rollback(start)
        with session.placer.without_devices_on(frozenset[int]().union(*closed)):
            smaller = self._search_for(tasks, budget) if len(closed) < _MOST_CARD_SIZES else None
            return smaller is not None and self._stage_as_charged(*smaller, budget, closed)

    def _stage(self, victim_filter: VictimFilter, search: VictimSearch, budget: SearchBudget) -> bool:
        budget.note(_STEPS_TO_BEGIN)
        if all(self._scope) and not self._may_preempt_any(victim_filter.preemptor):
            return False  # it would only repeat the search of reclaim
        pool = self._session.victim_pool(victim_filter)
        failed = None if self._silent else FailedSearch(self._statement, victim_filter, search, pool)
        if failed and self._session.only_describes and not failed.is_thorough:
            found: Plan | Reason = Reason.NO_VICTIMS if pool.is_empty() else Reason.NOT_ENOUGH_VICTIMS
        else:
            found = self._plan(victim_filter, search, pool, budget)
        if isinstance(found, Plan):
            self._give_reasons(victim_filter, found)
            search.stage(found)
            return True
        reason = Reason.SEARCH_BUDGET_SPENT if budget.spent else found
        if failed and (self._failure is None or (budget.spent and self._failure[0].reason != reason)):
            self._failure = failed.described(reason)
        return False

    def _plan(
        self, victim_filter: VictimFilter, search: VictimSearch, pool: VictimPool, budget: SearchBudget
    ) -> Plan | Reason:
        session, preemptor = self._session, victim_filter.preemptor
        if not pool.has_any():
            budget.note(pool.size() // 4)
            return Reason.NO_VICTIMS
        self._note_shape(preemptor.tasks[0].shape, budget)
        plan = search.run(pool)
        gangs_may_restart = not (plan or self._scope.preempt) and pool.spanning()
        if gangs_may_restart and self._policy.within_share(self._queue, preemptor.request):
            plan = plan_with_restarts(search, victim_filter, pool, session.staging, session.placer)
        if plan and all(self._scope) and all(victim.queue is self._queue for victim in plan.victims):
            return Reason.NOT_ENOUGH_VICTIMS  # preempt alone need not bring the queue within its deserved
        if plan and not self._scope.reclaim:
            displaced = (task for victim in plan.victims for task in victim.tasks)
            if borrows_from_waiting(session, self._queue, preemptor.request, displaced):
                return Reason.WOULD_BE_RECLAIMED
        return plan or Reason.NOT_ENOUGH_VICTIMS

    def _note_shape(self, shape: Shape, budget: SearchBudget) -> None:
        """Beyond so many shapes the nodes are put in order anew. Steps must not depend on what a cache really holds."""
        shapes = self._session.searches.shapes
        if shape not in shapes and len(shapes) >= MOST_SHAPES:
            budget.note(self._session.cluster.table.size // NODES_PER_STEP)
        shapes[shape] = None

    def _may_preempt_any(self, preemptor: Preemptor) -> bool:
        own = VictimFilter(self._policy, Scope(self._scope.preempt, ""), preemptor)
        return VictimPool(self._session.victims, own, self._session.placer.table).has_any()

    def _give_reasons(self, victim_filter: VictimFilter, plan: Plan) -> None:
        for victim in plan.victims:
            rule, grounds = victim_filter.eviction_rule(victim)
            cause = "Preempted" if victim.queue is self._queue else "Reclaimed"
            why = EvictionReason(cause, self._job, rule, victim.whole, grounds, "", victim_filter.action_for(victim))
            self._statement.evictions.update(dict.fromkeys(victim.tasks, why))
