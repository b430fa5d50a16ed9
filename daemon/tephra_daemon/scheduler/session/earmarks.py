"""The capacity that is earmarked in this session, and whom it is kept from."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from tephra_daemon.cache.capacity import free_on
from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.features.earmarked import EarmarkedCapacity
from tephra_daemon.cache.features.moves import Moves, is_replaced_by, workload_of
from tephra_daemon.cache.features.short_gangs import ShortGangs
from tephra_daemon.cache.model import Job, NodeState, QueueState, Task
from tephra_daemon.cache.resources import Pairs, Resources
from tephra_daemon.scheduler.framework.job_classes import JobClasses
from tephra_daemon.scheduler.framework.policy import Policy
from tephra_daemon.scheduler.framework.quota import Limit
from tephra_daemon.scheduler.session.eligibility import is_unstarted
from tephra_daemon.scheduler.waits import Wait
from tephra_events.model.checkpoint import Move
from tephra_events.model.reasons import Details, Reason

_NO_ROWS = frozenset[int]()
_NOTHING = (), False, _NO_ROWS, ()


@dataclass(eq=False)
class Earmark:
    """Capacity on some nodes, and quota, that is set aside for a job which has waited long."""

    job: Job
    placement: dict[Task, NodeState]
    owed: dict[NodeState, Resources]
    """What must stay idle on each node. Pods that are known to end in time make up the rest."""
    quota: Resources
    """What its queue will be allocated on top of what it is now."""
    limits: Sequence[Limit]
    """Those that the quota is kept under."""
    start_us: int | None
    pods_found: int
    until_us: int = 0


class NodeExclusion(NamedTuple):
    """Nodes that are closed to some jobs of a queue, because a waiting job would evict them from there (law 16)."""

    preemptor: Job
    victim: Job
    rows: frozenset[int]
    only_victim: bool
    """If not, it applies to every job of the victim's queue that has no higher priority."""

    def applies_to(self, job: Job) -> bool:
        alike = job.queue is self.victim.queue and job.priority <= self.victim.priority and job is not self.preemptor
        return job is self.victim or (alike and not self.only_victim)


def run_time_us(task: Task) -> int | None:
    return task.pod.run_time_us or (task.job.group.run_time_us if task.job and task.job.group else None)


