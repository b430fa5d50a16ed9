"""What is written into a claim's allocation."""

from tephra_daemon.kube.act.dra.allocation import has_devices, to_allocation
from tephra_events.model.constraints import NodeTerm, Requirement
from tephra_events.model.devices import Device
from tephra_events.model.dra import NodeAccess
from tests.kube.live.dra import DRIVER, claim, device_class, exactly, on_node, opaque, result


def given(request, name, pool="n1"):
    return Device(kind="dra", device=f"{DRIVER}/{pool}/{name}", request=request)


def test_results_and_configuration_follow_the_requests_with_the_classes_first():
    classes = {name: device_class(name, config=[opaque(f"{name}-1"), opaque(f"{name}-2")]) for name in ("gpu", "nic")}
    wanting = claim("c", exactly("z", "nic"), exactly("y"), exactly("x", "nic"), config=[opaque("own", requests=["x"])])
    devices = given("x", "c"), given("y", "b", pool="rack/1"), given("z", "a")
    allocation = to_allocation(wanting, devices, classes, [NodeAccess()])

    assert allocation["devices"]["results"] == [
        result("n1", "a", "z"),
        result("rack/1", "b", "y"),
        result("n1", "c", "x"),
    ]
    assert [
        (one["source"], one["opaque"]["parameters"], one["requests"]) for one in allocation["devices"]["config"]
    ] == [
        ("FromClass", "nic-1", ["z", "x"]),
        ("FromClass", "nic-2", ["z", "x"]),
        ("FromClass", "gpu-1", ["y"]),
        ("FromClass", "gpu-2", ["y"]),
        ("FromClaim", "own", ["x"]),
    ]
    assert "nodeSelector" not in allocation
    assert (has_devices(allocation, devices), has_devices(allocation, devices[1:])) == (True, False)


def test_selectors_are_joined_unless_a_device_is_local():
    def selector(*access):
        return to_allocation(claim("c"), (), {}, access)["nodeSelector"]

    rack, zone = Requirement(key="rack", values=("a",)), Requirement(key="zone", operator="Exists")
    wide, narrow = (NodeAccess(selector=(NodeTerm(labels=labels),)) for labels in ((zone,), (rack, zone)))
    [term] = selector(wide, narrow, NodeAccess())["nodeSelectorTerms"]
    assert [(one["key"], one["operator"]) for one in term["matchExpressions"]] == [("zone", "Exists"), ("rack", "In")]
    assert selector(wide, NodeAccess(node="n1")) == on_node("n1")
