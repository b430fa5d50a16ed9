"""Manifest files to changes, for the commands that take them."""

import gc
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from tephra_cli.commands.notes.lists import short_list
from tephra_cli.commands.notes.objects import note_likely_mistakes
from tephra_cli.commands.notes.shared_gpus import note_faults
from tephra_cli.output import note
from tephra_cli.progress import Progress
from tephra_events.manifests import Manifests, read_manifests
from tephra_events.manifests.documents import ONLY_RECURSIVELY, SUFFIXES, folders_in, place_of
from tephra_events.manifests.names import starts_with_kind
from tephra_events.manifests.reconciling import Key, not_found, to_apply, to_delete
from tephra_events.model.changes import Change, Delete, Put
from tephra_events.model.objects import AnyObject
from tephra_events.text import counted, printable

if TYPE_CHECKING:
    from tephra_daemon.scheduler.framework.settings import Config


@contextmanager
def loading() -> Iterator[Progress]:
    """Loading makes millions of objects and no cycles, so the collector is kept from scanning them, now and later."""
    progress = Progress()
    gc.disable()
    try:
        yield progress
    finally:
        progress.clear()
        gc.freeze()
        gc.enable()


def read(
    paths: Sequence[Path],
    progress: Progress,
    *,
    deleting: bool = False,
    namespace: str | None = None,
    recursive: bool = False,
) -> Manifests:
    def report(step: str, part: float) -> None:
        progress.show(lambda: f"{printable(step)}: {part:.0%}")

    manifests = read_manifests(
        paths, configs=True, to_delete=deleting, namespace=namespace, recursive=recursive, progress=report
    )
    progress.clear()
    for text in manifests.notes:
        note(text)
    if manifests.skipped:
        kinds = ", ".join(f"{count} {kind}" for kind, count in sorted(manifests.skipped.items()))
        note(f"skipped objects of kinds that scheduling does not read: {kinds}")
    for file in manifests.empty:
        note(f"{place_of(file)} is empty")
    if not recursive and (folders := [str(one) for path in paths for one in folders_in(path) if one not in paths]):
        note(f"did not read {short_list(folders)}: {ONLY_RECURSIVELY}")
    if not deleting:
        note_likely_mistakes(manifests.objects)
        note_faults(manifests.objects)
    elif manifests.configs:
        note(f"a configuration is never deleted, so {manifests.configs[-1].place} was skipped")
    return manifests


def are_names(words: Sequence[str]) -> bool:
    """Whether they are `KIND NAME...` or `KIND/NAME...`, though a folder may be called `jobs` too."""
    if not words or not starts_with_kind(words[0]):
        return False
    return not all(os.path.lexists(word) or word.lower().endswith(SUFFIXES) for word in words)


def config_among(manifests: Manifests) -> "Config | None":
    """The scheduler configuration among the manifests. Of several, the last."""
    if not manifests.configs:
        return None
    from tephra_daemon.service.config_file.read import parse_given

    *others, last = manifests.configs
    config = parse_given(last)
    note(f"the configuration is {last.place}" + (f", the last of {len(others) + 1}" if others else ""))
    return config


def puts(manifests: Manifests, source: str, present: Iterable[AnyObject], schedulers: Collection[str]) -> list[Change]:
    """The changes that apply the objects. `present`, the cluster's objects, is read only if there are workloads."""
    plan = to_apply(manifests, present, schedulers)
    if plan.unexpanded:
        note(f"did not expand {counted(plan.unexpanded, 'workload')} whose pods or ReplicaSets are there already")
    return [*_deletes(plan.deletes, source), *(Put(source=source, object=found) for found in plan.puts)]


def deletes(manifests: Manifests, source: str, present: Iterable[AnyObject], *, quiet: bool = False) -> list[Change]:
    """The changes that delete the objects. A missing one gets a note, and is still deleted: it may be on its way."""
    present = list(present) if manifests.workloads or manifests.objects else []
    if not quiet:
        objects, workloads = not_found(manifests, present)
        if objects:
            names = [f"{found.kind} {found.key}{f' with uid {found.uid}' if found.uid else ''}" for found in objects]
            note(f"did not find {short_list(names)}")
        if workloads:
            note(f"found no pods of {short_list([f'{w.kind} {w.namespace}/{w.name}' for w in workloads])}")
    return _deletes(to_delete(manifests, present), source)


def _deletes(keys: Iterable[Key], source: str) -> list[Change]:
    return [Delete(source=source, kind=kind, key=key, uid=uid) for kind, key, uid in keys]
