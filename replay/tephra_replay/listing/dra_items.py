"""The items of dynamic resource allocation and NUMA. Those that are at fault say why under `-o wide`."""

from collections.abc import Callable, Iterator

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.dra.pools import pool_key
from tephra_daemon.engine import Engine
from tephra_events.model.dra import device_id
from tephra_events.model.objects import Numatopology, ResourceSlice
from tephra_replay.devices.claims import claim_view, device_class_view, slice_view, template_view
from tephra_replay.devices.dra import DeviceView, devices_in
from tephra_replay.devices.numa import numa_view
from tephra_replay.devices.text import free_cpus_text
from tephra_replay.formatting import some
from tephra_replay.listing.item import Item, age_of


def _all_devices(cluster: Cluster) -> list[DeviceView]:
    return [one for _, pool in sorted(cluster.claims.catalog.pools.items()) for one in devices_in(pool, cluster.claims)]


def _oldest_first(engine: Engine) -> list[ResourceSlice]:
    slices = (stored.object for stored in engine.store if isinstance(stored.object, ResourceSlice))
    return sorted(slices, key=lambda one: one.generation)


def _devices(engine: Engine, _now_us: int) -> Iterator[Item]:
    cluster = engine.cluster
    slices = {device_id(s.driver, s.pool, device.name): s for s in _oldest_first(engine) for device in s.devices}
    for view in sorted(_all_devices(cluster), key=lambda view: view.node):
        own, node = slices[view.name], cluster.nodes.get(view.node)
        cells = {"STATUS": view.state, "CLASSES": ",".join(view.classes), "USED BY": some(view.held_by, 1)}
        wide = {"DRIVER": own.driver, "POOL": own.pool, "PODS": ",".join(view.pods), "CLAIMS": ",".join(view.claims)}
        labels = node.spec.labels if node and node.spec else {}
        yield Item(view.name, own, view, cells, wide | {"FAULT": view.fault}, labels, node=view.node)


def _device_classes(engine: Engine, now_us: int) -> Iterator[Item]:
    cluster = engine.cluster
    devices = _all_devices(cluster)
    for name, spec in sorted(cluster.claims.catalog.classes.items()):
        view = device_class_view(spec, devices)
        cells = {"STATUS": view.state, "DEVICES": f"{view.used}/{view.devices}", "AGE": age_of(spec, now_us)}
        selectors = "; ".join(" ".join(expression.split()) for expression in view.selectors)
        wide = {"EXTENDED RESOURCE": view.extended_resource, "FAULT": view.fault, "SELECTORS": selectors}
        yield Item(name, spec, view, cells, wide)


def _slices(engine: Engine, now_us: int) -> Iterator[Item]:
    cluster = engine.cluster
    slices = _oldest_first(engine)
    newest = {pool_key(one): one.generation for one in slices}
    for one in sorted(slices, key=lambda one: one.name):
        view = slice_view(one, cluster, newest[pool_key(one)])
        cells = {"STATUS": view.state, "NODE": view.node, "DRIVER": view.driver}
        cells |= {"DEVICES": f"{view.used}/{view.devices}", "AGE": age_of(one, now_us)}
        yield Item(
            one.name, one, view, cells, {"POOL": view.pool, "GENERATION": str(view.generation), "FAULT": view.fault}
        )


def _claims(engine: Engine, now_us: int) -> Iterator[Item]:
    cluster = engine.cluster
    for key, claim in sorted(cluster.claims.by_key.items()):
        if claim.spec:
            view = claim_view(claim, cluster.claims.catalog)
            devices = ",".join(device.rpartition("/")[2] for device in view.devices)
            cells = {"STATUS": view.state, "NODE": view.node, "DEVICES": devices, "AGE": age_of(claim.spec, now_us)}
            pods = ",".join(pod.partition("/")[2] for pod in view.pods)
            yield Item(key, claim.spec, view, cells, {"REQUESTS": view.requests, "PODS": pods, "FAULT": view.fault})


def _templates(engine: Engine, now_us: int) -> Iterator[Item]:
    cluster = engine.cluster
    for key, template in sorted(cluster.claims.catalog.templates.items()):
        view = template_view(template, cluster.claims.catalog)
        cells = {"STATUS": view.state, "REQUESTS": view.requests, "AGE": age_of(template, now_us)}
        yield Item(key, template, view, cells, {"FAULT": view.fault})


def _numatopologies(engine: Engine, now_us: int) -> Iterator[Item]:
    cluster = engine.cluster
    for name, topology in sorted(cluster.objects(Numatopology).items()):
        view = numa_view(topology, cluster.nodes.get(name))
        cells = {"CPU MANAGER": view.cpu_manager, "POLICY": view.policy, "FREE CPUS": free_cpus_text(view.numa_nodes)}
        wide = {"REPORTED FREE": free_cpus_text(topology.numa_nodes)}
        yield Item(name, topology, view, cells | {"AGE": age_of(topology, now_us)}, wide)


DRA_ITEMS: dict[str, Callable[[Engine, int], Iterator[Item]]] = {
    "devices": _devices,
    "deviceclasses": _device_classes,
    "resourceslices": _slices,
    "resourceclaims": _claims,
    "resourceclaimtemplates": _templates,
    "numatopologies": _numatopologies,
}
