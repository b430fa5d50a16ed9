"""Choosing devices for some claims on one node, with backtracking, in the order of Kubernetes' allocator.

A `Problem` has only numbers, so nodes that are alike share it, and the answers to it.
"""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import lru_cache, reduce
from operator import or_
from typing import NamedTuple

from msgspec import Struct

from tephra_events.model.dra import MOST_DEVICES_IN_CLAIM

UNLIMITED = 2**31
_MOST_STEPS = 20_000
"""Devices tried in one search. A node that needs more counts as not fitting."""


class Choice(NamedTuple):
    """An option of a request: which devices will do, and how many it takes. With none it cannot be met."""

    eligible: int
    devices: int
    admin_access: bool
    constraints: tuple[int, ...]


class Request(NamedTuple):
    """A request of one of the claims."""

    starts_claim: bool
    choices: tuple[Choice, ...]


class Constraint(NamedTuple):
    """A matchAttribute or a distinctAttribute."""

    peers: tuple[int, ...]
    """For each device, those that have its value of the attribute. Zero if it has none."""
    distinct: bool


class Counters(Struct, frozen=True, cache_hash=True):
    """A node's shared counters."""

    limits: tuple[int, ...] = ()
    draws: tuple[tuple[tuple[int, int], ...], ...] = ()
    """For each device, the index and amount of each counter that it consumes. Empty if no device has any."""

    def left(self, used: int) -> tuple[int, ...]:
        left = list(self.limits)
        for device in members(used) if self.draws else ():
            for counter, amount in self.draws[device]:
                left[counter] -= amount
        return tuple(left)

    def overdrawn(self, used: int, taken: int) -> dict[int, int]:
        """By how much, for those that the `taken` devices draw on."""
        left = self.left(used | taken)
        drawn = (counter for device in members(taken) for counter, _ in self.draws[device]) if self.draws else ()
        return {counter: -left[counter] for counter in drawn if left[counter] < 0}

    def overdrawing(self, left: Sequence[int], among: int) -> int:
        """The devices for which too little is left."""
        devices = members(among) if self.draws else ()
        return sum([1 << one for one in devices if any(left[counter] < n for counter, n in self.draws[one])])


class Problem(Struct, frozen=True, cache_hash=True):
    """Some claims, set against the devices of a node."""

    size: int
    requests: tuple[Request, ...]
    constraints: tuple[Constraint, ...]
    counters: Counters


Solution = tuple[tuple[int, tuple[int, ...]], ...]
"""For each request, the index of the choice that won, and its devices."""


def members(mask: int) -> list[int]:
    return [index for index in range(mask.bit_length()) if mask >> index & 1]


def union(masks: Iterable[int]) -> int:
    return reduce(or_, masks, 0)


def taken_by(problem: Problem, solution: Solution) -> int:
    """The devices that it puts to use."""
    pairs = zip(problem.requests, solution, strict=True)
    return union(1 << one for request, (won, taken) in pairs if not request.choices[won].admin_access for one in taken)


@lru_cache(maxsize=4096)
def interned(problem: Problem) -> Problem:
    """Identical objects compare quickly."""
    return problem


@lru_cache(maxsize=4096)
def kinds_of(problem: Problem) -> tuple[Hashable, ...]:
    """It is equal for devices that can take each other's place."""
    masks = [choice.eligible for request in problem.requests for choice in request.choices]
    draws, kinds = problem.counters.draws, dict[Hashable, int]()
    traits = (
        (*[mask >> one & 1 for mask in masks], *[c.peers[one] for c in problem.constraints], draws and draws[one])
        for one in range(problem.size)
    )
    return tuple(kinds.setdefault(trait, len(kinds)) for trait in traits)


@lru_cache(maxsize=65536)
def first_solution(problem: Problem, used: int) -> Solution | None:
    return next(solutions(problem, used), None)


