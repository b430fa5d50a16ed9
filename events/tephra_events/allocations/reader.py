"""The reader of allocations, which also decides whether a history covers a period."""

import os
from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING

from tephra_events.allocations.allocation import Allocation
from tephra_events.allocations.period import Cut, Moment
from tephra_events.allocations.walk import Walk
from tephra_events.archives.segments import Segments
from tephra_events.consuming.sources import Source, is_log, open_source
from tephra_events.encoding.history import History
from tephra_events.errors import InputError, NewLogError, TrimmedError
from tephra_events.model.checkpoint import Position
from tephra_events.model.decisions import SessionClosed
from tephra_events.model.times import as_datetime, exact_time, format_time
from tephra_events.text import counted

if TYPE_CHECKING:
    from tephra_events.redis_log.streams import Log

_END = Cut()


class AllocationReader:
    """The allocations of a period: which pod had what, and when. Each iteration reads the source again.

    The period begins just after `since` and ends just after `until`, so consecutive periods add up exactly. If the
    source does not cover the whole period, iterating raises a TephraError, possibly after yielding some allocations.
    """

    def __init__(
        self,
        source: Source,
        *,
        cluster: str = "default",
        archives: str | os.PathLike[str] | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
        cross_logs: bool = False,
    ) -> None:
        self._source, self._cluster, self._archives, self._cross_logs = source, cluster, archives, cross_logs
        self._since = None if since is None else Cut.at(since)
        self._until = _END if until is None else Cut.at(until)
        self._period_us: tuple[int, int] | None = None

    @property
    def period(self) -> tuple[datetime, datetime]:
        """The start and end of what the last complete iteration covered. The end is the next period's `since`."""
        if self._period_us is None:
            raise InputError("the period is known only once all allocations have been read")
        return as_datetime(self._period_us[0]), as_datetime(self._period_us[1])

    def __iter__(self) -> Iterator[Allocation]:
        self._period_us = None
        history = open_source(self._source, self._cluster, self._archives)
        log = _log_of(history)
        try:
            yield from self._read(history, log.now_us() if log else 0)
        finally:
            if log and isinstance(self._source, str):
                log.close()

    def _read(self, history: History, now_us: int) -> Iterator[Allocation]:
        """`now_us` is 0 unless the history is still being written."""
        starts = history.starts()
        since = self._since or _whole_of(history, starts[0])
        walk = Walk(history, [start for start in starts if since.follows(start)] or starts[:1])
        if not since.follows(walk.last):
            raise _starts_later(walk.last)
        meters = walk.ledger.meters
        while walk.step(since):
            meters.take()
        since_us = _time_of_start(since, walk, now_us)
        if not self._until.follows(Position(session=walk.last.session, time_us=since_us)):
            raise InputError(f"the period ends before it begins; it begins at {format_time(since_us)}")
        meters.begin_period(since_us)
        while self._step_within_period(walk):
            yield from meters.take()
        until_us = _time_of(self._until, walk, now_us)
        if until_us < since_us:
            raise InputError("the period ends before it begins")
        meters.end_period(until_us)
        yield from _closing(walk)
        self._period_us = since_us, until_us

    def _step_within_period(self, walk: Walk) -> bool:
        last, until = walk.last, self._until
        closed = None if until.session == last.session else walk.peek()
        within = closed and (until.follows(closed) or (until.time_us or 0) > last.time_us)
        if closed and within and last.session and closed.log_id != last.log_id and not self._cross_logs:
            lost = f"Redis lost entries after {_named(last)}; the log continues under a new id with {_named(closed)}"
            raise NewLogError(lost, closed.session)
        return walk.step(until)


def _closing(walk: Walk) -> Iterator[Allocation]:
    """The allocations that were open at the period's end. Later sessions are read until their Binds are settled."""
    meters = walk.ledger.meters
    while meters.unconfirmed and walk.step(_END):
        pass
    yield from meters.take()
    if meters.unconfirmed and not walk.ledger.is_trial():
        yield from meters.left_unconfirmed()


def _log_of(history: History) -> "Log | None":
    """The log in Redis that the history is, or ends with."""
    log = getattr(history, "log", history)
    return log if is_log(log) else None


def _whole_of(history: History, first: Position) -> Cut:
    """The start of a period that has no `since`.

    A user chose where an archive starts. Redis and the daemon's folder start wherever they were trimmed, which is an
    error.
    """
    if first.session and (_log_of(history) or isinstance(history, Segments)):
        raise _starts_later(first)
    if left_out := getattr(history, "left_out", 0):
        segments = counted(left_out, "segment")
        raise TrimmedError(f"the history leaves out {segments} from before a gap in the archives, or from another log")
    return Cut(session=first.session)


def _time_of_start(since: Cut, walk: Walk, now_us: int) -> int:
    if walk.last.session:
        return _time_of(since, walk, now_us)
    first = walk.peek()
    if first is None:
        raise InputError("the log has no sessions")
    if since.time_us is not None:
        raise TrimmedError(f"the period begins before the history, which starts with {_named(first)}")
    return first.time_us


def _time_of(cut: Cut, walk: Walk, now_us: int) -> int:
    """The time of a cut. The walk must have reached the cut, or the end of the history."""
    last = walk.last
    if not last.session:
        raise InputError("the period ends before the history starts")
    if cut.session == last.session:
        return last.time_us
    end_us = max(last.time_us, now_us)
    if cut == _END:
        return end_us
    if cut.time_us is not None and (cut.time_us <= end_us or walk.peek()):
        return cut.time_us
    if now_us and cut.time_us is not None:
        raise InputError(f"{exact_time(cut.time_us)} is in the future; it is {exact_time(end_us)} now")
    raise InputError(f"the period reaches beyond the history, which ends with {_named(last)}")


def _starts_later(first: Position | SessionClosed) -> TrimmedError:
    return TrimmedError(f"the period begins before the history, which starts after {_named(first)}", first.session + 1)


def _named(position: Position | SessionClosed) -> str:
    return f"session {position.session} at {exact_time(position.time_us)}"
