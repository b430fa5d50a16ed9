"""`explain` for pods with ResourceClaims or pinned CPUs."""

import pytest
from msgspec.structs import replace

from tephra_daemon.cache.dra import allocator
from tephra_events import Taint
from tephra_replay.explain import claim_advice
from tests.replay.asking import answer, assert_fits, flat, saved, tephra
from tests.replay.claiming import NODES, numa_node, scheduled, with_made_claim
from tests.support import build, dra
from tests.support.dra import DRIVER, GPUS, device, job, option

ON_TWO_ROOTS = [build.node("n1", cpu=8), dra.pool("n1", device("a", root="1"), device("b", root="2"))]
NUMA_NODES = [numa_node("n1", 3, 2), numa_node("n2", 8, 8, policy="restricted"), build.node("n3", cpu=16)]


@pytest.fixture
def ask(tmp_path, monkeypatch):
    """Without trials, which take most of the time. Gives the JSON, and text that was checked to fit 80 columns."""
    monkeypatch.setenv("COLUMNS", "80")

    def ask(world, subject="--job ns/w"):
        words = "explain", saved(world, tmp_path), *subject.split(), *["--no-suggestions"] * ("--node" not in subject)
        assert_fits(text := tephra(*words).stdout, 80)
        return answer(*words), flat(text)

    return ask


@pytest.fixture
def remedies(tmp_path):
    return lambda world: answer("explain", saved(world, tmp_path), "--job", "ns/w")["remedies"]


def selecting(expression):
    return job("w", 1, option(selectors=(expression,)))


def test_each_request_says_which_test_failed_on_how_many_devices(ask):
    wanted = job("w", 1, option(), [option("H100"), option("A100")])
    found, text = ask(scheduled([NODES, job("a", 1, option("A100"))], wanted))
    assert {one["request"]: one["devices"] for one in found["situation"]["claims"]["requests"]} == {
        "c/r0": {"free": 3, "in use": 1},
        "c/r1/o0": {f"not selected by `{dra.is_model('H100')}`": 4},
        "c/r1/o1": {f"not selected by `{dra.is_model('A100')}`": 3, "in use": 1},
    }
    assert "on the eligible nodes: c/r1/o0 (1 gpu) 4 not selected by" in text


@pytest.mark.parametrize(
    ("cluster", "wanted", "advice"),
    [
        (NODES, job("w", 1, option("H100")), "No device passes the selectors of the request c/r0"),
        (NODES, job("w", 1, option(count=3)), "No eligible node has the 3 devices that the request c/r0 asks for"),
        (NODES, job("w", 1, option(count=2), option()), "No node's devices would meet all its requests together"),
        (ON_TWO_ROOTS, job("w", 1, option(count=2), match="root"), f"No node's devices meet matchAttribute {DRIVER}/"),
        (build.node("n1", cpu=8), job("w", 1), "No ResourceSlice lists devices for an eligible node"),
        (
            [build.node("n1", cpu=8), dra.pool("n1", "T4", driver="nic")],
            job("w", 1),
            "No device on an eligible node has",
        ),
        ([build.node("n1", cpu=8), dra.pool("n1", "T4", slice_count=2)], job("w", 1), "is in a pool that cannot be"),
        (dra.node("n1", device("a", taints=(Taint(key="k", effect="NoSchedule"),))), job("w", 1), "has a taint"),
        (dra.node("n1", device("a", unsupported="bindingConditions")), job("w", 1), "that Tephra does not support"),
        (NODES, job("w", 1, option(device_class="gone")), "Install the driver that has that DeviceClass"),
        (NODES, build.job("w", 1, **dra.naming("gone")), "Create it, or correct the name"),
        (NUMA_NODES, build.job("w", 1, **dra.pinning(4, policy="best-effort")), "manager and the policy best-effort"),
        (numa_node("n1", 8, 8), build.job("w", 1, **dra.pinning(9)), "no eligible NUMA node has more than 8"),
        (numa_node("n1", 8, 8), build.job("w", 1, **dra.pinning(5, 5, 5)), "can fit all of its containers together"),
        (
            [NODES, replace(dra.GPU_CLASS, extended_resource=build.GPU)],
            build.job("w", 1, gpu=1),
            "Only the DeviceClass gpu offers nvidia.com/gpu, and DRAExtendedResource is not supported",
        ),
    ],
)
def test_what_could_never_be_met_gets_advice(tmp_path, cluster, wanted, advice):
    log = saved(scheduled([cluster, wanted]), tmp_path)
    assert advice in answer("explain", log, "--job", "ns/w", "--no-suggestions")["verdict"][1]


def test_the_cel_librarys_words_are_shown_for_a_selector_that_does_not_compile(ask):
    found, text = ask(scheduled([NODES, selecting("device.driver == \x1b[2J")]))
    [error] = found["situation"]["claims"]["errors"]
    assert error["error"].startswith("Syntax error")
    assert "The CEL error: Syntax error" in text
    assert "\x1b" not in text