@lru_cache(maxsize=65536)
def most_solutions(problem: Problem, used: int) -> int:
    """An upper bound on how often it can be solved. It is exact for one request with at most one matchAttribute."""
    if first_solution(problem, used) is None:
        return 0
    counters, most = problem.counters, UNLIMITED
    free = (1 << problem.size) - 1 & ~used
    free &= ~counters.overdrawing(counters.left(used), free)
    exclusive = [request.choices for request in problem.requests if not any(c.admin_access for c in request.choices)]
    for choices in exclusive:
        most = min(most, sum(_times(problem, choice, free) for choice in choices if choice.devices))
    if needed := sum(min(choice.devices for choice in choices if choice.devices) for choices in exclusive):
        most = min(most, (free & union(c.eligible for choices in exclusive for c in choices)).bit_count() // needed)
    return most


def _times(problem: Problem, choice: Choice, free: int) -> int:
    matched = (c for c in map(problem.constraints.__getitem__, choice.constraints) if not c.distinct)
    groups = set(next(matched, Constraint((free,), False)).peers)
    return sum((group & free & choice.eligible).bit_count() // choice.devices for group in groups)


def solutions(
    problem: Problem, used: int, traits: Sequence[Hashable] | None = None, order: Sequence[int] | None = None
) -> Iterator[Solution]:
    """Of devices that are alike, also in their `traits`, only the first in `order` are tried."""
    kinds = kinds_of(problem) if traits is None else tuple(zip(kinds_of(problem), traits, strict=True))
    allowed = tuple(union(constraint.peers) for constraint in problem.constraints)
    start = _State(used, 0, allowed, problem.counters.left(used))
    return _Search(problem, kinds, order or range(problem.size)).from_request(0, start)


class _State(NamedTuple):
    used: int
    in_claim: int
    allowed: tuple[int, ...]
    """By each constraint."""
    left: tuple[int, ...]
    """Of each counter."""


class _Search:
    def __init__(self, problem: Problem, kinds: Sequence[Hashable], order: Sequence[int]) -> None:
        self._problem, self._kinds, self._order, self._steps = problem, kinds, order, 0

    def from_request(self, index: int, state: _State) -> Iterator[Solution]:
        requests = self._problem.requests
        if index == len(requests):
            yield ()
            return
        state = state._replace(in_claim=0) if requests[index].starts_claim else state
        if not all(self._might_be_met(request, state._replace(in_claim=0)) for request in requests[index + 1 :]):
            return
        for won, choice in enumerate(requests[index].choices):
            if 0 < choice.devices <= MOST_DEVICES_IN_CLAIM - state.in_claim.bit_count():
                for taken, after in self._picks(choice, choice.devices, self._order, state):
                    yield from (((won, taken), *rest) for rest in self.from_request(index + 1, after))

    def _might_be_met(self, request: Request, state: _State) -> bool:
        return any(0 < choice.devices <= self._open(choice, state).bit_count() for choice in request.choices)

    def _open(self, choice: Choice, state: _State) -> int:
        devices = choice.eligible & ~state.in_claim
        for constraint in choice.constraints:
            devices &= state.allowed[constraint]
        if choice.admin_access:
            return devices
        devices &= ~state.used
        return devices & ~self._problem.counters.overdrawing(state.left, devices)

    def _picks(
        self, choice: Choice, count: int, among: Sequence[int], state: _State
    ) -> Iterator[tuple[tuple[int, ...], _State]]:
        if not count:
            yield (), state
            return
        devices, tried = self._open(choice, state), set[Hashable]()
        among = [device for device in among if devices >> device & 1]
        for position, device in enumerate(among[: max(len(among) - count + 1, 0)]):
            # A device in use can stand in for a free one only under admin access, and not the other way round.
            kind = self._kinds[device], state.used >> device & 1
            if kind not in tried and self._steps < _MOST_STEPS:
                tried.add(kind)
                self._steps += 1
                rest = self._picks(choice, count - 1, among[position + 1 :], self._after(choice, device, state))
                yield from (((device, *taken), after) for taken, after in rest)

    def _after(self, choice: Choice, device: int, state: _State) -> _State:
        allowed, left, draws = list(state.allowed), list(state.left), self._problem.counters.draws
        for index in choice.constraints:
            constraint = self._problem.constraints[index]
            allowed[index] &= ~constraint.peers[device] if constraint.distinct else constraint.peers[device]
        for counter, amount in draws[device] if draws and not choice.admin_access else ():
            left[counter] -= amount
        used = state.used if choice.admin_access else state.used | 1 << device
        return _State(used, state.in_claim | 1 << device, tuple(allowed), tuple(left))
