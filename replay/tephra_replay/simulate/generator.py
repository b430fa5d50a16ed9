"""A seeded workload of training jobs: many small ones, and gangs of whole nodes that take most of the GPU-hours."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from tephra_events.errors import InputError
from tephra_events.model.objects import Node, Pod, PodGroup
from tephra_events.model.quantity import CPU, MEMORY, PODS
from tephra_events.model.times import HOUR_US, MINUTE_US
from tephra_replay.simulate.limits import DAY_US
from tephra_replay.simulate.seeded_random import SeededRandom, whole_seconds
from tephra_replay.simulate.workload import (
    GPU,
    HOSTNAME,
    Job,
    Member,
    Workload,
    gpus_on,
    implied_objects,
    priority_class,
)

OFFERED_LOAD = 0.8
"""The GPU-hours that arrive, over those that the cluster has in that time."""


class _Kind(NamedTuple):
    pods: int
    gpus: int
    median_us: int


_KINDS = {
    _Kind(1, 1, HOUR_US): 36,
    _Kind(1, 2, HOUR_US): 12,
    _Kind(1, 4, 2 * HOUR_US): 10,
    _Kind(4, 1, 2 * HOUR_US): 8,
    _Kind(1, 8, 2 * HOUR_US): 12,
    _Kind(2, 8, 3 * HOUR_US): 11,
    _Kind(4, 8, 3 * HOUR_US): 7,
    _Kind(8, 8, 4 * HOUR_US): 4,
}
_QUEUES = {"production": 4, "research": 4, "batch": 2}
_PRIORITIES = {0: 9, 100: 1}
_SPREAD = 0.9
_SHORTEST_US, _LONGEST_US = 5 * MINUTE_US, DAY_US
_PART_OF_NODE = 0.8
"""A pod takes this much of the CPU and memory that go with its GPUs."""


def default_nodes() -> list[Node]:
    allocatable = {CPU: 96_000, MEMORY: 768 * 2**30, GPU: 8, PODS: 110}
    names = (f"gpu-{number:02}" for number in range(32))
    return [Node(name=name, allocatable=allocatable, labels={HOSTNAME: name}) for name in names]


def generate(count: int, nodes: Sequence[Node], seed: int) -> Workload:
    """Generate `count` jobs. No pod is larger than the largest node, and no gang needs more such nodes than exist."""
    most = max((gpus_on(node, GPU) for node in nodes), default=0)
    if not most:
        raise InputError("--generate needs a cluster with GPUs")
    largest = [node for node in nodes if gpus_on(node, GPU) == most]
    per_gpu = {name: min(n.allocatable.get(name, 0) for n in largest) * _PART_OF_NODE / most for name in (CPU, MEMORY)}
    random = SeededRandom(seed, "jobs")
    jobs = [_job(f"job-{number:05}", random, most, len(largest), per_gpu) for number in range(count)]
    work_us = sum(job.request(GPU) * job.members[0].run_us for job in jobs)
    gap_us = work_us / count / (OFFERED_LOAD * sum(gpus_on(node, GPU) for node in nodes))
    now_us = 0.0
    for index, job in enumerate(jobs):
        jobs[index] = job._replace(arrives_us=whole_seconds(now_us))
        now_us += random.exponential(gap_us)
    return Workload(nodes, jobs, implied_objects(jobs))


def _job(name: str, random: SeededRandom, most_gpus: int, node_count: int, per_gpu: dict[str, float]) -> Job:
    kind, queue, priority = random.pick(_KINDS), random.pick(_QUEUES), random.pick(_PRIORITIES)
    run_us = whole_seconds(min(max(random.log_normal(kind.median_us, _SPREAD), _SHORTEST_US), _LONGEST_US))
    estimate_us = whole_seconds(run_us * (1 + random.fraction()))
    gpus = min(kind.gpus, most_gpus)
    size = min(kind.pods, node_count * (most_gpus // gpus))
    requests = {resource: int(amount * gpus) for resource, amount in per_gpu.items() if amount} | {GPU: gpus}
    pod = Pod(name=name, group=name, requests=requests, priority=priority, run_time_us=estimate_us)
    group = PodGroup(name=name, min_member=size, queue=queue, priority_class=priority_class(priority).name)
    return Job(group, [Member(replace(pod, name=f"{name}-{number}"), run_us) for number in range(size)], 0)
