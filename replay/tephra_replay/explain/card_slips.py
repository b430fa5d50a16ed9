"""Words for a request that no node's cards could ever take, which is most often a slip of the pen."""

from collections.abc import Sequence

from msgspec.structs import replace

from tephra_daemon.cache.cards import ALL_CORES, Ask, CardKind, CardRequest, CardUse
from tephra_daemon.cache.devices.card_uses import Uses
from tephra_daemon.cache.model import NodeState
from tephra_events.manifests.cards import AVOID_TYPES, MODE, USE_TYPES
from tephra_replay.formatting import some


def card_slip(request: CardRequest, nodes: Sequence[NodeState]) -> str:
    """`nodes` are those that only their cards close to the pod."""
    inventories = list(dict.fromkeys(node.cards.unused for node in nodes if node.cards))
    kinds = list(dict.fromkeys(use.kind for cards in inventories for use in cards))
    if not kinds and (faulty := next((node for node in nodes if node.cards_fault), None)):
        return f"The cards of {faulty.name} cannot be used: {faulty.cards_fault}."
    if not kinds:
        return "No node open to it lists cards and offers their resources: check the device plugin."
    if not any(map(request.asks[0].suits, kinds)):
        return _unsuited(request.asks[0], kinds)
    slips = (_too_large(ask, kinds) or _too_many(ask, inventories) for ask in request.asks)
    return next(filter(None, slips), "No node's cards would hold all its containers together: ask for less.")


def largest_memory(kind: CardKind) -> int:
    """The most that one container can have."""
    return Ask(1, percent=100).memory_on(kind)


def _unsuited(ask: Ask, kinds: Sequence[CardKind]) -> str:
    if any(map(replace(ask, mode="").suits, kinds)):
        return f"No card of a type that it takes has the mode {ask.mode!r}: check {MODE}."
    types = some(sorted({kind.type for kind in kinds}), 3)
    if not any(map(Ask(1).suits, kinds)):
        return f"Only NVIDIA cards are shared, and those open to it are {types}."
    if ask.types:
        return f"No card's type contains {' or '.join(map(repr, ask.types))}: check {USE_TYPES} against {types}."
    return f"It avoids every type of card that is open to it: check {AVOID_TYPES} against {types}."


def _too_large(ask: Ask, kinds: Sequence[CardKind]) -> str:
    if any(ask.capacity(CardUse(kind)) for kind in kinds):
        return ""
    usable = [kind for kind in kinds if replace(ask, memory=0, percent=0, cores=0).capacity(CardUse(kind))]
    if not usable:
        return "Every card of a type that it takes is unhealthy or has no shares: check the device plugin."
    if not any(replace(ask, memory=0, percent=0).capacity(CardUse(kind)) for kind in usable):
        return f"A container asks for {ask.cores} cores of a card, which has {ALL_CORES}: ask for less."
    asked = f"{ask.percent}% of a card's memory" if ask.percent else f"memory {ask.memory} on one card"
    most = max(map(largest_memory, usable))
    return f"A container asks for {asked}, and no card open to it holds more than {most}: ask for less."


def _too_many(ask: Ask, inventories: Sequence[Uses]) -> str:
    most = max(sum(ask.capacity(use) > 0 for use in cards) for cards in inventories)
    if most >= ask.cards:
        return ""
    return f"A container asks for {ask.cards} cards, and no node has more than {most} that would do: ask for fewer."
