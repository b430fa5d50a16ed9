"""`tephra doctor` on a real API server and a real Redis."""

import json
import shlex

import pytest
import yaml

from tephra_daemon.kube.client.resources import CONFIG_MAP
from tephra_events.model.kinds import COSCHEDULING_GROUP
from tests.kube.live.manifests import gang, group, manifest, node, pod, queue
from tests.kube.live.plane import KINDS, MANIFESTS
from tests.support import build
from tests.support.command import EXAMPLES, RedisServer, eventually, free_port, tephra
from tests.support.pages import fenced_commands

CHECKS = ["kubernetes", "configuration", "rights", "crds", "queues", "pods", "redis"]
BRIDGE = "--service-account", "tephra/tephra-bridge"
CONFIG = "--config", EXAMPLES / "scheduler.yaml"


def doctor(*words, status):
    """The findings that are not ok, by check. Every check must have reported, and every problem must have advice."""
    findings = [json.loads(line) for line in tephra("doctor", "-o", "json", *words, status=status).stdout.splitlines()]
    assert list(dict.fromkeys(finding["check"] for finding in findings)) == CHECKS
    assert all(bool(finding["advice"]) == (finding["level"] != "ok") for finding in findings)
    problems = {}
    for finding in findings:
        if finding["level"] != "ok":
            problems.setdefault(finding["check"], []).append(finding)
    return problems


def about(findings, words):
    [found] = [finding for finding in findings if words in finding["message"]]
    return found["level"], [name.rpartition("/")[2] for name in found["objects"]]


def levels(problems):
    return {check: {finding["level"] for finding in findings} for check, findings in problems.items()}


@pytest.fixture
def admin(cluster):
    return "--kubeconfig", cluster.plane.admin_config, *cluster.where


def create_config_map(cluster, text):
    body = {"metadata": {"name": "scheduler"}, "data": {"volcano-scheduler.conf": text}}
    cluster.plane.call("POST", CONFIG_MAP.path(f"{cluster.namespace}/"), body)
    return "--config-map", f"{cluster.namespace}/scheduler"


def test_the_manuals_command_passes_a_sound_cluster_and_writes_nothing(cluster, proxy, tmp_path, request):
    own = RedisServer(tmp_path / "redis").start()  # in the shared one, earlier tests' leases expire
    request.addfinalizer(own.kill)

    def writes_to_redis():
        return own.client.info("persistence")["aof_current_size"]

    plane = cluster.plane
    plane.let_bridge_act(True)
    cluster.create(node("n1"), queue("research"), gang("train", 2, queue="research"), pod("web", scheduler="other"))
    config_map = create_config_map(cluster, (EXAMPLES / "scheduler.yaml").read_text())
    watched = "--kubeconfig", plane.kubeconfig("watched", {"token": plane.admin_token}, proxy.url)
    shown, before = shlex.split(next(fenced_commands("docs/reference/doctor.md")))[1:], writes_to_redis()

    _, *rows, _, verdict = tephra(*shown, "--act", *config_map, *watched, "--redis", own.url).stdout.splitlines()
    assert [row.split()[:2] for row in rows] == [[check, "ok"] for check in CHECKS]
    assert (verdict, "(2 now)" in rows[CHECKS.index("pods")]) == ("0 errors and 0 warnings.", True)
    assert {sent.path.rpartition("/")[2] for sent in proxy.answered if sent.method != "GET"} == {"subjectaccessreviews"}
    assert writes_to_redis() == before


