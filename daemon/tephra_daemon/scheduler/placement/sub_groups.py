"""Choosing which of a job's sub-groups start. One starts whole or not at all."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, islice, product

from tephra_daemon.cache.model import Job, Status, SubJob, Task

MOST_CHOICES = 64


def by_sub_job(tasks: Iterable[Task]) -> dict[SubJob, list[Task]]:
    """Unstarted ones first, then by the highest pod priority, the first value as a number, and name."""
    sub_jobs: dict[SubJob, list[Task]] = {}
    for task in tasks:
        if task.sub_job:
            sub_jobs.setdefault(task.sub_job, []).append(task)
    if len(sub_jobs) < 2:
        return sub_jobs

    def order(sub_job: SubJob) -> tuple[object, ...]:
        value = sub_job.key[1][0] if sub_job.policy else ""
        number = int(value) if value.isascii() and value.isdigit() and len(value) < 19 else 0
        return not sub_job.gap(), -max(task.pod.priority or 0 for task in sub_jobs[sub_job]), number, sub_job.key

    return {sub_job: sub_jobs[sub_job] for sub_job in sorted(sub_jobs, key=order)}


def lacking_groups(job: Job, *counted: Status) -> dict[int, int]:
    """How many more whole sub-groups each policy needs, by its index."""
    lacking = {index: policy.min_groups for index, policy in enumerate(job.group.sub_groups if job.group else ())}
    for sub_job in job.sub_jobs.values():
        if sub_job.policy and not sub_job.gap(*counted):
            lacking[sub_job.key[0]] -= 1
    return {index: count for index, count in lacking.items() if count > 0}


def sub_job_choices(
    sub_jobs: dict[SubJob, list[Task]], lacking: dict[int, int], pods: int, counted: Sequence[Status]
) -> Iterator[list[SubJob]]:
    """Sets of sub-groups to start that give each policy what it lacks, and have enough pods with those that run."""
    unstarted = [sub_job for sub_job, members in sub_jobs.items() if 0 < sub_job.gap(*counted) <= len(members)]
    running = sum(len(members) for sub_job, members in sub_jobs.items() if not sub_job.gap(*counted))
    of_policy = {index: [sub_job for sub_job in unstarted if sub_job.key[0] == index] for index in lacking}
    if any(len(of_policy[index]) < count for index, count in lacking.items()):
        return
    for picks in islice(product(*(_some(of_policy[index], count) for index, count in lacking.items())), MOST_CHOICES):
        required = dict.fromkeys(sub_job for pick in picks for sub_job in pick)
        others = [sub_job for sub_job in unstarted if sub_job not in required]
        largest = sorted((len(sub_jobs[sub_job]) for sub_job in others), reverse=True)
        enough = running + sum(len(sub_jobs[sub_job]) for sub_job in required)
        for count, size in enumerate((0, *largest)):
            enough += size
            if enough >= pods:
                yield from ([*required, *more] for more in _some(others, count))


def _some(sub_jobs: list[SubJob], count: int) -> Iterator[tuple[SubJob, ...]]:
    return islice(combinations(sub_jobs, count), MOST_CHOICES)
