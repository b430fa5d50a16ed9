"""Questions about the state in which the other scheduler made a move."""

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.model import Task
from tephra_daemon.engine import Engine
from tephra_events.model.objects import Pod

JobIdentity = tuple[str, str]
"""A job's key and UID."""


def task_of(cluster: Cluster, pod: Pod) -> Task | None:
    task = cluster.tasks.get(pod.key)
    return task if task and pod.uid in ("", task.pod.uid) else None


def catches_up(engine: Engine) -> bool:
    """After a break, changes do not say when or in what order things happened."""
    return any(hold.sync or hold.watch_lost for hold in engine.sources.holds.values())
