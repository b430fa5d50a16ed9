"""One session's budget for searching, and who has to wait for the next session's (law 18)."""

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.features.searches import Searches
from tephra_daemon.cache.model import Job
from tephra_daemon.cache.shapes import Shape
from tephra_daemon.scheduler.budget import StepCounter
from tephra_events.model.decisions import SearchBackoff
from tephra_events.model.record import MAX_TIME_US
from tephra_events.model.times import MINUTE_US, SECOND_US

_FAILURES_PER_BUDGET = 16
"""Failed searches may take this part of the budget in every session without backing off."""
_PAUSE_PER_STEP_US = 1000
"""Ten to twenty times as long as a step takes."""
_CHANGES_PER_BUDGET = 8000
"""Folding this many takes about as long as a budget's searching, so a bulk load earns its session as much again."""


class SessionSearches:
    """The steps that a session's searches have taken. A search that has begun is finished, within its own budget."""

    def __init__(self, cluster: Cluster, now_us: int, changes: int = 0) -> None:
        self._logged, self._now_us = Searches.of(cluster), now_us
        self._setting = cluster.settings.session_search_budget
        self.most_steps = self._setting + self._setting * changes // _CHANGES_PER_BUDGET
        self.counter = StepCounter()
        self.deferred = 0
        self.shapes: dict[Shape, None] = {}
        """Those for which victims have been sought."""
        self._failures: dict[tuple[Job, str], int] = {}

    @property
    def is_spent(self) -> bool:
        return self.counter.steps >= self.most_steps

    @property
    def continues(self) -> bool:
        """Whether the session goes on with what the last one deferred."""
        return self._logged.deferred > 0

    def backs_off(self, job: Job, search: str) -> SearchBackoff | None:
        return self._logged.backs_off(job, search, self._now_us)

    def may_begin(self) -> bool:
        """If not, the search is counted as deferred."""
        self.deferred += self.is_spent
        return not self.is_spent

    def note_failure(self, job: Job, search: str, since_steps: int) -> None:
        if steps := self.counter.steps - since_steps:
            self._failures[job, search] = self._failures.get((job, search), 0) + steps

    def backoffs(self) -> tuple[SearchBackoff, ...]:
        """In the order of the failures."""
        if not self.deferred and sum(self._failures.values()) <= self._setting // _FAILURES_PER_BUDGET:
            return ()
        return tuple(
            SearchBackoff(job=job.key, search=search, until_us=self._until_us(steps))
            for (job, search), steps in self._failures.items()
        )

    def _until_us(self, steps: int) -> int:
        return min(self._now_us + max(SECOND_US, min(steps * _PAUSE_PER_STEP_US, MINUTE_US)), MAX_TIME_US)
