"""Volcano's Jobs make their pods essential. The tests play Volcano's job controller."""

import pytest
import yaml

from tephra_events import Pod, Put, WatchLost
from tephra_events.model.kinds import VOLCANO_JOB
from tests.kube.live.cluster import job_crd
from tests.kube.live.manifests import group, node, pod
from tests.kube.live.plane import KINDS, MANIFESTS
from tests.support.command import eventually

CRD_NAME = f"{VOLCANO_JOB.plural}.{VOLCANO_JOB.group}"
NO_RIGHT = "without the right to list and watch Volcano's Jobs"


def on_eviction(action):
    return [{"event": "PodEvicted", "action": action}]


class Jobs:
    def __init__(self, cluster):
        self._cluster, self._call = cluster, cluster.plane.call

    def install(self):
        self._call("POST", KINDS["CustomResourceDefinition"].path(), job_crd())
        eventually(self._is_served)

    def uninstall(self):
        self._call("DELETE", KINDS["CustomResourceDefinition"].path(CRD_NAME), allow=(404,))
        eventually(lambda: not self._cluster.get("CustomResourceDefinition", CRD_NAME) and not self._is_served())

    def submit(self, name):
        """A job that restarts when its master is evicted, with its group and pods."""
        tasks = [{"name": "master"}, {"name": "worker", "policies": on_eviction("RestartPod")}]
        head = {"apiVersion": VOLCANO_JOB.api_version, "kind": "Job"}
        spec = {"policies": on_eviction("RestartJob"), "tasks": tasks}
        made = self._call("POST", self._path(""), head | {"metadata": {"name": name}, "spec": spec})
        owner = head | {"name": name, "uid": made["metadata"]["uid"], "controller": True}
        self._cluster.create(group(name, 2))
        for role in ("master", "worker"):
            member = pod(f"{name}-{role}-0", name)
            member["metadata"]["ownerReferences"] = [owner]
            member["metadata"]["annotations"]["volcano.sh/task-spec"] = role
            self._cluster.create(member)

    def set_action(self, name, action):
        self._call("PATCH", self._path(name), {"spec": {"policies": on_eviction(action)}})

    def _path(self, name):
        return VOLCANO_JOB.path(f"{self._cluster.namespace}/{name}")

    def _is_served(self):
        return self._call("GET", VOLCANO_JOB.path(), allow=(404, 429, 503)) is not None


@pytest.fixture
def jobs(cluster):
    jobs = Jobs(cluster)
    yield jobs
    jobs.uninstall()


@pytest.fixture
def grant_jobs(plane):
    """Takes the rule for Volcano's Jobs out of the shipped role, and gives a function that puts it back."""
    shipped = MANIFESTS / "trial/rbac.yaml"
    role, _ = yaml.safe_load_all(shipped.read_text())
    role["rules"] = [rule for rule in role["rules"] if rule["apiGroups"] != [VOLCANO_JOB.group]]
    plane.kubectl("apply", "-f", "-", input=yaml.safe_dump(role))
    yield lambda: plane.kubectl("apply", "-f", shipped)
    plane.kubectl("apply", "-f", shipped)


def logged_pods(cluster):
    return [put.object for put in cluster.changes(Put) if isinstance(put.object, Pod)]


def essential(cluster):
    return sorted(
        name for name, last in {found.name: found for found in logged_pods(cluster)}.items() if last.essential
    )


def test_pods_follow_their_jobs_policies_from_the_first_sync_on(cluster, jobs, proxy):
    jobs.install()
    cluster.create(node("n1"))
    jobs.submit("early")
    cluster.start_daemon()
    slow_list = proxy.hold("GET /apis/batch.volcano.sh")
    bridge = cluster.start_bridge("--reconcile-every", "1s", through=proxy)
    eventually(lambda: slow_list.paths and proxy.seen("/pods.*watch=true"))
    slow_list.release()
    eventually(lambda: len(cluster.bound()) == 2)
    assert {found.essential for found in logged_pods(cluster) if found.role == "master"} == {True}

    jobs.submit("late")
    eventually(lambda: essential(cluster) == ["early-master-0", "late-master-0"])
    jobs.set_action("early", "RestartTask")
    eventually(lambda: essential(cluster) == ["late-master-0"])
    lists = len(proxy.seen("batch.volcano.sh.*limit="))
    eventually(lambda: len(proxy.seen("batch.volcano.sh.*limit=")) >= lists + 2)
    assert "drift" not in bridge.said

    proxy.withholds = lambda event: event["object"].get("kind") == "Job"
    jobs.set_action("early", "AbortJob")
    eventually(lambda: essential(cluster) == ["early-master-0", "late-master-0"])
    assert "fixing drift in the watch" in bridge.said


def test_a_crd_that_is_installed_later_is_noticed(cluster, jobs):
    cluster.start_bridge(act=False).wait_to_say("observing")
    jobs.install()
    jobs.submit("train")
    eventually(lambda: essential(cluster) == ["train-master-0"])


def test_without_the_right_to_read_jobs_the_bridge_warns_and_schedules(cluster, jobs, proxy, grant_jobs):
    jobs.install()
    cluster.create(node("n1"))
    jobs.submit("train")
    cluster.start_daemon()
    bridge = cluster.start_bridge("--reconcile-every", "1s", through=proxy)
    eventually(lambda: len(cluster.bound()) == 2 and len(proxy.seen("batch.volcano.sh", 403)) >= 2)
    lists = len(proxy.seen("/nodes.*limit="))
    eventually(lambda: len(proxy.seen("/nodes.*limit=")) >= lists + 2)
    assert bridge.said.count(NO_RIGHT) == 1
    assert "could not be reconciled" not in bridge.said
    assert "trial/rbac.yaml" in bridge.said
    assert essential(cluster) == []

    grant_jobs()
    eventually(lambda: essential(cluster) == ["train-master-0"])
    assert cluster.changes(WatchLost) == []
