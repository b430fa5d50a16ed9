"""Which of a node's DRA devices are in use, and by whom."""

from collections.abc import Collection

from tephra_daemon.cache.model import ALLOCATED, ClaimState, Free, NodeState, Task

Holder = Task | ClaimState


def stays(holder: Holder) -> bool:
    """Whether it will still hold its devices once the terminating pods have gone."""
    return bool(ALLOCATED[holder.status]) if isinstance(holder, Task) else holder.is_kept


def holders_of(node: NodeState, index: int) -> Collection[Holder]:
    return node.claim_use.holders.get(node.dra.devices[index].id, ())


def in_use(node: NodeState, when: Free, gone: Collection[Task] = ()) -> int:
    """As it is without the tasks that are `gone`."""
    inventory = node.dra
    if when is Free.WHEN_EMPTY or not inventory.devices:
        return 0
    if gone:
        return inventory.earmarked | _held(node, gone)[1]
    if inventory.in_use[0] != node.version:
        inventory.in_use = node.version, *_held(node, ())
    return inventory.earmarked | inventory.in_use[1 if when is Free.NOW else 2]


def _held(node: NodeState, gone: Collection[Task]) -> tuple[int, int]:
    now = later = 0
    holders = node.claim_use.holders
    for device, index in node.dra.index.items():
        for holder in holders.get(device, ()):
            now |= 1 << index
            if stays(holder) and holder not in gone:
                later |= 1 << index
                break
    return now, later
