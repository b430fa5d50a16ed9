"""Who may send a request next: by urgency, within the request rate and the server's wish for a pause."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from enum import IntEnum


class Lane(IntEnum):
    """No request leaves while one waits in an earlier lane."""

    WATCH = 0
    EFFECT = 1
    PHASE = 2
    """Volcano's job controller makes no pods until it sees the PodGroup's phase."""
    NOTICE = 3


MOST_IN_FLIGHT = {Lane.WATCH: 64, Lane.EFFECT: 64, Lane.PHASE: 4, Lane.NOTICE: 8}
_BURST_S = 0.1


class Gate:
    def __init__(self, per_second: float) -> None:
        self._interval_s = 1 / per_second
        self._waiting: dict[Lane, deque[asyncio.Future[None]]] = {lane: deque() for lane in Lane}
        self._in_flight = dict.fromkeys(Lane, 0)
        self._next_s = 0.0
        self._timer: asyncio.TimerHandle | None = None

    @asynccontextmanager
    async def turn(self, lane: Lane) -> AsyncIterator[None]:
        ticket: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiting[lane].append(ticket)
        self._admit()
        try:
            await ticket
            yield
        finally:
            if not ticket.cancelled():
                self._in_flight[lane] -= 1
            self._admit()

    def pause(self, seconds: float) -> None:
        self._next_s = max(self._next_s, asyncio.get_running_loop().time() + seconds)

    def _admit(self) -> None:
        loop = asyncio.get_running_loop()
        for lane, waiting in self._waiting.items():
            while waiting:
                if waiting[0].cancelled():
                    waiting.popleft()
                    continue
                if self._in_flight[lane] >= MOST_IN_FLIGHT[lane]:
                    return
                if loop.time() < self._next_s:
                    self._timer = self._timer or loop.call_at(self._next_s, self._wake)
                    return
                self._next_s = max(self._next_s, loop.time() - _BURST_S) + self._interval_s
                self._in_flight[lane] += 1
                waiting.popleft().set_result(None)

    def _wake(self) -> None:
        self._timer = None
        self._admit()
