"""What preempt and reclaim share: one statement for a job's minimum, then one for each further pod."""

from collections import Counter
from functools import partial
from itertools import islice

from msgspec.structs import replace

from tephra_daemon.cache.model import PENDING, RESERVED, Job, QueueState, Task
from tephra_daemon.cache.resources import Resources
from tephra_daemon.scheduler.actions._order import queue_by_queue
from tephra_daemon.scheduler.budget import Budget
from tephra_daemon.scheduler.minimums import overused
from tephra_daemon.scheduler.placement.rejections import explain_rejections
from tephra_daemon.scheduler.placement.selections import selections
from tephra_daemon.scheduler.quota import exceeded
from tephra_daemon.scheduler.recorder import RolledBack, Verdict
from tephra_daemon.scheduler.reservations import Outranking, outranked_by
from tephra_daemon.scheduler.session import Session
from tephra_daemon.scheduler.short_gangs import short_gangs
from tephra_daemon.scheduler.statement import Statement
from tephra_daemon.scheduler.victims.claim import Claim
from tephra_daemon.scheduler.victims.jury import Jury
from tephra_daemon.scheduler.victims.pool import Pool
from tephra_daemon.scheduler.victims.search import Plan, Search
from tephra_daemon.scheduler.waits import Wait
from tephra_events.reasons import Details, Reason

_MOST_SELECTIONS = 32
_STEPS_PER_POD = 24
_MOST_CLAIMS_LOST = 3
"""The votes rule out swaps, but not every longer circle through room that allocate lends. This ends those (law 8)."""


def evict_for_starving(session: Session, action: str, *, reclaims: bool) -> None:
    order = list(queue_by_queue(session.policy, session.candidates(action)))
    short = dict.fromkeys(short_gangs(session))
    for queue, job in sorted(order, key=lambda pair: pair[1] not in short):
        while session.policy.starving(job, default=reclaims) and session.placeable(job):
            if not session.guarded(job, action, partial(_attempt, session, queue, job, action, reclaims)):
                break


def _attempt(session: Session, queue: QueueState, job: Job, action: str, reclaims: bool) -> bool:
    return _Attempt(Statement(session, job, action), queue, reclaims).run()


class _Attempt:
    def __init__(self, statement: Statement, queue: QueueState, reclaims: bool) -> None:
        self._statement, self._queue, self._reclaims = statement, queue, reclaims
        self._session, self._job, self._policy = statement.session, statement.job, statement.session.policy
        self._need = self._policy.need(self._job, self._policy.hold_gap(self._job), RESERVED)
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
        if self._job.claims_lost >= _MOST_CLAIMS_LOST:
            statement.discard(Wait(Reason.CIRCLING))
            return False
        outranking = Outranking(statement, outranked_by(session, self._job))
        chosen = list(islice(selections(session.placer, willing, self._need), _MOST_SELECTIONS))
        budget = self._budget()
        searches = [found for tasks in chosen if (found := self._search_for(tasks, budget))]
        for _, search in searches:
            if plan := search.without_victims():
                return self._use_free_room(search, plan, outranking)
        for jury, search in searches:
            if self._stage(jury, search, budget):
                outranking.give_back()
                return statement.commit()
        statement.rollback()
        if self._failure:
            statement.discard(*self._failure)
        return False

    def _use_free_room(self, search: Search, plan: Plan, outranking: Outranking) -> bool:
        """That is allocate's work, unless the gang waits for held room. Whoever took it then would be evicted next."""
        if self._reclaims or not (self._job.reserved and self._policy.bind_gap(self._job)):
            self._statement.rollback()
            return False
        search.stage(plan)
        outranking.give_back()
        return self._statement.commit()

    def _budget(self) -> Budget:
        """On top of the setting, enough to look at each node once and to place each pod."""
        cluster = self._session.cluster
        return Budget(cluster.settings.search_budget + cluster.table.size + _STEPS_PER_POD * self._need.pods)

    def _search_for(self, tasks: list[Task], budget: Budget) -> tuple[Jury, Search] | None:
        session, policy, queue = self._session, self._policy, self._queue
        claim = Claim(self._job, queue, tasks, session.placer, reclaims=self._reclaims)
        refusal = policy.closed(queue)
        if self._reclaims:
            refusal = refusal or policy.quota_refusal(queue, claim.request, hard_only=True)
            refusal = refusal or policy.reclaim_refusal(claim) or overused(session, queue)
        if refusal:
            self._failure = self._failure or (refusal, RolledBack())
            return None
        jury = Jury(policy.reclaim_judges if self._reclaims else policy.preempt_judges, claim)
        # Victims from other queues free none of this queue's quota.
        limits = [] if self._reclaims else policy.limits(queue)
        return jury, Search(session.staging, session.placer, jury, limits, budget)

    def _stage(self, jury: Jury, search: Search, budget: Budget) -> bool:
        pool, out_of_reach = self._session.pools.for_claim(jury, self._session.now_us)
        anyone = pool.has_any(jury)
        plan = search.run(pool) if anyone else None
        if plan:
            self._judge(jury, plan)
            search.stage(plan)
            return True
        reason = Reason.NOT_ENOUGH_VICTIMS if anyone else Reason.NO_VICTIMS
        if budget.spent:
            reason = Reason.SEARCH_BUDGET_SPENT
        if self._failure is None or (budget.spent and self._failure[0].reason != reason):
            self._failure = self._explain(reason, jury.claim, pool, out_of_reach)
        return False

    def _judge(self, jury: Jury, plan: Plan) -> None:
        cause = "Reclaimed" if self._reclaims else "Preempted"
        for victim in plan.victims:
            rule, grounds = jury.ruling(victim)
            verdict = Verdict(cause, self._job, rule, victim.whole, grounds)
            self._statement.verdicts.update(dict.fromkeys(victim.tasks, verdict))

    def _explain(self, reason: Reason, claim: Claim, pool: Pool, out_of_reach: Counter[str]) -> tuple[Wait, RolledBack]:
        """Stage the attempt once more to see where it stops, unless nothing would be written about it."""
        session, job = self._session, self._job
        if session.last_discard(job, self._statement.action) == reason and job in session.waits:
            return Wait(reason), RolledBack()
        found = self._search_for(list(claim.tasks), self._budget())
        if found is None:
            return Wait(reason), RolledBack()
        _, search = found
        protected = out_of_reach + search.protections(pool)
        start = session.staging.mark()
        search.stage_attempt(pool)
        details, undone = self._shortage(claim), self._statement.staged()
        session.staging.rollback(start)
        return Wait(reason, replace(details, protected=dict(protected))), undone

    def _shortage(self, claim: Claim) -> Details:
        """In the staged state: the first task that has no node, or else the quota that is still lacking."""
        unplaced = [task for task in claim.tasks if task.status is PENDING]
        if not unplaced:
            others = Resources(claim.queue.allocated)
            others.add(claim.request.items(), -1)
            if refusal := exceeded(claim.queue.name, self._policy.limits(claim.queue), others, claim.request):
                return refusal.details
            return Details(pods_needed=len(claim.tasks))
        placer = self._session.placer
        task = next((task for task in unplaced if placer.fit(task).best(now=False) is None), unplaced[0])
        found = len(claim.tasks) - len(unplaced)
        return explain_rejections(placer.fit(task), task, pods_needed=len(claim.tasks), pods_found=found)
