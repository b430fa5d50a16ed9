"""Notes on claims and NUMA policies that will not be served as their manifests intend."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from tephra_cli.commands.notes.lists import such_as
from tephra_cli.output import note
from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.dra.catalog import DeviceCatalog
from tephra_daemon.cache.model import Job
from tephra_events.fields import suggestion
from tephra_events.manifests.annotations import NUMA_POLICY
from tephra_events.model.dra import CLASS_PREFIX
from tephra_events.model.objects import Numatopology, Pod, Queue
from tephra_events.text import counted
from tephra_replay.devices.claims import extended_resources
from tephra_replay.formatting import some


def note_dra_and_numa(cluster: Cluster) -> None:
    pods = [task.pod for task in cluster.tasks.values() if task.job and not task.pod.node]
    _note_numa(cluster, [pod for pod in pods if pod.numa_policy])
    _note_missing(cluster.claims.catalog, [pod for pod in pods if pod.resource_claims])
    _note_pools(cluster.claims.catalog)
    _note_extended(cluster, pods)
    _note_uncharged(cluster)
    for _, queue in sorted(cluster.queues.items()):
        if queue.spec:
            _note_unknown_classes(cluster.claims.catalog, queue.spec)
            _note_bypassed_caps(cluster.claims.catalog, queue.spec, queue.jobs)


def _such_as(pods: Sequence[Pod]) -> str:
    return such_as([pod.key for pod in pods])


def _note_numa(cluster: Cluster, pods: Sequence[Pod]) -> None:
    if pods and not cluster.settings.numa_aware:
        note(f"{NUMA_POLICY} is ignored for {_such_as(pods)}: the numa-aware plugin is not configured")
    elif pods and not cluster.objects(Numatopology):
        note(f"no node has the topology policy of {_such_as(pods)}: add `kubectl get numatopologies -o yaml`")


def _note_missing(catalog: DeviceCatalog, pods: Sequence[Pod]) -> None:
    given = {"deviceclasses": catalog.classes, "resourceslices": catalog.pools}
    if pods and (missing := [kind for kind, objects in given.items() if not objects]):
        advice = f"add `kubectl get {','.join(missing)} -o yaml`"
        note(f"there are no {' or '.join(missing)} for the claims of {_such_as(pods)}: {advice}")


def _note_pools(catalog: DeviceCatalog) -> None:
    skipped: defaultdict[str, list[str]] = defaultdict(list)
    for _, pool in sorted(catalog.pools.items()):
        for device in pool.devices:
            if pool.fault:
                skipped[f"each is {pool.fault}"].append(device.id)
            elif device.spec.unsupported:
                skipped[f"Tephra does not support {device.spec.unsupported}"].append(device.id)
    for cause, devices in skipped.items():
        note(f"skipped {counted(len(devices), 'device')}, such as {devices[0]}: {cause}")


def _note_extended(cluster: Cluster, pods: Sequence[Pod]) -> None:
    for resource, name in extended_resources(cluster).items():
        if asking := [pod for pod in pods if pod.requests.get(resource)]:
            cause = f"only the DeviceClass {name} offers it, and DRAExtendedResource is not supported"
            note(f"no node has {resource} for {_such_as(asking)}: {cause}")


def _note_uncharged(cluster: Cluster) -> None:
    """Volcano charges `count` times the requested capacity, which only consumable capacity lets a claim request."""
    specs = [queue.spec for _, queue in sorted(cluster.queues.items()) if queue.spec]
    keys = {s.name: [k for k in (*s.capability, *s.deserved, *s.guarantee) if f".{CLASS_PREFIX}" in k] for s in specs}
    if queues := [name for name, own in keys.items() if own]:
        names = some(sorted({key for own in keys.values() for key in own}), 2)
        note(f"nothing is charged to {names} in {some(queues)}: only {CLASS_PREFIX}CLASS counts devices")


def _note_unknown_classes(catalog: DeviceCatalog, queue: Queue) -> None:
    for key in sorted({*queue.capability, *queue.deserved, *queue.guarantee}):
        if key.startswith(CLASS_PREFIX) and (name := key.removeprefix(CLASS_PREFIX)) not in catalog.classes:
            cause = f"there is no such DeviceClass{suggestion(name, catalog.classes)}"
            note(f"nothing is charged to {key} in queue {queue.name}: {cause}")


def _note_bypassed_caps(catalog: DeviceCatalog, queue: Queue, jobs: Iterable[Job]) -> None:
    """A cap on a device plugin's resource does not count the same devices when they are claimed."""
    pairs = [
        (resource, CLASS_PREFIX + name)
        for name, spec in sorted(catalog.classes.items())
        for resource in sorted({spec.extended_resource, _plugin_resource(name)})
        if resource in queue.capability and CLASS_PREFIX + name not in queue.capability
    ]
    claimed = _claimed_classes(jobs) if pairs else set()
    for resource, key in pairs:
        if key in claimed:
            note(f"the capability {resource} of queue {queue.name} does not limit its pods' claims: add {key}")


def _plugin_resource(device_class: str) -> str:
    """By convention, the class gpu.nvidia.com has the devices that a device plugin offers as nvidia.com/gpu."""
    kind, _, vendor = device_class.partition(".")
    return f"{vendor}/{kind}"


def _claimed_classes(jobs: Iterable[Job]) -> set[str]:
    shapes = {task.shape for job in jobs for task in job.tasks}
    return {resource for shape in shapes if shape.claims for resource in shape.claims.resources}
