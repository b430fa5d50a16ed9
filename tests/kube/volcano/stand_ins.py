"""Stand-ins for Volcano's controllers and the kubelets. test_controllers.py holds them to the real ones' behaviour."""

import threading
import time
from collections import Counter
from dataclasses import dataclass, field

from tephra_events.model.times import SECOND_US, parse_duration
from tests.kube.live.cluster import install_crds, job_crd
from tests.kube.live.plane import KINDS
from tests.kube.volcano.programs import RUN, STOP
from tests.support.command import eventually

GROUP = "scheduling.k8s.io/group-name"
MAX_RETRY = 3
POLL_S = 0.05
RACED = (404, 409)


def key_of(found):
    return "{namespace}/{name}".format(**found["metadata"])


def reference_to(found, kind):
    head = {"apiVersion": KINDS[kind].api_version, "kind": KINDS[kind].name, "controller": True}
    return head | {key: found["metadata"][key] for key in ("name", "uid")}


class Objects:
    """A client that takes a lost race for no error."""

    def __init__(self, plane):
        self._call = plane.call

    def current(self, kind):
        return self._call("GET", KINDS[kind].path())["items"]

    def create(self, kind, metadata, **rest):
        manifest = {"apiVersion": KINDS[kind].api_version, "kind": kind, "metadata": metadata, **rest}
        return self._call("POST", KINDS[kind].path(f"{metadata['namespace']}/"), manifest, allow=RACED)

    def patch(self, kind, key, patch, subresource=""):
        self._call("PATCH", KINDS[kind].path(key, subresource), patch, allow=RACED)

    def delete(self, kind, found, **options):
        options["preconditions"] = {"uid": found["metadata"]["uid"]}
        self._call("DELETE", KINDS[kind].path(key_of(found)), options, allow=RACED)


class Kubelets:
    def __init__(self, objects):
        self._objects, self._since = objects, {}

    def sync(self, pods):
        for pod in pods:
            metadata, phase = pod["metadata"], pod["status"]["phase"]
            if not pod["spec"].get("nodeName"):
                continue
            if "deletionTimestamp" in metadata:
                if self._has_passed(pod, STOP, "200ms"):
                    self._objects.delete("Pod", pod, gracePeriodSeconds=0)
            elif phase == "Pending":
                conditions = [*pod["status"].get("conditions", ()), {"type": "Ready", "status": "True"}]
                self._report(pod, phase="Running", conditions=conditions)
            elif phase == "Running" and self._has_passed(pod, RUN, "24h"):
                self._report(pod, phase="Succeeded")

    def _report(self, pod, **status):
        version = {"resourceVersion": pod["metadata"]["resourceVersion"]}
        self._objects.patch("Pod", key_of(pod), {"metadata": version, "status": status}, "status")

    def _has_passed(self, pod, annotation, default):
        since = self._since.setdefault((pod["metadata"]["uid"], annotation), time.monotonic())
        wanted = pod["metadata"].get("annotations", {}).get(annotation, default)
        return time.monotonic() - since >= parse_duration(wanted) / SECOND_US


@dataclass
class Memory:
    """What the job controller knows of one Job."""

    retries: int = 0
    phase: str = "Pending"
    group_phase: str = ""
    pods: set = field(default_factory=set)
    """The UIDs of those that it has made since the last restart."""
    warnings: set = field(default_factory=set)


