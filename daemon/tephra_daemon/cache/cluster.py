"""The cluster's live state, and the one way in which a task changes place."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar, get_args

from tephra_daemon.cache.charges import bearers_of, charged_shape, held_by_users
from tephra_daemon.cache.claims import Claims
from tephra_daemon.cache.deferred_totals import DeferredTotals
from tephra_daemon.cache.dra.catalog import DeviceCatalog
from tephra_daemon.cache.hypernodes import HyperNodes
from tephra_daemon.cache.indexes import set_member
from tephra_daemon.cache.journal import Journal
from tephra_daemon.cache.model import (
    ALLOCATED,
    BOUND,
    IN_TRANSIT,
    INACTIVE,
    RESERVED,
    ClaimState,
    Job,
    NodeState,
    QueueState,
    Status,
    Task,
)
from tephra_daemon.cache.podsets import PodSet, contains
from tephra_daemon.cache.queue_tree import QueueTree
from tephra_daemon.cache.resources import Resources
from tephra_daemon.cache.settings import Settings
from tephra_daemon.cache.shapes import Shape, Shapes
from tephra_daemon.cache.storage import StorageCatalog
from tephra_daemon.cache.sub_jobs import join_sub_job, leave_sub_job
from tephra_daemon.cache.table import NodeTable
from tephra_daemon.cache.task_index import TaskIndex
from tephra_daemon.cache.unsettled import UnsettledDecisions
from tephra_daemon.cache.volumes import Volumes
from tephra_events.model.devices import Device, Devices
from tephra_events.model.dra import AllocatedDevice
from tephra_events.model.objects import (
    ConfigMap,
    Namespace,
    Node,
    NodeUsage,
    Numatopology,
    Pod,
    PodDisruptionBudget,
    PriorityClass,
    Queue,
    ResourceQuota,
)

BUILT_IN_QUEUES = ("default", "root")
DEFAULT_TASK_PRIORITY = 1
_LEAST_REMEMBERED = 2048

PlainObject = ConfigMap | Namespace | PodDisruptionBudget | ResourceQuota | NodeUsage | Numatopology
"""The kinds that need no live state of their own. They are only kept by key."""
_Object = TypeVar("_Object", bound=PlainObject)
MoveListener = Callable[[Task, NodeState, Status, Status], None]
"""Hears of a task's old and new status on a node."""


