"""tephra apply, delete and configure"""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tephra_daemon.cli.options import PATH, open_log, option, output_option, redis_options, with_options

if TYPE_CHECKING:
    from tephra_events.changes import Change
    from tephra_events.objects import AnyObject
    from tephra_events.streams import Log

SOURCE = "apply"


def _manifest_options(command: Callable[..., None]) -> Callable[..., None]:
    """`-f a b` and `-f a -f b` mean the same."""
    text = "A manifest file, a folder of them, or - for standard input."
    return with_options(
        command,
        option("-f", "--filename", "files", type=PATH, metavar="FILE", multiple=True, required=True, help=text),
        click.argument("more", metavar="[FILE]...", nargs=-1, type=PATH),
        redis_options,
        output_option,
    )


@click.command(epilog="Example: tephra apply -f examples/cluster.yaml examples/research.yaml")
@_manifest_options
def apply(files: tuple[Path, ...], more: tuple[Path, ...], output: str, **where: Any) -> None:
    """Send the objects in some manifests, all or none.

    They go on the changes stream. Workloads are expanded to their pods, and a scheduler ConfigMap replaces the
    configuration.
    """
    from tephra_daemon.cli import inputs
    from tephra_events.changes import Configure, Delete, Put

    with inputs.loading() as progress:
        manifests = inputs.read((*files, *more), progress)
        config, log = inputs.config_among(manifests), open_log(**where)
        present, schedulers = _present(log) if manifests.workloads else ([], ())
        changes = inputs.puts(manifests, SOURCE, present, config.settings.scheduler_names if config else schedulers)
        if manifests.workloads:
            inputs.note_missing(manifests.objects, present)
        if config:
            changes.insert(0, Configure(source=SOURCE, config=config.document))
        inputs.refuse_unreadable(changes)
    applied, deleted = (sum(isinstance(change, kind) for change in changes) for kind in (Put, Delete))
    text = f"applied {_objects(applied)}{' and the configuration' if config else ''}"
    besides = {key: count for key, count in (("deleted", deleted), ("configured", int(bool(config)))) if count}
    text += f", and deleted {deleted} that its workloads no longer want" if deleted else ""
    _send(log, changes, {"applied": applied} | besides, text, output)


@click.command(epilog="Example: tephra delete -f examples/research.yaml")
@_manifest_options
def delete(files: tuple[Path, ...], more: tuple[Path, ...], output: str, **where: Any) -> None:
    """Delete the objects in some manifests, all or none.

    The deletions go on the changes stream. A workload takes with it all that `apply` made of it.
    """
    from tephra_daemon.cli import inputs

    with inputs.loading() as progress:
        manifests, log = inputs.read((*files, *more), progress, deleting=True), open_log(**where)
        changes = inputs.deletes(manifests, SOURCE, _present(log)[0] if manifests.workloads else ())
        inputs.refuse_unreadable(changes)
    _send(log, changes, {"deleted": len(changes)}, f"sent the deletion of {_objects(len(changes))}", output)


@click.command(epilog="Example: tephra configure examples/scheduler.yaml")
@click.argument("file", type=PATH)
@redis_options
@output_option
def configure(file: Path, output: str, **where: Any) -> None:
    """Send a new scheduler configuration. It applies from the next session."""
    from tephra_daemon.service.config_file import read_config
    from tephra_events.changes import Configure

    change = Configure(source=SOURCE, config=read_config(file).document)
    _send(open_log(**where), [change], {"configured": 1}, "sent the configuration", output)


def _present(log: "Log") -> tuple[list["AnyObject"], Collection[str]]:
    """The cluster's objects and scheduler names, with the changes that still wait for a session."""
    from tephra_daemon.service.recovery import latest_engine

    engine = latest_engine(log)
    engine.fold_all(list(log.entries("changes", engine.last_change)))
    return [stored.object for stored in engine.store], engine.cluster.settings.scheduler_names


def _objects(count: int) -> str:
    from tephra_daemon.cli.output import counted

    return counted(count, "object")


def _send(log: "Log", changes: list["Change"], counts: dict[str, int], text: str, output: str) -> None:
    import json

    from tephra_daemon.cli.output import note, write_lines
    from tephra_daemon.service.lease import lease_holder
    from tephra_events.changes import BatchCompleted, BatchStarted

    served = lease_holder(log) is not None
    batch = [BatchStarted(source=SOURCE), *changes, BatchCompleted(source=SOURCE)] if len(changes) > 1 else changes
    log.publish(batch)
    if not served:
        note(f"no daemon leads cluster {log.cluster} yet; the changes wait for one")
    as_json = json.dumps({**counts, "cluster": log.cluster})
    write_lines([as_json if output == "json" else f"{text} (cluster {log.cluster})"])
