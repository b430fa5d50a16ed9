"""The one table of kinds. Reading and writing manifests, kubectl's names, the watches, RBAC and the CRDs follow it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from urllib.parse import quote

from tephra_events.model import objects


@dataclass(frozen=True, eq=False)
class Kind:
    """A kind of Kubernetes object, as a row of `kubectl api-resources`. Rows are compared by identity."""

    name: str
    api_version: str
    plural: str
    short_names: tuple[str, ...] = ()
    namespaced: bool = False
    old_groups: tuple[str, ...] = ()
    """Earlier API groups, whose manifests are read as the present one's."""
    custom: bool = False
    """It is defined by a CRD, which a cluster may lack."""
    optional: bool = False
    """It is built into later releases of Kubernetes only, so a cluster may lack it too."""
    watched: bool = True
    """False if its objects do not come from the API server."""
    old_versions: tuple[str, ...] = ()
    """Earlier versions of its API group, newest first, for an API server that lacks the present one."""

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def aliases(self) -> tuple[str, ...]:
        """The words by which kubectl knows it."""
        return self.name.lower(), self.plural, *self.short_names

    @cached_property
    def groups(self) -> tuple[str, ...]:
        """Every named API group under which a manifest is of this kind."""
        return tuple(filter(None, (self.group, *self.old_groups)))

    @property
    def versions(self) -> tuple["Kind", ...]:
        """This row, and a copy for each of its old versions."""
        return self, *(replace(self, api_version=f"{self.group}/{old}", old_versions=()) for old in self.old_versions)

    def path(self, key: str = "", subresource: str = "") -> str:
        """The REST path of one object, or without a key of all objects in all namespaces."""
        namespace, _, name = key.rpartition("/")
        scope = ("namespaces", namespace) if namespace else ()
        parts = (quote(part, safe="") for part in (*scope, self.plural, name, subresource) if part)
        return "/".join(("/apis" if self.group else "/api", self.api_version, *parts))


def _row(cls: type[objects.AnyObject], api_version: str, plural: str, *short_names: str, **more: Any) -> Kind:
    """The class gives the kind's name and its scope."""
    return Kind(cls.__name__, api_version, plural, short_names, issubclass(cls, objects.NamespacedObject), **more)


_VOLCANO = "scheduling.volcano.sh/v1beta1"
_DRA = "resource.k8s.io/v1"
_KUBE_BATCH = ("scheduling.sigs.dev", "scheduling.incubator.k8s.io")
_ROWS = (
    _row(objects.ConfigMap, "v1", "configmaps", "cm"),
    _row(objects.Node, "v1", "nodes", "no"),
    _row(objects.Namespace, "v1", "namespaces", "ns"),
    _row(objects.PriorityClass, "scheduling.k8s.io/v1", "priorityclasses", "pc"),
    _row(objects.Queue, _VOLCANO, "queues", "q", old_groups=_KUBE_BATCH, custom=True),
    _row(objects.PodGroup, _VOLCANO, "podgroups", "pg", old_groups=_KUBE_BATCH, custom=True),
    _row(objects.HyperNode, "topology.volcano.sh/v1alpha1", "hypernodes", "hn", custom=True),
    _row(objects.Service, "v1", "services", "svc"),
    _row(objects.ReplicationController, "v1", "replicationcontrollers", "rc"),
    _row(objects.ReplicaSet, "apps/v1", "replicasets", "rs", old_groups=("extensions",)),
    _row(objects.StatefulSet, "apps/v1", "statefulsets", "sts"),
    _row(objects.PodDisruptionBudget, "policy/v1", "poddisruptionbudgets", "pdb"),
    _row(objects.ResourceQuota, "v1", "resourcequotas", "quota"),
    _row(objects.StorageClass, "storage.k8s.io/v1", "storageclasses", "sc"),
    _row(objects.CSINode, "storage.k8s.io/v1", "csinodes"),
    _row(objects.PersistentVolume, "v1", "persistentvolumes", "pv"),
    _row(objects.PersistentVolumeClaim, "v1", "persistentvolumeclaims", "pvc"),
    _row(objects.Numatopology, "nodeinfo.volcano.sh/v1alpha1", "numatopologies", "numatopo", custom=True),
    _row(objects.DeviceClass, _DRA, "deviceclasses", optional=True),
    _row(objects.ResourceSlice, _DRA, "resourceslices", optional=True),
    _row(objects.ResourceClaimTemplate, _DRA, "resourceclaimtemplates", optional=True),
    _row(objects.ResourceClaim, _DRA, "resourceclaims", optional=True),
    _row(objects.Pod, "v1", "pods", "po"),
    _row(objects.NodeUsage, "tephra/v1", "nodeusages", watched=False),
)
KINDS = {kind.name: kind for kind in _ROWS}
"""The kinds that the log stores, in the order in which the bridge syncs them."""

# These workloads are expanded to pods, and are not logged themselves.
JOB = Kind("Job", "batch/v1", "jobs", namespaced=True, old_groups=("extensions",))
DEPLOYMENT = Kind("Deployment", "apps/v1", "deployments", ("deploy",), namespaced=True, old_groups=("extensions",))
VOLCANO_JOB = Kind("Job", "batch.volcano.sh/v1alpha1", "jobs", ("vcjob", "vcjobs", "vj"), namespaced=True, custom=True)

# These are converted to the PodGroup above.
COSCHEDULING_GROUP = Kind("PodGroup", "scheduling.x-k8s.io/v1alpha1", "podgroups", namespaced=True, custom=True)
KUBERNETES_GROUP = Kind(
    "PodGroup",
    "scheduling.k8s.io/v1beta1",
    "podgroups",
    namespaced=True,
    optional=True,
    old_versions=("v1alpha3", "v1alpha2"),
)

DAEMON_SET = Kind("DaemonSet", "apps/v1", "daemonsets", ("ds",), namespaced=True)
