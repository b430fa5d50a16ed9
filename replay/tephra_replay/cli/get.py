"""tephra get"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tephra_daemon.cli.options import PATH, option, redis_options
from tephra_replay.cli.source import at_option, opened

if TYPE_CHECKING:
    from tephra_replay.moments import Moment

_OTHER_NAMES = {
    "nodes": ("node", "no"),
    "queues": ("queue", "q"),
    "jobs": ("job", "podgroups", "podgroup", "pg", "vcjob", "vcjobs", "vj"),
    "pods": ("pod", "po"),
}


def _kind(_context: click.Context, _parameter: click.Parameter, given: str | None) -> str:
    for kind, others in _OTHER_NAMES.items():
        if (given or "").lower() in (kind, *others):
            return kind
    raise click.BadParameter(f"{given!r} is not one of {', '.join(_OTHER_NAMES)}")


def _complete_kind(_context: click.Context, _parameter: click.Parameter, start: str) -> list[str]:
    return [kind for kind in _OTHER_NAMES if kind.startswith(start)]


@click.command(epilog="Example: tephra get pods -n research -o wide")
@click.argument("kind", metavar="nodes|queues|jobs|pods", callback=_kind, shell_complete=_complete_kind)
@click.argument("names", metavar="[NAME]...", nargs=-1)
@option("-n", "--namespace", metavar="NAMESPACE", help="Only the jobs or pods of this namespace.")
@option("-A", "--all-namespaces", is_flag=True, help="Those of every namespace, which is the default.")
@option("--queue", metavar="QUEUE", help="Only the jobs or pods of this queue.")
@option("--archive", type=PATH, metavar="PATH", help="Read an archive or a folder of segments, and not Redis.")
@at_option
@redis_options
@option("--no-headers", is_flag=True, help="Leave out the table's first line.")
@option(
    "-o",
    "--output",
    type=click.Choice(["table", "wide", "name", "json"]),
    default="table",
    help="Print for people, with more columns, only names, or for scripts.",
)
def get(
    kind: str,
    names: tuple[str, ...],
    namespace: str | None,
    all_namespaces: bool,
    queue: str | None,
    archive: Path | None,
    at: "Moment",
    no_headers: bool,
    output: str,
    **where: Any,
) -> None:
    """List nodes, queues, jobs or pods, as they stood after the last session. It needs no daemon."""
    from tephra_daemon.cli.output import note, print_table, write_lines
    from tephra_events.errors import InputError
    from tephra_events.segments import LiveHistory
    from tephra_events.text import printable
    from tephra_replay.listing import listing, table
    from tephra_replay.text import show_json

    with opened(archive, **where) as tape:
        engine = tape.engine_after(tape.last(at))
        now_us = engine.position.time_us
        if isinstance(tape.history, LiveHistory) and not at.given:
            now_us = tape.history.log.now_us()
            if tape.history.log.read("changes", engine.last_change):
                tape.notes.append("newer changes are not in a session yet; `tephra status` shows the lag")
    if queue and queue not in engine.cluster.queues:
        raise InputError(f"no queue is named {queue}")
    namespace = None if all_namespaces or kind in ("nodes", "queues") else namespace
    items = [
        item
        for item in listing(engine, kind, now_us)
        if (not namespace or item.key.startswith(f"{namespace}/"))
        and (not queue or kind == "nodes" or item.queue == queue)
        and (not names or _names_of(item.key).intersection(names))
    ]
    if output == "json":
        show_json(item.view for item in items)
    elif output == "name":
        write_lines(printable(item.key) for item in items)
    elif items:
        print_table(table(items, wide=output == "wide", namespaces=not namespace)[no_headers:])
    within = f" in namespace {namespace}" if namespace else ""
    if missing := sorted(set(names).difference(*(_names_of(item.key) for item in items))):
        raise InputError(f"no {kind[:-1]} is named {' or '.join(missing)}{within}")
    if not items:
        note(f"found no {kind}{within}")


def _names_of(key: str) -> set[str]:
    return {key, key.rpartition("/")[2]}