def test_one_run_names_every_fault_in_the_configuration_the_queues_and_the_pods(cluster, admin):
    plugins = [{"name": "gang", "enableJobRedy": True}, {"name": "capacity", "enableHierarchy": True}]
    document = build.config("enqueue, allocate", plugins) | {"tephra": {"schedulerNames": ["volcano", "batch"]}}
    cluster.create(queue("research"), queue("vision", parent="research"), queue("stray", parent="gone"))
    cluster.create(
        gang("typo", 1, queue="reserch"), gang("inner", 1, queue="research"), gang("fine", 1, queue="vision")
    )
    cluster.create(pod("lost", "absent", scheduler="batch"), pod("foreign", "fine", scheduler="volcano-2"))
    for odd in (pod("odd-0"), pod("odd-1", schedulingGates=[{"name": "example.com/later"}])):
        odd["metadata"]["annotations"] = {"pod-group-name": "of-kai"}
        cluster.create(odd)

    found = doctor(*admin, *create_config_map(cluster, yaml.safe_dump(document)), status=1)
    assert list(found) == ["configuration", "queues", "pods"]
    assert about(found["configuration"], "did you mean 'enableJobReady'?") == ("error", [])
    assert about(found["queues"], "reserch, which does not exist; did you mean 'research'?") == ("error", ["typo"])
    assert about(found["queues"], "research, since it has queues below it") == ("error", ["inner"])
    assert about(found["queues"], "stray, since it is below the queue gone") == ("warning", [])
    assert about(found["pods"], "cannot judge") == ("error", ["odd-0", "odd-1"])
    assert about(found["pods"], "PodGroup does not exist") == ("warning", ["lost"])
    assert about(found["pods"], "schedulerName volcano-2") == ("warning", ["foreign"])
    assert (len(found["queues"]), len(found["pods"])) == (3, 3)


def test_an_object_that_cannot_be_read_and_a_queue_tree_that_is_not_used_are_named(cluster, admin):
    cluster.create(queue("a"), queue("b", parent="a"))
    cluster.create(manifest("HyperNode", "rack", spec={"tier": 1, "members": [{"type": "Shelf"}]}))
    found = doctor(*admin, status=0)
    assert about(found["kubernetes"], "spec.members[0].type") == ("warning", ["HyperNode rack"])
    assert about(found["queues"], "limits nothing") == ("warning", ["b"])
    assert about(found["configuration"], "volcano-scheduler-configmap does not exist") == ("warning", [])


def test_the_logs_own_queues_count_and_a_change_that_stops_the_daemons_is_an_error(cluster, admin, redis_server):
    cluster.create(gang("train", 2, queue="applied"))
    assert about(doctor(*admin, *CONFIG, status=1)["queues"], "applied, which does not exist") == ("error", ["train"])
    cluster.tephra("apply", "-", input=json.dumps(queue("applied")))
    daemon = cluster.start_daemon()
    eventually(cluster.decisions)
    daemon.stop()
    assert "queues" not in doctor(*admin, *CONFIG, status=0)
    newer = redis_server.client.xadd(cluster.log.key("changes"), {"v": 2, "type": "Put", "data": b""}).decode()
    assert about(doctor(*admin, *CONFIG, status=1)["redis"], f"{newer} has a newer format") == ("error", [])
    cluster.tephra("skip", newer)


def test_the_rights_to_act_are_required_only_with_act(cluster, admin):
    plane = cluster.plane
    plane.let_bridge_act(False)
    own = "--kubeconfig", plane.kubeconfig("observer", {"token": plane.bridge_token}), *cluster.where
    [trial] = doctor(*own, *CONFIG, status=0)["rights"]
    assert (trial["level"], "create pods/binding" in trial["objects"]) == ("warning", True)

    found = doctor(*admin, *BRIDGE, "--act", "--config", EXAMPLES / "sharing" / "scheduler.yaml", status=1)
    [required] = [finding for finding in found["rights"] if finding["level"] == "error"]
    assert ("create pods/binding" in required["objects"], "act/rbac.yaml" in required["advice"]) == (True, True)
    assert about(found["rights"], "device ConfigMap") == ("warning", ["list configmaps", "watch configmaps"])


def test_a_user_who_may_list_nothing_is_not_told_that_all_is_well(cluster):
    path = KINDS["ServiceAccount"].path
    cluster.plane.call("POST", path(f"{cluster.namespace}/"), {"metadata": {"name": "nobody"}})
    token = cluster.plane.call("POST", path(f"{cluster.namespace}/nobody", "token"), {"spec": {}})["status"]["token"]
    found = doctor("--kubeconfig", cluster.plane.kubeconfig("nobody", {"token": token}), *cluster.where, status=3)
    assert "list pods" in about(found["rights"], "cannot observe")[1]
    assert all(levels(found)[check] == {"unreachable"} for check in ("configuration", "crds", "queues", "pods"))
    assert "redis" not in found


