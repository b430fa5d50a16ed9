"""The cluster as Tephra would see it: listed once by the bridge's own code, and applied to an engine in memory."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from http import HTTPStatus
from typing import Any, NamedTuple

from structlog.testing import capture_logs

from tephra_daemon.doctor.findings import KUBERNETES, Finding, Level
from tephra_daemon.engine import Engine
from tephra_daemon.kube.client.api import Api, ApiError
from tephra_daemon.kube.client.resources import ALL_WATCHED, OPTIONAL_TO_OBSERVE, display_name, may_be_absent
from tephra_daemon.kube.watch.informer_cache import SOURCE, InformerCache
from tephra_daemon.kube.watch.watcher import Watcher
from tephra_daemon.offline import OfflineRun
from tephra_daemon.scheduler.framework.settings import Config
from tephra_events.model.changes import Configure, Put
from tephra_events.model.kinds import Kind


class Snapshot(NamedTuple):
    """An engine that has the cluster's objects and has run no session, and what could not be read."""

    engine: Engine
    absent: set[Kind]
    """The kinds that the API server does not serve."""
    unlisted: dict[Kind, ApiError]
    findings: list[Finding]


async def take_snapshot(api: Api, config: Config, applied: Sequence[Put]) -> Snapshot:
    """`applied` is what the log has from other sources than the cluster."""
    cache, offline = InformerCache(lambda _change: None), OfflineRun()
    cache.serve(config.settings.scheduler_names)
    with capture_logs() as logged:  # the bridge's code logs each object that it cannot read
        errors = await asyncio.gather(*(_list(kind, api, cache) for kind in ALL_WATCHED))
    unlisted = {kind: error for kind, error in zip(ALL_WATCHED, errors, strict=True) if error}
    changes = Configure(source=SOURCE, config=config.document), *applied, *cache.sync()
    skipped = offline.fold(changes, time.time_ns() // 1000)
    findings = [*_on_unlisted(unlisted), *_on_unreadable(logged)]
    advice = "Make the object smaller, or report this as a bug"
    findings += [KUBERNETES.found(Level.ERROR, f"an object cannot be logged: {one.message}", advice) for one in skipped]
    return Snapshot(offline.engine, cache.absent, unlisted, findings)


async def _list(kind: Kind, api: Api, cache: InformerCache) -> ApiError | None:
    try:
        await Watcher(kind, api, cache).list_once()
    except ApiError as error:
        if not (may_be_absent(kind) and error.status == HTTPStatus.NOT_FOUND):
            cache.watch_forbidden(kind)  # or its pods would be taken to wait for it
            return error
        cache.replace(kind, None)
    return None


def _on_unlisted(unlisted: Mapping[Kind, ApiError]) -> Iterator[Finding]:
    kinds: defaultdict[tuple[Level, str, str], list[str]] = defaultdict(list)
    for kind, error in unlisted.items():
        if error.status == HTTPStatus.FORBIDDEN:
            level = Level.WARNING if kind in OPTIONAL_TO_OBSERVE else Level.UNREACHABLE
            cause, advice = "permission denied", "Use credentials that may list them in all namespaces"
        else:
            level, cause, advice = Level.UNREACHABLE, str(error), "Check the API server's health, and try again"
        kinds[level, f"some kinds cannot be listed, so their objects are not checked: {cause}", advice].append(
            display_name(kind)
        )
    return (KUBERNETES.found(*finding, names) for finding, names in kinds.items())


def _on_unreadable(logged: Sequence[Mapping[str, Any]]) -> Iterator[Finding]:
    names: defaultdict[str, list[str]] = defaultdict(list)
    for entry in logged:
        if "name" in entry:
            names[f"{entry['event']}: {entry['cause']}"].append(f"{entry['kind']} {entry['name']}")
    advice = "Fix that field. If Kubernetes or Volcano defines the value, upgrade Tephra"
    return (KUBERNETES.found(Level.WARNING, message, advice, objects) for message, objects in names.items())
