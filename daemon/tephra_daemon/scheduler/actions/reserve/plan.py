"""Choosing the nodes on which capacity is earmarked. The future is staged, so every rule of placement applies to it."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice

import numpy as np

from tephra_daemon.cache.devices import device_fit
from tephra_daemon.cache.features.starvation import Starvation
from tephra_daemon.cache.model import RELEASING, RESERVED, Job, NodeState, QueueState, Task
from tephra_daemon.cache.resources import Resources
from tephra_daemon.cache.table import Ints, Mask
from tephra_daemon.scheduler.actions.reserve.forecast import UNKNOWN, CapacityForecast, Departure
from tephra_daemon.scheduler.budget import SearchBudget, StepCounter
from tephra_daemon.scheduler.framework.quota import Limit, excess
from tephra_daemon.scheduler.packing.layouts import free_slots, layouts
from tephra_daemon.scheduler.packing.search import hardest_first
from tephra_daemon.scheduler.placement.fit import Fit
from tephra_daemon.scheduler.placement.inter_pod import AffinityRule
from tephra_daemon.scheduler.placement.pod_counts import sum_by_domain
from tephra_daemon.scheduler.placement.selections import total_request
from tephra_daemon.scheduler.session.earmarks import Earmark
from tephra_daemon.scheduler.session.session import Session
from tephra_events.model.quantity import PODS

_MOST_REGIONS = 8
_STEPS_PER_POD = 8


class EarmarkPlanner:
    """The search for one job's earmark. It keeps the last plan's nodes, so as not to waste what they have freed."""

    def __init__(self, session: Session, queue: QueueState, job: Job, tasks: list[Task], open_to_it: Mask) -> None:
        self._session, self._queue, self._job, self._tasks, self._open = session, queue, job, tasks, open_to_it
        cluster = session.cluster
        _, keep, stalled_nodes = Starvation.of(cluster)[job]
        self._forecast = CapacityForecast(job, stalled_nodes, session.now_us)
        earlier = (cluster.nodes.get(name) for name in sorted(set(keep.kept.values() if keep else ())))
        self._earlier = np.zeros(cluster.table.size, np.bool_)
        self._earlier[[node.row for node in earlier if node and node.spec]] = True
        self.counter = StepCounter()
        self._budget = SearchBudget(cluster.settings.search_budget + _STEPS_PER_POD * len(tasks), self.counter)
        self._gone: list[Departure] = []
        self._found = 0

    def run(self, limits: Sequence[Limit]) -> Earmark | None:
        """Its queue must then be within these limits."""
        self._limits = limits
        placer = self._session.placer
        if not placer.needs_domain(self._tasks):
            return self._plan()
        for waited_for in (self._earlier, self._open) if self._earlier.any() else (self._open,):
            found = layouts(placer, self._tasks, partial(self._costs, waited_for), self._budget, _latest_first)
            for layout in islice(found, _MOST_REGIONS):
                with placer.confined(layout.regions):
                    if earmark := self._plan():
                        return earmark
        return None

    def _costs(self, waited_for: Mask, fit: Fit, most: int) -> Callable[[int], list[int]]:
        free, nodes = free_slots(now=False)(fit, most), self._session.cluster.table.nodes

        def costs(row: int) -> list[int]:
            later = self._forecast.on(nodes[row], fit.shape, most) if waited_for[row] else []
            return (free(row) + later)[:most] if self._open[row] else []

        return costs

    def _plan(self) -> Earmark | None:
        staging = self._session.staging
        start = staging.mark()
        for region in self._regions():
            self._gone, self._found = [], 0
            groups = hardest_first(self._session.placer.group(self._tasks))
            placed = all(self._place(fit, tasks[::-1], region) for fit, tasks in groups)
            earmark = self._earmark() if placed and self._within_quota() else None
            staging.rollback(start)
            if earmark:
                return earmark
        return None

    def _regions(self) -> Iterator[Mask]:
        """A gang with affinity to itself is planned in one domain after another."""
        for fit, tasks in self._session.placer.group(self._tasks).items():
            for rule in fit.rules:
                if isinstance(rule, AffinityRule) and rule.is_first():
                    keys, view = rule.keys[0], fit.view
                    empty, free = (sum_by_domain(s * self._open, keys) for s in (view.empty_slots(), view.slots(False)))
                    earlier = sum_by_domain(self._earlier, keys)
                    large = (domain for domain in range(len(keys.values)) if empty[domain] >= len(tasks))
                    for domain in sorted(large, key=lambda d: (-earlier[d], -free[d]))[:_MOST_REGIONS]:
                        yield self._open & (keys.ids == domain)
                    return
        yield self._open

    def _place(self, fit: Fit, left: list[Task], region: Mask) -> bool:
        """Capacity that is free comes first, wherever it is."""
        for within in (region & self._earlier, region):
            while left and (node := fit.best(now=False, within=within)):
                self._session.staging.move(left.pop(), RESERVED, node)
                self._found += 1
        for within in (region & self._earlier, region):
            if left:
                rows = np.flatnonzero(within & fit.view.admitted & (fit.view.empty_slots() > 0))
                (self._wait_under_rules if fit.rules else self._wait_for)(fit, left, rows)
        return not left

    def _wait_for(self, fit: Fit, left: list[Task], rows: Ints) -> None:
        cluster, read = self._session.cluster, self._forecast.nodes_read
        for row in self._forecast.soonest_first(cluster, fit.shape, rows, len(left)) if len(rows) else ():
            self._vacate(fit, left, cluster.table.nodes[row])
            if not left or self._budget.spent:
                break
        self._budget.note(self._forecast.nodes_read - read)

    def _wait_under_rules(self, fit: Fit, left: list[Task], rows: Ints) -> None:
        self._budget.note(len(rows))
        nodes = self._session.cluster.table.nodes
        openings = []
        for row in rows.tolist():
            # A node with capacity can still have a pod in the way.
            times = [0, *self._forecast.on(nodes[row], fit.shape, len(left))]
            openings += [(time_us or self._last_end(nodes[row]), row) for time_us in times]
        untried = [row for _, row in sorted(openings)]
        while left:
            # A node that topology spread refuses may pass once others are taken.
            refused = [row for row in untried if left and not self._vacate(fit, left, nodes[row])]
            if len(refused) == len(untried) or not any(rule.opens for rule in fit.rules):
                return
            untried = refused

    def _last_end(self, node: NodeState) -> int:
        return max((departure.time_us for departure in self._forecast.departures(node)), default=0)

    def _vacate(self, fit: Fit, left: list[Task], node: NodeState) -> bool:
        """Let the node's pods end, soonest first, until it takes one more."""
        staging = self._session.staging
        if not self._budget.spend():
            return False
        start, staying, gone = staging.mark(), self._forecast.departures(node)[::-1], []
        while not fit.admits(node, now=False):
            if not staying:
                staging.rollback(start)
                return False
            gone.append(staying.pop())
            staging.move(gone[-1].task, RELEASING, node)
        staging.move(left.pop(), RESERVED, node)
        self._gone += gone
        return True

    def _within_quota(self) -> bool:
        request = total_request(self._tasks)
        return not excess(self._limits, self._queue.allocated.less(request), request)

    def _earmark(self) -> Earmark:
        placement = {task: task.node for task in self._tasks if task.node}
        last_us = max((departure.time_us for departure in self._gone), default=UNKNOWN)
        start_us = last_us if last_us < UNKNOWN else None
        owed: dict[NodeState, Resources] = {}
        for task, node in placement.items():
            owed.setdefault(node, Resources()).add(task.shape.request)
        if start_us is not None:
            later = (departure for node in owed for departure in self._forecast.departures(node))
            for time_us, _, task in (*self._gone, *later):
                if time_us <= start_us and task.node:
                    owed[task.node].add(task.shape.request, -1)
        for task, node in placement.items():
            if self._session.placer.fit(task).rules:
                owed[node][PODS] = node.allocatable[PODS]  # any pod might be one that it cannot be near
            for name in device_fit(task.shape).resources if task.shape.devices else ():
                owed[node][name] = node.allocatable[name]  # any pod might take the device that is coming free
        own = [task for _, _, task in self._gone if task.job and task.job.queue is self._queue]
        quota = Resources(total_request(self._tasks).less(total_request(own)).present())
        return Earmark(self._job, placement, owed, quota, self._limits, start_us, self._found)


def _latest_first(times: list[int]) -> int:
    """A domain is ready when its last node is. The sum only breaks ties."""
    return max(times) * 2**96 + sum(times)
