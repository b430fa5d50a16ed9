"""preempt and reclaim, and their gang forms: evict for starving jobs, from their own queue or from those over deserved.

A job gets one statement for its minimum, and then one for each further pod.
"""

from collections import Counter
from collections.abc import Hashable
from functools import partial
from itertools import islice

from msgspec.structs import replace

from tephra_daemon.cache.features.evictions import EvictionHistory
from tephra_daemon.cache.model import BOUND, PENDING, RESERVED, Job, QueueState, Task
from tephra_daemon.scheduler.actions._order import queue_by_queue
from tephra_daemon.scheduler.actions.short_gangs import short_gangs
from tephra_daemon.scheduler.budget import SearchBudget
from tephra_daemon.scheduler.framework.preemptor import Preemptor
from tephra_daemon.scheduler.framework.quota import exceeded, excess
from tephra_daemon.scheduler.packing.rejections import explain_rejections, explain_shortfall
from tephra_daemon.scheduler.placement.selections import selections
from tephra_daemon.scheduler.session.minimums import overused
from tephra_daemon.scheduler.session.recorder import EvictionReason, RolledBack
from tephra_daemon.scheduler.session.reservations import Outranking, outranked_by
from tephra_daemon.scheduler.session.session import Session
from tephra_daemon.scheduler.session.statement import Statement
from tephra_daemon.scheduler.topology.domains import terms_of
from tephra_daemon.scheduler.victims.domain_search import DomainSearch
from tephra_daemon.scheduler.victims.filter import VictimFilter
from tephra_daemon.scheduler.victims.search import Plan, VictimSearch
from tephra_daemon.scheduler.waits import Wait
from tephra_events.model.reasons import Details, Reason

_MOST_SELECTIONS = 32
_STEPS_PER_POD = 24
_MOST_PREEMPTIONS_LOST = 3
"""The votes rule out swaps between two jobs, but not every longer cycle of preemptions. This ends those (law 8)."""


class _Failures:
    """What failed searches found out. It serves preemptors of the same class until something is committed."""

    def __init__(self) -> None:
        self.reasons: dict[Hashable, Reason] = {}
        self.protections: dict[Hashable, Counter[str]] = {}


def evict_for_starving(session: Session, action: str, *, reclaims: bool) -> None:
    order = list(queue_by_queue(session.policy, session.candidates(action)))
    short = dict.fromkeys(short_gangs(session))
    failures = _Failures()

    def attempt(queue: QueueState, job: Job) -> bool:
        return _Attempt(Statement(session, job, action), queue, reclaims, failures).run()

    for queue, job in sorted(order, key=lambda pair: pair[1] not in short):
        while session.policy.starving(job, default=reclaims) and session.placeable(job):
            committed = session.attempt(job, action, partial(attempt, queue, job))
            if committed or not session.shortcuts:
                failures = _Failures()
            if not committed:
                break


