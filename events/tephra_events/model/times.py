"""Times and durations as text, and as the microseconds that the log stores."""

import re
from datetime import UTC, datetime, timedelta
from fractions import Fraction

from tephra_events.model.record import MAX_TIME_US

SECOND_US = 1_000_000
MINUTE_US = 60 * SECOND_US
HOUR_US = 60 * MINUTE_US
DAY_US = 24 * HOUR_US

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_UNITS_US: dict[str, Fraction | int] = {"ns": Fraction(1, 1000), "us": 1, "ms": 1000, "s": SECOND_US}
_UNITS_US |= {"m": MINUTE_US, "h": HOUR_US, "d": DAY_US}
_PART = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,6})?)(ns|us|ms|s|m|h|d)")


def parse_time(text: str) -> int:
    """Read an RFC 3339 time. Raises ValueError."""
    try:
        moment = datetime.fromisoformat(text.upper())
    except ValueError:
        raise ValueError(f"{text[:60]!r} is not a time; write it like 2026-01-31T03:12:00Z") from None
    if moment.tzinfo is None:
        raise ValueError(f"{text!r} has no time zone; write it like 2026-01-31T03:12:00Z")
    return max(0, min((moment - _EPOCH) // timedelta(microseconds=1), MAX_TIME_US))


def as_datetime(time_us: int) -> datetime:
    return _EPOCH + timedelta(microseconds=max(0, min(time_us, MAX_TIME_US)))


def format_time(time_us: int) -> str:
    return as_datetime(time_us).strftime("%Y-%m-%dT%H:%M:%SZ")


def exact_time(moment: int | datetime) -> str:
    """An RFC 3339 time, with microseconds if it has any. A datetime must be in UTC."""
    return (as_datetime(moment) if isinstance(moment, int) else moment).isoformat().replace("+00:00", "Z")


def parse_duration(text: str) -> int:
    """Read a duration such as `90s` or `1h30m`. Raises ValueError."""
    if not text or _PART.sub("", text):
        raise ValueError(f"{text[:60]!r} is not a duration; write it like 90s, 10m or 1h30m")
    return int(sum(Fraction(number) * _UNITS_US[unit] for number, unit in _PART.findall(text)))


def age(since_us: int, now_us: int) -> str:
    seconds = max(0, now_us - since_us) // SECOND_US
    size, unit = next((pair for pair in ((86400, "d"), (3600, "h"), (60, "m")) if seconds >= 2 * pair[0]), (1, "s"))
    return f"{seconds // size}{unit}"
