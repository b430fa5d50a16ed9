"""The handshake with the device plugins, and the device ConfigMap, under the shipped RBAC."""

import time

import pytest

from tephra_events import Bind
from tephra_events.model.changes import Delete, Put, Refused
from tephra_events.model.devices import GPU_MEMORY, VGPU_MEMORY
from tephra_events.model.times import SECOND_US, format_time
from tests.kube.live.device_plugin import (
    LAST,
    GpushareKubelet,
    Kubelet,
    card_gang,
    card_pod,
    device_config,
    gpushare_node,
    noted,
    vgpu,
    vgpu_node,
)
from tests.kube.live.plane import MANIFESTS
from tests.support.command import eventually, free_port, metrics

DEVICE_CONFIG = "kube-system/volcano-vgpu-device-config"
HALVES = {"group": "halves", "geometries": [{"name": "2g", "memory": 8000, "count": 2}]}


def configure(cluster, **arguments):
    plugins = [{"name": name} for name in ("gang", "predicates", "proportion")]
    plugins.append({"name": "deviceshare", "arguments": {f"deviceshare.{k}": v for k, v in arguments.items()}})
    return cluster.config({"actions": "enqueue, allocate", "tiers": [{"plugins": plugins}]})


def start(cluster, *words, through=None, **arguments):
    cluster.start_daemon(configure(cluster, **(arguments or {"VGPUEnable": True})))
    return cluster.start_bridge(*words, through=through).wait_to_say("acting")


@pytest.fixture
def grant(plane):
    granted = []

    def apply(name):
        granted.append(MANIFESTS / "gpu-sharing" / name)
        plane.kubectl("apply", "-f", granted[-1])

    yield apply
    for path in granted:
        plane.kubectl("delete", "-f", path)


def decided(cluster):
    """What the last Bind of each pod gives its containers, as the stand-in records it."""
    return {
        (bind.pod.partition("/")[2], one.container): (one.position, f"{one.device},NVIDIA,{one.memory},{one.cores}:")
        for bind in cluster.decisions(Bind)
        for one in bind.devices
    }


def let_a_later_bind_pass(cluster, name, to):
    """Whatever the bridge was free to bind before it is bound by then."""
    cluster.create(card_pod(name, {}, to=to))
    eventually(lambda: name in cluster.bound())
    Kubelet(cluster, to).admit(name)


def logged_config_maps(cluster):
    return [put.object.key for put in cluster.changes(Put) if put.object.kind == "ConfigMap"]


def test_each_pod_of_a_gang_on_one_node_gets_its_own_cards_across_a_restart(cluster, proxy):
    cluster.create(vgpu_node("n1"), card_gang("train", 4, vgpu()))
    bridge, kubelet = start(cluster, through=proxy), Kubelet(cluster, "n1")
    eventually(kubelet.arrived)
    let_a_later_bind_pass(cluster, "before", "n1")
    bridge.kill()
    cluster.log.connection.call("DEL", cluster.log.key("bridge"))  # rather than wait for the lease to run out
    cluster.start_bridge(through=proxy).wait_to_say("acting")
    let_a_later_bind_pass(cluster, "after", "n1")

    kubelet.admit_next(4)
    assert kubelet.given == decided(cluster)
    assert (len(set(kubelet.given.values())), kubelet.most_at_once) == (4, 1)
    assert cluster.changes(Refused) == []
    assert proxy.seen("PATCH .*/(pods|nodes)/[^/]*$") == []
    bridge.wait_to_say("carrying on without the device ConfigMap")


def test_gaps_leftovers_failures_and_a_bad_inventory_cost_no_other_pod_its_cards(cluster):
    left = {"vgpu-node": "n1", "bind-phase": "allocating", "vgpu-time": "1700000000"}
    left |= dict.fromkeys(("vgpu-ids-new", "devices-to-allocate"), "n1-card0,NVIDIA,1,0:")
    waits, moves = card_pod("waits", vgpu(), to="broken"), card_pod("moves", vgpu(2000), to="n1")
    for one in (waits, moves):
        one["metadata"]["annotations"] = {f"volcano.sh/{key}": value for key, value in left.items()}
    cluster.create(
        vgpu_node("n1"), vgpu_node("broken", register="nonsense:"), waits, card_pod("fails", vgpu(), to="n1")
    )
    bridge, kubelet = start(cluster), Kubelet(cluster, "n1")
    eventually(kubelet.arrived)
    cluster.create(card_pod("gap", vgpu(1000), {}, vgpu(3000)), moves, card_pod("memory", {VGPU_MEMORY: 500}))
    eventually(lambda: "memory" in cluster.bound())
    kubelet.admit("memory")
    cluster.patch("Node", "broken", {"metadata": {"labels": {"changed": "again"}}})

    kubelet.reject("fails")
    kubelet.admit_next(2)
    assert kubelet.given == {key: decided(cluster)[key] for key in (("gap", "c0"), ("gap", "c2"), ("moves", "c0"))}
    assert noted(cluster.get("Pod", "memory"), "vgpu-ids-new") == decided(cluster)["memory", "c0"][1]
    assert cluster.get("Pod", "waits")["metadata"]["annotations"] == waits["metadata"]["annotations"]
    let_a_later_bind_pass(cluster, "plain", "broken")
    assert bridge.said.count("shared GPUs cannot be read") == 1


