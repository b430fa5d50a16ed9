"""The values in a CSV file's cells. Each parser takes the cell and the file's separator, and raises ValueError."""

import math
import re
from collections.abc import Callable
from datetime import UTC, datetime
from fractions import Fraction

from tephra_events.model.quantity import CPU, MEMORY, parse_quantity
from tephra_events.model.times import SECOND_US, parse_duration, parse_time
from tephra_replay.simulate.limits import DAY_US, LONGEST_US

_GROUPED = r"[-+]?[1-9][0-9]{{0,2}}(?:{0}[0-9]{{3}})+(?:{1}[0-9]+)?"
_PLAIN = re.compile(r"[-+]?(?:[0-9]{1,30}\.?[0-9]{0,30}|\.[0-9]{1,30})(?:[eE][-+]?[0-9]{1,2})?")
_CLOCK = re.compile(r"(?:([0-9]{1,4})-)?([0-9]{1,6}):([0-5][0-9]):([0-5][0-9])")
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def number(text: str, separator: str) -> Fraction | int:
    """A file with commas between its cells has points as decimal marks. In any other, `1,234` is in doubt."""
    if text.isascii() and text.isdigit() and len(text) < 20:
        return int(text)
    if separator != "," and re.fullmatch(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}", text):
        plain = re.sub("[.,]", "", text)
        raise ValueError(f"{text!r} may be {plain} or a thousandth of that; write it without a thousands separator")
    for group, mark in ((",", r"\."), (r"\.", ","), ("[ \u00a0\u202f'\u2019]", "[.,]")):
        if re.fullmatch(_GROUPED.format(group, mark), text) and not _PLAIN.fullmatch(text):
            text = re.sub(group, "", text)
            break
    if not _PLAIN.fullmatch(plain := text.replace(",", ".")):
        raise ValueError(f"{text[:60]!r} is not a number")
    return Fraction(plain)


def whole(least: int = 0, most: int = 2**31 - 1) -> Callable[[str, str], int]:
    def parse(text: str, separator: str) -> int:
        value = number(text, separator)
        if value.denominator != 1 or not least <= value <= most:
            raise ValueError(f"{text!r} is not a whole number from {least:,} to {most:,}")
        return int(value)

    return parse


def amount(text: str, separator: str) -> Fraction | int:
    if not 0 <= (value := number(text, separator)) <= 2**40:
        raise ValueError(f"{text!r} is {'negative' if value < 0 else 'too large'}")
    return value


def cores(text: str, separator: str) -> int:
    """In millicores."""
    return parse_quantity(CPU, text) if text[-1].isalpha() else math.ceil(amount(text, separator) * 1000)


def memory(text: str, separator: str) -> int:
    """In bytes. `64 GiB` is read as well as `64Gi`."""
    if found := re.fullmatch(r"(.*[0-9.])\s*([kKMGTP])(i?)B?", text):
        unit = f"{found[2].upper()}i" if found[3] else found[2].replace("K", "k")
        return min(math.ceil(amount(found[1], separator) * parse_quantity(MEMORY, f"1{unit}")), 2**62)
    if 0 <= (size := number(text, separator) if not text[-1].isalpha() else -1) < 2**62 and not 0 < size < 2**20:
        return math.ceil(size)
    raise ValueError(f"{text[:60]!r} is not an amount of memory; write it with its unit, like 64Gi or 512Mi")


def duration(text: str, separator: str) -> int:
    """Seconds, or like `1h30m`, `1:30:00` or Slurm's `2-01:30:00`. In microseconds."""
    if clock := _CLOCK.fullmatch(text):
        days, hours, minutes, seconds = map(int, clock.groups("0"))
        span_us = days * DAY_US + ((hours * 60 + minutes) * 60 + seconds) * SECOND_US
    elif ":" in text:
        raise ValueError(f"{text[:60]!r} is not a duration; write hours, minutes and seconds, like 1:30:00 or 1h30m")
    elif text[-1].isalpha():
        span_us = parse_duration(text.lower().replace(" ", ""))
    else:
        span_us = round(amount(text, separator) * SECOND_US)
    if span_us > LONGEST_US:
        raise ValueError(f"{text!r} is over the limit of {LONGEST_US // DAY_US} days")
    return span_us


def timestamp(text: str, separator: str) -> tuple[int, bool]:
    """Microseconds, and whether they count from 1970 and not from the start. A date with no zone is in UTC."""
    if re.match(r"[0-9]{4}[-/][0-9]{2}[-/][0-9]{2}", text):
        try:
            given = datetime.fromisoformat(text.upper().replace("/", "-").removesuffix(" UTC"))
        except ValueError:
            raise ValueError(f"{text[:60]!r} is not a time; write it like 2026-01-31 03:12:00") from None
        return parse_time(given.replace(tzinfo=given.tzinfo or UTC).isoformat()), True
    if re.match(r"[0-9]{1,2}[-/.][0-9A-Za-z]{1,3}[-/.][0-9]{2,4}($|[ T])", text):
        raise ValueError(f"{text[:60]!r} may have its day or its month first; write it like 2026-01-31 03:12:00")
    if re.fullmatch(r"[0-9]{10}(\.[0-9]{1,6})?", text):
        return round(Fraction(text) * SECOND_US), True
    return duration(text, separator), False


def name(text: str, _separator: str = "") -> str:
    if "/" in text or len(text) > 253:
        raise ValueError(f"{text[:60]!r} is not a name: it may have up to 253 characters, and no slash")
    return text


def restarts_job(text: str, _separator: str) -> bool:
    """Whether an action on eviction is Volcano's RestartJob, and not RestartPod."""
    if (action := re.sub(r"[\s_-]+", "", text.lower())) not in ("restartjob", "restartpod"):
        raise ValueError(f"{text[:60]!r} is not RestartPod or RestartJob")
    return action == "restartjob"


def boolean(text: str, _separator: str) -> bool:
    if text.lower() not in _BOOLEANS:
        raise ValueError(f"{text[:60]!r} is not true or false")
    return _BOOLEANS[text.lower()]
