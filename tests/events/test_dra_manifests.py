"""The manifests of dynamic resource allocation, and a pod's claims."""

import json
import re

import pytest
import yaml

import tephra_events as te
from tephra_events.manifests.writers import to_manifest

V1 = "resource.k8s.io/v1"
GPU = {"deviceClassName": "gpu"}
OPAQUE = [{"opaque": {"driver": "gpu.example", "parameters": {"token": "hunter2"}}}]
RESULT = {"request": "r", "driver": "gpu.example", "pool": "rack/1", "device": "gpu-0"}


def manifest(kind, spec, **more):
    return {"apiVersion": V1, "kind": kind, "metadata": {"name": "a"}, "spec": spec, **more}


def a_slice(*devices, **spec):
    listed = [{"name": f"gpu-{index}", **device} for index, device in enumerate(devices)]
    given = {"driver": "gpu.example", "pool": {"name": "n1"}, "nodeName": "n1", "devices": listed}
    return manifest("ResourceSlice", given | spec)


def claim(*requests, status=None, **devices):
    named = [{"name": "r", **request} for request in requests]
    return manifest("ResourceClaim", {"devices": {"requests": named, **devices}}, status=status)


def exactly(**fields):
    return claim({"exactly": GPU | fields})


def pod(*entries, recorded=None):
    spec = {"containers": [{"name": "main"}], "resourceClaims": list(entries)}
    return {"kind": "Pod", "metadata": {"name": "p"}, "spec": spec, "status": {"resourceClaimStatuses": recorded}}


def from_template(name):
    return {"name": name, "resourceClaimTemplateName": "t"}


def read_file(tmp_path, *manifests):
    (tmp_path / "file.json").write_text(json.dumps(manifests))
    return te.read_manifests([tmp_path / "file.json"])


def test_a_device_keeps_the_types_of_its_attributes_and_only_the_taints_that_keep_claims_off():
    attributes = {"model": {"string": "1"}, "index": {"int": 0}, "fast": {"bool": False}, "cuda": {"version": "8.0.0"}}
    taints = [{"key": effect, "effect": effect} for effect in ("None", "NoExecute", "PreferNoSchedule", "Later")]
    given = {"attributes": attributes, "capacity": {"memory": {"value": "1Ki"}}, "taints": taints}
    assert te.to_object(a_slice(given | {"allowMultipleAllocations": False})).devices == (
        te.SliceDevice(
            name="gpu-0",
            attributes={"model": "1", "index": 0, "fast": False},
            versions={"cuda": "8.0.0"},
            capacity={"memory": 1_024_000},
            taints=(te.Taint(key="NoExecute", effect="NoExecute"),),
        ),
    )


def test_an_unquoted_string_keeps_its_spelling(tmp_path):
    text = yaml.safe_dump(a_slice({"attributes": {"firmware": {"string": "X"}}})).replace("X", "1.10")
    (tmp_path / "slice.yaml").write_text(text)
    assert te.read_manifests([tmp_path / "slice.yaml"]).objects[0].devices[0].attributes == {"firmware": "1.10"}


def test_counters_may_be_in_the_slice_of_their_devices_or_in_one_of_their_own():
    counters = {"counters": {"slices": {"value": "7"}}}
    together = a_slice({"consumesCounters": [{"counterSet": "card", **counters}]})
    alone = a_slice(sharedCounters=[{"name": "card", **counters}])
    together["spec"]["sharedCounters"] = alone["spec"]["sharedCounters"]
    first, second = te.to_object(together), te.to_object(alone)
    assert first.counter_sets == second.counter_sets == first.devices[0].consumes == {"card": {"slices": 7000}}


def test_each_device_may_say_which_nodes_reach_it():
    found = te.to_object(a_slice({"nodeName": "n2"}, {"allNodes": True}, nodeName=None, perDeviceNodeSelection=True))
    assert [found.access, *(one.access for one in found.devices)] == [None, te.NodeAccess(node="n2"), te.NodeAccess()]


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ({"allowMultipleAllocations": True}, "allowMultipleAllocations (DRAConsumableCapacity)"),
        ({"bindingConditions": ["attached"]}, "bindingConditions (DRADeviceBindingConditions)"),
        ({"bindsToNode": True}, "bindsToNode (DRADeviceBindingConditions)"),
        ({"attributes": {"numa": {"ints": [0, 1]}}}, "ints (DRAListTypeAttributes)"),
        (
            {"consumesCounters": [{"counterSet": "card", "compatibilityGroups": ["mig"]}]},
            "compatibilityGroups (DRADeviceCompatibilityGroups)",
        ),
        ({"leasedUntil": "noon"}, "leasedUntil (unknown field)"),
        ({"capacity": {"memory": {"value": "9Pi"}}}, "a quantity above 8Pi"),
    ],
)
def test_a_device_with_a_feature_that_is_not_built_is_marked_and_its_neighbour_is_not(given, reason):
    found = te.to_object(a_slice(given, {}))
    assert [device.unsupported for device in found.devices] == [reason, ""]
    assert te.to_object(to_manifest(found)) == found


