"""Queue quota, for pods whose charge depends on their devices. Their request has only the least that it can be."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import islice

import numpy as np

from tephra_daemon.cache.capacity import ALL_ROWS
from tephra_daemon.cache.cards import Ask
from tephra_daemon.cache.charges import charged_shape
from tephra_daemon.cache.devices.card_uses import CardColumns
from tephra_daemon.cache.devices.claim_fit import ClaimFit
from tephra_daemon.cache.model import ALLOCATED, PENDING, Free, Job, NodeState, QueueState, Status, Task
from tephra_daemon.cache.node_masks import everywhere
from tephra_daemon.cache.resources import MAX_QUANTITY, Resources
from tephra_daemon.cache.table import Ints, Mask, NodeTable
from tephra_daemon.scheduler.framework.quota import exceeded
from tephra_daemon.scheduler.placement.selections import total_request
from tephra_daemon.scheduler.session.session import Session
from tephra_daemon.scheduler.staging import Step
from tephra_daemon.scheduler.waits import Wait
from tephra_events.model.devices import Devices
from tephra_events.model.dra import CLASS_PREFIX, MOST_DEVICES_IN_CLAIM

_MOST_ASSIGNMENTS = 64


def over_limit(session: Session, job: Job, steps: Sequence[Step], *, evicts: bool) -> Wait | None:
    """Whether the devices that the job's tasks have been staged on charge too much for its queue.

    Or its victims may have freed less than they were charged, since a claim counts for as long as any pod has it.
    """
    own = [step for step in steps if step.task.job is job and step.task.devices and ALLOCATED[step.task.status]]
    placed = [step.task for step in own]
    if not (job.queue and (charged_more(placed) or (placed and session.cluster.claims.shared))):
        return None
    request, policy = total_request(placed), session.policy
    others = job.queue.allocated.less(request)
    wait = exceeded(job.queue.name, policy.limits(job.queue, hard_only=True), others, request)
    if wait or evicts or any(step.status is not PENDING for step in own):  # those have had their share checked
        return wait
    return exceeded(job.queue.name, policy.limits(job.queue), others, _of_classes(request))


def _of_classes(amounts: Mapping[str, int]) -> dict[str, int]:
    """A queue's demand has the most that its claims could take, so its share can judge them. Not so for cards."""
    return {name: amount for name, amount in amounts.items() if name.startswith(CLASS_PREFIX)}


def charged_more(tasks: Sequence[Task]) -> list[Task]:
    """Those whose devices may charge more than they asked for."""
    return [task for task in tasks if task.shape is not task.shape.asked]


def possible_requests(session: Session, tasks: Sequence[Task]) -> list[Resources]:
    """What the tasks could be charged together, if that depends on the options of their claims."""
    varying = [task for task in tasks if task.shape.claims and task.shape.claims.beyond_least]
    if not (varying and (claims := varying[0].shape.claims)):
        return []
    pods, requests = sum(task.shape.claims == claims for task in varying), []
    for charge in ClaimFit(claims).possible_charges(
        session.cluster.table, session.placer.fit(varying[0]).view.admitted
    ):
        request = total_request(tasks)
        request.add((charge - Counter(dict(claims.charged))).items(), pods)
        requests.append(request)
    return requests


def nodes_as_large(table: NodeTable, tasks: Sequence[Task]) -> frozenset[int]:
    """The rows of the node whose devices charge one of these tasks most, and of all whose cards could match it."""
    task = max(tasks, key=_card_memory)
    assert task.node
    most = np.zeros(table.size)
    for ask in task.shape.cards.asks if task.shape.cards else ():
        most += _charges(table, ask, Free.WHEN_EMPTY).max(axis=0) * float(ask.cards)
    return frozenset([task.node.row, *np.flatnonzero(most >= max(_card_memory(task), 1)).tolist()])


def _charges(table: NodeTable, ask: Ask, when: Free) -> Ints:
    """What each card of each node would charge, or zero where the container does not fit."""
    return CardColumns.of(table).figures((ask, "charge"), ask.charge_on, when, slice(None))


def _card_memory(task: Task) -> int:
    return task.shape.amounts[task.shape.cards.resources[0]] if task.shape.cards else 0


class DeviceAllowance:
    """What one pod's devices may charge within its queue's limits."""

    def __init__(self, session: Session, task: Task, most: dict[str, int]) -> None:
        self._session, self._task, self._most = session, task, most

    @staticmethod
    def of(session: Session, queue: QueueState, task: Task, pods_after: int) -> "DeviceAllowance | None":
        """None without such a limit. It leaves enough for the pods that must follow, if they are like this one."""
        cards, claims, most = task.shape.cards, task.shape.claims, dict[str, int]()
        names = [*(cards.resources[:1] if cards and cards.kind == "vgpu" else ())]
        names += claims.resources if claims and not claims.has_fixed_charge else ()
        for limit in session.policy.limits(queue, hard_only=not claims) if names else ():
            for name in filter((limit.amounts if limit.hard else _of_classes(limit.amounts)).__contains__, names):
                left = limit.amounts[name] - limit.counted(queue.allocated)[name]
                most[name] = min(most.get(name, MAX_QUANTITY), left - pods_after * task.shape.asked.amounts[name])
        return DeviceAllowance(session, task, most) if most else None

    def nodes(self) -> Mask | None:
        """Those with free devices that are within it. None if that leaves out no node that has any."""
        cards, claims, table = self._task.shape.cards, self._task.shape.claims, self._session.cluster.table
        within = everywhere(table)
        if cards and cards.resources[0] in self._most:
            least = np.zeros(table.size)
            for ask in cards.asks:
                charges = _charges(table, ask, Free.LATER)
                least += np.sort(np.where(charges > 0, charges, np.inf), axis=0)[: ask.cards].sum(axis=0)
            within &= (least <= self._most[cards.resources[0]]) | np.isinf(least)
        if claims and (
            tight := tuple((n, max(most, 0)) for n, most in self._most.items() if most < MOST_DEVICES_IN_CLAIM)
        ):
            within &= ClaimFit(claims).within(tight).slots(table, Free.LATER, ALL_ROWS) > 0
        return None if within.all() else within

    def devices(self, node: NodeState, status: Status) -> Devices:
        """The best choice on the node that is within it, if there is one."""
        for devices in islice(self._session.staging.assignments(self._task, status, node), _MOST_ASSIGNMENTS):
            charged = charged_shape(self._task, node, devices, node.claim_use).amounts
            if all(charged[name] <= max(most, 0) for name, most in self._most.items()):
                return devices
        return ()
