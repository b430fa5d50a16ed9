"""Pods with ResourceClaims, beside Kubernetes' own resource-claim controller. The tests share a daemon and a bridge."""

import json

import pytest

from tephra_daemon.kube.act.dra.preparer import FENCE
from tephra_daemon.kube.watch.reading import CLAIM_FINALIZER
from tephra_events import Bind, Put, Refused, Reserve
from tests.kube.live.cluster import Cluster, install_crds
from tests.kube.live.dra import (
    DRIVER,
    claim,
    device_class,
    exactly,
    on_node,
    opaque,
    resource_slice,
    result,
    results,
    selectors,
    template,
    user,
    with_label,
)
from tests.kube.live.manifests import group, manifest, node, pod
from tests.kube.live.plane import KINDS
from tests.kube.live.proxy import Proxy, Request
from tests.kube.live.test_faults import failure
from tests.support.command import eventually

SECRET = "hunter2"


class DraCluster(Cluster):
    """It notes every moment at which two claims have one device."""

    def __init__(self, *args):
        super().__init__(*args)
        self.proxy, self.doubles, self._devices = Proxy(self.plane), [], {}
        self.plane.watch(KINDS["ResourceClaim"].path(), self._note)

    def _note(self, event, found):
        self._devices.pop(uid := found["metadata"]["uid"], None)
        if event != "DELETED" and found["metadata"]["namespace"] in self.namespaces:
            devices = {(one["pool"], one["device"]) for one in results(found) if not one.get("adminAccess")}
            self.doubles += [both for held in self._devices.values() if (both := held & devices)]
            self._devices[uid] = devices

    def crash_bridge(self):
        """The next one is spared the wait for its lease."""
        self.bridge.kill()
        self.bridge.wait()
        self.log.connection.call("DEL", self.log.key("bridge"))
        self.proxy.forget_rules()

    def claim(self, name):
        return self.get("ResourceClaim", name)

    def claim_of(self, pod_name):
        return self.claim(self.status("Pod", pod_name)["resourceClaimStatuses"][0]["resourceClaimName"])

    def is_untouched(self, name):
        found = self.claim(name)
        return not found["status"] and "finalizers" not in found["metadata"]

    def allocate(self, name, *given, on):
        """As another scheduler would, but for no pod."""
        self.patch("ResourceClaim", name, {"metadata": {"finalizers": [CLAIM_FINALIZER]}})
        allocation = {"devices": {"results": given}, "nodeSelector": on_node(on)}
        self.patch("ResourceClaim", name, {"status": {"allocation": allocation}}, "status")

    def writes(self, name, status=200):
        """The fields that each of the bridge's patches of this claim set."""
        patches = self.proxy.seen(f"PATCH .*/{self.namespace}/resourceclaims/{name}(/status)?$", status)
        assert all(patch.body[0]["path"] == "/metadata/resourceVersion" for patch in patches)
        return [[step["path"].rpartition("/")[2] for step in patch.body[1:]] for patch in patches]

    def refusals(self):
        """Each pod's messages."""
        pods = {bind.id: bind.pod.partition("/") for bind in self.decisions(Bind)}
        found = {}
        for refused in self.changes(Refused):
            namespace, _, name = pods[refused.log_id, refused.session, refused.index]
            if namespace == self.namespace:
                found.setdefault(name, []).append(refused.message.replace(f"{namespace}/", ""))
        return found


def consumers(found):
    return sorted(consumer["name"] for consumer in found["status"].get("reservedFor", ()))


@pytest.fixture(scope="module")
def served(plane, redis_server, tmp_path_factory):
    install_crds(plane, "ours")
    cluster = DraCluster(plane, redis_server.url, tmp_path_factory.mktemp("dra"))
    cluster.start_daemon()
    cluster.bridge = cluster.start_bridge(through=cluster.proxy)
    yield cluster
    cluster.stop()
    cluster.proxy.close()
    stored = [entry.data for stream in ("changes", "decisions") for entry in cluster.log.entries(stream)]
    said = [process.said for process in cluster.processes]
    shown = [plane.call("GET", KINDS[kind].path()) for kind in ("Event", "PodGroup")]
    assert SECRET not in repr((stored, said, shown))
    cluster.sweep()
    cluster.check()


@pytest.fixture
def cluster(served):
    served.namespace = served.new_namespace()
    served.create(node("n1", labels={"rack": "a", "zone": "x"}), node("n2", labels={"rack": "b", "zone": "x"}))
    yield served
    served.proxy.forget_rules()
    served.proxy.withholds = lambda event: False
    served.sweep_devices()
    assert served.doubles == []


