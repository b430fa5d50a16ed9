"""Whom a device plugin would take, what is written for it, and orders of events in a node's line."""

import asyncio

import pytest
import yaml
from msgspec.structs import replace

from tephra_daemon.kube.act.handshake import annotations
from tephra_daemon.kube.client.api import ApiError
from tephra_daemon.kube.client.resources import CONFIG_MAP, POD
from tephra_daemon.kube.watch.candidates import LAST_TIME, Candidate, to_candidate
from tephra_daemon.kube.watch.reading import CachedObject
from tephra_events import Bind
from tephra_events.manifests import to_object
from tephra_events.model.devices import VGPU_MEMORY, VGPU_NUMBER
from tephra_events.model.objects import ConfigMap, PriorityClass
from tests.kube.live.device_plugin import card_gang, card_pod, device_config, vgpu, vgpu_node
from tests.kube.unit.test_executor import Bridge
from tests.support.world import World, of_type

SHARING = yaml.safe_load("""
actions: "enqueue, allocate, preempt"
tiers:
  - plugins: [{name: priority}]
  - plugins: [{name: gang}, {name: predicates}, {name: deviceshare, arguments: {deviceshare.VGPUEnable: true}}]
""")
ALLOCATING = {"vgpu-node": "n1", "bind-phase": "allocating", "vgpu-time": "7"}
UNASSIGNED = {"gpu-index": "0", "predicate-time": "7"}
EXPECTED, LEFT_OVER = Candidate("vgpu", "n1", 7, True), Candidate("vgpu", "n1", 7, False)


@pytest.mark.parametrize(
    ("noted", "node", "more", "candidate"),
    [
        (ALLOCATING, "n1", {}, EXPECTED),
        (ALLOCATING, "", {}, LEFT_OVER),
        (ALLOCATING, "n2", {}, LEFT_OVER),
        (ALLOCATING, "n1", {"phase": "Running"}, LEFT_OVER),
        (ALLOCATING, "n1", {"phase": "Failed"}, LEFT_OVER),
        (ALLOCATING, "n1", {"startTime": "2026-01-01T00:00:00Z"}, LEFT_OVER),
        (ALLOCATING, "n1", {"deletionTimestamp": "2026-01-01T00:00:00Z"}, LEFT_OVER),
        (ALLOCATING | {"bind-phase": "failed"}, "n1", {}, LEFT_OVER),
        (ALLOCATING | {"vgpu-time": str(LAST_TIME)}, "n1", {}, None),
        (ALLOCATING | {"vgpu-time": "soon"}, "n1", {}, None),
        (UNASSIGNED, "n1", {}, Candidate("gpushare", "n1", 7, True)),
        (UNASSIGNED | {"gpu-assigned": "true"}, "n1", {}, None),
        (UNASSIGNED, "", {}, None),
    ],
)
def test_only_a_pod_that_its_kubelet_has_yet_to_admit_holds_a_node(noted, node, more, candidate):
    metadata = {"annotations": {f"volcano.sh/{key}": value for key, value in noted.items()}} | more
    assert to_candidate({"metadata": metadata, "spec": {"nodeName": node}, "status": more}) == candidate


def decided(*manifests):
    for one in manifests:
        one["metadata"]["namespace"] = "ns"
    world = World(SHARING, to_object(vgpu_node("n1")), *map(to_object, manifests))
    world.schedule()
    return world


def test_a_container_that_names_only_memory_has_cards_that_the_plugin_is_not_to_serve():
    manifest = card_pod("p", {VGPU_MEMORY: 100}, vgpu(200))
    [bind] = of_type(decided(manifest).decisions, Bind)
    asked = annotations.to_allocate(bind.devices, to_object(manifest), VGPU_NUMBER)
    assert annotations.for_binding(bind, asked, 9 * 10**9) == {
        "volcano.sh/vgpu-node": "n1",
        "volcano.sh/bind-phase": "allocating",
        "volcano.sh/vgpu-time": "9",
        "volcano.sh/bind-time": "9",
        "volcano.sh/vgpu-ids-new": "n1-card3,NVIDIA,100,0:;n1-card3,NVIDIA,200,0:",
        "volcano.sh/devices-to-allocate": ";n1-card3,NVIDIA,200,0:",
    }


