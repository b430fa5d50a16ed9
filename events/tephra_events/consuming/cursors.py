"""Places in the decisions stream: where to start, and where a reader has got to."""

import re
from datetime import datetime
from typing import NamedTuple

from tephra_events.encoding.assembler import Cursor
from tephra_events.errors import InputError
from tephra_events.model.record import MAX_INTEGER
from tephra_events.model.times import parse_time

Start = str | int | datetime
"""`start`, `now`, a session's number, or a time with its zone, which may be RFC 3339 text."""

_CURSOR = re.compile(r"([0-9]{1,19})-([0-9]{1,19}):([0-9]{1,19}):([0-9a-f]*):(.*);")
_BEGINNING = re.compile(r"(session|time):([0-9]{1,19});")
"""Both forms end with a semicolon, so that a truncated cursor is refused."""


class Origin(NamedTuple):
    """The place where reading begins. At most one field is set. None is set for the oldest session there is."""

    now: bool = False
    session: int | None = None
    time_us: int | None = None
    after: Cursor | None = None

    def is_after(self, session: int, time_us: int) -> bool:
        """Whether the reading begins later than this session, which has this time."""
        if self.time_us is not None:
            return time_us < self.time_us
        return session < (self.after.session if self.after else self.session or 0)

    def as_cursor(self) -> str:
        """The origin as a cursor. It must name a session, a time or a decision."""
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
    if found := _CURSOR.fullmatch(text):
        return Origin(after=Cursor(found[5], int(found[1]), int(found[2]), int(found[3]), found[4]))
    raise InputError(f"{text[:60]!r} is not a cursor; pass the whole text of `reader.cursor`, or None")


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
