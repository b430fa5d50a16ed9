"""The views that the index answers: charts, evictions and discards up to some moment."""

from bisect import bisect_left, bisect_right
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from tephra_replay.console.eviction_log import MOST_KEPT, DiscardRow, EvictionRow
from tephra_replay.console.views.base import Offset, Page, PageSize, Scope, View, page_of, resources_of
from tephra_replay.explain.verdict import outcome_text
from tephra_replay.page.blocks import Chart
from tephra_replay.sample_charts import MOST_QUEUES, SampleCharts

_MOST_POINTS = 300


class Charts(View, frozen=True):
    """For `cluster`, the charts of use and of waiting jobs. For `queues`, one for each, or only for `queue`."""

    reads_index = True
    of: Literal["cluster", "queues"] = "cluster"
    queue: str = ""
    resource: str = ""
    since: str = "-6h"

    def answer(self, scope: Scope) -> list[Chart]:
        samples = scope.index.samples
        _note_start(scope)
        charts = SampleCharts(samples, _points(samples.xs, _since_us(scope, self.since), scope.when.time_us))
        resource = self.resource or resources_of(scope.latest)[0]
        if self.of == "cluster":
            return [replace(charts.use(resource), title=resource), charts.waiting(scope.viewer.sees)]
        names = [self.queue] if self.queue else charts.queues(resource)
        if len(names) > MOST_QUEUES:
            scope.seeker.notes.append(f"{len(names) - MOST_QUEUES} queues with smaller requests are not shown here")
        return [charts.queue(name, resource) for name in sorted(names[:MOST_QUEUES])]


def _points(sampled_ms: list[int], since_us: int, until_us: int) -> list[int]:
    """The sampled times between the two ends, or evenly spaced times if there are too many."""
    low, high = max(since_us // 1000, sampled_ms[0]), until_us // 1000
    between = sampled_ms[bisect_right(sampled_ms, low) : bisect_left(sampled_ms, high)]
    if len(between) > _MOST_POINTS:
        between = list(range(low, high, -((low - high) // _MOST_POINTS)))
    return sorted({low, *between, high}) if low <= high else []


class EvictionItem(Struct, frozen=True):
    """An eviction, and what became of its preemptor in words."""

    row: EvictionRow
    outcome_text: str


class _Listing(View, frozen=True):
    reads_index = True
    search: str = ""
    since: str = "-24h"
    offset: Offset = 0
    limit: PageSize = 50


class Evictions(_Listing, frozen=True):
    """Evictions, newest first. A user sees those in which one of their jobs is the victim or the preemptor."""

    def answer(self, scope: Scope) -> Page[EvictionItem]:
        since_us, found = _since_us(scope, self.since), []
        for row in scope.index.evictions.evictions(scope.when.session):
            if row.eviction.time_us < since_us:
                break
            jobs = [job for job in (row.job, row.eviction.for_job) if job and scope.viewer.sees(job)]
            if jobs and _matches(self.search, *jobs, row.queue, row.eviction.cause, *row.nodes):
                found.append(row)
        _note_what_is_missing(scope)
        page = page_of(found, self.offset, self.limit)
        return Page(page.total, [EvictionItem(row, outcome_text(row.eviction)) for row in page.rows])


class Discards(_Listing, frozen=True):
    """The attempts that had staged binds or evictions and were undone, the latest first."""

    def answer(self, scope: Scope) -> Page[DiscardRow]:
        since_us = _since_us(scope, self.since)
        found = [
            row
            for row in scope.index.evictions.discards(scope.when.session)
            if (one := row.discard).time_us >= since_us
            and scope.viewer.sees(one.job)
            and _matches(self.search, one.job, one.queue, one.action, one.reason)
        ]
        _note_what_is_missing(scope)
        return page_of(found, self.offset, self.limit)


def _matches(search: str, *texts: str) -> bool:
    text = "\n".join(texts).lower()
    return all(word in text for word in search.lower().split())


def _since_us(scope: Scope, since: str) -> int:
    point = scope.since(since)
    return scope.seeker.closed(scope.seeker.first(point)).time_us if point.time_us is None else point.time_us


def _note_start(scope: Scope) -> None:
    if (first := scope.index.first_session) > scope.seeker.starts[0].session + 1:
        scope.seeker.notes.append(f"the sessions before {first} have not been read yet, and are left out here")


def _note_what_is_missing(scope: Scope) -> None:
    _note_start(scope)
    if scope.index.evictions.is_full:
        scope.seeker.notes.append(f"only the latest {MOST_KEPT:,} are listed; see a job's page for its older evictions")
