"""The outcome of `what-if`."""

from collections.abc import Iterator

from tephra_cli.output import Part, Table, heading, titled_table
from tephra_events.model.decisions import Bind, Evict, JobDecision, JobStatus, PodDecision, Reserve
from tephra_events.model.describe import with_cards
from tephra_events.model.times import format_time
from tephra_events.text import counted
from tephra_replay.formatting import duration
from tephra_replay.whatif import Change, Comparison

_MOST_ROWS = 30


def comparison_parts(found: Comparison, *, show_all: bool) -> Iterator[Part]:
    sessions = counted(found.last_session - found.first_session + 1, "session")
    yield f"{found.sessions_changed} of {sessions} ({found.first_session} to {found.last_session}) would have differed."
    if moved := sum(isinstance(c.alternative, Evict) and bool(c.alternative.destination) for c in found.changes):
        yield f"The defragment action would have moved {counted(moved, 'pod')}."
    yield found.held_fixed
    if found.other_engine_sessions:
        yield f"Another engine version ran {found.other_engine_sessions} of the sessions, which may cause differences."
    if not found.changes:
        return
    yield from heading("Totals (a pod or job counts once per column, even if it differs in several sessions):")
    rows = [(kind, *map(str, (t.recorded, t.added, t.dropped, t.changed))) for kind, t in found.totals.items()]
    yield Table([("DECISION", "RECORDED", "ADDED", "DROPPED", "CHANGED"), *rows])
    sooner = found.sooner
    if sooner.median_us is not None and sooner.most_us is not None:
        gain = f"by a median of {duration(sooner.median_us)} and at most {duration(sooner.most_us)}"
        yield f"  {counted(sooner.bound_later, 'pod')} would have been bound sooner, {gain}."
    if sooner.never_bound:
        yield f"  {counted(sooner.never_bound, 'pod')} that Tephra never bound would have been bound."
    changes = [
        (format_time(c.time_us), _session(c), c.type, c.name, _cell(c.recorded), _cell(c.alternative))
        for c in found.changes
    ]
    header = "TIME", "SESSION", "DECISION", "OBJECT", "RECORDED", "WHAT IF"
    yield from titled_table(
        "The first difference for each pod or job:", header, changes, None if show_all else _MOST_ROWS
    )
    if any(change.between_sessions for change in found.changes):
        yield "  * The log has no session at that time. A timer of the defragment action would have started one."


def _session(change: Change) -> str:
    return "*" if change.between_sessions else str(change.session)


def _cell(decision: JobDecision | None) -> str:
    if isinstance(decision, Evict) and decision.destination:
        return f"{decision.node} to {decision.destination}, for {decision.for_job}"
    if isinstance(decision, Evict) and decision.for_job:
        return f"{decision.node}, for {decision.for_job}"
    if isinstance(decision, Bind | Reserve):
        return f"{decision.node}{with_cards(decision.devices)}"
    if isinstance(decision, JobStatus):
        return f"{decision.phase}{f', {decision.reason}' if decision.reason else ''}"
    return decision.node if isinstance(decision, PodDecision) else "-"
