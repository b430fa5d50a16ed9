"""Sources that keep sessions from running: they are named in the daemon's log, and given up on in the end."""

from collections.abc import Mapping

import structlog

from tephra_events.folding.sources import Hold

_QUIET_US = 2_000_000

logger = structlog.get_logger()


class HoldTimeouts:
    """The timeouts on sources that keep sessions from running."""

    def __init__(self, timeout_us: int) -> None:
        self._timeout_us = timeout_us
        self._warned: dict[str, Hold] = {}
        self._abandoned: dict[str, Hold] = {}

    def silent(self, holds: Mapping[str, Hold], read_through_us: int) -> list[str]:
        """Each is returned once. Silence is judged only as far as the log has been read: its end may be next."""
        named = {source: hold for source, hold in holds.items() if read_through_us - hold.since_us > _QUIET_US}
        for source, hold in named.items():
            if self._warned.get(source) is not hold:
                logger.warning("sessions wait for a sync, batch or watch", source=source)
        over = {s: hold for s, hold in holds.items() if _waited_since(hold) + self._timeout_us <= read_through_us}
        newly = [source for source, hold in over.items() if self._abandoned.get(source) is not hold]
        if newly:
            logger.warning("no longer waiting for a sync, batch or watch", sources=newly)
        self._warned, self._abandoned = named, over
        return newly


def _waited_since(hold: Hold) -> int:
    """A batch is short, so one that is never closed is given up on however much its source goes on sending."""
    return hold.last_heard_us if hold.sync or hold.watch_lost or hold.sync_requested else hold.since_us
