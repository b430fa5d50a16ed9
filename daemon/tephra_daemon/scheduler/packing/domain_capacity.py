"""How much capacity a domain has for some tasks, by arithmetic alone."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from tephra_daemon.cache.model import Task
from tephra_daemon.cache.shapes import Shape
from tephra_daemon.cache.table import Floats, Mask
from tephra_daemon.scheduler.placement.placer import Placer
from tephra_daemon.scheduler.placement.sub_groups import by_sub_job
from tephra_daemon.scheduler.topology.domains import Domain, Network


def has_free(network: Network, request: Mapping[str, int]) -> Mask:
    """By domain index: whether its nodes have this much free between them."""
    totals = network.totals
    enough: Mask = np.logical_and.reduce(
        [totals.free(name) >= min(amount, totals.most) for name, amount in request.items()]
    )
    return enough


class DomainCapacity:
    """An upper bound on how many of some tasks a domain can take. With `now` None, it is for the empty cluster."""

    def __init__(self, placer: Placer, tasks: Sequence[Task], *, now: bool | None) -> None:
        by_shape: dict[Shape, list[Task]] = {}
        for task in tasks:
            by_shape.setdefault(task.shape, []).append(task)
        with placer.confined(dict.fromkeys(by_sub_job(tasks), ())):
            views = [(placer.fit(members[0]).view, len(members)) for members in by_shape.values()]
        self._slots: list[tuple[Floats, int]] = [
            (view.empty_slots() if now is None else view.slots(now), count) for view, count in views
        ]

    def pods_in(self, domain: Domain) -> int:
        return sum(min(int(slots[domain.rows].sum()), count) for slots, count in self._slots)

    def any_holds(self, domains: Iterable[Domain], pods: int) -> bool:
        return any(self.pods_in(domain) >= pods for domain in domains)
