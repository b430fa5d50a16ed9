"""Binds with claims, when the cluster has moved on since the decision. The claims are in a stand-in API server."""

import copy

import pytest
from msgspec.structs import replace

from tephra_daemon.kube.client.resources import DEVICE_CLASS, RESOURCE_CLAIM, RESOURCE_SLICE
from tephra_daemon.kube.reconciler import _as_reported
from tephra_daemon.kube.watch.reading import CachedObject
from tephra_daemon.service.log.lease import FencedError
from tephra_events import Bind
from tephra_events.manifests import to_object
from tephra_events.model.devices import Device, cards_among
from tephra_events.model.dra import MOST_CONSUMERS
from tephra_events.model.objects import Numatopology
from tests.kube.live.device_plugin import card_pod, vgpu, vgpu_node
from tests.kube.live.dra import DRIVER, claim, device_class, exactly, resource_slice, result, user
from tests.kube.live.manifests import group
from tests.kube.unit.test_executor import Bridge
from tests.kube.unit.test_handshake import SHARING
from tests.support import build
from tests.support.world import World, of_type


class DraBridge(Bridge):
    """It has applied the session that decides on these pods and claims."""

    def __init__(self, redis_server, *manifests):
        roomy = vgpu_node("n1")
        roomy["status"]["allocatable"]["pods"] = "300"
        manifests = roomy, device_class(), resource_slice("n1", 2), *manifests
        for one in manifests:
            one["metadata"] |= {"namespace": "ns", "uid": one["metadata"]["name"], "resourceVersion": "1"}
        self.manifests = {one["metadata"]["name"]: one | {"status": {}} for one in manifests}
        world = World(SHARING, *map(to_object, manifests))
        self.binds, self.annotations = of_type(world.schedule(), Bind), {}
        super().__init__(redis_server, world)

    def submit(self):
        self.run(lambda executor: executor.submit(self.binds))
        return [refusal.message for refusal in self.refusals]

    def change(self, kind, key, **fields):
        self.cache.objects[kind][key] = CachedObject(replace(self.cache.get(kind, key).object, **fields), "1", {})

    async def get(self, path, priority):
        return copy.deepcopy(self.manifests[path.rpartition("/")[2]])

    async def patch(self, path, priority, body, check, content_type):
        check()
        name = path.removesuffix("/status").rpartition("/")[2]
        for step in body[1:]:
            _, part, field = step["path"].split("/")
            self.manifests[name][part][field] = step["value"]
        self.requests.append((field, name))
        return self.manifests[name]

    async def post(self, path, priority, body, check, **query):
        self.annotations = body["metadata"].get("annotations", {})
        await super().post(path, priority, body, check, **query)


def pair(redis_server):
    claims = claim("a", exactly()), claim("b", exactly())
    return DraBridge(redis_server, *claims, group("pair", 2), user("p", "a", job="pair"), user("q", "b", job="pair"))


def test_the_largest_gang_that_can_share_a_claim_is_reserved_in_one_write_before_any_bind(redis_server):
    pods = (user(f"w{number}", "link", job="train") for number in range(MOST_CONSUMERS))
    bridge = DraBridge(redis_server, claim("link", exactly()), group("train", MOST_CONSUMERS), *pods)
    assert bridge.submit() == []
    assert [what for what, _ in bridge.requests] == ["finalizers", "reservedFor", *["Binding"] * MOST_CONSUMERS]
    assert len(bridge.manifests["link"]["status"]["reservedFor"]) == MOST_CONSUMERS


