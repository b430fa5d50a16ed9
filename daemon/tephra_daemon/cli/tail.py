"""tephra tail"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from tephra_daemon.cli.options import open_log, option, output_option, redis_options

if TYPE_CHECKING:
    from tephra_events.codec import Entry
    from tephra_events.streams import Log

_WAIT_MS = 1000


@click.command(epilog="Example: tephra tail --from start --no-follow -o json")
@redis_options
@option(
    "--from",
    "start",
    metavar="start|now|SESSION",
    envvar="TEPHRA_TAIL_FROM",
    help="Where to begin. Default: now, or start with --no-follow.",
)
@option("--no-follow", is_flag=True, help="Stop at the end of the stream.")
@output_option
def tail(start: str | None, no_follow: bool, output: str, **where: Any) -> None:
    """Print decisions as they are made."""
    from tephra_daemon.cli.output import HEADER, row_of, stream_line, write_lines
    from tephra_events.codec import to_json
    from tephra_events.streams import id_before, unbroken

    start = start or ("start" if no_follow else "now")
    if start not in ("start", "now") and not (start.isascii() and start.isdigit() and 0 < int(start[:20]) < 2**63):
        raise click.BadParameter(f"{start!r} is not start, now or a session number", param_hint="--from")
    log = open_log(**where)
    last = log.last_id("decisions")
    session = int(last.partition("-")[0]) + 1 if start == "now" else 1 if start == "start" else int(start)
    if output != "json":
        write_lines([stream_line(HEADER)])
    after = id_before(session)
    for decision in unbroken(log.entries("decisions", after) if no_follow else _follow(log, after), session):
        if output == "json":
            write_lines([to_json(decision)])
        elif row := row_of(decision):
            write_lines([stream_line(row)])


def _follow(log: "Log", after: str) -> Iterator["Entry"]:
    """For ever. After a reconnection the last entry must still be there, or Redis has lost some."""
    import time

    from tephra_daemon.cli.output import note
    from tephra_events.errors import GapError, UnreachableError

    last, connected = None, True
    while True:
        try:
            if not connected and last and not log.holds("decisions", last):
                raise GapError(f"Redis came back without the decision {last.id}; read again with --from start")
            page = log.read("decisions", last.id if last else after, wait_ms=_WAIT_MS)
        except UnreachableError as error:
            if connected:
                note(f"{error}; trying again")
            connected = False
            time.sleep(_WAIT_MS / 1000)
            continue
        last, connected = page[-1] if page else last, True
        yield from page
