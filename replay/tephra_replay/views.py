"""Pods, jobs, nodes and queues as plain figures, for printing and for JSON."""

import math
from collections import Counter
from collections.abc import Collection, Mapping

from msgspec import Struct

from tephra_daemon.cache.model import (
    BOUND,
    ON_NODE_NOW,
    PENDING,
    RELEASING,
    RESERVED,
    Job,
    NodeState,
    QueueState,
    Task,
)
from tephra_daemon.cache.resources import Resources
from tephra_daemon.cache.settings import SharingSettings
from tephra_daemon.engine import Engine
from tephra_daemon.scheduler.framework.quota import loggable
from tephra_daemon.scheduler.session.queue_shares import QueueShare, queue_shares
from tephra_daemon.scheduler.session.session import Session
from tephra_daemon.scheduler.waits import without_pods
from tephra_events.model.devices import Devices
from tephra_events.model.objects import JobPhase
from tephra_replay.devices.cards import CardView, card_views, pods_off_cards
from tephra_replay.devices.dra import DeviceView, class_use, devices_on
from tephra_replay.devices.numa import NumaView, numa_of


class PodView(Struct, frozen=True):
    """A pod's state, node and requests."""

    name: str
    state: str
    node: str | None
    requests: dict[str, int]
    job: str | None
    uid: str = ""
    devices: Devices = ()
    """The shared GPUs, DRA devices and pinned CPUs that it has, or is pipelined to."""


class JobView(Struct, frozen=True):
    """A job's phase, pods and reason to wait."""

    name: str
    phase: str
    queue: str | None
    priority: int
    min_member: int
    pods: dict[str, int]
    """How many are in each state."""
    reason: str | None


class NodeView(Struct, frozen=True):
    """A node's state, and how much of it is used. `reserved` is what pipelined pods will use."""

    name: str
    state: str
    pods: int
    allocatable: dict[str, int]
    used: dict[str, int]
    reserved: dict[str, int]
    cards: tuple[CardView, ...] = ()
    cards_fault: str = ""
    pods_off_cards: tuple[str, ...] = ()
    """The pods that ask for shared GPUs, but are assigned none of the node's."""
    devices: tuple[DeviceView, ...] = ()
    """The DRA devices that it reaches."""
    numa: NumaView | None = None


class QueueView(Struct, frozen=True):
    """A queue's quota and use. `deserved` is rounded down, and a queue that deserves nothing has no share."""

    name: str
    state: str
    weight: int
    jobs: int
    waiting: int
    allocated: dict[str, int]
    requested: dict[str, int]
    capability: dict[str, int]
    guarantee: dict[str, int]
    deserved: dict[str, int]
    share: float | None
    borrowed: dict[str, int] = {}
    """What it uses beyond its deserved share."""


def pod_view(task: Task) -> PodView:
    node, job = task.node.name if task.node else None, task.job.key if task.job else None
    return PodView(task.key, pod_state(task), node, without_pods(task.pod.requests), job, task.pod.uid, task.devices)


def job_view(job: Job) -> JobView:
    pods = dict(sorted(Counter(map(pod_state, job.tasks)).items()))
    queue = job.queue.name if job.queue else None
    return JobView(job.key, phase_of(job), queue, job.priority, job.min_member, pods, job.reason)


def phase_of(job: Job) -> JobPhase:
    """Volcano's job controller deletes the PodGroup of a job that has ended, and leaves its pods."""
    has_ended = job.group is None and all(task.pod.phase in ("Succeeded", "Failed") for task in job.tasks)
    return "Completed" if has_ended else job.phase


def node_state(node: NodeState) -> str:
    spec = node.spec
    flaws = ["Missing"] if spec is None else ["NotReady"] * (not spec.ready) + ["Cordoned"] * spec.cordoned
    return ",".join(flaws) or "Ready"


def node_view(node: NodeState, sharing: SharingSettings | None) -> NodeView:
    spec = node.spec
    # The scheduler counts a percentage of the GPUs as a resource, which the node itself does not offer.
    implied = node.allocatable.keys() - spec.allocatable.keys() if spec and node.cards else set()
    implied -= node.dra.classes.keys()
    names = sorted({name for task in node.tasks for name, _ in task.shape.request} - implied)
    allocatable = _shown({name: amount for name, amount in node.allocatable.items() if name not in implied})
    used, reserved = (
        _shown({name: total[name] for name in names} | of_classes)
        for total, of_classes in zip((node.used, node.reserved), class_use(node), strict=True)
    )
    return NodeView(
        name=node.name,
        state=node_state(node),
        pods=sum(ON_NODE_NOW[task.status] for task in node.tasks),
        allocatable=allocatable,
        used=used,
        reserved=reserved,
        cards=card_views(node, sharing),
        cards_fault=node.cards_fault,
        pods_off_cards=pods_off_cards(node),
        devices=devices_on(node),
        numa=numa_of(node),
    )


def queue_views(session: Session) -> dict[str, QueueView]:
    """By name, in order."""
    known = {share.queue: share for share in queue_shares(session)}
    return {name: _queue_view(queue, known.get(name)) for name, queue in sorted(session.cluster.queues.items())}


def with_descendants(session: Session, queue: QueueState) -> Collection[QueueState]:
    """The queue, and in a configuration with a hierarchy all below it."""
    return session.cluster.queue_tree.below.get(queue, (queue,)) if session.policy.config.has_queue_tree else (queue,)


def requested_by(queues: Collection[QueueState]) -> dict[str, int]:
    total = Resources()
    for queue in queues:
        total.add(queue.requested.items())
    return _shown(total)


def is_worth_listing(engine: Engine, queue: QueueView) -> bool:
    """A built-in queue that nobody has given or uses is only noise."""
    return bool(queue.jobs or engine.store.get("Queue", queue.name))


def _queue_view(queue: QueueState, share: QueueShare | None) -> QueueView:
    spec = queue.spec
    return QueueView(
        name=queue.name,
        state=spec.state if spec else "Missing",
        weight=spec.weight if spec else 0,
        jobs=len(queue.jobs),
        waiting=sum(job.reason is not None for job in queue.jobs),
        allocated=_shown(share.allocated if share else queue.allocated),
        requested=_shown(queue.requested),
        capability=dict(spec.capability if spec else {}),
        guarantee=dict(spec.guarantee if spec else {}),
        deserved=_shown({name: math.floor(amount) for name, amount in share.deserved.items()} if share else {}),
        share=share.share if share else None,
        borrowed=_shown(share.borrowed if share else {}),
    )


def pod_state(task: Task) -> str:
    pod = task.pod
    if task.status is BOUND:
        return "Binding" if task.bind else "Running" if pod.phase == "Running" else "Bound"
    if task.status is RELEASING:
        return "Evicted" if task.eviction else "Terminating"
    if task.status in (PENDING, RESERVED):
        return task.status.name.title()
    if pod.phase in ("Succeeded", "Failed"):
        return pod.phase
    return "Terminating" if pod.terminating else "LeftToAnotherScheduler"


def _shown(amounts: Mapping[str, int]) -> dict[str, int]:
    return {name: loggable(amount) for name, amount in without_pods(amounts).items()}
