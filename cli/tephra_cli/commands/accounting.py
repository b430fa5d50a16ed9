"""tephra accounting"""

from typing import TYPE_CHECKING, Any

import click

from tephra_cli import options
from tephra_cli.commands.sources import newest_change, note_lag, open_seeker
from tephra_cli.options import option
from tephra_events.errors import NewLogError, TrimmedError

if TYPE_CHECKING:
    from tephra_replay.accounting import Grouping
    from tephra_replay.points import HistoryPoint

_GROUPINGS, _FORMS = click.Choice(["queue", "namespace", "job"]), click.Choice(["table", "json", "csv"])
_ARCHIVED = "the daemon's --data-dir may have the earlier sessions, or "


@click.command(epilog="Example: tephra accounting --since 2026-01-01T00:00:00Z --until 2026-02-01T00:00:00Z -o csv")
@options.source
@options.point(
    "--since",
    "Count from just after this session or time. Use the --until of the previous bill. "
    "The default is the start of the log.",
)
@options.point(
    "--until", "Count up to and including this session or time. The default is now, or the last session of an archive."
)
@option(
    "--by",
    scope="accounting",
    type=_GROUPINGS,
    default="queue",
    help="Add up the usage of each queue, namespace or job.",
)
@option(
    "--cross-logs",
    is_flag=True,
    help="Keep counting past a point at which Redis lost entries and the log got a new id.",
)
@option(
    "-o",
    "--output",
    type=_FORMS,
    default="table",
    help="Print a table for people, JSON for scripts, or CSV for a spreadsheet.",
)
def accounting(
    since: "HistoryPoint", until: "HistoryPoint", by: "Grouping", cross_logs: bool, output: str, **source: Any
) -> None:
    """Add up the resource-hours that pods used.

    The bill also shows how many of those hours were lost to evictions.

    It reads ARCHIVE, which is an archive file or a folder of archive segments. Without ARCHIVE, it reads the log in
    Redis.
    """
    from tephra_cli.render.accounting import print_bill
    from tephra_events.model.checkpoint import Position
    from tephra_replay.accounting import bill

    with open_seeker(**source) as seeker:
        newest = newest_change(seeker, until)
        try:
            answer = bill(seeker, since, until, by, cross_logs=cross_logs)
        except TrimmedError as error:
            raise TrimmedError(f"{error}; {_ARCHIVED}--since {error.resume_at - 1} counts what there is") from None
        except NewLogError as error:
            raise NewLogError(f"{error}; --cross-logs counts what is left") from None
        if newest:
            note_lag(seeker, newest, Position(last_change=seeker.end.changes_through))
    print_bill(answer, output)
