"""The commands and values of the guides to install, migrate and upgrade, with the real Helm on a real API server."""

import copy
import json
import re
import shlex
import subprocess
from contextlib import suppress

import pytest
import redis

from tephra_events import Log, UnreachableError
from tests.chart import rendering
from tests.chart.kubelet import Kubelet
from tests.chart.monitoring import dashboard_queries, manual_queries, start_prometheus
from tests.chart.rendering import CHECK, CONFIGURE, INSTALL, MONITORING, OUTSIDE_REDIS, UNINSTALL, UPGRADE
from tests.kube.live.cluster import Cluster
from tests.kube.live.manifests import gang, node, pod
from tests.kube.live.migration import COPY_CONFIGURATION, DOCTOR, GO_BACK, LIST_FLAGS, REPORT, START_TRIAL, SWITCH_OVER
from tests.support.command import EXAMPLES, RedisServer, eventually, free_port

EXEC, COPY = "kubectl -n tephra exec ", "kubectl -n tephra cp "
RELEASED = "statefulsets,deployments,services,secrets,configmaps,serviceaccounts,networkpolicies,poddisruptionbudgets,"
RELEASED += "resourcequotas,servicemonitors,prometheusrules,clusterroles,clusterrolebindings,pods"


class Release:
    """Follows the guides' commands, and stands in for those that need a real kubelet."""

    def __init__(self, shell, kubelet):
        self.shell, self.kubelet = shell, kubelet

    def follow(self, lines, values=None):
        """`values` are added to those of `helm install`. Gives the output of the last line."""
        (file := self.kubelet.folder / "values.json").write_text(json.dumps(values))
        for line in lines:
            if line.startswith(EXEC):
                name, _, *words = shlex.split(line.removeprefix(EXEC))
                shown = self.exec(name, *words)
                continue
            if line.startswith(COPY):
                name, path, target = line.removeprefix(COPY).replace(":", " ").split()
                line = f"cp {self.exec(name, 'realpath', path).strip()} {target}"
            line = line.replace("REPOSITORY", "tephra").replace("OLD_TAG", "0.1.0")
            line = line.replace("--wait", "--wait --timeout=50s")
            shown = self.shell.run(f"{line} -f {file}" if line.startswith("helm install") else line)
        return shown

    def exec(self, name, *words):
        [container] = (found for found in self.kubelet.containers() if found.name == name)
        done = container.exec(*words)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def status(self):
        return json.loads(self.exec("tephra-0", "tephra", "status", "-o", "json"))

    def one(self, role):
        return self.kubelet.containers(role)[0]


@pytest.fixture(scope="module")
def volcano(plane):
    """Its ConfigMap, and a Deployment whose pod never starts."""
    configuration = f"--from-file=volcano-scheduler.conf={EXAMPLES / 'kubernetes/trial/scheduler.yaml'}"
    plane.kubectl("create", "namespace", "volcano-system")
    plane.kubectl("-n", "volcano-system", "create", "configmap", "volcano-scheduler-configmap", configuration)
    plane.kubectl("-n", "volcano-system", "create", "deployment", "volcano-scheduler", "--image=volcano")


@pytest.fixture
def release(plane, volcano, shell, tmp_path_factory):
    with Kubelet(plane, "tephra", tmp_path_factory.mktemp("node")) as kubelet:
        yield Release(shell, kubelet)
        shell.attempt(UNINSTALL[0])
    assert "Traceback" not in kubelet.said


@pytest.fixture
def cluster(plane, tmp_path):
    """Only for its objects in Kubernetes."""
    cluster = Cluster(plane, f"unix://{tmp_path}/unused", tmp_path)
    yield cluster
    cluster.sweep()


def refused_commands(release):
    listed = json.loads(release.exec("tephra-redis-0", "redis-cli", "-p", "6379", "-2", "--json", "ACL", "LOG", "100"))
    entries = [dict(zip(entry[::2], entry[1::2], strict=True)) for entry in listed]
    return {(entry["username"], entry["object"]) for entry in entries}


