"""The DRA devices that one node can reach, and the problem that some claims are on them."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property

from tephra_daemon.cache.dra.allocator import Choice, Constraint, Problem, Request, interned
from tephra_daemon.cache.dra.counters import Counters, interned_counters
from tephra_daemon.cache.dra.masks import members
from tephra_daemon.cache.dra.pools import Pool, Selection
from tephra_daemon.cache.dra.requests import AskedClaim, Option
from tephra_daemon.cache.matching import tolerates
from tephra_daemon.cache.resources import Pairs
from tephra_events.model.dra import NodeAccess

_MOST_REMEMBERED = 128


class DeviceInventory:
    """All devices of the pools that a node reaches in part. The others of those may still draw on its counters."""

    def __init__(self, pools: Sequence[Pool], reaches: Callable[[NodeAccess], bool]) -> None:
        self.pools = pools
        self.devices = [device for pool in pools for device in pool.devices]
        self.pool_of = [pool for pool in pools for _ in pool.devices]
        self.index = {device.id: index for index, device in enumerate(self.devices)}
        reached = {access for pool in pools for access in pool.accesses if reaches(access)}
        self.reached = self.those(lambda index: self.devices[index].access in reached)
        self.usable = self.reached & self.those(lambda index: not self.pool_of[index].fault)
        self.classes: dict[str, int] = {}
        """The devices of each class that has any, by resource name."""
        self.earmarked = 0
        self.in_use: tuple[int, int, int] = -1, 0, 0
        """A version of the node, with the devices in use now and later."""
        self._problems: dict[Hashable, Problem] = {}

    def those(self, test: Callable[[int], object]) -> int:
        return sum([1 << index for index in range(len(self.devices)) if test(index)])

    def selected(self, expressions: tuple[str, ...]) -> Selection:
        matching = failing = offset = 0
        for pool in self.pools:
            one = pool.selected(expressions)
            matching, failing = matching | one.matching << offset, failing | one.failing << offset
            offset += len(pool.devices)
        return Selection(matching & self.reached, failing & self.reached)

    @cached_property
    def unsupported(self) -> int:
        return self.those(lambda index: self.devices[index].spec.unsupported)

    @cached_property
    def _tainted(self) -> list[int]:
        return members(self.those(lambda index: self.devices[index].spec.taints))

    def untolerated(self, option: Option) -> int:
        tainted = ((index, self.devices[index].spec.taints) for index in self._tainted)
        return sum(1 << i for i, taints in tainted if not all(tolerates(option.tolerations, t) for t in taints))

    @cached_property
    def counters(self) -> Counters:
        """One that no slice declares has nothing to give."""
        indexes: dict[tuple[Pool, tuple[str, str]], int] = {}
        draws = tuple(
            tuple(
                (indexes.setdefault((pool, (set_name, name)), len(indexes)), amount)
                for set_name, amounts in sorted(device.spec.consumes.items())
                for name, amount in sorted(amounts.items())
            )
            for pool, device in zip(self.pool_of, self.devices, strict=True)
        )
        limits = tuple(pool.counters.get(name, -1) for pool, name in indexes)
        return interned_counters(Counters(limits, draws if indexes else ()))

    def peers(self, attribute: str) -> tuple[int, ...]:
        """For each device, those with its value."""
        values = [self._value(index, attribute) for index in range(len(self.devices))]
        groups: dict[Hashable, int] = {}
        for index, value in enumerate(values):
            groups[value] = groups.get(value, 0) | 1 << index
        return tuple(0 if value is None else groups[value] for value in values)

    def _value(self, index: int, attribute: str) -> Hashable:
        device = self.devices[index].spec
        for name in (attribute, attribute.removeprefix(f"{self.pool_of[index].driver}/")):
            if name in device.attributes:
                return type(device.attributes[name]).__name__, device.attributes[name]
            if name in device.versions:
                return device.versions[name]
        return None

    def problem(self, claims: tuple[AskedClaim, ...], most: Pairs = ()) -> Problem:
        problem = self._problems.get((claims, most))
        if problem is None:
            if len(self._problems) > _MOST_REMEMBERED:
                self._problems.clear()
            constraints = (Constraint(self.peers(c.attribute), c.distinct) for one in claims for c in one.constraints)
            problem = Problem(len(self.devices), tuple(self._requests(claims, most)), tuple(constraints), self.counters)
            problem = self._problems[claims, most] = interned(problem)
        return problem

    def _requests(self, claims: tuple[AskedClaim, ...], most: Pairs) -> Iterator[Request]:
        first = 0
        for claim in claims:
            numbered = list(enumerate(claim.constraints, first))
            for position, options in enumerate(claim.requests):
                under = [tuple(index for index, one in numbered if option.is_under(one)) for option in options]
                yield Request(
                    not position, tuple(self._choice(*pair, most) for pair in zip(options, under, strict=True))
                )
            first += len(claim.constraints)

    def _choice(self, option: Option, constraints: tuple[int, ...], most: Pairs) -> Choice:
        """`All` takes every device that is selected, so it fails on one that it cannot have."""
        selected = self.selected(option.class_selectors + option.selectors).matching
        eligible = selected & self.usable & ~self.unsupported & ~self.untolerated(option)
        count = option.count or (0 if any(pool.fault for pool in self.pools) else selected.bit_count())
        is_too_many = not option.admin_access and count > dict(most).get(option.resource, count)
        return Choice(eligible, 0 if is_too_many else count, option.admin_access, constraints)


NO_DEVICES = DeviceInventory((), lambda _: False)
