"""Points in a history, as users name them."""

from typing import NamedTuple

from tephra_events.errors import InputError
from tephra_events.model.checkpoint import Position
from tephra_events.model.decisions import SessionClosed
from tephra_events.model.times import SECOND_US, parse_duration, parse_time

_FORMS = "give a session number, a time like 2026-01-31T03:12:00Z, or a time ago like -2h"


class HistoryPoint(NamedTuple):
    """A session number, a time or a time ago. With none of the three, an end of the history."""

    session: int | None = None
    time_us: int | None = None
    ago_us: int | None = None
    flag: str = "--at"
    """What errors call it."""
    lasts_us: int = 0
    """Times are printed in whole seconds, so one that is given so stands for that whole second."""

    @staticmethod
    def parse(text: str | None, flag: str = "--at") -> "HistoryPoint":
        if text is None:
            return HistoryPoint(flag=flag)
        text = text.strip()
        if text.isascii() and text.isdigit() and len(text) < 20:
            return HistoryPoint(session=int(text), flag=flag)
        try:
            if text.startswith("-"):
                return HistoryPoint(ago_us=parse_duration(text[1:]), flag=flag)
            return HistoryPoint(time_us=parse_time(text), flag=flag, lasts_us=0 if "." in text else SECOND_US - 1)
        except ValueError as error:
            raise InputError(f"{flag}: {str(error).partition('; write it')[0]}; {_FORMS}") from None

    @property
    def given(self) -> bool:
        return self[:3] != (None, None, None)

    def is_before(self, position: SessionClosed | Position) -> bool:
        return (self.session is not None and self.session < position.session) or (
            self.time_us is not None and self.time_us + self.lasts_us < position.time_us
        )


END = HistoryPoint()
