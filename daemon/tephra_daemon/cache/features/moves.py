"""The pods that `defragment` has moved: the capacity that is held for their replacements, and when each last moved."""

from collections.abc import Iterable
from typing import Any

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.features.base import Feature
from tephra_daemon.cache.model import Job, Task
from tephra_events.folding.objects import job_key
from tephra_events.model.checkpoint import Checkpoint, JobMemory, Move
from tephra_events.model.decisions import Bind, Evict, Reserve
from tephra_events.model.objects import Pod
from tephra_events.model.record import MAX_INTEGER, MAX_TIME_US


def workload_of(pod: Pod) -> str:
    """What a pod has in common with its replacement, whose name and job may both differ."""
    return f"{pod.namespace}/{pod.owner}" if pod.owner else job_key(pod)


def move_of(cluster: Cluster, task: Task, evict: Evict) -> Move:
    shape = task.shape.asked
    return Move(
        pod=evict.pod,
        pod_uid=evict.pod_uid,
        job=evict.job,
        workload=workload_of(task.pod),
        queue=evict.queue,
        node=evict.destination,
        request={name: min(amount, MAX_INTEGER) for name, amount in shape.request},
        exclusive=bool(shape.devices or shape.ports or shape.pod_sets or task.pod.claims),
        until_us=min(evict.time_us + cluster.settings.reservation_timeout_us, MAX_TIME_US),
    )


def is_replaced_by(move: Move, task: Task) -> bool:
    return task.pod.uid != move.pod_uid and (workload_of(task.pod) == move.workload or job_key(task.pod) == move.job)


class Moves(Feature):
    """A move lasts until a pod of its workload has a node, its eviction is refused, or its time is up."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.active: list[Move] = []
        self.moved_us: dict[str, int] = {}
        """By workload and by job."""

    def fold(self, task: Task, decision: Bind | Evict | Reserve) -> None:
        """Call it before the task has the decision."""
        if isinstance(decision, Evict) and decision.destination:
            self.active.append(move := move_of(self.cluster, task, decision))
            self.moved_us[move.workload] = self.moved_us[move.job] = decision.time_us
        elif self.active and not (isinstance(decision, Evict) or task.reservation):
            own, request = (move for move in self.active if is_replaced_by(move, task)), task.shape.asked.amounts
            if ended := min(own, key=lambda move: (move.request != request, move.node != decision.node), default=None):
                self.active.remove(ended)

    def in_force(self, now_us: int) -> list[Move]:
        return [move for move in self.active if move.until_us > now_us and not self._was_refused(move)]

    def _was_refused(self, move: Move) -> bool:
        task = self.cluster.tasks.get(move.pod)
        return task is not None and task.pod.uid == move.pod_uid and not (task.eviction or task.pod.terminating)

    def movable_from_us(self, task: Task) -> int:
        moved_us = max(self.moved_us.get(workload_of(task.pod), -1), self.moved_us.get(job_key(task.pod), -1))
        return 0 if moved_us < 0 else moved_us + self.cluster.settings.move_interval_us

    def close_session(self, now_us: int) -> None:
        if self.moved_us or self.active:
            self.active, interval_us = self.in_force(now_us), self.cluster.settings.move_interval_us
            self.moved_us = {key: time_us for key, time_us in self.moved_us.items() if time_us + interval_us > now_us}

    def timers(self) -> Iterable[int]:
        if not self.cluster.waiting:
            return ()
        interval_us = self.cluster.settings.move_interval_us
        return [*(move.until_us for move in self.active), *(t + interval_us for t in self.moved_us.values())]

    def capture(self) -> dict[str, Any]:
        return {"moves": tuple(self.active), "moved_us": dict(sorted(self.moved_us.items()))}

    def restore(self, checkpoint: Checkpoint, jobs: dict[Job, JobMemory]) -> None:
        self.active, self.moved_us = list(checkpoint.moves), dict(checkpoint.moved_us)
