"""tephra apply and tephra delete"""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tephra_daemon.cli.options import PATH, open_log, option, output_option, redis_options

if TYPE_CHECKING:
    from tephra_events.changes import Change
    from tephra_events.streams import Log

SOURCE = "apply"


def _manifest_options(command: Callable[..., None]) -> Callable[..., None]:
    """`-f a b` and `-f a -f b` mean the same."""
    command = click.argument("more", metavar="[FILE]...", nargs=-1, type=PATH)(redis_options(output_option(command)))
    help_text = "A manifest file, a folder of them, or - for standard input."
    return option("-f", "--filename", "files", type=PATH, metavar="FILE", multiple=True, required=True, help=help_text)(
        command
    )


@click.command(epilog="Example: tephra apply -f examples/cluster.yaml examples/research.yaml")
@_manifest_options
def apply(files: tuple[Path, ...], more: tuple[Path, ...], output: str, **where: Any) -> None:
    """Put the objects in some manifests on the changes stream, all or none."""
    from tephra_daemon.cli.inputs import puts_from

    changes = puts_from((*files, *more), SOURCE)
    _send(open_log(**where), changes, "applied", output)


@click.command(epilog="Example: tephra delete -f examples/research.yaml")
@_manifest_options
def delete(files: tuple[Path, ...], more: tuple[Path, ...], output: str, **where: Any) -> None:
    """Put the deletion of the objects in some manifests on the changes stream, all or none."""
    from tephra_daemon.cli.inputs import deletes_from

    changes = deletes_from((*files, *more), SOURCE)
    _send(open_log(**where), changes, "deleted", output)


def _send(log: "Log", changes: list["Change"], verb: str, output: str) -> None:
    import json

    from tephra_daemon.cli.output import counted, write_lines
    from tephra_events.changes import BatchCompleted, BatchStarted

    log.last_id("changes")  # so that Redis is known to be there even if there is nothing to send
    log.publish([BatchStarted(source=SOURCE), *changes, BatchCompleted(source=SOURCE)] if len(changes) > 1 else changes)
    as_json = json.dumps({verb: len(changes), "cluster": log.cluster})
    write_lines([as_json if output == "json" else f"{verb} {counted(len(changes), 'object')} (cluster {log.cluster})"])
