"""Cluster objects, reduced to what scheduling reads. None has a field for env, commands or secrets."""

from collections.abc import Mapping
from typing import Annotated, Literal

from msgspec import Meta

from tephra_events.constraints import UNCONSTRAINED, Constraints, Positive, Selector, Taint
from tephra_events.record import Amounts, Count, Int32, Record, Time

PodPhase = Literal["Pending", "Running", "Succeeded", "Failed", "Unknown"]
JobPhase = Literal["Pending", "Inqueue", "Running", "Unknown", "Completed"]
QueueState = Literal["Open", "Closing", "Closed", "Unknown"]

# A slash would make `namespace/name` ambiguous.
ObjectName = Annotated[str, Meta(min_length=1, max_length=512, pattern="^[^/]+$")]


class ClusterObject(Record, frozen=True, kw_only=True, tag=True, tag_field="kind"):
    """An empty `uid` or a missing `created_us` is kept from the object of that name, else derived from the log."""

    name: ObjectName
    uid: str = ""
    created_us: Time | None = None

    @property
    def kind(self) -> str:
        return type(self).__name__

    @property
    def key(self) -> str:
        """The name that is unique within the kind."""
        return self.name


class NamespacedObject(ClusterObject, frozen=True, kw_only=True):
    namespace: ObjectName = "default"

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"


class Node(ClusterObject, frozen=True, kw_only=True):
    allocatable: Amounts = {}
    labels: Mapping[str, str] = {}
    taints: tuple[Taint, ...] = ()
    cordoned: bool = False
    ready: bool = True
    images: Mapping[str, Count] = {}
    """Size in bytes, by image name."""


class Pod(NamespacedObject, frozen=True, kw_only=True):
    requests: Amounts = {}
    """The whole pod's request, with init containers, sidecars and overhead worked in."""
    scoring_requests: Amounts = {}
    """CPU and memory as the least- and most-requested scorers count them, where that is not `requests`."""
    labels: Mapping[str, str] = {}
    scheduler: str = ""
    group: str = ""
    queue: str = ""
    """The queue of a pod that names no group."""
    role: str = ""
    owner: str = ""
    """The controlling object, as `Kind/name`."""
    priority: Int32 | None = None
    priority_class: str = ""
    preemptable: bool = True
    preempts: bool | None = None
    constraints: Constraints = UNCONSTRAINED
    images: tuple[str, ...] = ()
    gates: tuple[str, ...] = ()
    unsupported: tuple[str, ...] = ()
    """Fields that restrict placement in a way that this format cannot carry."""
    node: str = ""
    nominated_node: str = ""
    phase: PodPhase = "Pending"
    terminating: bool = False
    preempted: bool = False
    """A scheduler has marked it as a victim. Only the report on a trial reads it."""


class PodGroup(NamespacedObject, frozen=True, kw_only=True):
    min_member: Count = 0
    min_role_member: Mapping[str, Count] = {}
    min_resources: Amounts | None = None
    queue: str = ""
    priority_class: str = ""
    unsupported: tuple[str, ...] = ()
    phase: JobPhase = "Pending"
    """Read only when the group is first seen."""


class Queue(ClusterObject, frozen=True, kw_only=True):
    weight: Positive = 1
    priority: Int32 = 0
    capability: Amounts = {}
    guarantee: Amounts = {}
    deserved: Amounts = {}
    reclaimable: bool = True
    parent: str = ""
    state: QueueState = "Open"


class PriorityClass(ClusterObject, frozen=True, kw_only=True):
    value: Int32 = 0
    global_default: bool = False
    preempts: bool = True


class Namespace(ClusterObject, frozen=True, kw_only=True):
    labels: Mapping[str, str] = {}


class SelectingObject(NamespacedObject, frozen=True, kw_only=True):
    """An object whose pods are spread by default."""

    selector: Selector = ()


class Service(SelectingObject, frozen=True):
    pass


class ReplicaSet(SelectingObject, frozen=True):
    pass


class StatefulSet(SelectingObject, frozen=True):
    pass


class ReplicationController(SelectingObject, frozen=True):
    pass


AnyObject = (
    Node
    | Pod
    | PodGroup
    | Queue
    | PriorityClass
    | Namespace
    | Service
    | ReplicaSet
    | StatefulSet
    | ReplicationController
)
