"""The one table of what the bridge reads and writes. Lists, watches, RBAC and the shipped CRDs all follow from it."""

from typing import NamedTuple
from urllib.parse import quote


class Kind(NamedTuple):
    name: str
    api_version: str
    plural: str
    namespaced: bool = False
    custom: bool = False
    """It is defined by a CRD, which a cluster may lack."""

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    def path(self, key: str = "", subresource: str = "") -> str:
        """Of one object, or without a key of all objects in all namespaces."""
        namespace, _, name = key.rpartition("/")
        scope = ("namespaces", namespace) if namespace else ()
        parts = (quote(part, safe="") for part in (*scope, self.plural, name, subresource) if part)
        return "/".join(("/apis" if self.group else "/api", self.api_version, *parts))


NODE = Kind("Node", "v1", "nodes")
POD = Kind("Pod", "v1", "pods", namespaced=True)
NAMESPACE = Kind("Namespace", "v1", "namespaces")
VOLUME = Kind("PersistentVolume", "v1", "persistentvolumes")
CLAIM = Kind("PersistentVolumeClaim", "v1", "persistentvolumeclaims", namespaced=True)
POD_GROUP = Kind("PodGroup", "scheduling.volcano.sh/v1beta1", "podgroups", namespaced=True, custom=True)
QUEUE = Kind("Queue", "scheduling.volcano.sh/v1beta1", "queues", custom=True)
HYPER_NODE = Kind("HyperNode", "topology.volcano.sh/v1alpha1", "hypernodes", custom=True)
EVENT = Kind("Event", "v1", "events", namespaced=True)

WATCHED = (
    NODE,
    NAMESPACE,
    Kind("PriorityClass", "scheduling.k8s.io/v1", "priorityclasses"),
    QUEUE,
    POD_GROUP,
    HYPER_NODE,
    Kind("Service", "v1", "services", namespaced=True),
    Kind("ReplicationController", "v1", "replicationcontrollers", namespaced=True),
    Kind("ReplicaSet", "apps/v1", "replicasets", namespaced=True),
    Kind("StatefulSet", "apps/v1", "statefulsets", namespaced=True),
    Kind("PodDisruptionBudget", "policy/v1", "poddisruptionbudgets", namespaced=True),
    Kind("ResourceQuota", "v1", "resourcequotas", namespaced=True),
    Kind("StorageClass", "storage.k8s.io/v1", "storageclasses"),
    Kind("CSINode", "storage.k8s.io/v1", "csinodes"),
    VOLUME,
    CLAIM,
    POD,
)


class Permission(NamedTuple):
    verb: str
    kind: Kind
    subresource: str = ""

    @property
    def resource(self) -> str:
        return f"{self.kind.plural}/{self.subresource}" if self.subresource else self.kind.plural


TO_OBSERVE = tuple(Permission(verb, kind) for kind in WATCHED for verb in ("list", "watch"))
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
