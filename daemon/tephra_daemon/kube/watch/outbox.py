"""The bridge's changes on their way to the log, numbered and in order."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from itertools import count

from msgspec.structs import replace

from tephra_daemon.kube.watch.informer_cache import SOURCE
from tephra_events.model.changes import BatchCompleted, BatchStarted, Change, Withdrawn
from tephra_events.model.checkpoint import START_ID
from tephra_events.redis_log.client import PAGE_ENTRIES
from tephra_events.redis_log.streams import Log


class Outbox:
    """The queue of changes for the log. None is sent twice: if Redis fails, the bridge starts again with a sync."""

    def __init__(self, log: Log, *, observing: bool) -> None:
        self.last_id = START_ID
        self._log, self._observing = log, observing
        self._epoch: int | None = None
        self._numbers = count()
        self._pending: list[Change] = []
        self._has_pending, self._sending = asyncio.Event(), asyncio.Lock()

    def open(self, epoch: int) -> None:
        """Start accepting changes. Earlier ones were dropped, since a sync follows."""
        self._epoch = epoch

    def send(self, change: Change) -> None:
        self.send_all((change,))

    def send_all(self, changes: Iterable[Change]) -> None:
        if self._epoch is not None:
            self._pending += changes
            self._has_pending.set()

    async def run(self, pause: Callable[[], Awaitable[None]]) -> None:
        while True:
            await self._has_pending.wait()
            await self.flush()
            await pause()

    async def flush(self) -> None:
        async with self._sending:
            batch, self._pending = self._pending, []
            self._has_pending.clear()
            if batch and self._observing:
                batch = _after_withdrawal(batch)
            for start in range(0, len(batch), PAGE_ENTRIES):
                page = batch[start : start + PAGE_ENTRIES]
                numbered = [replace(change, epoch=self._epoch, seq=next(self._numbers)) for change in page]
                self.last_id = (await asyncio.to_thread(self._log.publish, numbered))[-1]


def _after_withdrawal(changes: list[Change]) -> list[Change]:
    """The changes in a batch that first withdraws Tephra's decisions, which a trial never carries out."""
    inner = (change for change in changes if not isinstance(change, BatchStarted | BatchCompleted))
    return [
        BatchStarted(source=SOURCE),
        Withdrawn(source=SOURCE, observing=True),
        *inner,
        BatchCompleted(source=SOURCE),
    ]
