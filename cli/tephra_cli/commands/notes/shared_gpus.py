"""Notes on shared GPUs that will not be shared as their manifests intend."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from tephra_cli.commands.notes.lists import such_as
from tephra_cli.output import note
from tephra_daemon.cache.settings import Settings
from tephra_events.folding.objects import is_ours
from tephra_events.model.devices import GPU_MEMORY, GPU_NUMBER, VGPU_MEMORY, VGPU_NUMBER, VGPU_PERCENTAGE
from tephra_events.model.objects import AnyObject, ConfigMap, Node, Pod
from tephra_events.text import counted
from tephra_replay.formatting import some

if TYPE_CHECKING:
    from tephra_daemon.cache.cluster import Cluster

_SWITCHES = {
    **dict.fromkeys((VGPU_NUMBER, VGPU_MEMORY, VGPU_PERCENTAGE), ("vgpu", "VGPUEnable")),
    GPU_MEMORY: ("gpu-memory", "GPUSharingEnable"),
    GPU_NUMBER: ("gpu-number", "GPUNumberEnable"),
}
"""The mode that gives cards for each resource, and the argument of deviceshare that turns it on."""


def note_faults(objects: Sequence[AnyObject]) -> None:
    if nodes := [node for node in objects if isinstance(node, Node) and node.cards_fault]:
        which = f" (on {nodes[0].name})" * (len(nodes) > 1)
        note(f"no pod can get a shared GPU on {some([node.name for node in nodes])}: {nodes[0].cards_fault}{which}")
    for config in objects:
        if isinstance(config, ConfigMap) and config.fault:
            note(f"the device ConfigMap {config.key} cannot be read, so MIG nodes offer no GPUs: {config.fault}")


def note_unusable_inventories(cluster: "Cluster") -> None:
    """Name the nodes whose GPU inventory is readable, but cannot be used as it is written."""
    if not (cluster.settings.sharing and cluster.settings.sharing.mode == "vgpu"):
        return
    listing = [
        (n, n.spec.vgpu_cards) for n in cluster.table.nodes if n.spec and n.spec.vgpu_cards and not n.cards_fault
    ]
    if bare := [node.name for node, _ in listing if node.cards is None]:
        note(f"no pod can get a shared GPU on {some(bare)}: allocatable lacks the vGPU number, memory or cores")
    if uncut := [n.name for n, cards in listing if cards[-1].mig and n.cards and not n.cards.unused[0].kind.instances]:
        note(f"the mode mig counts as hami-core on {some(uncut)}: no device ConfigMap has geometries for all GPUs")


def note_untracked_pods(cluster: "Cluster") -> None:
    """Name the pods that count in a node's totals, but on none of its GPUs."""
    from tephra_replay.devices.cards import off_cards_cause, pods_off_cards

    if (sharing := cluster.shapes.sharing) is None:
        return
    is_vgpu = sharing.settings.mode == "vgpu"
    if off := [(key, node.name) for node in cluster.table.nodes for key in pods_off_cards(node)]:
        which = f"{counted(len(off), 'running pod')}, such as {' on '.join(min(off))}"
        cause = off_cards_cause(gpushare=not is_vgpu)
        note(f"Tephra does not know the GPUs of {which}, so GPUs may be overfilled: {cause}")
    if is_vgpu:
        _note_unasked(cluster, sharing.config)


def _note_unasked(cluster: "Cluster", config: ConfigMap) -> None:
    by_cause: dict[str, list[str]] = {}
    for task in cluster.tasks.values():
        is_live = task.job and task.pod.phase not in ("Succeeded", "Failed")
        if is_live and not task.shape.cards and (cause := _why_unasked(task.pod, config)):
            by_cause.setdefault(cause, []).append(task.key)
    for cause, pods in by_cause.items():
        note(f"no shared GPU is assigned to {such_as(pods)}: {cause}")


def _why_unasked(pod: Pod, config: ConfigMap) -> str:
    """Why the scheduler sees no request for a shared GPU in a pod. Empty if the pod does not try to make one."""
    names = {
        VGPU_MEMORY: config.memory_resource,
        VGPU_PERCENTAGE: config.percentage_resource,
        VGPU_NUMBER: config.count_resource,
    }
    for default, name in names.items():
        if pod.requests.get(name):
            return f"{name} is requested only with {config.count_resource}: 0, or by an init container"
        if pod.requests.get(default):
            return f"the ConfigMap {config.key} renames {default} to {name}"
    return ""


def asking_for_cards(objects: Iterable[AnyObject]) -> list[Pod]:
    """The pods that request a shared GPU and have no node yet."""
    return [
        pod for pod in objects if isinstance(pod, Pod) and not (_SWITCHES.keys().isdisjoint(pod.requests) or pod.node)
    ]


def note_unshared(objects: Sequence[AnyObject], settings: Settings) -> None:
    """Without the plugin only a node's totals are checked, and the device plugin is told of no card."""
    mode, unserved = settings.sharing and settings.sharing.mode, dict[str, list[str]]()
    for pod in asking_for_cards(objects):
        switches = dict(_SWITCHES[name] for name in _SWITCHES if pod.requests.get(name))
        if switches and mode not in switches and is_ours(pod, settings.scheduler_names):
            unserved.setdefault(next(iter(switches.values())), []).append(pod.key)
    for switch, pods in unserved.items():
        cause = f"the deviceshare plugin with deviceshare.{switch} is not configured"
        note(f"no shared GPU is assigned to {such_as(pods)}: {cause}")
    if settings.sharing and mode == "vgpu":
        read, given = settings.sharing.config_map, [one.key for one in objects if isinstance(one, ConfigMap)]
        if given and read not in given:
            note(f"deviceshare reads the ConfigMap {read}, and not {some(given)}")
