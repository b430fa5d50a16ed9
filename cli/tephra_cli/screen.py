"""Answers for people: a verdict, and then as much detail as one screen holds, within its width and in colour."""

import os
import shutil
import sys
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size
from rich.color import ColorSystem
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.style import Style
from rich.table import Table as Grid
from rich.text import Text

from tephra_cli.output import Part, Table, write_lines
from tephra_events.text import printable

GOOD, WAITING, BAD, QUIET = "green", "yellow", "red", "dim"
_OFF_TERMINAL = (100, 24)
_SMALLEST = (40, 24)
_NARROWEST_LAST_COLUMN = 20


class Section(NamedTuple):
    """A part of an answer. Those of a lower `rank` get the screen first, and a table at the end may lose rows."""

    parts: Sequence[Part]
    rank: int = 0
    title: str = ""
    most_rows: int | None = None


class Screen:
    """Standard output as a person sees it. COLUMNS, LINES, NO_COLOR and FORCE_COLOR are honoured."""

    def __init__(self) -> None:
        fallback = os.get_terminal_size(2) if os.isatty(2) else _OFF_TERMINAL  # as under `| less`
        size = shutil.get_terminal_size((fallback[0] or _OFF_TERMINAL[0], fallback[1]))
        self.width, self.height = map(max, size, _SMALLEST)
        self._console = Console(file=sys.stdout, width=self.width, height=self.height, markup=False, emoji=False)
        self._has_colour = self._console.color_system is not None and not self._console.no_color

    def styled(self, text: str, style: str) -> str:
        return (
            Style.parse(style).render(text, color_system=ColorSystem.STANDARD) if self._has_colour and style else text
        )

    def cut(self, text: str, used: int = 0) -> str:
        """Shorten the text to what is left of a line after `used` columns."""
        left = self.width - used
        return text if cell_len(text) <= left else set_cell_size(text, left - 3).rstrip() + "..."

    def show(self, verdict: Sequence[str], tone: str, sections: Iterable[Section], more: str | None) -> None:
        """`more` says how to get the rest. Without it, all is printed."""
        styles = f"bold {tone}", "bold"
        head = [
            self.styled(line, style) for text, style in zip(verdict, styles, strict=False) for line in self._lines(text)
        ]
        filled = [section for section in sections if section.parts or section.title]
        if more is None:
            write_lines([*head, *(line for section in filled for line in self._section(section, None))])
            return
        foot = [self.styled(line, QUIET) for line in self._lines(more)]
        shown = self._fitted(filled, self.height - 1 - len(head) - len(foot))  # the prompt takes a line
        write_lines([*head, *(line for lines in shown for line in lines), *foot])

    def _fitted(self, sections: Sequence[Section], height: int) -> list[list[str]]:
        """Each section but the first in rank is given a place with one row, before their tables are lengthened."""
        shown: list[list[str]] = [[] for _ in sections]
        ranked = sorted(enumerate(sections), key=lambda pair: pair[1].rank)
        for longest in (1, height):
            for index, section in ranked:
                left = height - sum(map(len, shown)) + len(shown[index])
                sizes = range(min(section.most_rows or height, longest if section.rank else height, left), 0, -1)
                tried = (self._section(section, rows) for rows in sizes)
                shown[index] = next((lines for lines in tried if len(lines) <= left), shown[index])
        return shown

    def _section(self, section: Section, most_rows: int | None) -> list[str]:
        parts = list(section.parts)
        if most_rows and parts and isinstance(last := parts[-1], Table):
            kept = most_rows + _has_header(last)
            if len(last.rows) > kept + (most_rows > 1):  # "and 1 more" would take as many lines as the row
                parts[-1:] = last._replace(rows=last.rows[:kept]), f"{last.indent}and {len(last.rows) - kept} more"
        title = [self.styled(line, "bold") for line in self._lines(section.title)] if section.title else []
        return ["", *title, *(line for part in parts for line in self._lines(part))]

    def _lines(self, part: Part) -> list[str]:
        if isinstance(part, Table):
            lines = self._rendered(Padding(self._grid(part), (0, 0, 0, len(part.indent)), expand=False))
            return [self.styled(line, QUIET) for line in lines[: _has_header(part)]] + lines[_has_header(part) :]
        text = printable(part)
        hanging = len(text) - len(text.lstrip(" ").removeprefix("- "))
        first, *rest = self._rendered(Padding(Text(text[hanging:]), (0, 0, 0, hanging)))
        return [text[:hanging] + first[hanging:], *rest]

    def _grid(self, table: Table) -> Grid:
        """Only the last column wraps, unless it would get too narrow. A narrow first column never wraps."""
        rows = [[printable(cell) for cell in row] for row in table.rows]
        *widths, last = (max(map(cell_len, column)) for column in zip(*rows, strict=True))
        fits = len(table.indent) + sum(widths) + 2 * len(widths) + min(last, _NARROWEST_LAST_COLUMN) <= self.width
        grid = Grid.grid(padding=(0, 2, 0, 0))
        unbroken = [fits or (not index and 3 * width <= self.width) for index, width in enumerate(widths)]
        for no_wrap in [*unbroken, False]:
            grid.add_column(no_wrap=no_wrap, overflow="fold")
        for row in rows:
            grid.add_row(*map(Text, row))
        return grid

    def _rendered(self, renderable: RenderableType) -> list[str]:
        options = self._console.options.update(width=self.width, height=None)
        lines = self._console.render_lines(renderable, options, pad=False)
        return ["".join(segment.text for segment in line).rstrip() for line in lines] or [""]


def _has_header(table: Table) -> bool:
    return table.rows[0][0].isupper() and not table.rows[0][0].endswith(":")
