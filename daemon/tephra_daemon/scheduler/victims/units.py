"""The ways in which one job can lose pods."""

from collections.abc import Mapping
from operator import attrgetter

from tephra_daemon.cache.model import BOUND, Job, QueueState, Task
from tephra_daemon.cache.settings import Settings
from tephra_daemon.scheduler.framework.policy import Policy
from tephra_daemon.scheduler.framework.victim import Victim
from tephra_daemon.scheduler.placement.sub_groups import by_sub_job
from tephra_daemon.scheduler.victims.weights import Costs
from tephra_events.model.objects import Pod

NOT_PREEMPTABLE = "preemptable: false"
LAST_RETRY = "maxRetry"
_BY_KEY = attrgetter("key")


def units_of(job: Job, queue: QueueState, policy: Policy, costs: Costs, *, keeps_gangs: bool) -> list[Victim]:
    """Each pod and sub-group that the job might spare, and the whole job if there is a pod that it cannot."""
    running, units = _running(job), []
    if not keeps_gangs or has_spare_pods(job):
        units += [Victim(job, queue, (task,), whole=False) for task in running]
        for sub_job, tasks in by_sub_job(running).items() if keeps_gangs and job.sub_jobs else ():
            if sub_job.policy and len(tasks) > 1:
                units.append(Victim(job, queue, tasks, whole=False))
    if (keeps_gangs and (job.min_member or job.sub_jobs)) or [task for task in running if task.pod.essential]:
        units.append(Victim(job, queue, running, whole=True))
    return _ranked(job, running, units, policy, costs)


def own_units(job: Job, queue: QueueState, policy: Policy, costs: Costs) -> list[Victim]:
    """A job can preempt only single pods of its own."""
    running = _running(job)
    return _ranked(job, running, [Victim(job, queue, (task,), whole=False) for task in running], policy, costs)


def has_spare_pods(job: Job) -> bool:
    return job.ready_count > job.min_member


def own_protection(pod: Pod, settings: Settings) -> str:
    """What the pod itself says against every eviction. Empty if nothing."""
    if not pod.preemptable:
        return NOT_PREEMPTABLE
    return LAST_RETRY if pod.last_retry and settings.protect_last_retry else ""


def why_unevictable(task: Task, unevictable: Mapping[Task, str], settings: Settings) -> str:
    """Empty if nothing stands in the way. An entry of `unevictable` overrides the lack of a logged Bind."""
    return own_protection(task.pod, settings) or unevictable.get(
        task, "" if task.pod.node or task.bind else "a bind in this session"
    )


def _running(job: Job) -> list[Task]:
    running = [task for task in job.tasks if task.status is BOUND]
    running.sort(key=_BY_KEY)
    return running


def _ranked(job: Job, running: list[Task], units: list[Victim], policy: Policy, costs: Costs) -> list[Victim]:
    costs.assign(job, units)
    of_job = (not policy.binds_whole or has_spare_pods(job), *policy.job_rank(job, as_victim=True))
    keys = {task: policy.task_key(task) for task in running}
    for victim in units:
        victim.rank = of_job + (
            keys[victim.tasks[0]] if len(victim.tasks) == 1 else min(map(keys.__getitem__, victim.tasks))
        )
    return units
