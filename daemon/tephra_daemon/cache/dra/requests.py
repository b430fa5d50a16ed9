"""What a pod's claims ask for, with their classes looked up."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct

from tephra_daemon.cache.dra.selectors import quoted, selector
from tephra_daemon.cache.resources import Pairs
from tephra_events.model.constraints import Toleration
from tephra_events.model.dra import (
    CLASS_PREFIX,
    MOST_DEVICES_IN_CLAIM,
    ClaimAllocation,
    ClaimSpec,
    DeviceConstraint,
    request_name,
)
from tephra_events.model.objects import DeviceClass
from tephra_events.model.reasons import Reason


class Option(Struct, frozen=True):
    """One way to meet a request."""

    name: str
    """`request`, or `request/sub-request`."""
    device_class: str
    class_selectors: tuple[str, ...]
    selectors: tuple[str, ...]
    count: int | None
    admin_access: bool
    tolerations: tuple[Toleration, ...]

    @property
    def resource(self) -> str:
        return CLASS_PREFIX + self.device_class

    @property
    def least(self) -> int:
        """The fewest devices that it is charged."""
        return 0 if self.admin_access else self.count or 1

    def is_under(self, constraint: DeviceConstraint) -> bool:
        covered = constraint.requests
        return not covered or self.name in covered or self.name.partition("/")[0] in covered


class AskedClaim(Struct, frozen=True, cache_hash=True):
    """One claim of a pod."""

    name: str
    """That of its entry in the pod."""
    requests: tuple[tuple[Option, ...], ...]
    constraints: tuple[DeviceConstraint, ...]
    key: str = ""
    """The claim's, if the pod may not be the one to allocate it. Otherwise the pods of a template are all alike."""
    allocation: ClaimAllocation | None = None

    @property
    def options(self) -> Iterator[Option]:
        return (option for request in self.requests for option in request)

    def wanted(self, all_of: Callable[[str], int]) -> Counter[str]:
        """The most that it could be charged of each class. `all_of` says how many devices `All` could take."""
        wanted: Counter[str] = Counter()
        for request in self.requests:
            most: Counter[str] = Counter()
            for option in (option for option in request if not option.admin_access):
                count = min(option.count or all_of(option.device_class), MOST_DEVICES_IN_CLAIM)
                most[option.resource] = max(most[option.resource], count)
            wanted += most
        return wanted


@lru_cache(maxsize=4096)
def least_of(claim: AskedClaim) -> Pairs:
    """What it is charged whichever options win."""
    of_one_class = (options for options in claim.requests if len({option.resource for option in options}) == 1)
    return as_pairs(Counter({options[0].resource: min(o.least for o in options)}) for options in of_one_class)


class ClaimObstacle(NamedTuple):
    """What keeps a pod's claims from being allocated on any node."""

    reason: Reason
    subject: str


class ClaimsRequest(Struct, frozen=True, cache_hash=True):
    """All claims of a pod."""

    claims: tuple[AskedClaim, ...] = ()
    plain_pools: bool = True
    """Whether all pools with devices of its classes are plain."""
    beyond_least: Pairs = ()
    """What its options could be charged on top of the least. It counts toward its queue's demand while it waits."""
    most: Pairs = ()
    """The most devices of some classes that one request may take."""

    @property
    def charged(self) -> Pairs:
        """The least that a node must have free."""
        return as_pairs(Counter(dict(least_of(claim))) for claim in self.claims if not claim.key)

    @property
    def resources(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(option.resource for claim in self.claims for option in claim.options))

    @property
    def is_local(self) -> bool:
        """Whether a placement or an eviction changes its fit on that node only."""
        return self.plain_pools and not any(claim.key for claim in self.claims)

    @property
    def has_fixed_charge(self) -> bool:
        return all(len(request) == 1 and request[0].count for claim in self.claims for request in claim.requests)


def as_pairs(counts: Iterable[Counter[str]]) -> Pairs:
    return tuple(sorted(sum(counts, Counter[str]()).items()))


def asked_claim(name: str, spec: ClaimSpec, classes: Mapping[str, DeviceClass]) -> AskedClaim:
    """A class that is missing has no selectors here; `unallocatable` tells of it."""
    requests = tuple(
        tuple(
            Option(
                request_name(request, option),
                option.device_class,
                classes[option.device_class].selectors if option.device_class in classes else (),
                option.selectors,
                option.count,
                option.admin_access,
                option.tolerations,
            )
            for option in request.options
        )
        for request in spec.requests
    )
    return AskedClaim(name, requests, spec.constraints)


def unallocatable(claim: AskedClaim, classes: Mapping[str, DeviceClass]) -> str:
    """What is wrong with it, whatever devices there are."""
    for option in claim.options:
        if option.device_class not in classes:
            return f"names the DeviceClass {option.device_class}, which does not exist"
        for expression in (*option.class_selectors, *option.selectors):
            if fault := selector(expression).fault:
                whose = "has" if expression in option.selectors else f"has, in the DeviceClass {option.device_class},"
                return f"{whose} the selector {quoted(expression)}, which {fault}"
    if sum(min(option.count or 1 for option in request) for request in claim.requests) > MOST_DEVICES_IN_CLAIM:
        return f"asks for more than the {MOST_DEVICES_IN_CLAIM} devices that a claim can have"
    return ""
