"""The check of the pending pods: which of them Tephra could not schedule, however much capacity were free."""

from collections import defaultdict
from collections.abc import Iterator

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.model import Job, Task
from tephra_daemon.doctor.findings import PODS, Finding, Level
from tephra_daemon.scheduler.framework.policy import Policy
from tephra_events.model.reasons import Reason
from tephra_events.text import counted

_Problem = tuple[Level, str, str]
"""A level, a cause and advice. The pods that share one make one finding."""

_REMOVE_IT = "Remove that from the workloads, or give their pods the schedulerName of another scheduler"


def check_pods(cluster: Cluster, policy: Policy) -> list[Finding]:
    waiting = [task for task in cluster.tasks.values() if _waits(task)]
    pods: defaultdict[_Problem, list[str]] = defaultdict(list)
    for task in waiting:
        for problem in _of_ours(task, task.job, policy) if task.job else _of_foreign(task):
            pods[problem].append(task.key)
    ours = sum(task.job is not None for task in waiting)
    names = " or ".join(cluster.settings.scheduler_names)
    return [
        PODS.found(level, f"{counted(len(keys), 'pod')} would stay pending: {cause}", advice, keys)
        for (level, cause, advice), keys in sorted(pods.items())
    ] or [PODS.ok(f"Tephra can judge every waiting pod whose schedulerName is {names} ({ours} now)")]


def _waits(task: Task) -> bool:
    return task.pod.phase == "Pending" and not (task.pod.node or task.pod.terminating)


def _of_ours(task: Task, job: Job, policy: Policy) -> Iterator[_Problem]:
    """A session names only a pod's first obstacle, such as a gate. Here that must not hide the others."""
    for field in task.pod.unsupported:
        yield Level.ERROR, f"Tephra cannot judge {field}", _REMOVE_IT
    for field in job.group.unsupported if job.group else ():
        yield Level.ERROR, f"in their PodGroup, Tephra cannot judge {field}", _REMOVE_IT
    if (obstacle := task.shape.claim_obstacle) and obstacle.reason is Reason.UNSUPPORTED:
        yield Level.ERROR, f"Tephra cannot judge {obstacle.subject}", _REMOVE_IT
    elif obstacle:
        yield Level.WARNING, obstacle.subject, "If this persists, create or fix that object"
    if job.group is None:
        advice = "If this persists, check the PodGroup name in the pods, and the controller that creates the PodGroup"
        yield Level.WARNING, "their PodGroup does not exist", advice
    elif wait := policy.unknown_tier(job):
        yield Level.ERROR, f"no HyperNode has the tier name {wait.details.subject}", "Fix the name or the HyperNodes"


def _of_foreign(task: Task) -> Iterator[_Problem]:
    """A pod in a PodGroup may be served today by a Volcano that was given --scheduler-name."""
    if task.pod.group:
        cause = f"they have a PodGroup, but Tephra does not serve the schedulerName {task.pod.scheduler}"
        yield Level.WARNING, cause, "Add that name to tephra.schedulerNames, unless another scheduler will serve it"
