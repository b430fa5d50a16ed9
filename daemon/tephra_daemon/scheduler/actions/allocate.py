"""allocate, preempt and reclaim, as one pass wherever they are listed: each job is placed, or evicts, in its turn.

Jobs within their queue's share go first, and those that would borrow after them (laws 15 and 16).
"""

from collections.abc import Callable
from functools import partial
from itertools import product

from tephra_daemon.cache.model import Job, QueueState
from tephra_daemon.scheduler.actions._parking import Parking
from tephra_daemon.scheduler.actions._turns import ACTION, JobTurns
from tephra_daemon.scheduler.actions.enqueue import admit_all
from tephra_daemon.scheduler.actions.short_gangs import reserve_through_backoff, short_gangs
from tephra_daemon.scheduler.backlog.lines import Line, Turn, Turns
from tephra_daemon.scheduler.framework.job_classes import JobClass
from tephra_daemon.scheduler.session.fifo import is_fifo
from tephra_daemon.scheduler.session.like_jobs import active_lines, fall_together
from tephra_daemon.scheduler.session.session import EVICTING_ACTIONS, Session
from tephra_daemon.scheduler.waits import Wait
from tephra_events.model.reasons import Reason

PLACING_ACTIONS = (ACTION, *EVICTING_ACTIONS)


def allocate(session: Session) -> None:
    allocates, short = ACTION in session.actions, short_gangs(session)
    if allocates and "enqueue" not in session.actions:
        admit_all(session)
    for job in short if allocates else ():
        session.attempt(job, ACTION, partial(reserve_through_backoff, session, job, ACTION))
    lines = active_lines(session, is_candidate)
    _discard_infeasible(session)
    parking = Parking(session)
    if lines := lines + parking.all_woken():
        _Pass(session, lines, parking).run(short)


def is_candidate(job_class: JobClass) -> bool:
    """Whether its jobs are admitted, and have pods that may be tried."""
    template = job_class.template
    tried = not (template.standing.never_fits or template.standing.blocked)
    return tried and job_class.state.phase != "Pending" and bool(template.shapes)


def _discard_infeasible(session: Session) -> None:
    """Each action records a Discard for a job that can never fit (law 9)."""
    if not session.classes.excluding:
        return
    actions, jobs = [action for action in dict.fromkeys(session.actions) if action in PLACING_ACTIONS], list[Job]()
    for template, classes in session.classes.excluding.items():
        for alike in classes if template.standing.never_fits and not session.is_lookahead else ():
            told = alike.state.reason == Reason.NEVER_FITS and alike.first.discards.keys() >= set(actions)
            if alike.state.phase != "Pending" and (session.repeats_reasons or not told):
                jobs += alike.jobs()
    for action, job in product(actions, sorted(jobs, key=lambda job: job.key)):
        if details := session.demand.never_fits(job):
            session.discard(job, action, Wait(Reason.NEVER_FITS, details))


class _Pass:
    """The turns of all lines. One that is skipped at first is asked again with the borrowers."""

    def __init__(self, session: Session, lines: list[Line], parking: Parking) -> None:
        self._session, self._lines = session, lines
        self._jobs, self._parking = JobTurns(session, lines), parking
        self._skipped: list[Line] = []
        self._has_borrowers: set[QueueState] = set()
        self._described: set[Line] = set()

    def run(self, short: list[Job]) -> None:
        # A gang that was left short holds capacity and does no work, so it goes before all others.
        self._take_turns(self._serve_first(short, self._lines), self._within_share)
        # Other borrowers must not take what an exclusion has kept from a job within its share.
        later, self._skipped = self._skipped, []
        self._take_turns(
            self._serve_first([one.preemptor for one in self._session.earmarks.exclusions], later), self._any
        )
        if not self._session.is_lookahead:
            self._review()

    def _take_turns(self, lines: list[Line], turn: Callable[[Line], Turn]) -> None:
        turns = Turns(self._session.policy, lines, self._parking.queues())

        def wake(queue: QueueState) -> None:
            self._skipped += [line for line in self._parking.woken(queue) if not turns.join(line)]

        turns.run(turn, wake)

    def _serve_first(self, jobs: list[Job], lines: list[Line]) -> list[Line]:
        """Give each of these jobs, which are alone in their lines, one turn ahead of the order. Returns those left."""
        by_job = {line.job: line for line in lines} if jobs else {}
        for line in filter(None, map(by_job.get, dict.fromkeys(jobs))):
            if self._jobs.take(line) is not Turn.AGAIN:
                del by_job[line.job]
        return list(by_job.values()) if jobs else lines

    def _within_share(self, line: Line) -> Turn:
        stuck = self._parking.verdict(line)
        if stuck and (line.job.reserved or not self._session.repeats_reasons):
            return self._skip(line)
        behind_borrower = line.queue in self._has_borrowers and is_fifo(line.queue)
        if self._jobs.would_borrow(line, whatever_it_asks=behind_borrower):
            self._has_borrowers.add(line.queue)
            return self._skip(line)
        return self._describe_and_skip(line) if stuck else self._jobs.take(line)

    def _any(self, line: Line) -> Turn:
        return self._describe_and_skip(line) if self._parking.verdict(line) else self._jobs.take(line)

    def _skip(self, line: Line) -> Turn:
        self._skipped.append(line)
        return Turn.SKIPPED

    def _describe_and_skip(self, line: Line) -> Turn:
        if self._session.repeats_reasons and line not in self._described and not line.job.reserved:
            self._described.add(line)
            self._describe(line)
        return self._skip(line)

    def _describe(self, line: Line) -> None:
        self._jobs.describe(line)
        fall_together(self._session, line, self._jobs.describe)

    def _review(self) -> None:
        """In the final state, tell the skipped jobs whose reason has changed, and park those that are as they were."""
        session, parking = self._session, self._parking
        lines = self._skipped + parking.all_woken()
        for line in sorted(lines, key=lambda line: line.job.key):
            if stuck := parking.verdict(line):
                told = session.waits[line.job].reason if line.job in session.waits else line.job.reason
                if stuck.reason != told and not line.job.reserved:
                    self._describe(line)
                elif line.is_whole_class:
                    parking.park(line, stuck)
