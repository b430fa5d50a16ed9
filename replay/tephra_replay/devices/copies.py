"""The ResourceSlices and the Numatopology that a copy of a node would have, since a Node says nothing of those."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from tephra_events.model.dra import NodeAccess, SliceDevice
from tephra_events.model.objects import AnyObject, Numatopology, ResourceSlice


class NodeDevices:
    """The objects that describe one node each. Devices that several nodes reach do not come with a node."""

    def __init__(self, objects: Iterable[AnyObject]) -> None:
        self._by_node: defaultdict[str, list[ResourceSlice | Numatopology]] = defaultdict(list)
        for found in objects:
            if isinstance(found, Numatopology):
                self._by_node[found.name].append(found)
            elif isinstance(found, ResourceSlice) and (node := _only_node(found)):
                self._by_node[node].append(found)

    def copies(self, model: str, name: str) -> list[AnyObject]:
        return [
            replace(unpinned(found), name=name, uid="") if isinstance(found, Numatopology) else _slice(found, name)
            for found in self._by_node.get(model, ())
        ]


def unpinned(topology: Numatopology) -> Numatopology:
    """As it is with no pod on its node."""
    parts = tuple(replace(one, free=max(one.cpus - one.reserved, 0)) for one in topology.numa_nodes)
    return replace(topology, numa_nodes=parts, revision=0)


def _only_node(one: ResourceSlice) -> str:
    nodes = {access.node for access in (one.access, *(device.access for device in one.devices)) if access}
    return nodes.pop() if len(nodes) == 1 else ""


def _slice(one: ResourceSlice, node: str) -> ResourceSlice:
    devices, access = tuple(_device(device, node) for device in one.devices), NodeAccess(node=node)
    return replace(one, name=f"{node}-{one.name}", uid="", pool=f"{node}-{one.pool}", access=access, devices=devices)


def _device(device: SliceDevice, node: str) -> SliceDevice:
    """It is untainted, and no new device has the UUID that a selector names."""
    uuids = {name: f"{node}-{value}"[:64] for name, value in device.attributes.items() if name.lower().endswith("uuid")}
    return replace(device, attributes={**device.attributes, **uuids}, access=None, taints=())