class JobController:
    def __init__(self, objects):
        self._objects, self._memory = objects, {}

    def sync(self, pods):
        groups = {key_of(group): group for group in self._objects.current("PodGroup")}
        for job in self._objects.current("VolcanoJob"):
            uid = job["metadata"]["uid"]
            own = [pod for pod in pods if any(o["uid"] == uid for o in pod["metadata"].get("ownerReferences", ()))]
            memory = self._memory.setdefault(uid, Memory())
            if memory.phase not in ("Completed", "Failed"):
                self._sync_job(job, memory, groups.get(f"{key_of(job)}-{uid}"), own)
            status = {"state": {"phase": memory.phase}, "retryCount": memory.retries}
            if any(job.get("status", {}).get(key) != value for key, value in status.items()):
                self._objects.patch("VolcanoJob", key_of(job), {"status": status}, "status")

    def _sync_job(self, job, memory, group, pods):
        phase = (group or {}).get("status", {}).get("phase", "Pending")
        changed, memory.group_phase = phase != memory.group_phase, phase
        gone = memory.pods - {pod["metadata"]["uid"] for pod in pods}
        memory.pods -= gone
        events = {"PodEvicted": bool(gone), "Unknown": changed and phase == "Unknown" and not memory.retries}
        phases = Counter(pod["status"]["phase"] for pod in pods if "deletionTimestamp" not in pod["metadata"])
        if any(events.get(p["event"]) and p["action"] == "RestartJob" for p in job["spec"].get("policies", ())):
            self._restart(memory, group, pods)
        elif phases["Succeeded"] == sum(task["replicas"] for task in job["spec"]["tasks"]):
            memory.phase = "Completed"
            self._objects.delete("PodGroup", group)
        elif group is None:
            self._create_group(job)
        else:
            if changed:
                self._copy_condition(job, memory, group)
            if phase != "Pending":
                self._create_pods(job, memory, group, pods)
                memory.phase = "Running" if phases["Running"] + phases["Succeeded"] >= minimum(job) else "Pending"

    def _restart(self, memory, group, pods):
        memory.retries, memory.pods = memory.retries + 1, set()
        memory.phase = "Failed" if memory.retries >= MAX_RETRY else "Restarting"
        for pod in pods:
            self._objects.delete("Pod", pod)
        if group:
            self._objects.delete("PodGroup", group)

    def _create_group(self, job):
        metadata, spec, wanted = job["metadata"], job["spec"], Counter()
        for task in spec["tasks"]:
            for name, amount in task["template"]["spec"]["containers"][0]["resources"]["limits"].items():
                wanted[name] += int(amount) * task.get("minAvailable", task["replicas"])
        group = {
            "minMember": minimum(job),
            "minTaskMember": {task["name"]: task.get("minAvailable", task["replicas"]) for task in spec["tasks"]},
            "minResources": {name: str(amount) for name, amount in wanted.items()},
            "queue": spec["queue"],
            "priorityClassName": spec.get("priorityClassName"),
        }
        name, owners = "{name}-{uid}".format(**metadata), [reference_to(job, "VolcanoJob")]
        self._objects.create(
            "PodGroup", {"name": name, "namespace": metadata["namespace"], "ownerReferences": owners}, spec=group
        )

    def _create_pods(self, job, memory, group, pods):
        names = {pod["metadata"]["name"] for pod in pods}
        running = {
            pod["metadata"]["annotations"]["volcano.sh/task-spec"]
            for pod in pods
            if pod["status"]["phase"] == "Running"
        }
        for task in job["spec"]["tasks"]:
            if not running.issuperset(task.get("dependsOn", {}).get("name", ())):
                continue
            for name in (f"{job['metadata']['name']}-{task['name']}-{index}" for index in range(task["replicas"])):
                if name not in names and (made := self._create_pod(job, task, group, name)):
                    memory.pods.add(made["metadata"]["uid"])

    def _create_pod(self, job, task, group, name):
        template, own = task["template"], {GROUP: group["metadata"]["name"], "volcano.sh/task-spec": task["name"]}
        metadata = template["metadata"] | {"name": name, "namespace": job["metadata"]["namespace"]}
        metadata |= {
            "annotations": template["metadata"]["annotations"] | own,
            "ownerReferences": [reference_to(job, "VolcanoJob")],
        }
        spec = template["spec"] | {
            "schedulerName": "volcano",
            "priorityClassName": job["spec"].get("priorityClassName"),
        }
        return self._objects.create("Pod", metadata, spec=spec)

    def _copy_condition(self, job, memory, group):
        namespace, name = job["metadata"]["namespace"], job["metadata"]["name"]
        for condition in group.get("status", {}).get("conditions", ()):
            message = f"PodGroup {namespace}:{name} unschedulable, reason: {condition['message']}"
            if condition["type"] == "Unschedulable" and message not in memory.warnings:
                memory.warnings.add(message)
                subject = {"namespace": namespace} | reference_to(job, "VolcanoJob")
                content = {
                    "involvedObject": subject,
                    "type": "Warning",
                    "reason": "PodGroupPending",
                    "message": message,
                }
                self._objects.create("Event", {"generateName": f"{name}.x", "namespace": namespace}, **content)


def minimum(job):
    return job["spec"].get("minAvailable") or sum(task["replicas"] for task in job["spec"]["tasks"])


def open_queues(objects):
    for queue in objects.current("Queue"):
        if not queue.get("status", {}).get("state"):
            objects.patch("Queue", queue["metadata"]["name"], {"status": {"state": "Open"}}, "status")


def group_replica_sets(objects, pods):
    for pod in pods:
        metadata = pod["metadata"]
        owner = next((o for o in metadata.get("ownerReferences", ()) if o["kind"] == "ReplicaSet"), None)
        if owner is None or GROUP in metadata.get("annotations", {}) or pod["spec"]["schedulerName"] != "volcano":
            continue
        found = (one["metadata"] for one in objects.current("ReplicaSet") if one["metadata"]["uid"] == owner["uid"])
        least = int(next(found, {}).get("annotations", {}).get("scheduling.volcano.sh/group-min-member", 1))
        name, spec = f"podgroup-{owner['uid']}", {"minMember": least, "queue": "default"}
        objects.create(
            "PodGroup", {"name": name, "namespace": metadata["namespace"], "ownerReferences": [owner]}, spec=spec
        )
        objects.patch("Pod", key_of(pod), {"metadata": {"annotations": {GROUP: name}}})


class StandInVolcano:
    """As RealVolcano, without its webhooks and its scheduler."""

    def __init__(self, plane):
        self._plane, self._objects = plane, Objects(plane)
        self._stopping, self._syncing = threading.Event(), threading.Lock()
        self._controls = False
        self._thread = threading.Thread(target=self._run)

    def install_crds(self):
        install_crds(self._plane, "ours")
        self._plane.call("POST", KINDS["CustomResourceDefinition"].path(), job_crd())
        eventually(lambda: self._plane.call("GET", KINDS["VolcanoJob"].path(), allow=(404, 429, 503)))

    def start(self):
        self.start_controllers()
        self._thread.start()

    def start_controllers(self):
        self._controls = True

    def stop_controllers(self):
        with self._syncing:
            self._controls = False

    def stop(self):
        was_running = self._thread.is_alive()
        self._stopping.set()
        self._thread.join()
        assert was_running, "a stand-in has crashed"

    def _run(self):
        kubelets, jobs = Kubelets(self._objects), JobController(self._objects)
        while not self._stopping.wait(POLL_S):
            with self._syncing:
                pods = self._objects.current("Pod")
                kubelets.sync(pods)
                if self._controls:
                    open_queues(self._objects)
                    group_replica_sets(self._objects, pods)
                    jobs.sync(pods)