def test_a_release_goes_from_a_trial_to_acting_and_back_and_is_removed(plane, release, cluster, tmp_path):
    kubelet = release.kubelet
    cluster.create(node("n1"))
    release.follow(
        [*COPY_CONFIGURATION, *LIST_FLAGS, *START_TRIAL], MONITORING | {"crds": {"install": True}, "cluster": "east"}
    )
    cluster.create(gang("train", 2, requests={"cpu": "1"}), gang("waits", 2, gpu=3))
    eventually(lambda: release.status()["waiting"])
    assert (release.status()["cluster"], release.status()["unsafe_settings"], cluster.bound()) == ("east", {}, {})
    assert f"{cluster.namespace}/train" in release.follow(REPORT)
    assert re.findall(r"^(\w+) +warning", release.follow(DOCTOR), re.MULTILINE) == ["rights", "redis"]
    password = release.one("daemon").env["REDIS_PASSWORD"]

    release.follow(SWITCH_OVER)
    eventually(lambda: cluster.bound() == {"train-0": "n1", "train-1": "n1"})
    eventually(lambda: "inqueue" in cluster.status("Queue", "default"))
    assert release.one("bridge").env["REDIS_PASSWORD"] != password
    check_console(release, cluster)
    assert refused_commands(release) == set()
    check_what_the_users_may_not_do(release)

    eventually(lambda: len(kubelet.containers("bridge")) == 2)
    with start_prometheus(kubelet, tmp_path) as prometheus:
        prometheus.wait_for_rules(targets=4)
        assert prometheus.raised() == set()
        check_queries(kubelet, prometheus)
        release.follow([*CONFIGURE, *GO_BACK[:2]])
        eventually(lambda: prometheus.raised() == {("TephraNoBridge", "tephra-bridge")})
    eventually(lambda: 'preempt, reclaim", "event": "configuration published"' in kubelet.said)
    assert "inqueue" not in cluster.status("Queue", "default")

    release.follow(GO_BACK[2:])
    assert "tephra-act" not in plane.kubectl("get", "clusterroles").stdout
    eventually(lambda: release.status()["bridge_observes"])
    assert "verified" in release.exec("tephra-0", "tephra", "replay", "verify", "--strict")
    assert ("without the right" in kubelet.said, password in kubelet.said) == (False, False)

    release.follow(UNINSTALL)
    eventually(lambda: "tephra" not in plane.kubectl("-n", "tephra", "get", RELEASED, "-o", "name").stdout)
    claims = plane.kubectl("-n", "tephra", "get", "pvc", "-o", "jsonpath={.items[*].metadata.name}").stdout.split()
    assert claims == ["data-tephra-0", "data-tephra-1", "data-tephra-redis-0"]
    assert cluster.get("PodGroup", "train")


def check_console(release, cluster):
    """It reads the log as its Redis user, and has tokens reviewed under its service account."""
    console, host = release.one("console"), "tephra-console.tephra.svc"

    def ask(token, host=host):
        return console.get("/api/v1/jobs", Host=host, Authorization=f"Bearer {token}")

    admin = cluster.plane.admin_token
    eventually(lambda: f"{cluster.namespace}/waits" in ask(admin).data.decode())
    assert (ask("unknown").status, ask(admin, "other.example").status) == (401, 421)


def check_what_the_users_may_not_do(release):
    for role, stream in [("bridge", "decisions"), ("console", "decisions"), ("console", "changes")]:
        log = Log(release.one(role).env["TEPHRA_REDIS"], "east")
        with pytest.raises(UnreachableError, match="permissions"):
            log.connection.call("XADD", log.key(stream), "*", "v", 1)
    with pytest.raises(UnreachableError, match="permissions"):
        Log(release.one("daemon").env["TEPHRA_REDIS"], "west").last_id("changes")
    with pytest.raises(redis.AuthenticationError):
        redis.Redis("127.0.0.1", release.one("redis").port, protocol=2).ping()


