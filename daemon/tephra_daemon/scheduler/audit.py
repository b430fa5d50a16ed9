"""Laws 1 to 4, checked on each statement before it commits, from the nodes' own totals and not from numpy's."""

from collections.abc import Mapping, Sequence

from tephra_daemon.cache.model import HOLDING, RELEASING, RESERVED, Job, Task
from tephra_daemon.scheduler.policy import Policy
from tephra_daemon.scheduler.recorder import Verdict


def broken_law(policy: Policy, job: Job, moved: Sequence[Task], verdicts: Mapping[Task, Verdict]) -> str | None:
    bound, placed = [], False
    for task in moved:
        if task.status is HOLDING or task.status is RESERVED:
            placed = True
            if cause := _misfit(policy, task):
                return f"law 1: {task.key} fails {cause}"
            if task.status is HOLDING:
                bound.append(task)
        elif task.status is RELEASING and task not in verdicts:
            return f"law 4: {task.key} is evicted on no grounds"
    if bound and policy.bind_gap(job):
        return "law 2: the binds leave the job below its minimum"
    if bound and job.queue:
        for limit in policy.limits(job.queue, hard_only=True):
            used = limit.counted(job.queue.allocated)
            for name, most in limit.amounts.items():
                if used[name] > most and any(name in task.shape.amounts for task in bound):
                    return f"law 3: the binds take queue {job.queue.name} over its capability of {name}"
    if any(verdict.claimant for verdict in verdicts.values()) and (not placed or policy.hold_gap(job)):
        return "law 4: the evictions do not bring the claimant to its minimum"
    return None


def _misfit(policy: Policy, task: Task) -> str | None:
    node = task.node
    if node is None:
        return "to have a node"
    for name, _ in task.shape.request:
        most = node.allocatable[name]
        if node.committed[name] > most or (task.status is HOLDING and node.used[name] > most):
            return f"to fit the {name} of {node.name}"
    for plugin in policy.filters:
        if rule := plugin.broken_rule(task):
            return f"{rule} on {node.name}"
    return None
