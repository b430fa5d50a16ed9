"""The live state of pods, nodes, jobs and queues, with their running totals.

Dict order here depends on history, so whatever reaches a decision is sorted first. A `version` rises with every
change, and tells a cache when it is stale.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import Enum, IntEnum, auto
from typing import NamedTuple

from tephra_daemon.cache.cards import Inventory
from tephra_daemon.cache.dra.inventory import NO_DEVICES
from tephra_daemon.cache.indexes import count_in
from tephra_daemon.cache.resources import Resources
from tephra_daemon.cache.shapes import NodeSelection, Shape
from tephra_events.model.checkpoint import Backoff
from tephra_events.model.constraints import SubGroupPolicy
from tephra_events.model.decisions import Bind, Evict, Reserve
from tephra_events.model.devices import Devices
from tephra_events.model.dra import AllocatedDevice
from tephra_events.model.objects import JobPhase, Node, Numatopology, Pod, PodGroup, Queue, ResourceClaim


class Status(IntEnum):
    """Where a task stands. Volcano calls RESERVED "Pipelined"."""

    PENDING = 0
    RESERVED = 1
    """Waiting, with capacity reserved on a node."""
    BOUND = 2
    """On a node, or bound to it by a decision that is not yet settled."""
    RELEASING = 3
    """Terminating or evicted. It keeps its capacity until it is gone."""
    SUCCEEDED = 4
    INACTIVE = 5
    """Counts for nothing: it failed, ended while being deleted, is deleted unplaced, or waits for another scheduler."""


PENDING, RESERVED, BOUND, RELEASING, SUCCEEDED, INACTIVE = Status

# Whether a task counts toward a total, by status.
ON_NODE_NOW = (0, 0, 1, 1, 0, 0)
ALLOCATED = (0, 1, 1, 0, 0, 0)
"""These are also the tasks that will be on their nodes once all terminating pods have gone."""
IN_TRANSIT = (0, 1, 0, 1, 0, 0)
_REQUESTED = (1, 1, 1, 0, 0, 0)
_RESERVED = (0, 1, 0, 0, 0, 0)


class Free(Enum):
    """Which pods count against a node's allocatable."""

    NOW = auto()
    """Those on it, terminating ones included. A Bind must fit now and later."""
    LATER = auto()
    """Those that stay, and those with a reservation. A Reserve must fit later."""
    WHEN_EMPTY = auto()


class Task:
    """A pod, with the decisions about it that are not yet settled."""

    __slots__ = (
        "backoff",
        "bind",
        "devices",
        "eviction",
        "job",
        "key",
        "node",
        "pod",
        "reservation",
        "shape",
        "status",
        "sub_job",
    )

    def __init__(self, key: str, pod: Pod, shape: Shape, job: Job | None = None, status: Status = INACTIVE) -> None:
        self.key, self.pod, self.shape = key, pod, shape
        self.job, self.status = job, status
        self.sub_job: SubJob | None = None
        self.node: NodeState | None = None
        self.devices: Devices = ()
        """Those that it has, or has reserved, on its node."""
        self.bind: Bind | None = None
        self.eviction: Evict | None = None
        self.reservation: Reserve | None = None
        self.backoff: Backoff | None = None

    def backs_off(self, now_us: int) -> bool:
        return self.backoff is not None and now_us < self.backoff.until_us


class ClaimState:
    """A ResourceClaim, with the pods that name it. It has no `spec` while they name one that is not known."""

    __slots__ = ("bearers", "held", "is_kept", "is_releasing", "is_shared", "key", "spec", "users")

    def __init__(self, key: str) -> None:
        self.key = key
        self.spec: ResourceClaim | None = None
        self.users: dict[Task, str] = {}
        """The pods that have not finished, each with the name of its entry for the claim."""
        self.is_shared = False
        self.bearers: dict[Task, None] = {}
        """If it is shared, the one user in each queue that is charged for it."""
        self.held = SharedAllocation()
        self.is_kept = False
        """Whether its logged allocation stays when the pods that are on nodes have gone."""
        self.is_releasing = False
        """Whether its pods have gone, and its logged allocation is yet to be cleared."""


class SharedAllocation(NamedTuple):
    """What the users of a shared claim that are on nodes say of it."""

    devices: tuple[AllocatedDevice, ...] | None = None
    is_bound: bool = False
    stays: bool = False
    is_full_now: bool = False
    is_full_later: bool = False


class ClaimUse:
    """The cluster's claims, and what holds each DRA device: the tasks that have it, and the logged allocations."""

    def __init__(self) -> None:
        self.claims: dict[str, ClaimState] = {}
        self.holders: dict[str, dict[Task | ClaimState, None]] = {}


