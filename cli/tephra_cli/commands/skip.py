"""tephra skip"""

from typing import Any

import click

from tephra_cli import options
from tephra_cli.commands.sources import open_log, private_redis_running
from tephra_cli.options import option
from tephra_cli.output import print_json, write_lines


@click.command(epilog="Example: tephra skip 1767225600000-0 --redis redis://localhost:6379")
@click.argument("ids", metavar="[ID]...", nargs=-1)
@option("--all", "skip_all", scope="skip", is_flag=True, help="Skip all waiting changes that have a newer format.")
@options.redis
@options.output
def skip(ids: tuple[str, ...], skip_all: bool, output: str, **connection: Any) -> None:
    """Skip a change that has a newer format.

    The daemon stops scheduling at a change that it is too old to read. `tephra status` shows the ID of that change. A
    skipped change is not applied, and the log records that it was skipped.
    """
    from tephra_daemon.service.log import skipping

    if bool(ids) == skip_all:
        raise click.UsageError("give either the ID that `tephra status` shows, or --all")
    with private_redis_running(**connection):
        skipped = skipping.skip(open_log(**connection), ids or None)
    lines = [f"skipped entry {entry.id} of format version {entry.version}" for entry in skipped]
    if output == "json":
        print_json(skipped)
    else:
        write_lines(lines or ["there is no waiting entry of a newer format"])