def test_a_silent_plugin_holds_up_only_its_node_and_only_until_the_timeout(cluster):
    port = free_port()
    cluster.create(
        vgpu_node("n1"), vgpu_node("n2"), card_gang("slow", 2, vgpu(), "n1"), card_gang("ok", 2, vgpu(), "n2")
    )
    start(cluster, "--handshake-timeout", "3s", "--reconcile-every", "1s", "--listen", f"127.0.0.1:{port}")
    silent, healthy = Kubelet(cluster, "n1"), Kubelet(cluster, "n2")
    healthy.admit_next(2)
    [stuck] = eventually(silent.arrived)

    [refused] = eventually(lambda: cluster.changes(Refused))
    assert refused.message == "the device plugin of n1 has not served an earlier pod within 3s"
    assert [noted(cluster.get("Pod", stuck), name) for name in ("bind-phase", "vgpu-time")] == ["failed", LAST]
    [later] = eventually(lambda: set(silent.arrived()) - {stuck})
    silent.admit(later)
    silent.admit(stuck)
    assert silent.given | healthy.given == decided(cluster)
    counts = metrics(port)
    assert (counts["tephra_bridge_handshake_timeouts_total"], counts["tephra_bridge_handshakes_waiting"]) == (1, 0)


def test_only_the_named_config_map_is_read_and_gives_mig_instances(cluster, grant, proxy):
    grant("device-config.yaml")
    known = [{"models": ["A30"], "allowedGeometries": [HALVES]}]
    cluster.create(device_config("volcano-vgpu-device-config", "kube-system", knownMigGeometries=known))
    cluster.create(device_config("other", "kube-system"), vgpu_node("n1", 1, "mig"))
    try:
        cluster.create([card_pod(name, vgpu(5000)) for name in ("a", "b")])
        bridge = cluster.start_bridge(through=proxy).wait_to_say("acting")
        assert proxy.seen("configmaps") == []

        # The daemon's first session has no geometries yet. What it decides must not be carried out.
        cluster.start_daemon(configure(cluster, VGPUEnable=True))
        kubelet = Kubelet(cluster, "n1")
        kubelet.admit_next(2)
        assert sorted(kubelet.given.values()) == [(0, f"n1-card0[halves-{i}],NVIDIA,5000,0:") for i in range(2)]

        configure(cluster, VGPUEnable=True, KnownGeometriesCMName="other")  # which the shipped Role does not grant
        bridge.wait_to_say("carrying on without the device ConfigMap")
        eventually(lambda: [delete for delete in cluster.changes(Delete) if delete.key == DEVICE_CONFIG])
        let_a_later_bind_pass(cluster, "plain", "n1")
        assert set(logged_config_maps(cluster)) == {DEVICE_CONFIG}
        assert proxy.seen("configmaps") == proxy.seen("/kube-system/configmaps.*fieldSelector=metadata.name")
    finally:
        for key in (DEVICE_CONFIG, "kube-system/other"):
            cluster.delete("ConfigMap", key)


def test_a_trial_reads_the_config_map_and_the_other_schedulers_cards(cluster, grant, proxy):
    grant("device-config.yaml")
    running = card_pod("running", vgpu(), on="n1")
    running["metadata"]["annotations"] = {"volcano.sh/vgpu-ids-new": "n1-card1,NVIDIA,10000,0:"}
    cluster.create(device_config("volcano-vgpu-device-config", "kube-system"), vgpu_node("n1", 2), running)
    cluster.create(card_pod("new", vgpu()))
    try:
        cluster.start_daemon(configure(cluster, VGPUEnable=True, NodeLockEnable=True))
        cluster.start_bridge(act=False, through=proxy)
        eventually(lambda: logged_config_maps(cluster) and decided(cluster))
        assert decided(cluster) == {("new", "c0"): (0, "n1-card0,NVIDIA,10000,0:")}
        assert {request.method for request in proxy.answered} == {"GET"}
    finally:
        cluster.delete("ConfigMap", DEVICE_CONFIG)


def test_gpushare_pods_take_turns_also_without_the_right_to_lock(cluster, proxy):
    cluster.create(gpushare_node("n1"), card_gang("train", 3, {GPU_MEMORY: 10000}))
    bridge = start(cluster, through=proxy, GPUSharingEnable=True, NodeLockEnable=True)
    kubelet = GpushareKubelet(cluster, "n1")
    eventually(kubelet.arrived)
    let_a_later_bind_pass(cluster, "plain", "n1")
    kubelet.admit_next(3)
    cards = {(b.pod.partition("/")[2], "c0"): b.devices[0].device for b in cluster.decisions(Bind) if b.devices}
    assert (kubelet.given, len(set(cards.values())), kubelet.most_at_once) == (cards, 3, 1)
    assert proxy.seen("configmaps") == []
    bridge.wait_to_say("binding without the node lock")


def test_the_lock_is_set_for_each_pod_and_only_another_schedulers_is_waited_for(cluster, grant):
    def lock():
        return cluster.get("Node", "n1")["metadata"]["annotations"].get("hamivgpu")

    def lock_as_another(age_s):
        since = format_time(int(time.time() - age_s) * SECOND_US)
        cluster.patch("Node", "n1", {"metadata": {"annotations": {"hamivgpu": since}}})
        return since

    grant("node-lock.yaml")
    cluster.create(vgpu_node("n1"), card_pod("first", vgpu()))
    lock_as_another(60)
    start(cluster, VGPUEnable=True, NodeLockEnable=True)
    assert "another scheduler has held the lock hamivgpu" in eventually(lambda: cluster.changes(Refused))[0].message

    expired, kubelet = lock_as_another(301), Kubelet(cluster, "n1")
    eventually(kubelet.arrived)
    assert lock() > expired
    cluster.create(card_gang("train", 2, vgpu()))
    cluster.delete("Pod", "first")  # so the plugin never removes its lock
    for _ in range(2):
        [name] = eventually(kubelet.arrived)
        assert lock()
        kubelet.admit(name)
    assert kubelet.given.items() < decided(cluster).items()
    assert lock() is None
