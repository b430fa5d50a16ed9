"""Timing out the sources that pause scheduling. A source's `Hold` is its open sync, open batch or lost watch."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import structlog

from tephra_events.folding.sources import Hold

_QUIET_US = 2_000_000
_MOST_HALVINGS = 5

logger = structlog.get_logger()


@dataclass
class _Wait:
    """The leader's wait for one source.

    Its times are never later than when the leader saw them, whatever the ids say.
    """

    hold: Hold
    since_us: int
    heard_us: int
    times_heard: int
    warned: bool = False
    abandoned: bool = False


class _Strikes(NamedTuple):
    """How many times in a row a source's sync or batch has timed out, and when it last did."""

    times: int
    last_us: int


class SourceTimeouts:
    """The leader's timers for the sources that pause scheduling."""

    def __init__(self, timeout_us: int) -> None:
        self._timeout_us = timeout_us
        self._waits: dict[str, _Wait] = {}
        self._open_since_us: int | None = None
        """Since when a sync or batch has been open without a break, counting all sources and reopenings."""
        self._strikes: dict[str, _Strikes] = {}

    def clear(self) -> None:
        """Call it when no source pauses scheduling."""
        self._waits, self._open_since_us = {}, None

    def expired(self, holds: Mapping[str, Hold], now_us: int, read_through_us: int) -> list[str]:
        """The sources that have newly timed out. Silence counts only as far as the log has been read."""
        self._waits = {source: self._wait_for(source, hold, now_us) for source, hold in holds.items()}
        for source, wait in self._waits.items():
            if not wait.warned and read_through_us - wait.since_us > _QUIET_US:
                logger.warning("sessions wait for a sync, batch or watch", source=source)
                wait.warned = True
        endless, newly = self._open_too_long(holds, now_us), []
        for source, wait in self._waits.items():
            if not wait.abandoned and (source in endless or _waited_since(wait) + self._timeout_us <= read_through_us):
                wait.abandoned = True
                newly.append(source)
        self._strikes |= {source: _Strikes(self._count(source) + 1, now_us) for source in newly if source in endless}
        if newly:
            logger.warning("no longer waiting for a sync, batch or watch", sources=newly)
        return newly

    def _wait_for(self, source: str, hold: Hold, now_us: int) -> _Wait:
        wait = self._waits.get(source)
        if wait is None or wait.hold is not hold:
            return _Wait(hold, min(hold.since_us, now_us), min(hold.last_heard_us, now_us), hold.times_heard)
        if wait.times_heard != hold.times_heard:
            wait.heard_us, wait.times_heard = min(hold.last_heard_us, now_us), hold.times_heard
        return wait

    def _open_too_long(self, holds: Mapping[str, Hold], now_us: int) -> set[str]:
        """The sources whose sync or batch has been open too long.

        A source that times out again gets half as long each time, or sessions would run only once in each timeout.
        """
        self._strikes = {s: one for s, one in self._strikes.items() if now_us - one.last_us < self._timeout_us}
        sources = [source for source, hold in holds.items() if hold.sync or hold.batch]
        self._open_since_us = since_us = (self._open_since_us or now_us) if sources else None
        open_us = now_us - (since_us or now_us)
        return {source for source in sources if open_us >= self._timeout_us >> min(self._count(source), _MOST_HALVINGS)}

    def _count(self, source: str) -> int:
        return self._strikes[source].times if source in self._strikes else 0


def _waited_since(wait: _Wait) -> int:
    """When the timeout began. A batch should be brief, so it times out however much its source goes on sending."""
    hold = wait.hold
    return wait.heard_us if hold.sync or hold.watch_lost or hold.sync_requested else wait.since_us
