import json

import pytest
import yaml

from tephra_events import HostPort, InputError, Put, Requirement, encode, read_manifests, to_object


def container(name="main", **resources):
    return {"name": name, "resources": resources}


def cpu(amount, **more):
    return container(requests={"cpu": amount}) | more


def pod(status=None, metadata=None, **spec):
    return to_object({"kind": "Pod", "metadata": {"name": "p"} | (metadata or {}), "spec": spec, "status": status})


SIDECAR = {"restartPolicy": "Always"}
RESIZED = {"containerStatuses": [{"name": "main", "resources": {"requests": {"cpu": 2}}}]}


@pytest.mark.parametrize(
    ("millicores", "given"),
    [
        (3000, {"containers": [cpu(1), cpu(2)]}),
        (5000, {"containers": [cpu(1)], "initContainers": [cpu(5), cpu(2)]}),
        (3000, {"containers": [cpu(1)], "initContainers": [cpu(2, **SIDECAR)]}),
        (7000, {"containers": [cpu(1)], "initContainers": [cpu(2, **SIDECAR), cpu(5)]}),
        (5000, {"containers": [cpu(1)], "initContainers": [cpu(5), cpu(2, **SIDECAR)]}),
        (5250, {"containers": [cpu(1)], "initContainers": [cpu(5)], "overhead": {"cpu": "250m"}}),
        (4000, {"containers": [container(limits={"cpu": 4})]}),
        (1000, {"containers": [container(limits={"cpu": 4}, requests={"cpu": 1})]}),
        (None, {"containers": [container(limits={"cpu": 4}, requests={"cpu": 0})]}),
        (8000, {"containers": [cpu(1)], "resources": {"requests": {"cpu": 8}}}),
        (1000, {"containers": [cpu(1)], "resources": {"limits": {"cpu": 8}}}),
        (8000, {"containers": [container()], "resources": {"limits": {"cpu": 8}}}),
        (2000, {"containers": [cpu(1)], "status": RESIZED}),
        (9000, {"containers": [cpu(9)], "status": RESIZED}),
        (2000, {"containers": [cpu(9)], "status": RESIZED | {"resize": "Infeasible"}}),
    ],
)
def test_a_pods_request_follows_kubernetes(millicores, given):
    assert pod(**given).requests.get("cpu") == millicores


def test_scorers_count_a_default_for_each_container_without_a_request():
    found = pod(containers=[cpu(1), container(requests={"memory": 0})])
    assert found.scoring_requests == {"cpu": 1100, "memory": 200 * 2**20}


def test_fractions_of_a_byte_are_added_before_they_are_rounded():
    assert pod(containers=[container(requests={"memory": "500m"})] * 2).requests == {"memory": 1}


def test_host_network_makes_container_ports_host_ports():
    ports = {"ports": [{"containerPort": 80}]}
    assert pod(containers=[ports]).constraints.host_ports == ()
    assert pod(containers=[ports], hostNetwork=True).constraints.host_ports == (HostPort(port=80),)


def test_match_label_keys_narrow_a_selector_to_the_pods_own_values():
    rule = {"topologyKey": "zone", "labelSelector": {}, "matchLabelKeys": ["hash", "absent"]}
    found = pod(metadata={"labels": {"hash": "abc"}}, topologySpreadConstraints=[rule])
    assert found.constraints.spread[0].selector == (Requirement(key="hash", values=("abc",)),)


@pytest.mark.parametrize(("value", "preemptable"), [("true", True), (False, False), ("false", False), ("maybe", False)])
def test_only_true_leaves_a_marked_pod_preemptable(value, preemptable):
    for place in ("annotations", "labels"):
        assert pod(metadata={place: {"volcano.sh/preemptable": value}}).preemptable is preemptable


def test_dra_claims_make_a_pod_unsupported_and_volumes_do_not():
    assert pod(volumes=[{"emptyDir": {}}]).unsupported == ()
    found = pod(volumes=[{"persistentVolumeClaim": {"claimName": "data"}}], resourceClaims=[{"name": "gpu"}])
    assert found.unsupported == ("spec.resourceClaims",)


def test_env_commands_and_other_annotations_never_reach_the_log():
    found = pod(
        metadata={"annotations": {"kubectl.kubernetes.io/last-applied-configuration": "hunter2"}},
        containers=[cpu(1, command=["hunter2"], args=["hunter2"], env=[{"name": "TOKEN", "value": "hunter2"}])],
    )
    assert b"hunter2" not in encode(Put(source="test", object=found)).data


def test_another_projects_kind_of_the_same_name_is_skipped():
    assert (
        to_object({"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "PodGroup", "metadata": {"name": "g"}}) is None
    )


NODE = {"kind": "Node", "metadata": {"name": "n1", "labels": {"room": "é"}}, "status": {"allocatable": {"cpu": 2}}}
TEXT = yaml.safe_dump(NODE, allow_unicode=True)


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("\n", "\r\n").encode(),
        f"---\n# nothing\n---\n{TEXT}spec: null\n---\n".encode(),
        json.dumps(NODE, indent="\t").encode("utf-8-sig"),
        json.dumps({"kind": "List", "items": [NODE]}).encode("utf-16"),
        json.dumps({"kind": "NodeList", "items": [{k: v for k, v in NODE.items() if k != "kind"}]}).encode(),
    ],
)
def test_a_file_is_read_however_it_was_saved(tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    [node] = read_manifests([tmp_path / "file"]).objects
    assert (node.allocatable, node.labels["room"]) == ({"cpu": 2000, "pods": 110}, "é")


POD = "kind: Pod\nmetadata: {name: p, namespace: ns}\n"


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (
            POD + "spec: {containers: [{resources: {limits: {memory: 8GB}}}]}",
            r"Pod ns/p: spec.containers\[0\].resources.limits.memory: '8GB' .* 8Gi",
        ),
        (POD + "spec: {containers: [{resources: {limits: {nvidia.com/gpu: 0.5}}}]}", "not a whole number"),
        (POD + "spec: {containers: [{resources: {requests: {memroy: 1}}}]}", "did you mean 'memory'"),
        (POD + "spec: {containers: [{resources: {request: {cpu: 1}}}]}", "did you mean 'requests'"),
        (POD + "spec: {containers: main}", "spec.containers: expected a list"),
        (POD + "spec:\n\tcontainers: []", "line 4.*tabs"),
        ("kind: Pod\nmetadata: {}", "object 1: metadata.name: is required"),
        ("kind: pod\nmetadata: {name: p}", "did you mean 'Pod'"),
        (POD + POD, "line 3: the key 'kind' is given twice; is a --- missing"),
        (POD + "spec: {a: [{x: 1}, {x: 1}], priority: 1, priority: 2}", "the key 'priority' is given twice"),
        ("kind: Pod\nmetadata: {name: p, creationTimestamp: 2026-13-01T00:00:00Z}", "creationTimestamp: .* not a time"),
        ("actions: allocate", "goes after --config"),
        ("just some words", "expected a map"),
        ("[" * 500, "nested more than 200"),
        ("[" * 100_000, "nest"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_mistake_is_named_with_its_place(tmp_path, text, complaint):
    (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(InputError, match=f"bad.yaml: .*{complaint}"):
        read_manifests([tmp_path / "bad.yaml"])
