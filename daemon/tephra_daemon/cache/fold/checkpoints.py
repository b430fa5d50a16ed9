"""State to a checkpoint and back."""

from collections.abc import Container, Iterable, Mapping
from operator import attrgetter
from typing import Any, get_args

from tephra_daemon.cache.fold.settlement import fold_for_task
from tephra_daemon.cache.fold.sources import Sources
from tephra_daemon.cache.fold.store import Store
from tephra_daemon.cache.jobs import refresh_jobs
from tephra_daemon.cache.model import Job
from tephra_events.errors import MalformedEntryError
from tephra_events.model.checkpoint import Checkpoint, JobMemory, Position
from tephra_events.model.objects import JobPhase

# Most jobs have nothing to remember but their phase.
_FACTS = attrgetter(*(name for name in JobMemory.__struct_fields__ if name != "phase"))
_BLANK = _FACTS(Job(""))
_PLAIN = {phase: JobMemory(phase=phase) for phase in get_args(JobPhase)}


def capture(store: Store, sources: Sources, position: Position, config: Mapping[str, Any] | None) -> Checkpoint:
    """All but the objects, which `Store.snapshot` gives."""
    cluster = store.cluster
    reserved = (task for job in cluster.reserving for task in job.reserved)
    tasks = sorted({*cluster.unsettled.values(), *reserved, *cluster.refused}, key=attrgetter("key"))
    return Checkpoint(
        position=position,
        config=config,
        sources=dict(sources.positions),
        unsettled=tuple(fact for task in tasks for fact in (task.bind, task.eviction, task.reservation) if fact),
        lapsed=tuple(cluster.lapsed[key] for key in sorted(cluster.lapsed)),
        backoffs={task.key: task.backoff for task in tasks if task.backoff},
        jobs={key: _PLAIN[j.phase] if _FACTS(j) == _BLANK else _memory(j) for key, j in cluster.jobs.items()},
        eviction_times_us=tuple(cluster.eviction_times_us),
        shuffled_us=dict(cluster.shuffled_us),
    )


def restore(store: Store, sources: Sources, checkpoint: Checkpoint) -> None:
    """The store is empty, and already configured."""
    cluster = store.cluster
    with store.in_bulk():
        for stored in checkpoint.objects:
            store.put(stored.object, stored.source, 0, 0)
    sources.positions.update(checkpoint.sources)
    pods = (*(decision.pod for decision in checkpoint.unsettled), *checkpoint.backoffs)
    _refuse_strangers(checkpoint, pods, cluster.tasks)
    for decision in checkpoint.unsettled:
        fold_for_task(cluster, cluster.tasks[decision.pod], decision)
    cluster.lapsed = {(reservation.pod, reservation.pod_uid): reservation for reservation in checkpoint.lapsed}
    cluster.eviction_times_us = list(checkpoint.eviction_times_us)
    cluster.shuffled_us = dict(checkpoint.shuffled_us)
    for key, backoff in checkpoint.backoffs.items():
        cluster.tasks[key].backoff = backoff
        cluster.refused[cluster.tasks[key]] = None
        if backoff.until_us > checkpoint.position.time_us:
            cluster.backing_off[cluster.tasks[key]] = None
    _refuse_strangers(checkpoint, checkpoint.jobs, cluster.jobs)
    for key, memory in checkpoint.jobs.items():
        job = cluster.jobs[key]
        job.phase, job.reason, job.discards = memory.phase, memory.reason, dict(memory.discards)
        job.refused, job.short_since_us = memory.refused, memory.short_since_us
        job.left_nodes, job.left_us = dict.fromkeys(memory.left_nodes), memory.left_us
        if job.refused or job.left_nodes:
            cluster.damaged[job] = None
        job.blocked_since_us, job.keep, job.stalled_nodes = memory.blocked_since_us, memory.keep, memory.stalled_nodes
        job.has_claimed, job.claims_lost = memory.has_claimed, memory.claims_lost
        if job.has_claimed or job.claims_lost:
            cluster.claimants[job] = None
    refresh_jobs(cluster)  # timers are read from the jobs that wait


def _refuse_strangers(checkpoint: Checkpoint, keys: Iterable[str], known: Container[str]) -> None:
    for key in keys:
        if key not in known:
            session = checkpoint.position.session
            raise MalformedEntryError(f"the checkpoint of session {session} names {key[:200]!r}, and does not hold it")


def _memory(job: Job) -> JobMemory:
    return JobMemory(
        phase=job.phase,
        reason=job.reason,
        discards=dict(job.discards),
        refused=job.refused,
        left_nodes=tuple(sorted(job.left_nodes)),
        left_us=job.left_us,
        short_since_us=job.short_since_us,
        has_claimed=job.has_claimed,
        claims_lost=job.claims_lost,
        blocked_since_us=job.blocked_since_us,
        keep=job.keep,
        stalled_nodes=job.stalled_nodes,
    )
