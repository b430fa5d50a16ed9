"""tephra schedule"""

from pathlib import Path
from typing import Any

import click

from tephra_cli import options
from tephra_cli.options import PATH, option


@click.command(epilog="Example: tephra schedule nodes.yaml job.yaml --log run.tephra")
@click.argument("files", metavar="FILE...", nargs=-1, type=PATH)
@option(
    "-f",
    "--filename",
    "flagged",
    scope="schedule",
    type=PATH,
    metavar="FILE",
    multiple=True,
    help="A FILE, as kubectl takes it. These are read first.",
)
@option(
    "--config",
    type=PATH,
    metavar="FILE",
    help="The scheduler configuration. Default: one among the FILEs, else Helm's.",
)
@option("--from", "earlier", scope="schedule", type=PATH, metavar="ARCHIVE", help="Start where this archive ends.")
@option("--delete", type=PATH, metavar="FILE", multiple=True, help="Delete these objects before the FILEs are put.")
@option("--log", type=PATH, metavar="ARCHIVE", help="Write the whole history to this archive.")
@options.count("--sessions", 1, None, "Run at most N sessions.")
@option("--now", metavar="RFC3339", help="The time of the sessions. Default: the clock's.")
@option("--timings", type=PATH, metavar="FILE", help="Write the seconds that loading and each session took, as JSON.")
@options.output
def schedule(files: tuple[Path, ...], flagged: tuple[Path, ...], **given: Any) -> None:
    """Schedule the objects in some manifests, with no Redis.

    A FILE is YAML or JSON, a folder of them, or - for standard input. Jobs, Deployments and other workloads are
    expanded to their pods.

    Sessions run until nothing more is decided. Nothing plays the kubelet, so an evicted pod stays terminating.
    """
    from tephra_cli.commands.scheduling import Request, run

    if not (flagged or files or given["earlier"]):
        raise click.UsageError("give a FILE, or --from ARCHIVE")
    run(Request(files=(*flagged, *files), **given))
