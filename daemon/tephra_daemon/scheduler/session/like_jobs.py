"""Like jobs stand or fall together: what stopped the first of a line is the reason of those behind it."""

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from tephra_daemon.cache.features.starvation import Starvation
from tephra_daemon.cache.model import Job
from tephra_daemon.scheduler.backlog.lines import Line, Turn, lines_of
from tephra_daemon.scheduler.framework.job_classes import JobClass
from tephra_daemon.scheduler.framework.quota import ADMISSION, RESTART
from tephra_daemon.scheduler.framework.templates import waiting_pods
from tephra_daemon.scheduler.session.messages import describe_wait
from tephra_daemon.scheduler.session.session import EVICTING_ACTIONS, Failed, Session
from tephra_daemon.scheduler.waits import Wait
from tephra_events.model.reasons import Reason

LASTING_REASONS = (
    *(Reason.NO_NODE_FITS, Reason.SEARCH_BUDGET_SPENT, Reason.QUEUED_BEHIND, Reason.NOT_ENOUGH_PODS),
    *(Reason.QUEUE_CAPABILITY, Reason.QUEUE_SHARE, Reason.QUEUE_OVERUSED, Reason.QUEUE_CLOSED),
    *(Reason.OVERCOMMITTED, Reason.RESOURCE_QUOTA, Reason.FAIR_SHARE),
)
"""A job keeps one of these through a session in which it has no turn of its own."""
_OWN_REASONS = (Reason.INTERNAL_ERROR, Reason.LAW_BROKEN)


def singled_out(session: Session) -> dict[JobClass, list[Job]]:
    """The jobs that something in this session tells apart from their like. It catches the classes up."""
    cluster, earmarks, found = session.cluster, session.earmarks, dict[JobClass, list[Job]]()
    session.classes.catch_up()
    jobs = [*Starvation.of(cluster).earmarked, *session.circling]
    if earmarks.active or earmarks.exclusions:
        jobs += [earmark.job for earmark in earmarks.active]
        jobs += [job for exclusion in earmarks.exclusions for job in (exclusion.preemptor, exclusion.victim)]
    jobs += earmarks.moved_jobs()
    for job in dict.fromkeys(jobs):
        if job_class := session.classes.of(job):
            found.setdefault(job_class, []).append(job)
    return found


def active_lines(session: Session, wanted: Callable[[JobClass], object]) -> list[Line]:
    """Of the classes that are not parked, in no stated order."""
    singles = singled_out(session)
    if singles:
        session.parked.wake(singles)
    return lines_of(filter(wanted, session.classes.active), singles)


def fall_together(session: Session, line: Line, describe: Callable[[Line], None], *, blocks: bool = False) -> Turn:
    """The first job's turn has failed. `describe` gives a job that was asked about an attempt of its own.

    If it `blocks` a fifo queue, the others wait for it, and not for what it lacks.
    """
    failures, wait = session.failures.pop(line.job, {}), session.waits.get(line.job)
    if blocks or any(failure.wait.reason in _OWN_REASONS for failure in failures.values()):
        return Turn.NEXT
    if session.is_terse:
        failures = {a: failure for a, failure in failures.items() if a not in EVICTING_ACTIONS or failure.wait is wait}
    if wait and _is_news(session, line, wait, failures.values()):
        session.class_reasons[line.job_class] = wait.reason
        _pass_on(session, line, {action: failure.wait for action, failure in failures.items()}, describe)
    return Turn.FAILED


def is_passing(session: Session, job_class: JobClass, wait: Wait) -> bool:
    """Whether jobs that lacked nodes keep that reason, though some capacity is now set aside for pods that are coming.

    That lasts minutes at most, and a long backlog would flood the log each time, and again as it ends.
    """
    lacked_nodes = job_class.state.reason == Reason.NO_NODE_FITS
    return session.is_terse and lacked_nodes and wait.details.set_aside in (RESTART, ADMISSION)


def _is_news(session: Session, line: Line, wait: Wait, failures: Iterable[Failed]) -> bool:
    """If not, the jobs behind are not even visited."""
    if is_passing(session, line.job_class, wait):
        return False
    if wait.reason != session.class_reasons.get(line.job_class, line.job_class.state.reason):
        return True
    lasts = wait.reason in LASTING_REASONS and "allocate" in session.actions
    return not lasts or session.repeats_reasons or any(failure.is_news for failure in failures)


def _pass_on(session: Session, line: Line, waits: dict[str, Wait], describe: Callable[[Line], None]) -> None:
    first, positions = line.job, None
    for job in line.behind():
        if session.explains(job):
            describe(Line(line.job_class, line.queue, job))
            continue
        if positions is None:
            positions = {task.key: position for position, task in enumerate(waiting_pods(first))}
            waits = {action: wait._replace(message=describe_wait(wait)) for action, wait in waits.items()}
        pods = waiting_pods(job)
        for action, wait in waits.items():
            position = positions.get(wait.details.subject)
            session.discard(
                job, action, wait if position is None else _about(pods[position].key, wait), on_its_own=False
            )
        if first in session.protected:
            session.protected[job] = session.protected[first]


def _about(pod: str, wait: Wait) -> Wait:
    """The same wait, naming this pod in place of the first job's."""
    return Wait(wait.reason, replace(wait.details, subject=pod), wait.message.replace(wait.details.subject, pod, 1))
