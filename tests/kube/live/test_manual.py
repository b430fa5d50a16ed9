"""The commands of docs/guides/migrate.md that need no Helm, on a control plane of their own.

Volcano is its ConfigMap and a Deployment with no pods. No pod starts without a kubelet, so where the page waits for the
bridges' pods, the test starts a bridge with the arguments and the account that their Deployment gives.
"""

import shutil

import pytest

from tests.kube.live import migration
from tests.kube.live.cluster import install_crds
from tests.kube.live.manifests import gang, node
from tests.kube.live.plane import TOOLS, ControlPlane
from tests.support.command import EXAMPLES, eventually
from tests.support.terminal import Shell, path_with

WAITS_FOR_BRIDGES = "kubectl -n tephra rollout status deployment tephra-bridge"
BRIDGES, VOLCANO = "tephra/deployments/tephra-bridge", "volcano-system/deployments/volcano-scheduler"


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("plane")) as plane:
        install_crds(plane, "ours")
        configuration = f"--from-file=volcano-scheduler.conf={EXAMPLES / 'scheduler.yaml'}"
        plane.kubectl("create", "namespace", "volcano-system")
        plane.kubectl("-n", "volcano-system", "create", "configmap", "volcano-scheduler-configmap", configuration)
        plane.kubectl("-n", "volcano-system", "create", "deployment", "volcano-scheduler", "--image=volcano")
        yield plane


@pytest.fixture
def shell(plane, tmp_path):
    (tmp_path / ".kube").mkdir()
    config = shutil.copy(plane.admin_config, tmp_path / ".kube" / "config")
    with Shell(tmp_path, PATH=path_with(TOOLS), KUBECONFIG=str(config)) as shell:
        yield shell


def spec_of(plane, deployment):
    return plane.call("GET", f"/apis/apps/v1/namespaces/{deployment}")["spec"]


def test_the_trial_explains_a_job_and_reports_on_it(cluster, shell):
    cluster.create(node("n1"), gang("train", 2))
    *starting, explain, report = *migration.COPY_CONFIGURATION, *migration.LOCAL_TRIAL
    for line in starting:
        shell.run(line)
    explain = explain.replace("NAMESPACE/JOB", f"{cluster.namespace}/train")
    eventually(lambda: "Binding" in shell.attempt(explain)[1])
    assert f"{cluster.namespace}/train" in shell.run(report)
    assert cluster.bound() == {}


def test_tephra_is_deployed_takes_over_from_volcano_and_hands_back(plane, cluster, shell):
    def follow(lines, bridge=None):
        for line in lines:
            if line.startswith(WAITS_FOR_BRIDGES):
                bridge = restart_bridge(cluster, bridge)
            else:
                shell.run(line)
        return bridge

    cluster.create(node("n1"))
    cluster.start_daemon()
    follow(migration.KUSTOMIZE_TRIAL)
    assert plane.kubectl("-n", "tephra", "get", "secret", "tephra-redis", "-o", "jsonpath={.data.password}").stdout

    *stop_volcano, _helm = migration.SWITCH_OVER
    *run_job, delete_job = migration.TEST_JOB
    acting = follow([*stop_volcano, *migration.KUSTOMIZE_SWITCH_OVER, *run_job])
    assert ("acting" in acting.said, spec_of(plane, VOLCANO)["replicas"]) == (True, 0)
    eventually(lambda: len(cluster.bound("default")) == 4)

    observing = follow(migration.KUSTOMIZE_GO_BACK, acting)
    assert ("observing" in observing.said, spec_of(plane, VOLCANO)["replicas"]) == (True, 1)
    assert "hello-" in shell.run(*migration.LIST_STRANDED)

    cluster.patch("Queue", "default", {"status": {"running": 1}}, "status")  # as a killed bridge leaves it
    follow([*migration.CLEAR_COUNTS, delete_job])
    assert "running" not in cluster.status("Queue", "default")


def restart_bridge(cluster, running):
    """It listens on no port, and has no rights but those that the page's commands have granted."""
    assert running is None or running.stop() == 0
    [container] = spec_of(cluster.plane, BRIDGES)["template"]["spec"]["containers"]
    words = [word for word in container["args"] if not word.startswith("--listen")]
    account = cluster.plane.kubeconfig("bridge", {"token": cluster.plane.bridge_token})
    return cluster.start(*words, "--kubeconfig", account).wait_to_say("acting" if "--act" in words else "observing")
