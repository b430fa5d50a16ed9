"""Decisions as `tail` prints them, one a line."""

from collections.abc import Iterable, Iterator

from tephra_cli.output import aligned
from tephra_events.model.decisions import Decision
from tephra_events.model.describe import HEADER, brief_detail, row_of
from tephra_events.model.times import format_time
from tephra_events.text import printable

_WIDTHS = (20, 7, 9, 28, 12)  # fixed, since later rows are not yet known
_COLOURS = {
    "Bind": "green",
    "Evict": "red",
    "Reserve": "cyan",
    "Release": "magenta",
    "Discard": "yellow",
    "Skipped": "red",
}
_MIN_WIDTH_FOR_SESSIONS = 120


class WholeLines:
    """Complete lines, for a pipe or a file."""

    header = aligned(("TIME", *HEADER), _WIDTHS)

    def lines(self, decisions: Iterable[Decision]) -> Iterator[str]:
        for decision in decisions:
            if row := row_of(decision):
                yield aligned([format_time(decision.time_us), *map(printable, row)], _WIDTHS)


class FittedLines:
    """Short lines that never wrap, for a terminal. The date is printed when it changes."""

    def __init__(self) -> None:
        from tephra_cli.screen import Screen  # a pipe does without the time that this takes to load

        self._screen, self._day = Screen(), ""
        self.header = self._screen.styled(self._line("TIME", *HEADER[:3], "DETAIL"), "dim")

    def lines(self, decisions: Iterable[Decision]) -> Iterator[str]:
        for decision in decisions:
            if row := row_of(decision):
                day, time = format_time(decision.time_us).removesuffix("Z").split("T")
                if day != self._day:
                    self._day = day
                    yield self._screen.styled(f"{day}, in UTC", "dim")
                session, kind, name = map(printable, row[:3])
                yield self._line(time, session, kind, name, printable(brief_detail(decision)))

    def _line(self, time: str, session: str, kind: str, name: str, detail: str) -> str:
        screen = self._screen
        head = f"{time:8}  {session:7}  " if screen.width >= _MIN_WIDTH_FOR_SESSIONS else f"{time:8}  "
        rest = screen.cut(f"{name:{min(screen.width // 4 + 2, 40)}}  {detail}", len(head) + 11)
        return f"{head}{screen.styled(f'{kind:9}', _COLOURS.get(kind, ''))}  {rest}".rstrip()
