"""Looking ahead for placements that the next session would undo (law 16).

The order of turns avoids most of them. But a later placement can expose an earlier one: it may take their queue over
its deserved, for one. So the same turns are taken again as if all that was placed were running, and then undone.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tephra_daemon.cache.model import BOUND, Job, QueueState, Task
from tephra_daemon.scheduler.actions.allocate import allocate, is_candidate
from tephra_daemon.scheduler.budget import StepCounter
from tephra_daemon.scheduler.framework.interface import VictimPlugin
from tephra_daemon.scheduler.session.earmarks import NodeExclusion
from tephra_daemon.scheduler.session.session import Session
from tephra_events.model.decisions import Bind, Evict, Release, Reserve
from tephra_events.model.reasons import Reason

_MOST_SESSIONS_AHEAD = 2


def regrets(session: Session, earlier: Sequence[NodeExclusion], steps: StepCounter) -> list[NodeExclusion]:
    """The exclusions that would keep the session from its regrets, beyond those that it already had.

    The lookahead has a session's budget of its own, of which `steps` are gone.
    """
    if exclusions := _outranked_preemptors(session):
        return exclusions
    tasks = session.cluster.tasks
    placed = {tasks[d.pod]: None for d in session.recorder.decisions if isinstance(d, Bind | Reserve)}
    if not _any_exposed(session, {task.job: None for task in placed if task.job}):
        return []
    with _looking_ahead(session, list(placed)) as ahead:
        ahead.searches.counter, ahead.searches.most_steps = steps, session.searches.most_steps
        for _ in range(_MOST_SESSIONS_AHEAD):
            before = ahead.recorder.eviction_count
            allocate(ahead)
            exclusions = _exclusions(ahead, placed, earlier)
            if exclusions or ahead.recorder.eviction_count == before:
                break
    return exclusions


def _outranked_preemptors(session: Session) -> list[NodeExclusion]:
    """Jobs that evicted, and then lost the capacity to a higher priority that borrows and so had a later turn."""
    jobs, exclusions = session.cluster.jobs, []
    preemptors: set[str | None] = set()
    outranked: dict[str, None] = {}
    for decision in session.recorder.decisions if session.recorder.eviction_count else ():
        if isinstance(decision, Evict):
            preemptors.add(decision.for_job)
        elif isinstance(decision, Release) and decision.reason == Reason.OUTRANKED and decision.job in preemptors:
            outranked[decision.job] = None
        elif isinstance(decision, Bind | Reserve) and outranked:
            lost = (jobs[key] for key in outranked if key != decision.job and not jobs[key].reserved)
            exclusions += [NodeExclusion(jobs[decision.job], job, _all_rows(session), only_victim=True) for job in lost]
            outranked = {}
    return exclusions


def _all_rows(session: Session) -> frozenset[int]:
    return frozenset(range(session.cluster.table.size))


def _any_exposed(session: Session, placed: dict[Job, None]) -> bool:
    """False if no waiting job could evict any of these. It is only to save the lookahead."""
    policy = session.policy
    if not (placed and (policy.preempting or policy.reclaiming)):
        return False
    preemptors = _possible_preemptors(session)
    return any(
        (policy.preempting and queue in preemptors)
        or (preemptors - {queue} and any(_may_lose(policy.victim_tiers[a], queue) for a in policy.reclaiming))
        for queue in {job.queue for job in placed if job.queue}
    )


def _possible_preemptors(session: Session) -> set[QueueState]:
    """The queues with a waiting job that evicting might help."""
    session.classes.catch_up()
    session.earmarks.apply_for(None)
    supply = session.victim_supply()
    queues = {queue for queue, least in session.parked.least_requests().items() if supply.might_help(queue, least)}
    for alike in filter(is_candidate, session.classes.active):
        queue, job = alike.queue, alike.first
        tasks = session.placeable(job) if job.pending and queue not in queues else []
        if queue and tasks and supply.might_help(queue, session.policy.least_request(job, tasks)):
            queues.add(queue)
    return queues


def _may_lose(tiers: list[list[VictimPlugin]], queue: QueueState) -> bool:
    return all(plugin.may_lose(queue) for tier in tiers for plugin in tier)


@contextmanager
def _looking_ahead(session: Session, placed: list[Task]) -> Iterator[Session]:
    """A session in which every reserved pod is bound, and all binds count as earlier ones."""
    cluster, ahead = session.cluster, session.lookahead()
    reserved = [task for job in cluster.reserving for task in job.reserved]
    restarting, assumed = session.demand.restarting, dict(cluster.volumes.assumed)
    session.earmarks.apply_for(None)
    for task in reserved:
        ahead.staging.move(task, BOUND, task.node)
    ahead.committed_mark = ahead.staging.mark()
    session.victims.count_as_bound(placed + reserved)
    try:
        yield ahead
    finally:
        session.earmarks.apply_for(None)
        ahead.staging.rollback()
        session.victims.count_as_bound([])
        session.demand.restarting, cluster.volumes.assumed = restarting, assumed


def _exclusions(ahead: Session, placed: dict[Task, None], earlier: Sequence[NodeExclusion]) -> list[NodeExclusion]:
    cluster, decisions = ahead.cluster, ahead.recorder.decisions
    evictions = (d for d in decisions if isinstance(d, Evict) and cluster.tasks[d.pod] in placed)
    exclusions = []
    for victim, preemptor in {(d.job, d.for_job): None for d in evictions if d.for_job != d.job}:
        rows = frozenset(cluster.nodes[d.node].row for d in decisions if isinstance(d, Reserve) and d.job == preemptor)
        exclusion = NodeExclusion(cluster.jobs[preemptor or ""], cluster.jobs[victim], rows, only_victim=False)
        # Closing the preemptor's nodes does not help if it is the victim's quota that it is after.
        if any(other.victim is exclusion.victim for other in earlier):
            exclusion = exclusion._replace(rows=_all_rows(ahead), only_victim=True)
        exclusions.append(exclusion)
    return exclusions
