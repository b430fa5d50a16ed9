"""Folding the objects of dynamic resource allocation."""

from collections.abc import Iterable

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.fold.nodes import set_node
from tephra_daemon.cache.fold.pods import refold, update_claims
from tephra_events.model.objects import AnyObject, DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice

DraObject = DeviceClass | ResourceSlice | ResourceClaim | ResourceClaimTemplate


def set_dra_object(cluster: Cluster, subject: DraObject, old: AnyObject | None, *, present: bool) -> None:
    claims = cluster.claims
    if isinstance(subject, ResourceClaim):
        set_claim(cluster, subject.key, subject if present else None)
    elif isinstance(subject, ResourceSlice):
        _set_slice(cluster, old if isinstance(old, ResourceSlice) else None, subject if present else None)
    elif isinstance(subject, DeviceClass):
        claims.catalog.set_class(subject.name, subject if present else None)
        _update_nodes(cluster, cluster.nodes if claims.catalog.pools else ())
        refold(cluster, claims.tasks)
    else:
        claims.catalog.templates.pop(subject.key, None)
        if present:
            claims.catalog.templates[subject.key] = subject
        refold(cluster, claims.template_users.get(subject.key, ()))


def set_claim(cluster: Cluster, key: str, spec: ResourceClaim | None) -> None:
    claim = cluster.claims.state(key)
    old, claim.spec = claim.spec, spec
    for one, holds in ((old, False), (spec, True)):
        if one and one.allocation:
            cluster.claims.hold(claim, one.allocation.devices, holds=holds)
            cluster.touch_users_of(one.allocation.devices)
    cluster.claims.changed[claim] = None
    if _read_by_pods(old) != _read_by_pods(spec):  # each of 256 pods may add itself to `reservedFor`
        refold(cluster, claim.users)
    update_claims(cluster)


def _read_by_pods(claim: ResourceClaim | None) -> object:
    return claim and (claim.spec, claim.allocation, claim.owner_uid, claim.terminating)


def _set_slice(cluster: Cluster, old: ResourceSlice | None, new: ResourceSlice | None) -> None:
    catalog = cluster.claims.catalog
    profiles = list(map(catalog.profile, catalog.classes))
    pools = [
        *(catalog.set_slice(old, present=False) if old else ()),
        *(catalog.set_slice(new, present=True) if new else ()),
    ]
    _update_nodes(cluster, {pool.node for pool in pools} if all(pool.node for pool in pools) else cluster.nodes)
    if profiles != list(map(catalog.profile, catalog.classes)):
        refold(cluster, cluster.claims.tasks)


def _update_nodes(cluster: Cluster, names: Iterable[str]) -> None:
    for node in filter(None, map(cluster.nodes.get, sorted(names))):
        if node.spec:
            set_node(cluster, node.name, node.spec)
