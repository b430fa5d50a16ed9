"""Queue limits, and comparing a request with them. Only the resources that it asks for can block it."""

from collections.abc import Callable, Collection, Iterable, Mapping
from fractions import Fraction
from typing import NamedTuple

from tephra_daemon.cache.model import QueueState
from tephra_daemon.cache.resources import Resources
from tephra_daemon.scheduler.waits import Wait
from tephra_events.model.reasons import Details, Reason
from tephra_events.model.record import MAX_INTEGER

GUARANTEE, RESTART, ADMISSION = "guarantee", "restart", "admission"
"""What free capacity may be set aside for."""

Deserved = Mapping[str, Fraction | int]
"""Only the resources of which a queue deserves something."""


class Entitlement(NamedTuple):
    """What a queue is allocated and what it deserves. Its share is the highest ratio of the two."""

    allocated: Resources
    deserved: Deserved = {}
    share: float | None = None
    applies: bool = False
    """Whether any plugin gives queues a deserved. If one does, a queue that has none borrows all that it holds."""


class Subtree(NamedTuple):
    """The queues that share a limit: those below an ancestor, or all. Both totals are live."""

    name: str
    queues: Collection[QueueState]
    total: Callable[[], Resources]
    own: Resources
    """The part of the total that is the limited queue's."""


class Limit(NamedTuple):
    """Amounts that a queue's allocation may not exceed. A reservation may go past a limit that is not `hard`."""

    reason: Reason
    amounts: Mapping[str, int]
    hard: bool
    owner: Subtree | None = None
    """The ancestor whose limit it is."""
    set_aside: str = ""
    """What the rest of the owner's capacity is set aside for, if that is the limit."""

    def counted(self, used: Resources) -> Resources:
        """All that counts against it when the queue itself uses this much."""
        if self.owner is None:
            return used
        counted = self.owner.total().less(self.owner.own)
        counted.add(used.items())
        return counted


def excess(limits: Iterable[Limit], own: Resources, request: Mapping[str, int]) -> dict[str, int]:
    """How much of each resource must be given back before the request fits every limit."""
    over: dict[str, int] = {}
    for limit in limits:
        amounts, owner = limit.amounts, limit.owner
        total = owner.total() if owner else own
        for name, amount in request.items():
            if amount > 0 and (most := amounts.get(name)) is not None:
                used = total[name] - owner.own[name] + own[name] if owner else own[name]
                if used + amount > most:
                    over[name] = max(over.get(name, 0), used + amount - most)
    return over


def exceeded(subject: str, limits: Iterable[Limit], used: Resources, request: Mapping[str, int]) -> Wait | None:
    """The first limit that the request does not fit, with the figures of the resources at fault."""
    for limit in limits:
        if over := excess((limit,), used, request):
            used, names = limit.counted(used), sorted(over)
            details = Details(
                subject=limit.owner.name if limit.owner else subject,
                needed={name: loggable(request[name]) for name in names},
                free={name: loggable(limit.amounts[name] - used[name]) for name in names},
                limit={name: loggable(limit.amounts[name]) for name in names},
                used={name: loggable(used[name]) for name in names},
                set_aside=limit.set_aside,
            )
            return Wait(limit.reason, details)
    return None


def closed(queue: QueueState) -> Wait | None:
    """A queue that is not open takes no request at all."""
    if queue.spec and queue.spec.state != "Open":
        return Wait(Reason.QUEUE_CLOSED, Details(subject=queue.name))
    return None


def loggable(amount: int) -> int:
    """A sum of absurd quantities can outgrow the log's integers."""
    return max(0, min(amount, MAX_INTEGER))