def test_a_pod_gets_the_claim_from_its_template_allocated_and_reserved_before_it_is_bound(cluster):
    cluster.create(device_class(), resource_slice("n2", 2), template("one", exactly()))
    cluster.create(user("first", templates=["one"]), user("second", templates=["one"]))
    eventually(lambda: cluster.bound() == {"first": "n2", "second": "n2"})

    first, second = cluster.claim_of("first"), cluster.claim_of("second")
    assert sorted(results(first) + results(second), key=str) == [result("n2", "gpu-0"), result("n2", "gpu-1")]
    assert first["status"]["allocation"]["nodeSelector"] == on_node("n2")
    uid = cluster.get("Pod", "first")["metadata"]["uid"]
    assert first["status"]["reservedFor"] == [{"resource": "pods", "name": "first", "uid": uid}]
    assert first["metadata"]["finalizers"] == [CLAIM_FINALIZER]
    assert cluster.writes(first["metadata"]["name"]) == [["finalizers"], ["allocation", "reservedFor"]]
    order = cluster.proxy.seen(f"/{cluster.namespace}/(resourceclaims/first-.*/status|pods/first/binding)")
    assert [request.method for request in order] == ["PATCH", "POST"]

    cluster.create(user("third", templates=["one"]))
    eventually(lambda: cluster.scheduled("third").get("reason") == "Unschedulable")
    cluster.patch("Pod", "first", {"status": {"phase": "Succeeded"}}, "status")
    eventually(lambda: "third" in cluster.bound())
    assert (results(cluster.claim_of("third")), cluster.refusals()) == (results(first), {})


def test_a_gang_and_single_pods_share_a_new_claim_without_a_conflict(cluster):
    fabric = resource_slice("fabric", 1, nodeSelector=with_label("zone", "x"))
    members, singles = [f"w{number:02}" for number in range(12)], [f"s{number}" for number in range(4)]
    cluster.create(device_class(), fabric, group("train", len(members)))
    cluster.create([user(name, "link", job="train") for name in members], [user(name, "link") for name in singles])
    cluster.create(claim("link", exactly()))
    eventually(lambda: len(cluster.bound()) == len(members + singles))

    shared = cluster.claim("link")
    assert (results(shared), consumers(shared)) == ([result("fabric")], singles + members)
    assert shared["status"]["allocation"]["nodeSelector"] == with_label("zone", "x")
    assert len(cluster.writes("link")) == 2 + len(singles)
    assert (cluster.writes("link", 409), cluster.refusals()) == ([], {})


def test_configuration_is_copied_unchanged_and_an_error_that_repeats_it_is_not(cluster):
    of_class, of_claim = {"password": SECRET}, {"token": f"<{SECRET}&>", "unset": None, "big": 2**60, "ratio": 0.5}
    options = [{"name": name, "deviceClassName": "gpu", "count": count} for name, count in (("many", 9), ("one", 1))]
    config = [opaque({"lost": SECRET}, requests=["gpu/many"]), opaque(of_claim), opaque({"a": 1}, requests=["gpu"])]
    cluster.proxy.on("PATCH .*/resourceclaims/secret/status", failure(422, f"Invalid value: {json.dumps(config)}"))
    cluster.create(device_class(config=[opaque(of_class)]), resource_slice("n1", 1))
    cluster.create(claim("secret", {"name": "gpu", "firstAvailable": options}, config=config), user("first", "secret"))
    eventually(cluster.bound)
    cluster.create(user("second", "secret"))
    eventually(lambda: len(cluster.bound()) == 2)

    assert cluster.claim("secret")["status"]["allocation"]["devices"] == {
        "results": [result("n1", request="gpu/one")],
        "config": [
            opaque(of_class, source="FromClass", requests=["gpu/one"]),
            *(entry | {"source": "FromClaim"} for entry in config[1:]),
        ],
    }
    [message] = cluster.refusals()["first"]
    assert message.startswith("the ResourceClaim secret could not be written: the API server answered 422")
    eventually(lambda: any("answered 422" in text for _, text in cluster.events("FailedScheduling")))


