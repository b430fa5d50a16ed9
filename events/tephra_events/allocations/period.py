"""The two ends of a period."""

from datetime import datetime
from typing import NamedTuple

from tephra_events.errors import InputError
from tephra_events.model.checkpoint import Position
from tephra_events.model.decisions import SessionClosed
from tephra_events.model.times import parse_time

Moment = int | datetime | str
"""A session's number, or a time with its zone, which may be RFC 3339 text."""


class Cut(NamedTuple):
    """A point in a history: just after a session, or after all sessions up to a time. With neither, its end."""

    session: int | None = None
    time_us: int | None = None

    @classmethod
    def at(cls, moment: Moment) -> "Cut":
        text = moment.isoformat() if isinstance(moment, datetime) else str(moment)
        if text.isascii() and text.isdigit() and len(text) < 20:
            return cls(session=int(text))
        try:
            return cls(time_us=parse_time(text))
        except ValueError as error:
            raise InputError(f"{error}, or give a session's number") from None

    def follows(self, position: Position | SessionClosed) -> bool:
        """Whether that session lies before the cut."""
        if self.session is not None:
            return position.session <= self.session
        return self.time_us is None or position.time_us <= self.time_us
