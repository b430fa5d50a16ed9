"""The annotation with which a scheduler locks a node, under `deviceshare.NodeLockEnable`. The plugin removes it."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from http import HTTPStatus

from tephra_daemon.kube.act.pod_client import AlreadyDoneError, RefusedError
from tephra_daemon.kube.act.throttled_log import ThrottledLogger
from tephra_daemon.kube.client.api import Api, ApiError, Json
from tephra_daemon.kube.client.rate_limiter import RequestPriority
from tephra_daemon.kube.client.resources import NODE, NODE_LOCK_RBAC
from tephra_daemon.kube.watch.informer_cache import InformerCache
from tephra_daemon.kube.watch.reading import LOCKS, OWN_LOCK
from tephra_events.model.devices import DeviceKind
from tephra_events.model.times import MINUTE_US, SECOND_US, format_time, parse_time

EXPIRY_US = 5 * MINUTE_US
_POLL_S, _POLLS_FOR_RELEASE, _MOST_POLLS = 0.05, 20, 60
"""The plugin removes the lock just after it has marked its pod as served, and would remove a new one in its place."""


class NodeLocks:
    """The requests that lock and unlock nodes. Each carries the node's version, so two schedulers cannot both win."""

    def __init__(self, api: Api, cache: InformerCache, check_lease: Callable[[], None]) -> None:
        self._api, self._cache, self._check_lease = api, cache, check_lease
        self._forbidden = ThrottledLogger(f"binding without the node lock; grant what is in {NODE_LOCK_RBAC}")

    @asynccontextmanager
    async def locked(self, node: str, kind: DeviceKind) -> AsyncIterator[None]:
        """Lock a node for a bind. The lock stays unless the bind fails. Raises RefusedError."""
        version = await self._lock(node, LOCKS[kind])
        try:
            yield
        except (RefusedError, AlreadyDoneError):
            if version:
                with suppress(ApiError):  # the next bind takes it over
                    await self._patch(node, version, {LOCKS[kind]: None, OWN_LOCK: None})
            raise

    async def _lock(self, node: str, name: str) -> str | None:
        """The node's new version, or None without the right to lock it."""
        cause = ""
        for poll in range(_MOST_POLLS):
            if not (cached := self._cache.get(NODE, node)):
                raise RefusedError(f"stale: the node {node} has gone")
            locked_at, now_us = cached.shown.get(name), int(time.time()) * SECOND_US
            is_free = not locked_at or _has_expired(locked_at, now_us)
            if is_free or poll >= _POLLS_FOR_RELEASE:
                if not is_free and locked_at != cached.shown.get(OWN_LOCK):
                    raise RefusedError(
                        f"another scheduler has held the lock {name} of the node {node} since {locked_at}"
                    )
                try:
                    return await self._patch(node, cached.version, dict.fromkeys((name, OWN_LOCK), format_time(now_us)))
                except ApiError as error:
                    if error.status == HTTPStatus.FORBIDDEN:
                        self._forbidden.warn(error)
                        return None
                    cause = str(error)
                    if not (error.outdated or error.inconclusive):
                        break
            await asyncio.sleep(_POLL_S)
        raise RefusedError(f"the node {node} could not be locked: {cause}")

    async def _patch(self, node: str, version: str, annotations: Json) -> str:
        body = {"metadata": {"resourceVersion": version, "annotations": annotations}}
        patched = await self._api.patch(NODE.path(node), RequestPriority.EFFECT, body, self._check_lease)
        return str(patched["metadata"]["resourceVersion"])


def _has_expired(lock: str, now_us: int) -> bool:
    """A lock that cannot be read counts as expired, or it would never expire."""
    try:
        return parse_time(lock) + EXPIRY_US < now_us
    except ValueError:
        return True