def test_a_claim_with_configuration_that_json_would_reformat_is_reserved_fenced_and_released(cluster):
    """The API server takes other bytes for a change of what is immutable. This client sends spaces."""
    config, metadata = [opaque({"token": SECRET})], {"annotations": {"own": "é" * 200}, "finalizers": ["a.b/own"]}
    cluster.create(device_class(), resource_slice("n1", 1), claim("spaced", exactly(), config=config))
    stored = cluster.claim("spaced")
    stored["metadata"] |= metadata | {"finalizers": ["a.b/own", CLAIM_FINALIZER]}
    stored = cluster.plane.call("PUT", cluster.path("ResourceClaim", "spaced"), stored)
    devices = {"results": [result("n1")], "config": [config[0] | {"source": "FromClaim"}]}
    stored["status"] = {"allocation": {"devices": devices}}
    cluster.plane.call("PUT", cluster.path("ResourceClaim", "spaced", "status"), stored)
    cluster.proxy.on("PUT .*/spaced/status", Request.lose_the_answer)
    cluster.proxy.on("POST .*/denied/binding", failure(403, "a webhook says no"), times=1000)
    cluster.create(user("runs", "spaced"))
    eventually(cluster.bound)
    assert cluster.claim("spaced")["metadata"]["annotations"].keys() == {"own", FENCE}

    cluster.create(user("denied", "spaced"))
    eventually(lambda: cluster.refusals() and consumers(cluster.claim("spaced")) == ["runs"])
    assert cluster.refusals()["denied"][0] == "a webhook says no"
    cluster.delete("Pod", "denied")
    cluster.delete("Pod", "runs")
    cluster.create(user("denied", "spaced"))
    eventually(lambda: cluster.writes("spaced") and cluster.claim("spaced")["metadata"]["finalizers"] == ["a.b/own"])
    assert cluster.claim("spaced")["metadata"]["annotations"]["own"] == metadata["annotations"]["own"]


def test_admin_access_tolerations_counters_and_a_claim_without_requests(cluster):
    def part(name, memory, **more):
        return {"name": name, "consumesCounters": [{"counterSet": "gpu", "counters": {"memory": memory}}], **more}

    half, whole, taint = {"value": "20Gi"}, {"value": "40Gi"}, {"key": "hot", "effect": "NoSchedule"}
    parts = [part("half-0", half, taints=[taint]), part("half-1", half, taints=[taint]), part("whole", whole)]
    counted = resource_slice("n1", parts, sharedCounters=[{"name": "gpu", "counters": {"memory": whole}}])
    tolerations = [{"key": "hot", "operator": "Exists"}]
    cluster.create(device_class(), counted, claim("small", exactly(tolerations=tolerations)), claim("empty"))
    cluster.create(user("small", "small", "empty", "small"))
    eventually(cluster.bound)
    assert results(cluster.claim("small")) == [result("n1", "half-0", tolerations=tolerations)]
    assert cluster.claim("empty")["status"]["allocation"] == {"devices": {}}
    assert consumers(cluster.claim("empty")) == consumers(cluster.claim("small")) == ["small"]

    cluster.create(claim("large", exactly()), user("large", "large"))
    eventually(lambda: cluster.scheduled("large").get("reason") == "Unschedulable")
    cluster.delete("Pod", "small")
    eventually(lambda: cluster.bound() == {"large": "n1"})
    assert results(cluster.claim("large")) == [result("n1", "whole")]

    cluster.create(resource_slice("n2", [{"name": "gpu-0", "attributes": {"plain": {"bool": True}}}]))
    plain = selectors(f"'plain' in device.attributes['{DRIVER}']")
    cluster.create(claim("busy", exactly(selectors=plain)), user("busy", "busy"))
    eventually(lambda: "busy" in cluster.bound())
    labels = {"resource.kubernetes.io/admin-access": "true"}
    cluster.patch("Namespace", cluster.namespace, {"metadata": {"labels": labels}})
    cluster.create(claim("monitor", exactly(adminAccess=True, selectors=plain)), user("monitor", "monitor"))
    eventually(lambda: "monitor" in cluster.bound())
    assert (results(cluster.claim("monitor")), cluster.refusals()) == ([result("n2", adminAccess=True)], {})


