"""A workload's shared GPUs as the scheduler would read them, whichever scheme its configuration enables."""

from collections import Counter
from collections.abc import Mapping

from tephra_daemon.cache.cards import ALL_CORES, Ask, CardKind, CardRequest, CardUse, Inventory
from tephra_daemon.cache.settings import SharingSettings
from tephra_daemon.cache.sharing import Sharing
from tephra_events.model.devices import GPU_MEMORY, GPU_NUMBER
from tephra_events.model.objects import ConfigMap, Node, Pod
from tephra_replay.simulate.workload import ONE_GPU, Workload


class CardReader:
    """The inventories of a workload's nodes, and the shared GPUs that its pods ask for."""

    def __init__(self, workload: Workload, settings: SharingSettings | None) -> None:
        config = _device_config(workload, settings)
        self.schemes = {
            "vgpu": Sharing(SharingSettings("vgpu", ""), config),
            "gpu-memory": Sharing(SharingSettings("gpu-memory", ""), config),
            "gpu-number": Sharing(SharingSettings("gpu-number", ""), config),
        }
        self.config = self.schemes["vgpu"].config
        inventories = filter(None, map(self.inventory, workload.node_versions))
        self.kinds = Counter(use.kind for one in inventories for use in one.unused if use.kind.healthy)
        """The number of healthy GPUs of each kind."""
        self.mean_memory = max(sum(kind.memory * n for kind, n in self.kinds.items()) / max(self.kinds.total(), 1), 1)

    @property
    def resources(self) -> tuple[str, ...]:
        """The names of all resources that request shared GPUs."""
        config = self.config
        vgpu = config.count_resource, config.memory_resource, config.percentage_resource, config.cores_resource
        return *vgpu, GPU_MEMORY, GPU_NUMBER

    def inventory(self, node: Node) -> Inventory | None:
        return self.schemes["vgpu"].inventory(node) or self.schemes["gpu-memory"].inventory(node)

    def request(self, pod: Pod) -> CardRequest | None:
        requests = (scheme.request(pod) for scheme in self.schemes.values()) if self.kinds else ()
        return next(filter(None, requests), None)

    def gpus_in(self, amounts: Mapping[str, float]) -> float | None:
        """A queue's amounts in GPUs of the mean size, if it names any. `vgpu-number` counts shares, of any size."""
        per_card = {
            self.config.memory_resource: self.mean_memory,
            self.config.cores_resource: ALL_CORES,
            GPU_MEMORY: self.mean_memory,
            GPU_NUMBER: 1,
        }
        return max((amounts[name] / each for name, each in per_card.items() if name in amounts), default=None)


def part_of(kind: CardKind, memory: int, cores: int) -> int:
    """A container's fraction of a GPU: its fraction of the memory or of the cores, whichever is larger."""
    return min(max(ONE_GPU * memory // max(kind.memory, 1), ONE_GPU * cores // ALL_CORES), ONE_GPU)


def part_asked(ask: Ask, kind: CardKind) -> int:
    """The fraction of such a GPU that the request takes, or zero if it could never fit."""
    unused = CardUse(kind)
    return part_of(kind, ask.charge_on(unused), ask.cores) if ask.capacity(unused) else 0


def _device_config(workload: Workload, settings: SharingSettings | None) -> ConfigMap | None:
    """The device ConfigMap that the configuration names, or the last ConfigMap if deviceshare is off."""
    objects = (*workload.objects, *(event.object for event in workload.events))
    found = [one for one in objects if isinstance(one, ConfigMap)]
    return next((one for one in reversed(found) if not settings or one.key == settings.config_map), None)
