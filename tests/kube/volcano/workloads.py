"""The workloads of Volcano's users, and a cluster that reads them as those users would."""

from collections import defaultdict
from contextlib import contextmanager

from tests.kube.live.cluster import Cluster, compile_sources
from tests.kube.live.manifests import GPU, manifest, node
from tests.kube.live.plane import KINDS, ControlPlane
from tests.kube.volcano.programs import RUN, STOP, STOP_MOST
from tests.support import build
from tests.support.command import eventually

CONTROLLERS = (
    "garbage-collector-controller,disruption-controller,deployment-controller,replicaset-controller,job-controller"
)
PRIORITIES = {"low": 10, "high": 1000}
EVICTING = build.config(
    "enqueue, allocate, preempt, reclaim, backfill",
    "priority gang:-enablePreemptable conformance",
    "drf:-enablePreemptable predicates proportion:-enableJobEnqueued nodeorder binpack",
)
"""With no vote on admission, since a job that Volcano does not admit has no pods to evict for."""


def template(name, gpu, run=None, stop="1s", stop_most=None, **spec):
    annotations = {RUN: run, STOP: stop, STOP_MOST: stop_most}
    amounts = {"cpu": "1", GPU: str(gpu)}
    containers = [{"name": "main", "image": "main", "resources": {"requests": amounts, "limits": amounts}}]
    metadata = {"labels": {"job": name}, "annotations": {key: value for key, value in annotations.items() if value}}
    return {"metadata": metadata, "spec": {"containers": containers, **spec}}


def volcano_job(name, replicas, gpu, *, minimum=None, queue="default", priority=None, restarts_on=(), **times):
    task = {"name": "w", "replicas": replicas, "template": template(name, gpu, restartPolicy="Never", **times)}
    least = {"minAvailable": minimum} if minimum else {}
    policies = [{"event": event, "action": "RestartJob"} for event in restarts_on]
    spec = {"queue": queue, "priorityClassName": priority, "policies": policies, "tasks": [task | least]} | least
    return manifest("VolcanoJob", name, spec=spec) | {"kind": "Job"}


def deployment(name, replicas, gpu, *, minimum, scheduler="volcano", **spec):
    pods = template(name, gpu, schedulerName=scheduler, **spec)
    wanted = {"replicas": replicas, "selector": {"matchLabels": {"job": name}}, "template": pods}
    annotations = {"scheduling.volcano.sh/group-min-member": str(minimum)}
    return manifest("Deployment", name, annotations=annotations, spec=wanted)


@contextmanager
def plane_for(volcano, folder, controllers=CONTROLLERS):
    """The garbage collector notices a new CRD only after a while, so it starts last."""
    compile_sources()
    with ControlPlane(folder, controllers="") as plane:
        volcano(plane).install_crds()
        if controllers:
            plane.start_controllers(controllers)
        for name, value in PRIORITIES.items():
            plane.call("POST", KINDS["PriorityClass"].path(), manifest("PriorityClass", name, value=value))
        yield plane


class VolcanoCluster(Cluster):
    def __init__(self, plane, redis_url, folder):
        super().__init__(plane, redis_url, folder)
        self.phases = defaultdict(list)
        """The phases that each PodGroup has shown, by its name and UID."""
        plane.watch(self.path("PodGroup", f"{self.namespace}/"), self._note_phase)

    def _note_phase(self, _, group):
        shown = self.phases[group["metadata"]["name"], group["metadata"]["uid"]]
        if [phase := group.get("status", {}).get("phase", "Pending")] != shown[-1:]:
            shown.append(phase)

    def phases_of(self, job):
        """For each PodGroup that it has had."""
        return [shown for (name, _), shown in list(self.phases.items()) if name[:-37] == job]

    def add_nodes(self, count):
        self.create([node(f"n{index}", gpu=8, cpu=64) for index in range(count)])

    def add_queues(self, *names):
        """Volcano's webhooks take no job until its queue is Open."""
        for name in names:
            self.create(manifest("Queue", name, spec={"weight": 1, "reclaimable": True}))
            self.wait_for_queue(name)

    def wait_for_queue(self, name):
        eventually(lambda: (self.get("Queue", name) or {}).get("status", {}).get("state") == "Open")

    def submit(self, *jobs):
        """The webhooks learn of a queue a moment after the API server does."""
        for job in jobs:
            path = self.path("VolcanoJob", f"{self.namespace}/")
            eventually(lambda job=job, path=path: self.plane.call("POST", path, job, allow=(400, 403)))

    def start_tephra(self, config=EVICTING, **bridge):
        self.start_daemon(self.config(config))
        acting = self.start_bridge(**bridge).wait_to_say("acting")
        self.wait_for_queue("default")
        return acting

    def job(self, name):
        """A Volcano Job's phase, and how often it has restarted."""
        status = self.status("VolcanoJob", name)
        return status.get("state", {}).get("phase"), status.get("retryCount", 0)

    def running(self, job):
        pods = (pod for pod in self.pods().values() if pod["metadata"]["labels"]["job"] == job)
        live = (
            pod for pod in pods if pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]
        )
        return {pod["metadata"]["name"]: pod["spec"]["nodeName"] for pod in live}

    def job_events(self, name):
        found = self.get("Event", f"{self.namespace}/")["items"]
        own = (e for e in found if (e["involvedObject"]["kind"], e["involvedObject"]["name"]) == ("Job", name))
        return sorted((event["reason"], event["message"]) for event in own)

    def describe_job(self, name):
        return self.plane.kubectl("describe", "jobs.batch.volcano.sh", name, "-n", self.namespace).stdout
