"""The numbers behind "no node fits"."""

from collections.abc import Sequence

import numpy as np

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.model import RESERVED, Task
from tephra_daemon.cache.table import Ints, Mask
from tephra_daemon.scheduler.network.shortfall import Shortfall
from tephra_daemon.scheduler.placement.fit import Fit
from tephra_daemon.scheduler.placement.masks import everywhere
from tephra_daemon.scheduler.placement.placer import Placer
from tephra_daemon.scheduler.staging import Staging
from tephra_daemon.scheduler.waits import without_pods
from tephra_events.quantity import CPU, MEMORY, PODS
from tephra_events.reasons import Details


def explain_shortfall(staging: Staging, placer: Placer, tasks: Sequence[Task], pods_needed: int) -> Details | None:
    """Try each task on its best node, and say why the first of those left over fits nowhere."""
    if placer.roams(tasks):

        def explain(task: Task, needed: int, found: int) -> Details:
            return explain_rejections(placer.fit(task), task, pods_needed=needed, pods_found=found)

        return Shortfall(staging, placer, explain).of(tasks, pods_needed)
    start = staging.mark()
    left_over = []
    for task in tasks:
        if node := placer.fit(task).best(now=False):
            staging.move(task, RESERVED, node)
        else:
            left_over.append(task)
    details = None
    if left_over:
        found = min(len(tasks) - len(left_over), pods_needed - 1)
        details = explain_rejections(placer.fit(left_over[0]), left_over[0], pods_needed=pods_needed, pods_found=found)
    staging.rollback(start)
    return details


def explain_rejections(fit: Fit, task: Task, *, pods_needed: int, pods_found: int) -> Details:
    """Each node is counted under the first rule that it fails. Room that is being released counts as free."""
    view = fit.view
    table = view.table
    table.sync()
    free = {name: table.allocatable[name] - table.committed[name] for name, _ in task.shape.request}
    held = _held_for_others(fit.cluster, task)
    kept = _kept_for_others(fit.cluster, task)
    # A missing GPU says more about a node than the CPU that it also lacks.
    scarce_first = sorted(task.shape.request, key=lambda pair: pair[0] in (CPU, MEMORY, PODS))
    tests: list[tuple[str, Mask]] = [
        *((rule.name, rule.passed) for rule in view.rules),
        *((f"Insufficient {name}", free[name] + held[name] + kept[name] >= amount) for name, amount in scarce_first),
        *(("HeldForAnotherJob", free[name] + kept[name] >= amount) for name, amount in scarce_first),
        *(("KeptForAnotherJob", free[name] >= amount) for name, amount in scarce_first),
        *((rule.name, fit.allowed_by(rule, now=False)) for rule in fit.rules),
    ]
    rejected: dict[str, int] = {}
    left = everywhere(table)
    for name, passed in tests:
        if failed := int(np.count_nonzero(left & ~passed)):
            rejected[name] = rejected.get(name, 0) + failed
            left &= passed
    needed = without_pods(task.shape.amounts)
    return Details(
        subject=task.key,
        needed=needed,
        free={name: int(free[name].max(where=view.admitted, initial=0)) for name in needed},
        pods_needed=pods_needed,
        pods_found=pods_found,
        nodes=table.size,
        rejected=rejected,
    )


def _held_for_others(cluster: Cluster, task: Task) -> dict[str, Ints]:
    held = {name: np.zeros(cluster.table.size, np.int64) for name, _ in task.shape.request}
    for other in (other for job in cluster.reserving if job is not task.job for other in job.reserved):
        if other.node and other.node.spec:
            for name, column in held.items():
                column[other.node.row] += other.shape.amounts[name]
    return held


def _kept_for_others(cluster: Cluster, task: Task) -> dict[str, Ints]:
    kept = {name: np.zeros(cluster.table.size, np.int64) for name, _ in task.shape.request}
    for node, amounts in cluster.withheld.items():
        for name, amount in amounts:
            if name in kept:
                kept[name][node.row] = amount
    return kept
