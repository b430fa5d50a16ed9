"""What came of a run. These types are the JSON output, and hold no wall-clock figure."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec import Struct

from tephra_events.model.quantity import CPU
from tephra_events.model.times import HOUR_US, SECOND_US
from tephra_events.text import counted
from tephra_replay.simulate.jobs import JobStage, Loss, SimulatedJob
from tephra_replay.simulate.moves import MoveTracker
from tephra_replay.simulate.simulation import Ending, Simulation
from tephra_replay.simulate.usage import UsageLevels
from tephra_replay.simulate.workload import ONE_GPU, Workload, gpus_on

_SIZES = {
    0: "0 GPUs",
    ONE_GPU - 1: "part of a GPU",
    ONE_GPU: "1 GPU",
    4 * ONE_GPU: "2-4 GPUs",
    8 * ONE_GPU: "5-8 GPUs",
    32 * ONE_GPU: "9-32 GPUs",
    math.inf: "over 32 GPUs",
}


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
    """Allocated to pods that were starting, stopping, or waiting for the rest of their gang."""


class Moves(Struct):
    """The pods that `defragment` moved. A gap is from the eviction until the replacement is bound."""

    pods: int
    never_back: int
    mean_gap_s: float | None
    max_gap_s: float | None


class Run(Struct):
    """The figures of one configuration. A fraction is None where its denominator is zero."""

    config: str
    ending: Ending
    duration_s: float
    sessions: int
    jobs_finished: int
    jobs_unfinished: int
    jobs_that_never_fit: int
    jobs_failed: int
    """Failed jobs and jobs that never fit also count as unfinished."""
    restarts: int
    """Restarts of whole jobs, including those at which a job failed."""
    gpu_use: float | None
    gpu_use_while_jobs_wait: float | None
    cpu_use: float | None
    most_gpus_held: int | float
    fragmentation: float | None
    gpu_hours: GpuHours
    gpu_hours_blocked: float
    """The unused rest of whole GPUs or MIG instances given to pods that need less. It is not in `gpu_hours`."""
    evictions: int
    evictions_by_cause: dict[str, int]
    victims_just_bound: int
    """Evicted within 5 s of their bind, for a job that was already waiting at the bind."""
    node_failures: int
    wait: Waits
    wait_by_queue: dict[str, Waits]
    wait_by_size: dict[str, Waits]
    mean_completion_s: float | None
    fairness: float | None
    fairness_by_queue: dict[str, float]
    wait_by_namespace: dict[str, Waits]
    gpu_hours_by_namespace: dict[str, GpuHours]
    moves: Moves


class Results(Struct):
    """The answer of `tephra simulate`: the workload's size, and a run for each configuration."""

    pods: int
    jobs: int
    nodes: int
    gpus: int
    cpus: float
    seed: int
    notes: list[str]
    runs: list[Run]


def results_of(workload: Workload, seed: int, runs: list[Run], notes: Sequence[str]) -> Results:
    nodes, gpu = workload.all_nodes, workload.gpu
    gpus, millicores = sum(gpus_on(node, gpu) for node in nodes), sum(node.allocatable.get(CPU, 0) for node in nodes)
    return Results(workload.pod_count, len(workload.jobs), len(nodes), gpus, millicores / 1000, seed, [*notes], runs)


def summarize(name: str, simulation: Simulation, ending: Ending) -> Run:
    cluster, usage = simulation.cluster, simulation.cluster.usage
    whole, contended = _integral(usage.intervals()), _integral(s for s in usage.intervals() if s[2].jobs_waiting)
    arrived = [job for job in cluster.jobs if job.arrived_us is not None]
    completions = [job.finished_us - job.spec.arrives_us for job in arrived if job.finished_us is not None]
    owed = {queue: part for queue, part in sorted(usage.entitlements.items()) if part.due}
    tenants = sorted(_grouped(arrived, lambda job: job.spec.namespace).items())
    return Run(
        config=name,
        ending=ending,
        duration_s=usage.now_us / SECOND_US,
        sessions=simulation.log.engine.position.session,
        jobs_finished=len(completions),
        jobs_unfinished=len(cluster.jobs) - len(completions),
        jobs_that_never_fit=sum(job.never_fits for job in arrived),
        jobs_failed=sum(job.stage is JobStage.FAILED for job in arrived),
        restarts=sum(job.restarts for job in arrived),
        gpu_use=_ratio(whole.gpus_held, whole.gpus),
        gpu_use_while_jobs_wait=_ratio(contended.gpus_held, contended.gpus),
        cpu_use=_ratio(whole.cpu_held, whole.cpu),
        most_gpus_held=_in_gpus(max((levels.gpus_held for _, levels in usage.steps), default=0)),
        fragmentation=_ratio(whole.gpus_fragmented, whole.gpus - whole.gpus_held),
        gpu_hours=_gpu_hours(arrived, whole.gpus_held + whole.gpus_overlapping),
        gpu_hours_blocked=_in_gpu_hours(whole.gpus_blocked),
        evictions=cluster.evictions.total(),
        evictions_by_cause=dict(sorted(cluster.evictions.items())),
        victims_just_bound=cluster.just_bound.count,
        node_failures=cluster.nodes.failures,
        wait=_waits(arrived),
        wait_by_queue=_waits_by(sorted(arrived, key=lambda job: job.queue), lambda job: job.queue),
        wait_by_size=_waits_by(
            sorted(arrived, key=lambda job: job.gpus),
            lambda job: next(name for most, name in _SIZES.items() if job.gpus <= most),
        ),
        mean_completion_s=_mean_s(completions),
        fairness=_ratio(math.fsum(p.received for p in owed.values()), math.fsum(p.due for p in owed.values())),
        fairness_by_queue={queue: round(part.received / part.due, 4) for queue, part in owed.items()},
        wait_by_namespace={name: _waits(jobs) for name, jobs in tenants},
        gpu_hours_by_namespace={name: _gpu_hours(jobs, sum(j.held_gpu_us for j in jobs)) for name, jobs in tenants},
        moves=_moves(cluster.moves),
    )


