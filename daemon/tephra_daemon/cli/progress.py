"""A line on standard error that says how far long work has got. Short work shows nothing."""

import sys
import time
from collections.abc import Callable

_FIRST_AFTER_S = 1.0
_TERMINAL_EVERY_S = 0.2
_LOG_EVERY_S = 10.0


class Progress:
    def __init__(self) -> None:
        self._terminal = sys.stderr.isatty()
        self._due = time.monotonic() + (_FIRST_AFTER_S if self._terminal else _LOG_EVERY_S)
        self._shown = False

    def show(self, text: Callable[[], str]) -> None:
        """Cheap enough to call at every step: the text is made only when it is due."""
        if time.monotonic() < self._due:
            return
        print(f"\r{text()}\x1b[K" if self._terminal else f"{text()}\n", end="", file=sys.stderr, flush=True)
        self._due = time.monotonic() + (_TERMINAL_EVERY_S if self._terminal else _LOG_EVERY_S)
        self._shown = self._terminal

    def clear(self) -> None:
        if self._shown:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
            self._shown = False
