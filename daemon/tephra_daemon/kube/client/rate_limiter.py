"""The client-side rate limit on requests to the API server."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from enum import IntEnum


class RequestPriority(IntEnum):
    """The priority of a request. None is sent while one of a lower number waits."""

    WATCH = 0
    EFFECT = 1
    PHASE = 2
    """Volcano's job controller makes no pods until it sees the PodGroup's phase."""
    BACKGROUND = 3


MAX_IN_FLIGHT = {
    RequestPriority.WATCH: 64,
    RequestPriority.EFFECT: 64,
    RequestPriority.PHASE: 4,
    RequestPriority.BACKGROUND: 8,
}
_BURST_S = 0.1


class PriorityRateLimiter:
    """A limit on requests a second and requests in flight, which admits the most urgent first."""

    def __init__(self, per_second: float) -> None:
        self._interval_s = 1 / per_second
        self._waiting: dict[RequestPriority, deque[asyncio.Future[None]]] = {
            priority: deque() for priority in RequestPriority
        }
        self._in_flight = dict.fromkeys(RequestPriority, 0)
        self._next_s = 0.0
        self._timer: asyncio.TimerHandle | None = None

    @asynccontextmanager
    async def acquire(self, priority: RequestPriority) -> AsyncIterator[None]:
        ticket: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiting[priority].append(ticket)
        self._admit()
        try:
            await ticket
            yield
        finally:
            if not ticket.cancelled():
                self._in_flight[priority] -= 1
            self._admit()

    def pause(self, seconds: float) -> None:
        self._next_s = max(self._next_s, asyncio.get_running_loop().time() + seconds)

    def _admit(self) -> None:
        loop = asyncio.get_running_loop()
        for priority, waiting in self._waiting.items():
            while waiting:
                if waiting[0].cancelled():
                    waiting.popleft()
                    continue
                if self._in_flight[priority] >= MAX_IN_FLIGHT[priority]:
                    return
                if loop.time() < self._next_s:
                    self._timer = self._timer or loop.call_at(self._next_s, self._wake)
                    return
                self._next_s = max(self._next_s, loop.time() - _BURST_S) + self._interval_s
                self._in_flight[priority] += 1
                waiting.popleft().set_result(None)

    def _wake(self) -> None:
        self._timer = None
        self._admit()
