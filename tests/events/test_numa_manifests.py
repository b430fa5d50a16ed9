"""Numatopology manifests, and the CPUs that a pod has pinned."""

import json
import re

import pytest

import tephra_events as te
from tephra_events.manifests.writers import to_manifest

POLICY = "volcano.sh/numa-topology-policy"


def topology(detail, allocatable="", reserved="0", policy="restricted"):
    spec = {
        "policies": {"CPUManagerPolicy": "static", "TopologyManagerPolicy": policy},
        "cpuDetail": {str(cpu): place for cpu, place in enumerate(detail)},
        "numares": {"cpu": {"allocatable": allocatable}},
        "resReserved": {"cpu": reserved},
    }
    return {"kind": "Numatopology", "metadata": {"name": "n1"}, "spec": spec}


def limited(cpu, /, **requests):
    return {"resources": {"limits": {"cpu": cpu, "memory": "1Gi"}, "requests": requests}}


def pod(*containers, status=None, policy="restricted", **spec):
    metadata = {"name": "p", "annotations": {POLICY: policy}}
    spec["containers"] = list(containers)
    return te.to_object({"kind": "Pod", "metadata": metadata, "spec": spec, "status": status})


def test_cpus_are_reserved_from_the_lowest_socket_and_core_and_not_by_id():
    """The even CPUs are on socket 0, where 0 and 4 are the threads of core 0. CPUs 4 and 7 are not listed as free."""
    detail = [{"numa": cpu % 2, "socket": cpu % 2, "core": cpu // 2 % 2} for cpu in range(8)]
    found = te.to_object(topology(detail, "0-3,5-6,40", reserved="1100m"))
    assert found.numa_nodes == (te.NumaNode(id=0, cpus=4, reserved=2, free=2), te.NumaNode(id=1, cpus=4, free=3))
    assert (found.static_cpu_manager, found.policy) == (True, "restricted")


def test_unquoted_cpu_ids_are_read(tmp_path):
    spec = "{cpuDetail: {0: {}, 1: {numa: 1}}, numares: {cpu: {allocatable: 1}}}"
    (tmp_path / "n.yaml").write_text(f"kind: Numatopology\nmetadata: {{name: n1}}\nspec: {spec}")
    [found] = te.read_manifests([tmp_path / "n.yaml"]).objects
    assert found.numa_nodes == (te.NumaNode(cpus=1), te.NumaNode(id=1, cpus=1, free=1))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (topology([{"numa": n} for n in range(9)]), "spec.cpuDetail: has 9 NUMA nodes, and the limit is 8"),
        (topology([{}] * 8193), "spec.cpuDetail: has 8193 CPUs"),
        (topology([{}], "0-999999999999"), "spec.numares.cpu.allocatable: a CPU's id must be below 8192"),
        (topology([{}], "3-1"), "'3-1' is not a list of CPUs"),
        (topology([{}], policy="single"), "TopologyManagerPolicy: 'single' is not one of"),
        (topology([{"nuam": 1}]), "spec.cpuDetail.0.nuam: unknown field"),
    ],
)
def test_a_mistake_is_refused_with_its_path(given, message):
    with pytest.raises(te.InputError, match=re.escape(message)):
        te.to_object(given)


@pytest.mark.parametrize(
    ("found", "pinned"),
    [
        (pod(limited(4)), (4,)),
        (pod(limited(2), limited("1500m"), limited("1500m"), limited(1, cpu="1000m")), (2, 1)),
        (pod(limited("1500m"), limited("500m"), status={"qosClass": "Guaranteed"}), ()),
        (pod(limited(2), initContainers=[limited(8)]), (2,)),
        (pod(limited(2), overhead={"cpu": 1}), (2,)),
        (pod(limited(2), {}, **limited(3, cpu=3, memory="1Gi")), (2,)),
        (pod({"resources": {"requests": {"cpu": 2}}}, status={"qosClass": "Guaranteed"}), (2,)),
        (pod(limited(2), {}, **limited(3)), None),
        (pod(limited(4, cpu=2)), None),
        (pod(limited(4), initContainers=[{}]), None),
        (pod({"resources": {"limits": {"cpu": 4}}}), None),
        (pod(limited(4), status={"qosClass": "Burstable"}), None),
    ],
)
def test_only_a_guaranteed_pod_has_a_policy_and_whole_cpus_and_its_manifest_says_the_same(found, pinned):
    assert (found.pinned_cpus, found.numa_policy) == (((), "") if pinned is None else (pinned, "restricted"))
    assert te.to_object(to_manifest(found)) == found


def test_the_policy_none_asks_for_nothing():
    assert pod(limited(4), policy="none").numa_policy == ""


def test_a_tasks_topology_policy_goes_to_its_pods(tmp_path):
    task = {"replicas": 1, "template": {"spec": {"containers": [limited(2)]}}}
    spec = {"tasks": [task | {"topologyPolicy": "single-numa-node"}, task]}
    (tmp_path / "job.json").write_text(json.dumps({"kind": "Job", "metadata": {"name": "j"}, "spec": spec}))
    _, *pods = te.read_manifests([tmp_path / "job.json"]).objects
    assert [(one.numa_policy, one.pinned_cpus) for one in pods] == [("single-numa-node", (2,)), ("", (2,))]
