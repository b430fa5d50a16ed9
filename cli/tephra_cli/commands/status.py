"""tephra status"""

from typing import Any

import click

from tephra_cli import options
from tephra_cli.commands.sources import open_log, private_redis_running
from tephra_cli.options import option
from tephra_cli.output import print_json


@click.command(epilog="Example: tephra status --redis redis://localhost:6379")
@options.redis
@option("--all", "show_all", scope="status", is_flag=True, help="Print everything instead of one screen.")
@options.output
def status(show_all: bool, output: str, **connection: Any) -> None:
    """Show the state of a cluster, and why its jobs wait.

    It lists the leader, the lag, the consumers, the queues and the waiting jobs. No daemon has to be running.
    """
    from tephra_cli.render.status import print_status
    from tephra_daemon.service.log.status import read_status

    with private_redis_running(**connection):
        found = read_status(open_log(**connection))
    if output == "json":
        print_json([found])
    else:
        print_status(found, show_all=show_all)
