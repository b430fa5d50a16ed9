"""What keeps a pod off each card. The scheduler's own test is asked again, with one part of its use at a time."""

from collections.abc import Iterator, Mapping
from heapq import nsmallest

from msgspec import Struct
from msgspec.structs import replace

from tephra_daemon.cache.cards import ALL_CORES, AWAITS_A_CORE, SAME_JOB, Ask, CardRequest, CardUse
from tephra_daemon.cache.devices.card_fit import CardFit
from tephra_daemon.cache.devices.card_uses import uses_on
from tephra_daemon.cache.model import Free, NodeState
from tephra_daemon.scheduler.placement.fit import Fit
from tephra_replay.explain.card_slips import card_slip, largest_memory

_MOST_NODES = 4


class CardRoom(Struct, frozen=True):
    """What keeps the pod off one card. A node whose cards cannot be read has one of these, with no `card`."""

    node: str
    card: str
    why: str


class Cards(Struct, frozen=True):
    """How the cards looked to a pod, on the few nodes that come nearest to taking it."""

    cards: list[CardRoom]
    slip: str
    """If no node's cards could ever take it: a sentence on what it asks for, against what there is."""


def cards_for(fit: Fit, rejected: Mapping[str, int]) -> Cards | None:
    """None unless cards are among what keeps it off the nodes."""
    if (request := fit.shape.cards) is None:
        return None
    devices, table = CardFit(request), fit.cluster.table
    own = {name for name, _ in devices.node_rules(table, fit.view.admitted)}
    if rejected.keys().isdisjoint({*own, devices.rule, *(f"Insufficient {name}" for name in request.resources)}):
        return None
    others = [rule.passed for rule in fit.view.rules if rule.name not in own]
    nodes = [node for node in table.nodes if all(passed[node.row] for passed in others)]
    closed = (node for node in nodes if (node.cards or node.cards_fault) and not devices.slots_on(node, Free.LATER))
    nearest = nsmallest(_MOST_NODES, closed, key=lambda node: (not fit.view.admitted[node.row], -_most_free(node)))
    ever_fits = not nodes or any(devices.slots_on(node, Free.WHEN_EMPTY) for node in nodes)
    rooms = [room for node in nearest for room in _rooms(request, node)]
    return Cards(rooms, "" if ever_fits else card_slip(request, nodes))


def _most_free(node: NodeState) -> int:
    return max((use.kind.memory - use.memory for use in uses_on(node, Free.LATER) if use.kind.healthy), default=0)


def _rooms(request: CardRequest, node: NodeState) -> Iterator[CardRoom]:
    if node.cards is None:
        yield CardRoom(node.name, "", node.cards_fault)
        return
    for name, use in zip(node.cards.names, uses_on(node, Free.LATER, (), request.job), strict=True):
        yield CardRoom(node.name, name, _why(request, use))


def _why(request: CardRequest, use: CardUse) -> str:
    """The node as a whole does not fit, so a card that has room is not enough."""
    asks = request.asks
    for ask, (position, name) in zip(asks, request.containers, strict=True):
        if not ask.capacity(use):
            return f"{f'for container {name or position}: ' * (len(asks) > 1)}{_obstacle(ask, use)}"
    if len(asks) > 1:
        return "has room for any one container, but the node not for all"
    return f"has room, but the pod needs {asks[0].cards} such cards"


def _obstacle(ask: Ask, use: CardUse) -> str:
    kind, memory = use.kind, ask.memory_on(use.kind)
    if not kind.healthy:
        return "is unhealthy"
    if not ask.suits(kind):
        mode = "mig" if kind.instances else "hami-core"
        return f"has the mode {mode}" if replace(ask, mode="").suits(kind) else f"is of the type {kind.type}"
    if not ask.capacity(CardUse(kind)):
        wanted = f"memory {memory}{f' and {ask.cores} cores' * bool(ask.cores)}"
        return f"could never give {wanted}; it holds {largest_memory(kind)}" if kind.shares else "has no shares"
    if not ask.capacity(CardUse(kind, memory=use.memory, instances=use.instances)):
        if kind.instances:
            return f"has no free MIG instance that holds {memory}"
        return f"has memory {max(kind.memory - use.memory, 0)} free, and {memory} is needed"
    if not ask.capacity(CardUse(kind, shares=use.shares)):
        return "is in use, and it needs a whole card" if ask.cores == ALL_CORES else "has no share left"
    if not ask.capacity(CardUse(kind, cores=use.cores, marks=use.marks & AWAITS_A_CORE)):
        left = max(ALL_CORES - use.cores, 0)
        return f"has {left} cores free, and it needs {ask.cores}" if left else "has no cores left"
    if not ask.capacity(CardUse(kind, marks=use.marks & SAME_JOB)):
        return "has a pod of its own job, which is spread"
    return "has a pod under the same exclusive rule"
