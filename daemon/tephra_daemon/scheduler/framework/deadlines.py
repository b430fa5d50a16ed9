"""The times at which waiting jobs come to be treated differently, in order."""

import math
from bisect import bisect_left, insort

from tephra_daemon.cache.model import Job


class Deadlines:
    """One time for each of some jobs."""

    def __init__(self) -> None:
        self._entries: list[tuple[int, int, Job]] = []

    def replace(self, job: Job, old_us: int | None, new_us: int | None) -> None:
        # The id only tells entries apart. No decision reads the order among jobs with the same time.
        if old_us is not None:
            del self._entries[bisect_left(self._entries, (old_us, id(job)))]
        if new_us is not None:
            insort(self._entries, (new_us, id(job), job))

    def between(self, one_us: int, other_us: int) -> list[Job]:
        """The jobs whose time has come at one of these moments and not at the other."""
        if not self._entries:
            return []
        start, end = sorted(bisect_left(self._entries, (time_us, math.inf)) for time_us in (one_us, other_us))
        return [job for _, _, job in self._entries[start:end]]

    def next_after(self, time_us: int) -> int | None:
        index = bisect_left(self._entries, (time_us, math.inf))
        return self._entries[index][0] if index < len(self._entries) else None
