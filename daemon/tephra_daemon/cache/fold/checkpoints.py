"""State to a checkpoint and back."""

from collections.abc import Container, Iterable, Mapping
from operator import attrgetter
from typing import Any, get_args

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.features import CHECKPOINTED
from tephra_daemon.cache.fold.settlement import fold_for_task
from tephra_daemon.cache.fold.store import Store
from tephra_daemon.cache.jobs import refresh_jobs
from tephra_daemon.cache.model import Job
from tephra_events.errors import MalformedEntryError
from tephra_events.folding.sources import Sources
from tephra_events.model.checkpoint import Checkpoint, JobMemory, Position
from tephra_events.model.objects import JobPhase

# Most jobs have nothing to remember but their phase.
_PLAIN = {phase: JobMemory(phase=phase) for phase in get_args(JobPhase)}


def capture(store: Store, sources: Sources, position: Position, config: Mapping[str, Any] | None) -> Checkpoint:
    """All but the objects, which `Store.snapshot` gives."""
    cluster, lapsed = store.cluster, store.cluster.unsettled.lapsed
    reserved = (task for job in cluster.reserving for task in job.reserved)
    tasks = sorted({*cluster.unsettled.values(), *reserved}, key=attrgetter("key"))
    return Checkpoint(
        position=position,
        config=config,
        sources=dict(sources.positions),
        unsettled=tuple(fact for task in tasks for fact in (task.bind, task.eviction, task.reservation) if fact),
        lapsed=tuple(lapsed[key] for key in sorted(lapsed)),
        jobs=_job_memories(cluster),
        **{name: value for feature in CHECKPOINTED for name, value in feature.of(cluster).capture().items()},
    )


def restore(store: Store, sources: Sources, checkpoint: Checkpoint) -> None:
    """The store is empty, and already configured."""
    cluster = store.cluster
    for feature in CHECKPOINTED:
        feature.of(cluster).prepare(checkpoint)
    with store.in_bulk():
        for stored in checkpoint.objects:
            store.put(stored.object, stored.source, 0, 0)
    sources.positions.update(checkpoint.sources)
    pods = (*(decision.pod for decision in checkpoint.unsettled), *checkpoint.backoffs)
    _require_known(checkpoint, pods, cluster.tasks)
    for decision in checkpoint.unsettled:
        fold_for_task(cluster, cluster.tasks[decision.pod], decision)
    cluster.unsettled.lapsed = {
        (reservation.pod, reservation.pod_uid): reservation for reservation in checkpoint.lapsed
    }
    _require_known(checkpoint, checkpoint.jobs, cluster.jobs)
    for key, memory in checkpoint.jobs.items():
        job = cluster.jobs[key]
        job.phase, job.reason, job.discards = memory.phase, memory.reason, dict(memory.discards)
    jobs = {cluster.jobs[key]: memory for key, memory in checkpoint.jobs.items() if memory != _PLAIN[memory.phase]}
    for feature in CHECKPOINTED:
        feature.of(cluster).restore(checkpoint, jobs)
    refresh_jobs(cluster)  # timers are read from the jobs that wait


def _require_known(checkpoint: Checkpoint, keys: Iterable[str], known: Container[str]) -> None:
    for key in keys:
        if key not in known:
            session = checkpoint.position.session
            raise MalformedEntryError(f"the checkpoint of session {session} names {key[:200]!r}, and does not hold it")


def _job_memories(cluster: Cluster) -> dict[str, JobMemory]:
    extra: dict[Job, dict[str, Any]] = {}
    for feature in CHECKPOINTED:
        for job, fields in feature.of(cluster).capture_jobs().items():
            extra.setdefault(job, {}).update(fields)
    return {
        key: JobMemory(phase=job.phase, reason=job.reason, discards=dict(job.discards), **extra.get(job, {}))
        if job.reason or job.discards or job in extra
        else _PLAIN[job.phase]
        for key, job in cluster.jobs.items()
    }
