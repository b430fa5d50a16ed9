"""Laws 1 to 4, checked on each statement before it commits, from the nodes' own totals and not from numpy's."""

from collections.abc import Mapping, Sequence

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.model import ALLOCATED, BOUND, RELEASING, RESERVED, Job, QueueState, Task
from tephra_daemon.scheduler.framework.policy import Policy
from tephra_daemon.scheduler.session.claim_audit import misallocation
from tephra_daemon.scheduler.session.recorder import EvictionReason
from tephra_daemon.scheduler.topology.domains import network_of


def broken_law(policy: Policy, job: Job, moved: Sequence[Task], evictions: Mapping[Task, EvictionReason]) -> str | None:
    bound, placed = [], False
    for task in moved:
        if task.status is BOUND or task.status is RESERVED:
            placed = True
            if cause := _misfit(policy, task):
                return f"law 1: {task.key} fails {cause}"
            if task.status is BOUND:
                bound.append(task)
        elif task.status is RELEASING and task not in evictions:
            return f"law 4: {task.key} is evicted on no grounds"
    if bound and policy.bind_gap(job):
        return "law 2: the binds leave the job below its minimum"
    if job.sub_jobs and placed and (fault := _topology_fault(policy.cluster, job, moved)):
        return fault
    if bound and job.queue and (name := _over_capability(policy, job.queue, bound)):
        return f"law 3: the binds take queue {job.queue.name} over its capability of {name}"
    if any(reason.preemptor for reason in evictions.values()) and (not placed or policy.reserve_gap(job)):
        return "law 4: the evictions do not bring the preemptor to its minimum"
    return None


def _over_capability(policy: Policy, queue: QueueState, bound: Sequence[Task]) -> str | None:
    for limit in policy.limits(queue, hard_only=True):
        used = limit.counted(queue.allocated)
        for name, most in limit.amounts.items():
            if used[name] > most and any(name in task.shape.amounts for task in bound):
                return name
    return None


def _topology_fault(cluster: Cluster, job: Job, moved: Sequence[Task]) -> str | None:
    own = [task for task in moved if task.job is job and ALLOCATED[task.status]]
    for sub_job in {task.sub_job: None for task in own if task.sub_job}:
        if not all(network_of(cluster).region_of(sub_job)):
            return "law 1: the placements break a hard network limit"
    if any(task.status is BOUND and task.sub_job and task.sub_job.gap() for task in own):
        return "law 2: the binds leave a sub-group below its size"
    return None


def _misfit(policy: Policy, task: Task) -> str | None:
    node = task.node
    if node is None:
        return "to have a node"
    for name, amount in task.shape.request:
        most = node.allocatable[name] + amount - task.shape.asked.amounts[name]  # the rest is its devices' to judge
        if node.committed[name] > most or (task.status is BOUND and node.used[name] > most):
            return f"to fit the {name} of {node.name}"
    if task.shape.claims and (cause := misallocation(task, node)):
        return cause
    for plugin in policy.filters:
        if rule := plugin.broken_rule(task):
            return f"{rule} on {node.name}"
    return None
