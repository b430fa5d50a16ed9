"""Each job's phase and reason as a session closes."""

from msgspec.structs import replace

from tephra_daemon.cache.features.starvation import Blocked, Starvation
from tephra_daemon.cache.jobs import waits
from tephra_daemon.cache.model import BOUND, INACTIVE, RESERVED, SUCCEEDED, Job, Task
from tephra_daemon.scheduler.packing.rejections import explain_shortfall
from tephra_daemon.scheduler.session.eligibility import (
    job_blocker,
    missing_objects,
    missing_pods,
    task_blocker,
    unsupported,
)
from tephra_daemon.scheduler.session.provisioning import awaited_volumes
from tephra_daemon.scheduler.session.session import Session
from tephra_daemon.scheduler.waits import Wait
from tephra_events.model.objects import JobPhase
from tephra_events.model.reasons import Details, Reason


def record_statuses(session: Session) -> None:
    changed, blocked = [], Starvation.of(session.cluster).blocked
    skipped, waits_now = session.skipped, session.waits
    open_jobs = (job for job in session.cluster.waiting if job not in skipped or waits_now[job] is not skipped[job])
    for job in dict.fromkeys(open_jobs) | session.cluster.touched:
        phase = _phase(job)
        wait = _wait(session, job, phase)
        moved_on = phase != ("Pending" if job in session.admitted else job.phase)
        if (
            moved_on
            or (wait.reason if wait else None) != session.last_reason(job)
            or _earmark_changed(blocked.get(job), wait)
        ):
            changed.append((job.key, job, phase, wait))
    for _, job, phase, wait in sorted(changed, key=lambda change: change[0]):
        session.recorder.status(job, phase, wait and session.earmarks.annotated(job, _with_numbers(session, job, wait)))


def _earmark_changed(blocked: Blocked | None, wait: Wait | None) -> bool:
    if not (blocked and (keep := blocked.keep)):
        return False
    return wait is None or (wait.details.kept, wait.details.expected_start_us) != (keep.kept, keep.expected_start_us)


def _with_numbers(session: Session, job: Job, wait: Wait) -> Wait:
    """A job that was not tried again has a reason without numbers, which a change of phase still has to write."""
    details = wait.details
    if wait.reason is Reason.NO_NODE_FITS and details.nodes is None:
        session.earmarks.apply_for(job)
        needed = max(session.policy.bind_gap(job), 1)
        details = explain_shortfall(session.staging, session.placer, session.placeable(job), needed) or details
    if (protected := session.protected.get(job)) and not (details.protected or job.reserved):
        details = replace(details, protected=protected)
    return Wait(wait.reason, details)


def _phase(job: Job) -> JobPhase:
    """Volcano's rule, but a job is never Completed while a pod waits, and never Pending while one is being placed."""
    if job.group is None or (job.phase == "Completed" and all(map(_is_cleaned_up, job.tasks))):
        return job.phase
    binding, finished = job.binding, job.counts[SUCCEEDED]
    running = job.counts[BOUND] - binding
    if len(job.tasks) > sum(job.counts):
        finished += sum(task.status is INACTIVE and task.pod.phase == "Failed" for task in job.tasks)
    if running and job.ready_count < job.min_member:
        return "Unknown"
    if running + finished >= (job.min_member or 1):
        return "Running" if running or binding or job.pending or job.reserved else "Completed"
    if running:
        return "Inqueue" if job.phase == "Pending" else job.phase
    return "Inqueue" if job.phase == "Inqueue" or binding or job.reserved else "Pending"


def _is_cleaned_up(task: Task) -> bool:
    return task.status is SUCCEEDED or (task.status is INACTIVE and task.pod.terminating)


def _wait(session: Session, job: Job, phase: JobPhase) -> Wait | None:
    if not waits(job, phase):
        return None
    if wait := missing_objects(job) or unsupported(job, session.policy, session.now_us):
        return wait
    if session.cluster.settings.pause and (job.pending or job.reserved or phase == "Pending"):
        return Wait(Reason.PAUSED)
    if job.reserved:
        refused = sorted((task for task in job.reserved if task.backoff), key=session.policy.task_key)
        backoffs = filter(None, (task_blocker(task, session.now_us) for task in refused))
        held = awaited_volumes(session.cluster, job) or Wait(Reason.RESERVED, Details(pods_found=job.counts[RESERVED]))
        return next(backoffs, held)
    if job in session.demand.never_fit:
        return Wait(Reason.NEVER_FITS, session.demand.never_fit[job])
    if phase == "Pending":
        # A job that has only now lost its pods is put to enqueue in the next session.
        return session.waits.get(job) or (_not_tried("enqueue") if job.phase == "Pending" else missing_pods(job))
    if not job.pending:
        return missing_pods(job)
    wait = job_blocker(job, session.policy, session.now_us) or session.earmarks.wait_of(job) or session.waits.get(job)
    return wait or _untried_reason(session, job)


def _untried_reason(session: Session, job: Job) -> Wait | None:
    action = "backfill" if job.best_effort_pending == len(job.pending) else "allocate"
    # If the action is there, the job became ready for it only after it had run. The next session tries.
    return None if action in session.actions else _not_tried(action)


def _not_tried(action: str) -> Wait:
    return Wait(Reason.NOT_TRIED, Details(subject=action))
