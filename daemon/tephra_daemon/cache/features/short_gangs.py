"""Gangs and sub-groups that run below their minimum because a decision was refused or a pod was lost."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.features.base import Feature
from tephra_daemon.cache.model import BOUND, PENDING, RESERVED, Job, NodeState, SubJob
from tephra_events.model.checkpoint import Checkpoint, JobMemory
from tephra_events.model.times import MINUTE_US

_NODE_LOSS_GRACE_US = 5 * MINUTE_US
"""A node that is lost this long after a pod left it is not why the pod left."""


@dataclass
class _Disruption:
    refused: bool = False
    left_nodes: dict[str, None] = field(default_factory=dict)
    left_us: int | None = None
    short_since_us: int | None = None


class ShortGangs(Feature):
    """The jobs that have had a decision refused or lost a pod, until they have their minimum again."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.disrupted: dict[Job, _Disruption] = {}

    def note_refusal(self, job: Job) -> None:
        self.disrupted.setdefault(job, _Disruption()).refused = True

    def note_departure(self, job: Job | None, node: NodeState | None) -> None:
        """The node's loss may be reported after the pod's."""
        if job and node:
            disruption = self.disrupted.get(job) or self.disrupted.setdefault(job, _Disruption())
            disruption.left_nodes[node.name], disruption.left_us = None, None

    def is_short(self, job: Job) -> bool:
        """Whether it runs incomplete after a refusal or a lost node, or a pod waits to replace one that it lost."""
        disruption = self.disrupted.get(job)
        if not (disruption and _is_incomplete(job)):
            return False
        if _awaits_replacement(job):
            return True
        nodes = (self.cluster.nodes.get(name) for name in disruption.left_nodes)
        return disruption.refused or any(not (n and n.spec and n.spec.ready) or n.spec.cordoned for n in nodes)

    def deadline_us(self, job: Job) -> int | None:
        """When the job will have been short for as long as the settings allow."""
        since_us = self.disrupted[job].short_since_us
        return None if since_us is None else since_us + self.cluster.settings.short_gang_timeout_us

    def close_session(self, now_us: int) -> None:
        for job, disruption in list(self.disrupted.items()):
            self._review(job, disruption, now_us)

    def _review(self, job: Job, disruption: _Disruption, now_us: int) -> None:
        if disruption.left_nodes and disruption.left_us is None:
            disruption.left_us = now_us
        unrelated = disruption.left_us is not None and disruption.left_us + _NODE_LOSS_GRACE_US < now_us
        was_short = disruption.short_since_us is not None
        if not _is_incomplete(job):
            # A gang that is whole only through binds that may be refused again keeps its clock running.
            if not (was_short and any(task.bind and task.backoff for task in job.tasks)):
                self.forget_job(job)
            return
        if unrelated and not (was_short or disruption.refused):
            disruption.left_nodes.clear()
        if not self.is_short(job):
            disruption.short_since_us = None
        elif not was_short:
            disruption.short_since_us = now_us

    def forget_job(self, job: Job) -> None:
        self.disrupted.pop(job, None)

    def timers(self) -> Iterable[int]:
        return filter(None, map(self.deadline_us, self.disrupted))

    def capture_jobs(self) -> dict[Job, dict[str, Any]]:
        return {job: vars(d) | {"left_nodes": tuple(sorted(d.left_nodes))} for job, d in self.disrupted.items()}

    def restore(self, checkpoint: Checkpoint, jobs: dict[Job, JobMemory]) -> None:
        for job, m in jobs.items():
            if m.refused or m.left_nodes or m.left_us is not None:
                self.disrupted[job] = _Disruption(m.refused, dict.fromkeys(m.left_nodes), m.left_us, m.short_since_us)


def broken_sub_groups(job: Job) -> list[SubJob]:
    """Those that run below their size."""
    return [sub_job for sub_job in job.sub_jobs.values() if sub_job.counts[BOUND] and sub_job.gap()]


def _is_incomplete(job: Job) -> bool:
    return job.counts[BOUND] > 0 and bool(job.gap() or broken_sub_groups(job))


def _awaits_replacement(job: Job) -> bool:
    parts: list[Job] | list[SubJob] = [job] if job.gap() else broken_sub_groups(job)
    return any(part.counts[PENDING] or part.counts[RESERVED] for part in parts)