def test_a_selector_that_fails_on_a_device_names_it_and_the_advice_works(ask):
    attribute = f"device.attributes['{DRIVER}'].index"
    found, text = ask(scheduled([NODES, selecting(f"{attribute} == 0")]))
    assert f'Key not found in map : "index", on {DRIVER}/n1/g0' in text
    assert "has()" in found["verdict"][1]
    assert dra.devices_of(scheduled([NODES, selecting(f"!has({attribute}) || {attribute} == 0")]).decisions)


def test_a_quantity_that_is_compared_with_an_operator_gets_advice_that_works(ask):
    memory = f"device.capacity['{DRIVER}'].memory"
    found, _ = ask(scheduled([NODES, selecting(f"{memory} >= quantity('1Gi')")]))
    assert "a.compareTo(b) >= 0" in found["verdict"][1]
    assert dra.devices_of(scheduled([NODES, selecting(f"{memory}.compareTo(quantity('1Gi')) >= 0")]).decisions)


@pytest.mark.parametrize(
    "test", ["quantity('4GB').sign() > 0", "semver('8').major() > 0", "device.driver.matches('*')"]
)
def test_has_is_not_suggested_where_no_attribute_is_lacking(ask, test):
    assert ask(scheduled([NODES, selecting(test)]))[0]["verdict"][1].endswith("every node: fix the selector.")


def test_all_of_devices_that_overlap_names_the_shared_counter(ask):
    parts = [device(name, consumes={"card": {"m": 2, "ample": 1}}) for name in "ab"]
    cluster = [build.node("n1", cpu=8), dra.pool("n1", *parts, counter_sets={"card": {"m": 3, "ample": 2}})]
    found, _ = ask(scheduled([cluster, job("w", 1, option(count=None))]))
    assert "would exceed the shared counter card/m: set a count." in found["verdict"][1]


def test_a_search_that_may_have_run_out_is_not_taken_for_proof(ask, monkeypatch):
    assert claim_advice._SURE_STEPS <= allocator._MOST_STEPS
    monkeypatch.setattr(claim_advice, "_SURE_STEPS", 2)
    happened, advice = ask(scheduled([NODES, job("w", 1, option(count=2), option())]))[0]["verdict"]
    assert "Tephra found no way to fit it" in happened
    assert "found no devices that meet all its requests together, but its search may have run out" in advice


@pytest.mark.parametrize(("policy", "is_said"), [("single-numa-node", True), ("best-effort", False)])
def test_a_node_full_of_pinned_pods_says_that_none_is_evicted(ask, policy, is_said):
    full = [numa_node("n1", 8, 8, policy=policy), build.job("a", 2, priority=9, **dra.pinning(7))]
    found, text = ask(scheduled(full, build.job("w", 1, priority=9, **dra.pinning(7))))
    assert found["situation"]["nodes"]["rejected"] == {"Insufficient cpu": 1}
    assert ("does not evict pods to free pinned CPUs" in found["verdict"][1]) == is_said
    assert ("0: 1/8, 1: 1/8 NoNumaNodeFits" in text) == is_said


@pytest.mark.parametrize(
    ("wanted", "raised"), [([[option(), option(device_class="mig")]], 1), ([option(), option(device_class="mig")], 2)]
)
def test_only_as_many_classes_are_raised_as_it_takes(remedies, wanted, raised):
    cluster = [NODES, replace(dra.GPU_CLASS, name="mig"), build.queue("q", capability={GPUS: 0, "deviceclass/mig": 0})]
    [remedy] = remedies(scheduled([cluster, job("w", 1, *wanted, queue="q")]))[:1]
    assert remedy["text"].partition(" to ")[2].count("deviceclass/") == raised


def test_a_full_cluster_says_who_holds_the_devices(ask):
    world = scheduled([NODES, job("a", 3), dra.allocated(dra.claim("kept"), "n2", "g1")], job("w", 1))
    assert "Who uses those devices: job ns/a 3 devices on n1, n2 claim ns/kept 1 device on n2" in ask(world)[1]
    found, text = ask(world, "--node n2")
    assert found["node"]["used"][GPUS] == 2
    assert "g0 InUse gpu ns/a-w-2 g1 InUse gpu claim ns/kept" in text


def test_whoever_has_used_up_a_shared_counter_is_a_holder_too(ask):
    parts = device("whole", "A100", consumes={"card": {"m": 2}}), device("half", "MIG", consumes={"card": {"m": 1}})
    cluster = [build.node("n1", cpu=8), dra.pool("n1", *parts, counter_sets={"card": {"m": 2}})]
    world = scheduled([cluster, job("a", 1, option("MIG"))], job("w", 1, option("A100")))
    assert [one["name"] for one in ask(world)[0]["situation"]["claims"]["holders"]] == ["ns/a"]
    assert [one["state"] for one in ask(world, "--node n1")[0]["node"]["devices"]] == ["Blocked", "InUse"]


