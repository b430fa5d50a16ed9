"""The outcome of `story`. It is printed as it is found, since a queue's may be very long."""

from collections.abc import Iterable, Iterator
from itertools import chain, groupby, islice

from tephra_cli.output import aligned
from tephra_events.model.times import format_time
from tephra_events.text import printable
from tephra_replay.subject_timeline import TimelineRow

_HEADER = ("TIME", "SESSION", "ROLE", "EVENT", "OBJECT", "NODE", "DETAIL")
_LEAST_WIDTHS = (20, 7, 8, 10, 24, 8)
_LOOK_AHEAD = 500
_MOST_ALIKE = 3


def timeline_lines(lines: Iterable[TimelineRow], *, show_all: bool) -> Iterator[str]:
    """The first rows decide how wide the columns are."""
    rows = (tuple(map(printable, row)) for row in _rows(lines, show_all))
    first = [_HEADER, *islice(rows, _LOOK_AHEAD)]
    widths = [max(least, *(len(row[column]) for row in first)) for column, least in enumerate(_LEAST_WIDTHS)]
    for row in chain(first, rows):
        yield aligned(row, widths)


def _rows(lines: Iterable[TimelineRow], show_all: bool) -> Iterator[tuple[str, ...]]:
    for _, alike in groupby(lines, key=lambda line: (line.session, line.role, line.type, line.kind)):
        run = list(alike)
        shown = run if show_all or len(run) <= _MOST_ALIKE or run[0].kind != "Pod" else run[: _MOST_ALIKE - 1]
        for line in shown:
            name = line.name if line.kind in ("Pod", "") or line.decision else f"{line.kind} {line.name}"
            yield format_time(line.time_us), str(line.session), line.role, line.type, name, line.node, line.text
        if len(shown) < len(run):
            yield "", "", "", "", f"and {len(run) - len(shown)} more", "", ""
