"""The preemptor: the tasks for which a victim search is made, and the actions that may evict for them."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tephra_daemon.cache.capacity import ALL_ROWS, FreeColumns
from tephra_daemon.cache.devices import device_fit
from tephra_daemon.cache.model import (
    RESERVED,
    Free,
    Job,
    QueueState,
    Task,
)
from tephra_daemon.cache.resources import Resources
from tephra_daemon.cache.table import Mask
from tephra_daemon.scheduler.framework.victim import Victim
from tephra_daemon.scheduler.placement.placer import Placer
from tephra_daemon.scheduler.placement.selections import total_request
from tephra_events.model.quantity import PODS


class Scope(NamedTuple):
    """The action that may evict from the preemptor's own queue, and the one that may from others. One may be empty."""

    preempt: str
    reclaim: str

    @property
    def action(self) -> str:
        """The one that its statements are logged under."""
        return self.reclaim or self.preempt


class LeastRequest(NamedTuple):
    """What any preemptor of a job asks for at the least, and what the votes on its victims could read of it."""

    priority: int
    below_minimum: bool
    amounts: Mapping[str, int]
    """Without `pods`."""
    units: Mapping[str, int] = {}
    """What each pod requests, if they are alike."""
    swaps_own_pods: bool = False
    """Whether it might evict pods of its own, which have a lower priority."""

    def merged(self, other: "LeastRequest") -> "LeastRequest":
        """One that could evict whenever either can."""
        amounts = {
            name: min(amount, other.amounts[name]) for name, amount in self.amounts.items() if name in other.amounts
        }
        below_minimum, swaps = self.below_minimum or other.below_minimum, self.swaps_own_pods or other.swaps_own_pods
        return LeastRequest(max(self.priority, other.priority), below_minimum, amounts, {}, swaps)


class Preemptor:
    """Tasks of one job that must all be placed, in preempt or reclaim. Its figures are from before any eviction."""

    def __init__(
        self, job: Job, queue: QueueState, tasks: Sequence[Task], placer: Placer, request: Resources | None = None
    ) -> None:
        """A job that has no pods yet has no tasks, and gives its `request`. So does one whose devices charge more."""
        self.job, self.queue, self.tasks = job, queue, tasks
        self.groups = placer.group(tasks)
        self.request = request or total_request(tasks)
        self.beyond_demand = Resources(request.less(total_request(tasks)).present() if request and tasks else ())
        """The part of its request that its queue's demand leaves out."""
        self.below_minimum = job.gap(RESERVED) > 0
        self.optional = job.runs_without_more_pods
        self.job_after, self.queue_after = Resources(job.allocated), Resources(queue.allocated)
        self.job_after.add(self.request.items())
        self.queue_after.add(self.request.items())
        self.within: Collection[QueueState] | None = None
        """The only queues whose pods may go, if it needs quota that it shares with them."""
        self.own_quota: Mapping[str, int] = {}
        """The quota that it needs and that only the pods of its own queue can free."""
        self.left_over: Resources | None = None
        """What is free less its request, if victims that could restart on what is left count as staying."""
        self._table = placer.table
        self._free: FreeColumns | None = None

    @property
    def queue_kept(self) -> Resources:
        """What its queue will hold beside it."""
        return self.queue_after.less(self.request)

    def frees_quota(self, victim: Victim) -> bool:
        return victim.queue is self.queue or not self.own_quota

    def lacking(self, victim: Victim) -> list[str]:
        """What the preemptor is short of and the victim would free. With no shortage, all that both use."""
        shared = [name for name in self._lacks if name in victim.request]
        rows = [task.node.row for task in victim.tasks if task.node and task.node.spec]
        return [name for name in shared if any(self._lacks[name][row] for row in rows)] or shared

    def note_free(self) -> None:
        """Call it before anything is staged, if `lacking` may be asked."""
        self._free, self._whole_groups = FreeColumns(self._table).taken(self.request), self.groups
        shapes = (fit.shape for fit in self.groups if fit.shape.devices)
        self._device_slots = {shape: device_fit(shape).slots(self._table, Free.LATER, ALL_ROWS) for shape in shapes}

    @cached_property
    def _lacks(self) -> dict[str, Mask]:
        """A resource lacks on a node that has too little for one pod, and on all if they have too little together."""
        free = self._free
        if free is None:
            return {}
        names = [name for name in sorted(self.request) if name != PODS]
        lacks = {name: np.full(self._table.size, free.total(name) < self.request[name]) for name in names}
        for fit, tasks in self._whole_groups.items():
            large_enough = fit.view.empty_slots() > 0
            for name, amount in fit.shape.request:
                if name != PODS:
                    slots = np.maximum(free[name], 0) // amount
                    if fit.shape.devices and name in device_fit(fit.shape).resources:
                        slots = np.minimum(slots, self._device_slots[fit.shape])
                    together = np.minimum(slots[large_enough], len(tasks)).sum()
                    lacks[name] |= (slots == 0) | (together < len(tasks))
        return lacks
