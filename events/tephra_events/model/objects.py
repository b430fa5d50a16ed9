"""Cluster objects, reduced to what scheduling reads. No object has a field for env, commands or secrets."""

from collections.abc import Mapping
from typing import Annotated, Literal

from msgspec import Meta

from tephra_events.model.constraints import (
    UNCONSTRAINED,
    Constraints,
    NetworkLimit,
    NodeGroups,
    NodeTerm,
    Positive,
    Selector,
    SubGroupPolicy,
    Taint,
)
from tephra_events.model.devices import (
    VGPU_CORES,
    VGPU_MEMORY,
    VGPU_NUMBER,
    VGPU_PERCENTAGE,
    Cards,
    Container,
    Devices,
    MigModels,
)
from tephra_events.model.dra import (
    MOST_DEVICES_IN_SLICE,
    ClaimAllocation,
    ClaimSpec,
    Expressions,
    NodeAccess,
    PodClaim,
    SliceDevice,
    Thousandths,
)
from tephra_events.model.numa import MOST_NUMA_NODES, NumaNode, TopologyPolicy
from tephra_events.model.record import Amounts, Count, Int32, Name, Record, Time

PodPhase = Literal["Pending", "Running", "Succeeded", "Failed", "Unknown"]
JobPhase = Literal["Pending", "Inqueue", "Running", "Unknown", "Completed"]
ClaimPhase = Literal["Pending", "Bound", "Lost"]
QueueState = Literal["Open", "Closing", "Closed", "Unknown"]

# A slash would make `namespace/name` ambiguous.
ObjectName = Annotated[str, Meta(min_length=1, max_length=512, pattern="^[^/]+$")]
Percent = Annotated[float, Meta(ge=0, le=100)]


class ClusterObject(Record, frozen=True, kw_only=True, tag=True, tag_field="kind"):
    """The base of all objects.

    A missing UID or creation time comes from the stored object of that name, or else from the log.
    """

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
    """A Kubernetes Node."""

    allocatable: Amounts = {}
    labels: Mapping[str, str] = {}
    taints: tuple[Taint, ...] = ()
    cordoned: bool = False
    ready: bool = True
    images: Mapping[str, Count] = {}
    """Size in bytes, by image name."""
    vgpu_cards: Cards = ()
    gpushare_cards: Cards = ()
    cards_fault: str = ""
    """Why its inventory of shared GPUs cannot be read."""


class GroupTerms(Record, frozen=True, kw_only=True):
    """The settings of the implicit PodGroup of a pod that names no group. Pods with the same `uid` share the group."""

    uid: str = ""
    """The UID of the pod's controller. Without a UID, the pod is alone in its group."""
    min_member: Count = 1
    network: NetworkLimit | None = None


def implied_group_name(uid: str) -> str:
    """The name that Volcano's controller gives the group of a pod, or of a controller's pods."""
    return f"podgroup-{uid}"


class Pod(NamespacedObject, frozen=True, kw_only=True):
    """A Kubernetes Pod."""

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
    claims: tuple[str, ...] = ()
    """The names of its PersistentVolumeClaims."""
    gates: tuple[str, ...] = ()
    unsupported: tuple[str, ...] = ()
    """Fields that restrict placement in a way that this format cannot carry."""
    node: str = ""
    nominated_node: str = ""
    phase: PodPhase = "Pending"
    terminating: bool = False
    preempted: bool = False
    """A scheduler has marked it as a victim. Only the report on a trial reads it."""
    guaranteed: bool = False
    """Whether its QoS class is Guaranteed."""
    run_time_us: Time | None = None
    """The longest that it will run."""
    started_us: Time | None = None
    cooldown_until_us: Time | None = None
    essential: bool = False
    """Whether its job restarts or ends when it is evicted, so that it counts as the whole job."""
    checkpointed_us: Time | None = None
    """When it last saved its work."""
    group_terms: GroupTerms | None = None
    ephemeral_claims: tuple[str, ...] = ()
    """The PVCs among `claims` that the pod may use only if it owns them."""
    queue_gated: bool = False
    """Whether it has Volcano's queue-allocation gate, which whoever binds it must remove. It is not among `gates`."""
    last_retry: bool = False
    """Whether its job has restarted so often that it would fail if this pod were evicted."""
    containers: tuple[Container, ...] = ()
    """The containers that may ask for shared GPUs. If none is listed, `requests` are the first container's limits."""
    devices: Devices = ()
    """The shared GPUs, DRA devices and CPUs that the pod was given. They count only while it is on a node."""
    resource_claims: tuple[PodClaim, ...] = ()
    pinned_cpus: tuple[Positive, ...] = ()
    """If it is Guaranteed, the CPUs of each container that requests whole ones. Init containers are left out."""
    numa_policy: str = ""
    """If it is Guaranteed, the topology policy other than `none` that its node must have."""
    movable: bool | None = None
    """Whether `defragment` may move the pod. If it is None, the pod's group decides, and then its queue."""