class _Attempt:
    """One attempt to evict for one job."""

    def __init__(self, statement: Statement, queue: QueueState, reclaims: bool, failures: _Failures) -> None:
        self._statement, self._queue, self._reclaims, self._failures = statement, queue, reclaims, failures
        self._session, self._job, self._policy = statement.session, statement.job, statement.session.policy
        self._need = self._policy.need(self._job, self._policy.reserve_gap(self._job), RESERVED)
        self._failure: tuple[Wait, RolledBack] | None = None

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
        if EvictionHistory.of(session.cluster).preemptions_lost(self._job) >= _MOST_PREEMPTIONS_LOST:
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
        if self._failure:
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
        session, policy, queue = self._session, self._policy, self._queue
        preemptor = Preemptor(self._job, queue, tasks, session.placer, reclaims=self._reclaims)
        refusal = policy.closed(queue)
        limits = policy.limits(queue)
        if self._reclaims:
            # Victims from other queues free none of this queue's quota, but those below an ancestor free some of its.
            own = [limit for limit in limits if limit.hard and not limit.owner]
            limits = [limit for limit in limits if limit.owner and excess((limit,), queue.allocated, preemptor.request)]
            preemptor.within = min((limit.owner.queues for limit in limits if limit.owner), key=len, default=None)
            refusal = refusal or exceeded(queue.name, own, queue.allocated, preemptor.request)
            refusal = refusal or policy.reclaim_refusal(preemptor) or overused(session, queue)
        if refusal:
            self._failure = self._failure or (refusal, RolledBack())
            return None
        victim_filter = VictimFilter(policy.victim_tiers[self._statement.action], preemptor)
        prefers = policy.prefers_low_tiers and terms_of(self._job)
        search = DomainSearch if prefers or session.placer.needs_domain(tasks) else VictimSearch
        return victim_filter, search(session.staging, session.placer, victim_filter, limits, budget)

    def _stage(self, victim_filter: VictimFilter, search: VictimSearch, budget: SearchBudget, *, only: bool) -> bool:
        """Searches that share a budget affect each other, so only a lone one's failure is remembered."""
        wanted = tuple((fit, len(tasks)) for fit, tasks in victim_filter.preemptor.groups.items())
        key = self._preemptor_key(victim_filter), wanted, self._session.earmarks.applied
        reason = self._failures.reasons.get(key) if only else None
        if reason is None:
            pool, _ = self._session.victim_pool(victim_filter)
            anyone = pool.has_any(victim_filter)
            if plan := search.run(pool) if anyone else None:
                self._give_reasons(victim_filter, plan)
                search.stage(plan)
                return True
            reason = Reason.NOT_ENOUGH_VICTIMS if anyone else Reason.NO_VICTIMS
            reason = Reason.SEARCH_BUDGET_SPENT if budget.spent else reason
            if only:
                self._failures.reasons[key] = reason
        if self._failure is None or (budget.spent and self._failure[0].reason != reason):
            self._failure = self._explain(reason, victim_filter.preemptor)
        return False

    def _preemptor_key(self, victim_filter: VictimFilter) -> Hashable:
        """All that decides who may be evicted for a preemptor."""
        job = self._job
        shapes: tuple[Hashable, ...] = (
            tuple(task.shape for task in victim_filter.preemptor.tasks) if self._reclaims else ()
        )
        shapes += (job,) if job.sub_jobs or (self._policy.ranks_subtrees and self._reclaims) else ()
        return self._queue, job.priority, victim_filter.preemptor_class(), job if job.counts[BOUND] else None, shapes

    def _give_reasons(self, victim_filter: VictimFilter, plan: Plan) -> None:
        cause = "Reclaimed" if self._reclaims else "Preempted"
        for victim in plan.victims:
            rule, grounds = victim_filter.eviction_rule(victim)
            why = EvictionReason(cause, self._job, rule, victim.whole, grounds)
            self._statement.evictions.update(dict.fromkeys(victim.tasks, why))

    def _explain(self, reason: Reason, preemptor: Preemptor) -> tuple[Wait, RolledBack]:
        """Stage the attempt once more to see where it stops, unless nothing would be written about it."""
        session, job = self._session, self._job
        if session.last_discard(job, self._statement.action) == reason and job in session.waits:
            return Wait(reason), RolledBack()
        found = self._search_for(list(preemptor.tasks), self._budget())
        if found is None:
            return Wait(reason), RolledBack()
        victim_filter, search = found
        pool, out_of_reach = session.victim_pool(victim_filter)
        known, key = self._failures.protections, self._preemptor_key(victim_filter)
        if key not in known:
            known[key] = out_of_reach + search.protections(pool)
        start = session.staging.mark()
        search.stage_attempt(pool)
        details, undone = self._shortage(preemptor), self._statement.staged()
        session.staging.rollback(start)
        return Wait(reason, replace(details, protected=dict(known[key]))), undone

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