def test_such_a_feature_of_a_slice_marks_all_its_devices():
    found = te.to_object(a_slice({}, {}, skipNodeOperations=["*"]))
    assert {device.unsupported for device in found.devices} == {"skipNodeOperations (DRAOptionalNodeOperations)"}


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        (exactly(capacity={"requests": {"memory": "1Gi"}}), "capacity.requests (DRAConsumableCapacity)"),
        (exactly(allocationMode="Most"), "allocationMode 'Most' (only ExactCount and All are known)"),
        (exactly(selectors=[{"rego": {"rule": "x"}}]), "selectors.rego (unknown field)"),
        (exactly(derivedAttributes=[{"name": "x"}]), "derivedAttributes (DRADerivedAttributes)"),
        (exactly(tolerations=[{"key": "heat", "operator": "Lt"}]), "a toleration's operator 'Lt'"),
        (claim({"firstAvailable": [{"name": "a", **GPU, "adminAccess": True}]}), "adminAccess (unknown field)"),
        (claim({"exactly": GPU}, constraints=[{"nearness": "rack"}]), "nearness (unknown field)"),
        (claim({"anyOf": [GPU]}), "anyOf (unknown field)"),
        (exactly(capacity={}, allocationMode="ExactCount", count=0), ""),
    ],
)
def test_a_claim_with_a_feature_that_is_not_built_is_marked_and_its_allocation_still_counts(given, reason):
    found = te.to_object(given | {"status": {"allocation": {"devices": {"results": [RESULT]}}}})
    assert found.spec.unsupported == reason
    assert [one.device for one in found.allocation.devices] == ["gpu.example/rack/1/gpu-0"]
    assert bool(te.to_object(to_manifest(found)).spec.unsupported) == bool(reason)


def test_a_claim_has_its_requests_consumers_and_owner():
    options = [{"name": "all", **GPU, "allocationMode": "All"}, {"name": "two", **GPU, "count": 2}]
    consumers = [{"resource": "pods", "uid": "u1"}, {"apiGroup": "example.com", "resource": "pods", "uid": "u2"}]
    constraint = {"requests": ["r/two"], "distinctAttribute": "gpu.example/root"}
    given = claim({"firstAvailable": options}, constraints=[constraint], status={"reservedFor": consumers})
    given["metadata"]["ownerReferences"] = [{"uid": "other"}, {"uid": "u1", "controller": True}]
    found = te.to_object(given | {"apiVersion": "resource.k8s.io/v1beta2"})
    assert [(option.name, option.count) for option in found.spec.requests[0].options] == [("all", None), ("two", 2)]
    assert found.spec.constraints == (
        te.DeviceConstraint(attribute="gpu.example/root", requests=("r/two",), distinct=True),
    )
    assert (found.reserved_for, found.other_consumers, found.owner_uid, found.allocation) == (("u1",), 1, "u1", None)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (exactly() | {"apiVersion": "resource.k8s.io/v1beta1"}, f"convert the manifest to {V1}"),
        (
            a_slice() | {"apiVersion": "resource.k8s.io/v1alpha3"},
            "apiVersion: 'resource.k8s.io/v1alpha3' is not supported",
        ),
        (a_slice({"basic": {}}), "spec.devices[0].basic: belongs to an older API version"),
        (claim(GPU), f"requests[0].deviceClassName: unknown field; in {V1} it goes under exactly"),
        (claim({}), "spec.devices.requests[0].exactly: exactly one of exactly, firstAvailable must be set"),
        (claim({"exactly": GPU, "count": 2}), "requests[0].count: unknown field; indent it under exactly"),
        (claim({"exactly": GPU}, {"exactly": GPU}), "requests[1].name: 'r' is given twice"),
        (exactly(selector=[]), "exactly.selector: unknown field; did you mean 'selectors'?"),
        (exactly(selectors=[{"expression": "true"}]), "indent it under cel"),
        (exactly(allocationMode="all"), "allocationMode: 'all' is not one of ExactCount, All"),
        (exactly(allocationMode="All", count=2), "count: must not be given with the allocationMode All"),
        (exactly(selectors=[{"cel": {"expression": "x" * 10241}}]), "must have at most 10240 characters"),
        (
            claim({"exactly": GPU}, constraints=[{"requests": ["s"], "matchAttribute": "a/b"}]),
            "constraints[0].requests: 's' is not a request of this claim",
        ),
        (claim({"exactly": GPU}, constraints=[{"matchAttribute": "root"}]), "matchAttribute: must have a domain"),
        (manifest("ResourceClaimTemplate", {"devices": {}}), "a template has it under spec.spec"),
        (manifest("DeviceClass", {"selectors": [{"rego": "x"}]}), "spec.selectors: cannot be evaluated"),
        (a_slice({"attributes": {"cuda": {"version": 8.0}}}), "cuda.version: '8.0' is not a semantic version"),
        (a_slice({"attributes": {"model": "a100"}}), "attributes.model: expected a map such as {string: a100}"),
        (a_slice({"capacity": {"memory": "40Gi"}}), "capacity.memory: expected a map such as {value: 40Gi}"),
        (a_slice({"nodeName": "n2"}), "devices[0].nodeName: needs perDeviceNodeSelection"),
        (a_slice(allNodes=True), "spec.allNodes: exactly one of nodeName, nodeSelector"),
        (a_slice(*[{}] * 129), "spec.devices: must have at most 128 items"),
        (pod({"name": "gpu"}), "spec.resourceClaims[0].resourceClaimName: exactly one of"),
        (pod({"name": "gpu", "source": {}}), "source: was removed in Kubernetes 1.31"),
    ],
)
def test_a_mistake_is_refused_with_its_path(given, message):
    with pytest.raises(te.InputError, match=re.escape(message)):
        te.to_object(given)


