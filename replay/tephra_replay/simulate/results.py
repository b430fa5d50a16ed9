"""What came of a run. These types are the JSON output, and hold no wall-clock figure."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec import Struct

from tephra_events.model.quantity import CPU
from tephra_events.model.times import HOUR_US, SECOND_US
from tephra_replay.simulate.lives import JobLife, Loss
from tephra_replay.simulate.meter import Levels, Meter
from tephra_replay.simulate.simulation import Ending, Simulation
from tephra_replay.simulate.workload import Workload
from tephra_replay.simulate.world import World

_SIZES = {0: "0 GPUs", 1: "1 GPU", 4: "2-4 GPUs", 8: "5-8 GPUs", 32: "9-32 GPUs", math.inf: "over 32 GPUs"}


class Waits(Struct):
    """Seconds from a job's arrival until its minimum of pods is first bound, over the jobs that got there."""

    jobs: int
    never_started: int
    mean_s: float | None
    p50_s: float | None
    p90_s: float | None
    p99_s: float | None
    max_s: float | None


class GpuHours(Struct):
    held: float
    useful: float
    lost_to_evictions: float
    lost_to_failures: float
    idle: float
    """Held by pods that were starting, stopping, or waiting for the rest of their gang."""


class Run(Struct):
    """A fraction is None where it would be one of nothing."""

    config: str
    ending: Ending
    duration_s: float
    sessions: int
    jobs_finished: int
    jobs_unfinished: int
    jobs_that_never_fit: int
    gpu_use: float | None
    gpu_use_while_jobs_wait: float | None
    cpu_use: float | None
    most_gpus_held: int
    fragmentation: float | None
    gpu_hours: GpuHours
    evictions: int
    evictions_by_cause: dict[str, int]
    node_failures: int
    wait: Waits
    wait_by_queue: dict[str, Waits]
    wait_by_size: dict[str, Waits]
    mean_completion_s: float | None
    fairness: float | None
    fairness_by_queue: dict[str, float]


class Results(Struct):
    pods: int
    jobs: int
    nodes: int
    gpus: int
    cpus: float
    seed: int
    notes: list[str]
    runs: list[Run]


def results_of(workload: Workload, seed: int, runs: list[Run], notes: Sequence[str]) -> Results:
    nodes = workload.all_nodes
    gpus, millicores = (sum(node.allocatable.get(name, 0) for node in nodes) for name in (workload.gpu, CPU))
    return Results(workload.pod_count, len(workload.jobs), len(nodes), gpus, millicores / 1000, seed, [*notes], runs)


def summarize(name: str, simulation: Simulation, ending: Ending) -> Run:
    world, meter = simulation.world, simulation.world.meter
    whole, contended = _integral(spans(meter)), _integral(s for s in spans(meter) if s[2].jobs_waiting)
    arrived = [job for job in world.jobs if job.arrived_us is not None]
    completions = [job.finished_us - job.plan.arrives_us for job in arrived if job.finished_us is not None]
    owed = {queue: part for queue, part in sorted(meter.entitlements.items()) if part.due}
    return Run(
        config=name,
        ending=ending,
        duration_s=meter.now_us / SECOND_US,
        sessions=simulation.log.engine.position.session,
        jobs_finished=len(completions),
        jobs_unfinished=world.jobs_left,
        jobs_that_never_fit=sum(job.hopeless for job in arrived),
        gpu_use=_ratio(whole.gpus_held, whole.gpus),
        gpu_use_while_jobs_wait=_ratio(contended.gpus_held, contended.gpus),
        cpu_use=_ratio(whole.cpu_held, whole.cpu),
        most_gpus_held=max((levels.gpus_held for _, levels in meter.steps), default=0),
        fragmentation=_ratio(whole.gpus_scattered, whole.gpus - whole.gpus_held),
        gpu_hours=_gpu_hours(world, whole.gpus_held),
        evictions=world.evictions.total(),
        evictions_by_cause=dict(sorted(world.evictions.items())),
        node_failures=world.fleet.failures,
        wait=_waits(arrived),
        wait_by_queue=_waits_by(sorted(arrived, key=lambda job: job.queue), lambda job: job.queue),
        wait_by_size=_waits_by(
            sorted(arrived, key=lambda job: job.plan.request(meter.gpu)),
            lambda job: next(name for most, name in _SIZES.items() if job.plan.request(meter.gpu) <= most),
        ),
        mean_completion_s=_mean_s(completions),
        fairness=_ratio(math.fsum(p.received for p in owed.values()), math.fsum(p.due for p in owed.values())),
        fairness_by_queue={queue: round(part.received / part.due, 4) for queue, part in owed.items()},
    )


def spans(meter: Meter) -> Iterator[tuple[int, int, Levels]]:
    """From when, until when, and how the cluster stood."""
    ends = [time_us for time_us, _ in meter.steps[1:]] + [meter.now_us]
    return ((start_us, end_us, levels) for (start_us, levels), end_us in zip(meter.steps, ends, strict=False))


def _gpu_hours(world: World, held_us: int) -> GpuHours:
    parts_us = world.useful_gpu_us, world.lost_gpu_us[Loss.EVICTION], world.lost_gpu_us[Loss.FAILURE]
    idle_us = max(0, held_us - sum(parts_us))
    return GpuHours(*(round(span_us / HOUR_US, 3) for span_us in (held_us, *parts_us, idle_us)))


def _integral(stretches: Iterable[tuple[int, int, Levels]]) -> Levels:
    weighted = ([level * (end_us - start_us) for level in levels] for start_us, end_us, levels in stretches)
    return Levels(*map(sum, zip(*weighted, strict=True)))


def _waits_by(jobs: Iterable[JobLife], name_of: Callable[[JobLife], str]) -> dict[str, Waits]:
    groups: defaultdict[str, list[JobLife]] = defaultdict(list)
    for job in jobs:
        groups[name_of(job)].append(job)
    return {name: _waits(group) for name, group in groups.items()}


def _waits(jobs: Sequence[JobLife]) -> Waits:
    """Percentiles are by nearest rank. A job that was running when a history began has no known wait."""
    jobs = [job for job in jobs if not all(member.pod.node for member in job.plan.members[: job.plan.minimum])]
    waits = sorted(job.started_us - (job.arrived_us or 0) for job in jobs if job.started_us is not None)
    ranked = (waits[-(-len(waits) * rank // 100) - 1] / SECOND_US if waits else None for rank in (50, 90, 99, 100))
    return Waits(len(jobs), len(jobs) - len(waits), _mean_s(waits), *ranked)


def _mean_s(spans_us: Sequence[int]) -> float | None:
    return round(sum(spans_us) / len(spans_us) / SECOND_US, 1) if spans_us else None


def _ratio(part: float, whole: float) -> float | None:
    return round(part / whole, 4) if whole else None
