"""preempt and reclaim, and their gang forms: evict for a starving job, from queues over deserved or from its own.

A job gets one statement for its minimum, and then one for each further pod.
"""

from collections.abc import Hashable
from functools import partial
from itertools import islice

from msgspec.structs import replace

from tephra_daemon.cache.features.evictions import EvictionHistory
from tephra_daemon.cache.model import BOUND, PENDING, RESERVED, Job, QueueState, Task
from tephra_daemon.scheduler.actions._entitlement import quota_for, scopes_of
from tephra_daemon.scheduler.budget import SearchBudget
from tephra_daemon.scheduler.framework.preemptor import Preemptor
from tephra_daemon.scheduler.framework.quota import exceeded
from tephra_daemon.scheduler.packing.rejections import explain_rejections, explain_shortfall
from tephra_daemon.scheduler.placement.selections import selections
from tephra_daemon.scheduler.session.borrowing import borrows_from_waiting
from tephra_daemon.scheduler.session.recorder import EvictionReason, RolledBack
from tephra_daemon.scheduler.session.reservations import Outranking, outranked_by
from tephra_daemon.scheduler.session.session import Session
from tephra_daemon.scheduler.session.statement import Statement
from tephra_daemon.scheduler.topology.domains import terms_of
from tephra_daemon.scheduler.victims.domain_search import DomainSearch
from tephra_daemon.scheduler.victims.filter import Scope, VictimFilter
from tephra_daemon.scheduler.victims.protections import Protections, protections
from tephra_daemon.scheduler.victims.restarts import plan_with_restarts
from tephra_daemon.scheduler.victims.search import Plan, VictimSearch
from tephra_daemon.scheduler.waits import Wait
from tephra_events.model.reasons import Details, Reason

_MOST_SELECTIONS = 32
_STEPS_PER_POD = 24
_MOST_PREEMPTIONS_LOST = 3
"""The votes rule out swaps between two jobs, but not every longer cycle of preemptions. This ends those (law 8)."""


class _Failures:
    """What failed searches found out. It serves preemptors of the same class until something is committed."""

    def __init__(self, mark: int) -> None:
        self.mark = mark
        self.reasons: dict[Hashable, Reason] = {}
        self.protections: dict[Hashable, Protections] = {}


class Evictor:
    """The evicting actions of one session."""

    def __init__(self, session: Session) -> None:
        self._session, self._scopes, self._failures = session, scopes_of(session.policy), _Failures(-1)

    def evict_for(self, queue: QueueState, job: Job) -> bool:
        """Returns whether a statement was committed."""
        session = self._session
        for scope in self._scopes:
            if not (session.policy.starving(job, default=not scope.preempt) and session.placeable(job)):
                continue
            if self._failures.mark != session.committed_mark or not session.shortcuts:
                self._failures = _Failures(session.committed_mark)
            if session.attempt(job, scope.action, partial(self._attempt, queue, job, scope)):
                return True
        return False

    def _attempt(self, queue: QueueState, job: Job, scope: Scope) -> bool:
        return _Attempt(Statement(self._session, job, scope.action), queue, scope, self._failures).run()


