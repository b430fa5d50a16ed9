"""Manifest files to changes, for the commands that take them."""

from collections.abc import Iterable
from pathlib import Path

from tephra_daemon.cli.output import note
from tephra_events.changes import Change, Delete, Put
from tephra_events.manifests import read_manifests
from tephra_events.objects import AnyObject


def puts_from(paths: Iterable[Path], source: str) -> list[Change]:
    return [Put(source=source, object=found) for found in _read(paths)]


def deletes_from(paths: Iterable[Path], source: str) -> list[Change]:
    return [Delete(source=source, kind=found.kind, key=found.key, uid=found.uid) for found in _read(paths)]


def _read(paths: Iterable[Path]) -> list[AnyObject]:
    manifests = read_manifests(paths)
    if manifests.skipped:
        kinds = ", ".join(f"{count} {kind}" for kind, count in sorted(manifests.skipped.items()))
        note(f"skipped objects of kinds that scheduling does not read: {kinds}")
    for file in manifests.empty:
        note(f"{file} is empty")
    return manifests.objects
