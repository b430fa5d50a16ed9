"""Resource-hours allocated, and lost to evictions, over a period. These types are the JSON of `tephra accounting`."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Literal

from msgspec import Struct

from tephra_events.allocations.allocation import Allocation
from tephra_events.allocations.reader import AllocationReader
from tephra_events.archives.segments import Segments
from tephra_events.errors import DamagedArchiveError
from tephra_events.model.quantity import CPU, is_in_bytes
from tephra_events.model.times import HOUR_US, exact_time, format_time
from tephra_events.text import printable
from tephra_replay.points import END, HistoryPoint
from tephra_replay.seeker import HistorySeeker

Grouping = Literal["queue", "namespace", "job"]


class Usage(Struct):
    """The use of one resource. The hours are of `unit`, which is empty for what is only counted."""

    resource: str
    unit: str
    held_hours: float
    lost_hours: float
    held_amount_us: int
    """The logged amount, such as millicores or bytes, times microseconds. Unlike the hours, these add up exactly."""
    lost_amount_us: int


class Account(Struct):
    """What one queue, namespace or job used."""

    name: str
    usage: list[Usage]


class Bill(Struct):
    """The accounts of one period, in the order of their names."""

    since: str
    until: str
    by: Grouping
    accounts: list[Account]
    total: list[Usage]
    unconfirmed_pods: int
    """Those that are counted on a Bind which could still be refused when the history ended."""


class _Sums:
    def __init__(self) -> None:
        self.held: Counter[str] = Counter()
        self.lost: Counter[str] = Counter()

    def add(self, allocation: Allocation) -> None:
        for resource, amount in allocation.requests.items():
            self.held[resource] += amount * (allocation.end_us - allocation.start_us)
            self.lost[resource] += amount * allocation.lost_us

    def usage(self) -> list[Usage]:
        return [_usage(name, self.held[name], self.lost[name]) for name in sorted(self.held + self.lost)]


def bill(
    seeker: HistorySeeker,
    since: HistoryPoint = END,
    until: HistoryPoint = END,
    by: Grouping = "queue",
    *,
    cross_logs: bool = False,
    sees: Callable[[str], bool] = lambda _namespace: True,
) -> Bill:
    """Of the namespaces that the reader `sees`. Raises a TephraError unless the history covers the whole period."""
    first, last = _moment(seeker, since), _moment(seeker, until)
    if _is_before_the_log(seeker, since):
        seeker.notes.append("--since is before the start of the log, so the period starts with session 1")
        first = None
    if _is_after_the_end(seeker, until):
        seeker.notes.append("--until is after the end of the log, so the period ends where the log does")
        last = None
    reader = AllocationReader(seeker.history, since=first, until=last, cross_logs=cross_logs)
    by_name: defaultdict[str, _Sums] = defaultdict(_Sums)
    unconfirmed = set()
    for allocation in (one for one in reader if sees(one.namespace)):
        seeker.show_progress(partial(_how_far, allocation.end_us))
        by_name[getattr(allocation, by)].add(allocation)
        if not allocation.confirmed:
            unconfirmed.add(allocation.pod)
    accounts = [Account(name, usage) for name in sorted(by_name) if (usage := by_name[name].usage())]
    begin, end = map(exact_time, reader.period)
    return Bill(begin, end, by, accounts, _total(by_name.values()), len(unconfirmed))


def _moment(seeker: HistorySeeker, point: HistoryPoint) -> int | str | None:
    """A time stands for its very instant here, since one period must begin exactly where another ends."""
    point = seeker.absolute(point)
    if seeker.is_truncated:
        raise DamagedArchiveError(f"{point.flag} counts from the end of the history, which is damaged")
    return point.session if point.time_us is None else exact_time(point.time_us)


def _is_before_the_log(seeker: HistorySeeker, since: HistoryPoint) -> bool:
    """Nothing is missing if the history goes back to session 1."""
    time_us = seeker.absolute(since).time_us
    return time_us is not None and not seeker.starts[0].session and time_us < seeker.closed(1).time_us


def _is_after_the_end(seeker: HistorySeeker, until: HistoryPoint) -> bool:
    """Not for a folder of segments, which lacks sessions that have been made."""
    time_us = seeker.absolute(until).time_us
    if time_us is None or isinstance(seeker.history, Segments):
        return False
    probe = seeker.silent()  # damage at the end is the reader's to report
    return time_us > (probe.end.time_us if seeker.now_us is None else seeker.now_us) and not probe.is_truncated


def _total(parts: Iterable[_Sums]) -> list[Usage]:
    total = _Sums()
    for part in parts:
        total.held.update(part.held)
        total.lost.update(part.lost)
    return total.usage()


def _usage(resource: str, held: int, lost: int) -> Usage:
    unit, size = ("cores", 1000) if resource == CPU else ("GiB", 2**30) if is_in_bytes(resource) else ("", 1)
    return Usage(resource, unit, held / (size * HOUR_US), lost / (size * HOUR_US), held, lost)


def _how_far(time_us: int) -> str:
    return f"accounting: up to {format_time(time_us)}"


def csv_lines(bill: Bill) -> Iterator[str]:
    """CSV that is safe in a spreadsheet. It has no row of totals, which a sum over a column would count twice."""
    yield ",".join(map(_text_cell, (bill.by, "resource", "unit", "held_hours", "lost_hours", "since", "until")))
    period = _text_cell(bill.since), _text_cell(bill.until)
    for account in bill.accounts:
        for usage in account.usage:
            names = map(_text_cell, (account.name, usage.resource, usage.unit))
            yield ",".join((*names, f"{usage.held_hours:.6f}", f"{usage.lost_hours:.6f}", *period))


def _text_cell(text: str) -> str:
    """A spreadsheet runs what starts like a formula, and may split what is not quoted at a semicolon."""
    is_formula = text.startswith(("\t", "\r")) or text.lstrip().startswith(("=", "+", "-", "@"))
    shown = printable(f"'{text}" if is_formula else text).replace('"', '""')
    return f'"{shown}"'
