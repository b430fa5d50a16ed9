"""KubeRay's RayCluster, and its RayJob, which contains the spec of a RayCluster."""

from typing import Any

from tephra_events.fields import INT32_MAX, Fields
from tephra_events.manifests.annotations import TOPOLOGY_MODE, whole_number
from tephra_events.manifests.typos import reject_typos
from tephra_events.manifests.workloads.base import count, pod_template
from tephra_events.manifests.workloads.operators.gangs import FINISHED, SUSPENDED, Gang, NoPods, Role, with_spec

_NODE_TYPE, _GROUP = "ray.io/node-type", "ray.io/group"
_HIGHEST_TIER = "volcano.sh/network-topology-highest-tier-allowed"
_AUTOSCALER = {"limits": {"cpu": "500m", "memory": "512Mi"}}
_SUBMITTER = {"requests": {"cpu": "500m", "memory": "200Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}}
_SUBMISSION_MODES = ("K8sJobMode", "HTTPMode", "InteractiveMode", "SidecarMode")


def ray_cluster(item: Fields) -> list[Gang] | NoPods:
    spec = item.map("spec")
    return SUSPENDED if spec.flag("suspend") else [_gang(item, _roles(spec))]


def ray_job(item: Fields) -> list[Gang] | NoPods:
    spec = item.map("spec")
    if spec.flag("suspend"):
        return SUSPENDED
    if item.map("status").text("jobDeploymentStatus") in ("Complete", "Failed"):
        return FINISHED
    if spec.map("clusterSelector"):
        return NoPods("it runs on the RayCluster that its clusterSelector names")
    if not spec.has("rayClusterSpec"):
        spec.fail("rayClusterSpec", "is required")
    head, *others = _roles(spec.map("rayClusterSpec"))
    mode = spec.choice("submissionMode", _SUBMISSION_MODES, "K8sJobMode")
    if mode == "SidecarMode":
        head = _with_sidecar(head, "ray-job-submitter", _SUBMITTER)
    elif mode == "K8sJobMode":
        others.append(_submitter(spec, head))
    return [_gang(item, [head, *others])]


def _roles(spec: Fields) -> list[Role]:
    reject_typos(spec, ("headGroupSpec", "workerGroupSpecs", "enableInTreeAutoscaling"))
    labels = {_NODE_TYPE: "head", _GROUP: "headgroup"}
    head = Role("head", pod_template(spec.map("headGroupSpec")), 1, labels, minimum=1)
    if autoscales := spec.flag("enableInTreeAutoscaling"):
        head = _with_sidecar(head, "autoscaler", spec.map("autoscalerOptions").map("resources").raw or _AUTOSCALER)
    return [head, *(_workers(group, autoscales) for group in spec.maps("workerGroupSpecs"))]


def _workers(group: Fields, autoscales: bool) -> Role:
    reject_typos(group, ("groupName", "replicas", "minReplicas", "maxReplicas", "numOfHosts", "template"))
    name, least = group.required_text("groupName"), count(group, "minReplicas", 0)
    most = group.integer("maxReplicas", INT32_MAX, least=least)
    hosts = 0 if group.flag("suspend") else count(group, "numOfHosts", 1)
    replicas = min(max(count(group, "replicas", 0), least), most) * hosts
    minimum = least * hosts if autoscales else replicas
    return Role(f"{name}-worker", pod_template(group), replicas, {_NODE_TYPE: "worker", _GROUP: name}, minimum=minimum)


def _submitter(spec: Fields, head: Role) -> Role:
    """It is made once the cluster runs, so it is in minResources but not in the minimum."""
    if spec.has("submitterPodTemplate"):
        return Role("submitter", pod_template(spec, "submitterPodTemplate"), 1, counted=1)
    pod_spec: dict[str, Any] = {"containers": [_container(head, "ray-job-submitter", _SUBMITTER)]}
    pod_spec["schedulerName"] = head.template.map("spec").raw.get("schedulerName")
    return Role("submitter", Fields({"spec": pod_spec}), 1, counted=1)


def _with_sidecar(head: Role, name: str, resources: object) -> Role:
    containers = [*head.template.map("spec").raw["containers"], _container(head, name, resources)]
    return head._replace(template=with_spec(head.template, containers=containers))


def _container(head: Role, name: str, resources: object) -> dict[str, Any]:
    return {
        "name": name,
        "image": head.template.map("spec").maps("containers")[0].text("image"),
        "resources": resources,
    }


def _gang(item: Fields, roles: list[Role]) -> Gang:
    labels = item.map("metadata").map("labels")
    spec: dict[str, Any] = {
        "minMember": sum(role.minimum for role in roles),
        "queue": labels.text("volcano.sh/queue-name"),
        "priorityClassName": labels.text("ray.io/priority-class-name"),
    }
    if labels.has(TOPOLOGY_MODE):
        mode = labels.choice(TOPOLOGY_MODE, ("hard", "soft"), "hard")
        spec["networkTopology"] = {"mode": mode, "highestTierAllowed": whole_number(labels, _HIGHEST_TIER)}
    return Gang(roles, spec, item.map("metadata").map("annotations").raw)
