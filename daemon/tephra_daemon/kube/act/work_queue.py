"""The keys that a level-triggered loop has yet to look at."""

import asyncio
from collections.abc import Iterable


class WorkQueue:
    """A set of keys to look at, which is taken in batches."""

    def __init__(self) -> None:
        self._keys: dict[str, None] = {}
        self._not_empty = asyncio.Event()

    def add(self, keys: Iterable[str]) -> None:
        self._keys.update(dict.fromkeys(keys))
        if self._keys:
            self._not_empty.set()

    async def take(self, debounce_s: float) -> list[str]:
        await self._not_empty.wait()
        await asyncio.sleep(debounce_s)
        keys, self._keys = list(self._keys), {}
        self._not_empty.clear()
        return keys
