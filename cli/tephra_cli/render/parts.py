"""What replay found, as text for people. Names from the cluster never reach the terminal as control codes."""

import json
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec

from tephra_cli.output import print_table, write_lines
from tephra_events.model.times import format_time
from tephra_events.text import printable


class Table(NamedTuple):
    rows: Sequence[Sequence[str]]
    indent: str = "  "


Part = str | Table


def show(parts: Iterable[Part]) -> None:
    for part in parts:
        if isinstance(part, Table):
            print_table(*part)
        else:
            write_lines([printable(part)])


def show_json(values: Iterable[object]) -> None:
    """One value a line. JSON leaves some characters bare that a terminal acts on, so those are escaped too."""
    write_lines(_escaped(msgspec.json.encode(value).decode()) for value in values)


def show_answer(output: str, for_scripts: object, for_people: Iterable[Part]) -> None:
    if output == "json":
        show_json([for_scripts])
    else:
        show(for_people)


def heading(title: str) -> tuple[str, str]:
    return "", title


def session_at(session: int, time_us: int) -> str:
    return f"session {session}, at {format_time(time_us)}"


def _escaped(line: str) -> str:
    if line.isprintable():
        return line
    return "".join(char if char.isprintable() else json.dumps(char)[1:-1].replace("\x7f", r"\u007f") for char in line)
