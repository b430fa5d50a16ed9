"""Virtual time, and what is due in it."""

import heapq
import itertools
from collections.abc import Callable


class VirtualClock:
    """A clock with timers. They fire at whole ticks, in order of their due time and then of their creation."""

    def __init__(self, tick_us: int) -> None:
        self.now_us, self._tick_us = 0, tick_us
        self._heap: list[tuple[int, int, Callable[[], None]]] = []
        self._order = itertools.count()

    def at(self, time_us: int, action: Callable[[], None]) -> None:
        heapq.heappush(self._heap, (time_us, next(self._order), action))

    def after(self, span_us: int, action: Callable[[], None]) -> None:
        self.at(self.now_us + span_us, action)

    def next_us(self, *also: int | None) -> int | None:
        """The next tick at which something is due, here or at one of the other times."""
        times = [time_us for time_us in (*also, self._heap[0][0] if self._heap else None) if time_us is not None]
        return max(self.now_us, -(-min(times) // self._tick_us) * self._tick_us) if times else None

    def run_due(self) -> None:
        while self._heap and self._heap[0][0] <= self.now_us:
            heapq.heappop(self._heap)[2]()
