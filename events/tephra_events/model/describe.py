"""A decision as a row of text, for people."""

from tephra_events.model.decisions import Bind, Decision, Discard, Evict, JobStatus, Release, Reserve, SessionClosed
from tephra_events.text import counted

HEADER = ("SESSION", "DECISION", "OBJECT", "NODE", "DETAIL")


def row_of(decision: Decision) -> tuple[str, ...] | None:
    """None for the end of a session that has nothing to add."""
    subject, node, detail = "", "", ""
    match decision:
        case Bind() | Reserve():
            subject, node, detail = decision.pod, decision.node, f"by {decision.action}"
        case Evict():
            subject, node, detail = decision.pod, decision.node, f"{decision.cause}: {decision.message}"
        case Release():
            subject, node, detail = decision.pod, decision.node, decision.reason
        case Discard():
            undone = f" (undid {_undone(decision)})" if decision.binds or decision.evictions else ""
            subject, detail = decision.job, f"{decision.action}: {decision.reason}: {decision.message}{undone}"
        case JobStatus():
            waits = f", waiting: {decision.reason}: {decision.message}" if decision.reason else ""
            subject, detail = decision.job, f"{decision.phase}{waits}"
        case SessionClosed():
            if not decision.skipped:
                return None
            first = decision.skipped[0].message
            return str(decision.session), "Skipped", counted(decision.skipped_count, "change"), "", first
    return str(decision.session), type(decision).__name__, subject, node, detail


def _undone(discard: Discard) -> str:
    return f"{counted(len(discard.binds), 'placement')} and {counted(len(discard.evictions), 'eviction')}"
