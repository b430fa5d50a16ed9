"""Printing what replay found."""

from collections.abc import Iterator

import msgspec

from tephra_daemon.cli.output import HEADER, counted, print_table, row_of, write_lines
from tephra_events.codec import to_json
from tephra_events.quantity import format_amounts
from tephra_events.text import printable
from tephra_events.times import format_time
from tephra_replay.explain import Explanation
from tephra_replay.verify import Damage, Difference, Report


def print_verification(report: Report, output: str) -> None:
    if output == "json":
        write_lines([msgspec.json.encode(_verification_json(report)).decode()])
    else:
        write_lines(map(printable, _verification_lines(report)))


def print_explanation(found: Explanation, output: str) -> None:
    if output == "json":
        write_lines([msgspec.json.encode(found).decode()])
        return
    write_lines(map(printable, _explanation_lines(found)))
    if found.history:
        omitted = f" (without the first {found.history_omitted})" if found.history_omitted else ""
        write_lines(["", f"Decisions{omitted}:"])
        rows = [(format_time(decision.time_us), *row) for decision in found.history if (row := row_of(decision))]
        print_table([("TIME", *HEADER), *rows], indent="  ")


def _verification_json(report: Report) -> dict[str, object]:
    failure = report.failure
    result: dict[str, object] = {
        "result": "other-engine" if report.other_engine else "verified",
        "sessions": report.sessions,
        "changes": report.changes,
        "decisions": report.decisions,
        "other_engine_sessions": [difference.session for difference in report.other_engine],
    }
    if isinstance(failure, Damage):
        result |= {"result": "damaged", "session": failure.session, "message": failure.message}
    elif failure:
        result["result"] = "damaged" if failure.altered else "diverged"
        result |= {"session": failure.session, "index": failure.index_in_session}
        result |= {"recorded": failure.recorded, "replayed": failure.replayed}
    return result


def _verification_lines(report: Report) -> Iterator[str]:
    failure = report.failure
    if report.other_engine:
        count, first = counted(len(report.other_engine), "session"), report.other_engine[0]
        yield f"{count} made by another engine version came out differently; the first is session {first.session}"
        yield from _both_versions(first)
    if isinstance(failure, Damage):
        yield f"the log is damaged at session {failure.session}: {failure.message}"
    elif failure:
        yield f"diverged at session {failure.session}, decision {failure.index_in_session}"
        yield from _both_versions(failure)
        if failure.altered:
            yield "the log is damaged or was edited: that session's stored bytes do not match its hash"
    else:
        sessions = counted(report.sessions - len(report.other_engine), "session")
        yield f"verified {sessions} ({counted(report.changes, 'change')}, {counted(report.decisions, 'decision')})"


def _both_versions(difference: Difference) -> Iterator[str]:
    for label, decision in (("recorded", difference.recorded), ("replayed", difference.replayed)):
        yield f"  {label}: {to_json(decision) if decision else 'nothing more'}"


def _explanation_lines(found: Explanation) -> Iterator[str]:
    yield f"After session {found.session}, at {format_time(found.time_us)}:"
    if pod := found.pod:
        place = f" on {pod.node}" if pod.node else ""
        yield f"  pod {pod.name} is {pod.state}{place}, and requests {format_amounts(pod.requests)}"
    if job := found.job:
        pods = ", ".join(f"{count} {state}" for state, count in job.pods.items()) or "none"
        queue = f" in queue {job.queue}" if job.queue else ""
        terms = f"priority {job.priority}, minimum {job.min_member}"
        yield f"  job {job.name} is {job.phase}{queue} ({terms}); pods: {pods}"
    if not (pod or job):
        yield f"  {found.kind} {found.name} has been deleted"
    if found.waiting:
        yield ""
        yield f"Why it waits: {found.waiting.reason}"
        yield f"  {found.waiting.message}"
    if found.refusals:
        yield ""
        yield "Refused:"
        for refusal in found.refusals:
            what = f"the {refusal.type} of {refusal.pod} in session {refusal.session}"
            yield f"  {format_time(refusal.time_us)}  {what}: {refusal.message or 'no message'}"
    if found.attempts:
        yield ""
        yield "What was tried:"
        for attempt in found.attempts:
            same = found.waiting and attempt.message == found.waiting.message
            yield f"  {attempt.action}: {attempt.reason}{'' if same else f': {attempt.message}'}"