class _Attempt:
    """One attempt to evict for one job."""

    def __init__(self, statement: Statement, queue: QueueState, scope: Scope, failures: _Failures) -> None:
        self._statement, self._queue, self._scope, self._failures = statement, queue, scope, failures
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
        if EvictionHistory.of(session.cluster).preemptions_lost(self._job.key) >= _MOST_PREEMPTIONS_LOST:
            statement.discard(Wait(Reason.CIRCLING))
            return False
        outranking = Outranking(statement, outranked_by(session, self._job))
        chosen = list(islice(selections(session.placer, willing, self._need), _MOST_SELECTIONS))
        budget = self._budget()
        searches = [found for tasks in chosen if (found := self._search_for(tasks, budget))]
        for victim_filter, search in searches:
            if plan := search.without_victims():
                return self._use_free_capacity(victim_filter.preemptor, search, plan, outranking)
        for victim_filter, search in searches:
            if self._stage(victim_filter, search, budget, only=len(searches) == 1):
                outranking.give_back()
                return statement.commit()
        statement.rollback()
        if self._failure and not self._silent:
            statement.discard(*self._failure)
        return False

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
        return SearchBudget(cluster.settings.search_budget + cluster.table.size + _STEPS_PER_POD * self._need.pods)

    def _search_for(self, tasks: list[Task], budget: SearchBudget) -> tuple[VictimFilter, VictimSearch] | None:
        session, policy = self._session, self._policy
        preemptor = Preemptor(self._job, self._queue, tasks, session.placer)
        limits = quota_for(session, preemptor, self._scope)
        if isinstance(limits, Wait):
            self._failure = self._failure or (limits, RolledBack())
            return None
        victim_filter = VictimFilter(policy, self._scope, preemptor)
        prefers = policy.prefers_low_tiers and terms_of(self._job)
        search = DomainSearch if prefers or session.placer.needs_domain(tasks) else VictimSearch
        return victim_filter, search(session.staging, session.placer, victim_filter, limits, budget)

    def _stage(self, victim_filter: VictimFilter, search: VictimSearch, budget: SearchBudget, *, only: bool) -> bool:
        """Searches that share a budget affect each other, so only a lone one's failure is remembered."""
        key = self._preemptor_key(victim_filter)
        reason = self._failures.reasons.get(key) if only else None
        if reason is None:
            found = self._plan(victim_filter, search)
            if isinstance(found, Plan):
                self._give_reasons(victim_filter, found)
                search.stage(found)
                return True
            reason = Reason.SEARCH_BUDGET_SPENT if budget.spent else found
            if only:
                self._failures.reasons[key] = reason
        if not self._silent and (self._failure is None or (budget.spent and self._failure[0].reason != reason)):
            self._failure = self._explain(reason, victim_filter.preemptor)
        return False

    def _plan(self, victim_filter: VictimFilter, search: VictimSearch) -> Plan | Reason:
        session, preemptor = self._session, victim_filter.preemptor
        if all(self._scope) and not self._may_preempt_any(preemptor):
            return Reason.NO_VICTIMS  # it would only repeat the search of reclaim
        pool, _ = session.victim_pool(victim_filter)
        if not pool.has_any(victim_filter):
            return Reason.NO_VICTIMS
        plan = search.run(pool)
        gangs_may_restart = not (plan or self._scope.preempt) and pool.spanning
        if gangs_may_restart and self._policy.within_share(self._queue, preemptor.request):
            plan = plan_with_restarts(search, victim_filter, pool, session.staging, session.placer)
        if plan and all(self._scope) and all(victim.queue is self._queue for victim in plan.victims):
            return Reason.NOT_ENOUGH_VICTIMS  # preempt alone need not bring the queue within its deserved
        if plan and not self._scope.reclaim:
            displaced = (task for victim in plan.victims for task in victim.tasks)
            if borrows_from_waiting(session, self._queue, preemptor.request, displaced):
                return Reason.WOULD_BE_RECLAIMED
        return plan or Reason.NOT_ENOUGH_VICTIMS

    def _may_preempt_any(self, preemptor: Preemptor) -> bool:
        own = VictimFilter(self._policy, Scope(self._scope.preempt, ""), preemptor)
        return self._session.pools.for_preemptor(own, self._session.now_us)[0].has_any(own)

    def _preemptor_key(self, victim_filter: VictimFilter) -> Hashable:
        """All that decides the outcome of a search."""
        job = self._job
        wanted = tuple((fit, len(tasks)) for fit, tasks in victim_filter.preemptor.groups.items())
        unique = job.counts[BOUND] or job.sub_jobs or (self._policy.ranks_subtrees and self._scope.reclaim)
        earmarks = self._session.earmarks.applied
        return self._queue, job.priority, victim_filter.preemptor_class(), job if unique else None, wanted, earmarks

    def _give_reasons(self, victim_filter: VictimFilter, plan: Plan) -> None:
        for victim in plan.victims:
            rule, grounds = victim_filter.eviction_rule(victim)
            cause = "Preempted" if victim.queue is self._queue else "Reclaimed"
            why = EvictionReason(cause, self._job, rule, victim.whole, grounds, "", victim_filter.action_for(victim))
            self._statement.evictions.update(dict.fromkeys(victim.tasks, why))

    def _explain(self, reason: Reason, preemptor: Preemptor) -> tuple[Wait, RolledBack]:
        """Stage the attempt once more to see where it stops, unless nothing would be written about it."""
        session, job = self._session, self._job
        if reason is Reason.WOULD_BE_RECLAIMED:
            return Wait(reason, Details(subject=self._queue.name)), RolledBack()
        wait = session.waits.get(job)
        repeats = session.last_discard(job, self._statement.action) == reason
        if repeats and wait and wait.reason == session.last_reason(job):
            return Wait(reason), RolledBack()
        found = self._search_for(list(preemptor.tasks), self._budget())
        if found is None:
            return Wait(reason), RolledBack()
        victim_filter, search = found
        pool, out_of_reach = session.victim_pool(victim_filter)
        known, key = self._failures.protections, self._preemptor_key(victim_filter)
        if key not in known:
            known[key] = protections(search, victim_filter, pool, out_of_reach)
        if known[key].decisive:
            session.protected[job] = dict(known[key].decisive)
        start = session.staging.mark()
        search.stage_attempt(pool)
        details, undone = self._shortage(preemptor), self._statement.staged()
        session.staging.rollback(start)
        return Wait(reason, replace(details, protected=dict(known[key].all))), undone

    def _shortage(self, preemptor: Preemptor) -> Details:
        """In the staged state: the first task that has no node, or else the quota that is still lacking."""
        unplaced = [task for task in preemptor.tasks if task.status is PENDING]
        if not unplaced:
            others = preemptor.queue.allocated.less(preemptor.request)
            if refusal := exceeded(
                preemptor.queue.name, self._policy.limits(preemptor.queue), others, preemptor.request
            ):
                return refusal.details
            return Details(pods_needed=len(preemptor.tasks))
        placer = self._session.placer
        if placer.needs_domain(unplaced) and (
            details := explain_shortfall(self._session.staging, placer, unplaced, len(unplaced))
        ):
            return details
        task = next((task for task in unplaced if placer.fit(task).best(now=False) is None), unplaced[0])
        found = len(preemptor.tasks) - len(unplaced)
        return explain_rejections(placer.fit(task), task, pods_needed=len(preemptor.tasks), pods_found=found)
