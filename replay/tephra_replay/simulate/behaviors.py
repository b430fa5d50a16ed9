"""The ways in which jobs and their controllers differ, and giving them to a part of a workload's jobs."""

from collections import Counter
from typing import NamedTuple

from msgspec.structs import replace

from tephra_replay.simulate.seeded_random import SeededRandom
from tephra_replay.simulate.workload import Job, Workload


class Mix(NamedTuple):
    """The fraction of the jobs with each behavior. The first three exclude each other, and add up to at most 1."""

    restart_job: float = 0
    drivers: float = 0
    elastic: float = 0
    after_admission: float = 0
    min_resources: float = 0
    saving: float = 1


def restarting_whole(job: Job) -> Job:
    """A Volcano Job with the policy PodEvicted -> RestartJob."""
    return job._replace(members=[member._replace(pod=replace(member.pod, essential=True)) for member in job.members])


def with_driver(job: Job) -> Job:
    """A job whose first pod is its driver. All its pods share the work, so the driver lasts until the end."""
    members = [
        member._replace(pod=replace(member.pod, role="executor" if index else "driver", essential=not index))
        for index, member in enumerate(job.members)
    ]
    return job._replace(members=members, behavior=job.behavior._replace(driver=True, elastic=True))


def with_min_resources(job: Job) -> Job:
    """A job whose minResources are the requests of its minimum of pods, as Volcano's job controller sets them."""
    total = Counter[str]()
    for member in job.members[: job.minimum]:
        total.update(member.pod.requests)
    return job._replace(group=job.group and replace(job.group, min_resources=dict(total)))


def with_mix(workload: Workload, mix: Mix, seed: int) -> Workload:
    """The workload with those behaviors. They have their own seed, so sizes, run times and arrivals stay the same."""
    random = SeededRandom(seed, "behaviors")
    jobs = [_mixed(job, mix, draw=random.fraction(), saves=random.fraction() < mix.saving) for job in workload.jobs]
    return workload._replace(jobs=jobs)


def _mixed(job: Job, mix: Mix, draw: float, saves: bool) -> Job:
    """The job with its behaviors. One draw decides, so equal fractions pick the same jobs."""
    behavior = job.behavior._replace(after_admission=draw < mix.after_admission, save_every_us=None if saves else 0)
    job = job._replace(behavior=behavior)
    if draw < mix.restart_job:
        job = restarting_whole(job)
    elif len(job.members) > 1 and draw >= 1 - mix.drivers - mix.elastic:
        job = with_driver(_elastic(job)) if draw >= 1 - mix.drivers else _elastic(job)
    return with_min_resources(job) if draw < mix.min_resources else job


def _elastic(job: Job) -> Job:
    group = job.group and replace(job.group, min_member=len(job.members) // 2)
    return job._replace(group=group, behavior=job.behavior._replace(elastic=True))
