"""What a Bind needs of its pod's claims. It is noted when the Bind is applied, since the mirror then moves on."""

from collections.abc import Mapping
from typing import NamedTuple

from tephra_daemon.kube.act.dra.pools import Pools, Published, pool_of, published_in
from tephra_daemon.kube.act.pod_client import RefusedError
from tephra_daemon.kube.client.resources import DEVICE_CLASS, RESOURCE_CLAIM, RESOURCE_SLICE
from tephra_daemon.kube.watch.informer_cache import InformerCache
from tephra_daemon.kube.watch.mirror import Mirror
from tephra_events.model.decisions import Bind
from tephra_events.model.devices import Devices, of_kind
from tephra_events.model.dra import request_name
from tephra_events.model.objects import AnyObject, Pod, ResourceClaim, ResourceSlice


class Offer(NamedTuple):
    """The devices and classes from which an allocation was decided, as the log had them."""

    devices: Mapping[str, Published | None]
    classes: Mapping[str, AnyObject | None]


class Demand(NamedTuple):
    """This claim is to have these devices, and to be reserved for this Bind's pod."""

    bind: Bind
    claim: ResourceClaim
    devices: Devices
    offer: Offer | None
    """None if the claim must have them already."""


def claim_keys(pod: Pod) -> dict[str, str]:
    """The key of each claim that has been made for the pod, with the first of its entries that names it."""
    return {f"{pod.namespace}/{entry.claim}": entry.name for entry in reversed(pod.resource_claims) if entry.claim}


def demands_of(bind: Bind, cache: InformerCache, mirror: Mirror, pools: Pools, *, inherited: bool) -> list[Demand]:
    """Raises RefusedError. An inherited Bind allocates nothing: the state in which it was decided is gone."""
    pod, task = cache.pod(bind.pod, bind.pod_uid), mirror.cluster.tasks.get(bind.pod)
    if not (pod and pod.resource_claims and task) or pod.node or not mirror.is_unsettled(bind):
        return []
    if task.pod.resource_claims != pod.resource_claims or not all(entry.claim for entry in pod.resource_claims):
        raise RefusedError("stale: the pod's ResourceClaims have changed since the decision")
    demands = []
    for key, entry in claim_keys(pod).items():
        claim = _as_logged(key, cache, mirror)
        devices = tuple(device for device in of_kind(bind.devices, "dra") if device.claim == entry)
        _check_complete(claim, devices)
        offer = None if inherited or claim.allocation else _offer(devices, mirror, pools)
        demands.append(Demand(bind, claim, devices, offer))
    return demands


def _as_logged(key: str, cache: InformerCache, mirror: Mirror) -> ResourceClaim:
    logged, cached = mirror.engine.store.get(RESOURCE_CLAIM.name, key), cache.get(RESOURCE_CLAIM, key)
    if not (cached and isinstance(now := cached.object, ResourceClaim)):
        raise RefusedError(f"stale: the ResourceClaim {key} has gone")
    if not (isinstance(logged, ResourceClaim) and (logged.uid, logged.spec) == (now.uid, now.spec)):
        raise RefusedError(f"stale: the ResourceClaim {key} has been replaced")
    return logged


def _check_complete(claim: ResourceClaim, devices: Devices) -> None:
    if claim.spec.requests and not devices:
        raise RefusedError(
            f"the Bind has no devices for the ResourceClaim {claim.key}; is the daemon older than the bridge?"
        )
    options = {request_name(request, option) for request in claim.spec.requests for option in request.options}
    if not (claim.allocation or options.issuperset(device.request for device in devices)):
        raise RefusedError(f"stale: the ResourceClaim {claim.key} has been replaced")


def _offer(devices: Devices, mirror: Mirror, pools: Pools) -> Offer:
    store = mirror.engine.store

    def as_logged(device: str) -> Published | None:
        logged = (store.get(RESOURCE_SLICE.name, piece.key) for piece in pools.slices(pool_of(device)))
        found = (published_in(piece, device) for piece in logged if isinstance(piece, ResourceSlice))
        return next(filter(None, found), None)

    return Offer(
        {device.device: as_logged(device.device) for device in devices},
        {device.device_class: store.get(DEVICE_CLASS.name, device.device_class) for device in devices},
    )
