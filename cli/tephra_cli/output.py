"""Printing lines, tables, JSON and notes. Text from the cluster never reaches the terminal as control codes."""

import errno
import json
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tephra_events.errors import InputError
from tephra_events.text import printable

Rows = Sequence[Sequence[str]]


class PipeClosedError(SystemExit):
    """The reader of standard output has gone. It ends the command quietly, with status 0."""


class Table(NamedTuple):
    """Rows that are printed in aligned columns."""

    rows: Rows
    indent: str = "  "


Part = str | Table


def heading(title: str) -> tuple[str, str]:
    return "", title


def titled_table(title: str, header: Sequence[str] | None, rows: Rows, most: int | None = None) -> Iterator[Part]:
    """A table under a title, or nothing if there are no rows. The rows beyond `most` are only counted."""
    if rows:
        yield from heading(title)
        yield Table([*([header] if header else []), *rows[:most]])
    if most and len(rows) > most:
        yield f"  and {len(rows) - most} more; --all shows them"


def print_answer(output: str, for_scripts: object, for_people: Iterable[Part]) -> None:
    """Print one of the two forms of an answer. `output` is the value of `-o`."""
    if output == "json":
        print_json([for_scripts])
    else:
        print_parts(for_people)


def print_parts(parts: Iterable[Part]) -> None:
    for part in parts:
        if isinstance(part, Table):
            print_table(*part)
        else:
            write_lines([printable(part)])


def print_table(rows: Rows, indent: str = "") -> None:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    write_lines(indent + aligned(row, widths[:-1]) for row in cells)


def print_json(values: Iterable[object]) -> None:
    """One value a line. JSON leaves some characters bare that a terminal acts on, so those are escaped too."""
    import msgspec

    write_lines(_escaped(msgspec.json.encode(value).decode()) for value in values)


def write_lines(lines: Iterable[str]) -> None:
    """Write to standard output. It is not an error if a reader such as `head` closes the pipe."""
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
    """Discard the buffered output, which Python would otherwise try to write again as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def note(text: str) -> None:
    print(f"note: {printable(text)}", file=sys.stderr)


def aligned(cells: Sequence[str], widths: Sequence[int]) -> str:
    """`widths` are those of all cells but the last."""
    return "  ".join([*map(str.ljust, cells, widths), cells[-1]]).rstrip()


def _escaped(line: str) -> str:
    if line.isprintable():
        return line
    return "".join(char if char.isprintable() else json.dumps(char)[1:-1].replace("\x7f", r"\u007f") for char in line)
