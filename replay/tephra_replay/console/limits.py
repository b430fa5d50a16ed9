"""Limits on the number and time of requests, so that one user cannot stall the rest."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from http import HTTPStatus

from tephra_replay.console.errors import RefusedError

MOST_WAITING = 16
"""How many requests of one kind a user may have waiting."""


class Limit:
    """A limit on concurrent requests of one kind, in total and per user, and on their time, including the wait."""

    def __init__(self, at_once: int, for_each_user: int, seconds: float) -> None:
        self._running, self._for_each_user, self._seconds = asyncio.Semaphore(at_once), for_each_user, seconds
        self._of_user: dict[str, asyncio.Semaphore] = {}
        self._open = Counter[str]()

    @asynccontextmanager
    async def slot(self, user: str) -> AsyncIterator[None]:
        if self._open[user] >= self._for_each_user + MOST_WAITING:
            raise RefusedError("too many of your requests are waiting already", HTTPStatus.TOO_MANY_REQUESTS)
        own = self._of_user.setdefault(user, asyncio.Semaphore(self._for_each_user))
        self._open[user] += 1
        try:
            async with asyncio.timeout(self._seconds), own, self._running:
                yield
        except TimeoutError:
            advice = "choose a shorter period, or use the command line, which has no time limit"
            raise RefusedError(f"no answer in {self._seconds:g} s; {advice}", HTTPStatus.GATEWAY_TIMEOUT) from None
        finally:
            self._open[user] -= 1
            if not self._open[user]:
                del self._open[user], self._of_user[user]
