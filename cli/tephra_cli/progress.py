"""A line on standard error that says how far long work has got. Short work shows nothing."""

import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

FIRST_AFTER_S = 1.0
TERMINAL_EVERY_S = 0.2
LOG_EVERY_S = 10.0
_ERASE = "\x1b[K"
_Item = TypeVar("_Item")


class Progress:
    """The progress line. It is written over on a terminal that can erase; elsewhere a line is added now and then."""

    def __init__(self) -> None:
        self._terminal = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._due_s = time.monotonic() + (FIRST_AFTER_S if self._terminal else LOG_EVERY_S)
        self._shown = False

    def show(self, text: Callable[[], str]) -> None:
        """Cheap enough to call at every step: the text is made only when it is due."""
        if time.monotonic() < self._due_s:
            return
        # The cursor is left at the start, so that a note which comes meanwhile takes the line's place.
        _write(f"\r{_fitted(text())}{_ERASE}\r" if self._terminal else f"{text()}\n")
        self._due_s = time.monotonic() + (TERMINAL_EVERY_S if self._terminal else LOG_EVERY_S)
        self._shown = self._terminal

    def clear(self) -> None:
        if self._shown:
            _write(f"\r{_ERASE}")
            self._shown = False

    def cleared_for(self, items: Iterable[_Item]) -> Iterator[_Item]:
        """For what is printed while the work goes on: the line is taken away before each item."""
        for item in items:
            self.clear()
            yield item


def _fitted(text: str) -> str:
    """A line that wraps cannot be written over. Its middle is left out, since the figures are at its end."""
    width = (os.get_terminal_size(sys.stderr.fileno()).columns or 80) - 1
    if not text.isascii():
        width //= 2  # a character can take two columns
    if len(text) <= width:
        return text
    head = text[: width // 4] + "..."
    return head + text[len(text) - width + len(head) :]


def _write(text: str) -> None:
    print(text, end="", file=sys.stderr, flush=True)
