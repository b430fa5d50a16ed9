"""x"""

from tephra_daemon.cache.model import NodeState
from tephra_daemon.cache.resources import MAX_QUANTITY, Resources
from tephra_daemon.cache.shapes import Shape


def slots_on(node: NodeState, shape: Shape, freed: Resources | None = None) -> int:
    """How many pods of the shape the node will have room for."""
    allocatable, committed, slots = node.allocatable, node.committed, MAX_QUANTITY
    for name, amount in shape.request:
        fitting = (allocatable[name] - committed[name] + (freed[name] if freed else 0)) // amount
        if fitting < slots:
            slots = fitting
    return slots if slots > 0 else 0


def deficit_on(node: NodeState, shape: Shape, pods: int) -> dict[str, int]:
    """What must be freed for the node to have room for this many pods in all."""
    short = ((name, pods * amount + node.committed[name] - node.allocatable[name]) for name, amount in shape.request)
    return {name: amount for name, amount in short if amount > 0}
