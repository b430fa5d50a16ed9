"""tephra get"""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tephra_cli import options
from tephra_cli.commands.sources import newest_change, note_lag, open_seeker
from tephra_cli.options import PATH, option, without_equals
from tephra_cli.output import note
from tephra_events.errors import InputError

if TYPE_CHECKING:
    from tephra_daemon.cache.cluster import Cluster
    from tephra_replay.listing.query import Query
    from tephra_replay.points import HistoryPoint

_FORMS = ("table", "wide", "name", "json", "yaml", "custom-columns=", "jsonpath=")
_EXAMPLES = """\b
Examples:
  tephra get pods -n research -o wide
  tephra get jobs,pods -l 'app in (train,serve)' --sort-by .metadata.creationTimestamp
  tephra get gpus gpu-1 -o wide
  tephra get devices,resourceclaims
  tephra get usage --queue research
  tephra get node/gpu-1 --at -2h -o yaml
"""


def _short_option(*names: str, **settings: Any) -> options.Decorator:
    return option(*names, callback=options.parsed_by(without_equals), **settings)


@options.parsed_by
def _label_keys(given: tuple[str, ...]) -> list[str]:
    return [key for keys in given for key in (without_equals(keys) or "").split(",") if key]


def _complete_kind(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    from tephra_replay.listing.targets import KINDS

    earlier, comma, start = typed.rpartition(",")
    return [f"{earlier}{comma}{kind}" for kind in KINDS if kind.startswith(start)]


def _complete_form(_context: click.Context, _parameter: click.Parameter, start: str) -> list[str]:
    return [form for form in _FORMS if form.startswith(start)]


def _refuse_watch(_context: click.Context, _parameter: click.Parameter, given: bool) -> None:
    if given:
        raise click.UsageError("there is no --watch; `tephra tail` prints decisions as they are made")


def _refuse_archives(_context: click.Context, _parameter: click.Parameter, names: tuple[str, ...]) -> tuple[str, ...]:
    for name in names:
        if name.endswith(".tephra") and os.path.isfile(name):  # noqa: PTH113 (Path.is_file may raise)
            raise click.UsageError(f"{name} is a file, not an object's name; to read it, write --archive {name}")
    return names


@click.command(epilog=_EXAMPLES)
@click.argument("kind", metavar="KIND[,KIND]...", shell_complete=_complete_kind)
@click.argument("names", metavar="[NAME]...", nargs=-1, callback=_refuse_archives)
@_short_option("-n", "--namespace", metavar="NAMESPACE", help="List only the jobs or pods in this namespace.")
@option("-A", "--all-namespaces", is_flag=True, help="List the objects of all namespaces. This is the default.")
@option("--queue", metavar="QUEUE", help="List only the jobs or pods of this queue.")
@_short_option(
    "-l",
    "--selector",
    metavar="SELECTOR",
    default="",
    help="List only the objects that match this label selector, such as `app=web,!spot`.",
)
@option(
    "--field-selector",
    metavar="SELECTOR",
    default="",
    help="List only the objects that match this field selector, such as `spec.nodeName=gpu-1`.",
)
@option(
    "--sort-by",
    metavar="PATH",
    help="Sort by this field of the manifests, such as `.metadata.creationTimestamp`, instead of by name.",
)
@option("--ignore-not-found", is_flag=True, help="Do not fail if a NAME does not exist.")
@option(
    "--archive", type=PATH, metavar="PATH", help="Read this archive, or folder of archive segments, instead of Redis."
)
@options.at
@options.redis
@options.engines
@option("--no-headers", is_flag=True, help="Do not print the column headings.")
@option("--show-labels", is_flag=True, help="Add a column that shows all labels.")
@option(
    "-L",
    "--label-columns",
    metavar="LABEL,...",
    multiple=True,
    callback=_label_keys,
    help="Add a column for each of these labels.",
)
@_short_option(
    "-o",
    "--output",
    metavar="FORM",
    default="table",
    shell_complete=_complete_form,
    help="Print in this form: `table`, `wide`, `name`, `json`, `yaml`, `custom-columns=HEADING:PATH,...` or "
    "`jsonpath=TEMPLATE`.",
)
@click.option(
    "-w",
    "--watch",
    is_flag=True,
    hidden=True,
    expose_value=False,
    callback=_refuse_watch,
    help="Watching is not supported.",
)
def get(archive: Path | None, at: "HistoryPoint", output: str, ignore_not_found: bool, **given: Any) -> None:
    """List nodes, queues, jobs, pods and other objects.

    It shows the objects as they were after the last session. It reads only the log, so no daemon has to be running.
    Give a NAME, or write KIND/NAME, to select an object.

    KIND is `nodes`, `queues`, `jobs`, `pods`, `gpus` (shared GPUs), `devices` (DRA devices), `configmaps`,
    `deviceclasses`, `resourceslices`, `resourceclaims`, `resourceclaimtemplates`, `numatopologies` or `usage` (the past
    usage that the fairshare plugin counts). `all` stands for `jobs,pods`.
    """
    from tephra_cli.render.listing import Layout, printer
    from tephra_replay.listing.ended import ended_job
    from tephra_replay.listing.query import listing

    query = _query(given)
    show = printer(output, query, Layout(not given["no_headers"], given["show_labels"], given["label_columns"]))
    with open_seeker(archive, **{name: given[name] for name in ("redis", "cluster", "data_dir", "engines")}) as seeker:
        newest = newest_change(seeker, at)
        engine = seeker.engine_after(seeker.last(at))
        note_lag(seeker, newest, engine.position)
        now_us = engine.position.time_us if at.given or seeker.now_us is None else seeker.now_us
        if at.given and "usage" in query.targets:  # use grows and decays between sessions
            now_us = max(now_us, seeker.moment(at).time_us)
        # A script that waits for a job to disappear must not be shown the ended job.
        ended = (lambda _: None) if ignore_not_found else partial(ended_job, seeker, engine, now_us)
        found = listing(seeker, engine, query, now_us, ended)
    show(found)
    if ignore_not_found:
        return
    if found.missing:
        raise InputError("; ".join(found.missing))
    if not any(found.items.values()):
        hints = "".join(f"; {hint}" for hint in _why_none(query, engine.cluster))
        note(f"found no {' or '.join(query.targets)}{query.within(*query.targets)}{hints}")


def _why_none(query: "Query", cluster: "Cluster") -> Iterator[str]:
    if "gpus" in query.targets and cluster.settings.sharing is None:
        yield "only GPUs that the deviceshare plugin shares are listed"
        if cluster.claims.catalog.pools:
            yield "`tephra get devices` lists DRA devices"
    if "usage" in query.targets and cluster.settings.fair_share is None:
        yield "only the fairshare plugin tracks past usage, but `tephra accounting` works without that plugin"


def _query(given: dict[str, Any]) -> "Query":
    from tephra_replay.listing.paths import FieldPath
    from tephra_replay.listing.query import Query
    from tephra_replay.listing.selectors import field_selector, label_selector
    from tephra_replay.listing.targets import LABELLED, parse_targets

    targets, labels = parse_targets([given["kind"], *given["names"]]), label_selector(given["selector"])
    for kind in targets:
        if labels and kind not in LABELLED:
            raise click.UsageError(f"--selector: the log records no labels of {kind}")
    return Query(
        targets=targets,
        namespace=None if given["all_namespaces"] else given["namespace"],
        queue=given["queue"],
        labels=labels,
        fields=field_selector(given["field_selector"], targets),
        order=FieldPath.parse(given["sort_by"]) if given["sort_by"] else None,
    )
