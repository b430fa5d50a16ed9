"""Finding and fixing drift: objects on which the API server, the watches and the log disagree."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from http import HTTPStatus

import structlog
from msgspec.structs import replace

from tephra_daemon.kube import metrics
from tephra_daemon.kube.act.executor import Executor
from tephra_daemon.kube.client.api import ApiError
from tephra_daemon.kube.client.rate_limiter import RequestPriority
from tephra_daemon.kube.client.resources import LOGGED, display_name, kind_in_cache
from tephra_daemon.kube.watch.informer_cache import SOURCE, InformerCache
from tephra_daemon.kube.watch.mirror import Mirror
from tephra_daemon.kube.watch.outbox import Outbox
from tephra_daemon.kube.watch.reading import CachedObject, Reading, reads_the_same
from tephra_daemon.kube.watch.watcher import Watcher
from tephra_events.model.changes import Delete
from tephra_events.model.devices import cards_among
from tephra_events.model.kinds import Kind
from tephra_events.model.objects import AnyObject, Numatopology, Pod

SETTLE_S = 5.0
"""A difference may be an update that is still on its way. It is drift only if nothing is heard of it for this long."""
_MAX_LOGGED = 5

logger = structlog.get_logger()


class Reconciler:
    """The periodic comparison of fresh lists with the watches, and of the watches with the log."""

    def __init__(
        self,
        watchers: Callable[[], Sequence[Watcher]],
        cache: InformerCache,
        mirror: Mirror,
        outbox: Outbox,
        executor: Executor | None,
    ) -> None:
        self._watchers, self._cache, self._mirror, self._outbox = watchers, cache, mirror, outbox
        self._executor = executor

    async def run(self, every_s: float) -> None:
        while True:
            await asyncio.sleep(every_s)
            await self._cache.synced.wait()
            await self.reconcile(min(SETTLE_S, every_s))

    async def reconcile(self, settle_s: float) -> None:
        updated: set[tuple[Kind, str]] = set()
        with self._cache.with_listener(lambda kind, key: updated.add((kind, key))):
            undone = self._executor.left_undone() if self._executor else []
            await self._outbox.flush()
            sent = self._outbox.last_id
            lists = {watcher: await _fetch(watcher) for watcher in self._watchers()}
            await asyncio.sleep(settle_s)
        if not self._cache.synced.is_set():
            return
        for watcher, listed in lists.items():
            if listed is not None and self._drift(watcher.kind, listed, updated, "watch"):
                watcher.relist()
        if self._mirror.has_applied(sent):
            self._fix_log(updated)
            if self._executor:
                self._executor.refuse_if_still_undone(undone)
        logger.debug("reconciled")

    def _fix_log(self, updated: set[tuple[Kind, str]]) -> None:
        """Fix the log's objects.

        Those of other sources are left alone, unless Kubernetes has an object of that name.
        """
        logged: dict[Kind, dict[str, AnyObject]] = {kind: {} for kind in LOGGED}
        for stored in self._mirror.engine.store:
            kind, key = kind_in_cache(stored.object.kind, stored.object.key), stored.object.key
            if kind in logged and (stored.source == SOURCE or self._cache.get(kind, key)):
                logged[kind][key] = _as_reported(stored.object, self._cache.get(kind, key))
        for kind, objects in logged.items():
            for key in self._drift(kind, objects, updated, "log"):
                # A Put alone would not take a pod off a node.
                self._outbox.send_all(_delete_if_unbound(objects.get(key), self._cache.get(kind, key)))
                self._cache.resend(kind, key)

    def _drift(self, kind: Kind, other: Mapping[str, Reading], updated: set[tuple[Kind, str]], where: str) -> list[str]:
        watched = {key: cached.object for key, cached in self._cache.objects[kind].items()}
        keys = sorted(
            key
            for key in watched.keys() | other.keys()
            if (kind, key) not in updated and not reads_the_same(watched.get(key), other.get(key))
        )
        if keys:
            metrics.DRIFT.labels(where).inc(len(keys))
            logger.warning(
                f"fixing drift in the {where}", kind=display_name(kind), count=len(keys), first=keys[:_MAX_LOGGED]
            )
        return keys


def _as_reported(logged: AnyObject, cached: CachedObject | None) -> AnyObject:
    """A logged object without what the engine adds or keeps, such as GPUs whose annotation is lost.

    No Put fixes those.
    """
    if isinstance(logged, Numatopology):
        return replace(logged, revision=0)
    if isinstance(logged, Pod) and logged.devices and cached and isinstance(cached.object, Pod):
        return replace(logged, devices=cards_among(logged.devices) if cached.object.devices else ())
    return logged


def _delete_if_unbound(logged: AnyObject | None, cached: CachedObject | None) -> list[Delete]:
    if isinstance(logged, Pod) and logged.node and cached and isinstance(cached.object, Pod) and not cached.object.node:
        return [Delete(source=SOURCE, kind=logged.kind, key=logged.key)]
    return []


async def _fetch(watcher: Watcher) -> dict[str, Reading] | None:
    if watcher.is_forbidden:  # it has warned already, and could fix nothing
        return None
    try:
        listed, _ = await watcher.fetch(RequestPriority.BACKGROUND)
    except ApiError as error:
        if error.status != HTTPStatus.NOT_FOUND:
            logger.warning("a kind could not be reconciled", kind=display_name(watcher.kind), cause=str(error))
        return None
    return {key: cached.object for key, cached in listed.items()}