class NodeState:
    """A node, with its tasks and their totals. It has no `spec` while pods name a node that is not known."""

    __slots__ = (
        "allocatable",
        "cards",
        "cards_fault",
        "claim_use",
        "committed",
        "dra",
        "foreign",
        "name",
        "numa",
        "reserved",
        "row",
        "spec",
        "tasks",
        "used",
        "version",
    )

    def __init__(self, name: str, claim_use: ClaimUse) -> None:
        self.name = name
        self.spec: Node | None = None
        self.allocatable = Resources()
        self.cards: Inventory | None = None
        self.cards_fault = ""
        self.dra, self.claim_use = NO_DEVICES, claim_use
        self.numa: Numatopology | None = None
        self.used = Resources()
        """By the pods on the node now, terminating ones included."""
        self.committed = Resources()
        """By the pods that will be on it: those that stay, and those with a reservation."""
        self.reserved = Resources()
        """By reservations alone."""
        self.foreign = Resources()
        """By other schedulers' pods that stay."""
        self.tasks: dict[Task, None] = {}
        self.row = -1
        self.version = 0

    def shift_totals(self, shape: Shape, old: Status, new: Status, pods: int) -> None:
        if step := ON_NODE_NOW[new] - ON_NODE_NOW[old]:
            self.used.add(shape.footprint, step * pods)
        if step := ALLOCATED[new] - ALLOCATED[old]:
            self.committed.add(shape.on_node, step * pods)
        if step := _RESERVED[new] - _RESERVED[old]:
            self.reserved.add(shape.footprint, step * pods)


class QueueState:
    """A queue, with its jobs and their totals. It has no `spec` while jobs name a queue that is not known."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.spec: Queue | None = None
        self.jobs: dict[Job, None] = {}
        self.reserving: dict[Job, None] = {}
        """Those of them that have reservations."""
        self.allocated = Resources()
        self.totals = [self.allocated]
        """`allocated`, and the totals of the subtrees that it is part of."""
        self.requested = Resources()
        self.requested_on: dict[NodeSelection, Resources] = {}
        """`requested`, by the nodes that the pods may use."""
        self.min_used = Resources()
        """The part of its jobs' minResources that their pods use."""
        self.min_unused = Resources()
        """The part of its admitted jobs' minResources that no pod uses yet."""
        self.version = 0

    def add_requested(self, shape: Shape, pods: int) -> None:
        self.requested.add(shape.demand, pods)
        total = self.requested_on.get(shape.selection) or self.requested_on.setdefault(shape.selection, Resources())
        total.add(shape.demand, pods)
        if not any(total.values()):
            del self.requested_on[shape.selection]


SubJobKey = tuple[int, tuple[str, ...]]
"""A policy's index, and the pods' values under its keys."""


class SubJob:
    """A sub-group of a job or, with no `policy`, its other pods. An ordinary job has no sub-jobs."""

    def __init__(self, job: Job, key: SubJobKey, policy: SubGroupPolicy | None) -> None:
        self.job, self.key, self.policy = job, key, policy
        self.counts = [0] * len(Status)
        self.nodes: dict[NodeState, int] = {}
        """How many of its tasks are bound or reserved, on each node."""

    @property
    def name(self) -> str:
        return "/".join((self.policy.name, *self.key[1])) if self.policy else ""

    def count(self, status: Status, node: NodeState | None, step: int) -> None:
        self.counts[status] += step
        if node and ALLOCATED[status]:
            self.nodes[node] = self.nodes.get(node, 0) + step
            if not self.nodes[node]:
                del self.nodes[node]

    def gap(self, *also: Status) -> int:
        """How many more tasks it takes to reach its size."""
        size = max(self.policy.size, 1) if self.policy else 0
        return max(0, size - sum(self.counts[status] for status in (BOUND, SUCCEEDED, *also)))


