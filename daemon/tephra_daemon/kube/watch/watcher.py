"""List one kind, and watch it for ever."""

import asyncio
import time
from contextlib import suppress
from http import HTTPStatus

import structlog

from tephra_daemon.kube.client.api import Api, ApiError
from tephra_daemon.kube.client.rate_limiter import RequestPriority
from tephra_daemon.kube.client.resources import DEVICE_CONFIG_RBAC, OPTIONAL_TO_OBSERVE, display_name, may_be_absent
from tephra_daemon.kube.watch.informer_cache import InformerCache
from tephra_daemon.kube.watch.reading import CachedObject, key_of
from tephra_events.model.kinds import Kind
from tephra_events.redis_log.retry import ExponentialBackoff

FIRST_RETRY_S, LONGEST_RETRY_S = 0.2, 3.0
CRD_POLL_S = 5.0
_CATCH_UP_S = 0.3
"""A resumed watch first brings what was missed, or a 410."""
_FORBIDDEN = "carrying on without the right to list and watch {}; grant what is in examples/kubernetes/trial/rbac.yaml"
_NO_DEVICE_CONFIG = (
    "carrying on without the device ConfigMap, so renamed vGPU resources are not known and MIG nodes count as "
    f"hami-core; grant what is in {DEVICE_CONFIG_RBAC}"
)
_DENIALS = (HTTPStatus.FORBIDDEN, HTTPStatus.BAD_REQUEST, HTTPStatus.NOT_FOUND)
"""The last two are for a name that no object can have. A mistake in the configuration must not stop all sessions."""

logger = structlog.get_logger()


class Watcher:
    """The list-and-watch loop for one kind, or `only` for the object with that key, like client-go's Reflector."""

    def __init__(self, kind: Kind, api: Api, cache: InformerCache, only: str = "") -> None:
        self.kind, self._api, self._cache, self._only = kind, api, cache, only
        self._name = display_name(kind)
        self._served = kind
        """The kind under the API version that was last listed."""
        self._version = ""
        """Where to resume. Empty if a list is needed."""
        self._last_error = ""
        self._watching: asyncio.Timeout | None = None

    @property
    def is_forbidden(self) -> bool:
        """Whether the bridge is carrying on without the right to read this kind."""
        return self._last_error == "forbidden"

    async def run(self) -> None:
        backoff = ExponentialBackoff(FIRST_RETRY_S, LONGEST_RETRY_S, reset_after_s=LONGEST_RETRY_S)
        while True:
            began_s = time.monotonic()
            try:
                if not self._version:
                    await self.list_once()
                await self._watch()
            except ApiError as error:
                await self._recover_from(error)
            if (lasted_s := time.monotonic() - began_s) <= LONGEST_RETRY_S:
                await asyncio.sleep(backoff.delay_s)
            backoff.step(lasted_s)

    async def fetch(self, priority: RequestPriority) -> tuple[dict[str, CachedObject], str]:
        """Every object, and the list's version. Raises ApiError."""
        listed, version = {}, ""
        async for page in self._api.pages(self._served, priority, self._only):
            version = page.version
            for manifest in page.items:
                if cached := self._cache.read(self.kind, manifest):
                    listed[key_of(manifest)] = cached
        return listed, version

    def relist(self) -> None:
        """Give up a watch that has missed something."""
        if self._watching and not self._watching.expired():
            self._watching.reschedule(0)

    async def list_once(self) -> None:
        """Put every object into the cache. Raises ApiError."""
        listed, self._version = await self._fetch_newest()
        self._cache.replace(self.kind, listed)
        self._mark_restored()

    async def _fetch_newest(self) -> tuple[dict[str, CachedObject], str]:
        """As `fetch`, under the newest API version that the server has."""
        *newer, oldest = self.kind.versions
        for self._served in newer:
            try:
                return await self.fetch(RequestPriority.WATCH)
            except ApiError as error:
                if error.status != HTTPStatus.NOT_FOUND:
                    raise
        self._served = oldest
        return await self.fetch(RequestPriority.WATCH)

    async def _watch(self) -> None:
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(None) as self._watching:
                    return await self._follow()
            self._version = ""
        finally:
            self._watching = None

    async def _follow(self) -> None:
        async with self._api.watch(self._served, self._version, self._only) as events:
            caught_up = asyncio.get_running_loop().call_later(_CATCH_UP_S, self._mark_restored)
            try:
                async for event_type, manifest in events:
                    if event_type == "DELETED":
                        self._cache.delete(self.kind, manifest)
                    elif event_type != "BOOKMARK":
                        self._cache.put(self.kind, manifest)
                    self._version = manifest["metadata"]["resourceVersion"]
            finally:
                caught_up.cancel()

    async def _recover_from(self, error: ApiError) -> None:
        if self._version and self.kind.old_versions and error.status == HTTPStatus.NOT_FOUND:
            self._version = ""  # an upgraded server may have the objects under another version
            return
        if may_be_absent(self.kind) and error.status == HTTPStatus.NOT_FOUND:
            self._mark_absent()
        elif self.kind in OPTIONAL_TO_OBSERVE and error.status == HTTPStatus.FORBIDDEN:
            self._mark_forbidden()
        elif self._only and error.status in _DENIALS:
            self._mark_denied(error)
        else:
            self._mark_lost(error)
            return
        self._cache.watch_restored(self.kind)
        await asyncio.sleep(CRD_POLL_S)

    def _mark_absent(self) -> None:
        if self._last_error != "absent":
            why = "whose CRD is not installed" if self.kind.custom else "that this API server does not serve"
            logger.info(f"carrying on without a kind {why}", kind=self._name)
        self._version, self._last_error = "", "absent"
        self._cache.replace(self.kind, None)

    def _mark_forbidden(self) -> None:
        """The objects that were read before stay, as the best that is known."""
        if not self.is_forbidden:
            logger.warning(_FORBIDDEN.format(OPTIONAL_TO_OBSERVE[self.kind]), kind=self._name)
        self._last_error = "forbidden"
        self._cache.watch_forbidden(self.kind)

    def _mark_denied(self, error: ApiError) -> None:
        if not self.is_forbidden:
            logger.warning(_NO_DEVICE_CONFIG, name=self._only, cause=str(error))
        self._last_error = "forbidden"

    def _mark_lost(self, error: ApiError) -> None:
        self._cache.watch_lost(self.kind)
        # 504 is the answer to a version from the future, as after etcd was restored.
        if error.status in (HTTPStatus.GONE, HTTPStatus.GATEWAY_TIMEOUT):
            logger.info("listing again: the watch cannot be resumed", kind=self._name, cause=str(error))
            self._version = ""
        elif self._last_error != str(error):
            logger.warning("watch lost; no session runs until it is back", kind=self._name, cause=str(error))
            self._last_error = str(error)

    def _mark_restored(self) -> None:
        if self._last_error:
            logger.info("watching", kind=self._name)
        self._last_error = ""
        self._cache.watch_allowed(self.kind)
        self._cache.watch_restored(self.kind)