def test_opaque_configuration_reaches_neither_the_log_nor_an_error(tmp_path):
    status = {"allocation": {"devices": {"results": [RESULT], "config": OPAQUE}}, "devices": [{"data": "hunter2"}]}
    configured = claim({"exactly": GPU}, config=OPAQUE, status=status)
    template = manifest("ResourceClaimTemplate", {"spec": configured["spec"]})
    misplaced = exactly(config=OPAQUE), claim({"exactly": GPU}, config="hunter2")
    found = read_file(tmp_path, manifest("DeviceClass", {"config": OPAQUE}), configured, template, *misplaced).objects
    assert len(found) == 5
    assert not any(b"hunter2" in te.encode(te.Put(source="test", object=one)).data for one in found)
    for wrong in (
        claim({}, config=OPAQUE),
        claim({"exactly": OPAQUE}),
        exactly(count=OPAQUE),
        manifest("DeviceClass", OPAQUE),
    ):
        with pytest.raises(te.InputError) as error:
            read_file(tmp_path, wrong)
        assert "hunter2" not in str(error.value)


@pytest.mark.parametrize("value", ['"hunter2', "*hunter2", "[hunter2", "{a: hunter2, a: b}"])
def test_nor_does_a_value_that_yaml_cannot_read(tmp_path, value):
    text = f"kind: DeviceClass\nmetadata: {{name: a}}\nspec:\n  config:\n  - opaque:\n      parameters: {value}\n"
    (tmp_path / "class.yaml").write_text(text)
    with pytest.raises(te.InputError) as error:
        te.read_manifests([tmp_path / "class.yaml"])
    assert "hunter2" not in str(error.value)


def test_a_pods_status_names_the_claims_of_its_templates_and_only_in_a_file_are_the_others_implied(tmp_path):
    entries = *map(from_template, ("made", "needless", "awaited")), {"name": "named", "resourceClaimName": "shared"}
    given = pod(*entries, recorded=[{"name": "made", "resourceClaimName": "p-made-x7"}, {"name": "needless"}])
    made, named = te.PodClaim(name="made", claim="p-made-x7", template="t"), te.PodClaim(name="named", claim="shared")
    assert te.to_object(given).resource_claims == (made, te.PodClaim(name="awaited", template="t"), named)
    [found] = read_file(tmp_path, given).objects
    assert found.resource_claims == (made, te.PodClaim(name="awaited", template="t", implied=True), named)


def test_pods_of_one_template_keep_their_own_claims():
    pods = (pod(from_template("gpu"), recorded=[{"name": "gpu", "resourceClaimName": name}]) for name in "ab")
    assert [te.to_object(given).resource_claims[0].claim for given in pods] == ["a", "b"]


def test_a_workloads_pods_stand_on_its_claim_template(tmp_path):
    spec = {"replicas": 2, "template": {"spec": pod(from_template("gpu"))["spec"]}}
    _, *pods = read_file(tmp_path, {"kind": "Deployment", "metadata": {"name": "d"}, "spec": spec}).objects
    assert [one.resource_claims for one in pods] == [(te.PodClaim(name="gpu", template="t", implied=True),)] * 2


def test_a_guarantee_of_devices_outside_resource_is_dropped_with_a_note(tmp_path):
    queue = yaml.safe_load("{kind: Queue, metadata: {name: q}, spec: {guarantee: {deviceclass/gpu: 1}}}")
    found = read_file(tmp_path, queue)
    assert found.objects[0].guarantee == {}
    assert ["Queue q: spec.guarantee.deviceclass/gpu is dropped" in note for note in found.notes] == [True]
