"""The ways in which a reservation ends: it is bound, moved or outranked (law 7)."""

from tephra_daemon.cache.capacity import slots_now_on
from tephra_daemon.cache.model import BOUND, PENDING, RELEASING, RESERVED, Job, Status, Task
from tephra_daemon.scheduler.budget import SearchBudget
from tephra_daemon.scheduler.framework.quota import excess
from tephra_daemon.scheduler.packing.search import all_alike, pack
from tephra_daemon.scheduler.placement.selections import least_request, total_request
from tephra_daemon.scheduler.session.borrowing import borrows_from_waiting
from tephra_daemon.scheduler.session.eligibility import lasting_blocker
from tephra_daemon.scheduler.session.provisioning import awaited_volumes
from tephra_daemon.scheduler.session.session import Session
from tephra_daemon.scheduler.session.statement import Statement
from tephra_daemon.scheduler.staging import Place, places_of
from tephra_events.model.reasons import Reason

UPKEEP = "upkeep"
"""The action named in decisions that no configured action makes."""

_MOST_SHAPES_COUNTED = 16

Reservations = list[Place]


def might_bind(session: Session, job: Job) -> bool:
    """False if too few of the job's reserved tasks have capacity now, on their own nodes or on any."""
    shapes, nodes = {task.shape.asked for task in job.reserved}, {task.node for task in job.reserved if task.node}
    if len(shapes) > _MOST_SHAPES_COUNTED:
        return True
    slots = sum([session.placer.view(shape).total_slots(now=True) for shape in shapes])
    slots += sum([slots_now_on(node, shape) for node in nodes for shape in shapes])
    return slots >= (session.policy.bind_gap(job) or 1)


def bind_reserved(session: Session, job: Job, action: str) -> bool:
    """Bind the job's reserved tasks where there is capacity now: on their own nodes, or else on any."""
    if not might_bind(session, job):
        return False
    if any(task.backs_off(session.now_us) for task in job.reserved) or _quota_rests_on_evictions(session, job):
        return False
    if awaited_volumes(session.cluster, job):
        return False
    statement, staging, placer = Statement(session, job, action), session.staging, session.placer
    reservations = unreserve_all(statement, job, Reason.MOVED)
    tasks = [task for task, *_ in reservations]
    unreserved = staging.mark()
    for own_node_only in (True, False):
        for task, own, devices in reservations:
            if task.status is PENDING and _within_quota(session, job, [task], hard_only=True):
                fit = placer.fit(task)
                if node := (own if fit.admits(own, now=True) else None) if own_node_only else fit.best(now=True):
                    staging.move(task, BOUND, node, devices if node is own else ())
    _undo_split_sub_groups(session, tasks)
    stuck = session.policy.bind_gap(job) or (job.sub_jobs and all(task.status is PENDING for task in tasks))
    if stuck and (job.sub_jobs or not all_alike(placer.group(tasks))):
        staging.rollback(unreserved)
        if _within_quota(session, job, tasks, hard_only=True):
            pack(
                staging,
                placer,
                tasks,
                SearchBudget(len(tasks) + session.cluster.settings.search_budget // 10),
                now=True,
            )
            _undo_split_sub_groups(session, tasks)
    if session.policy.bind_gap(job) or all(task.status is PENDING for task in tasks):
        statement.rollback()
        return False
    put_back(session, job, reservations, hard_only=True)
    return statement.commit()


def _quota_rests_on_evictions(session: Session, job: Job) -> bool:
    """Until its pod is seen terminating an eviction can be refused, which must not leave the queue over (law 3)."""
    limits = session.policy.limits(job.queue, hard_only=True) if job.queue else []
    if not (job.queue and limits):
        return False
    moved = (*session.cluster.unsettled.values(), *session.evicted)
    unsure = (task for task in moved if not task.pod.terminating)
    leaving = [(t, t.job.queue) for t in dict.fromkeys(unsure) if t.status is RELEASING and t.job]
    wanted = total_request(list(job.reserved))
    for limit in limits:
        queues = limit.owner.queues if limit.owner else (job.queue,)
        used = total_request([task for task, queue in leaving if queue in queues])
        used.add(job.queue.allocated.items())
        if excess((limit,), used.less(wanted), wanted):
            return True
    return False


def outranked_by(session: Session, job: Job) -> list[Job]:
    """Only within a queue: across queues, a reclaimed pod could take back the capacity that its eviction freed."""
    if not (job.queue and job.queue.reserving and session.policy.outranks):
        return []
    lower = [other for other in job.queue.reserving if other.priority < job.priority]
    if not (lower and (tasks := session.placeable(job))):
        return []
    # As in preempt, an optional pod never costs a gang, and a job does not borrow what a waiting queue would reclaim.
    if job.runs_without_more_pods:
        lower = [other for other in lower if other.min_member <= 1]
    request = least_request(tasks, min(session.policy.reserve_gap(job) or 1, len(tasks)))
    displaced = (task for other in lower for task in other.reserved)
    if borrows_from_waiting(session, job.queue, request, displaced):
        return []
    return sorted(lower, key=session.policy.job_key)


class Outranking:
    """The reservations of jobs of lower priority, taken away for an attempt. Those that still fit are given back."""

    def __init__(self, statement: Statement, lower: list[Job]) -> None:
        self._session = statement.session
        self._reservations = {job: unreserve_all(statement, job, Reason.OUTRANKED) for job in lower}

    def give_back(self) -> None:
        for job, reservations in self._reservations.items():
            put_back(self._session, job, reservations, hard_only=False)


def unreserve_all(statement: Statement, job: Job, reason: Reason) -> Reservations:
    """In the order in which they were made, which is one in which their affinities can be met."""

    def made(task: Task) -> tuple[int, int, str]:
        return (task.reservation.session, task.reservation.index, "") if task.reservation else (2**63, 0, task.key)

    reservations = places_of(sorted(job.reserved, key=made))
    for task, *_ in reservations:
        statement.unreserve(task, reason)
    return reservations


def put_back(session: Session, job: Job, reservations: Reservations, *, hard_only: bool) -> None:
    """A gang that cannot have enough of its reservations back gets none."""
    staging = session.staging
    start = staging.mark()
    for task, node, devices in reservations:
        usable = task.status is PENDING and not lasting_blocker(task)
        if (
            usable
            and _within_quota(session, job, [task], hard_only)
            and session.placer.fit(task).admits(node, now=False)
        ):
            staging.move(task, RESERVED, node, devices)
    _undo_split_sub_groups(session, [task for task, *_ in reservations if task.status is RESERVED], RESERVED)
    if session.policy.binds_whole and job.gap(RESERVED):
        staging.rollback(start)


def _undo_split_sub_groups(session: Session, tasks: list[Task], *counted: Status) -> None:
    for task in tasks:
        if task.sub_job and task.status is not PENDING and task.sub_job.gap(*counted):
            session.staging.move(task, PENDING)


def _within_quota(session: Session, job: Job, tasks: list[Task], hard_only: bool) -> bool:
    """A reservation has had its share checked. Checking again could waste the evictions that were made for it."""
    return bool(job.queue and not session.policy.quota_refusal(job.queue, total_request(tasks), hard_only=hard_only))
