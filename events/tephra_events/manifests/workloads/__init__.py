"""Workloads in files, expanded to the pods and groups that their controllers would make."""

from tephra_events.fields import Fields
from tephra_events.manifests.convert import is_of_group, refuse_misspelt_kind
from tephra_events.manifests.workloads.base import Workload
from tephra_events.manifests.workloads.kubernetes import Deployment, Job, ReplicaSet, ReplicationController, StatefulSet
from tephra_events.manifests.workloads.volcano import VolcanoJob

__all__ = ["Workload", "to_workload"]

_KINDS: dict[str, tuple[tuple[str, ...], type[Workload]]] = {
    "Job": (("batch", "extensions"), Job),
    "Deployment": (("apps", "extensions"), Deployment),
    "ReplicaSet": (("apps", "extensions"), ReplicaSet),
    "StatefulSet": (("apps",), StatefulSet),
    "ReplicationController": ((), ReplicationController),
}


def to_workload(item: Fields, place: str) -> Workload | None:
    """None for any other kind."""
    kind, version = item.text("kind"), item.text("apiVersion")
    if kind not in _KINDS:
        refuse_misspelt_kind(item, (*_KINDS, "ConfigMap", "List"))
        return None
    if kind == "Job" and (version.startswith("batch.volcano.sh/") or ("/" not in version and _has_tasks(item))):
        return VolcanoJob(item, place)
    if kind == "Job" and _is_mislabelled(item, version.partition("/")[0]):
        item.fail("apiVersion", "a Job with tasks is Volcano's; write batch.volcano.sh/v1alpha1")
    groups, workload = _KINDS[kind]
    return workload(item, place) if is_of_group(item, groups) else None


def _is_mislabelled(item: Fields, group: str) -> bool:
    """Another project's Job may have tasks too."""
    is_near = group == "batch" or group.endswith("volcano.sh")
    return is_near and _has_tasks(item) and not item.map("spec").has("template")


def _has_tasks(item: Fields) -> bool:
    return item.map("spec").has("tasks")
