"""A pod's ResourceClaims as a kind of device."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from tephra_daemon.cache.claims import as_device
from tephra_daemon.cache.devices.claim_shortfalls import each_shortfall, shortfall_of
from tephra_daemon.cache.devices.claim_survey import survey
from tephra_daemon.cache.devices.claim_uses import holders_of, in_use, stays
from tephra_daemon.cache.devices.interface import DeviceOrder, KindFit, Shortfall
from tephra_daemon.cache.devices.node_figures import node_figures
from tephra_daemon.cache.dra.allocator import (
    Problem,
    Solution,
    first_solution,
    kinds_of,
    most_solutions,
    solutions,
    taken_by,
)
from tephra_daemon.cache.dra.masks import members, union
from tephra_daemon.cache.dra.requests import AskedClaim, ClaimsRequest
from tephra_daemon.cache.matching import matches_any_term
from tephra_daemon.cache.model import Free, NodeState, Task
from tephra_daemon.cache.node_masks import any_term_mask, everywhere
from tephra_daemon.cache.resources import Pairs
from tephra_daemon.cache.shapes import Shape
from tephra_daemon.cache.table import Floats, Ints, Mask, NodeTable
from tephra_events.model.devices import Devices
from tephra_events.model.dra import MOST_CONSUMERS, AllocatedDevice
from tephra_events.model.reasons import Details

SELECTOR_ERROR, NO_SUITABLE_DEVICES = "DeviceSelectorError", "NoSuitableDevices"
_SCORE_OF_OPTION = 200.0  # as much as kube-scheduler gives the whole of its DRA score
_MOST_CHARGES, _MOST_COMPARED = 8, 32


class _Remainder(NamedTuple):
    """What is left to do for one pod on one node."""

    allocated: dict[str, tuple[AllocatedDevice, ...]]
    """By the name of the pod's entry."""
    claims: tuple[AskedClaim, ...]
    """The others."""
    problem: Problem
    used: int


