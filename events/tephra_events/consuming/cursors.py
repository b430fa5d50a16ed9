"""Places in the decisions stream: where to start, and where a reader has got to."""

import re
from datetime import datetime
from typing import NamedTuple

from tephra_events.errors import InputError
from tephra_events.model.decisions import Decision, SessionClosed
from tephra_events.model.record import MAX_INTEGER
from tephra_events.model.times import parse_time

Start = str | int | datetime
"""`start`, `now`, a session's number, or a time with its zone, which may be RFC 3339 text."""

_CURSOR = re.compile(r"([0-9]{1,19})-([0-9]{1,19}):([0-9]{1,19}):([0-9a-f]*):(.*);")
_BEGINNING = re.compile(r"(session|time):([0-9]{1,19});")
"""Both end with a semicolon, so that one which was cut short is refused."""


class Cursor(NamedTuple):
    """A decision that was read. Its time and hash tell it from another that has since taken its place."""

    log_id: str
    session: int
    number: int
    time_us: int
    hash: str
    """Empty unless the decision closed its session."""

    @classmethod
    def of(cls, decision: Decision) -> "Cursor":
        closing = decision.hash if isinstance(decision, SessionClosed) else ""
        return cls(decision.log_id, decision.session, decision.index, decision.time_us, closing)

    @classmethod
    def parse(cls, text: str) -> "Cursor":
        if not (found := _CURSOR.fullmatch(text)):
            raise InputError(f"{text[:60]!r} is not a cursor; give all of what `reader.cursor` returned, or None")
        return cls(found[5], int(found[1]), int(found[2]), int(found[3]), found[4])

    @property
    def entry_id(self) -> str:
        return f"{self.session}-{self.number}"

    @property
    def following(self) -> tuple[int, int]:
        """The session and index of the next decision."""
        return (self.session + 1, 0) if self.hash else (self.session, self.number + 1)

    def __str__(self) -> str:
        return f"{self.entry_id}:{self.time_us}:{self.hash}:{self.log_id};"


class Origin(NamedTuple):
    """Where to begin. At most one field is set, and none for the oldest session there is."""

    now: bool = False
    session: int | None = None
    time_us: int | None = None
    after: Cursor | None = None

    def as_cursor(self) -> str:
        """For one that names a session, a time or a decision."""
        if self.after:
            return str(self.after)
        return f"session:{self.session};" if self.time_us is None else f"time:{self.time_us};"


def origin_of(start: Start, after: str | bytes | None = None) -> Origin:
    origin = _parse(start.isoformat() if isinstance(start, datetime) else str(start))
    if after is None:
        return origin
    text = (after.decode(errors="replace") if isinstance(after, bytes) else str(after)).strip()
    if found := _BEGINNING.fullmatch(text):
        return Origin(time_us=int(found[2])) if found[1] == "time" else _parse(found[2])
    return Origin(after=Cursor.parse(text))


def _parse(text: str) -> Origin:
    if text in ("start", "now"):
        return Origin(now=text == "now")
    if re.fullmatch("[0-9]{1,19}", text) and 0 < int(text) <= MAX_INTEGER:
        return Origin(session=int(text))
    if not re.match("[0-9]{4}-", text):
        raise InputError(f"{text[:60]!r} is not start, now, a session number or a time like 2026-01-31T03:12:00Z")
    try:
        return Origin(time_us=parse_time(text))
    except ValueError as error:
        raise InputError(str(error)) from None