class Portion(Record, frozen=True, kw_only=True):
    """A number of a job's pods, or a percentage of them."""

    amount: Count
    percent: bool = False


class PodGroup(NamespacedObject, frozen=True, kw_only=True):
    """A group of pods that are scheduled together. A PodGroup and its pods are a job."""

    min_member: Count = 0
    min_role_member: Mapping[str, Count] = {}
    min_resources: Amounts | None = None
    queue: str = ""
    priority_class: str = ""
    unsupported: tuple[str, ...] = ()
    phase: JobPhase = "Pending"
    """Read only when the group is first seen."""
    min_quota: Amounts = {}
    """The part of minResources that only a ResourceQuota counts, such as `requests.cpu`."""
    preemptable: bool | None = None
    run_time_us: Time | None = None
    """The run time of its pods that give none of their own."""
    sla_wait_us: Time | None = None
    min_available: Portion | None = None
    max_unavailable: Portion | None = None
    role_affinity: tuple[tuple[str, ...], ...] = ()
    role_anti_affinity: tuple[tuple[str, ...], ...] = ()
    role_order: tuple[str, ...] = ()
    network: NetworkLimit | None = None
    sub_groups: tuple[SubGroupPolicy, ...] = ()
    movable: bool | None = None


class Queue(ClusterObject, frozen=True, kw_only=True):
    """A Volcano Queue."""

    weight: Positive = 1
    priority: Int32 = 0
    capability: Amounts = {}
    guarantee: Amounts = {}
    deserved: Amounts = {}
    reclaimable: bool = True
    parent: str = ""
    state: QueueState = "Open"
    fifo: bool = False
    node_groups: NodeGroups | None = None
    hierarchy: Annotated[tuple[tuple[str, Annotated[float, Meta(ge=1, le=2**31)]], ...], Meta(max_length=64)] = ()
    """Its path below the root for hierarchical drf, as names and weights."""
    min_run_time_us: Time | None = None
    """How long its jobs run before they can lose more than their pods above `minMember`.

    This field and `movable` are inherited from the parent if they are None.
    """
    movable: bool | None = None


class HyperNode(ClusterObject, frozen=True, kw_only=True):
    """A network domain: the nodes that it names or matches, and those of its children.

    A lower tier is a closer network.
    """

    tier: Int32 = 0
    tier_name: str = ""
    nodes: tuple[str, ...] = ()
    patterns: tuple[str, ...] = ()
    """In RE2's syntax, searched for in node names."""
    selectors: tuple[Selector, ...] = ()
    """An empty selector matches no node."""
    children: tuple[str, ...] = ()


class PodDisruptionBudget(NamespacedObject, frozen=True, kw_only=True):
    """A Kubernetes PodDisruptionBudget, with the number of disruptions that it allows at the moment."""

    selector: Selector = ()
    """An empty selector matches no pod, unless `selects_all` is set."""
    selects_all: bool = False
    allowed: Count = 0
    disrupted: tuple[str, ...] = ()
    """The names of the pods whose eviction `allowed` already counts."""


class ResourceQuota(NamespacedObject, frozen=True, kw_only=True):
    """A Kubernetes ResourceQuota."""

    hard: Amounts = {}
    used: Amounts = {}


def counted_resource(quota_name: str) -> str:
    """The `cpu` of `requests.cpu` or `limits.cpu`, which gives the unit."""
    return quota_name.removeprefix("requests.").removeprefix("limits.")


class NodeUsage(ClusterObject, frozen=True, kw_only=True):
    """The measured usage of nodes, in percent by node name. If several objects name a node, the latest counts."""

    measured_us: Time
    cpu: Mapping[str, Percent] = {}
    memory: Mapping[str, Percent] = {}


class PriorityClass(ClusterObject, frozen=True, kw_only=True):
    """A Kubernetes PriorityClass."""

    value: Int32 = 0
    global_default: bool = False
    preempts: bool = True


class Namespace(ClusterObject, frozen=True, kw_only=True):
    """A Kubernetes Namespace."""

    labels: Mapping[str, str] = {}
    queue: str = ""
    """The queue of its jobs that name none."""


class PersistentVolumeClaim(NamespacedObject, frozen=True, kw_only=True):
    """A Kubernetes PersistentVolumeClaim."""

    storage_class: str = ""
    bytes: Count = 0
    access_modes: tuple[str, ...] = ()
    block: bool = False
    selector: Selector = ()
    volume: str = ""
    selected_node: str = ""
    """Where its volume is being provisioned."""
    phase: ClaimPhase = "Pending"
    terminating: bool = False
    attributes_class: str = ""
    owner_uid: str = ""
    """The UID of its controller. For an ephemeral volume, that is the pod."""