def test_a_shared_claim_says_where_it_is_pinned_and_no_new_node_is_offered(ask, remedies):
    first, second = (build.job(name, 1, cpu=10, **dra.naming("s")) for name in "aw")
    world = scheduled([NODES, dra.claim("s"), first], second)
    found, text = ask(world)
    assert found["verdict"][1].startswith("Its claim ns/s ties it to n1")
    assert "ns/s is pinned to n1, with g0, for ns/a-w-0" in text
    assert remedies(world) == []


def test_a_preemptor_whose_victim_has_gone_names_the_claim_that_is_not_cleared(ask):
    world = scheduled([dra.node("n1", "T4"), with_made_claim("a")], job("w", 1, priority=9))
    assert ask(world)[0]["situation"]["releasing_claims"] == []
    world.end_victims(come_back=False)
    world.schedule()
    found, text = ask(world)
    assert found["verdict"][1].endswith("once Kubernetes has deallocated ns/a-c.")
    assert "The pod was given g0 (c/r0)" in text
    assert "That freed g0 (c/r0)" in ask(world, "--pod ns/a-w-0")[1]


def test_an_eviction_frees_neither_pinned_cpus_nor_a_claim_that_another_pod_keeps(ask):
    cluster = [dra.node("n1", "T4", cpu=8), dra.numatopology("n1", 8, 8), dra.claim("s")]
    sharers = [build.job("a", 1, **dra.pinning(6), **dra.naming("s")), build.job("b", 1, priority=9, **dra.naming("s"))]
    found, _ = ask(scheduled([cluster, sharers], build.job("w", 1, cpu=4, priority=9)), "--pod ns/a-w-0")
    assert [one["kind"] for one in found["pod"]["devices"]] == ["dra", "numa"]
    assert found["eviction"]["freed_devices"] == []


def test_numa_shows_each_near_nodes_policy_and_free_cpus(ask):
    _, text = ask(scheduled([NUMA_NODES, build.job("w", 1, **dra.pinning(4, policy="single-numa-node"))]))
    assert "n1 single-numa-node 0: 3/8, 1: 2/8 NoNumaNodeFits n2 restricted 0: 8/8, 1: 8/8 NumaPolicy" in text
    assert "n3 no Numatopology" in text


def test_a_suggested_node_is_like_one_with_the_right_devices_and_comes_with_its_slice(remedies):
    cluster = [dra.node("n1", "T4", "T4"), dra.node("n2", "T4", "A100")]
    node, looser = remedies(scheduled([cluster, job("a", 1, option("A100"))], job("w", 1, option("A100"))))
    assert node["text"] == f"add 1 node like n2 (cpu 16, {GPUS} 2)"
    assert [one["kind"] for one in node["manifests"]] == ["Node", "ResourceSlice"]
    assert looser["text"] == f"drop the selector `{dra.is_model('A100')}`"


def test_no_new_node_has_the_device_whose_uuid_is_asked_for(remedies):
    by_uuid = option(selectors=(f"device.attributes['{DRIVER}'].uuid == 'g0'",))
    [only] = remedies(scheduled([dra.node("n1", "T4"), job("a", 1)], job("w", 1, by_uuid)))
    assert only["kinds"] == ["nodes", "constraint"]


def test_a_suggested_node_keeps_its_models_topology_policy(remedies):
    [remedy] = remedies(scheduled([numa_node("n1", 8, 8), build.job("w", 3, **dra.pinning(5))]))[:1]
    assert [one["kind"] for one in remedy["manifests"]] == ["Node", "Numatopology"]


def test_the_capability_that_a_request_for_all_devices_needs_is_suggested(remedies):
    queue = build.queue("q", capability={GPUS: 1})
    world = scheduled([dra.node("n1", *["T4"] * 8), queue, job("w", 1, option(count=None), queue="q")])
    assert remedies(world)[0]["text"] == f"raise spec.capability of queue q from {GPUS} 1 to {GPUS} 8"


def test_a_forecast_and_a_drain_clear_claims_as_kubernetes_would(tmp_path, ask):
    world = scheduled([dra.node("n1", "T4"), with_made_claim("a")], job("w", 1))
    assert answer("explain", saved(world, tmp_path), "--job", "ns/w")["outlook"]["basis"] == "pod-ages"
    world = scheduled([dra.node("n1", "T4"), with_made_claim("a")], dra.node("n2", "T4"))
    [drained] = ask(world, "--node n1 --drain")[0]["drain"]["jobs"]
    assert (drained["outcome"], drained["nodes"]) == ("moves", ["n2"])
