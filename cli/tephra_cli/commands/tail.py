"""tephra tail"""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from tephra_cli import options
from tephra_cli.commands.sources import open_log
from tephra_cli.options import PATH, option
from tephra_cli.output import aligned, write_lines
from tephra_events.errors import GapError, InputError
from tephra_events.text import printable

if TYPE_CHECKING:
    from tephra_events.consuming.reader import Reader
    from tephra_events.model.decisions import Decision

_WIDTHS = (7, 9, 28, 12)  # fixed, since later rows are not yet known


def _filter_option(name: str, help_text: str, **settings: Any) -> options.Decorator:
    settings |= {"metavar": name.upper(), "multiple": True, "help": f"{help_text} Repeat it, or use commas."}
    return option(f"--{name}", f"{name}s", scope="tail", callback=_split, **settings)


@options.parsed_by
def _split(values: tuple[str, ...]) -> list[str]:
    return [name.strip() for value in values for name in value.split(",")]


def _types(_context: click.Context, _option: click.Parameter, typed: str) -> list[str]:
    from tephra_events.model.decisions import Decision

    return [kind.__name__ for kind in get_args(Decision) if kind.__name__.startswith(typed)]


@click.command(epilog="Example: tephra tail --from start --no-follow --type Evict --queue research -o json")
@options.redis
@option("--archive", scope="tail", type=PATH, help="Read this archive, or folder of them, not Redis.")
@option(
    "--from",
    "start",
    scope="tail",
    metavar="start|now|SESSION|TIME",
    help="Where to begin. Default: now, or start with --no-follow or --archive.",
)
@option("--no-follow", is_flag=True, help="Stop at the end of the stream.")
@_filter_option("type", "Only decisions of this type, such as Bind or Evict.", shell_complete=_types)
@_filter_option("queue", "Only decisions about jobs of this queue.")
@_filter_option("namespace", "Only decisions about jobs in this namespace.")
@options.output
def tail(archive: Path | None, start: str | None, no_follow: bool, output: str, **given: Any) -> None:
    """Print decisions as they are made."""
    import logging

    from tephra_events.consuming.cursors import origin_of
    from tephra_events.consuming.filters import Filter
    from tephra_events.consuming.reader import Reader

    filters: dict[str, Any] = {name: given.pop(name) or None for name in ("types", "queues", "namespaces")}
    start = start or ("start" if no_follow or archive else "now")
    _check("--from", lambda: origin_of(start))
    _check("--type", lambda: Filter(filters["types"]))
    logging.basicConfig(format="note: %(message)s")  # the reader logs outages
    try:
        source, retry_for_s = archive or open_log(**given), 0 if no_follow else None
        reader = Reader(source, start=start, follow=not no_follow, cross_logs=True, retry_for_s=retry_for_s, **filters)
        _print(reader, output)
    except GapError as error:
        raise GapError(str(error).replace("resume with start=", "resume with --from ")) from None


def _check(name: str, parse: Callable[[], object]) -> None:

    try:
        parse()
    except InputError as error:
        raise click.BadParameter(str(error), param_hint=name) from None


def _print(reader: "Reader[Decision]", output: str) -> None:
    from tephra_events.encoding.codec import to_json
    from tephra_events.model.describe import HEADER, row_of

    if output != "json":
        write_lines([aligned(HEADER, _WIDTHS)])
    while not _pipe_is_closed() and (decisions := reader.poll()) is not None:
        if output == "json":
            write_lines(map(to_json, decisions))
        else:
            write_lines(aligned(list(map(printable, row)), _WIDTHS) for row in map(row_of, decisions) if row)


def _pipe_is_closed() -> bool:
    """With nothing to write, a command after `| head` would otherwise never learn that it can stop."""
    import select

    watch = select.poll()
    watch.register(1, 0)
    return any(events & (select.POLLERR | select.POLLHUP) for _, events in watch.poll(0))
