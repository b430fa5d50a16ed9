"""The searches that sessions have put off, and the costly ones that failed and are not repeated yet (law 18)."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.features.base import Feature
from tephra_daemon.cache.model import Job
from tephra_events.model.checkpoint import Checkpoint, JobMemory
from tephra_events.model.decisions import SearchBackoff, SessionClosed

SEARCHES = PLACEMENT, VICTIMS, EARMARK, ADMISSION, MOVES = "placement", "victims", "earmark", "admission", "moves"
"""What a search is for."""


class _Backoff(NamedTuple):
    logged: SearchBackoff
    outdated: bool
    """Whether anything has happened since that could change the search's result."""


class Searches(Feature):
    """What SessionClosed has said about searching. No search is repeated while another waits for its turn."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.deferred = 0
        """By the last session."""
        self._backoffs: dict[tuple[Job, str], _Backoff] = {}

    def backs_off(self, job: Job, search: str, now_us: int) -> SearchBackoff | None:
        backoff = self._backoffs.get((job, search)) if self._backoffs else None
        return backoff.logged if backoff and (self.deferred or now_us < backoff.logged.until_us) else None

    def fold(self, closed: SessionClosed, *, progressed: bool) -> bool:
        """Returns whether searches are waiting, so that the next session is due at once."""
        kept = {
            key: one for key, one in self._backoffs.items() if self.deferred or closed.time_us < one.logged.until_us
        }
        # A session that was not for searching's own sake was for a change, for progress or for a timer.
        for_searching = self.deferred or len(kept) < len(self._backoffs)
        if closed.change_count or progressed or not for_searching:
            kept = {key: _Backoff(one.logged, True) for key, one in kept.items()}
        self.deferred, self._backoffs = closed.searches_deferred, kept
        self._add(closed.search_backoffs, outdated=progressed)
        return bool(self.deferred) or any(until_us <= closed.time_us for until_us in self.timers())

    def forget_job(self, job: Job) -> None:
        for search in SEARCHES if self._backoffs else ():
            self._backoffs.pop((job, search), None)

    def timers(self) -> Iterable[int]:
        return [backoff.logged.until_us for backoff in self._backoffs.values() if backoff.outdated]

    def capture(self) -> dict[str, Any]:
        backoffs = sorted(self._backoffs.values(), key=lambda one: (one.logged.job, one.logged.search))
        return {
            "searches_deferred": self.deferred,
            "search_backoffs": tuple(one.logged for one in backoffs if not one.outdated),
            "search_retries": tuple(one.logged for one in backoffs if one.outdated),
        }

    def restore(self, checkpoint: Checkpoint, jobs: dict[Job, JobMemory]) -> None:
        self.deferred = checkpoint.searches_deferred
        self._add(checkpoint.search_backoffs, outdated=False)
        self._add(checkpoint.search_retries, outdated=True)

    def _add(self, backoffs: Iterable[SearchBackoff], *, outdated: bool) -> None:
        for backoff in backoffs:
            if job := self.cluster.jobs.get(backoff.job):
                self._backoffs[job, backoff.search] = _Backoff(backoff, outdated)
