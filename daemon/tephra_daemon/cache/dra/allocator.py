"""Choosing devices for some claims on one node, with backtracking, in the order of Kubernetes' allocator.

A `Problem` has only numbers, so nodes that are alike share it, and the answers to it.
"""

from collections.abc import Hashable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct

from tephra_daemon.cache.dra.counters import Counters
from tephra_daemon.cache.dra.masks import union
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


class Problem(Struct, frozen=True, cache_hash=True):
    """Some claims, set against the devices of a node."""

    size: int
    requests: tuple[Request, ...]
    constraints: tuple[Constraint, ...]
    counters: Counters


Solution = tuple[tuple[int, tuple[int, ...]], ...]
"""For each request, the index of the choice that won, and its devices."""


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
    free, most = (1 << problem.size) - 1 & ~used & ~problem.counters.overdrawing(used), UNLIMITED
    exclusive = [request.choices for request in problem.requests if not any(c.admin_access for c in request.choices)]
    for choices in exclusive:
        most = min(most, sum(_times(problem, choice, free) for choice in choices if choice.devices))
    if needed := sum(min(choice.devices for choice in choices if choice.devices) for choices in exclusive):
        eligible = union(choice.eligible for choices in exclusive for choice in choices)
        most = min(most, problem.counters.most_among(free & eligible, used) // needed)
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
    start = _State(used, 0, allowed, problem.counters.left(used), problem.counters.overdrawing(used))
    return _Search(problem, kinds, order or range(problem.size)).from_request(0, start)


class _State(NamedTuple):
    used: int
    in_claim: int
    allowed: tuple[int, ...]
    """By each constraint."""
    left: tuple[int, ...]
    """Of each counter."""
    overdrawing: int


class _Search:
    def __init__(self, problem: Problem, kinds: Sequence[Hashable], order: Sequence[int]) -> None:
        self._problem, self._kinds, self._order, self._steps = problem, kinds, order, 0

    def from_request(self, index: int, state: _State) -> Iterator[Solution]:
        requests = self._problem.requests
        if index == len(requests):
            yield ()
            return
        state = state._replace(in_claim=0) if requests[index].starts_claim else state
        later = requests[index + 1 :]
        for won, choice in enumerate(requests[index].choices if self._might_be_met(later, state) else ()):
            if 0 < choice.devices <= MOST_DEVICES_IN_CLAIM - state.in_claim.bit_count():
                for taken, after in self._picks(choice, choice.devices, self._order, state, later):
                    yield from (((won, taken), *rest) for rest in self.from_request(index + 1, after))

    def _might_be_met(self, requests: Sequence[Request], state: _State) -> bool:
        """Each by itself. It keeps an early request from being tried in every way that leaves a later one nothing."""
        state = state._replace(in_claim=0) if requests else state
        return all(any(0 < c.devices <= self._open(c, state).bit_count() for c in one.choices) for one in requests)

    def _open(self, choice: Choice, state: _State) -> int:
        devices = choice.eligible & ~state.in_claim
        for constraint in choice.constraints:
            devices &= state.allowed[constraint]
        return devices if choice.admin_access else devices & ~state.used & ~state.overdrawing

    def _picks(
        self, choice: Choice, count: int, among: Sequence[int], state: _State, later: Sequence[Request]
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
                if self._might_be_met(later, then := self._after(choice, device, state)):
                    rest = self._picks(choice, count - 1, among[position + 1 :], then, later)
                    yield from (((device, *taken), after) for taken, after in rest)

    def _after(self, choice: Choice, device: int, state: _State) -> _State:
        allowed, counters, in_claim = list(state.allowed), self._problem.counters, state.in_claim | 1 << device
        for index in choice.constraints:
            constraint = self._problem.constraints[index]
            allowed[index] &= ~constraint.peers[device] if constraint.distinct else constraint.peers[device]
        used = state.used if choice.admin_access else state.used | 1 << device
        if choice.admin_access or not counters.draws:
            return _State(used, in_claim, tuple(allowed), state.left, state.overdrawing)
        left, draws = list(state.left), dict(counters.draws[device])
        for counter, amount in draws.items():
            left[counter] -= amount
        return _State(used, in_claim, tuple(allowed), tuple(left), state.overdrawing | counters.short_of(left, draws))