def test_a_redis_that_is_out_of_reach_hides_nothing_else_and_its_password_is_not_shown(cluster):
    cluster.create(gang("typo", 1, queue="absent"))
    redis = "--redis", f"redis://:hunter2@127.0.0.1:{free_port()}"
    found = doctor("--kubeconfig", cluster.plane.admin_config, *CONFIG, *redis, status=3)
    assert levels(found) == {"queues": {"error"}, "redis": {"unreachable"}}
    assert "hunter2" not in json.dumps(found)


def test_a_cluster_that_is_out_of_reach_hides_neither_the_file_nor_redis(plane, tmp_path):
    (tmp_path / "bad.yaml").write_text("actions: enqueue, alocate")
    settings = "maxmemory-policy allkeys-lru", "appendonly no", "user default on nopass ~* +@all -eval -memory"
    server = RedisServer(tmp_path / "redis", *settings).start()
    down = plane.kubeconfig("down", {"token": "any"}, f"https://127.0.0.1:{free_port()}")
    try:
        found = doctor("--kubeconfig", down, "--config", tmp_path / "bad.yaml", "--redis", server.url, status=3)
    finally:
        server.kill()
    assert about(found["kubernetes"], "no answer") == ("unreachable", [])
    assert about(found["configuration"], "line 1: action alocate") == ("error", [])
    said = [about(found["redis"], words)[0] for words in ("allkeys-lru", "appendonly", "could not take its lease")]
    assert (said, len(found["redis"])) == (["error", "warning", "error"], 3)  # MEMORY is not needed


def shipped_crds():
    return {crd["spec"]["names"]["kind"]: crd for crd in yaml.safe_load_all((MANIFESTS / "crds.yaml").read_text())}


def create_crds(plane, *crds):
    plane.crds = "altered"  # so that the next test installs its own
    for crd in crds:
        plane.call("POST", KINDS["CustomResourceDefinition"].path(), crd)
    versions = [f"/apis/{crd['spec']['group']}/{crd['spec']['versions'][0]['name']}" for crd in crds]
    lists = [f"{version}/{crd['spec']['names']['plural']}" for version, crd in zip(versions, crds, strict=True)]
    eventually(lambda: all(plane.call("GET", path, allow=(404, 429, 503)) for path in (*versions, *lists)))


@pytest.mark.parametrize("crds", ["none"], indirect=True)
def test_a_cluster_needs_no_crds_but_one_that_the_bridge_cannot_use_is_an_error(cluster):
    plane, document = cluster.plane, build.config("allocate", [{"name": "numa-aware"}])
    config = cluster.config(document | {"tephra": {"schedulerNames": ["batch"]}})
    words = "--kubeconfig", plane.admin_config, "--config", config
    member = pod("member", scheduler="batch")
    member["metadata"]["labels"] = {"scheduling.x-k8s.io/pod-group": "train"}
    cluster.create(member)
    found = doctor(*words, status=0)
    assert levels(found) == {"crds": {"warning"}, "pods": {"warning"}, "redis": {"warning"}}
    assert all(about(found["crds"], said) for said in ("no kind of PodGroup", "default queue", "plugin numa-aware"))

    crds, coscheduling = shipped_crds(), shipped_crds()["PodGroup"]
    crds["HyperNode"]["spec"]["versions"][0]["name"] = "v9"
    crds["PodGroup"]["spec"]["versions"][0]["subresources"] = {"status": {}}
    crds["Queue"]["spec"]["versions"][0]["subresources"] = {}
    coscheduling["metadata"]["name"] = f"podgroups.{COSCHEDULING_GROUP.group}"
    coscheduling["spec"]["group"], coscheduling["spec"]["versions"][0]["name"] = COSCHEDULING_GROUP.api_version.split(
        "/"
    )
    create_crds(plane, *crds.values(), coscheduling)
    train = group("train", 1) | {"apiVersion": COSCHEDULING_GROUP.api_version}
    plane.call("POST", COSCHEDULING_GROUP.path(f"{cluster.namespace}/"), train)
    found = doctor(*words, status=1)
    faults = "served only as topology.volcano.sh/v9", "has a status subresource", "has no status subresource"
    assert [about(found["crds"], fault)[0] for fault in faults] == ["error"] * 3
    assert (len(found["crds"]), "pods" in found) == (3, False)
