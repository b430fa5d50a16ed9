"""The work of `tephra apply`, `delete` and `configure`: making the changes, and sending or listing them."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from tephra_cli.commands import inputs
from tephra_cli.commands.notes.objects import note_foreign, note_incomplete, note_missing
from tephra_cli.commands.notes.shared_gpus import asking_for_cards, note_unshared
from tephra_cli.output import note, write_lines
from tephra_daemon.cache.settings import Settings
from tephra_daemon.service.log.lease import lease_holder
from tephra_events.encoding.codec import refuse_unreadable
from tephra_events.errors import TephraError
from tephra_events.folding.objects import SCHEDULER_NAMES
from tephra_events.manifests import Manifests
from tephra_events.model.changes import BatchCompleted, BatchStarted, Change, Configure, Delete, Put
from tephra_events.model.objects import AnyObject
from tephra_events.redis_log.streams import Log
from tephra_events.text import counted, printable

if TYPE_CHECKING:
    from tephra_daemon.scheduler.framework.settings import Config

SOURCE = "apply"


class Summary(NamedTuple):
    """The totals of a command's changes: as counts for scripts, and as text for a real run and for a dry run."""

    counts: dict[str, int]
    done: str
    planned: str


def changes_to_apply(manifests: Manifests, config: "Config | None", log: Log | None) -> list[Change]:
    """Without a `log`, the cluster is taken to be empty."""
    present, settings = _present(log) if log and manifests.workloads else ([], None)
    settings = config.settings if config else settings
    schedulers = settings.scheduler_names if settings else None
    changes = inputs.puts(manifests, SOURCE, present, SCHEDULER_NAMES if schedulers is None else schedulers)
    sent = [change.object for change in changes if isinstance(change, Put)]
    note_incomplete(sent)
    note_foreign(sent, schedulers)
    _note_unshared_gpus(log, sent, settings)
    if log and manifests.workloads:
        note_missing(manifests.objects, present)
    if config:
        changes.insert(0, Configure(source=SOURCE, config=config.document))
    refuse_unreadable(changes)
    return changes


def summarize_applied(changes: list[Change]) -> Summary:
    applied, deleted, configured = (sum(isinstance(one, kind) for one in changes) for kind in (Put, Delete, Configure))
    besides = {key: count for key, count in (("deleted", deleted), ("configured", configured)) if count}
    what = f"{counted(applied, 'object')}{' and the configuration' if configured else ''}"
    done, planned = f"applied {what}", f"would apply {what}"
    if deleted:
        unwanted = f"{deleted} that no longer belong to their workloads"
        done, planned = f"{done}, and deleted {unwanted}", f"{planned}, and delete {unwanted}"
    return Summary({"applied": applied} | besides, done, planned)


def changes_to_delete(manifests: Manifests, log: Log | None, ignore_not_found: bool) -> list[Change]:
    present: list[AnyObject] | None = None
    if log and manifests.workloads:
        present = _present(log)[0]
    elif log and manifests.objects and not ignore_not_found:
        present = _present_if_readable(log)
    changes = inputs.deletes(manifests, SOURCE, present or (), quiet=ignore_not_found or present is None)
    refuse_unreadable(changes)
    return changes


def summarize_deleted(changes: list[Change]) -> Summary:
    what = f"the deletion of {counted(len(changes), 'object')}"
    return Summary({"deleted": len(changes)}, f"sent {what}", f"would send {what}")


def send_configuration(log: Log, config: "Config", output: str) -> None:
    _send(log, [Configure(source=SOURCE, config=config.document)])
    _print(output, {"configured": 1}, "sent the configuration", log.cluster)


def _present(log: Log) -> tuple[list[AnyObject], Settings]:
    """The cluster's objects and settings, with the changes that still wait for a session."""
    from tephra_daemon.service.log.recovery import latest_engine  # it loads numpy, which most calls do not need

    engine = latest_engine(log)
    engine.fold_all(list(log.entries("changes", engine.last_change)))
    return [stored.object for stored in engine.store], engine.cluster.settings


def _note_unshared_gpus(log: Log | None, sent: list[AnyObject], settings: Settings | None) -> None:
    """The log is read for this only if pods request shared GPUs, and a note is no reason to fail."""
    if log and settings is None and asking_for_cards(sent):
        lease_holder(log)  # a Redis that is out of reach fails here, and only once
        with suppress(TephraError):
            settings = _present(log)[1]
    if settings:
        note_unshared(sent, settings)


def _present_if_readable(log: Log) -> list[AnyObject] | None:
    """A producer may be allowed to write changes and not to read the log, and a note is no reason to fail."""
    lease_holder(log)  # a Redis that is out of reach fails here, and only once
    try:
        return _present(log)[0]
    except TephraError as error:
        note(f"could not check that the objects exist: {error}")
        return None


def finish(log: Log | None, changes: list[Change], summary: Summary, dry_run: str, output: str, cluster: str) -> None:
    """Send the changes, or in a dry run list them."""
    if log and dry_run == "none":
        _send(log, changes)
        _print(output, summary.counts, summary.done, cluster)
        return
    if log:
        lease_holder(log)  # a Redis that is out of reach fails the dry run, as it would the real one
    listed = list(_listed(changes))
    if output != "json":
        write_lines(printable(f"would {one['action']} {one['kind']} {one['name']}") for one in listed)
    facts = {**summary.counts, "dry_run": dry_run, "objects": listed}
    _print(output, facts, f"{dry_run} dry run: {summary.planned}", cluster)


def _listed(changes: list[Change]) -> Iterator[dict[str, str]]:
    for change in changes:
        if isinstance(change, Put):
            yield {"action": "apply", "kind": change.object.kind, "name": change.object.key}
        elif isinstance(change, Delete):
            yield {"action": "delete", "kind": change.kind, "name": change.key}


def _send(log: Log, changes: list[Change]) -> None:
    served = lease_holder(log) is not None
    batch = [BatchStarted(source=SOURCE), *changes, BatchCompleted(source=SOURCE)] if len(changes) > 1 else changes
    log.publish(batch)
    if not served:
        note(f"no daemon leads cluster {log.cluster} yet; the changes will be scheduled when one does")


def _print(output: str, facts: Mapping[str, object], text: str, cluster: str) -> None:
    write_lines([json.dumps({**facts, "cluster": cluster}) if output == "json" else f"{text} (cluster {cluster})"])
