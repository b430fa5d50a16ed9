"""Daily windows of local time."""

import re
from datetime import UTC, datetime, time, timedelta, timezone, tzinfo
from importlib.resources import files
from typing import NamedTuple
from zoneinfo import ZoneInfo

from tephra_events.fields import Fields, describe, suggestion
from tephra_events.model.record import MAX_TIME_US
from tephra_events.model.times import HOUR_US, SECOND_US

_CLOCK = "([01]?[0-9]|2[0-3]):([0-5][0-9])"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DAY_S = 24 * 3600
_LAST_US = MAX_TIME_US - 96 * HOUR_US  # so that no date near it overflows


class Window(NamedTuple):
    """A daily window, in seconds since midnight with both ends included. It may run over midnight."""

    start_s: int
    end_s: int
    zone: tzinfo

    def is_open(self, time_us: int) -> bool:
        local = self._local(time_us)
        second = local.hour * 3600 + local.minute * 60 + local.second
        if self.start_s < self.end_s:
            return self.start_s <= second <= self.end_s
        return second >= self.start_s or second <= self.end_s

    def edges(self, after_us: int) -> list[int]:
        """The times around this one at which it may open or close. Clocks are changed on the hour."""
        midnight = datetime.combine(self._local(after_us).date(), time(), self.zone)
        moments = [
            (midnight + timedelta(days=day, seconds=second)).replace(fold=fold)
            for day in (0, 1)
            for second in (self.start_s, (self.end_s + 1) % _DAY_S)
            for fold in (0, 1)
        ]
        edges = [(moment - _EPOCH) // timedelta(microseconds=1) for moment in moments]
        hours = range(after_us - after_us % HOUR_US + HOUR_US, after_us + 25 * HOUR_US, HOUR_US)
        return [edge for edge in (*edges, *hours) if self.is_open(edge) != self.is_open(edge - SECOND_US)]

    def _local(self, time_us: int) -> datetime:
        return (_EPOCH + timedelta(microseconds=min(time_us, _LAST_US))).astimezone(self.zone)


def read_window(given: Fields, key: str, zone: tzinfo) -> Window:
    match = re.fullmatch(f"{_CLOCK} *- *{_CLOCK}", given.text(key).strip())
    if match is None:
        given.fail(key, f"{describe(given.raw[key])} is not a window; write it like 22:00-06:00")
    start_h, start_m, end_h, end_m = map(int, match.groups())
    return Window(start_h * 3600 + start_m * 60, end_h * 3600 + end_m * 60, zone)


def read_zone(given: Fields, key: str) -> tzinfo:
    """The rules come from the tzdata package and not from the machine, so that a replay elsewhere has the same."""
    name = given.text(key, "UTC")
    if name == "UTC":
        return UTC
    if offset := re.fullmatch(f"([-+]){_CLOCK}", name):
        return timezone(int(f"{offset[1]}1") * timedelta(hours=int(offset[2]), minutes=int(offset[3])))
    known = files("tzdata").joinpath("zones").read_text(encoding="ascii").split()
    if name not in known:
        hint = suggestion(name, known) or '; write it like Europe/Berlin or "+05:30"'
        given.fail(key, f"unknown time zone {describe(name)}{hint}")
    with files("tzdata").joinpath(f"zoneinfo/{name}").open("rb") as rules:
        return ZoneInfo.from_file(rules, key=name)
