"""Queue quota, for pods whose memory depends on their cards. Their request has only the least that it can be."""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from tephra_daemon.cache.cards import Ask, CardRequest
from tephra_daemon.cache.devices.card_uses import CardColumns
from tephra_daemon.cache.model import ALLOCATED, Free, Job, NodeState, QueueState, Status, Task
from tephra_daemon.cache.resources import MAX_QUANTITY
from tephra_daemon.cache.table import Ints, Mask, NodeTable
from tephra_daemon.scheduler.framework.quota import exceeded
from tephra_daemon.scheduler.placement.selections import total_request
from tephra_daemon.scheduler.session.session import Session
from tephra_daemon.scheduler.waits import Wait
from tephra_events.model.devices import Devices

_MOST_ASSIGNMENTS = 64


def over_capability(session: Session, job: Job, moved: Sequence[Task]) -> Wait | None:
    """Whether the cards that the job's tasks have been staged on are too large for its queue."""
    placed = [task for task in moved if task.job is job and task.devices and ALLOCATED[task.status]]
    if not (job.queue and charged_more(placed)):
        return None
    limits, request = session.policy.limits(job.queue, hard_only=True), total_request(placed)
    return exceeded(job.queue.name, limits, job.queue.allocated.less(request), request)


def charged_more(tasks: Sequence[Task]) -> list[Task]:
    """Those whose cards charge more than they asked for."""
    return [task for task in tasks if task.shape is not task.shape.asked]


def nodes_as_large(table: NodeTable, tasks: Sequence[Task]) -> frozenset[int]:
    """The rows of the node whose cards charge one of these tasks most, and of all that could charge it as much."""
    task = max(tasks, key=_card_memory)
    assert task.node
    most = np.zeros(table.size)
    for ask in task.shape.devices.asks if task.shape.devices else ():
        most += _charges(table, ask, Free.WHEN_EMPTY).max(axis=0) * float(ask.cards)
    return frozenset([task.node.row, *np.flatnonzero(most >= _card_memory(task)).tolist()])


def _charges(table: NodeTable, ask: Ask, when: Free) -> Ints:
    """What each card of each node would charge, or zero where the container does not fit."""
    return CardColumns.of(table).figures((ask, "charge"), ask.charge_on, when, slice(None))


def _card_memory(task: Task) -> int:
    return task.shape.amounts[task.shape.devices.resources[0]] if task.shape.devices else 0


class CardAllowance:
    """The card memory that one pod may take within its queue's capability."""

    def __init__(self, session: Session, task: Task, request: CardRequest, most: int) -> None:
        self._session, self._task, self._request, self._most = session, task, request, most

    @staticmethod
    def of(session: Session, queue: QueueState, task: Task, pods_after: int) -> "CardAllowance | None":
        """None without such a capability. It leaves enough for the pods that must follow, if they are like this one."""
        request, most = task.shape.devices, MAX_QUANTITY
        if request is None or request.kind != "vgpu":
            return None
        name = request.resources[0]
        for limit in session.policy.limits(queue, hard_only=True):
            most = min(most, limit.amounts.get(name, MAX_QUANTITY) - limit.counted(queue.allocated)[name])
        if most >= MAX_QUANTITY // 2:
            return None
        return CardAllowance(session, task, request, most - pods_after * _card_memory(task))

    def nodes(self) -> Mask | None:
        """Those whose smallest free cards are within it. None if no node's cards are too large."""
        table = self._session.cluster.table
        least = np.zeros(table.size)
        for ask in self._request.asks:
            charges = _charges(table, ask, Free.LATER)
            least += np.sort(np.where(charges > 0, charges, np.inf), axis=0)[: ask.cards].sum(axis=0)
        within: Mask = (least <= self._most) | np.isinf(least)
        return None if within.all() else within

    def devices(self, node: NodeState, status: Status) -> Devices:
        """The best choice on the node that is within it, if there is one."""
        choices = islice(self._session.staging.assignments(self._task, status, node), _MOST_ASSIGNMENTS)
        return next((one for one in choices if node.cards and sum(map(node.cards.charge, one)) <= self._most), ())
