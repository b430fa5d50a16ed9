"""Which waiting jobs pods are moved for, and the statement that does it."""

from collections.abc import Callable, Iterable
from functools import cache, partial
from itertools import islice

from tephra_daemon.cache.capacity import FreeColumns
from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.features.moves import move_of
from tephra_daemon.cache.features.searches import MOVES
from tephra_daemon.cache.features.starvation import Starvation
from tephra_daemon.cache.model import BOUND, RELEASING, RESERVED, Job, QueueState, Task
from tephra_daemon.scheduler.actions.allocate import is_candidate
from tephra_daemon.scheduler.actions.defragment.movable import MovablePods, opts_in
from tephra_daemon.scheduler.actions.defragment.search import MovePlan, MoveSearch
from tephra_daemon.scheduler.backlog.lines import Line, Turn, Turns, lines_of
from tephra_daemon.scheduler.budget import SearchBudget
from tephra_daemon.scheduler.framework.job_classes import Clock, JobClass
from tephra_daemon.scheduler.framework.settings import Config
from tephra_daemon.scheduler.placement.selections import selections, total_request
from tephra_daemon.scheduler.session.borrowing import borrows_from_waiting
from tephra_daemon.scheduler.session.eligibility import is_unstarted
from tephra_daemon.scheduler.session.like_jobs import singled_out
from tephra_daemon.scheduler.session.recorder import NOTHING_STAGED, EvictionReason
from tephra_daemon.scheduler.session.session import DEFRAGMENT, Session
from tephra_daemon.scheduler.session.statement import Statement
from tephra_daemon.scheduler.waits import Wait
from tephra_events.model.decisions import Evict, Grounds
from tephra_events.model.reasons import Details, Reason

MOVED = "Moved"
_MOST_SELECTIONS = 4
_STEPS_PER_POD = 64


def defragment_clock(cluster: Cluster, config: Config) -> Clock:
    """When a job has waited for capacity long enough."""
    starvation = Starvation.of(cluster)

    def due_us(job: Job) -> int | None:
        since_us = starvation[job].blocked_since_us
        return None if since_us is None else since_us + config.defragment_after_us

    return due_us


def defragment(session: Session) -> None:
    """In the order of allocate. It looks at parked jobs too, since no node need change for a move to help one."""
    singles, turns = singled_out(session), _Turns(session)
    if due := [job_class for job_class in session.classes.all.values() if turns.is_due(job_class)]:
        Turns(session.policy, lines_of(due, singles)).run(turns.take)


def might_move_pods(cluster: Cluster) -> bool:
    """False if time alone cannot lead to a move. It spares a caller the sessions that would show so."""
    free, starvation = cache(FreeColumns(cluster.table).total), Starvation.of(cluster)
    blocked = (job for job in cluster.waiting if starvation[job].blocked_since_us is not None and not job.reserved)
    shapes = {task.shape for job in blocked for task in job.pending}
    if not any(_is_free_in_total(shape.request, 1, free) for shape in shapes):
        return False
    return any(task.status is BOUND and opts_in(cluster, task) for task in cluster.tasks.values())


def _is_free_in_total(request: Iterable[tuple[str, int]], pods: int, free: Callable[[str], int]) -> bool:
    return all(pods * amount <= free(name) for name, amount in request)


class _Turns:
    def __init__(self, session: Session) -> None:
        self._session, self._due_us = session, defragment_clock(session.cluster, session.policy.config)
        self._free: dict[str, int] = {}

    def is_due(self, job_class: JobClass) -> bool:
        """On a full cluster, the totals rule out a whole backlog at little cost."""
        if job_class.state.reason is None or not any(job_class.state.passed):
            return False
        job, shapes = job_class.first, job_class.template.shapes
        if not is_candidate(job_class) or (self._due_us(job) or self._session.now_us + 1) > self._session.now_us:
            return False
        pods = self._session.policy.reserve_gap(job) or 1
        return len(shapes) > 1 or any(_is_free_in_total(shape.request, pods, self._free_in) for shape in shapes)

    def _free_in(self, name: str) -> int:
        if name not in self._free:
            self._session.earmarks.apply_for(None)
            self._free[name] = FreeColumns(self._session.cluster.table).total(name)
        return self._free[name]

    def take(self, line: Line) -> Turn:
        """If it fails for the first of like jobs, it would for the others."""
        session, job = self._session, line.job
        if job.reserved or not is_unstarted(job, session.policy) or job in session.circling:
            return Turn.NEXT
        if session.fifo.predecessor(job) or session.searches.backs_off(job, MOVES):
            return Turn.FAILED
        return Turn.NEXT if session.attempt(job, DEFRAGMENT, partial(self._attempt, line.queue, job)) else Turn.FAILED

    def _attempt(self, queue: QueueState, job: Job) -> bool:
        session, policy = self._session, self._session.policy
        tasks = [task for task in session.placeable(job) if session.cluster.may_preempt(task.pod)]
        need = policy.need(job, policy.reserve_gap(job), RESERVED)
        chosen = islice(selections(session.placer, tasks, need), _MOST_SELECTIONS) if need.met_by(tasks) else ()
        hopeful = [tasks for tasks in chosen if self._lacks_only_nodes(queue, tasks)]
        if not (hopeful and session.searches.may_begin()):
            return False
        steps, movable = session.searches.counter.steps, MovablePods(session, job)
        most_steps = session.cluster.settings.search_budget + _STEPS_PER_POD * need.pods
        budget = SearchBudget(most_steps, session.searches.counter)
        for tasks in hopeful:
            if plan := MoveSearch(session, tasks, movable, budget).run():
                return bool(plan.victims) and self._commit(job, plan)
        session.searches.note_failure(job, MOVES, steps)
        reason = Reason.SEARCH_BUDGET_SPENT if budget.spent else Reason.NO_MOVES
        session.discard(job, DEFRAGMENT, Wait(reason, Details(protected=movable.protected())), NOTHING_STAGED)
        return False

    def _lacks_only_nodes(self, queue: QueueState, tasks: list[Task]) -> bool:
        session, request = self._session, total_request(tasks)
        if not _is_free_in_total(request.items(), 1, FreeColumns(session.cluster.table).total):
            return False
        return not (session.policy.quota_refusal(queue, request) or borrows_from_waiting(session, queue, request, ()))

    def _commit(self, job: Job, plan: MovePlan) -> bool:
        session = self._session
        statement, first = Statement(session, job, DEFRAGMENT), len(session.recorder.decisions)
        for victim in plan.victims:
            grounds = Grounds(priority=victim.job.priority, claimant_priority=job.priority)
            for task in victim.tasks:
                to = plan.destinations[task].name
                message = f"evicted to move to {to}, so that {job.key} can start ({DEFRAGMENT})"
                statement.evictions[task] = EvictionReason(
                    MOVED, job, DEFRAGMENT, victim.whole, grounds, message, "", to
                )
                session.staging.move(task, RELEASING, task.node)
        for task, node, devices in plan.placement:
            if not session.placer.fit(task).admits(node, now=False):  # it rested on where a moved pod will be
                statement.discard(Wait(Reason.NO_MOVES))
                return False
            session.staging.move(task, RESERVED, node, devices)
        if not statement.commit():
            return False
        evictions = (decision for decision in session.recorder.decisions[first:] if isinstance(decision, Evict))
        session.earmarks.moves += [move_of(session.cluster, session.cluster.tasks[e.pod], e) for e in evictions]
        return True
