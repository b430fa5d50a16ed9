"""Points in a history, as users name them."""

import re
from typing import NamedTuple

from tephra_events.errors import InputError
from tephra_events.model.checkpoint import Position
from tephra_events.model.decisions import NumberedDecision
from tephra_events.model.times import DAY_US, MINUTE_US, SECOND_US, parse_duration, parse_time

_FORMS = "give a session number, a time like 03:12 or 2026-01-31T03:12:00Z, or a time ago like -2h"
_CLOCK = re.compile(r"([01]?[0-9]|2[0-3]):([0-5][0-9])(:[0-5][0-9])?([zZ]|[-+][0-9]{2}:?[0-9]{2})?")
_WITHOUT_ZONE = re.compile(r"([0-9]{4}-[0-9]{2}-[0-9]{2})(?:[T ]([0-9:.]+))?")
"""As answers print a time of another day. Like them, it is in UTC."""


class HistoryPoint(NamedTuple):
    """A session number, a time, a time ago or a time of day. With none of these, an end of the history."""

    session: int | None = None
    time_us: int | None = None
    ago_us: int | None = None
    clock_us: int | None = None
    """Since midnight in UTC."""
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
            if clock := _CLOCK.fullmatch(text):
                time_us = parse_time(f"2000-01-01T{clock[1]:0>2}:{clock[2]}{clock[3] or ''}{clock[4] or 'Z'}")
                return HistoryPoint(clock_us=time_us % DAY_US, flag=flag, lasts_us=SECOND_US - 1)
            if text.startswith("-"):
                return HistoryPoint(ago_us=parse_duration(text[1:]), flag=flag)
            text = f"{day[1]}T{day[2] or '00:00'}Z" if (day := _WITHOUT_ZONE.fullmatch(text)) else text
            return HistoryPoint(time_us=parse_time(text), flag=flag, lasts_us=0 if "." in text else SECOND_US - 1)
        except ValueError as error:
            raise InputError(f"{flag}: {str(error).partition('; write it')[0]}; {_FORMS}") from None

    @property
    def given(self) -> bool:
        return self[:4] != (None, None, None, None)

    def counted_from(self, now_us: int) -> "HistoryPoint":
        """A time ago, or the last such time of day, as a time. The minute to come counts, as clocks differ."""
        if self.ago_us is not None:
            return HistoryPoint(time_us=now_us - self.ago_us, flag=self.flag)
        if self.clock_us is not None:
            latest_us = now_us + MINUTE_US
            return self._replace(time_us=latest_us - (latest_us - self.clock_us) % DAY_US, clock_us=None)
        return self

    def following(self, time_us: int) -> "HistoryPoint":
        """The first such time of day from `time_us` on."""
        return self.counted_from(time_us + DAY_US - MINUTE_US - 1)

    def is_before(self, position: NumberedDecision | Position) -> bool:
        return (self.session is not None and self.session < position.session) or (
            self.time_us is not None and self.time_us + self.lasts_us < position.time_us
        )


END = HistoryPoint()