class PersistentVolume(ClusterObject, frozen=True, kw_only=True):
    """A Kubernetes PersistentVolume."""

    storage_class: str = ""
    bytes: Count = 0
    access_modes: tuple[str, ...] = ()
    block: bool = False
    labels: Mapping[str, str] = {}
    node_affinity: tuple[NodeTerm, ...] | None = None
    driver: str = ""
    claim: str = ""
    """The PVC in its `claimRef`, as `namespace/name`."""
    claim_uid: str = ""
    available: bool = True
    attributes_class: str = ""


class StorageClass(ClusterObject, frozen=True, kw_only=True):
    """A Kubernetes StorageClass."""

    provisioner: str = ""
    """The CSI driver that makes new volumes. Empty if none does."""
    waits_for_consumer: bool = False
    allowed_nodes: tuple[NodeTerm, ...] | None = None


class CSINode(ClusterObject, frozen=True, kw_only=True):
    """The volume limits of the node that has the same name."""

    limits: Mapping[str, Count] = {}
    """How many volumes the node of this name can attach, by driver."""


class ConfigMap(NamespacedObject, frozen=True, kw_only=True):
    """What scheduling reads of the vGPU device plugin's configuration. No other ConfigMap is logged."""

    count_resource: str = VGPU_NUMBER
    memory_resource: str = VGPU_MEMORY
    percentage_resource: str = VGPU_PERCENTAGE
    cores_resource: str = VGPU_CORES
    memory_factor: Positive = 1
    """The MiB in one unit of GPU memory."""
    mig: tuple[MigModels, ...] = ()
    fault: str = ""
    """Why it cannot be read."""


class DeviceClass(ClusterObject, frozen=True, kw_only=True):
    """A Kubernetes DeviceClass."""

    selectors: Expressions = ()
    extended_resource: str = ""
    """Its `extendedResourceName`. Only explanations read it: such requests do not get the class's devices."""


class ResourceSlice(ClusterObject, frozen=True, kw_only=True):
    """Part of a driver's pool of devices.

    The pool is complete when it has `slice_count` slices of its newest generation.
    """

    driver: Name
    pool: Name
    generation: Count = 0
    slice_count: Count = 1
    access: NodeAccess | None = None
    """None under `perDeviceNodeSelection`."""
    devices: Annotated[tuple[SliceDevice, ...], Meta(max_length=MOST_DEVICES_IN_SLICE)] = ()
    counter_sets: Mapping[str, Thousandths] = {}


class ResourceClaim(NamespacedObject, frozen=True, kw_only=True):
    """A Kubernetes ResourceClaim."""

    spec: ClaimSpec = ClaimSpec()
    allocation: ClaimAllocation | None = None
    reserved_for: tuple[str, ...] = ()
    """The UIDs of the pods in `status.reservedFor`."""
    other_consumers: Count = 0
    """How many entries of `status.reservedFor` are not pods."""
    owner_uid: str = ""
    """The UID of its controller. For a claim from a template, that is the pod."""
    terminating: bool = False


class ResourceClaimTemplate(NamespacedObject, frozen=True, kw_only=True):
    """A Kubernetes ResourceClaimTemplate."""

    spec: ClaimSpec = ClaimSpec()


class Numatopology(ClusterObject, frozen=True, kw_only=True):
    """The CPUs and the kubelet's policies of the node that has the same name."""

    static_cpu_manager: bool = False
    policy: TopologyPolicy = "none"
    numa_nodes: Annotated[tuple[NumaNode, ...], Meta(max_length=MOST_NUMA_NODES)] = ()
    """In order of id."""
    revision: Count = 0
    """The log raises it whenever `numa_nodes` changes."""


class SelectingObject(NamespacedObject, frozen=True, kw_only=True):
    """An object whose pods are spread by default."""

    selector: Selector = ()


class Service(SelectingObject, frozen=True):
    """A Kubernetes Service. Its selector is used to spread pods by default."""


class ReplicaSet(SelectingObject, frozen=True):
    """A Kubernetes ReplicaSet. Its selector is used to spread pods by default."""


class StatefulSet(SelectingObject, frozen=True):
    """A Kubernetes StatefulSet. Its selector is used to spread pods by default."""


class ReplicationController(SelectingObject, frozen=True):
    """A Kubernetes ReplicationController. Its selector is used to spread pods by default."""


AnyObject = (
    Node
    | Pod
    | PodGroup
    | Queue
    | PriorityClass
    | PodDisruptionBudget
    | ResourceQuota
    | NodeUsage
    | HyperNode
    | Namespace
    | PersistentVolumeClaim
    | PersistentVolume
    | StorageClass
    | CSINode
    | ConfigMap
    | DeviceClass
    | ResourceSlice
    | ResourceClaim
    | ResourceClaimTemplate
    | Numatopology
    | Service
    | ReplicaSet
    | StatefulSet
    | ReplicationController
)
