"""The states of shared GPUs, for metrics and listings. Pipelined and terminating pods count as using their GPUs."""

from collections import Counter
from typing import Literal, NamedTuple

from tephra_daemon.cache.cards import ALL_CORES, Ask, CardUse
from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.devices.card_uses import uses_on
from tephra_daemon.cache.model import Free
from tephra_daemon.cache.settings import SharingSettings

CardState = Literal["idle", "shared", "full", "unhealthy", "unusable"]
_SMALLEST, _WHOLE = Ask(1, memory=1), Ask(1, cores=ALL_CORES)


class CardTotals(NamedTuple):
    """A cluster's shared GPUs and their free memory by state, and the number of nodes whose GPUs cannot be read."""

    cards: Counter[CardState]
    free_memory: Counter[CardState]
    invalid_nodes: int


def card_state(use: CardUse, settings: SharingSettings) -> CardState:
    """A GPU is full if not even the smallest container would fit, and unusable if none would even when it is empty."""
    if not use.kind.healthy:
        return "unhealthy"
    smallest = _WHOLE if settings.mode == "gpu-number" else _SMALLEST
    if not smallest.capacity(CardUse(use.kind)):
        return "unusable"
    if not use.shares:
        return "idle"
    return "shared" if smallest.capacity(use) else "full"


def card_totals(cluster: Cluster) -> CardTotals | None:
    """The totals over all nodes, or None for a cluster that does not share GPUs."""
    if (settings := cluster.settings.sharing) is None:
        return None
    nodes, cards, free_memory = cluster.nodes.values(), Counter[CardState](), Counter[CardState]()
    for use, count in Counter(use for node in nodes for use in uses_on(node, Free.NOW)).items():
        state = card_state(use, settings)
        cards[state] += count
        free_memory[state] += count * max(use.kind.memory - use.memory, 0)
    return CardTotals(cards, free_memory, sum(bool(node.cards_fault) for node in nodes))