class Cluster:
    """The live state of one cluster: its tasks, jobs, nodes and queues, with their running totals."""

    def __init__(self, catalog: StorageCatalog | None = None, devices: DeviceCatalog | None = None) -> None:
        self.settings = Settings()
        self.tasks: dict[str, Task] = {}
        self.jobs: dict[str, Job] = {}
        self.nodes: dict[str, NodeState] = {}
        self.queues: dict[str, QueueState] = {}
        self._objects: dict[type, dict[str, Any]] = {kind: {} for kind in get_args(PlainObject)}
        self.priority_classes: dict[str, PriorityClass] = {}
        self.namespaces = self.objects(Namespace)
        self.hypernodes = HyperNodes()
        self.volumes = Volumes(catalog)
        self.claims = Claims(devices)
        self.shapes = Shapes(self.volumes.catalog, self.claims.request)

        self.touched: dict[Job, None] = {}
        """Jobs that have changed since the last session closed."""
        self.waiting: dict[Job, None] = {}
        """Jobs that want pods placed or want to be admitted, as of the last `refresh_jobs`."""
        self.reserving: dict[Job, None] = {}
        self.unready: dict[NodeState, None] = {}
        """Nodes that are not ready, or not known."""
        self.unselected: dict[str, None] = {}
        """The names of the nodes that `nodeSelector` leaves out. They have no `spec`, and are not `unready`."""
        self.index = TaskIndex(self.tasks)
        self.unsettled = UnsettledDecisions()
        self.features: dict[type, Any] = {}
        """Each feature's own state. Read it through `Feature.of`."""
        self.in_transit = 0
        """Reserved tasks, and releasing tasks and claims. With none, the cluster's future is its present."""
        self.moves = 0
        """Rises whenever a task changes status or place."""
        self.node_changes = 0
        """Rises with every node object that is put or deleted."""
        self.foreign_moves = 0
        """Rises whenever a task of another scheduler changes status or place."""
        self.changed_jobs = Journal[Job]()
        """Those whose objects, tasks, phase or logged reasons have changed, and those that have gone."""
        self.listener: MoveListener | None = None

        self._deferred: DeferredTotals | None = None
        self._table: NodeTable | None = None
        self._queue_tree: QueueTree | None = None
        for name in BUILT_IN_QUEUES:
            self.queue(name).spec = built_in_queue(name)

    @property
    def table(self) -> NodeTable:
        if self._table is None:
            self._table = NodeTable(self.nodes.values())
        return self._table

    def drop_table(self) -> None:
        self._table = None

    def note_node_change(self, node: NodeState, spec: Node | None, allocatable: Resources) -> None:
        """Call it before the node's object is replaced."""
        self.node_changes += 1
        if self._table and node.spec and spec:
            self._table.update(node, spec, allocatable)
        else:
            self.drop_table()

    @property
    def queue_tree(self) -> QueueTree:
        if self._queue_tree is None:
            self._queue_tree = QueueTree(self.queues)
        return self._queue_tree

    def drop_queue_tree(self) -> None:
        self._queue_tree = None

    def objects(self, kind: type[_Object]) -> dict[str, _Object]:
        """The objects of a plain kind, by key. Only the store changes it."""
        return self._objects[kind]

    def node(self, name: str) -> NodeState:
        node = self.nodes.get(name)
        if node is None:
            node = self.nodes[name] = NodeState(name, self.claims.use)
            set_member(self.unready, node, name not in self.unselected)
        return node

    def queue(self, name: str) -> QueueState:
        if name not in self.queues:
            self.queues[name] = QueueState(name)
        return self.queues[name]

    def job(self, key: str) -> Job:
        if key not in self.jobs:
            self.jobs[key] = Job(key)
        return self.jobs[key]

    @contextmanager
    def in_bulk(self) -> Iterator[None]:
        """For folding many changes. Meanwhile nothing may read a total of resources."""
        self._deferred = deferred = DeferredTotals()
        try:
            yield
        finally:
            self._deferred = None
            deferred.settle()
            if table := self._table:  # it may have caught up meanwhile, with totals that were not true yet
                for row in {node.row: None for node, *_ in deferred.on_nodes if node.spec}:
                    table.touch(row)

    def move(self, task: Task, status: Status, node: NodeState | None = None, devices: Devices = ()) -> None:
        """Give a task a status, a node and devices on that, and keep every total true."""
        if task.pod.resource_claims:
            self._move_with_claims(task, status, node, devices)
            return
        if devices != task.devices:
            self._exchange_devices(task, node, devices)
        self._move(task, status, node)

    def _move(self, task: Task, status: Status, node: NodeState | None) -> None:
        old, old_node, job = task.status, task.node, task.job
        if old is status and old_node is node:
            return
        self.moves += 1
        if sub_job := task.sub_job:
            sub_job.count(old, old_node, -1)
            sub_job.count(status, node, 1)
        task.status, task.node = status, node
        if node and node is old_node:
            self._shift_on(node, task, old, status)
        else:
            if old_node:
                del old_node.tasks[task]
                self._shift_on(old_node, task, old, INACTIVE)
            if node:
                node.tasks[task] = None
                self._shift_on(node, task, INACTIVE, status)
        if job:
            job.shift(task, old, status)
            if self._deferred:
                self._deferred.in_jobs[job, task.shape, old, status] += 1
            else:
                job.shift_totals(task.shape, old, status, 1)
            self.touched[job] = None
            self.changed_jobs.add(job)
            if old is RESERVED or status is RESERVED:
                set_member(self.reserving, job, bool(job.reserved))
                if job.queue:
                    set_member(job.queue.reserving, job, bool(job.reserved))

    def _exchange_devices(self, task: Task, node: NodeState | None, devices: Devices) -> None:
        """Its shape follows its devices, so it leaves every total first."""
        self._move(task, INACTIVE, None)
        task.devices, task.shape = devices, charged_shape(task, node, devices, self.claims.use)

    def _move_with_claims(self, task: Task, status: Status, node: NodeState | None, devices: Devices) -> None:
        if (status, node, devices) == (task.status, task.node, task.devices):
            return
        self.touch_users_of(task.devices, task.node)
        if devices != task.devices or node is not task.node or task.status is INACTIVE:
            self.claims.hold(task, task.devices, holds=False)
            self._exchange_devices(task, node, devices)
            self.claims.hold(task, devices, holds=True)
            self.touch_users_of(devices, node)
        self._move(task, status, node)
        for claim in self.claims.shared_by(task):
            self.update_shared(claim)

    def update_shared(self, claim: ClaimState) -> None:
        """Call it when a user of a shared claim has moved, gone or changed queue."""
        held, claim.held = claim.held, held_by_users(claim)
        if held != claim.held:
            self.touch_nodes()
        bearers, claim.bearers = claim.bearers, bearers_of(claim)
        for task in (*bearers, *claim.bearers):
            if (task in bearers) != (task in claim.bearers):
                self._recharge(task)

    def _recharge(self, task: Task) -> None:
        status, node = task.status, task.node
        if charged_shape(task, node, task.devices, self.claims.use) is not task.shape:
            self._exchange_devices(task, node, task.devices)
            self._move(task, status, node)
            if task.job:
                task.job.edits += 1

    def touch_users_of(self, devices: Iterable[Device | AllocatedDevice], but: NodeState | None = None) -> None:
        """The nodes that reach these DRA devices, or others that share their counters."""
        pools = (self.claims.catalog.pools.get(device.device.rpartition("/")[0]) for device in devices)
        for name in {pool.node: None for pool in pools if pool and not (but and but.name == pool.node)}:
            if not name:
                self.touch_nodes()
            elif node := self.nodes.get(name):
                self.touch_node(node)

    def touch_node(self, node: NodeState) -> None:
        """What its devices can take has changed."""
        node.version += 1
        if node.spec and self._table:
            self._table.touch(node.row)

    def touch_nodes(self) -> None:
        for node in self.nodes.values():
            node.version += 1
        if self._table:
            self._table.touch_all()

    def _shift_on(self, node: NodeState, task: Task, old: Status, new: Status) -> None:
        """A task comes to a node from INACTIVE, and leaves it to INACTIVE."""
        if self._deferred:
            self._deferred.on_nodes[node, task.shape, old, new] += 1
        else:
            node.shift_totals(task.shape, old, new, 1)
        if task.job is None:
            node.foreign.add(task.shape.on_node, ALLOCATED[new] - ALLOCATED[old])
            self.foreign_moves += 1
        node.version += 1
        self.in_transit += IN_TRANSIT[new] - IN_TRANSIT[old]
        if node.spec and self._table:
            self._table.touch(node.row)
            if self.listener:
                self.listener(task, node, old, new)

    def trim_journals(self) -> None:
        """A reader that is further behind than there are jobs loses nothing by starting afresh."""
        for journal in (self.changed_jobs, self.shapes.changed_pod_sets):
            journal.trim(_LEAST_REMEMBERED + 4 * len(self.jobs))

    def link(self, task: Task, job: Job | None) -> None:
        """Enter an INACTIVE task in the indexes."""
        self.tasks[task.key] = task
        task.job = job
        if task.pod.claims:
            self.volumes.link(task)
        if task.pod.resource_claims:
            self.claims.link(task)
        if job:
            job.tasks[task] = None
            join_sub_job(job, task)
            self.touch(job)
        self.index.add((task,))

    def add_replicas(self, model: Task, pods: Sequence[tuple[str, Pod]]) -> None:
        """`link` and `move` for new pods, by key, that have the job, shape, role and status of the last one linked."""
        if self._deferred is None:
            raise RuntimeError("replicas are added in bulk")
        job, shape, status, on_nodes = model.job, model.shape, model.status, self._deferred.on_nodes
        replicas = [Task(key, pod, shape, job, status) for key, pod in pods]
        for task in replicas:
            self.tasks[task.key] = task
            if model.node:
                task.node = node = self.nodes.get(task.pod.node) or self.node(task.pod.node)
                node.tasks[task] = None
                node.version += 1
                on_nodes[node, shape, INACTIVE, status] += 1
                if job is None:
                    node.foreign.add(shape.request, ALLOCATED[status])
        self.index.add(replicas)
        self.in_transit += len(replicas) * IN_TRANSIT[status]
        if job:
            job.add_replicas(replicas)
            self._deferred.in_jobs[job, shape, INACTIVE, status] += len(replicas)

    def unlink(self, task: Task) -> None:
        """Take a task out of every total and index. Its shape stays until `drop_shape_if_unused`."""
        self.move(task, INACTIVE)
        del self.tasks[task.key]
        if task.pod.resource_claims:
            self.claims.unlink(task)
            task.shape = task.shape.asked
        if task.pod.claims:
            self.volumes.unlink(task)
        if task.job:
            del task.job.tasks[task]
            leave_sub_job(task)
            self.touch(task.job)
        self.index.remove(task)

    def drop_shape_if_unused(self, shape: Shape) -> None:
        if shape not in self.index.by_shape:
            self.shapes.drop(shape)

    def note_status(self, job: Job) -> None:
        """Its phase or reason has changed."""
        self.touched[job] = None
        self.changed_jobs.add(job)

    def touch(self, job: Job) -> None:
        """Its objects, or the decisions about its tasks, have changed."""
        self.touched[job] = None
        self.changed_jobs.add(job)
        job.version += 1
        job.edits += 1
        if job.queue:
            job.queue.version += 1

    def members(self, pods: PodSet) -> list[Task]:
        """The tasks in a set, placed or not, in no stated order."""
        return list(self.each_member(pods))

    def each_member(self, pods: PodSet) -> Iterator[Task]:
        if any(pod_selector.selector is None for pod_selector in pods):
            return iter(())
        return (task for task in self.index.candidates(pods) if contains(pods, task.pod, self.namespaces))

    def total(self) -> Resources:
        """What there is to share out. A node that is not ready counts only for what still runs on it."""
        total = Resources(self.table.ready_total)
        for node in self.unready:
            for task in node.tasks:
                total.add(task.shape.request, task.status is BOUND)
        return total

    def task_priority(self, pod: Pod) -> int:
        if pod.priority is not None:
            return pod.priority
        named = self.priority_classes.get(pod.priority_class)
        return named.value if named else DEFAULT_TASK_PRIORITY

    def may_preempt(self, pod: Pod) -> bool:
        if pod.preempts is not None:
            return pod.preempts
        named = self.priority_classes.get(pod.priority_class)
        return named.preempts if named else True


def built_in_queue(name: str) -> Queue:
    return Queue(name=name, created_us=0, reclaimable=name != "root")