def test_a_preemptor_is_bound_only_once_the_controller_has_deallocated_its_victims_claim(cluster):
    classes = [manifest("PriorityClass", f"dra-{name}", value=value) for name, value in (("low", 1), ("high", 9))]
    cluster.create(classes, device_class(), resource_slice("n1", 1), claim("low", exactly()), claim("high", exactly()))
    cluster.create(group("low", 0, priorityClassName="dra-low"), user("low", "low", job="low"))
    eventually(cluster.bound)
    cluster.run("low")
    cluster.create(group("high", 1, priorityClassName="dra-high"))
    cluster.create(user("high", "high", job="high", priorityClassName="dra-high"))
    eventually(lambda: cluster.terminating() == ["low"] and cluster.status("Pod", "high").get("nominatedNodeName"))
    assert cluster.decisions(Reserve)
    assert cluster.is_untouched("high")

    with cluster.plane.controllers_paused():
        cluster.delete("Pod", "low")
        cluster.create(pod("later", requests={"cpu": "1m"}))
        assert list(eventually(cluster.bound)) == ["later"]
        assert cluster.is_untouched("high")
    eventually(lambda: "high" in cluster.bound())
    assert (results(cluster.claim("high")), cluster.refusals()) == ([result("n1")], {})
    eventually(lambda: cluster.is_untouched("low"))


def test_conflicts_and_lost_answers_are_retried_and_a_claim_that_has_changed_is_refused(cluster):
    def after(meddle, *words, **more):
        return lambda request: (meddle(*words, **more), request.forward())

    def label(name):
        cluster.patch("ResourceClaim", name, {"metadata": {"labels": {"at": str(len(cluster.proxy.answered))}}})

    def replace(name):
        cluster.delete("ResourceClaim", name)
        cluster.create(claim(name, exactly(count=2)))

    on = cluster.proxy.on
    on("PATCH .*/busy$", after(label, "busy"))
    on("PATCH .*/busy/status", after(label, "busy"), times=2)
    on("PATCH .*/lost$", Request.lose_the_answer)
    on("PATCH .*/lost/status", Request.lose_the_answer)
    on("PATCH .*/unsent/status", Request.hang_up, times=2)
    on("PATCH .*/taken/status", after(cluster.allocate, "taken", result("n2", "spare"), on="n2"))
    on("PATCH .*/replaced$", after(replace, "replaced"))
    on("PATCH .*/deleted/status", after(cluster.delete, "ResourceClaim", "deleted"))
    names = ("busy", "lost", "unsent", "taken", "replaced", "deleted")
    cluster.create(device_class(), resource_slice("n1", 8), [claim(name, exactly()) for name in names])
    cluster.patch("ResourceClaim", "deleted", {"metadata": {"finalizers": ["example.com/keep"]}})
    cluster.create([user(name, name) for name in names])

    eventually(lambda: len(cluster.bound()) == 5)
    assert cluster.refusals() == {
        "taken": ["stale: the ResourceClaim taken has another allocation"],
        "replaced": ["stale: the ResourceClaim replaced has been replaced"],
        "deleted": ["stale: the ResourceClaim deleted is being deleted"],
    }
    assert len(cluster.writes("busy", 409)) == 3
    assert (cluster.bound()["taken"], len(results(cluster.claim("replaced")))) == ("n2", 2)
    assert cluster.claim("deleted")["metadata"]["finalizers"] == ["example.com/keep"]


def test_a_failure_at_any_step_leaves_nothing_behind_and_no_gang_in_part(cluster):
    for step in ("PATCH .*/finalizer$", "PATCH .*/(status|pair-1)/status", "POST .*/(bind|joins)/binding"):
        cluster.proxy.on(step, failure(403, "a webhook says no"), times=1000)
    names = ("finalizer", "status", "bind", "pair-0", "pair-1")
    cluster.create(device_class(), resource_slice("n1", 6), [claim(name, exactly()) for name in (*names, "shared")])
    cluster.create(user("runs", "shared"))
    eventually(cluster.bound)
    cluster.create(group("pair", 2), [user(name, name, job="pair" if "pair" in name else None) for name in names])
    cluster.create(user("joins", "shared"))

    eventually(lambda: len(cluster.refusals()) == 6)
    assert cluster.refusals()["pair-0"][0] == "another pod of its gang cannot be bound"
    for name in names:
        eventually(lambda name=name: cluster.is_untouched(name))
    eventually(lambda: consumers(cluster.claim("shared")) == ["runs"])
    assert cluster.writes("bind")[:4] == [["finalizers"], *[["allocation", "reservedFor"]] * 2, ["finalizers"]]
    assert cluster.writes("shared").count(["allocation", "reservedFor"]) == 1
    assert list(cluster.bound()) == ["runs"]
    cluster.proxy.forget_rules()
    eventually(lambda: len(cluster.bound()) == 7)


def late(held):
    """An action that gives the bridge no answer, and keeps the request for `arrive`."""
    return lambda request: (held.append(request), request.hang_up())


