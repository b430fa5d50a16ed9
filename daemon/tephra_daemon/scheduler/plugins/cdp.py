"""A pod that has only just started is not evicted."""

from collections.abc import Iterator

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.scheduler.framework.assumed_evictions import AssumedEvictions
from tephra_daemon.scheduler.framework.interface import VictimPlugin
from tephra_daemon.scheduler.framework.plugin import Plugin
from tephra_daemon.scheduler.framework.victim import Victim


class Cdp(Plugin, VictimPlugin):
    """Volcano's cooldown protection: a pod that has only just started is not evicted."""

    name = "cdp"
    summary = "Protects a Running pod for its `volcano.sh/cooldown-time`"
    reads_beyond_job = True  # it reads the time

    def protects(self, victim: Victim, assumed: AssumedEvictions) -> bool:
        pods = (task.pod for task in victim.tasks)
        return any(pod.phase == "Running" and (pod.cooldown_until_us or 0) > self.now_us for pod in pods)

    def timers(self, cluster: Cluster, after_us: int) -> Iterator[int]:
        return filter(None, (task.pod.cooldown_until_us for task in cluster.index.with_cooldown))
