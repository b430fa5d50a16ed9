"""backfill: place the pods that request nothing. Full nodes and a queue's share do not stop them."""

from functools import partial
from operator import itemgetter

from tephra_daemon.cache.features.searches import PLACEMENT
from tephra_daemon.scheduler.actions._topology_allocator import allocator_for
from tephra_daemon.scheduler.actions.allocate import is_candidate
from tephra_daemon.scheduler.backlog.lines import Line, Turn, Turns
from tephra_daemon.scheduler.framework.interface import Key
from tephra_daemon.scheduler.session.like_jobs import active_lines, fall_together
from tephra_daemon.scheduler.session.session import Session

ACTION = "backfill"


def backfill(session: Session) -> None:
    """Unlike in allocate, each queue is served in full before the next."""
    if not any(job_class.template.has_best_effort for job_class in session.classes.active):
        return
    by_queue: dict[Key, list[Line]] = {}
    for line in active_lines(
        session, lambda job_class: is_candidate(job_class) and job_class.first.best_effort_pending
    ):
        by_queue.setdefault(session.policy.queue_key(line.queue), []).append(line)
    for _, lines in sorted(by_queue.items(), key=itemgetter(0)):
        Turns(session.policy, lines).run(partial(_take_turn, session))


def _take_turn(session: Session, line: Line) -> Turn:
    before = session.committed_mark
    if not session.searches.backs_off(line.job, PLACEMENT):
        _place(session, line)
    if session.committed_mark != before:
        return Turn.NEXT
    return fall_together(session, line, partial(_describe, session), blocks=session.fifo.is_first(line.job))


def _describe(session: Session, line: Line) -> None:
    with session.describing():
        _place(session, line)


def _place(session: Session, line: Line) -> None:
    job = line.job
    tasks, gap = [task for task in session.placeable(job) if task.shape.best_effort], session.policy.bind_gap(job)
    # A gang that also needs other pods is allocate's to place, and allocate's reason stands.
    if tasks and not (gap and (job.reserved or not session.policy.need(job, gap).met_by(tasks))):
        allocator = allocator_for(session, line.queue, job, ACTION, tasks, [])
        while session.attempt(job, ACTION, allocator.take):
            pass
