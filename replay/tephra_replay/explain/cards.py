"""What keeps a pod off each shared GPU. The scheduler's own test is run on each part of the GPU's use in turn."""

from collections.abc import Iterator, Mapping
from heapq import nsmallest

from msgspec import Struct
from msgspec.structs import replace

from tephra_daemon.cache.cards import ALL_CORES, AWAITS_A_CORE, SAME_JOB, Ask, CardRequest, CardUse
from tephra_daemon.cache.devices.card_fit import CardFit
from tephra_daemon.cache.devices.card_uses import uses_on
from tephra_daemon.cache.model import Free, NodeState
from tephra_daemon.scheduler.placement.fit import Fit
from tephra_replay.explain.card_advice import advice_on_cards, largest_memory

_MOST_NODES = 4


class CardObstacle(Struct, frozen=True):
    """What keeps the pod off one GPU. A node whose GPUs cannot be read has one of these, with no `card`."""

    node: str
    card: str
    why: str


class Cards(Struct, frozen=True):
    """The shared GPUs of the few nodes that come closest to fitting a pod."""

    cards: list[CardObstacle]
    slip: str
    """Advice on the request, if the GPUs of no node could ever meet it."""


def cards_for(fit: Fit, rejected: Mapping[str, int]) -> Cards | None:
    """None unless shared GPUs are among the reasons that the pod does not fit."""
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
    obstacles = [one for node in nearest for one in _obstacles(request, node)]
    return Cards(obstacles, "" if ever_fits else advice_on_cards(request, nodes))


def _most_free(node: NodeState) -> int:
    return max((use.kind.memory - use.memory for use in uses_on(node, Free.LATER) if use.kind.healthy), default=0)


def _obstacles(request: CardRequest, node: NodeState) -> Iterator[CardObstacle]:
    if node.cards is None:
        yield CardObstacle(node.name, "", node.cards_fault)
        return
    for name, use in zip(node.cards.names, uses_on(node, Free.LATER, (), request.job), strict=True):
        yield CardObstacle(node.name, name, _why(request, use))


def _why(request: CardRequest, use: CardUse) -> str:
    """The node as a whole does not fit, so a GPU with enough free capacity is not enough."""
    asks = request.asks
    for ask, (position, name) in zip(asks, request.containers, strict=True):
        if not ask.capacity(use):
            return f"{f'for container {name or position}: ' * (len(asks) > 1)}{_obstacle(ask, use)}"
    if len(asks) > 1:
        return "fits any one container, but the node cannot fit them all"
    return f"fits, but the pod needs {asks[0].cards} such GPUs"


def _obstacle(ask: Ask, use: CardUse) -> str:
    kind, memory = use.kind, ask.memory_on(use.kind)
    if not kind.healthy:
        return "is unhealthy"
    if not ask.suits(kind):
        mode = "mig" if kind.instances else "hami-core"
        return f"has the mode {mode}" if replace(ask, mode="").suits(kind) else f"is of the type {kind.type}"
    if not ask.capacity(CardUse(kind)):
        wanted = f"GPU memory {memory}{f' and {ask.cores} cores' * bool(ask.cores)}"
        return f"is too small for {wanted}: it has {largest_memory(kind)}" if kind.shares else "has no shares"
    if not ask.capacity(CardUse(kind, memory=use.memory, instances=use.instances)):
        if kind.instances:
            return f"has no free MIG instance with GPU memory {memory}"
        return f"has GPU memory {max(kind.memory - use.memory, 0)} free, and {memory} is needed"
    if not ask.capacity(CardUse(kind, shares=use.shares)):
        return "is in use, and the pod needs a whole GPU" if ask.cores == ALL_CORES else "has no share left"
    if not ask.capacity(CardUse(kind, cores=use.cores, marks=use.marks & AWAITS_A_CORE)):
        left = max(ALL_CORES - use.cores, 0)
        return f"has {left} cores free, and the pod needs {ask.cores}" if left else "has no cores left"
    if not ask.capacity(CardUse(kind, marks=use.marks & SAME_JOB)):
        return "already has a pod of this job, whose pods must use separate GPUs"
    return "has a pod under the same exclusive rule"