@pytest.mark.parametrize(
    ("kind", "key", "fields", "message"),
    [
        (RESOURCE_CLAIM, "ns/a", {"uid": "new"}, "stale: the ResourceClaim ns/a has been replaced"),
        (RESOURCE_CLAIM, "ns/a", {"spec": to_object(claim("a")).spec}, "the ResourceClaim ns/a has been replaced"),
        (RESOURCE_SLICE, "n1", {"devices": ()}, f"stale: the device {DRIVER}/n1/gpu-0 has changed or left"),
        (DEVICE_CLASS, "gpu", {"selectors": ("false",)}, "stale: the DeviceClass gpu has changed"),
    ],
)
def test_a_gang_is_given_back_unwritten_if_what_it_was_decided_from_has_changed(
    redis_server, kind, key, fields, message
):
    bridge = pair(redis_server)
    bridge.change(kind, key, **fields)
    assert message in bridge.submit()[0]
    assert (bridge.requests, len(bridge.refusals)) == ([], 2)


def test_a_device_that_another_scheduler_has_allocated_stops_the_whole_gang(redis_server):
    bridge, rival = pair(redis_server), claim("rival", exactly(), namespace="ns")
    rival["metadata"] |= {"uid": "rival", "resourceVersion": "1"}
    bridge.cache.put(
        RESOURCE_CLAIM, rival | {"status": {"allocation": {"devices": {"results": [result("n1", "gpu-1")]}}}}
    )
    assert bridge.submit()[1] == f"stale: the device {DRIVER}/n1/gpu-1 has gone to another ResourceClaim"
    assert bridge.refused() == [("Bind", "ns/p", True), ("Bind", "ns/q", False)]
    assert "Binding" not in dict(bridge.requests)


def test_a_bind_of_an_older_daemon_has_no_devices_and_is_refused(redis_server):
    bridge = DraBridge(redis_server, claim("a", exactly()), user("p", "a"))
    bridge.binds = [replace(bind, devices=()) for bind in bridge.binds]
    assert bridge.submit() == [
        "the Bind has no devices for the ResourceClaim ns/a; is the daemon older than the bridge?"
    ]
    assert bridge.requests == []


def test_nothing_is_allocated_from_a_cache_that_may_no_longer_be_watched(redis_server):
    bridge = DraBridge(redis_server, claim("a", exactly()), user("p", "a"))
    bridge.cache.watch_forbidden(RESOURCE_CLAIM)
    assert bridge.submit() == ["the bridge may not list and watch resourceclaims, so it allocates no device"]


def test_an_inherited_bind_allocates_nothing(redis_server):
    bridge = pair(redis_server)
    bridge.run()
    assert (bridge.requests, bridge.refused()) == ([], [("Bind", "ns/p", False), ("Bind", "ns/q", False)])


def test_a_bridge_that_loses_its_lease_between_two_writes_makes_no_further_one(redis_server):
    def check_lease():
        if bridge.requests:
            raise FencedError("the lease may have run out")

    bridge = DraBridge(redis_server, claim("a", exactly()), user("p", "a"))
    bridge.check_lease = check_lease
    with pytest.RaisesGroup(FencedError, flatten_subgroups=True):
        bridge.submit()
    assert bridge.requests == [("finalizers", "a")]


def test_a_pod_with_a_card_and_a_claim_tells_the_device_plugin_only_of_the_card(redis_server):
    both = card_pod("p", vgpu(200), resourceClaims=[{"name": "c", "resourceClaimName": "a"}])
    bridge = DraBridge(redis_server, claim("a", exactly()), both)
    assert bridge.submit() == []
    assert [what for what, _ in bridge.requests] == ["finalizers", "reservedFor", "Binding"]
    assert bridge.annotations["volcano.sh/vgpu-ids-new"] == "n1-card3,NVIDIA,200,0:"


def test_what_the_engine_adds_is_no_drift():
    devices = Device(device="card"), Device(kind="dra", device="d/p/n"), Device(kind="numa", device="0")
    logged = replace(build.pod("p", "", cpu=1, on="n1"), devices=devices)
    for reported in (replace(logged, devices=cards_among(devices)), replace(logged, devices=())):
        assert _as_reported(logged, CachedObject(reported, "1", {})) == reported
    assert _as_reported(Numatopology(name="n1", revision=3), None) == Numatopology(name="n1")
