"""tephra apply, delete and configure"""

import json
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tephra_cli import options
from tephra_cli.commands.sources import open_log
from tephra_cli.options import PATH, on_command_line, option
from tephra_cli.output import note, write_lines
from tephra_events.errors import TephraError
from tephra_events.text import counted

if TYPE_CHECKING:
    from tephra_daemon.cache.settings import Settings
    from tephra_events.model.changes import Change
    from tephra_events.model.objects import AnyObject
    from tephra_events.redis_log.streams import Log

SOURCE = "apply"
_FILES = "A manifest file, a folder of them, or - for standard input. The -f may be left out."
_files_option = option("-f", "--filename", "files", type=PATH, metavar="FILE", multiple=True, help=_FILES)
_DELETE_EXAMPLES = """\b
Examples:
  tephra delete -f job.yaml
  tephra delete pod train-worker-0 -n research
"""


@click.command(epilog="Example: tephra apply -f nodes.yaml job.yaml")
@_files_option
@click.argument("more", metavar="[FILE]...", nargs=-1, type=PATH)
@options.redis
@options.output
def apply(files: tuple[Path, ...], more: tuple[Path, ...], output: str, **connection: Any) -> None:
    """Send the objects in some manifests, all or none.

    Each replaces the whole object of its name. Workloads are expanded to their pods, and a scheduler ConfigMap
    replaces the configuration.
    """
    from tephra_cli.commands import inputs
    from tephra_events.encoding.codec import refuse_unreadable
    from tephra_events.model.changes import Configure, Delete, Put

    if not (files or more):
        raise click.UsageError("give a FILE, or - for standard input")
    with inputs.loading() as progress:
        manifests = inputs.read((*files, *more), progress)
        config, log = inputs.config_among(manifests), open_log(**connection)
        present, settings = _present(log) if manifests.workloads else ([], None)
        settings = config.settings if config else settings
        schedulers = settings.scheduler_names if settings else None
        changes = inputs.puts(manifests, SOURCE, present, schedulers or ())
        sent = [change.object for change in changes if isinstance(change, Put)]
        inputs.note_incomplete(sent)
        inputs.note_foreign(sent, schedulers)
        _note_unshared(log, sent, settings)
        if manifests.workloads:
            inputs.note_missing(manifests.objects, present)
        if config:
            changes.insert(0, Configure(source=SOURCE, config=config.document))
        refuse_unreadable(changes)
    applied, deleted = (sum(isinstance(change, kind) for change in changes) for kind in (Put, Delete))
    text = f"applied {counted(applied, 'object')}{' and the configuration' if config else ''}"
    besides = {key: count for key, count in (("deleted", deleted), ("configured", int(bool(config)))) if count}
    text += f", and deleted {deleted} that its workloads no longer want" if deleted else ""
    _send(log, changes, {"applied": applied} | besides, text, output)


@click.command(epilog=_DELETE_EXAMPLES)
@_files_option
@click.argument("words", metavar="[FILE... | KIND NAME... | KIND/NAME...]", nargs=-1, type=click.Path(readable=False))
@option("-n", "--namespace", metavar="NAMESPACE", help="The namespace of the NAMEs. Default: default.")
@option("--ignore-not-found", is_flag=True, help="Do not look for what is missing, which is quicker.")
@options.redis
@options.output
def delete(
    files: tuple[Path, ...],
    words: tuple[str, ...],
    namespace: str | None,
    ignore_not_found: bool,
    output: str,
    **connection: Any,
) -> None:
    """Delete objects, by manifest or by name, all or none.

    The deletions go on the changes stream. A workload takes with it all that `apply` made of it.
    """
    from tephra_cli.commands import inputs
    from tephra_events.encoding.codec import refuse_unreadable
    from tephra_events.manifests.files import read_names

    if not (files or words):
        raise click.UsageError("give a FILE, or a KIND and a NAME")
    by_name = not on_command_line("files") and inputs.are_names(words)
    if on_command_line("namespace") and not by_name:
        raise click.UsageError("--namespace goes with a KIND and a NAME; a FILE gives its own namespaces")
    with inputs.loading() as progress:
        if by_name:
            manifests = read_names(words, namespace and namespace.removeprefix("="))  # kubectl takes -n=research
        else:
            manifests = inputs.read((*files, *map(Path, words)), progress, deleting=True)
        log = open_log(**connection)
        if manifests.workloads:
            present: list[AnyObject] | None = _present(log)[0]
        else:
            present = _present_if_readable(log) if manifests.objects and not ignore_not_found else None
        changes = inputs.deletes(manifests, SOURCE, present or (), quiet=ignore_not_found or present is None)
        refuse_unreadable(changes)
    _send(log, changes, {"deleted": len(changes)}, f"sent the deletion of {counted(len(changes), 'object')}", output)


@click.command(epilog="Example: tephra configure scheduler.yaml")
@click.argument("file", type=PATH)
@options.redis
@options.output
def configure(file: Path, output: str, **connection: Any) -> None:
    """Send a new scheduler configuration. It applies from the next session."""
    from tephra_daemon.service.config_file.read import read_config
    from tephra_events.model.changes import Configure

    change = Configure(source=SOURCE, config=read_config(file).document)
    _send(open_log(**connection), [change], {"configured": 1}, "sent the configuration", output)


def _present(log: "Log") -> tuple[list["AnyObject"], "Settings"]:
    """The cluster's objects and settings, with the changes that still wait for a session."""
    from tephra_daemon.service.log.recovery import latest_engine

    engine = latest_engine(log)
    engine.fold_all(list(log.entries("changes", engine.last_change)))
    return [stored.object for stored in engine.store], engine.cluster.settings


def _note_unshared(log: "Log", sent: list["AnyObject"], settings: "Settings | None") -> None:
    """The log is read for this only if pods ask for cards, and a note is no reason to fail."""
    from tephra_cli.commands.card_notes import asking_for_cards, note_unshared
    from tephra_daemon.service.log.lease import lease_holder

    if settings is None and asking_for_cards(sent):
        lease_holder(log)  # a Redis that is out of reach fails here, and only once
        with suppress(TephraError):
            settings = _present(log)[1]
    if settings:
        note_unshared(sent, settings)


def _present_if_readable(log: "Log") -> list["AnyObject"] | None:
    """A producer may be allowed to write changes and not to read the log, and a note is no reason to fail."""
    from tephra_daemon.service.log.lease import lease_holder

    lease_holder(log)  # a Redis that is out of reach fails here, and only once
    try:
        return _present(log)[0]
    except TephraError as error:
        note(f"could not check that the objects exist: {error}")
        return None


def _send(log: "Log", changes: list["Change"], counts: dict[str, int], text: str, output: str) -> None:

    from tephra_daemon.service.log.lease import lease_holder
    from tephra_events.model.changes import BatchCompleted, BatchStarted

    served = lease_holder(log) is not None
    batch = [BatchStarted(source=SOURCE), *changes, BatchCompleted(source=SOURCE)] if len(changes) > 1 else changes
    log.publish(batch)
    if not served:
        note(f"no daemon leads cluster {log.cluster} yet; the changes wait for one")
    as_json = json.dumps({**counts, "cluster": log.cluster})
    write_lines([as_json if output == "json" else f"{text} (cluster {log.cluster})"])
