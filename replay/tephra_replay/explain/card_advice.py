"""Advice for a request that the shared GPUs of no node could ever meet. Most often the request has a typo."""

from collections.abc import Sequence

from msgspec.structs import replace

from tephra_daemon.cache.cards import ALL_CORES, Ask, CardKind, CardRequest, CardUse
from tephra_daemon.cache.devices.card_uses import Uses
from tephra_daemon.cache.model import NodeState
from tephra_events.manifests.cards import AVOID_TYPES, MODE, USE_TYPES
from tephra_replay.formatting import some

_LIKELY_BYTES = 10**6
"""So much GPU memory comes from a suffix, as in `7Gi` or `500M`."""


def advice_on_cards(request: CardRequest, nodes: Sequence[NodeState]) -> str:
    """`nodes` are the eligible ones: only their GPUs keep the pod off them."""
    inventories = list(dict.fromkeys(node.cards.unused for node in nodes if node.cards))
    kinds = list(dict.fromkeys(use.kind for cards in inventories for use in cards))
    if not kinds and (faulty := next((node for node in nodes if node.cards_fault), None)):
        return f"The GPUs of {faulty.name} cannot be used: {faulty.cards_fault}."
    if not kinds:
        return "No eligible node reports shared GPUs and offers their resources: check the device plugin."
    if not any(map(request.asks[0].suits, kinds)):
        return _unsuited(request.asks[0], kinds)
    texts = (_too_large(ask, kinds) or _too_many(ask, inventories) for ask in request.asks)
    return next(filter(None, texts), "No node's GPUs can fit all of its containers together: ask for less.")


def largest_memory(kind: CardKind) -> int:
    """The most that one container can have."""
    return Ask(1, percent=100).memory_on(kind)


def _unsuited(ask: Ask, kinds: Sequence[CardKind]) -> str:
    if any(map(replace(ask, mode="").suits, kinds)):
        return f"No GPU of a type that it accepts has the mode {ask.mode!r}: check {MODE}."
    types = some(sorted({kind.type for kind in kinds}), 3)
    if not any(map(Ask(1).suits, kinds)):
        return f"Only NVIDIA GPUs can be shared, and the eligible nodes have {types}."
    if ask.types:
        return f"No GPU's type contains {' or '.join(map(repr, ask.types))}: check {USE_TYPES} against {types}."
    return f"It excludes every type of GPU on the eligible nodes: check {AVOID_TYPES} against {types}."


def _too_large(ask: Ask, kinds: Sequence[CardKind]) -> str:
    if any(ask.capacity(CardUse(kind)) for kind in kinds):
        return ""
    usable = [kind for kind in kinds if replace(ask, memory=0, percent=0, cores=0).capacity(CardUse(kind))]
    if not usable:
        return "Every GPU of a type that it accepts is unhealthy or has no shares: check the device plugin."
    if not any(replace(ask, memory=0, percent=0).capacity(CardUse(kind)) for kind in usable):
        return f"A container asks for {ask.cores} cores of a GPU, which has only {ALL_CORES}: ask for less."
    asked = f"{ask.percent}% of a GPU's memory" if ask.percent else f"GPU memory {ask.memory}"
    most = max(map(largest_memory, usable))
    fix = "write it as a plain number of MiB, with no suffix" if ask.memory >= _LIKELY_BYTES else "ask for less"
    return f"A container asks for {asked}, but no eligible GPU has more than {most}: {fix}."


def _too_many(ask: Ask, inventories: Sequence[Uses]) -> str:
    most = max(sum(ask.capacity(use) > 0 for use in cards) for cards in inventories)
    if most >= ask.cards:
        return ""
    return f"A container asks for {ask.cards} GPUs, but no node has more than {most} that match: ask for fewer."
