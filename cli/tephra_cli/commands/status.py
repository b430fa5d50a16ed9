"""tephra status"""

from typing import Any

import click

from tephra_cli.options import open_log, option, output_option, private_redis_running, redis_options


@click.command(epilog="Example: tephra status --redis redis://localhost:6379")
@redis_options
@option("--all", "every", is_flag=True, envvar="TEPHRA_STATUS_ALL", help="List every waiting job, not the oldest 20.")
@output_option
def status(every: bool, output: str, **where: Any) -> None:
    """Show how a cluster stands, and why its jobs wait.

    It lists the leader, lag, consumers, queues and waiting jobs, and needs no daemon.
    """
    import msgspec

    from tephra_cli.output import write_lines
    from tephra_cli.render.status import print_status
    from tephra_daemon.service.log.status import read_status

    with private_redis_running(**where):
        found = read_status(open_log(**where))
    if output == "json":
        write_lines([msgspec.json.encode(found).decode()])
    else:
        print_status(found, every=every)
