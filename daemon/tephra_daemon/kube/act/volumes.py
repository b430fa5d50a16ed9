"""Requesting the volumes of pipelined pods, as kube-scheduler does. Controllers and provisioners do the rest.

Nothing waits here, and nothing is refused: the daemon binds a pod once it sees its claims bound, or releases its node.
"""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from tephra_daemon.kube.act.throttled_log import ThrottledLogger
from tephra_daemon.kube.client.api import Api, ApiError, Json
from tephra_daemon.kube.client.rate_limiter import RequestPriority
from tephra_daemon.kube.client.resources import CLAIM, NODE, VOLUME
from tephra_daemon.kube.watch.informer_cache import InformerCache
from tephra_daemon.kube.watch.mirror import Mirror
from tephra_daemon.kube.watch.reading import CachedObject
from tephra_events.manifests.volumes import SELECTED_NODE
from tephra_events.model.decisions import ClaimBinding
from tephra_events.model.kinds import Kind
from tephra_events.model.objects import PersistentVolume, PersistentVolumeClaim

BOUND_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"
PAUSE_S = 5.0
"""The pause before a request is repeated.

A failed provisioner removes the selected node, and the daemon picks another.
"""
_POLL_S = 1.0


class _Patch(NamedTuple):
    kind: Kind
    key: str
    body: Json
    asked: str
    """The node or the claim that it names."""

    @property
    def id(self) -> tuple[Kind, str, str]:
        return self.kind, self.key, self.asked


class VolumeBinder:
    """The loop that sets a volume's claimRef, or a claim's selected node, for each pipelined pod."""

    def __init__(self, api: Api, cache: InformerCache, mirror: Mirror, check_lease: Callable[[], None]) -> None:
        self._api, self._cache, self._mirror, self._check_lease = api, cache, mirror, check_lease
        self._due = asyncio.Event()
        self._written_s: dict[tuple[Kind, str, str], float] = {}
        self._failures = ThrottledLogger("a volume could not be bound or provisioned")

    def wake(self) -> None:
        self._due.set()

    async def run(self) -> None:
        while True:
            await self._cache.synced.wait()
            self._due.clear()
            wanted = list(self._wanted())
            self._written_s = {key: at_s for key, at_s in self._written_s.items() if time.monotonic() < at_s + PAUSE_S}
            patches = (self._patch_for(binding, node) for binding, node in wanted)
            await asyncio.gather(*(self._write(p) for p in patches if p and p.id not in self._written_s))
            with suppress(TimeoutError):
                async with asyncio.timeout(_POLL_S if wanted else None):
                    await self._due.wait()

    def _wanted(self) -> Iterator[tuple[ClaimBinding, str]]:
        for job in self._mirror.cluster.reserving:
            for placed in filter(None, (task.reservation for task in job.reserved)):
                exists = self._cache.pod(placed.pod, placed.pod_uid) and self._cache.get(NODE, placed.node)
                if placed.volumes and exists:
                    yield from ((binding, placed.node) for binding in placed.volumes)

    def _patch_for(self, binding: ClaimBinding, node: str) -> _Patch | None:
        """The version makes a patch fail if someone else has been quicker."""
        cached = self._cache.get(CLAIM, binding.claim)
        if (
            not (cached and isinstance(claim := cached.object, PersistentVolumeClaim))
            or claim.volume
            or claim.terminating
        ):
            return None
        if binding.volume:
            return _claim_ref_patch(claim, self._cache.get(VOLUME, binding.volume))
        if claim.selected_node:
            return None
        metadata = {"resourceVersion": cached.version, "annotations": {SELECTED_NODE: node}}
        return _Patch(CLAIM, claim.key, {"metadata": metadata}, node)

    async def _write(self, patch: _Patch) -> None:
        self._written_s[patch.id] = time.monotonic()
        try:
            await self._api.patch(patch.kind.path(patch.key), RequestPriority.EFFECT, patch.body, self._check_lease)
        except ApiError as error:
            if error.outdated:
                self._written_s.pop(patch.id, None)
            else:
                self._failures.warn(error)


def _claim_ref_patch(claim: PersistentVolumeClaim, cached: CachedObject | None) -> _Patch | None:
    if not (cached and isinstance(volume := cached.object, PersistentVolume)):
        return None
    if volume.claim_uid or volume.claim not in ("", claim.key):
        return None
    metadata: Json = {"resourceVersion": cached.version}
    if not volume.claim:
        metadata["annotations"] = {BOUND_BY_CONTROLLER: "yes"}
    reference = {"apiVersion": "v1", "kind": claim.kind, "namespace": claim.namespace, "name": claim.name}
    spec = {"claimRef": reference | {"uid": claim.uid}}
    return _Patch(VOLUME, volume.key, {"metadata": metadata, "spec": spec}, claim.key)
