"""Folding decisions, and the refusals that undo them.

A live session has already moved its tasks, so these folds find little left to do; in recovery they do it all.
"""

from msgspec.structs import replace

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.features import CHECKPOINTED
from tephra_daemon.cache.features.admissions import Admissions
from tephra_daemon.cache.features.backoffs import Backoffs
from tephra_daemon.cache.features.evictions import EvictionHistory
from tephra_daemon.cache.features.moves import Moves
from tephra_daemon.cache.features.restarts import Restarts
from tephra_daemon.cache.features.short_gangs import ShortGangs
from tephra_daemon.cache.features.starvation import Starvation
from tephra_daemon.cache.fold.pods import drop_node_if_empty, settle
from tephra_daemon.cache.jobs import refresh_jobs
from tephra_daemon.cache.model import Job, Task
from tephra_events.model.changes import Refused
from tephra_events.model.decisions import Bind, Decision, Discard, Evict, JobStatus, Release, Reserve, SessionClosed


def fold_decision(cluster: Cluster, decision: Decision) -> None:
    """A decision about a pod or job that is not known, which only another engine version can make, is ignored."""
    if isinstance(decision, SessionClosed):
        _close(cluster, decision.time_us)
    elif isinstance(decision, Discard | JobStatus):
        if job := cluster.jobs.get(decision.job):
            _fold_for_job(cluster, job, decision)
    else:
        if isinstance(decision, Release):
            cluster.unsettled.lapsed.pop((decision.pod, decision.pod_uid), None)
        if isinstance(decision, (Evict, Release)):
            EvictionHistory.of(cluster).fold(decision)
        if isinstance(decision, Evict):
            Restarts.of(cluster).fold(decision)
        task = cluster.tasks.get(decision.pod)
        if task and task.pod.uid == decision.pod_uid:
            if not isinstance(decision, Release):
                Moves.of(cluster).fold(task, decision)
            fold_for_task(cluster, task, decision)


def fold_for_task(cluster: Cluster, task: Task, decision: Bind | Evict | Reserve | Release) -> None:
    reserved_node = cluster.nodes.get(task.reservation.node) if task.reservation else None
    match decision:
        case Bind():
            task.bind, task.reservation = decision, None
            cluster.unsettled[decision.id] = task
        case Evict():
            task.eviction = decision
            cluster.unsettled[decision.id] = task
        case Reserve():
            task.reservation = decision
        case Release():
            task.reservation = None
    settle(cluster, task)
    if task.job:
        cluster.touch(task.job)
    if reserved_node:
        drop_node_if_empty(cluster, reserved_node)


def fold_refusal(cluster: Cluster, refused: Refused, time_us: int) -> None:
    decision_id = refused.log_id, refused.session, refused.index
    task = cluster.unsettled.get(decision_id)
    if task is None:
        return
    if task.bind and task.bind.id == decision_id:
        cluster.unsettled.forget_bind(task)
    else:
        cluster.unsettled.forget_eviction(task)
        EvictionHistory.of(cluster).forget_preemptors()  # its preemptor is about to lose capacity that it never had
    settle(cluster, task)
    if task.job:
        cluster.touch(task.job)
    if refused.blameless:
        return
    Backoffs.of(cluster).start(task, time_us)
    if task.job:
        ShortGangs.of(cluster).note_refusal(task.job)


def fold_withdrawal(cluster: Cluster, *, observing: bool) -> None:
    """Reservations that rested on these decisions are released by the next session's review."""
    for task in dict.fromkeys(cluster.unsettled.values()):
        cluster.unsettled.forget_bind(task)
        cluster.unsettled.forget_eviction(task)
        settle(cluster, task)
        if task.job:
            cluster.touch(task.job)
    EvictionHistory.of(cluster).times_us = []
    EvictionHistory.of(cluster).forget_preemptors()
    if not observing:  # a trial's reservations must bind no volumes, so they expire and are decided anew
        for task in (task for job in cluster.reserving for task in job.reserved):
            task.reservation = task.reservation and replace(task.reservation, until_us=0)


def _fold_for_job(cluster: Cluster, job: Job, decision: Discard | JobStatus) -> None:
    if isinstance(decision, Discard):
        job.discards[decision.action] = decision.reason
        cluster.changed_jobs.add(job)
        return
    job.phase, job.reason = decision.phase, decision.reason
    if decision.reason is None:
        job.discards.clear()
    Starvation.of(cluster).fold(job, decision)
    cluster.note_status(job)


def _close(cluster: Cluster, now_us: int) -> None:
    refresh_jobs(cluster)
    admissions = Admissions.of(cluster)
    for job in cluster.touched:
        admissions.note(job, now_us)
    cluster.touched.clear()
    cluster.trim_journals()
    for feature in CHECKPOINTED:
        feature.of(cluster).close_session(now_us)
