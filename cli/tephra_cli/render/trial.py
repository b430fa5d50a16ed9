"""The report on a trial, for people."""

from collections.abc import Iterator, Sequence

from tephra_cli.output import Part, Rows, Table, titled_table
from tephra_events.model.times import format_time
from tephra_events.text import counted
from tephra_replay.formatting import duration, some
from tephra_replay.trial import Report
from tephra_replay.trial.evictions import StartByEviction
from tephra_replay.trial.starts import EarlierStart

MOST_ROWS, MOST_PODS = 20, 3


def trial_parts(report: Report) -> Iterator[Part]:
    span = f"{format_time(report.from_us)} to {format_time(report.to_us)}"
    yield f"Trial from {span}, {counted(report.sessions, 'session')}"
    yield Table([(side, name, str(count)) for side, name, count in _totals(report)])
    held_back = [(held.job, format_time(held.other_us), f"{held.reason}: {held.message}") for held in report.held_back]
    yield from _latest("Held back", ("JOB", "STARTED", "WHY TEPHRA WOULD WAIT"), held_back)
    sooner = [(s.job, str(s.pods), format_time(s.tephra_us), _lateness(s)) for s in report.started_sooner]
    yield from _latest("Started sooner", ("JOB", "PODS", "BY TEPHRA", "BY THE OTHER"), sooner)
    starts = [(format_time(s.time_us), _pods(s.jobs), _other(s), _own(s)) for s in report.starts_by_eviction]
    yield from _latest("Started by evicting", ("TIME", "JOBS", "THE OTHER EVICTED", "TEPHRA WOULD"), starts)
    differing = (p for p in report.preemptions if sorted(p.other) != p.tephra)
    victims = [(format_time(p.time_us), _pods(p.other), _pods(p.tephra)) for p in differing]
    yield from _latest("Other victims", ("TIME", "EVICTED", "TEPHRA WOULD EVICT"), victims)
    evicted = [(format_time(e.time_us), e.for_job or "-", _pods(e.pods)) for e in report.evicted_only_by_tephra]
    yield from _latest("Evicted only by Tephra", ("TIME", "FOR JOB", "PODS"), evicted)


def _totals(report: Report) -> list[tuple[str, str, int]]:
    only_tephra = sum(len(eviction.pods) for eviction in report.evicted_only_by_tephra)
    return [
        ("Alike", "Jobs, and restarts of jobs, that both would start at the same time", report.started_alike),
        ("Better", "Jobs that Tephra would have started sooner", len(report.started_sooner)),
        ("Better", "Evictions that Tephra would have avoided, starting the same jobs", report.evictions_avoided),
        ("Worse", "Jobs that the other scheduler started, and Tephra would have left waiting", len(report.held_back)),
        ("Worse", "Further pods that Tephra would have stopped, starting the same jobs", report.evictions_added),
        ("Worse", "Pods that only Tephra would have evicted", only_tephra),
        ("Other", "Pods that the other scheduler evicted", report.evicted_by_other),
        ("Other", "Of those, for jobs that Tephra would not have started", report.evicted_for_held_back),
        ("Other", "Of those, with no waiting job started in their place", report.evicted_without_start),
    ]


def _other(start: StartByEviction) -> str:
    restarted = f", and so stopped {start.lost_to_other}" if start.lost_to_other > len(start.other) else ""
    return f"{counted(len(start.other), 'pod')}{restarted}"


def _own(start: StartByEviction) -> str:
    if start.not_started_by_tephra:
        return f"not start {_pods(start.not_started_by_tephra)}"
    return f"evict {len(start.tephra)}"


def _latest(title: str, header: Sequence[str], rows: Rows) -> Iterator[Part]:
    shown = f" (the last {MOST_ROWS} of {len(rows)}; -o json has all)" if len(rows) > MOST_ROWS else ""
    return titled_table(title + shown, header, rows[-MOST_ROWS:])


def _lateness(sooner: EarlierStart) -> str:
    if sooner.other_us is None:
        return "not started"
    return f"{duration(sooner.other_us - sooner.tephra_us)} later"


def _pods(pods: Sequence[str]) -> str:
    return some(pods, MOST_PODS) or "nothing"
