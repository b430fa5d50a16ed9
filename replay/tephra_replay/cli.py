"""tephra replay"""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tephra_daemon.cli.options import PATH, open_log, option, output_option, redis_options

if TYPE_CHECKING:
    from tephra_events.history import History

CHECK_FAILED = 1


@click.group()
def replay() -> None:
    """Check and question a recorded log. Nothing here writes to it."""


def _history_options(command: Callable[..., None]) -> Callable[..., None]:
    return click.argument("archive", required=False, type=PATH)(redis_options(output_option(command)))


def _open_history(archive: Path | None, where: dict[str, Any]) -> "History":
    from tephra_events.archive import Archive
    from tephra_events.checkpoint import START_ID
    from tephra_events.errors import InputError

    if archive:
        if click.get_current_context().get_parameter_source("redis") is click.core.ParameterSource.COMMANDLINE:
            raise click.UsageError("give an ARCHIVE or --redis, not both")
        return Archive(archive)
    log = open_log(**where)
    if log.last_id("decisions") == START_ID:
        raise InputError(f"cluster {log.cluster} has no sessions in the Redis at {log.connection.address}")
    return log


@replay.command(epilog="Example: tephra replay verify run.tephra")
@_history_options
@option("--strict", is_flag=True, help="Also fail if a session made by another engine version comes out differently.")
def verify(archive: Path | None, strict: bool, output: str, **where: Any) -> None:
    """Check the hash chain, decide every session again, and compare."""
    from tephra_daemon.cli.output import PipeClosedError
    from tephra_replay import verify as verification
    from tephra_replay.reports import print_verification

    report = verification.verify(_open_history(archive, where))
    with suppress(PipeClosedError):  # the status must still say that the check failed
        print_verification(report, output)
    if report.failure or (strict and report.other_engine):
        click.get_current_context().exit(CHECK_FAILED)


@replay.command(epilog="Example: tephra replay explain run.tephra --job research/sweep --at 2")
@_history_options
@option("--pod", metavar="NAMESPACE/NAME", help="The pod to explain.")
@option("--job", metavar="NAMESPACE/NAME", help="The PodGroup to explain.")
@option("--at", metavar="SESSION|TIME", help="A session number or an RFC 3339 time. Default: the last session.")
def explain(archive: Path | None, pod: str | None, job: str | None, at: str | None, output: str, **where: Any) -> None:
    """Say where a pod or job stood, why, and which decisions led there."""
    from tephra_daemon.cli.output import note
    from tephra_events.streams import Log, sortable_id
    from tephra_replay import explain as explanation
    from tephra_replay.reports import print_explanation

    if bool(pod) == bool(job):
        raise click.UsageError("give either --pod or --job")
    subject, moment = explanation.Subject.parse("pod" if pod else "job", pod or job or ""), explanation.Moment.parse(at)
    history = _open_history(archive, where)
    newest = history.last_id("changes") if isinstance(history, Log) and at is None else None
    found, position = explanation.explain(history, subject, moment)
    if newest and sortable_id(newest) > sortable_id(position.last_change):
        note("newer changes are not in a session yet: the daemon is busy, down, or waiting for a sync")
    print_explanation(found, output)


@replay.command(epilog="Example: tephra replay export --redis redis://localhost:6379 --out incident.tephra")
@redis_options
@option("--out", type=PATH, metavar="ARCHIVE", required=True, help="The archive to write.")
@output_option
def export(out: Path, output: str, **where: Any) -> None:
    """Copy a cluster's log from Redis to an archive."""
    import json

    from tephra_daemon.cli.output import counted, write_lines
    from tephra_events.archive import write_archive
    from tephra_events.text import printable

    history = _open_history(None, where)
    count = write_archive(out, history.checkpoint(), history.sessions())
    as_json = json.dumps({"sessions": count, "archive": str(out)})
    write_lines([as_json if output == "json" else printable(f"wrote {counted(count, 'session')} to {out}")])
