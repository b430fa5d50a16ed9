"""The table of operators' kinds."""

from collections.abc import Callable
from typing import NamedTuple

from tephra_events.fields import Fields
from tephra_events.manifests.workloads.operators import kubeflow, ray, sets, spark
from tephra_events.manifests.workloads.operators.gangs import Gang, NoPods
from tephra_events.model.kinds import Kind


class Operator(NamedTuple):
    """How one kind is expanded, and how the pods that its real operator has made are known."""

    kind: Kind
    gangs: Callable[[Fields], list[Gang] | NoPods]
    name_label: str
    """The label in which its pods have its name."""
    through: str = ""
    """The kind of object that it makes to control some of its pods."""
    group_name: str = "{}"
    sets_scheduler: bool = False
    """Whether it sends pods to Volcano by a flag of its own, so that its manifests need not name a scheduler."""
    label_from: str = ""
    """The field of its status that has the value of `name_label`, if that is not its name."""
    scheduler_field: str = ""
    """The field in which its manifests name a scheduler, if that is not the `schedulerName` of a pod template."""


def _kind(name: str, api_version: str, *short_names: str) -> Kind:
    return Kind(name, api_version, f"{name.lower()}s", short_names, namespaced=True, custom=True)


_KUBEFLOW, _RAY, _RAY_GROUP = "training.kubeflow.org/job-name", "ray.io/cluster", "ray-{}-pg"
_ROWS = (
    Operator(_kind("PyTorchJob", "kubeflow.org/v1"), kubeflow.pytorch_job, _KUBEFLOW, sets_scheduler=True),
    Operator(_kind("MPIJob", "kubeflow.org/v2beta1"), kubeflow.mpi_job, _KUBEFLOW, "Job", sets_scheduler=True),
    Operator(_kind("RayCluster", "ray.io/v1"), ray.ray_cluster, _RAY, "", _RAY_GROUP, sets_scheduler=True),
    Operator(
        _kind("RayJob", "ray.io/v1"),
        ray.ray_job,
        _RAY,
        "RayCluster",
        _RAY_GROUP,
        sets_scheduler=True,
        label_from="rayClusterName",
    ),
    Operator(
        _kind("SparkApplication", "sparkoperator.k8s.io/v1beta2", "sparkapp"),
        spark.spark_application,
        "sparkoperator.k8s.io/app-name",
        "Pod",
        "spark-{}-pg",
        scheduler_field="spec.batchScheduler",
    ),
    Operator(_kind("JobSet", "jobset.x-k8s.io/v1alpha2"), sets.job_set, "jobset.sigs.k8s.io/jobset-name", "Job"),
    Operator(
        _kind("LeaderWorkerSet", "leaderworkerset.x-k8s.io/v1", "lws"),
        sets.leader_worker_set,
        "leaderworkerset.sigs.k8s.io/name",
        "StatefulSet",
    ),
)
OPERATORS = {operator.kind.name: operator for operator in _ROWS}
NAME_LABELS = frozenset(operator.name_label for operator in _ROWS)
