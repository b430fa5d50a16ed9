"""What the bridge watches and may write. Its access check, the shipped RBAC and the CRDs all follow from this."""

from dataclasses import replace
from typing import NamedTuple

from tephra_events.manifests.group_names import split_name
from tephra_events.model.kinds import COSCHEDULING_GROUP, DAEMON_SET, JOB, KINDS, KUBERNETES_GROUP, VOLCANO_JOB, Kind

NODE, POD, NAMESPACE = KINDS["Node"], KINDS["Pod"], KINDS["Namespace"]
VOLUME, CLAIM = KINDS["PersistentVolume"], KINDS["PersistentVolumeClaim"]
POD_GROUP, QUEUE, HYPER_NODE = KINDS["PodGroup"], KINDS["Queue"], KINDS["HyperNode"]
CONFIG_MAP, NUMATOPOLOGY = KINDS["ConfigMap"], KINDS["Numatopology"]
DEVICE_CLASS, RESOURCE_SLICE, RESOURCE_CLAIM = KINDS["DeviceClass"], KINDS["ResourceSlice"], KINDS["ResourceClaim"]
EVENT = Kind("Event", "v1", "events", namespaced=True)
LEASE = Kind("Lease", "coordination.k8s.io/v1", "leases", namespaced=True)
WATCHED = tuple(kind for kind in KINDS.values() if kind.watched)
"""The kinds that go to the log."""
LISTED = tuple(kind for kind in WATCHED if kind is not CONFIG_MAP)
"""The kinds of which every object goes to the log. Of ConfigMaps, only the one that the configuration names is read."""
CONSULTED = {
    VOLCANO_JOB: "Volcano's Jobs, so evicting one pod may restart a whole job",
    JOB: "batch/v1 Jobs, so without Volcano's controller their pods do not start as a gang",
    DAEMON_SET: "DaemonSets, so without Volcano's controller their pods do not start as a gang",
}
"""The kinds that are watched only for what they say about pods, and what it means if the bridge may not read them."""
OTHER_GROUPS = {
    COSCHEDULING_GROUP: "coscheduling's PodGroups, so pods that name one wait",
    KUBERNETES_GROUP: "Kubernetes' own PodGroups, so pods that name one wait",
}
"""The kinds that go to the log as `JOINED_GROUP`. The bridge never writes to them."""
JOINED_GROUP = replace(POD_GROUP, watched=False)
"""One of `OTHER_GROUPS` under its logged key, with what it takes from its pods. It is only in the bridge's cache."""
LOGGED = (JOINED_GROUP, *WATCHED)
OPTIONAL_TO_OBSERVE = (
    CONSULTED
    | OTHER_GROUPS
    | {
        DEVICE_CLASS: "DeviceClasses, so pods with ResourceClaims wait",
        RESOURCE_SLICE: "ResourceSlices, so pods with ResourceClaims wait",
        RESOURCE_CLAIM: "ResourceClaims, so pods that have one wait",
        KINDS["ResourceClaimTemplate"]: "ResourceClaimTemplates, so the log lacks them",
        NUMATOPOLOGY: "Numatopologies, so numa-aware knows no node's CPUs",
    }
)
"""The kinds that a bridge can do without, as it must under the RBAC of an earlier release, and what that means."""
ALL_WATCHED = (*LISTED, *CONSULTED, *OTHER_GROUPS)
"""The kinds that are always watched, in all namespaces."""
DEVICE_CONFIG_RBAC = "examples/kubernetes/gpu-sharing/device-config.yaml"
NODE_LOCK_RBAC = "examples/kubernetes/gpu-sharing/node-lock.yaml"


def may_be_absent(kind: Kind) -> bool:
    return kind.custom or kind.optional


def display_name(kind: Kind) -> str:
    """The kind's name in the bridge's own log, where a bare `Job` or `PodGroup` would be ambiguous."""
    return f"{kind.name}.{kind.group}" if kind.name == JOB.name or kind in OTHER_GROUPS else kind.name


def kind_in_cache(name: str, key: str) -> Kind:
    """The one of `LOGGED` under which the bridge caches a logged object."""
    return JOINED_GROUP if name == POD_GROUP.name and split_name(key)[1] else KINDS[name]


class Permission(NamedTuple):
    """An RBAC verb on a kind, or on one of its subresources."""

    verb: str
    kind: Kind
    subresource: str = ""

    @property
    def resource(self) -> str:
        return f"{self.kind.plural}/{self.subresource}" if self.subresource else self.kind.plural


TO_OBSERVE = tuple(Permission(verb, kind) for kind in ALL_WATCHED for verb in ("list", "watch"))
TO_ACT = (
    Permission("get", POD),
    Permission("create", POD, "binding"),
    Permission("create", POD, "eviction"),
    Permission("patch", POD, "status"),
    Permission("patch", POD_GROUP),  # Volcano's has no status subresource
    Permission("patch", QUEUE, "status"),
    Permission("create", EVENT),
    Permission("patch", VOLUME),
    Permission("patch", CLAIM),
)
TO_ALLOCATE = (
    Permission("get", DEVICE_CLASS),
    Permission("get", RESOURCE_CLAIM),
    # Later API servers ask for `binding` as well as `status`.
    *(Permission(verb, RESOURCE_CLAIM, part) for part in ("", "status", "binding") for verb in ("patch", "update")),
)
OPTIONAL_TO_ACT = {
    Permission("get", LEASE): "a running Volcano scheduler is noticed only by its pod and its writes",
    Permission("create", QUEUE): "the queues root and default must be created by hand",
    Permission("patch", POD): (
        "pods with Volcano's queue-allocation gate cannot be bound, and no GPU handshake is marked as failed"
    ),
    Permission("patch", EVENT): "Events keep the first message of each reason",
    **dict.fromkeys(TO_ALLOCATE, "pods with ResourceClaims cannot be bound"),
}
"""The rights without which a bridge still acts, and what it then means."""
TO_READ_DEVICE_CONFIG = (Permission("list", CONFIG_MAP), Permission("watch", CONFIG_MAP))
TO_LOCK_NODES = (Permission("patch", NODE),)
