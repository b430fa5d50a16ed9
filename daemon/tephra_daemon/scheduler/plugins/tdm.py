"""Time-division multiplexing: some nodes are lent for part of each day, to pods that can be taken off them again."""

from collections.abc import Hashable, Iterator

import numpy as np

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.features.evictions import EvictionHistory
from tephra_daemon.cache.model import BOUND, SUCCEEDED, Job, Task
from tephra_daemon.cache.shapes import Shape
from tephra_daemon.cache.table import Floats, Mask, NodeTable
from tephra_daemon.scheduler.framework.arguments import Argument
from tephra_daemon.scheduler.framework.assumed_evictions import AssumedEvictions
from tephra_daemon.scheduler.framework.interface import (
    ACCEPT,
    DECLINE,
    ENTITLE,
    Key,
    OrderPlugin,
    ShufflePlugin,
    Shuffler,
    VictimPlugin,
    Vote,
)
from tephra_daemon.scheduler.framework.plugin import Plugin
from tephra_daemon.scheduler.framework.preemptor import Preemptor
from tephra_daemon.scheduler.framework.victim import Victim, is_evicted
from tephra_daemon.scheduler.placement.interface import FilterPlugin, ScorePlugin
from tephra_daemon.scheduler.placement.views import NodeRule
from tephra_daemon.scheduler.plugins._windows import read_window, read_zone
from tephra_events.fields import Fields
from tephra_events.model.decisions import Grounds
from tephra_events.model.objects import Portion

_LABEL = "volcano.sh/revocable-zone"
_WINDOW = "tdm.revocable-zone."


class Tdm(Plugin, OrderPlugin, FilterPlugin, ScorePlugin, VictimPlugin, ShufflePlugin):
    """Volcano's tdm plugin: revocable zones, each open for a daily window."""

    name = "tdm"
    summary = "Lends the nodes of a revocable zone to revocable pods for part of each day"
    arguments = (
        Argument(f"{_WINDOW}NAME", "", "When the zone is open, such as `22:00-06:00`"),
        Argument("tdm.evict.period", "1m", "The least time between two rounds of evictions from closed zones"),
        Argument("tdm.time-zone", "UTC", "The windows' time zone, such as `Europe/Berlin` or `+05:30`. Not in Volcano"),
    )
    reserves_whole_gangs = True
    reads_beyond_job = True  # it reads where victims run, and who else is evicted

    def __init__(self, arguments: Fields) -> None:
        zone = read_zone(arguments, "tdm.time-zone")
        keys = (key for key in arguments.names() if key.startswith(_WINDOW))
        self._windows = {key.removeprefix(_WINDOW): read_window(arguments, key, zone) for key in keys}
        self._period_us = arguments.duration("tdm.evict.period", "1m")

    def begin(self, cluster: Cluster, now_us: int) -> None:
        super().begin(cluster, now_us)
        self._open = {name for name, window in self._windows.items() if window.is_open(now_us)}

    def timers(self, cluster: Cluster, after_us: int) -> Iterator[int]:
        for window in self._windows.values():
            yield from window.edges(after_us)
        if (last_us := EvictionHistory.of(cluster).shuffled_us.get(self.name)) is not None:
            yield last_us + self._period_us

    def job_order(self, job: Job) -> Key:
        return (_is_preemptable(job),)

    def task_state(self, task: Task) -> bool:
        return task.shape.constraints.revocable

    def task_rules(self, task_state: bool, table: NodeTable) -> Iterator[NodeRule]:
        ordinary = ~table.domains(_LABEL).labelled
        if not ordinary.all():
            yield (
                NodeRule("ZoneClosed", ordinary | self._in_open_zone(table), False)
                if task_state
                else NodeRule("RevocableZone", ordinary)
            )

    def task_scoring(self, task_state: bool, shape: Shape, table: NodeTable) -> Iterator[Floats]:
        if task_state and self._open:
            yield np.where(self._in_open_zone(table), 100.0, 0.0)

    def _in_open_zone(self, table: NodeTable) -> Mask:
        zones = table.domains(_LABEL)
        return np.array([name in self._open for name in (*zones.values, None)], np.bool_)[zones.ids]

    def broken_rule(self, task: Task) -> str | None:
        zone = _zone_of(task)
        return None if zone is None or (self.task_state(task) and zone in self._open) else "RevocableZone"

    def starving(self, job: Job) -> bool:
        return bool(job.pending) and not _is_preemptable(job)

    def preemptor_class(self, preemptor: Preemptor) -> Hashable:
        return _gives_way(preemptor.job, *preemptor.tasks)

    def preemptable(self, preemptor: Preemptor, victim: Victim, assumed: AssumedEvictions) -> Vote:
        """Only a mark makes a pod give way. Volcano counts every unmarked pod, so that none could preempt."""
        job = victim.job
        if self.preemptor_class(preemptor) or any(
            t.pod.phase != "Running" or _zone_of(t) is not None for t in victim.tasks
        ):
            return DECLINE
        if assumed.pods_of(job) + len(victim.tasks) > _allowance(job, 1 - sum(map(is_evicted, job.tasks))):
            return DECLINE
        return ENTITLE if all(_gives_way(job, task) for task in victim.tasks) else ACCEPT

    def shuffle(self, shuffler: Shuffler) -> None:
        last_us, table = EvictionHistory.of(self.cluster).shuffled_us.get(self.name), self.cluster.table
        if last_us is not None and self.now_us < last_us + self._period_us:
            return
        zones = table.domains(_LABEL)
        closed = [zones.values[name] for name in self._windows if name in zones.values and name not in self._open]
        nodes = (table.nodes[row] for row in np.flatnonzero(np.isin(zones.ids, closed)))
        running = (
            task for node in nodes for task in node.tasks if task.status is BOUND and task.pod.phase == "Running"
        )
        lost: dict[Job, int] = {}
        for task in sorted(running, key=lambda task: task.key):
            # With no stated allowance, a job loses one pod at a time, or all if it cannot do without one.
            if task.job and (most := _allowance(task.job, 0 if lost.get(task.job) else len(task.job.tasks))) > 0:
                lost[task.job] = lost.get(task.job, 0) + shuffler.evict(task, Grounds(), _message, most=most)


def _message(victim: Victim) -> str:
    return f"the revocable zone of {'a node of its gang' if victim.whole else 'its node'} has closed"


def _zone_of(task: Task) -> str | None:
    return task.node.spec.labels.get(_LABEL) if task.node and task.node.spec else None


def _is_preemptable(job: Job) -> bool:
    return bool(job.group and job.group.preemptable)


def _gives_way(job: Job, *tasks: Task) -> bool:
    return _is_preemptable(job) or any(task.shape.constraints.revocable for task in tasks)


def _allowance(job: Job, unstated: int) -> int:
    """How many more pods the job may lose."""
    group, running = job.group, job.counts[BOUND]
    if group and group.min_available:
        return running - _pods(group.min_available, job)
    if group and group.max_unavailable:
        finished = job.counts[SUCCEEDED] + sum(task.pod.phase == "Failed" for task in job.tasks)
        return _pods(group.max_unavailable, job) - (len(job.tasks) - running - finished)
    return unstated


def _pods(portion: Portion, job: Job) -> int:
    return -(-portion.amount * len(job.tasks) // 100) if portion.percent else portion.amount
