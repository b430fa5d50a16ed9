"""The report on a trial, for people."""

from collections.abc import Sequence

import msgspec

from tephra_cli.output import print_table, write_lines
from tephra_events.model.times import SECOND_US, format_time
from tephra_events.text import counted
from tephra_replay.trial import Report, Sooner

MOST_ROWS, MOST_PODS = 20, 3


def print_report(report: Report, output: str) -> None:
    if output == "json":
        write_lines([msgspec.json.encode(report).decode()])
        return
    span = f"{format_time(report.from_us)} to {format_time(report.to_us)}"
    write_lines([f"Trial from {span}, {counted(report.sessions, 'session')}"])
    only_tephra = sum(len(claim.pods) for claim in report.evicted_only_by_tephra)
    totals = {
        "Jobs that both would start at the same time": report.started_alike,
        "Jobs that Tephra would have started sooner": len(report.started_sooner),
        "Jobs that Tephra would have held back": len(report.held_back),
        "Pods that the other scheduler evicted": report.evicted_by_other,
        "Evictions that Tephra would have avoided": report.evictions_avoided,
        "Pods that only Tephra would have evicted": only_tephra,
    }
    print_table([(name, str(count)) for name, count in totals.items()], indent="  ")
    _section(
        "Started sooner",
        ("JOB", "PODS", "BY TEPHRA", "BY THE OTHER"),
        [(s.job, str(s.pods), format_time(s.tephra_us), _lateness(s)) for s in report.started_sooner],
    )
    _section(
        "Held back",
        ("JOB", "STARTED", "WHY TEPHRA WOULD WAIT"),
        [(held.job, format_time(held.other_us), f"{held.reason}: {held.message}") for held in report.held_back],
    )
    _section(
        "Other victims",
        ("TIME", "EVICTED", "TEPHRA WOULD EVICT"),
        [
            (format_time(p.time_us), _pods(p.other), _pods(p.tephra))
            for p in report.preemptions
            if sorted(p.other) != p.tephra
        ],
    )
    _section(
        "Evicted only by Tephra",
        ("TIME", "FOR JOB", "PODS"),
        [(format_time(c.time_us), c.for_job or "-", _pods(c.pods)) for c in report.evicted_only_by_tephra],
    )


def _section(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    if rows:
        shown = f" (the last {MOST_ROWS} of {len(rows)}; -o json has all)" if len(rows) > MOST_ROWS else ""
        write_lines(["", title + shown])
        print_table([header, *rows[-MOST_ROWS:]], indent="  ")


def _lateness(sooner: Sooner) -> str:
    if sooner.other_us is None:
        return "not started"
    minutes, seconds = divmod((sooner.other_us - sooner.tephra_us) // SECOND_US, 60)
    return f"{minutes}m{seconds}s later" if minutes else f"{seconds}s later"


def _pods(pods: Sequence[str]) -> str:
    rest = f" and {len(pods) - MOST_PODS} more" if len(pods) > MOST_PODS else ""
    return ", ".join(pods[:MOST_PODS]) + rest or "nothing"