def check_queries(kubelet, prometheus):
    queries = [*dashboard_queries(kubelet, prometheus), *manual_queries()]
    assert len(queries) > 40
    with suppress(AssertionError):
        eventually(lambda: all(map(prometheus.query, queries)))
    assert [query for query in queries if not prometheus.query(query)] == []
    never_started = rendering.render(MONITORING, release="west")["PrometheusRule", "tephra-west-alerts"]["spec"]
    raised = [
        one for group in never_started["groups"] for rule in group["rules"] for one in prometheus.query(rule["expr"])
    ]
    assert [one["metric"]["job"] for one in raised] == ["tephra-west", "tephra-west-bridge"]


@pytest.fixture
def sentinel(plane, release, tmp_path):
    """The port of a Sentinel. It and its primary need TLS and a client certificate, and have the chart's users."""
    key, certificate = (release.kubelet.folder / name for name in ("tls.key", "tls.crt"))
    request = "req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    create = ("-n", "tephra", "create", "secret")
    passwords = (f"--from-literal={role}=tephra-{role}%2F%40" for role in ("daemon", "bridge", "console", "sentinel"))
    plane.kubectl(*create, "generic", "tephra-passwords", *passwords)
    plane.kubectl(*create, "generic", "redis-ca", f"--from-file=ca.crt={certificate}")
    plane.kubectl(*create, "tls", "redis-client", f"--cert={certificate}", f"--key={key}")

    tls = f"tls-key-file {key}", f"tls-cert-file {certificate}", f"tls-ca-cert-file {certificate}"
    lines = (rendering.CHART / "files/users.acl").read_text().splitlines()
    users = (line.replace("PASSWORD", f"{line.split()[1]}/@") for line in lines)
    primary_port, port = free_port(), free_port()
    watching = f"sentinel monitor main 127.0.0.1 {primary_port} 1", "requirepass tephra-sentinel/@"
    servers = [
        RedisServer(tmp_path / "primary", f"tls-port {primary_port}", *tls, *users).start(),
        RedisServer(tmp_path / "sentinel", f"tls-port {port}", "tls-replication yes", *tls, *watching).start(),
    ]
    yield port
    for server in servers:
        server.kill()
    plane.kubectl("-n", "tephra", "delete", "secret", "tephra-passwords", "redis-ca", "redis-client")


def test_a_release_acts_through_an_outside_redis_with_sentinel_and_tls_and_is_upgraded(
    plane, sentinel, release, cluster
):
    values = copy.deepcopy(OUTSIDE_REDIS)
    values["redis"]["external"]["addresses"] = [f"127.0.0.1:{sentinel}"]
    values |= {"daemon": {"replicas": 1}, "bridge": {"replicas": 1}}
    values |= {"console": {"tlsSecret": "redis-client"}, "archive": {"existingClaim": "archive"}}
    cluster.create(node("n1"), pod("bare"))
    release.follow([*INSTALL, *CHECK], values)
    eventually(lambda: cluster.bound() == {"bare": "n1"})
    assert sorted(found.spec["name"] for found in release.kubelet.containers()) == ["bridge", "console", "daemon"]
    assert release.one("console").get("/readyz", "https").status == 200

    release.follow(UPGRADE[:-2])
    assert images(plane) == ["tephra:0.2.0", "tephra:0.1.0"]
    release.follow(UPGRADE[-2:])
    assert images(plane) == ["tephra:0.2.0", "tephra:0.2.0"]
    cluster.create(pod("later"))
    eventually(lambda: cluster.bound() == {"bare": "n1", "later": "n1"})
    release.follow(UNINSTALL)


def images(plane):
    """Of the daemons and the bridges."""
    output = "jsonpath={.items[*].spec.template.spec.containers[0].image}"
    return plane.kubectl(
        "-n", "tephra", "get", "statefulset/tephra", "deployment/tephra-bridge", "-o", output
    ).stdout.split()


def test_without_the_charts_quota_this_api_server_refuses_the_priority_class(plane):
    critical = pod("critical", scheduler="default-scheduler", priorityClassName="system-cluster-critical")
    with pytest.raises(AssertionError, match="insufficient quota to match these scopes"):
        plane.call("POST", "/api/v1/namespaces/default/pods", critical)
