"""Reading a claim and writing to it, again after a conflict. No error text of the API server gets out of here."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, nullcontext
from http import HTTPStatus
from http.client import responses
from typing import NamedTuple
from weakref import WeakValueDictionary

from tephra_daemon.kube import metrics
from tephra_daemon.kube.act.dra.protobuf import with_fields
from tephra_daemon.kube.act.pod_client import RefusedError
from tephra_daemon.kube.client.api import JSON_PATCH, Api, ApiError, Json
from tephra_daemon.kube.client.rate_limiter import MAX_IN_FLIGHT, RequestPriority
from tephra_daemon.kube.client.resources import DEVICE_CLASS, RESOURCE_CLAIM
from tephra_daemon.kube.watch.informer_cache import InformerCache
from tephra_events.model.objects import ResourceClaim

ATTEMPTS = 6
_RETRY_S = 0.05
_RIGHTS = "; grant the bridge what is in examples/kubernetes/act/rbac.yaml"


class ClaimGoneError(RefusedError):
    """There is no claim with this UID any more."""


class Write(NamedTuple):
    """One update of a claim's metadata or status."""

    type: str
    """The label in the metric of claim writes."""
    part: str
    fields: Json
    guard: Callable[[str], AbstractContextManager[object]] = nullcontext
    """It is entered around the request, with the version that is written over."""

    def path(self, key: str) -> str:
        return RESOURCE_CLAIM.path(key, "status" if self.part == "status" else "")


Plan = Callable[[Json], Awaitable[list[Write]]]
"""The writes that a claim with this manifest needs. It may raise RefusedError or ApiError."""


class ClaimClient:
    """The client for ResourceClaims.

    It updates a claim serially, so that the pods which share it cause no conflicts.
    """

    def __init__(self, api: Api, cache: InformerCache, check_lease: Callable[[], None]) -> None:
        self._api, self._cache, self._check_lease = api, cache, check_lease
        self._locks = WeakValueDictionary[str, asyncio.Lock]()
        self._slots = asyncio.Semaphore(MAX_IN_FLIGHT[RequestPriority.EFFECT])
        """Without this limit, the first of thousands of claims would wait at each step for all the others."""
        self._classes: dict[str, Json] = {}

    def is_busy(self, key: str) -> bool:
        return (lock := self._locks.get(key)) is not None and lock.locked()

    async def update(self, claim: ResourceClaim, plan: Plan) -> None:
        """Raises RefusedError. After a conflict or no answer, only a fresh read can say what is left to do."""
        async with self._locks.setdefault(claim.key, asyncio.Lock()), self._slots:
            for attempt in range(1, ATTEMPTS + 1):
                await self._cache.synced.wait()
                try:
                    return await self._update_once(claim, plan)
                except ApiError as error:
                    status, may_pass = error.status, error.inconclusive or error.outdated
                if not may_pass or attempt == ATTEMPTS:
                    raise RefusedError(f"the ResourceClaim {claim.key} could not be written: {_describe(status)}")
                await asyncio.sleep(_RETRY_S * attempt)

    async def device_class(self, name: str) -> Json:
        """The manifest, which has the configuration that the cache lacks. Raises ApiError."""
        cached, known = self._cache.get(DEVICE_CLASS, name), self._classes.get(name)
        if not (cached and known and known["metadata"]["resourceVersion"] == cached.version):
            known = self._classes[name] = await self._api.get(DEVICE_CLASS.path(name), RequestPriority.EFFECT)
        return known

    async def _update_once(self, claim: ResourceClaim, plan: Plan) -> None:
        manifest = await self._read(claim)
        version = manifest["metadata"]["resourceVersion"]
        for write in await plan(manifest):
            send = self._put if _must_keep_config(manifest, write) else self._patch
            with write.guard(version):
                version = (await send(claim.key, version, write))["metadata"]["resourceVersion"]
            metrics.CLAIM_WRITES.labels(write.type).inc()

    async def _read(self, claim: ResourceClaim) -> Json:
        try:
            manifest = await self._api.get(RESOURCE_CLAIM.path(claim.key), RequestPriority.EFFECT)
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                raise ClaimGoneError(f"stale: the ResourceClaim {claim.key} has gone") from None
            raise
        if manifest["metadata"]["uid"] != claim.uid:
            raise ClaimGoneError(f"stale: the ResourceClaim {claim.key} has been replaced")
        return manifest

    async def _patch(self, key: str, version: str, write: Write) -> Json:
        """A JSON patch, since a merge patch would drop the nulls in a driver's configuration."""
        values = {"/metadata/resourceVersion": version} | {f"/{write.part}/{k}": v for k, v in write.fields.items()}
        body = [{"op": "add", "path": path, "value": value} for path, value in values.items()]
        return await self._api.patch(write.path(key), RequestPriority.EFFECT, body, self._check_lease, JSON_PATCH)

    async def _put(self, key: str, version: str, write: Write) -> Json:
        encoded = await self._api.get_protobuf(RESOURCE_CLAIM.path(key), RequestPriority.EFFECT)
        body = with_fields(with_fields(encoded, "metadata", {"resourceVersion": version}), write.part, write.fields)
        return await self._api.put_protobuf(write.path(key), RequestPriority.EFFECT, body, self._check_lease)


def _must_keep_config(manifest: Json, write: Write) -> bool:
    """Whether the API server will compare opaque configuration with what it had, which a patch may not pass."""
    holder = manifest["spec"] if write.part == "metadata" else manifest["status"].get("allocation") or {}
    return "allocation" not in write.fields and bool((holder.get("devices") or {}).get("config"))


def _describe(status: int) -> str:
    """An HTTP status in words.

    The API server's own message is not used, since it may repeat a driver's configuration.
    """
    if not status:
        return "the API server did not answer"
    answer = f"the API server answered {status} {responses.get(status, '')}".rstrip()
    return answer + (_RIGHTS if status == HTTPStatus.FORBIDDEN else "")