def test_a_gang_that_was_decided_without_the_config_map_is_given_back(redis_server):
    bridge = Bridge(redis_server, decided(*card_gang("pair", 2, vgpu())))
    config = ConfigMap(name="volcano-vgpu-device-config", namespace="kube-system")
    bridge.cache.objects[CONFIG_MAP][config.key] = CachedObject(config, "1", {})
    bridge.run()
    assert bridge.requests == []
    assert [refusal.message for refusal in bridge.refusals] == ["stale: the device ConfigMap has changed"] * 2


@pytest.mark.parametrize("card", ["as decided", "another"])
def test_an_inherited_bind_is_given_back_if_a_pod_on_its_node_has_other_cards(redis_server, card):
    world = decided(*card_gang("pair", 2, vgpu()))
    bridge, (first, second) = Bridge(redis_server, world), of_type(world.decisions, Bind)
    bridge.show(first.pod, node="n1", devices=(first if card == "as decided" else second).devices)
    bridge.run()
    assert bridge.refused() == ([] if card == "as decided" else [("Bind", second.pod, False)])


def test_no_time_comes_before_a_leftover_of_zero(redis_server):
    world = decided(card_pod("p", vgpu()))
    bridge = Bridge(redis_server, world)
    other = replace(bridge.cache.pod("ns/p", ""), name="other")
    bridge.cache.objects[POD][other.key] = CachedObject(other, "1", {}, candidate=LEFT_OVER._replace(time=0))
    bridge.run()
    assert (bridge.requests, bridge.refused()) == ([], [("Bind", "ns/p", False)])


def test_the_next_bind_waits_until_the_watch_shows_the_last_and_is_neither_undone_nor_a_backlog(redis_server):
    bridge = Bridge(redis_server, decided(*card_gang("pair", 2, vgpu())))
    show, unseen, found = bridge.show, [], []

    def lag(key, **fields):
        unseen.append(key)

    async def look(executor):
        try:
            for _ in range(200):
                await asyncio.sleep(0)
            found.append(
                (
                    len(bridge.requests),
                    [d.pod for d in executor.left_undone() if d.pod not in unseen],
                    len(executor.in_flight),
                    executor.backlog,
                )
            )
        finally:
            bridge.show = show
            show(unseen[0], node="n1")

    def act(executor):
        executor.resume()
        bridge.looking = asyncio.ensure_future(look(executor))

    bridge.show = lag
    bridge.run(act)
    assert (found, len(bridge.requests)) == ([(1, [], 1, 0)], 2)


def test_an_eviction_behind_a_silent_plugin_ends_with_its_bind_even_if_pods_may_not_be_patched(redis_server):
    async def forbid(*_):
        raise ApiError("no", 403)

    world = decided(card_pod("low", vgpu(16000) | {VGPU_NUMBER: 4}, priority=1, priorityClassName="low"))
    high = card_pod("high", vgpu(), namespace="ns", priority=9, priorityClassName="high")
    classes = (PriorityClass(name=name, value=value) for name, value in (("low", 1), ("high", 9)))
    world.put(*classes, to_object(high))
    world.schedule()
    bridge = Bridge(redis_server, world)
    stuck = replace(bridge.cache.pod("ns/high", ""), name="stuck")
    bridge.cache.objects[POD][stuck.key] = CachedObject(stuck, "1", {}, candidate=EXPECTED)
    bridge.patch = forbid
    bridge.run()
    assert (bridge.requests, bridge.refused()) == ([], [("Bind", "ns/low", False), ("Evict", "ns/low", True)])


def test_a_config_map_that_loses_the_plugins_key_is_deleted_from_the_log(cache, sent):
    manifest = device_config("devices", "ns")
    manifest["metadata"] |= {"uid": "1", "resourceVersion": "1"}
    cache.put(CONFIG_MAP, manifest)
    cache.put(CONFIG_MAP, {"metadata": manifest["metadata"] | {"resourceVersion": "2"}, "data": {}})
    assert [type(change).__name__ for change in sent] == ["Put", "Delete"]
