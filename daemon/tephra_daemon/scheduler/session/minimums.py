"""Questions about a job's minimum as a whole: whether it surely cannot be placed, and whether it can at all."""

from collections.abc import Mapping, Sequence

from tephra_daemon.cache.model import Job, QueueState, Task
from tephra_daemon.cache.shapes import Shape
from tephra_daemon.scheduler.budget import SearchBudget
from tephra_daemon.scheduler.framework.quota import loggable
from tephra_daemon.scheduler.packing.domain_capacity import DomainCapacity, has_free
from tephra_daemon.scheduler.packing.search import pack
from tephra_daemon.scheduler.placement.selections import least_request, selections, total_request
from tephra_daemon.scheduler.session.session import Session
from tephra_daemon.scheduler.topology.domains import network_of
from tephra_daemon.scheduler.waits import Wait, without_pods
from tephra_events.model.reasons import Details, Reason


def sure_obstacle(session: Session, queue: QueueState, job: Job, tasks: Sequence[Task]) -> Wait | None:
    """What bounds alone show to stop the job's next step. NoNodeFits comes without its numbers.

    A capability comes first, since more nodes would not help. A share comes last, since more nodes would raise it.
    """
    policy = session.policy
    needed = policy.bind_gap(job) or 1
    least = least_request(tasks, needed)
    if wait := policy.quota_refusal(queue, least, hard_only=True):
        return wait
    groups = session.placer.group(tasks)
    slots = sum(min(len(members), fit.most_placeable(False, alone=len(groups) == 1)) for fit, members in groups.items())
    if slots < needed or (job.sub_jobs and not _some_domain_might_hold(session, job, tasks, needed, least)):
        return Wait(Reason.NO_NODE_FITS)
    return policy.quota_refusal(queue, least)


def lacks_slots(session: Session, job: Job, shapes: Mapping[Shape, int]) -> bool:
    """Whether the nodes' resources alone rule out the job's next step. `shapes` counts its waiting pods."""
    slots = sum([min(pods, session.placer.view(shape).total_slots(now=False)) for shape, pods in shapes.items()])
    return slots < (session.policy.bind_gap(job) or 1)


def _some_domain_might_hold(
    session: Session, job: Job, tasks: Sequence[Task], pods: int, least: dict[str, int]
) -> bool:
    network = network_of(session.cluster)
    enough = has_free(network, least)
    domains = [domain for domain in network.listed(network.open_to(job)) if enough[domain.position]]
    return bool(domains) and DomainCapacity(session.placer, tasks, now=False).any_holds(domains, pods)


def overused(session: Session, queue: QueueState) -> Wait | None:
    if not session.policy.overused(queue):
        return None
    used = {name: loggable(amount) for name, amount in without_pods(queue.allocated).items()}
    return Wait(Reason.QUEUE_OVERUSED, Details(subject=queue.name, used=used))


def capped(session: Session, queue: QueueState) -> Wait | None:
    """Why the queue is allocated nothing more, if shares are not lent."""
    return None if session.cluster.settings.lend_shares else overused(session, queue)


def stage_minimum(
    session: Session, job: Job, tasks: Sequence[Task], *, now: bool, quota: bool = True, counted: bool = True
) -> bool | None:
    """Search for some of the tasks that bring the job to its minimum, and stage them. None if the budget runs out."""
    need = session.policy.need(job, session.policy.bind_gap(job))
    counter = session.searches.counter if counted else None
    budget = SearchBudget(session.cluster.settings.search_budget // 5 + 2 * need.pods, counter)
    for chosen in selections(session.placer, tasks, need):
        refused = quota and job.queue and session.policy.quota_refusal(job.queue, total_request(chosen))
        if not refused and pack(session.staging, session.placer, chosen, budget, now=now):
            return True
        if not budget.spend(1 + len(tasks) // 16):
            return None
    return False
