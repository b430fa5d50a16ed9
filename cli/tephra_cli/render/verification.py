"""The outcome of `verify`."""

from collections.abc import Iterator

from tephra_events.encoding.codec import to_json
from tephra_events.model.times import format_time
from tephra_events.text import counted
from tephra_replay.formatting import differences, entry_text
from tephra_replay.releases import Releases
from tephra_replay.verify import Damage, Difference, Report


def verification_json(report: Report) -> dict[str, object]:
    failure = report.failure
    result: dict[str, object] = {
        "result": "other-engine" if report.other_engine else "other-plugin" if report.unchecked else "verified",
        "sessions": report.sessions,
        "changes": report.changes,
        "decisions": report.decisions,
        "other_engine_sessions": [difference.session for difference in report.other_engine],
        "unchecked_sessions": report.unchecked,
        "other_plugin_sessions": report.other_plugin_sessions,
        "other_plugins": [
            {"name": other.name, "recorded": other.recorded, "here": other.here, "sessions": count}
            for other, count in report.other_plugins.items()
        ],
        "other_releases": [
            {"release": maker.release, "engine": maker.engine, "sessions": count, "available": available}
            for counts, available in ((report.delegated, True), (report.missing, False))
            for maker, count in counts.items()
        ],
    }
    if report.unreadable:
        result |= {"result": "unreadable", "message": str(report.unreadable)}
    elif isinstance(failure, Damage):
        result |= {"result": "damaged", "session": failure.session, "message": failure.message}
    elif failure:
        result["result"] = "damaged" if failure.altered else "diverged"
        result |= {"session": failure.session, "index": failure.index_in_session}
        result |= {"recorded": failure.recorded, "replayed": failure.replayed} | _changes_json(failure)
    return result


def verification_lines(report: Report, releases: Releases, *, strict: bool) -> Iterator[str]:
    failure, unchecked = report.failure, report.unchecked
    if isinstance(failure, Damage):
        yield f"the log is damaged at session {failure.session}: {failure.message}"
    elif failure:
        yield f"diverged at session {failure.session}, decision {failure.index_in_session}"
        yield from _both_versions(failure)
        if failure.altered:
            yield "the log is damaged or was edited: that session's stored bytes do not match its hash"
    else:
        sessions = counted(report.sessions - unchecked, "session")
        sizes = f"{counted(report.changes, 'change')}, {counted(report.decisions, 'decision')}"
        yield f"verified {sessions} ({sizes}){f', and could not check {unchecked}' if unchecked else ''}"
    for maker, count in report.delegated.items():
        yield f"{maker} verified the {counted(count, 'session')} that it ran"
    if report.other_engine:
        count_text, first = counted(len(report.other_engine), "session"), report.other_engine[0]
        yield f"{count_text} made by another engine version came out differently; the first is session {first.session}"
        yield from _both_versions(first) if strict else ()
    for maker in report.missing:
        yield f"this release was used to check the sessions of {maker}"
        if report.other_engine and not releases.find(maker):
            yield f"  to check them with that release, {releases.advice(maker)}"
    yield from _plugin_lines(report)


def _plugin_lines(report: Report) -> Iterator[str]:
    unchecked = report.other_plugin_sessions
    for other, count in report.other_plugins.items():
        yield f"in {counted(count, 'session')}, {other}"
        if unchecked:
            yield f"  to check those sessions, {other.advice}"
    if unchecked:
        yield f"that left {counted(len(unchecked), 'session')} unchecked; the first is session {unchecked[0]}"


def _both_versions(difference: Difference) -> Iterator[str]:
    for label, decision in (("recorded", difference.recorded), ("replayed", difference.replayed)):
        yield f"  {label}: {to_json(decision) if decision else 'nothing more'}"
    old, new = difference.recorded, difference.replayed
    if old and new and type(old) is type(new):
        yield from (f"  differs:  {text}" for text in differences(old, new) if not text.startswith("message:"))
    if difference.changes:
        some = f"last {len(difference.changes)} of the " * (len(difference.changes) < difference.change_count)
        yield f"  the {some}{counted(difference.change_count, 'change')} before it:"
        yield from (f"    {format_time(entry.time_us)}  {entry_text(entry)}" for entry in difference.changes)


def _changes_json(difference: Difference) -> dict[str, object]:
    changes = [{"id": entry.id, "text": entry_text(entry)} for entry in difference.changes]
    return {"changes_before": changes, "changes_before_count": difference.change_count}