def arrive(request):
    answer = request.send_on()
    answer.read()
    return answer.status


def test_an_allocation_that_may_still_arrive_keeps_its_device_from_other_claims_until_it_is_fenced(cluster):
    held = []
    cluster.proxy.on("PATCH .*/first/status", late(held), times=1000)
    cluster.create(device_class(), resource_slice("n1", 1), claim("first", exactly()), claim("second", exactly()))
    cluster.create(user("first", "first"))
    eventually(lambda: held)
    fence = cluster.proxy.hold("PATCH .*/first$")
    cluster.delete("Pod", "first")
    cluster.create(user("second", "second"))

    refusal = eventually(lambda: cluster.refusals().get("second"))[0]
    assert refusal == f"stale: the device {DRIVER}/n1/gpu-0 has gone to another ResourceClaim"
    fence.release()
    eventually(cluster.bound)
    assert arrive(held[-1]) == 409
    assert cluster.is_untouched("first")


def test_a_crash_at_any_step_is_fixed_and_the_dead_bridges_last_write_comes_too_late(cluster):
    names = ("finalizer", "status", "bind", "orphan")
    steps = ("PATCH .*/finalizer$", "PATCH .*/(status|orphan)/status", "POST .*/bind/binding")
    holds = [cluster.proxy.hold(step) for step in steps]
    cluster.create(device_class(), resource_slice("n1", 4), [claim(name, exactly()) for name in names])
    cluster.create([user(name, name) for name in names])
    eventually(lambda: sum(len(hold.paths) for hold in holds) == len(names))
    held = list(holds[1].requests)
    cluster.delete("Pod", "orphan")
    cluster.crash_bridge()
    fence = cluster.proxy.hold("PATCH .*/orphan$")
    cluster.create(claim("next", exactly()), user("next", "next"))
    cluster.bridge = cluster.start_bridge(through=cluster.proxy)

    # The device that was on its way to the orphan's claim seems free, and is decided for another.
    eventually(lambda: fence.paths and any(bind.pod == f"{cluster.namespace}/next" for bind in cluster.decisions(Bind)))
    cluster.create(pod("later", requests={"cpu": "1m"}))
    eventually(lambda: "later" in cluster.bound())
    assert cluster.is_untouched("next")
    fence.release()
    eventually(lambda: len(cluster.bound()) == 5)
    assert [arrive(request) for request in held] == [409, 409]
    assert all(consumers(cluster.claim(name)) == [name] for name in (*names[:3], "next"))
    assert cluster.is_untouched("orphan")
    assert "bind" not in cluster.refusals()
    assert cluster.writes("bind")[-1] == ["annotations"]


def test_a_stranded_allocation_is_cleared_for_a_pod_of_ours_and_no_other(cluster):
    names, elsewhere = ("ours", "theirs", "mixed", "unused"), {"nodeSelector": {"rack": "b"}}
    cluster.create(device_class(), resource_slice("n1", 5), resource_slice("n2", 1))
    for number, name in enumerate((*names, "reserved")):
        cluster.create(claim(name, exactly()))
        cluster.allocate(name, result("n1", f"gpu-{number}"), on="n1")
    cluster.create(user("foreign", "theirs", "mixed", "reserved", scheduler="default-scheduler", **elsewhere))
    consumer = {"resource": "pods", "name": "foreign", "uid": cluster.get("Pod", "foreign")["metadata"]["uid"]}
    cluster.patch("ResourceClaim", "reserved", {"status": {"reservedFor": [consumer]}}, "status")
    cluster.create(user("mixed", "mixed", **elsewhere))
    eventually(lambda: cluster.scheduled("mixed").get("reason") == "Unschedulable")
    cluster.create(user("ours", "ours", **elsewhere))

    eventually(lambda: cluster.bound() == {"ours": "n2"})
    assert results(cluster.claim("ours")) == [result("n2")]
    assert [cluster.writes(name) for name in (*names[1:], "reserved")] == [[]] * 4


def test_a_numatopology_reaches_the_log(cluster):
    spec = {"policies": {"TopologyManagerPolicy": "restricted"}, "cpuDetail": {"0": {"numa": 0}}}
    cluster.create(manifest("Numatopology", "n1", spec=spec | {"numares": {"cpu": {"allocatable": "0"}}}))
    [logged] = eventually(lambda: [put.object for put in cluster.changes(Put) if put.object.kind == "Numatopology"])
    assert (logged.policy, logged.numa_nodes[0].free) == ("restricted", 1)
