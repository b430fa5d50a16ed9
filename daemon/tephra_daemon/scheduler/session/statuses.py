"""Each job's phase and reason as a session closes."""

from itertools import chain
from operator import itemgetter

from msgspec.structs import replace

from tephra_daemon.cache.features.starvation import Blocked, Starvation
from tephra_daemon.cache.jobs import waits
from tephra_daemon.cache.model import BOUND, INACTIVE, RELEASING, RESERVED, SUCCEEDED, Job, Task
from tephra_daemon.scheduler.framework.job_classes import JobClass
from tephra_daemon.scheduler.packing.rejections import explain_shortfall
from tephra_daemon.scheduler.session.eligibility import (
    job_blocker,
    missing_objects,
    missing_pods,
    task_blocker,
    unsupported,
)
from tephra_daemon.scheduler.session.like_jobs import LASTING_REASONS, active_lines
from tephra_daemon.scheduler.session.minimums import sure_obstacle
from tephra_daemon.scheduler.session.provisioning import awaited_volumes
from tephra_daemon.scheduler.session.session import Session
from tephra_daemon.scheduler.waits import Wait
from tephra_events.model.objects import JobPhase
from tephra_events.model.reasons import NO_DETAILS, Details, Reason

_QUOTA_REASONS = (Reason.QUEUE_CAPABILITY, Reason.QUEUE_SHARE, Reason.QUEUE_CLOSED)


def record_statuses(session: Session) -> None:
    """Only for the jobs that have changed or had a turn, and the classes whose first job shows that they need it."""
    jobs = session.cluster.touched | dict.fromkeys(session.waits)
    for line in active_lines(session, bool):
        first = next((job for job in chain([line.job], line.behind()) if job not in jobs), None)
        if first and _change_of(session, first):
            jobs |= dict.fromkeys((line.job, *line.behind()))
        elif first is line.job and line.is_whole_class and _only_waits(line.job_class):
            session.parked.park(line.job_class)
    if session.repeats_reasons:
        jobs |= session.cluster.waiting
    changes = [(job.key, job, change) for job in jobs if (change := _change_of(session, job))]
    for _, job, (phase, wait) in sorted(changes, key=itemgetter(0)):
        session.recorder.status(job, phase, wait and session.earmarks.annotated(job, _with_numbers(session, job, wait)))


def _only_waits(job_class: JobClass) -> bool:
    """Whether no action looks at its jobs, and their reason can change only with their standing."""
    template, job = job_class.template, job_class.first
    if template.is_volatile or job.reserved or job.phase == "Pending":
        return False
    if not (job.tasks or job.group is None or job.group.min_resources is None):
        return False  # its minResources are demand
    return template.standing.blocked or template.standing.never_fits is not None or not template.shapes


def _change_of(session: Session, job: Job) -> tuple[JobPhase, Wait | None] | None:
    phase = _phase(job)
    wait = _wait(session, job, phase)
    if phase != ("Pending" if job in session.admitted else job.phase):
        return phase, wait
    if (wait.reason if wait else None) != session.last_reason(job):
        return phase, wait
    starvation = Starvation.of(session.cluster)
    return (phase, wait) if job in starvation.earmarked and _earmark_changed(starvation[job], wait) else None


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
    elif details is NO_DETAILS and wait.reason in _QUOTA_REASONS and job.queue and (tasks := session.placeable(job)):
        session.earmarks.apply_for(job)
        found = sure_obstacle(session, job.queue, job, tasks)
        details = found.details if found and found.reason is wait.reason else details
    if (protected := session.protected.get(job)) and not (details.protected or job.reserved):
        details = replace(details, protected=protected.by_rule, protected_until_us=protected.until_us)
    return wait if details is wait.details else Wait(wait.reason, details)


def _phase(job: Job) -> JobPhase:
    """Volcano's rule, on pods as they have been seen: a bind or an eviction may yet be refused.

    Also, a job is never Completed while a pod waits, and never becomes Pending while one is placed or terminating.
    Volcano's job controller acts on every change of phase.
    """
    if job.group is None or (job.phase == "Completed" and all(map(_is_cleaned_up, job.tasks))):
        return job.phase
    binding, finished, evicting, terminating = job.binding, job.counts[SUCCEEDED], 0, False
    running = job.counts[BOUND] - binding
    if job.counts[RELEASING] or len(job.tasks) > sum(job.counts):
        others = [task.pod for task in job.tasks if task.status is RELEASING or task.status is INACTIVE]
        finished += sum(pod.phase == "Failed" and not pod.terminating for pod in others)
        evicting = sum(pod.node != "" and pod.phase != "Failed" and not pod.terminating for pod in others)
        terminating = any(pod.terminating for pod in others)
    if running and job.ready_count + evicting < job.min_member:
        return "Unknown"
    if running + evicting + finished >= (job.min_member or 1):
        return "Running" if running or evicting or binding or job.pending or job.reserved else "Completed"
    if job.phase != "Pending" and (running or evicting or terminating):
        return job.phase
    return "Inqueue" if job.phase == "Inqueue" or running or evicting or binding or job.reserved else "Pending"


def _is_cleaned_up(task: Task) -> bool:
    return task.status is SUCCEEDED or (task.status is INACTIVE and task.pod.terminating)


def _wait(session: Session, job: Job, phase: JobPhase) -> Wait | None:
    if not waits(job, phase):
        return None
    standing = session.classes.standing(job)
    doubtful = standing.blocked or session.classes.of(job) is None
    if doubtful and (wait := missing_objects(job) or unsupported(job, session.policy, session.now_us)):
        return wait
    if session.cluster.settings.pause and (job.pending or job.reserved or phase == "Pending"):
        return Wait(Reason.PAUSED, Details(subject=min(session.policy.config.missing_plugins, default="")))
    if job.reserved:
        refused = sorted((task for task in job.reserved if task.backoff), key=session.policy.task_key)
        backoffs = filter(None, (task_blocker(task, session.now_us) for task in refused))
        held = awaited_volumes(session.cluster, job) or Wait(Reason.RESERVED, Details(pods_found=job.counts[RESERVED]))
        return next(backoffs, held)
    if standing.never_fits and (details := session.demand.never_fits(job)):
        return Wait(Reason.NEVER_FITS, details)
    if phase == "Pending" and job.phase == "Pending":
        return session.waits.get(job) or _untried(session, job, "enqueue")
    if phase == "Pending":
        # A job that has only now lost its pods is put to enqueue in the next session.
        return session.waits.get(job) or missing_pods(job) or (_kept(job, "allocate") if job.pending else None)
    if not job.pending:
        return missing_pods(job)
    wait = job_blocker(job, session.policy, session.now_us) if doubtful else None
    wait = wait or session.earmarks.wait_of(job) or session.waits.get(job)
    return wait or _untried(session, job, "backfill" if job.best_effort_pending == len(job.pending) else "allocate")


def _untried(session: Session, job: Job, action: str) -> Wait | None:
    """A job that was parked, deferred or behind its like keeps its reason. Any other is tried in the next session."""
    if action not in session.actions:
        return Wait(Reason.NOT_TRIED, Details(subject=action))
    return _kept(job, action)


def _kept(job: Job, action: str) -> Wait | None:
    lasts = job.reason in LASTING_REASONS and job.discards.get(action) == job.reason
    return Wait(Reason(job.reason)) if job.reason and lasts else None
