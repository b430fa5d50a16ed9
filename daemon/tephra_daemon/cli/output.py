"""Decisions as lines for people. Text from the cluster never reaches the terminal as control codes."""

import errno
import os
import sys
from collections.abc import Iterable, Sequence

from tephra_events.codec import to_json
from tephra_events.decisions import Bind, Decision, Discard, Evict, JobStatus, Release, Reserve, SessionClosed
from tephra_events.errors import InputError
from tephra_events.text import printable
from tephra_events.times import SECOND_US

HEADER = ("SESSION", "DECISION", "OBJECT", "NODE", "DETAIL")
_STREAM_WIDTHS = (7, 9, 28, 12)


class PipeClosedError(SystemExit):
    """Ends the command quietly, with status 0."""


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


def print_table(rows: Sequence[Sequence[str]], indent: str = "") -> None:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    write_lines(indent + _aligned(row, widths[:-1]) for row in cells)


def print_decisions(decisions: Iterable[Decision], output: str) -> None:
    if output == "json":
        write_lines(map(to_json, decisions))
    elif rows := list(filter(None, map(row_of, decisions))):
        print_table([HEADER, *rows])


def stream_line(row: Sequence[str]) -> str:
    """A row of a table whose later rows are not yet known."""
    return _aligned([printable(cell) for cell in row], _STREAM_WIDTHS)


def write_lines(lines: Iterable[str]) -> None:
    """A reader such as `head` that has had enough is no failure."""
    try:
        sys.stdout.writelines(f"{line}\n" for line in lines)
        sys.stdout.flush()
    except BrokenPipeError:
        _drop_unwritten()
        raise PipeClosedError from None
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        _drop_unwritten()
        raise InputError(f"cannot write the output: {error.strerror}") from None


def _drop_unwritten() -> None:
    """Python would try again as it exits, and complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def note(text: str) -> None:
    print(f"note: {printable(text)}", file=sys.stderr)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def age(since_us: int, now_us: int) -> str:
    seconds = max(0, now_us - since_us) // SECOND_US
    size, unit = next((pair for pair in ((86400, "d"), (3600, "h"), (60, "m")) if seconds >= 2 * pair[0]), (1, "s"))
    return f"{seconds // size}{unit}"


def _undone(discard: Discard) -> str:
    return f"{counted(len(discard.binds), 'placement')} and {counted(len(discard.evictions), 'eviction')}"


def _aligned(cells: Sequence[str], widths: Sequence[int]) -> str:
    return "  ".join([*(cell.ljust(width) for cell, width in zip(cells, widths, strict=False)), cells[-1]]).rstrip()
