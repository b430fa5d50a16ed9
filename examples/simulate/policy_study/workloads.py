"""Seeded workloads that are made to need one policy each. A job is a row of `tephra simulate --pods`."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tephra_replay.simulate.seeded_random import SeededRandom

HOUR, DAY = 3600, 86_400
_SMALL = {1: 6, 2: 3, 4: 1}
"""How often a small job has each number of GPUs."""


class Job(NamedTuple):
    """Times are in seconds, and `gpu` is for each pod."""

    submit: int
    duration: int
    gpu: int
    pods: int = 1
    namespace: str = "default"
    queue: str = "default"


class Workload(NamedTuple):
    """Jobs, and the number of 8-GPU nodes that they run on."""

    nodes: int
    jobs: list[Job]


def flood(seed: int, days: float, nodes: int = 4) -> Workload:
    """One tenant submits 70% of the day's GPU-hours at once each day. Another's 15% arrive at random."""
    random, gpus = SeededRandom(seed, "flood"), 8 * nodes
    jobs = list(_stream(random, _SMALL, 0.15 * gpus, days, "light"))
    for start in range(0, round(days * DAY), DAY):
        jobs += [job._replace(submit=start) for job in _batch(random, _SMALL, 0.7 * gpus * DAY, "heavy")]
    return Workload(nodes, jobs)


def rivals(seed: int, days: float, nodes: int = 4) -> Workload:
    """Two tenants each have more whole-cluster gangs than could run in the time. The median one takes a day."""
    jobs = []
    for tenant in "ab":
        random, total = SeededRandom(seed, tenant), 0
        while total < days * DAY:
            jobs.append(Job(0, round(random.log_normal(DAY, 0.9)), 8, nodes, tenant, tenant))
            total += jobs[-1].duration
    return Workload(nodes, jobs)


def scattered(seed: int, days: float, nodes: int = 8) -> Workload:
    """Small jobs ask for 50% of the GPU-hours and jobs of one whole node for 15%. All arrive at random."""
    random, gpus = SeededRandom(seed, "scattered"), 8 * nodes
    small = list(_stream(random, _SMALL, 0.5 * gpus, days, "small"))
    return Workload(nodes, [*small, *_stream(random, {8: 1}, 0.15 * gpus, days, "whole")])


def _batch(random: SeededRandom, sizes: Mapping[int, int], gpu_seconds: float, tenant: str) -> Iterator[Job]:
    """Run times are as those of `--generate`, with a median of two hours."""
    while gpu_seconds > 0:
        duration = round(min(max(random.log_normal(2 * HOUR, 0.9), 300), DAY))
        yield (job := Job(0, duration, random.pick(sizes), namespace=tenant))
        gpu_seconds -= job.gpu * duration


def _stream(random: SeededRandom, sizes: Mapping[int, int], gpus: float, days: float, tenant: str) -> Iterator[Job]:
    for job in _batch(random, sizes, gpus * days * DAY, tenant):
        yield job._replace(submit=round(random.fraction() * days * DAY))
