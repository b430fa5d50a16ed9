"""tephra apply, delete and configure"""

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
    _send(open_log(**where), changes, "applied", "applied {}", output)


@click.command(epilog="Example: tephra delete -f examples/research.yaml")
@_manifest_options
def delete(files: tuple[Path, ...], more: tuple[Path, ...], output: str, **where: Any) -> None:
    """Put the deletion of the objects in some manifests on the changes stream, all or none."""
    from tephra_daemon.cli.inputs import deletes_from

    changes = deletes_from((*files, *more), SOURCE)
    _send(open_log(**where), changes, "deleted", "sent the deletion of {}", output)


@click.command(epilog="Example: tephra configure examples/scheduler.yaml")
@click.argument("file", type=PATH)
@redis_options
@output_option
def configure(file: Path, output: str, **where: Any) -> None:
    """Put a new scheduler configuration on the changes stream. It applies from the next session."""
    from tephra_daemon.service.config_file import read_config
    from tephra_events.changes import Configure

    change = Configure(source=SOURCE, config=read_config(file).document)
    _send(open_log(**where), [change], "configured", "sent the configuration", output)


def _send(log: "Log", changes: list["Change"], key: str, text: str, output: str) -> None:
    import json

    from tephra_daemon.cli.output import counted, note, write_lines
    from tephra_events.changes import BatchCompleted, BatchStarted

    served = log.connection.call("EXISTS", log.key("lease"))
    batch = [BatchStarted(source=SOURCE), *changes, BatchCompleted(source=SOURCE)] if len(changes) > 1 else changes
    log.publish(batch)
    if not served:
        note(f"no daemon leads cluster {log.cluster} yet; the changes wait for one")
    as_text = f"{text.format(counted(len(changes), 'object'))} (cluster {log.cluster})"
    write_lines([json.dumps({key: len(changes), "cluster": log.cluster}) if output == "json" else as_text])
