"""The objects of dynamic resource allocation as plain figures, for printing and for JSON."""

from collections.abc import Sequence

from msgspec import Struct

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.dra.catalog import DeviceCatalog
from tephra_daemon.cache.dra.pools import pool_key
from tephra_daemon.cache.dra.selectors import selector
from tephra_daemon.cache.model import RESERVED, ClaimState, Task
from tephra_events.model.dra import ClaimSpec, device_id
from tephra_events.model.objects import DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice
from tephra_replay.devices.dra import DeviceView
from tephra_replay.devices.text import access_text, nodes_text, requests_text


class DeviceClassView(Struct, frozen=True):
    """A DeviceClass, and how many devices it selects."""

    name: str
    state: str
    devices: int
    used: int
    selectors: tuple[str, ...]
    extended_resource: str
    fault: str


class SliceView(Struct, frozen=True):
    """A ResourceSlice. It is `Outdated` if its pool has a higher generation, and `Unusable` with its pool."""

    name: str
    state: str
    node: str
    driver: str
    pool: str
    generation: int
    devices: int
    used: int
    fault: str


class ClaimView(Struct, frozen=True):
    """A ResourceClaim. It is `Allocating` while Tephra has chosen devices that its status does not show."""

    name: str
    state: str
    requests: str
    node: str
    """One node, or a description of the nodes to which the allocation ties its pods."""
    devices: list[str]
    pods: list[str]
    """Those that name it and have not finished."""
    fault: str


class TemplateView(Struct, frozen=True):
    """A ResourceClaimTemplate."""

    name: str
    state: str
    requests: str
    fault: str


def device_class_view(spec: DeviceClass, devices: Sequence[DeviceView]) -> DeviceClassView:
    own = [device for device in devices if spec.name in device.classes]
    fault = next((f"a selector {one.fault}" for one in map(selector, spec.selectors) if one.fault), "")
    state, used = "Invalid" if fault else "Valid", sum(bool(device.held_by) for device in own)
    return DeviceClassView(spec.name, state, len(own), used, spec.selectors, spec.extended_resource, fault)


def slice_view(one: ResourceSlice, cluster: Cluster, newest: int) -> SliceView:
    """`newest` is its pool's highest generation."""
    is_outdated, pool = one.generation < newest, cluster.claims.catalog.pools[pool_key(one)]
    used = sum(device_id(one.driver, one.pool, device.name) in cluster.claims.use.holders for device in one.devices)
    return SliceView(
        name=one.name,
        state="Outdated" if is_outdated else "Unusable" if pool.fault else "Current",
        node=access_text(one.access),
        driver=one.driver,
        pool=one.pool,
        generation=one.generation,
        devices=len(one.devices),
        used=0 if is_outdated else used,
        fault="" if is_outdated else pool.fault,
    )


def claim_view(claim: ClaimState, catalog: DeviceCatalog) -> ClaimView:
    """For one that has its object."""
    assert claim.spec
    spec, allocation, placed = claim.spec.spec, claim.spec.allocation, placed_users(claim)
    fault = "" if allocation else _fault(spec, catalog)
    state = _claim_state(claim, placed) or ("Invalid" if fault else "Pending")
    pods = sorted(task.key for task in claim.users)
    return ClaimView(claim.key, state, requests_text(spec), nodes_of(claim), devices_of(claim), pods, fault)


def claim_named(cluster: Cluster, key: str) -> ResourceClaim | None:
    return claim.spec if (claim := cluster.claims.by_key.get(key)) else None


def placed_users(claim: ClaimState) -> list[Task]:
    return sorted((task for task in claim.users if task.node), key=lambda task: task.key)


def nodes_of(claim: ClaimState) -> str:
    """Those that its allocation allows, or until that is logged, those of its pods."""
    if claim.spec and claim.spec.allocation:
        return nodes_text(claim.spec.allocation.node_selector)
    return ",".join(sorted({task.node.name for task in claim.users if task.node}))


def devices_of(claim: ClaimState) -> list[str]:
    if claim.spec and claim.spec.allocation:
        return [one.device for one in claim.spec.allocation.devices]
    return [one.device for task in placed_users(claim)[:1] for one in task.devices if one.claim == claim.users[task]]


def _claim_state(claim: ClaimState, placed: Sequence[Task]) -> str:
    if claim.spec and claim.spec.terminating:
        return "Terminating"
    if claim.spec and claim.spec.allocation:
        return "Releasing" if claim.is_releasing else "Allocated"
    if placed:
        return "Reserved" if all(task.status is RESERVED for task in placed) else "Allocating"
    return ""


def extended_resources(cluster: Cluster) -> dict[str, str]:
    """Those that a DeviceClass names and no node offers, each with that class."""
    named = {spec.extended_resource: name for name, spec in sorted(cluster.claims.catalog.classes.items())}
    return {
        resource: name
        for resource, name in named.items()
        if resource and not any(node.allocatable.get(resource) for node in cluster.table.specs)
    }


def template_view(template: ResourceClaimTemplate, catalog: DeviceCatalog) -> TemplateView:
    fault = _fault(template.spec, catalog)
    return TemplateView(template.key, "Invalid" if fault else "Valid", requests_text(template.spec), fault)


def _fault(spec: ClaimSpec, catalog: DeviceCatalog) -> str:
    return f"uses {spec.unsupported}, which is not supported" if spec.unsupported else catalog.asked("", spec)[1]