class Earmarks:
    """The earmarks of one session."""

    def __init__(self, cluster: Cluster, policy: Policy, classes: JobClasses, now_us: int) -> None:
        self._cluster, self._policy, self._classes, self._now_us = cluster, policy, classes, now_us
        self.active: list[Earmark] = []
        """In order of precedence."""
        self.exclusions: Sequence[NodeExclusion] = ()
        self.moves = Moves.of(cluster).in_force(now_us)
        self.applied: tuple[tuple[Earmark, ...], bool, frozenset[int], tuple[Move, ...]] = _NOTHING
        """The earmarks that are hidden, whether from a job that evicts, the rows of exclusions, and the moves."""
        self._passed_over: dict[Hashable, str] = {}

    def pass_over(self, job: Job, why: str) -> None:
        """Note why nothing is kept for this job or those like it, though they have waited long enough."""
        self._passed_over[self._like(job)] = why

    def _like(self, job: Job) -> Hashable:
        """It outlasts the job's admission."""
        job_class = self._classes.of(job)
        return job_class and (job_class.template.key, job_class.state.passed)

    def annotated(self, job: Job, wait: Wait) -> Wait:
        """The wait, with the earmark that is in the job's way, or the reason why it has none itself."""
        details = wait.details
        why = self._passed_over.get(self._like(job)) if self._passed_over else None
        if why and all(earmark.job is not job for earmark in self.active):
            details = replace(details, not_kept=why)
        if "KeptForAnotherJob" in details.rejected and (active := self._closed_to(job, may_borrow=True)):
            details = replace(
                details, kept_for=active[0].job.key, longest_run_us=self._longest_run_us(active[0]) or None
            )
        elif "KeptForAnotherJob" in details.rejected and (exclusions := self._exclusions_for(job)):
            details = replace(details, kept_for=exclusions[0].preemptor.key)
        elif "KeptForAnotherJob" in details.rejected and (moves := self._moves_of_others(job)):
            details = replace(details, kept_for=moves[0].job)
        return wait if details is wait.details else Wait(wait.reason, details)

    def wait_of(self, job: Job) -> Wait | None:
        for earmark in self.active:
            if earmark.job is job and is_unstarted(job, self._policy):
                details = Details(
                    pods_needed=len(earmark.placement),
                    pods_found=earmark.pods_found,
                    until_us=earmark.until_us,
                    kept={task.key: node.name for task, node in earmark.placement.items()},
                    expected_start_us=earmark.start_us,
                )
                return Wait(Reason.ROOM_KEPT, details)
        return None

    def apply_for(self, job: Job | None, *, may_borrow: bool = True) -> None:
        """Hide the capacity that this job may not take, and show the rest. Call it between statements.

        A job that evicts may not borrow, and is kept off those nodes, or it could replace a pod that ends in time.
        """
        if not (self.active or self.exclusions or self.moves) or (job is None and self.applied == _NOTHING):
            return
        applied = tuple(self._closed_to(job, may_borrow)) if job else ()
        evicting = bool(applied) and not may_borrow
        excluded = _NO_ROWS.union(*(exclusion.rows for exclusion in self._exclusions_for(job)))
        moves = self._moves_of_others(job) if job and self.moves else ()
        excluded |= self._closed_by(moves, job, may_borrow) if job and moves else _NO_ROWS
        if self.applied == (applied, evicting, excluded, moves):
            return
        self.applied, hidden = (applied, evicting, excluded, moves), EarmarkedCapacity.of(self._cluster)
        hidden.replace({})  # so that what is idle can be read
        owed = {node: amounts for earmark in applied for node, amounts in earmark.owed.items()}
        closed = excluded.union(node.row for node in owed if evicting)
        quotas: dict[QueueState, tuple[Resources, Sequence[Limit]]] = {}
        for earmark in applied:
            if earmark.job.queue:
                quotas.setdefault(earmark.job.queue, (Resources(), earmark.limits))[0].add(earmark.quota.items())
        for move in moves:
            if (node := self._cluster.nodes.get(move.node)) and node.spec:
                owed[node] = Resources(owed.get(node, ()))
                owed[node].add(move.request.items())
            if queue := self._cluster.queues.get(move.queue):
                limits = self._policy.limits(queue, hard_only=True)
                quotas.setdefault(queue, (Resources(), limits))[0].add(move.request.items())
        hidden.replace({node: _idle_part(node, amounts) for node, amounts in owed.items()}, closed)
        self._policy.earmarked = quotas

    def _moves_of_others(self, job: Job) -> tuple[Move, ...]:
        waiting = {workload_of(task.pod): task for task in (*job.pending, *job.reserved)}.values()
        return tuple(
            move for move in self.moves if move.job != job.key and not any(is_replaced_by(move, t) for t in waiting)
        )

    def _closed_by(self, moves: Sequence[Move], job: Job, may_borrow: bool) -> frozenset[int]:
        """The destinations that it could spoil by more than their totals: by a device, an anti-affinity or a move.

        If it has a reservation or a destination on one, that was there when the other was chosen.
        """
        is_risky = not may_borrow or any(shape.affinity_terms for shape in job.shapes)
        names = {move.node for move in moves if move.exclusive or is_risky}
        names -= {move.node for move in self.moves if move not in moves}
        nodes = set(map(self._cluster.nodes.get, names)) - {task.node for task in job.reserved}
        return frozenset(node.row for node in nodes if node and node.spec)

    def moved_jobs(self) -> list[Job]:
        """The waiting jobs for which some move holds capacity."""
        if not self.moves:
            return []
        keys, workloads = {move.job for move in self.moves}, {move.workload for move in self.moves}
        waiting = self._cluster.waiting
        return [job for job in waiting if job.key in keys or any(workload_of(t.pod) in workloads for t in job.pending)]

    def _exclusions_for(self, job: Job | None) -> list[NodeExclusion]:
        return [exclusion for exclusion in self.exclusions if job and exclusion.applies_to(job)]

    def _closed_to(self, job: Job, may_borrow: bool) -> list[Earmark]:
        closed = []
        for earmark in self.active:
            if earmark.job is job:
                break
            passes = self._policy.goes_before(job, earmark.job) or ShortGangs.of(self._cluster).is_short(job)
            if is_unstarted(earmark.job, self._policy) and not (
                passes or (may_borrow and self._ends_in_time(job, earmark))
            ):
                closed.append(earmark)
        return closed

    def _longest_run_us(self, earmark: Earmark) -> int:
        return max(0, (earmark.start_us or 0) - self._now_us - self._policy.config.earmark_limits.margin_us)

    def _ends_in_time(self, job: Job, earmark: Earmark) -> bool:
        longest_us = self._longest_run_us(earmark)
        times = (run_time_us(task) for tasks in (job.pending, job.reserved) for task in tasks)
        return all(time_us is not None and time_us <= longest_us for time_us in times)


def _idle_part(node: NodeState, owed: Resources) -> Pairs:
    """No more than is idle, so that the node is not overfull and nobody evicts to make up the difference."""
    amounts = ((name, min(amount, free_on(node, name))) for name, amount in owed.items())
    return tuple(pair for pair in amounts if pair[1] > 0)