class ClaimFit(KindFit):
    """A pod's claims, set against the devices that the nodes reach."""

    rule, kinds = "NoFreeDevices", ("dra",)

    def __init__(self, request: ClaimsRequest) -> None:
        self._request = request
        self._named = [claim for claim in request.claims if claim.key]
        self._own = tuple(claim for claim in request.claims if not claim.key)

    def within(self, most: Pairs) -> "ClaimFit":
        """Without the options that take more of a class than this."""
        return ClaimFit(replace(self._request, most=most))

    @property
    def counts_exactly(self) -> bool:
        claim, *others = self._request.claims
        is_one_option = not others and [len(request) for request in claim.requests] == [1]
        is_matched = [constraint.distinct for constraint in claim.constraints] in ([], [False])
        return self._request.is_local and is_one_option and is_matched

    @property
    def resources(self) -> tuple[str, ...]:
        return self._request.resources

    def node_rules(self, table: NodeTable, admitted: Mask) -> Iterator[tuple[str, Mask]]:
        for allocation in (claim.allocation for claim in self._named if claim.allocation):
            reached = any_term_mask(allocation.node_selector, table)
            yield "ClaimAllocatedElsewhere", reached
            admitted = admitted & reached
        if self.failing(table)[admitted].any():  # as in Kubernetes, an error does not just skip the device
            yield SELECTOR_ERROR, np.zeros(table.size, np.bool_)
        yield NO_SUITABLE_DEVICES, self.slots(table, Free.WHEN_EMPTY, slice(None)) > 0

    def failing(self, table: NodeTable) -> Mask:
        """The nodes with a device on which a selector gives an error."""
        options = (option for claim in self._request.claims if not claim.allocation for option in claim.options)
        selectors = tuple(dict.fromkeys(option.class_selectors + option.selectors for option in options))

        def fails(node: NodeState) -> int:
            return int(any(node.dra.selected(each).failing & node.dra.usable for each in selectors))

        return node_figures(table, (selectors, "failing"), fails, fixed=True) > 0

    def preferences(self, table: NodeTable) -> Iterator[Callable[[Ints], Floats]]:
        if any(len(request) > 1 for claim in self._request.claims for request in claim.requests):
            yield partial(self._option_scores, table)

    def _option_scores(self, table: NodeTable, rows: Ints) -> Floats:
        """A node is better if an earlier sub-request wins there."""

        def passed_over(node: NodeState) -> int:
            left = self._remainder(node, Free.LATER)
            return sum(won for won, _ in (left and first_solution(left.problem, left.used)) or ())

        figures = node_figures(table, (self._request, "options"), passed_over, local=self._request.is_local)
        return figures[rows].astype(np.float64) * -_SCORE_OF_OPTION

    def slots_on(self, node: NodeState, when: Free, gone: Collection[Task] = ()) -> int:
        request = self._request
        if not self._named:
            return most_solutions(node.dra.problem(request.claims, request.most), in_use(node, when, gone))
        left = self._remainder(node, when, gone)
        if left is None or first_solution(left.problem, left.used) is None:
            return 0
        return min(MOST_CONSUMERS, most_solutions(node.dra.problem(self._own, request.most), left.used))

    def slots(self, table: NodeTable, when: Free, rows: Ints | slice) -> Ints:
        key, slots_on, is_fixed = (self._request, when), partial(self.slots_on, when=when), when is Free.WHEN_EMPTY
        if not (self._named and table.size):
            return node_figures(table, key, slots_on, fixed=is_fixed, local=self._request.plain_pools)[rows]
        allocations = [_allocation(claim, table.nodes[0], when) for claim in self._named]
        if all(devices is None for devices in allocations):
            return self._while_unallocated(table, when)[rows]
        slots = np.zeros(table.size, np.int64)
        for row in np.flatnonzero(self._near(table, allocations)).tolist():
            slots[row] = slots_on(table.nodes[row])
        return slots[rows]

    def _while_unallocated(self, table: NodeTable, when: Free) -> Ints:
        """The claims of many jobs are alike but for their names, so they share their columns."""
        whole, own = (
            ClaimFit(replace(self._request, claims=claims)).slots(table, when, slice(None))
            for claims in (tuple(map(_anonymous, self._request.claims)), self._own)
        )
        return np.where(whole > 0, np.minimum(own, MOST_CONSUMERS), 0)

    def _near(self, table: NodeTable, allocations: list[tuple[AllocatedDevice, ...] | None]) -> Mask:
        """The only nodes on which its claims that are allocated could be used."""
        near = everywhere(table)
        for claim, devices in zip(self._named, allocations, strict=True):
            if claim.allocation:
                near &= any_term_mask(claim.allocation.node_selector, table)
            elif devices:
                holder = next(task.node for task in table.nodes[0].claim_use.claims[claim.key].users if task.node)
                index = holder.dra.index.get(devices[0].device)
                if index is not None and holder.dra.pool_of[index].node:
                    near &= np.arange(table.size) == holder.row
        return near

    def _remainder(self, node: NodeState, when: Free, gone: Collection[Task] = ()) -> _Remainder | None:
        """None if the pod cannot join a claim that is allocated."""
        claims, allocated, used = self._request.claims, {}, in_use(node, when, gone)
        if self._named:
            for claim in self._named:
                if (devices := _allocation(claim, node, when)) is not None:
                    if not _can_join(claim, devices, node, when):
                        return None
                    allocated[claim.name] = devices
                    used |= _mask(node, devices)
            claims = tuple(_anonymous(claim) for claim in claims if claim.name not in allocated)
        return _Remainder(allocated, claims, node.dra.problem(claims, self._request.most), used)

    def assignments(
        self, node: NodeState, when: Free, order: DeviceOrder | None, beside: Sequence[Shape] = ()
    ) -> Iterator[Devices]:
        left = self._remainder(node, when)
        if left is None or (first := first_solution(left.problem, left.used)) is None:
            return
        others = [_whole_problem(node, shape.claims) for shape in beside if shape.claims]
        others = [other for other in others if other is not left.problem]
        traits = list(zip(*map(kinds_of, others), strict=True)) if others else None
        found = _after_first(first, partial(solutions, left.problem, left.used, traits))
        if others and left.problem.counters.draws:  # one placement on a MIG card can cost other pods more than another
            few = sorted(islice(found, _MOST_COMPARED), key=partial(_left_to, others, left), reverse=True)
            found = chain(few, found)
        yield from (self._devices(node, left, solution) for solution in found)

    def _devices(self, node: NodeState, left: _Remainder, solution: Solution) -> Devices:
        results, won = dict(left.allocated), iter(solution)
        for claim in left.claims:
            chosen = [(options[choice], taken) for options, (choice, taken) in zip(claim.requests, won, strict=False)]
            results[claim.name] = tuple(
                AllocatedDevice(device=node.dra.devices[index].id, request=o.name, admin_access=o.admin_access)
                for o, taken in chosen
                for index in taken
            )
        return tuple(
            as_device(claim.name, result, next((o.device_class for o in claim.options if o.name == result.request), ""))
            for claim in self._request.claims
            for result in results[claim.name]
        )

    def is_free(self, node: NodeState, when: Free, devices: Devices) -> bool:
        """It must be a solution still, with all other devices out of the question."""
        if (left := self._remainder(node, when)) is None:
            return False
        own = [node.dra.index.get(device.device, -1) for device in devices if device.claim not in left.allocated]
        if -1 in own:
            return False
        candidates = solutions(left.problem, left.used, range(left.problem.size), list(dict.fromkeys(own)) or None)
        return any(self._devices(node, left, solution) == devices for solution in islice(candidates, 64))

    def shortfall(self, node: NodeState, devices: Devices) -> Shortfall:
        left = self._remainder(node, Free.LATER)
        own = [device for device in devices if not (device.admin_access or (left and device.claim in left.allocated))]
        return shortfall_of(node, union(1 << node.dra.index[device.device] for device in own))

    def shortfalls(self, node: NodeState, weigh: Callable[[Shortfall], int | None]) -> Iterator[Shortfall]:
        if left := self._remainder(node, Free.LATER):
            joined = union(_mask(node, devices) for devices in left.allocated.values())
            yield from each_shortfall(node, left.problem, joined, weigh)

    def node_class(self, node: NodeState) -> Hashable:
        if not self._request.plain_pools and not all(pool.node for pool in node.dra.pools):
            return node.name  # which other nodes share its devices matters too
        each = (self._remainder(node, when) for when in (Free.NOW, Free.LATER))
        return tuple(left and (left.problem, left.used) for left in each)

    def possible_charges(self, table: NodeTable, among: Mask) -> list[Counter[str]]:
        """The first few that its own claims could have on these nodes, if those were empty."""
        claims = self._own
        requests, found = [options for claim in claims for options in claim.requests], list[Counter[str]]()
        for problem in dict.fromkeys(table.nodes[row].dra.problem(claims) for row in np.flatnonzero(among).tolist()):
            for solution in islice(solutions(problem, 0), 4 * _MOST_CHARGES):
                won = ((options[choice], taken) for options, (choice, taken) in zip(requests, solution, strict=True))
                charge = Counter(option.resource for option, taken in won if not option.admin_access for _ in taken)
                if charge not in found:
                    found.append(charge)
        return found[:_MOST_CHARGES]

    def with_figures(self, details: Details, table: NodeTable, among: Mask) -> Details:
        if details.rejected.keys().isdisjoint((SELECTOR_ERROR, NO_SUITABLE_DEVICES, self.rule)):
            return details
        request, devices = survey(self._request, [table.nodes[row] for row in np.flatnonzero(among).tolist()])
        # The nodes' totals leave out devices that are shared, or that no pod has.
        free = {name: amount for name, amount in details.free.items() if name not in self.resources}
        return replace(details, request=request, devices=devices, free=free)


