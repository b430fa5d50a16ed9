"""Moving the clocks of a whole process. Only the check's own processes do it."""

import datetime
import time
from collections.abc import Callable
from typing import Any, Self


class ShiftedClock:
    """Moves the clocks of `time` and `datetime` ahead by `ahead_s`. Create it before the plugin is imported."""

    def __init__(self, ahead_s: int) -> None:
        self.ahead_s = ahead_s
        for name in ("time", "monotonic", "perf_counter"):
            self._shift(name, 1)
            self._shift(f"{name}_ns", 10**9)
        for name in ("localtime", "gmtime", "ctime"):
            setattr(time, name, _now_by_default(getattr(time, name)))
        strftime = time.strftime
        vars(time)["strftime"] = lambda pattern, moment=None: strftime(pattern, moment or time.localtime())
        vars(datetime).update(datetime=_Datetime, date=_Date)

    def _shift(self, name: str, per_second: int) -> None:
        real = getattr(time, name)
        setattr(time, name, lambda: real() + self.ahead_s * per_second)


def _now_by_default(convert: Callable[[float], Any]) -> Callable[..., Any]:
    return lambda seconds=None: convert(time.time() if seconds is None else seconds)


class _Datetime(datetime.datetime):
    """The real one reads the system's clock without going through `time`."""

    @classmethod
    def now(cls, tz: datetime.tzinfo | None = None) -> Self:
        return cls.fromtimestamp(time.time(), tz)

    @classmethod
    def utcnow(cls) -> Self:
        return cls.now(datetime.UTC).replace(tzinfo=None)


class _Date(datetime.date):
    @classmethod
    def today(cls) -> Self:
        return cls.fromtimestamp(time.time())
