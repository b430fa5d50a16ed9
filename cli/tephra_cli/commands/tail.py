"""tephra tail"""

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, get_args

import click

from tephra_cli import options
from tephra_cli.commands.sources import open_history, open_log
from tephra_cli.options import PATH, option
from tephra_cli.output import write_lines
from tephra_events.errors import GapError, InputError

if TYPE_CHECKING:
    from tephra_events.consuming.reader import Reader
    from tephra_events.model.decisions import Decision
    from tephra_events.redis_log.streams import Log
    from tephra_replay.points import HistoryPoint

_Value = TypeVar("_Value")
_LATE_COMMIT_US = 2_000_000
"""A session has the time at which it opened, and reaches the stream when it closes."""


def _filter_option(name: str, help_text: str, **settings: Any) -> options.Decorator:
    settings |= {
        "metavar": name.upper(),
        "multiple": True,
        "help": f"{help_text} Repeat the option, or use commas, for several.",
    }
    return option(f"--{name}", f"{name}s", scope="tail", callback=_split, **settings)


@options.parsed_by
def _split(values: tuple[str, ...]) -> list[str]:
    return [name.strip() for value in values for name in value.split(",")]


def _types(_context: click.Context, _option: click.Parameter, typed: str) -> list[str]:
    from tephra_events.model.decisions import Decision

    return [kind.__name__ for kind in get_args(Decision) if kind.__name__.startswith(typed)]


@click.command(epilog="Example: tephra tail --from start --no-follow --type Evict --queue research -o json")
@options.redis
@option(
    "--archive", scope="tail", type=PATH, help="Read this archive, or folder of archive segments, instead of Redis."
)
@option(
    "--from",
    "start",
    scope="tail",
    metavar="start|now|SESSION|TIME",
    help="Begin at this point. TIME can also be a time of day such as 03:12, or a time ago such as -2h. "
    "The default is `now`, or `start` if --no-follow, --until or --archive is given.",
)
@options.point("--until", "Stop after this session or time.", scope="tail")
@option("--all", "show_all", scope="tail", is_flag=True, help="Print whole messages, even on a terminal.")
@option("--no-follow", is_flag=True, help="Stop at the end of the log instead of waiting for more decisions.")
@_filter_option("type", "Print only the decisions of this type, such as Bind or Evict.", shell_complete=_types)
@_filter_option("queue", "Print only the decisions about jobs of this queue.")
@_filter_option("namespace", "Print only the decisions about jobs in this namespace.")
@options.output
def tail(
    archive: Path | None,
    start: str | None,
    until: "HistoryPoint",
    no_follow: bool,
    show_all: bool,
    output: str,
    **given: Any,
) -> None:
    """Print decisions as they are made.

    On a terminal, each decision is shortened to fit one line. In a pipe, it is printed in full.
    """
    import logging

    from tephra_events.consuming.cursors import origin_of
    from tephra_events.consuming.filters import Filter
    from tephra_events.consuming.reader import Reader

    filters = [given.pop(name) or None for name in ("types", "queues", "namespaces")]
    start = start or ("start" if no_follow or archive or until.given else "now")
    relative = _relative(start)
    _checked("--from", lambda: relative or origin_of(start))
    wanted = _checked("--type", lambda: Filter(*filters))
    logging.basicConfig(format="note: %(message)s")  # the reader logs outages
    try:
        source, retry_for_s = archive or open_log(**given), 0 if no_follow else None
        begin, until = _bounds(source, relative or start, until)
        if not isinstance(source, Path):
            _refuse_if_trimmed(source, until)
        reader = Reader(source, start=begin, follow=not no_follow, cross_logs=True, retry_for_s=retry_for_s)
        batches = _up_to(reader, until, None if isinstance(source, Path) else source.now_us)
        _print(([d for d in batch if not wanted.narrows or wanted.passes(d)] for batch in batches), output, show_all)
    except GapError as error:
        raise GapError(str(error).replace("resume with start=", "resume with --from ")) from None


def _checked(name: str, parse: Callable[[], _Value]) -> _Value:
    try:
        return parse()
    except InputError as error:
        raise click.BadParameter(str(error), param_hint=name) from None


def _relative(start: str) -> "HistoryPoint | None":
    """The start if it is a time. It is parsed here, since a Reader does not take every form of time."""
    from tephra_replay.points import HistoryPoint

    return HistoryPoint.parse(start, "--from") if re.match("-|[0-9]{1,2}:|[0-9]{4}-[0-9]{2}-", start) else None


def _bounds(source: "Path | Log", start: "HistoryPoint | str", until: "HistoryPoint") -> tuple[str, "HistoryPoint"]:
    """The start and the end as absolute points. A time of day as the end is the first such time after the start."""
    from tephra_events.consuming.cursors import origin_of
    from tephra_events.model.times import exact_time

    if not isinstance(start, str):
        start = exact_time(_absolute(source, start).time_us or 0)
    begin_us = source.now_us() if start == "now" and not isinstance(source, Path) else origin_of(start).time_us
    return start, until.following(begin_us) if begin_us and until.clock_us is not None else _absolute(source, until)


def _refuse_if_trimmed(log: "Log", until: "HistoryPoint") -> None:
    from msgspec.structs import replace

    start = log.starts()[0] if until.given else None
    if start and start.session and until.is_before(replace(start, session=start.session + 1)):
        raise GapError(
            f"--until: sessions up to {start.session} have been trimmed; give the daemon's folder of archive segments "
            f"as --archive"
        )


def _absolute(source: "Path | Log", point: "HistoryPoint") -> "HistoryPoint":
    if point.ago_us is None and point.clock_us is None:
        return point
    if not isinstance(source, Path):
        return point.counted_from(source.now_us())
    from tephra_replay.seeker import HistorySeeker

    return HistorySeeker(open_history(source)).absolute(point)


def _up_to(
    reader: "Reader[Decision]", until: "HistoryPoint", now_us: Callable[[], int] | None
) -> Iterator[list["Decision"]]:
    """An idle cluster writes nothing, so a time is also reached when Redis's clock has passed it."""
    from tephra_events.model.checkpoint import Position
    from tephra_events.model.decisions import SessionClosed

    while not _pipe_is_closed() and (decisions := reader.poll()) is not None:
        yield (within := list(takewhile(lambda decision: not until.is_before(decision), decisions)))
        is_last = any(isinstance(last, SessionClosed) and last.session == until.session for last in within[-1:])
        if is_last or len(within) < len(decisions):
            return
        if not decisions and until.time_us and now_us and until.is_before(Position(time_us=now_us() - _LATE_COMMIT_US)):
            return


def _print(batches: Iterable[list["Decision"]], output: str, show_all: bool) -> None:
    from tephra_cli.render.decisions import FittedLines, WholeLines
    from tephra_events.encoding.codec import to_json

    if output == "json":
        for decisions in batches:
            write_lines(map(to_json, decisions))
        return
    layout = FittedLines() if not show_all and (sys.stdout.isatty() or "COLUMNS" in os.environ) else WholeLines()
    write_lines([layout.header])
    for decisions in batches:
        write_lines(layout.lines(decisions))


def _pipe_is_closed() -> bool:
    """With nothing to write, a command after `| head` would otherwise never learn that it can stop."""
    import select

    watch = select.poll()
    watch.register(1, 0)
    return any(events & (select.POLLERR | select.POLLHUP) for _, events in watch.poll(0))
