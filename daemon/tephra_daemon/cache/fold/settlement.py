"""Folding decisions, and the refusals that undo them.

A live session has already moved its tasks, so these folds find little left to do; in recovery they do it all.
"""

from msgspec.structs import replace

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.fold.pods import drop_node_if_empty, forget_bind, forget_eviction, settle
from tephra_daemon.cache.jobs import forget_claims, forget_damage, is_short, refresh_jobs
from tephra_daemon.cache.model import BOUND, Job, Task
from tephra_daemon.cache.starvation import fold_blockage
from tephra_events.model.changes import Refused
from tephra_events.model.checkpoint import Backoff
from tephra_events.model.decisions import Bind, Decision, Discard, Evict, JobStatus, Release, Reserve, SessionClosed
from tephra_events.model.reasons import Reason
from tephra_events.model.times import MINUTE_US

SHUFFLED = "Shuffled"

_MAX_DOUBLINGS = 40
_NODE_LOSS_GRACE_US = 5 * MINUTE_US
"""A node that is lost this long after a pod left it is not why the pod left."""


def fold_decision(cluster: Cluster, decision: Decision) -> None:
    """A decision about a pod or job that is not known, which only another engine version can make, is ignored."""
    if isinstance(decision, SessionClosed):
        _close(cluster, decision.time_us)
    elif isinstance(decision, Discard | JobStatus):
        if job := cluster.jobs.get(decision.job):
            _fold_for_job(cluster, job, decision)
    else:
        if isinstance(decision, Release):
            cluster.lapsed.pop((decision.pod, decision.pod_uid), None)
        elif isinstance(decision, Evict):
            cluster.eviction_times_us.append(decision.time_us)
            if decision.cause == SHUFFLED:
                cluster.shuffled_us[decision.rule] = decision.time_us
        _count_claims(cluster, decision)
        task = cluster.tasks.get(decision.pod)
        if task and task.pod.uid == decision.pod_uid:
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
        forget_bind(cluster, task)
    else:
        forget_eviction(cluster, task)
        forget_claims(cluster)  # its claimant is about to lose room that it never had
    settle(cluster, task)
    if task.job:
        cluster.touch(task.job)
    if refused.blameless:
        return
    earlier = task.backoff.refusals if task.backoff else 0
    settings = cluster.settings
    pause_us = min(settings.backoff_first_us << min(earlier, _MAX_DOUBLINGS), settings.backoff_longest_us)
    task.backoff = Backoff(refusals=earlier + 1, until_us=time_us + pause_us)
    cluster.backing_off[task] = cluster.refused[task] = None
    if task.job:
        task.job.refused = True
        cluster.damaged[task.job] = None


def fold_withdrawal(cluster: Cluster, *, observing: bool) -> None:
    """Reservations that rested on these decisions are released by the next session's review."""
    for task in dict.fromkeys(cluster.unsettled.values()):
        forget_bind(cluster, task)
        forget_eviction(cluster, task)
        settle(cluster, task)
        if task.job:
            cluster.touch(task.job)
    cluster.eviction_times_us = []
    forget_claims(cluster)
    if not observing:  # a trial's reservations must bind no volumes, so they expire and are decided anew
        for task in (task for job in cluster.reserving for task in job.reserved):
            task.reservation = task.reservation and replace(task.reservation, until_us=0)


def _count_claims(cluster: Cluster, decision: Bind | Evict | Reserve | Release) -> None:
    if isinstance(decision, Evict) and (claimant := cluster.jobs.get(decision.for_job or "")):
        claimant.has_claimed = True
        cluster.claimants[claimant] = None
    loses = isinstance(decision, Evict) or (isinstance(decision, Release) and decision.reason != Reason.EXPIRED)
    if loses and (job := cluster.jobs.get(decision.job)) and job.has_claimed:
        job.has_claimed, job.claims_lost = False, job.claims_lost + 1


def _fold_for_job(cluster: Cluster, job: Job, decision: Discard | JobStatus) -> None:
    if isinstance(decision, Discard):
        job.discards[decision.action] = decision.reason
        return
    job.phase, job.reason = decision.phase, decision.reason
    if decision.reason is None:
        job.discards.clear()
    fold_blockage(job, decision)
    cluster.touched[job] = None


def _close(cluster: Cluster, now_us: int) -> None:
    refresh_jobs(cluster)
    cluster.touched.clear()
    for job in list(cluster.damaged):
        _review_damage(cluster, job, now_us)
    cluster.backing_off = {task: None for task in cluster.backing_off if task.backs_off(now_us)}
    cluster.eviction_times_us = [time_us for time_us in cluster.eviction_times_us if time_us + MINUTE_US > now_us]


def _review_damage(cluster: Cluster, job: Job, now_us: int) -> None:
    if job.left_nodes and job.left_us is None:
        job.left_us = now_us
    unrelated = job.left_us is not None and job.left_us + _NODE_LOSS_GRACE_US < now_us
    if not (job.counts[BOUND] and job.gap()):
        # A gang that is whole only through binds that may be refused again keeps its clock running.
        if not (job.short_since_us is not None and any(task.bind and task.backoff for task in job.tasks)):
            forget_damage(cluster, job)
    elif unrelated and job.short_since_us is None and not job.refused:
        forget_damage(cluster, job)
    elif not is_short(cluster, job):
        job.short_since_us = None
    elif job.short_since_us is None:
        job.short_since_us = now_us