def notes_on(run: Run, simulation: Simulation) -> Iterator[str]:
    yield from (f"{run.config}: {note}" for note in simulation.notes)
    left = counted(run.jobs_unfinished - run.jobs_failed, "job")
    if run.ending == "stopped":
        yield f"{run.config}: stopped with {left} unfinished; waits count only the jobs that started"
    elif run.ending == "stuck":
        reasons = Counter(job.reason or "repeatedly evicted" for job in simulation.log.engine.cluster.jobs.values())
        why = ", ".join(f"{count} {reason}" for reason, count in sorted(reasons.items()))
        yield f"{run.config}: {left} can never finish ({why}); waits count only the jobs that started"
    if run.jobs_failed:
        failed = counted(run.jobs_failed, "job")
        yield f"{run.config}: {failed} failed at the retry limit; a failed job's work counts as lost"
    for fault in simulation.faults[:3]:
        yield f"{run.config}: a fault in Tephra rolled back {fault}; please report it"


def _moves(tracker: MoveTracker) -> Moves:
    gaps_us = tracker.gaps_us
    longest_s = max(gaps_us) / SECOND_US if gaps_us else None
    return Moves(tracker.count, tracker.count - len(gaps_us), _mean_s(gaps_us), longest_s)


def _gpu_hours(jobs: Sequence[SimulatedJob], held_us: int) -> GpuHours:
    lost_us = (sum(job.lost_gpu_us[loss] for job in jobs) for loss in (Loss.EVICTION, Loss.FAILURE))
    parts_us = sum(job.useful_gpu_us for job in jobs), *lost_us
    idle_us = max(0, held_us - sum(parts_us))
    return GpuHours(*map(_in_gpu_hours, (held_us, *parts_us, idle_us)))


def _in_gpu_hours(gpu_us: int) -> float:
    return round(gpu_us / (HOUR_US * ONE_GPU), 3)


def _in_gpus(amount: int) -> int | float:
    """The amount in GPUs. A whole number is written without a fraction in the JSON."""
    gpus = round(amount / ONE_GPU, 3)
    return int(gpus) if gpus.is_integer() else gpus


def _integral(stretches: Iterable[tuple[int, int, UsageLevels]]) -> UsageLevels:
    weighted = ([level * (end_us - start_us) for level in levels] for start_us, end_us, levels in stretches)
    return UsageLevels(*map(sum, zip(*weighted, strict=True)))


def _grouped(jobs: Iterable[SimulatedJob], name_of: Callable[[SimulatedJob], str]) -> dict[str, list[SimulatedJob]]:
    groups: defaultdict[str, list[SimulatedJob]] = defaultdict(list)
    for job in jobs:
        groups[name_of(job)].append(job)
    return groups


def _waits_by(jobs: Iterable[SimulatedJob], name_of: Callable[[SimulatedJob], str]) -> dict[str, Waits]:
    return {name: _waits(group) for name, group in _grouped(jobs, name_of).items()}


def _waits(jobs: Sequence[SimulatedJob]) -> Waits:
    """Percentiles are by nearest rank. A job that was running when a history began has no known wait."""
    jobs = [job for job in jobs if not all(member.pod.node for member in job.spec.members[: job.spec.minimum])]
    waits = sorted(job.started_us - (job.arrived_us or 0) for job in jobs if job.started_us is not None)
    ranked = (waits[-(-len(waits) * rank // 100) - 1] / SECOND_US if waits else None for rank in (50, 90, 99, 100))
    return Waits(len(jobs), len(jobs) - len(waits), _mean_s(waits), *ranked)


def _mean_s(spans_us: Sequence[int]) -> float | None:
    return round(sum(spans_us) / len(spans_us) / SECOND_US, 1) if spans_us else None


def _ratio(part: float, whole: float) -> float | None:
    return round(part / whole, 4) if whole else None
