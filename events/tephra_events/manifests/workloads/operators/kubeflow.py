"""Kubeflow's PyTorchJob and MPIJob, which have a map of replica specs and a `runPolicy`."""

from collections.abc import Mapping

from tephra_events.fields import Fields, suggestion
from tephra_events.manifests.annotations import QUEUE
from tephra_events.manifests.resources import amounts
from tephra_events.manifests.typos import reject_typos
from tephra_events.manifests.workloads.base import count, has_condition, pod_template
from tephra_events.manifests.workloads.operators.gangs import FINISHED, SUSPENDED, Gang, NoPods, Role

_TYPE_LABEL, _INDEX_LABEL = "training.kubeflow.org/replica-type", "training.kubeflow.org/replica-index"
_ROLE_LABEL = "training.kubeflow.org/job-role"


def pytorch_job(item: Fields) -> list[Gang] | NoPods:
    roles = _roles(item.map("spec"), "pytorchReplicaSpecs", {"master": 1, "worker": 1}, _TYPE_LABEL)
    return _gangs(item, roles, queue="default", priority_class="")


def mpi_job(item: Fields) -> list[Gang] | NoPods:
    roles = _roles(item.map("spec"), "mpiReplicaSpecs", {"launcher": 1, "worker": 0}, _ROLE_LABEL)
    classes = (role.template.map("spec").text("priorityClassName") for role in roles)
    queue = item.map("metadata").map("annotations").text(QUEUE)
    return _gangs(item, roles, queue, priority_class=next(filter(None, classes), ""))


def _roles(spec: Fields, key: str, default_replicas: Mapping[str, int], label: str) -> list[Role]:
    reject_typos(spec, (key, "runPolicy"))
    given, roles = spec.map(key), {}
    for name in given.names() or spec.fail(key, "is required"):
        role, replica_spec = name.lower(), given.map(name)
        if role not in default_replicas:
            given.fail(name, f"unknown replica type{suggestion(name, [known.title() for known in default_replicas])}")
        reject_typos(replica_spec, ("replicas", "template"))
        replicas = count(replica_spec, "replicas", default_replicas[role])
        roles[role] = Role(role, pod_template(replica_spec), replicas, {label: role}, _INDEX_LABEL)
    return [roles[role] for role in default_replicas if role in roles]


def _gangs(item: Fields, roles: list[Role], queue: str, priority_class: str) -> list[Gang] | NoPods:
    """`queue` and `priority_class` apply unless the scheduling policy has its own."""
    run_policy = item.map("spec").map("runPolicy")
    policy = run_policy.map("schedulingPolicy")
    reject_typos(run_policy, ("schedulingPolicy", "suspend"))
    reject_typos(policy, ("minAvailable", "minResources", "queue", "priorityClass"))
    if run_policy.flag("suspend"):
        return SUSPENDED
    if has_condition(item, "Succeeded", "Failed"):
        return FINISHED
    amounts(policy.map("minResources"))  # so that a mistake is reported with its own path
    spec = {
        "minMember": policy.integer("minAvailable", sum(role.replicas for role in roles), least=0),
        "minResources": policy.raw.get("minResources"),
        "queue": policy.text("queue", queue),
        "priorityClassName": policy.text("priorityClass", priority_class),
    }
    return [Gang(roles, spec)]