class Job:
    """A PodGroup and its pods. It exists without a `group` while pods name one that is not known."""

    def __init__(self, key: str) -> None:
        self.key = key
        self.group: PodGroup | None = None
        self.queue: QueueState | None = None
        self.priority = self.min_member = 0
        self.role_minimums: Mapping[str, int] = {}
        self.tasks: dict[Task, None] = {}
        self.pending: dict[Task, None] = {}
        self.reserved: dict[Task, None] = {}
        self.sub_jobs: dict[SubJobKey, SubJob] = {}
        self.counts = [0] * len(Status)
        self.role_counts: dict[str, list[int]] = {}
        self.best_effort_pending = 0
        """Pending tasks that request nothing."""
        self.binding = 0
        """BOUND tasks whose pod has not been seen on its node yet."""
        self.allocated = Resources()
        self.requested = Resources()
        self.shapes: dict[Shape, int] = {}
        """How many pods of each shape make up `requested`."""
        self.min_used: Mapping[str, int] = {}
        self.min_unused: Mapping[str, int] = {}
        self.version = 0
        self.edits = 0
        """Rises with changes to its objects, but not with a statement's moves."""
        # What the log has said about the job:
        self.phase: JobPhase = "Pending"
        self.reason: str | None = None
        self.discards: dict[str, str] = {}

    @property
    def uid(self) -> str:
        return self.group.uid if self.group else ""

    @property
    def runs_without_more_pods(self) -> bool:
        """Whether any further pod is optional: it has its minimum, and at least one pod, running or reserved."""
        return bool(self.ready_count or self.reserved) and not self.gap(RESERVED)

    @property
    def ready_count(self) -> int:
        return self.counts[BOUND] + self.counts[SUCCEEDED]

    def role_gaps(self, *also: Status) -> dict[str, int]:
        """How many tasks each role lacks, counting the ready ones and those with these statuses."""
        gaps = {}
        for role, minimum in self.role_minimums.items():
            counts = self.role_counts.get(role)
            gap = minimum - (sum(counts[status] for status in (BOUND, SUCCEEDED, *also)) if counts else 0)
            if gap > 0:
                gaps[role] = gap
        return gaps

    def policy_gaps(self, *also: Status) -> dict[int, int]:
        """The fewest tasks that give each policy its minimum of whole sub-groups, by its index."""
        found = {}
        for index, policy in enumerate(self.group.sub_groups if self.group else ()):
            if least := policy.min_groups:
                gaps = sorted(sub_job.gap(*also) for sub_job in self.sub_jobs.values() if sub_job.key[0] == index)
                if gap := sum(gaps[:least]) + max(0, least - len(gaps)) * max(policy.size, 1):
                    found[index] = gap
        return found

    def gap(self, *also: Status) -> int:
        """How many more tasks it takes to reach the minimum, roles and sub-groups included."""
        counts = self.counts
        gap = self.min_member - counts[BOUND] - counts[SUCCEEDED]
        for status in also:
            gap -= counts[status]
        if self.sub_jobs:
            gap = max(gap, sum(self.policy_gaps(*also).values()))
        if self.role_minimums:
            gap = max(gap, sum(self.role_gaps(*also).values()))
        return gap if gap > 0 else 0

    def shift(self, task: Task, old: Status, new: Status) -> None:
        """Count a task's change of status. A task joins from INACTIVE and leaves to it, and INACTIVE is not counted."""
        by_role = self.role_counts.get(task.pod.role) or self.role_counts.setdefault(task.pod.role, [0] * len(Status))
        if old is not INACTIVE:
            self.counts[old] -= 1
            by_role[old] -= 1
            if old is PENDING:
                del self.pending[task]
                self.best_effort_pending -= task.shape.best_effort
            elif old is RESERVED:
                del self.reserved[task]
            elif old is BOUND and not task.pod.node:
                self.binding -= 1
        if new is not INACTIVE:
            self.counts[new] += 1
            by_role[new] += 1
            if new is PENDING:
                self.pending[task] = None
                self.best_effort_pending += task.shape.best_effort
            elif new is RESERVED:
                self.reserved[task] = None
            elif new is BOUND and not task.pod.node:
                self.binding += 1
        self.version += 1
        if self.queue:
            self.queue.version += 1

    def add_replicas(self, tasks: Sequence[Task]) -> None:
        """New tasks with the status, role and shape of one that has just been counted. No decision is about them."""
        first, members = tasks[0], dict.fromkeys(tasks)
        self.tasks |= members
        if first.status is not INACTIVE:
            self.counts[first.status] += len(tasks)
            self.role_counts[first.pod.role][first.status] += len(tasks)
        if first.status is PENDING:
            self.pending |= members
            self.best_effort_pending += first.shape.best_effort * len(tasks)

    def shift_totals(self, shape: Shape, old: Status, new: Status, pods: int) -> None:
        request, queue = shape.request, self.queue
        if step := (ALLOCATED[new] - ALLOCATED[old]) * pods:
            self.allocated.add(request, step)
            if queue:
                for total in queue.totals:
                    total.add(request, step)
        if step := (_REQUESTED[new] - _REQUESTED[old]) * pods:
            self.requested.add(shape.demand, step)
            count_in(self.shapes, shape, step)
            if queue:
                queue.add_requested(shape, step)
