"""The CPUs that a kubelet's static CPU manager would pin to a pod, counted by NUMA node."""

from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

from tephra_events.model.numa import TopologyPolicy

Counts = tuple[int, ...]
"""CPUs on each NUMA node."""


class CpuRequest(NamedTuple):
    """What a Guaranteed pod asks of a node's CPU and topology managers."""

    containers: tuple[int, ...]
    policy: str


@lru_cache(maxsize=65536)
def picks(
    policy: TopologyPolicy, sizes: Counts, free: Counts, containers: tuple[int, ...]
) -> tuple[Counts, ...] | None:
    """Each container's CPUs. None if the free ones are too few, or lie so that the policy does not admit the pod."""
    found = []
    for cpus in containers:
        hint = _best_hint(free, cpus)
        if hint is None or not _admits(policy, len(hint), len(_best_hint(sizes, cpus) or ())):
            return None
        found.append(_take(hint, sizes, free, cpus))
        free = less(free, found[-1])
    return tuple(found)


@lru_cache(maxsize=65536)
def pods_admitted(policy: TopologyPolicy, sizes: Counts, free: Counts, containers: tuple[int, ...]) -> int:
    """One after another."""
    pods = 0
    while taken := picks(policy, sizes, free, containers):
        pods, free = pods + 1, less(free, *taken)
    return pods


def less(free: Counts, *taken: Counts) -> Counts:
    return tuple(left - sum(others) for left, *others in zip(free, *taken, strict=True))


def _best_hint(free: Counts, cpus: int) -> tuple[int, ...] | None:
    """The fewest NUMA nodes that have enough, and of those the lowest bit mask."""
    for width in range(1, len(free) + 1):
        enough = [hint for hint in combinations(range(len(free)), width) if sum(free[i] for i in hint) >= cpus]
        if enough:
            return min(enough, key=lambda hint: hint[::-1])
    return None


def _admits(policy: TopologyPolicy, width: int, preferred_width: int) -> bool:
    if policy == "single-numa-node":
        return width == 1
    return policy != "restricted" or width <= preferred_width


def _take(hint: tuple[int, ...], sizes: Counts, free: Counts, cpus: int) -> Counts:
    """As the kubelet does, it takes whole NUMA nodes first, and then from the one that has the least left."""
    taken = [0] * len(free)
    for index in sorted(hint, key=lambda index: (not free[index] == sizes[index] <= cpus, free[index])):
        taken[index] = min(free[index], cpus - sum(taken))
    return tuple(taken)
