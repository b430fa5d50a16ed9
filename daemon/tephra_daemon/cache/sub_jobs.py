"""Sorting the pods of a job with network terms or sub-group policies into its parts."""

from tephra_daemon.cache.matching import selects
from tephra_daemon.cache.model import Job, SubJob, SubJobKey, Task
from tephra_events.model.objects import Pod, PodGroup


def join_part(job: Job, task: Task) -> None:
    group = job.group
    if group and (group.network or group.sub_groups):
        key = _key(group, task.pod)
        if key not in job.parts:
            job.parts[key] = SubJob(job, key, group.sub_groups[key[0]] if key[1] else None)
        task.part = job.parts[key]
        task.part.count(task.status, task.node, 1)


def leave_part(task: Task) -> None:
    if part := task.part:
        part.count(task.status, task.node, -1)
        task.part = None
        if not any(part.counts):
            del part.job.parts[part.key]


def sort_again(job: Job) -> None:
    """Its group has changed."""
    if job.parts or (job.group and (job.group.network or job.group.sub_groups)):
        for task in job.tasks:
            leave_part(task)
        for task in job.tasks:
            join_part(job, task)


def _key(group: PodGroup, pod: Pod) -> SubJobKey:
    """The first policy that the pod matches, and has a value for under every key."""
    for index, policy in enumerate(group.sub_groups):
        values = tuple(pod.labels.get(key, "") for key in policy.keys)
        if values and all(values) and selects(policy.selector, pod.labels):
            return index, values
    return len(group.sub_groups), ()
