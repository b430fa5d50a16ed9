"""What keeps a job or a task from being tried at all."""

from tephra_daemon.cache.model import PENDING, RESERVED, Job, Task
from tephra_daemon.scheduler.framework.policy import Policy
from tephra_daemon.scheduler.framework.quota import loggable
from tephra_daemon.scheduler.placement.sub_groups import lacking_groups
from tephra_daemon.scheduler.waits import Wait
from tephra_events.model.reasons import Details, Reason


def lasting_blocker(task: Task) -> Wait | None:
    pod = task.pod
    if pod.gates:
        return Wait(Reason.GATED, Details(subject=f"{pod.gates[0]} on {task.key}"))
    if pod.unsupported:
        return Wait(Reason.UNSUPPORTED, Details(subject=f"{pod.unsupported[0]} of {task.key}"))
    if task.shape.storage.obstacle:
        return Wait(Reason.VOLUME_UNREADY, Details(subject=task.shape.storage.obstacle))
    if obstacle := task.shape.claim_obstacle:
        of_pod = f" of {task.key}" if obstacle.reason is Reason.UNSUPPORTED else ""
        return Wait(obstacle.reason, Details(subject=obstacle.subject + of_pod))
    return None


def task_blocker(task: Task, now_us: int) -> Wait | None:
    if task.backoff and task.backs_off(now_us):
        return Wait(Reason.BACKOFF, Details(subject=task.key, until_us=task.backoff.until_us))
    return lasting_blocker(task)


def missing_objects(job: Job) -> Wait | None:
    """These keep a job from being admitted, too."""
    if job.group is None or job.queue is None:
        return Wait(Reason.GROUP_MISSING, Details(subject=job.key))
    if job.queue.spec is None:
        return Wait(Reason.QUEUE_MISSING, Details(subject=job.queue.name))
    if job.group.unsupported:
        return Wait(Reason.UNSUPPORTED, Details(subject=f"{job.group.unsupported[0]} of {job.key}"))
    return None


def missing_pods(job: Job) -> Wait | None:
    gap = job.gap(RESERVED, PENDING)
    if not gap:
        return None
    if job.group and job.sub_jobs and (lacking := lacking_groups(job, RESERVED, PENDING)):
        policy, count = job.group.sub_groups[min(lacking)], lacking[min(lacking)]
        size = max(policy.size, 1)
        needed, found = (loggable(groups * size) for groups in (policy.min_groups, policy.min_groups - count))
        return Wait(Reason.NOT_ENOUGH_PODS, Details(sub_group=policy.name or "-", pods_needed=needed, pods_found=found))
    role, gap = next(iter(job.role_gaps(RESERVED, PENDING).items()), (None, gap))
    minimum = job.min_member if role is None else job.role_minimums[role]
    return Wait(Reason.NOT_ENOUGH_PODS, Details(subject=role or "", pods_needed=minimum, pods_found=minimum - gap))


def job_blocker(job: Job, policy: Policy, now_us: int) -> Wait | None:
    """A blocked task blocks its job if the others cannot reach the minimum, or there are no others."""
    if (
        wait := missing_objects(job)
        or (job.queue and policy.queue_fault(job.queue))
        or policy.unknown_tier(job)
        or (missing_pods(job) if policy.validates_gangs else None)
    ):
        return wait
    blocked = [task for task in job.pending if task_blocker(task, now_us)]
    if not blocked:
        return None
    usable = [task for task in job.pending if not task_blocker(task, now_us)]
    need = policy.need(job, job.gap(RESERVED) if policy.binds_whole else 0, RESERVED)
    if need.met_by(usable) or (job.reserved and not policy.reserve_gap(job)):
        return None
    return task_blocker(min(blocked, key=lambda task: task.key), now_us)  # the plugins may not be open yet


def unsupported(job: Job, policy: Policy, now_us: int) -> Wait | None:
    """The job's blocker, if no amount of capacity would end it and Tephra cannot say what the job will need."""
    if job.queue and job.queue.spec and (wait := policy.queue_fault(job.queue) or policy.unknown_tier(job)):
        return wait
    if not (
        (job.group and job.group.unsupported) or any(t.pod.unsupported or t.shape.claim_obstacle for t in job.pending)
    ):
        return None
    wait = job_blocker(job, policy, now_us)
    return wait if wait and wait.reason is Reason.UNSUPPORTED else None


def cannot_start(job: Job, policy: Policy, now_us: int) -> list[Task] | None:
    """The pending tasks that no amount of capacity would start, or None if nothing of the kind holds the job."""
    if unsupported(job, policy, now_us) or (job.queue and policy.closed(job.queue)):
        return list(job.pending)
    blocked = [task for task in job.pending if lasting_blocker(task)]
    if not blocked:
        return None
    need = policy.need(job, job.gap(RESERVED) if policy.binds_whole else 0, RESERVED)
    return blocked if need.met_by([task for task in job.pending if not lasting_blocker(task)]) else list(job.pending)


def is_unstarted(job: Job, policy: Policy) -> bool:
    """Whether it still needs capacity before it can do any work."""
    return bool(policy.reserve_gap(job)) or not (job.ready_count or job.reserved)


class PlaceableTasks:
    """Called with a job, it gives the pending tasks that may be tried in one session, in task order."""

    def __init__(self, policy: Policy, now_us: int) -> None:
        self._policy, self._now_us = policy, now_us
        self._ordered: dict[Job, list[Task]] = {}

    def __call__(self, job: Job) -> list[Task]:
        if job not in self._ordered:
            tasks = [task for task in (*job.pending, *job.reserved) if not task_blocker(task, self._now_us)]
            self._ordered[job] = sorted(tasks, key=self._policy.task_key) if len(tasks) > 1 else tasks
        return [task for task in self._ordered[job] if task.status is PENDING]
