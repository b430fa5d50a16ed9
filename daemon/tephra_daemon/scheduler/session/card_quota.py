"""A queue's capability, for pods whose memory depends on their cards. Their request has only the least it can be."""

from collections.abc import Sequence

import numpy as np

from tephra_daemon.cache.devices.card_uses import CardColumns
from tephra_daemon.cache.model import ALLOCATED, Free, Job, QueueState, Task
from tephra_daemon.cache.resources import MAX_QUANTITY
from tephra_daemon.cache.table import Mask
from tephra_daemon.scheduler.framework.quota import exceeded
from tephra_daemon.scheduler.placement.selections import total_request
from tephra_daemon.scheduler.session.session import Session
from tephra_daemon.scheduler.waits import Wait


def over_capability(session: Session, job: Job, moved: Sequence[Task]) -> Wait | None:
    """Whether the cards that the job's tasks have been staged on are too large for its queue."""
    placed = [task for task in moved if task.job is job and task.devices and ALLOCATED[task.status]]
    if not job.queue or all(task.shape is task.shape.asked for task in placed):
        return None
    limits, request = session.policy.limits(job.queue, hard_only=True), total_request(placed)
    return exceeded(job.queue.name, limits, job.queue.allocated.less(request), request)


def within_capability(session: Session, queue: QueueState, task: Task) -> Mask | None:
    """The nodes on which no card is too large. None if that is all of them."""
    request, most = task.shape.devices, MAX_QUANTITY
    if request is None or request.kind != "vgpu":
        return None
    for limit in session.policy.limits(queue, hard_only=True):
        name = request.resources[0]
        most = min(most, limit.amounts.get(name, MAX_QUANTITY) - limit.counted(queue.allocated)[name])
    columns, taken = CardColumns.of(session.cluster.table), np.zeros(session.cluster.table.size)
    for ask in request.asks if most < MAX_QUANTITY // 2 else ():
        charges = columns.figures((ask, "charge"), ask.charge_on, Free.LATER, slice(None))
        taken += charges.max(axis=0) * float(ask.cards)
    within: Mask = taken <= most
    return None if within.all() else within
