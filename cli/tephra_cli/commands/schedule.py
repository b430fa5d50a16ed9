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
    help="Give a FILE as you would to kubectl. These files are read before the others.",
)
@option(
    "--config",
    type=PATH,
    metavar="FILE",
    help="Use this scheduler configuration. By default, Tephra looks for one among the files, then in the --from "
    "archive, and then uses that of Volcano's Helm chart.",
)
@option(
    "--from",
    "earlier",
    scope="schedule",
    type=PATH,
    metavar="ARCHIVE",
    help="Start from the state at the end of this archive.",
)
@option(
    "--delete",
    type=PATH,
    metavar="FILE",
    multiple=True,
    help="Delete the objects in this file before the other files are applied.",
)
@option(
    "--log",
    type=PATH,
    metavar="ARCHIVE",
    help="Write the whole history to this archive, which `tephra replay` can read.",
)
@options.count("--sessions", 1, None, "Run at most N sessions.")
@option("--now", metavar="RFC3339", help="Run the sessions at this time instead of the current time.")
@option(
    "--timings",
    type=PATH,
    metavar="FILE",
    help="Write the seconds that loading and each session took to this file, as JSON.",
)
@options.output
def schedule(files: tuple[Path, ...], flagged: tuple[Path, ...], **given: Any) -> None:
    """Schedule the objects in manifests, without Redis.

    A FILE is YAML or JSON, a folder of such files, or `-` for standard input. Jobs, Deployments and other workloads are
    expanded into their pods.

    Sessions run until there is nothing more to decide. There is no kubelet, so an evicted pod stays terminating until
    you remove it with --delete.
    """
    from tephra_cli.commands.scheduling import Request, run

    if not (flagged or files or given["earlier"]):
        raise click.UsageError("give a FILE, or --from ARCHIVE")
    run(Request(files=(*flagged, *files), **given))
