"""Abandoning pure work on the main thread, so that a process which is told to stop does so in time."""

from collections.abc import Iterator
from contextlib import contextmanager


class Interrupted(BaseException):
    """Work was abandoned half done. Whatever it was changing must not be used again."""


class Interruption:
    """The parts of the main thread's work that may be abandoned: those that write nothing outside the process."""

    def __init__(self) -> None:
        self._allowed = self._happened = False

    @contextmanager
    def allowed(self) -> Iterator[None]:
        self._allowed = True
        try:
            yield
        finally:
            self._allowed = False
            if self._happened:  # even if the work has caught it, or has failed otherwise while cleaning up
                raise Interrupted

    def interrupt(self) -> None:
        """For a signal handler."""
        if self._allowed:
            self._happened = True
            raise Interrupted
