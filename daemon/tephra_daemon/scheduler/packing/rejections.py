"""The numbers behind "no node fits"."""

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from itertools import chain
from operator import and_

import numpy as np
from msgspec.structs import replace

from tephra_daemon.cache.capacity import ALL_ROWS, FreeColumns
from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.devices import kind_fits
from tephra_daemon.cache.features.earmarked import EarmarkedCapacity
from tephra_daemon.cache.model import RESERVED, Free, NodeState, Task
from tephra_daemon.cache.node_masks import everywhere
from tephra_daemon.cache.resources import Pairs
from tephra_daemon.cache.table import Ints, Mask
from tephra_daemon.scheduler.packing.domain_shortfall import Shortfall
from tephra_daemon.scheduler.placement.fit import Fit
from tephra_daemon.scheduler.placement.placer import Placer
from tephra_daemon.scheduler.staging import Staging
from tephra_daemon.scheduler.waits import without_pods
from tephra_events.model.quantity import CPU, MEMORY, PODS
from tephra_events.model.reasons import Details


def explain_shortfall(staging: Staging, placer: Placer, tasks: Sequence[Task], pods_needed: int) -> Details | None:
    """Try each task on its best node, and say why the first of those left over fits nowhere."""
    if placer.needs_domain(tasks):

        def explain(task: Task, needed: int, found: int) -> Details:
            return explain_rejections(placer.fit(task), task, pods_needed=needed, pods_found=found)

        return Shortfall(staging, placer, explain).of(tasks, pods_needed)
    start = staging.mark()
    left_over, without_node = [], set[Fit]()
    for task in tasks:
        if (fit := placer.fit(task)) not in without_node and (node := fit.best(now=False)):
            staging.move(task, RESERVED, node)
            without_node.clear()
        else:
            left_over.append(task)
            without_node.add(fit)
    details = None
    if left_over:
        found = min(len(tasks) - len(left_over), pods_needed - 1)
        details = explain_rejections(placer.fit(left_over[0]), left_over[0], pods_needed=pods_needed, pods_found=found)
    staging.rollback(start)
    return details


def explain_rejections(fit: Fit, task: Task, *, pods_needed: int, pods_found: int) -> Details:
    """Each node is counted under the first rule that it fails. Capacity that is being released counts as free."""
    table = fit.cluster.table
    # Stuck jobs of one shape tend to fail one after another. A job's own reservations are not held against it.
    state = table.version, task.job if task.job and task.job.reserved else None
    if fit.rejections is None or fit.rejections[0] != state or fit.rules:
        fit.rejections = state, _survey(fit, task)
    return replace(fit.rejections[1], subject=task.key, pods_needed=pods_needed, pods_found=pods_found)


def _survey(fit: Fit, task: Task) -> Details:
    view, table = fit.view, fit.cluster.table
    free = FreeColumns(table)
    tests = chain(
        ((rule.name, rule.passed) for rule in view.rules),
        _capacity_tests(fit.cluster, task, free),
        _device_tests(fit),
        ((rule.name, fit.allowed_by(rule, now=False)) for rule in fit.rules),
    )
    rejected: dict[str, int] = {}
    left, count = everywhere(table), table.size
    for name, passed in tests:
        left &= passed
        if failed := count - int(np.count_nonzero(left)):
            rejected[name] = rejected.get(name, 0) + failed
            count -= failed
        if not count:
            break
    needed = without_pods(task.shape.amounts)
    most_free = {name: int(np.maximum.reduce(free[name][view.admitted], initial=0)) for name in needed}
    details = Details(needed=needed, free=most_free, nodes=table.size, rejected=rejected)
    for devices in kind_fits(fit.shape):
        details = devices.with_figures(details, table, view.admitted if fit.shape.cards else open_nodes(fit))
    return details


def open_nodes(fit: Fit) -> Mask:
    """Those that pass its rules, apart from the ones about devices."""
    return reduce(and_, [rule.passed for rule in fit.view.rules if not rule.of_devices], everywhere(fit.cluster.table))


def _device_tests(fit: Fit) -> Iterator[tuple[str, Mask]]:
    return ((one.rule, one.slots(fit.cluster.table, Free.LATER, ALL_ROWS) > 0) for one in kind_fits(fit.shape))


def _capacity_tests(cluster: Cluster, task: Task, free: FreeColumns) -> Iterator[tuple[str, Mask]]:
    # A missing GPU says more about a node than the CPU that it also lacks.
    scarce_first = sorted(task.shape.request, key=lambda pair: pair[0] in (CPU, MEMORY, PODS))
    earmarked = EarmarkedCapacity.of(cluster).amounts
    # What is free, then with what is earmarked too, and then with what is reserved for other jobs as well.
    causes: list[tuple[str, Mapping[str, Ints]]] = [("KeptForAnotherJob", free)] if earmarked else []
    columns: Mapping[str, Ints] = _with_earmarked(free, task, earmarked) if earmarked else free
    if cluster.reserving:
        causes.append(("HeldForAnotherJob", columns))
        columns = _with_reserved(columns, task, cluster)
    yield from ((f"Insufficient {name}", columns[name] >= amount) for name, amount in scarce_first)
    for cause, columns in reversed(causes):
        yield from ((cause, columns[name] >= amount) for name, amount in scarce_first)


def _with_reserved(free: Mapping[str, Ints], task: Task, cluster: Cluster) -> dict[str, Ints]:
    columns = {name: free[name] + cluster.table.reserved[name] for name in task.shape.amounts}
    for own in task.job.reserved if task.job else ():
        if own.node and own.node.spec:
            for name, column in columns.items():
                column[own.node.row] -= own.shape.amounts[name]
    return columns


def _with_earmarked(free: FreeColumns, task: Task, earmarked: Mapping[NodeState, Pairs]) -> dict[str, Ints]:
    columns = {name: free[name].copy() for name in task.shape.amounts}
    for node, amounts in earmarked.items():
        for name, amount in amounts:
            if name in columns:
                columns[name][node.row] += amount
    return columns