def _after_first(first: Solution, search: Callable[[], Iterator[Solution]]) -> Iterator[Solution]:
    """Most callers want only the first, which is known."""
    yield first
    yield from islice(search(), 1, None)


def _left_to(others: Sequence[Problem], left: _Remainder, solution: Solution) -> int:
    """How many of the devices that they could use stay free."""
    used = left.used | taken_by(left.problem, solution)
    eligible = union(choice.eligible for other in others for request in other.requests for choice in request.choices)
    return (eligible & ~used & ~left.problem.counters.overdrawing(used)).bit_count()


@lru_cache(maxsize=4096)
def _anonymous(claim: AskedClaim) -> AskedClaim:
    """Claims that differ only in their names are one problem."""
    return replace(claim, key="", allocation=None)


def _whole_problem(node: NodeState, request: ClaimsRequest) -> Problem:
    return node.dra.problem(tuple(map(_anonymous, request.claims)))


def _allocation(claim: AskedClaim, node: NodeState, when: Free) -> tuple[AllocatedDevice, ...] | None:
    """The logged one, or else that of the pods which have been placed with it."""
    if claim.allocation:
        return claim.allocation.devices
    return None if when is Free.WHEN_EMPTY else node.claim_use.claims[claim.key].held.devices


def _can_join(claim: AskedClaim, devices: tuple[AllocatedDevice, ...], node: NodeState, when: Free) -> bool:
    state, inventory = node.claim_use.claims.get(claim.key), node.dra
    if claim.allocation and not (node.spec and matches_any_term(claim.allocation.node_selector, node.spec)):
        return False
    if claim.allocation is None:
        indexes = [inventory.index.get(device.device, -1) for device in devices]
        if not all(index >= 0 and inventory.reached >> index & 1 for index in indexes):
            return False
    if when is Free.WHEN_EMPTY or state is None:
        return True
    if state.held.is_full_now if when is Free.NOW else state.held.is_full_later:
        return False
    if state.is_kept or (state.held.is_bound if when is Free.NOW else state.held.stays):
        return True
    # Its pods are on their way in or out, so others may still have its devices, or have been promised them.
    own = _mask(node, devices)
    others = (h for index in members(own) for h in holders_of(node, index) if not (h is state or h in state.users))
    if any(when is Free.NOW or stays(holder) for holder in others):
        return False
    return not inventory.counters.overdrawn(in_use(node, when), own)


def _mask(node: NodeState, devices: tuple[AllocatedDevice, ...]) -> int:
    indexes = (node.dra.index.get(device.device) for device in devices if not device.admin_access)
    return union(1 << index for index in indexes if index is not None)
