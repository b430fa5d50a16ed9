"""The lightest set of victims that makes up some deficits: a resource on a node, quota, or pods in the way."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate

from tephra_daemon.scheduler.framework.interface import EvictionBudget
from tephra_daemon.scheduler.framework.victim import Victim
from tephra_daemon.scheduler.victims.filter import VictimFilter, VictimSet

Vector = tuple[int, ...]
Offered = Sequence[tuple[Victim, Vector]]

_STEPS = 1500
_SCALE = 1024

Item = tuple[int, Vector]
"""A victim's weight, and what it gives."""


def cheapest_cover(deficit: Vector, offered: Offered, victim_filter: VictimFilter | None) -> list[Victim] | None:
    """`offered` is in order of weight, and earlier victims win ties. Exact unless the steps run out."""
    victims, items = _useful(deficit, offered)
    # The filter rarely objects, and without it the answer is the same for all nodes that look alike.
    chosen = _unfiltered(deficit, items) if len(items) <= 64 else _Cover(deficit, items, None).solve()
    found = None if chosen is None else [victims[index] for index in chosen]
    return (
        found
        if found is None or victim_filter is None or victim_filter.allows(found)
        else filtered_cover(deficit, offered, victim_filter)
    )


def filtered_cover(deficit: Vector, offered: Offered, victim_filter: VictimFilter) -> list[Victim] | None:
    """With the filter asked at every step."""
    if not _budgets_suffice(deficit, offered, victim_filter):
        return None
    victims, items = _useful(deficit, offered)
    chosen = _Cover(deficit, items, (VictimSet(victim_filter), victims)).solve()
    return None if chosen is None else [victims[index] for index in chosen]


def _budgets_suffice(deficit: Vector, offered: Offered, victim_filter: VictimFilter) -> bool:
    """The search would try every choice among budgeted victims to find that out."""
    by_budget: dict[EvictionBudget | None, list[Vector]] = {}
    for victim, gives in offered:
        by_budget.setdefault(victim_filter.eviction_budget(victim), []).append(gives)

    def most(dimension: int, eviction_budget: EvictionBudget | None) -> int:
        amounts = sorted((gives[dimension] for gives in by_budget[eviction_budget]), reverse=True)
        return sum(amounts[: eviction_budget.victims] if eviction_budget else amounts)

    return all(
        sum(most(d, eviction_budget) for eviction_budget in by_budget) >= amount for d, amount in enumerate(deficit)
    )


def _useful(deficit: Vector, offered: Offered) -> tuple[list[Victim], tuple[Item, ...]]:
    useful = [(victim, gives) for victim, gives in offered if any(gives)]
    items = [(victim.weight, tuple(map(min, gives, deficit))) for victim, gives in useful]
    return [victim for victim, _ in useful], tuple(items)


@lru_cache(maxsize=4096)
def _unfiltered(deficit: Vector, items: tuple[Item, ...]) -> Sequence[int] | None:
    return _Cover(deficit, items, None).solve()


class _Cover:
    """A branch-and-bound search for the lightest items that cover a deficit."""

    def __init__(self, deficit: Vector, items: Sequence[Item], filtered: tuple[VictimSet, list[Victim]] | None) -> None:
        self._deficit, self._items, self._filtered = deficit, items, filtered
        self._weights = [weight for weight, _ in items]
        self._path: list[int] = []
        self._lefts = [deficit]
        self._weight = 0
        columns = [[gives[d] for _, gives in reversed(items)] for d in range(len(deficit))]
        self._sums_from = [[*reversed(list(accumulate(column))), 0] for column in columns]
        self._most_from = [[*reversed(list(accumulate(column, max))), 0] for column in columns]

    def solve(self) -> Sequence[int] | None:
        if any(sums[0] < amount for sums, amount in zip(self._sums_from, self._deficit, strict=True)):
            return None
        best = self._greedy()
        # One above the greedy weight, so that an equal set of earlier victims replaces it.
        bound = 1 + sum(self._weights[index] for index in (range(len(self._items)) if best is None else best))
        index = 0
        for _ in range(_STEPS + len(self._items)):
            if self._covered():
                best, bound = list(self._path), self._weight
            elif self._promising(index, bound):
                self._take(index)
                index += 1
                continue
            if not self._path:
                break
            index = self._after_equal(self._drop())
        return best

    def _greedy(self) -> list[int] | None:
        """Take the most useful for their weight, then give back the heaviest that are not needed after all."""

        def cost_of(index: int) -> int:
            weight, gives = self._items[index]
            use = sum(
                1 + amount * _SCALE // whole for amount, whole in zip(gives, self._deficit, strict=True) if amount
            )
            return weight * _SCALE * _SCALE // use

        for index in sorted(range(len(self._items)), key=cost_of):
            if not self._covered():
                self._take(index)
        chosen, left, covered = sorted(self._path), self._lefts[-1], self._covered()
        while self._path:
            self._drop()
        for index in reversed(chosen.copy()):
            without = tuple(a + b for a, b in zip(left, self._items[index][1], strict=True))
            if max(without) <= 0:
                chosen.remove(index)
                left = without
        return chosen if covered else None

    def _covered(self) -> bool:
        return max(self._lefts[-1]) <= 0

    def _promising(self, index: int, bound: int) -> bool:
        fewest = 0
        for left, sums, most in zip(self._lefts[-1], self._sums_from, self._most_from, strict=True):
            if left > 0:
                if sums[index] < left:
                    return False
                fewest = max(fewest, -(-left // most[index]))
        return self._weight + fewest * self._weights[index] < bound

    def _take(self, index: int) -> None:
        """Only if it helps, and the filter allows it."""
        weight, gives = self._items[index]
        pairs = list(zip(self._lefts[-1], gives, strict=True))
        if not any(left > 0 and amount for left, amount in pairs):
            return
        if self._filtered is None or self._filtered[0].add(self._filtered[1][index]):
            self._path.append(index)
            self._lefts.append(tuple(left - amount for left, amount in pairs))
            self._weight += weight

    def _drop(self) -> int:
        index = self._path.pop()
        self._lefts.pop()
        self._weight -= self._weights[index]
        if self._filtered:
            self._filtered[0].pop()
        return index

    def _after_equal(self, dropped: int) -> int:
        """Taking an equal item in its place would only repeat the search."""
        index = dropped + 1
        while index < len(self._items) and self._items[index] == self._items[dropped]:
            if self._filtered and self._filtered[1][index].job is not self._filtered[1][dropped].job:
                break
            index += 1
        return index
