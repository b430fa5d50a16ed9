"""The reason and numbers of a victim search that failed, from what the search met. Nothing is searched again."""

from msgspec.structs import replace

from tephra_daemon.cache.model import PENDING
from tephra_daemon.scheduler.framework.quota import exceeded
from tephra_daemon.scheduler.packing.rejections import explain_rejections, explain_shortfall
from tephra_daemon.scheduler.session.recorder import NOTHING_STAGED, RolledBack
from tephra_daemon.scheduler.session.session import Protected
from tephra_daemon.scheduler.session.statement import Statement
from tephra_daemon.scheduler.victims.filter import VictimFilter
from tephra_daemon.scheduler.victims.pool import VictimPool
from tephra_daemon.scheduler.victims.protections import known_protections, may_be_shielded, protections
from tephra_daemon.scheduler.victims.search import VictimSearch
from tephra_daemon.scheduler.waits import Wait
from tephra_events.model.reasons import Details, Reason

_FEW_PODS, _MOST_PODS_IF_SHIELDED = 64, 2048
"""With more running pods in question than these, what takes a look at each of them is left to `explain`."""


class FailedSearch:
    """A listener to one search, which notes where its planner first got no further."""

    def __init__(
        self, statement: Statement, victim_filter: VictimFilter, search: VictimSearch, pool: VictimPool
    ) -> None:
        self._statement, self._filter, self._search, self._pool = statement, victim_filter, search, pool
        self._session, self._preemptor = statement.session, victim_filter.preemptor
        self._dead_end: tuple[Details, RolledBack] | None = None
        search.on_dead_end = self._note_dead_end

    @property
    def is_thorough(self) -> bool:
        return self._session.explains(self._preemptor.job) or self._pool.reach.running_pods() <= _FEW_PODS

    def described(self, reason: Reason) -> tuple[Wait, RolledBack]:
        """Without its numbers, if nothing would be written about it."""
        session, job = self._session, self._preemptor.job
        if reason is Reason.WOULD_BE_RECLAIMED:
            return Wait(reason, Details(subject=self._preemptor.queue.name)), NOTHING_STAGED
        wait, repeats = session.waits.get(job), session.last_discard(job, self._statement.action) == reason
        if repeats and wait and wait.reason == session.last_reason(job):
            return Wait(reason), NOTHING_STAGED
        found = known_protections(self._pool)
        shielded = may_be_shielded(self._filter, found) and self._pool.reach.running_pods() <= _MOST_PODS_IF_SHIELDED
        if shielded or self.is_thorough:
            found = protections(self._search, self._filter, self._pool)
        if found.decisive:
            session.protected[job] = Protected(dict(found.decisive), found.until_us)
        details, undone = self._dead_end or (self._shortage(), NOTHING_STAGED)
        return Wait(reason, replace(details, protected=dict(found.all), protected_until_us=found.until_us)), undone

    def _note_dead_end(self) -> None:
        if self._dead_end is None:
            with self._session.placer.confined({}):
                self._dead_end = self._shortage(), self._statement.staged()

    def _shortage(self) -> Details:
        """The first task that has no node, or else the quota that is still lacking."""
        session, preemptor, placer = self._session, self._preemptor, self._session.placer
        unplaced = [task for task in preemptor.tasks if task.status is PENDING]
        untried = len(unplaced) == len(preemptor.tasks)
        if unplaced and (untried or placer.needs_domain(unplaced)):
            if details := explain_shortfall(session.staging, placer, unplaced, len(unplaced)):
                return details
            unplaced = [] if untried else unplaced
        if not unplaced:
            others = preemptor.queue.allocated.less({} if untried else preemptor.request)
            refusal = exceeded(preemptor.queue.name, session.policy.limits(preemptor.queue), others, preemptor.request)
            return refusal.details if refusal else Details(pods_needed=len(preemptor.tasks))
        task = next((task for task in unplaced if placer.fit(task).best(now=False) is None), unplaced[0])
        found = len(preemptor.tasks) - len(unplaced)
        return explain_rejections(placer.fit(task), task, pods_needed=len(preemptor.tasks), pods_found=found)
