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
_ARCHIVED = "the daemon's --data-dir may have the rest, or "


@click.command(epilog="Example: tephra accounting --since 2026-01-01T00:00:00Z --until 2026-02-01T00:00:00Z -o csv")
@options.source
@options.point("--since", "Begin just after this session or time: the --until of the bill before. Default: the start.")
@options.point("--until", "End just after this session or time. Default: now, or an archive's last session.")
@option("--by", scope="accounting", type=_GROUPINGS, default="queue", show_default=True, help="Whom to bill.")
@option("--cross-logs", is_flag=True, help="Go on where Redis lost entries and the log has a new id.")
@option("-o", "--output", type=_FORMS, default="table", help="Print for people, for scripts, or for a spreadsheet.")
def accounting(
    since: "HistoryPoint", until: "HistoryPoint", by: "Grouping", cross_logs: bool, output: str, **source: Any
) -> None:
    """Add up the resource-hours that pods held, and those that they lost to evictions."""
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
