"""tephra skip"""

from typing import Any

import click

from tephra_cli import options
from tephra_cli.commands.sources import open_log, private_redis_running
from tephra_cli.options import option
from tephra_cli.output import print_json, write_lines


@click.command(epilog="Example: tephra skip 1767225600000-0 --redis redis://localhost:6379")
@click.argument("ids", metavar="[ID]...", nargs=-1)
@option("--all", "skip_all", scope="skip", is_flag=True, help="Skip every entry of a newer format that waits.")
@options.redis
@options.output
def skip(ids: tuple[str, ...], skip_all: bool, output: str, **connection: Any) -> None:
    """Skip a change of a newer format, so that scheduling goes on.

    `tephra status` gives its ID. The log records that it was skipped, and nothing of it is applied.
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
        write_lines(lines or ["no entry of a newer format waits"])
