"""Decisions as lines for people. Text from the cluster never reaches the terminal as control codes."""

import errno
import os
import sys
from collections.abc import Iterable, Sequence

from tephra_events.encoding.codec import to_json
from tephra_events.errors import InputError
from tephra_events.model.decisions import Decision
from tephra_events.model.describe import HEADER, row_of
from tephra_events.text import printable

_STREAM_WIDTHS = (7, 9, 28, 12)


class PipeClosedError(SystemExit):
    """Ends the command quietly, with status 0."""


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


def _aligned(cells: Sequence[str], widths: Sequence[int]) -> str:
    return "  ".join([*(cell.ljust(width) for cell, width in zip(cells, widths, strict=False)), cells[-1]]).rstrip()
