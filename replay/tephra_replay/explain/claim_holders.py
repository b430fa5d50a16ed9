"""Who has the DRA devices that a pod waits for."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from tephra_daemon.cache.devices.claim_uses import Holder, holders_of, stays
from tephra_daemon.cache.dra.masks import members, union
from tephra_daemon.cache.dra.requests import Option
from tephra_daemon.cache.model import ClaimState, NodeState, Task
from tephra_events.model.devices import of_kind


class DeviceHolder(Struct, frozen=True):
    """A job, a pod of another scheduler, or a claim that is allocated with no pod on a node."""

    kind: str
    name: str
    devices: int
    nodes: list[str]


def holders_for(options: Sequence[Option], nodes: Sequence[NodeState]) -> list[DeviceHolder]:
    """Of the devices that these select, and of those that draw on the same counters. The largest first."""
    held: defaultdict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for node in nodes:
        selected = union(node.dra.selected(option.class_selectors + option.selectors).matching for option in options)
        for index in _with_rivals(node, selected):
            for name, place in _named([one for one in holders_of(node, index) if stays(one)], node):
                held[name].setdefault(node.dra.devices[index].id, place)
    found = (DeviceHolder(*name, len(own), sorted(set(own.values()))) for name, own in held.items())
    return sorted(found, key=lambda holder: (-holder.devices, holder.name))


def releasing_claims(reserved: Iterable[Task]) -> list[str]:
    """The claims whose pods have gone, and whose allocation is still in the way of these pipelined pods."""
    found = set[str]()
    for task in reserved:
        if node := task.node:
            indexes = (node.dra.index.get(device.device) for device in of_kind(task.devices, "dra"))
            rivals = _with_rivals(node, union(1 << index for index in indexes if index is not None))
            claims = (one for index in rivals for one in holders_of(node, index) if isinstance(one, ClaimState))
            found.update(claim.key for claim in claims if claim.is_releasing and task not in claim.users)
    return sorted(found)


def _with_rivals(node: NodeState, devices: int) -> list[int]:
    draws = node.dra.counters.draws
    wanted = {counter for index in members(devices) for counter, _ in draws[index]} if draws else set()
    rivals = (1 << index for index, own in enumerate(draws) if any(counter in wanted for counter, _ in own))
    return list(members(devices | union(rivals)))


def _named(holders: Sequence[Holder], node: NodeState) -> Iterator[tuple[tuple[str, str], str]]:
    """A pod and its claim may both have the device. The pod is the more useful one to name."""
    tasks = [one for one in holders if isinstance(one, Task)]
    for task in tasks:
        yield ("job", task.job.key) if task.job else ("pod", task.key), (task.node or node).name
    yield from ((("claim", claim.key), node.name) for claim in holders if not tasks)
