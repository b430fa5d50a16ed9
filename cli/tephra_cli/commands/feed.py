"""tephra apply, delete and configure"""

import re
from itertools import zip_longest
from pathlib import Path
from typing import Any

import click

from tephra_cli import options
from tephra_cli.commands.sources import open_log
from tephra_cli.options import PATH, on_command_line, option, without_equals

_FILES = "Read this manifest file or folder, or standard input for `-`. You can leave out the -f."
_files_option = option("-f", "--filename", "files", type=PATH, metavar="FILE", multiple=True, help=_FILES)
_recursive_option = option("-R", "--recursive", is_flag=True, help="Also read the subfolders of a folder.")
_DRY_RUNS = ("none", "client", "server")
_dry_run_option = option(
    "--dry-run",
    type=click.Choice(_DRY_RUNS),
    default="none",
    help="List what would be sent, and send nothing. Without a value it means `client`, which checks the files. "
    "`server` also reads the cluster's state.",
)
_APPLY_EXAMPLES = """\b
Examples:
  tephra apply -f nodes.yaml job.yaml
  tephra apply -R -f jobs/ -n research --dry-run
"""
_DELETE_EXAMPLES = """\b
Examples:
  tephra delete -f job.yaml
  tephra delete pod train-worker-0 -n research
"""


class _KubectlCommand(click.Command):
    """A command whose --dry-run needs no value. Click's own optional value would take a FILE that follows."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        pairs = zip_longest(args, args[1:])
        words = [f"{word}=client" if word == "--dry-run" and after not in _DRY_RUNS else word for word, after in pairs]
        return super().parse_args(ctx, words)


@options.parsed_by
def _namespace(given: str | None) -> str | None:
    name = without_equals(given)
    if name and not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", name):
        rule = "use at most 63 lower-case letters, digits and '-', and begin and end with a letter or digit"
        raise ValueError(f"{name[:100]!r} is not a valid namespace name; {rule}")
    return name


def _namespace_option(text: str, scope: str = "") -> options.Decorator:
    return option("-n", "--namespace", scope=scope, metavar="NAMESPACE", help=text, callback=_namespace)


@click.command(cls=_KubectlCommand, epilog=_APPLY_EXAMPLES)
@_files_option
@click.argument("more", metavar="[FILE]...", nargs=-1, type=PATH)
@_namespace_option("Put the objects that have no namespace in this one instead of `default`.", scope="apply")
@_recursive_option
@_dry_run_option
@options.redis
@options.output
def apply(
    files: tuple[Path, ...],
    more: tuple[Path, ...],
    namespace: str | None,
    recursive: bool,
    dry_run: str,
    output: str,
    **connection: Any,
) -> None:
    """Send the objects in manifests to the scheduler.

    A FILE is YAML or JSON, a folder of such files, or `-` for standard input. Either all objects are sent, or none.
    Each object replaces the whole object of the same name. Workloads are expanded into their pods, and a scheduler
    ConfigMap replaces the configuration.
    """
    from tephra_cli.commands import inputs, sending

    if not (files or more):
        raise click.UsageError("give a FILE, or - for standard input")
    with inputs.loading() as progress:
        manifests = inputs.read((*files, *more), progress, namespace=namespace, recursive=recursive)
        config = inputs.config_among(manifests)
        log = None if dry_run == "client" else open_log(**connection)
        changes = sending.changes_to_apply(manifests, config, log)
    sending.finish(log, changes, sending.summarize_applied(changes), dry_run, output, connection["cluster"])


@click.command(cls=_KubectlCommand, epilog=_DELETE_EXAMPLES)
@_files_option
@click.argument("words", metavar="[FILE... | KIND NAME... | KIND/NAME...]", nargs=-1, type=click.Path(readable=False))
@_namespace_option("Use this namespace instead of `default` for each NAME, and for the objects that have no namespace.")
@_recursive_option
@_dry_run_option
@option("--ignore-not-found", is_flag=True, help="Do not check that the objects exist. This is quicker.")
@options.redis
@options.output
def delete(
    files: tuple[Path, ...],
    words: tuple[str, ...],
    namespace: str | None,
    recursive: bool,
    dry_run: str,
    ignore_not_found: bool,
    output: str,
    **connection: Any,
) -> None:
    """Delete objects from the scheduler's state.

    Give a FILE of manifests, or a KIND and a NAME. Either all objects are deleted, or none. Deleting a workload also
    deletes the pods and the PodGroup that `tephra apply` made for it. Nothing is deleted in Kubernetes.
    """
    from tephra_cli.commands import inputs, sending
    from tephra_events.manifests.files import read_names

    if not (files or words):
        raise click.UsageError("give a FILE, or a KIND and a NAME")
    with inputs.loading() as progress:
        if not on_command_line("files") and inputs.are_names(words):
            manifests = read_names(words, namespace)
        else:
            typed = namespace if on_command_line("namespace") else None  # `apply` does not read TEPHRA_NAMESPACE
            paths = *files, *map(Path, words)
            manifests = inputs.read(paths, progress, deleting=True, namespace=typed, recursive=recursive)
        # Only the cluster's state says which pods a workload has.
        log = None if dry_run == "client" and not manifests.workloads else open_log(**connection)
        changes = sending.changes_to_delete(manifests, log, ignore_not_found)
    sending.finish(log, changes, sending.summarize_deleted(changes), dry_run, output, connection["cluster"])


@click.command(epilog="Example: tephra configure scheduler.yaml")
@click.argument("file", type=PATH)
@options.redis
@options.output
def configure(file: Path, output: str, **connection: Any) -> None:
    """Send a new configuration to the scheduler.

    The configuration in FILE takes effect in the next session.
    """
    from tephra_cli.commands.sending import send_configuration
    from tephra_daemon.service.config_file.read import read_config

    config = read_config(file)
    send_configuration(open_log(**connection), config, output)
