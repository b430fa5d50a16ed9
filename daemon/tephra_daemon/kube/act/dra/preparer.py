"""Allocating and reserving the claims of a gang, before any of its pods is bound."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable
from functools import partial

from tephra_daemon.kube.act.dra.allocation import has_devices, to_allocation
from tephra_daemon.kube.act.dra.claim_client import ClaimClient, Write
from tephra_daemon.kube.act.dra.demands import Demand, Offer, demands_of
from tephra_daemon.kube.act.dra.ledger import DeviceLedger
from tephra_daemon.kube.act.pod_client import AlreadyDoneError, PodClient, RefusedError
from tephra_daemon.kube.client.api import Json
from tephra_daemon.kube.client.resources import DEVICE_CLASS, RESOURCE_CLAIM, RESOURCE_SLICE
from tephra_daemon.kube.watch.informer_cache import InformerCache
from tephra_daemon.kube.watch.mirror import DecisionId, Mirror
from tephra_daemon.kube.watch.reading import CLAIM_FINALIZER
from tephra_events.model.decisions import Bind
from tephra_events.model.dra import MOST_CONSUMERS

FENCE = "tephra/fence"
"""An annotation that is written only to give a claim a new resourceVersion."""

Failures = dict[DecisionId, str]


class ClaimPreparer:
    """The writes before the bind. What a failure leaves behind is for the cleaner."""

    def __init__(
        self, claims: ClaimClient, pods: PodClient, ledger: DeviceLedger, cache: InformerCache, mirror: Mirror
    ) -> None:
        self._claims, self._pods, self._ledger, self._cache, self._mirror = claims, pods, ledger, cache, mirror

    def demands(self, binds: Iterable[Bind], *, inherited: bool) -> tuple[list[Demand], Failures]:
        """What the Binds need of their claims, and the Binds that are known to fail. Call it as they are applied."""
        demands: list[Demand] = []
        failures: Failures = {}
        for bind in binds:
            try:
                demands += demands_of(bind, self._cache, self._mirror, self._ledger.pools, inherited=inherited)
            except RefusedError as error:
                failures[bind.id] = str(error)
        return demands, failures

    async def prepare(self, demands: Iterable[Demand]) -> Failures:
        """The pods that share a claim are reserved in one write."""
        alike: defaultdict[object, list[Demand]] = defaultdict(list)
        for demand in demands:
            alike[demand.claim.key, frozenset((one.device, one.request) for one in demand.devices)].append(demand)
        failures: Failures = {}
        async with asyncio.TaskGroup() as tasks:
            for sharing in alike.values():
                tasks.create_task(self._prepare_claim(sharing, failures))
        return failures

    async def _prepare_claim(self, sharing: list[Demand], failures: Failures) -> None:
        if sharing[0].offer:
            await self._ledger.complete.wait()
        try:
            await self._claims.update(sharing[0].claim, partial(self._plan, sharing, failures))
        except RefusedError as error:
            for demand in sharing:
                failures.setdefault(demand.bind.id, str(error))

    async def _plan(self, sharing: list[Demand], failures: Failures, manifest: Json) -> list[Write]:
        if not (binds := [demand.bind for demand in sharing if self._is_still_valid(demand.bind, failures)]):
            return []
        demand, status = sharing[0], manifest.get("status") or {}
        if "deletionTimestamp" in manifest["metadata"]:
            raise RefusedError(f"stale: the ResourceClaim {demand.claim.key} is being deleted")
        earlier = status.get("reservedFor") or []
        if len(reserved := _with_pods(earlier, binds)) > MOST_CONSUMERS:
            raise RefusedError(f"stale: the ResourceClaim {demand.claim.key} is reserved for too many pods")
        if status.get("allocation") is None:
            return await self._plan_allocation(demand, manifest, reserved)
        if not has_devices(status["allocation"], demand.devices):
            raise RefusedError(f"stale: the ResourceClaim {demand.claim.key} has another allocation")
        return [_fence(manifest) if reserved == earlier else Write("reserve", "status", {"reservedFor": reserved})]

    async def _plan_allocation(self, demand: Demand, manifest: Json, reserved: list[Json]) -> list[Write]:
        if not (offer := demand.offer):
            raise RefusedError(
                f"stale: the ResourceClaim {demand.claim.key} is not allocated and must be decided again"
            )
        self._check_offer(offer)
        taken = {device.device for device in demand.devices if not device.admin_access}
        self._ledger.check_free(demand.claim, taken)
        classes = {name: await self._claims.device_class(name) for name in offer.classes}
        access = (published.access for published in offer.devices.values() if published)
        status = {"allocation": to_allocation(manifest, demand.devices, classes, access), "reservedFor": reserved}
        allocate = Write("allocate", "status", status, partial(self._ledger.allocating, demand.claim, devices=taken))
        if CLAIM_FINALIZER in (finalizers := manifest["metadata"].get("finalizers") or []):
            return [allocate]
        return [Write("add_finalizer", "metadata", {"finalizers": [*finalizers, CLAIM_FINALIZER]}), allocate]

    def _check_offer(self, offer: Offer) -> None:
        for kind in (RESOURCE_CLAIM, RESOURCE_SLICE, DEVICE_CLASS):
            if kind in self._cache.forbidden:
                raise RefusedError(f"the bridge may not list and watch {kind.plural}, so it allocates no device")
        for device, published in offer.devices.items():
            if published is None or published != self._ledger.pools.find(device):
                raise RefusedError(f"stale: the device {device} has changed or left its ResourceSlice")
        for name, logged in offer.classes.items():
            if not ((cached := self._cache.get(DEVICE_CLASS, name)) and cached.object == logged):
                raise RefusedError(f"stale: the DeviceClass {name} has changed")

    def _is_still_valid(self, bind: Bind, failures: Failures) -> bool:
        try:
            self._pods.check_bind(bind)
        except RefusedError as error:
            failures.setdefault(bind.id, str(error))
        except AlreadyDoneError:
            return False
        return bind.id not in failures


def _with_pods(reserved: list[Json], binds: list[Bind]) -> list[Json]:
    known = {consumer["uid"] for consumer in reserved}
    added = (bind for bind in binds if bind.pod_uid not in known)
    return [*reserved, *({"resource": "pods", "name": b.pod.partition("/")[2], "uid": b.pod_uid} for b in added)]


def _fence(manifest: Json) -> Write:
    """A claim that is reserved from an earlier try may have its release under way, which must not follow the bind."""
    metadata = manifest["metadata"]
    annotations = (metadata.get("annotations") or {}) | {FENCE: metadata["resourceVersion"]}
    return Write("fence", "metadata", {"annotations": annotations})
