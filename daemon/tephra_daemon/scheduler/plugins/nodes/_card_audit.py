"""Law 1 for a placed task's cards, with arithmetic of its own, so that it can catch a fault in the cache."""

from tephra_daemon.cache.cards import ALL_CORES, CardKind
from tephra_daemon.cache.model import ALLOCATED, BOUND, ON_NODE_NOW, Task
from tephra_events.model.devices import Device, cards_among


def misfit(task: Task) -> str | None:
    request, node = task.shape.cards, task.node
    if request is None or node is None:
        return None
    cards = cards_among(task.devices)
    distinct = {(device.position, device.device) for device in cards}
    if node.cards is None or len(distinct) != sum(ask.cards for ask in request.asks):
        return "to have its GPUs"
    for card in {device.device: None for device in cards}:
        kind = node.cards.unused[node.cards.index[card]].kind
        for counted in (ALLOCATED, ON_NODE_NOW) if task.status is BOUND else (ALLOCATED,):
            present = [
                d
                for other in node.tasks
                if counted[other.status]
                for d in cards_among(other.devices)
                if d.device == card
            ]
            if not _holds(kind, present):
                return f"to fit the GPU {card}"
    return None


def _holds(kind: CardKind, devices: list[Device]) -> bool:
    if not kind.healthy or len(devices) > kind.shares or sum(device.cores for device in devices) > ALL_CORES:
        return False
    if kind.instances:
        instances = {device.instance for device in devices}
        return len(instances) == len(devices) and len({name.rpartition("-")[0] for name in instances}) == 1
    return sum(device.memory for device in devices) <= kind.memory
