"""Sorting the pods of a job with network terms or sub-group policies into its sub-jobs."""

from tephra_daemon.cache.matching import selects
from tephra_daemon.cache.model import Job, SubJob, SubJobKey, Task
from tephra_events.model.objects import Pod, PodGroup


def join_sub_job(job: Job, task: Task) -> None:
    group = job.group
    if group and (group.network or group.sub_groups):
        key = _key(group, task.pod)
        if key not in job.sub_jobs:
            job.sub_jobs[key] = SubJob(job, key, group.sub_groups[key[0]] if key[1] else None)
        task.sub_job = job.sub_jobs[key]
        task.sub_job.count(task.status, task.node, 1)


def leave_sub_job(task: Task) -> None:
    if sub_job := task.sub_job:
        sub_job.count(task.status, task.node, -1)
        task.sub_job = None
        if not any(sub_job.counts):
            del sub_job.job.sub_jobs[sub_job.key]


def reassign_sub_jobs(job: Job) -> None:
    """Its group has changed."""
    if job.sub_jobs or (job.group and (job.group.network or job.group.sub_groups)):
        for task in job.tasks:
            leave_sub_job(task)
        for task in job.tasks:
            join_sub_job(job, task)


def _key(group: PodGroup, pod: Pod) -> SubJobKey:
    """The first policy that the pod matches, and has a value for under every key."""
    for index, policy in enumerate(group.sub_groups):
        values = tuple(pod.labels.get(key, "") for key in policy.keys)
        if values and all(values) and selects(policy.selector, pod.labels):
            return index, values
    return len(group.sub_groups), ()
