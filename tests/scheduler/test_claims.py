"""Dynamic resource allocation: which devices a pod gets, what they charge, and who is evicted for them."""

import pytest
from msgspec.structs import replace

from tephra_events import Bind, DeviceConstraint, NodeAccess, PodClaim, Reserve, Taint, Toleration
from tests.support import build, dra
from tests.support.dra import GPU_CLASS, GPUS, ClaimWorld, devices_of, option
from tests.support.world import binds, evicted, of_type

EVICTING = "enqueue, allocate, backfill, preempt, reclaim"
PRIORITIES = [build.priority_class(1), build.priority_class(9)]
LARGE_CLASS = replace(GPU_CLASS, name="large", selectors=(dra.is_model("H100"),))


def cluster(*objects, config=None):
    return ClaimWorld(config or build.helm(), GPU_CLASS, LARGE_CLASS, *PRIORITIES, *objects)


def running(world):
    world.schedule()
    world.start_bound_pods()
    return world


def status(world, job):
    found = world.model.statuses[f"ns/{job}"]
    return found.reason, found.message


def test_only_a_whole_pool_of_the_highest_generation_is_used():
    old, half = dra.pool("n", "T4"), replace(dra.pool("n", dra.device("new")), name="half", generation=1, slice_count=2)
    world = cluster(build.node("n", cpu=4), old, half, dra.job("j", 1))
    assert not binds(world.schedule())
    assert "1 in a pool whose slices are not all there" in status(world, "j")[1]
    world.put(replace(half, name="other half", devices=()))
    assert devices_of(world.schedule()) == {"j-w-0": ["n/new"]}


def test_a_pool_that_repeats_a_name_is_not_used():
    world = cluster(dra.node("n", dra.device("g"), dra.device("g")), dra.job("j", 1))
    assert not binds(world.schedule())


def test_a_device_stays_in_use_while_any_claim_lists_it():
    stranded = dra.allocated(dra.claim("stranded"), "n", "g0")
    world = cluster(dra.node("n", "T4"), stranded, dra.job("j", 1))
    assert not of_type(world.schedule(), Bind | Reserve)
    world.delete("ResourceClaim", stranded.key)
    assert binds(world.schedule()) == {"j-w-0": "n"}


def test_a_bound_pod_keeps_its_devices_until_its_claim_is_seen_allocated():
    world = cluster(dra.node("n", "T4"), dra.claim("a"), build.job("a", 1, **dra.naming("a")))
    world.schedule()
    world.put(replace(world.model.pods["ns/a-w-0"], node="n", phase="Running"), dra.job("b", 1))
    assert not binds(world.schedule())


def test_an_allocated_claim_decides_the_node_and_the_devices():
    claim = dra.allocated(dra.claim("c"), "n2", "g1")
    world = cluster(dra.node("n1", "T4"), dra.node("n2", "T4", "T4"), claim, build.job("j", 1, **dra.naming("c")))
    assert devices_of(world.schedule()) == {"j-w-0": ["n2/g1"]}


def test_all_takes_every_selected_device_or_waits():
    world = cluster(
        dra.node("n", "T4", "H100", "T4"), dra.job("a", 1, option("T4")), dra.job("b", 1, option("T4", None))
    )
    assert list(binds(world.schedule())) == ["a-w-0"]
    world.finish("ns/a")
    assert devices_of(world.schedule()) == {"b-w-0": ["n/g0", "n/g2"]}


def test_first_available_prefers_the_node_where_an_earlier_option_wins():
    either = [option("H100"), option("T4", 2)]
    world = cluster(dra.node("n1", "T4", "T4", cpu=64), dra.node("n2", "H100", cpu=2), dra.job("j", 2, either))
    decisions = world.schedule()
    assert devices_of(decisions) == {"j-w-0": ["n2/g0"], "j-w-1": ["n1/g0", "n1/g1"]}
    assert [bind.devices[0].request for bind in of_type(decisions, Bind)] == ["r0/o0", "r0/o1"]


def test_an_earlier_request_yields_its_device_to_a_later_one():
    world = cluster(dra.node("n", "H100", "T4"), dra.job("j", 1, option(), option("H100")))
    assert devices_of(world.schedule()) == {"j-w-0": ["n/g1", "n/g0"]}


def test_admin_access_ignores_use_and_causes_none():
    monitor = dra.job("a-monitor", 1, option(count=None, admin_access=True))
    world = cluster(dra.node("n", "T4", "T4"), monitor, dra.job("b", 2), dra.job("c", 1, option(admin_access=True)))
    assert len(binds(world.schedule())) == 4
    assert world.engine.cluster.queues["default"].allocated[GPUS] == 2


@pytest.mark.parametrize(("distinct", "expected"), [(False, ["n/g1", "n/g2"]), (True, ["n/g0", "n/g1"])])
def test_a_constraint_chooses_among_the_devices(distinct, expected):
    devices = [dra.device(f"g{i}", root=root) for i, root in enumerate([0, 1, 1])]
    constraint = DeviceConstraint(attribute=f"{dra.DRIVER}/root", distinct=distinct)
    template = dra.template("t", option(count=2), constraints=(constraint,))
    world = cluster(dra.node("n", *devices), template, build.job("j", 1, **dra.from_template("t")))
    assert devices_of(world.schedule()) == {"j-w-0": expected}


def mig_card():
    parts = {"whole": 2, "half-a": 1, "half-b": 1}
    devices = [dra.device(name, name.partition("-")[0], consumes={"gpu": {"m": n}}) for name, n in parts.items()]
    counters = dra.pool("n", slice_count=2, counter_sets={"gpu": {"m": 2}})
    return [build.node("n", cpu=16), dra.pool("n", *devices, slice_count=2), replace(counters, name="counters")]


def test_counters_keep_a_card_from_being_given_whole_and_in_parts():
    world = running(cluster(mig_card(), dra.job("small", 1, option("half"), priority=1), config=build.helm(EVICTING)))
    world.put(dra.job("peer", 1, option("whole"), priority=1))
    assert not binds(world.schedule())
    assert "1 short of a shared counter" in status(world, "peer")[1]
    world.put(dra.job("urgent", 1, option("whole"), priority=9))
    assert evicted(world.schedule()) == ["small-w-0"]
    assert devices_of(world.next_round()) == {"urgent-w-0": ["n/whole"]}


def a100s(count):
    """Each placement of a MIG profile is a device, which draws on the card's memory slices."""
    profiles = {"1g": (1, range(7)), "3g": (4, (0, 4)), "4g": (4, (0,))}
    devices = [
        dra.device(f"{card}-{name}-{at}", name, consumes={str(card): {str(i): 1 for i in range(at, at + size)}})
        for card in range(count)
        for name, (size, starts) in profiles.items()
        for at in starts
    ]
    slices = {str(card): dict.fromkeys("01234567", 1) for card in range(count)}
    return [build.node("n", cpu=64), dra.pool("n", *devices, counter_sets=slices)]


def test_small_mig_devices_are_placed_so_that_a_later_request_has_its_large_ones():
    world = cluster(a100s(8), dra.job("j", 1, option("1g", 12), option("4g", 8)))
    assert len(devices_of(world.schedule())["j-w-0"]) == 20


def test_a_gang_of_mixed_mig_devices_fills_its_cards():
    sizes = ["1g"] * 32 + ["3g"] * 8
    pods = [build.pod(f"j-w-{i}", "j", **dra.from_template(size)) for i, size in enumerate(sizes)]
    world = cluster(a100s(8), [dra.template(size, option(size)) for size in ("1g", "3g")], build.group("j", 40), pods)
    assert len(binds(world.schedule())) == 40


def test_queues_share_the_mig_devices_that_can_exist_together():
    old, new = ([dra.job(f"{name}{i}", 1, option("1g"), queue=name) for i in range(14)] for name in "ab")
    world = running(cluster(a100s(2), *map(build.queue, "ab"), old, config=build.helm(EVICTING)))
    world.put(new)
    assert len(evicted(world.schedule())) == 7
    assert len(binds(world.next_round())) == 7


def test_a_tainted_device_needs_a_toleration():
    tainted, tolerant = dra.device("g", taints=(Taint(key="hot"),)), option(tolerations=(Toleration(key="hot"),))
    world = cluster(dra.node("n", tainted), dra.job("a", 1), dra.job("b", 1, tolerant))
    assert list(binds(world.schedule())) == ["b-w-0"]


def test_a_network_device_goes_to_one_claim_among_all_its_nodes():
    nodes = [build.node(name, cpu=1, zone=zone) for name, zone in (("a1", "a"), ("a2", "a"), ("b1", "b"))]
    world = cluster(nodes, dra.pool("rack", "T4", access=dra.in_zone("a")), dra.job("j", 3, minimum=1))
    assert binds(world.schedule()) == {"j-w-0": "a1"}


def test_a_gang_that_shares_a_network_device_spans_its_nodes():
    nodes = [build.node(name, cpu=1, zone=name[0]) for name in ("a1", "b1", "b2")]
    pools = [dra.pool(f"rack-{zone}", "T4", access=dra.in_zone(zone)) for zone in "ab"]
    world = cluster(nodes, pools, dra.claim("c"), build.job("j", 2, cpu=1, **dra.naming("c")))
    assert devices_of(world.schedule()) == {"j-w-0": ["rack-b/g0"], "j-w-1": ["rack-b/g0"]}


def test_at_most_256_pods_share_a_claim():
    gang = build.job("j", 260, minimum=1, **dra.naming("c"))
    assert len(binds(cluster(dra.node("n", "T4", pods=300), dra.claim("c"), gang).schedule())) == 256


def test_a_gang_that_fails_leaves_its_claim_and_devices_to_others():
    too_large = build.job("a", 3, cpu=1, **dra.naming("c"))
    world = cluster(dra.node("n", "T4", cpu=3), build.job("busy", 1, cpu=1, on="n"), dra.claim("c"), too_large)
    world.schedule()
    assert world.engine.cluster.claims.use.holders == {}
    world.put(dra.job("b", 1))
    assert devices_of(world.schedule()) == {"b-w-0": ["n/g0"]}


@pytest.mark.parametrize(
    ("objects", "entry", "reason", "words"),
    [
        ([], {"claim": "c"}, "ResourceClaimUnready", "the ResourceClaim ns/c does not exist"),
        ([], {"template": "t", "implied": True}, "ResourceClaimUnready", "Template ns/t does not exist"),
        ([dra.template("t")], {"template": "t"}, "ResourceClaimUnready", "no claim has been made yet"),
        ([dra.claim("c")], {"template": "t", "claim": "c"}, "ResourceClaimUnready", "does not own it"),
        ([replace(dra.claim("c"), terminating=True)], {"claim": "c"}, "ResourceClaimUnready", "is being deleted"),
        ([dra.claim("c", option(device_class="x"))], {"claim": "c"}, "ResourceClaimUnready", "the DeviceClass x"),
        ([dra.claim("c", option(selectors=("1 +",)))], {"claim": "c"}, "ResourceClaimUnready", "`1 +`, which does not"),
        ([dra.claim("c", option(count=33))], {"claim": "c"}, "ResourceClaimUnready", "more than the 32 devices"),
        ([dra.claim("c", unsupported="capacity.requests")], {"claim": "c"}, "Unsupported", "capacity.requests"),
        ([dra.claim("c", option("V100"))], {"claim": "c"}, "NeverFits", "2 not selected by `device.attributes"),
        ([dra.claim("c", option(count=2), match="uuid")], {"claim": "c"}, "NeverFits", "2 ruled out by matchAttribute"),
    ],
)
def test_a_claim_that_cannot_be_met_stops_only_its_own_pod_and_says_why(objects, entry, reason, words):
    bad = build.job("bad", 1, resource_claims=(PodClaim(name="gpu", **entry),))
    world = cluster(dra.node("n", "T4", "T4"), objects, bad, dra.job("good", 1))
    assert list(binds(world.schedule())) == ["good-w-0"]
    assert status(world, "bad")[0] == reason
    assert words in status(world, "bad")[1]


def test_a_selector_error_on_a_node_open_to_the_pod_stops_it_and_one_elsewhere_does_not():
    reads_root = option(selectors=(f"device.attributes['{dra.DRIVER}'].root == 0",))
    nodes = dra.node("n1", dra.device("g", root=0), zone="a"), dra.node("n2", "T4", zone="b")
    in_a = build.Constraints(node_selector=build.selector(**{build.ZONE: "a"}))
    world = cluster(*nodes, dra.job("anywhere", 1, reads_root), dra.job("zoned", 1, reads_root, constraints=in_a))
    assert binds(world.schedule()) == {"zoned-w-0": "n1"}
    assert "(the device has no root)" in status(world, "anywhere")[1]


def test_a_device_with_an_unsupported_field_is_skipped_by_name_and_fails_all():
    shared = dra.device("g0", unsupported="allowMultipleAllocations")
    world = cluster(dra.node("n", shared, "T4"), dra.job("all", 1, option(count=None)), dra.job("one", 1))
    assert devices_of(world.schedule()) == {"one-w-0": ["n/g1"]}
    assert "1 skipped for allowMultipleAllocations" in status(world, "all")[1]


def test_a_withdrawn_device_that_a_pod_still_has_costs_the_node_nothing_more():
    world = running(cluster(dra.node("n", "T4", "T4"), dra.job("a", 1)))
    world.put(dra.pool("n", dra.device("g1"), generation=1), build.queue("q"), dra.job("b", 1, queue="q"))
    assert devices_of(world.schedule()) == {"b-w-0": ["n/g1"]}
    assert world.engine.cluster.queues["default"].allocated[GPUS] == 1


@pytest.mark.parametrize("queues", ["proportion", "capacity"])
class TestQuota:
    def test_all_is_charged_for_every_device(self, queues):
        nodes = dra.node("n1", *["T4"] * 4, cpu=64), dra.node("n2", "T4", "T4", cpu=4)
        jobs = [dra.job(name, 1, option(count=None), queue="q") for name in "ab"]
        world = cluster(*nodes, build.queue("q", capability={GPUS: 3}), jobs, config=build.helm(queues=queues))
        assert binds(world.schedule()) == {"a-w-0": "n2"}
        assert status(world, "b")[0] == "QueueCapability"

    def test_first_available_falls_back_to_the_option_that_the_queue_can_afford(self, queues):
        either, queue = (
            [option(device_class="large"), option("T4")],
            build.queue("q", capability={"deviceclass/large": 0}),
        )
        world = cluster(dra.node("n", "H100", "T4"), queue, config=build.helm(queues=queues))
        world.put(dra.job("j", 1, either, queue="q"))
        assert devices_of(world.schedule()) == {"j-w-0": ["n/g1"]}

    def test_a_shared_claim_counts_once_for_as_long_as_any_pod_has_it(self, queues):
        gang = build.job("a", 3, minimum=1, queue="q", **dra.naming("c"))
        objects = dra.node("n", "T4", "T4"), build.queue("q", capability={GPUS: 1}), dra.claim("c"), gang
        world = running(cluster(*objects, config=build.helm(queues=queues)))
        world.put(dra.job("b", 1, queue="q"))
        for pod in gang[1:]:
            assert not binds(world.schedule())
            world.delete("Pod", pod.key)
        assert list(binds(world.schedule())) == ["b-w-0"]

    @pytest.mark.parametrize(("asked", "devices"), [(option(count=None), 0), ([option(count=4), option(count=2)], 2)])
    def test_no_option_takes_what_another_queue_is_guaranteed(self, queues, asked, devices):
        owed = build.queue("owed", guarantee={GPUS: 2})
        world = cluster(dra.node("n", *["T4"] * 4), owed, dra.job("j", 1, asked), config=build.helm(queues=queues))
        assert len(devices_of(world.schedule()).get("j-w-0", ())) == devices

    @pytest.mark.parametrize("asked", [option(count=None), [option(count=4), option(device_class="large")]])
    def test_pods_are_preempted_for_the_quota_that_an_option_needs(self, queues, asked):
        nodes, queue = [dra.node(name, *["T4"] * 4) for name in ("n1", "n2")], build.queue("q", capability={GPUS: 4})
        old = dra.job("old", 1, option(count=2), queue="q", priority=1)
        world = running(cluster(nodes, queue, old, config=build.helm(EVICTING, queues)))
        world.put(dra.job("new", 1, asked, queue="q", priority=9))
        assert evicted(world.schedule()) == ["old-w-0"]

    @pytest.mark.parametrize(("last_priority", "victims"), [(1, 3), (9, 0)])
    def test_all_pods_of_a_shared_claim_are_preempted_for_its_quota_or_none(self, queues, last_priority, victims):
        old = [
            build.job(f"old{i}", 1, queue="q", priority=p, **dra.naming("c"))
            for i, p in enumerate((1, 1, last_priority))
        ]
        objects = dra.node("n", "T4", "T4"), build.queue("q", capability={GPUS: 1}), dra.claim("c"), old
        world = running(cluster(*objects, config=build.helm(EVICTING, queues)))
        world.put(dra.job("new", 1, queue="q", priority=9))
        assert len(evicted(world.schedule())) == victims

    @pytest.mark.parametrize("asks", ["count", "all", "first available", "shared"])
    def test_a_queue_reclaims_its_share_of_devices(self, queues, asks):
        shares = [build.queue(name, deserved={GPUS: 4}) for name in ("busy", "idle")]
        nodes = [dra.node(name, *["T4"] * 4) for name in ("n1", "n2")]
        world = running(
            cluster(nodes, shares, dra.job("old", 8, minimum=1, queue="busy"), config=build.helm(EVICTING, queues))
        )
        request = {"all": option(count=None), "first available": [option(device_class="large"), option(count=4)]}
        shared = [dra.claim("c", option(count=4)), *build.job("new", 2, cpu=1, queue="idle", **dra.naming("c"))]
        world.put(shared if asks == "shared" else dra.job("new", 1, request.get(asks, option(count=4)), queue="idle"))
        assert len(evicted(world.schedule())) == 4
        assert len(devices_of(world.next_round())["new-w-0"]) == 4
        assert not evicted(world.next_round())


def test_a_class_that_the_root_queue_does_not_list_is_not_capped():
    tree = build.config("allocate", [{"name": "capacity", "enableHierarchy": True}])
    world = cluster(dra.node("n", "T4"), build.queue("root", capability={"cpu": 8000}), dra.job("j", 1), config=tree)
    assert binds(world.schedule()) == {"j-w-0": "n"}


def test_the_preemptor_waits_until_its_victims_claim_is_cleared():
    old = [[dra.claim(name), *build.job(name, 1, priority=1, **dra.naming(name))] for name in "abc"]
    world = running(cluster(dra.node("n", "T4", "H100", "T4"), old, config=build.helm(EVICTING)))
    world.put(dra.job("new", 1, option("H100"), priority=9))
    assert evicted(world.schedule()) == ["b-w-0"]
    world.end_victims()
    assert not of_type(world.schedule(), Bind | Reserve), "the victim is back, and may not have its old device"
    world.clear_claims()
    assert devices_of(world.schedule()) == {"new-w-0": ["n/g1"]}


def test_a_shared_device_comes_free_only_if_all_its_pods_may_go():
    users = [build.job(name, 1, priority=priority, **dra.naming("c")) for name, priority in (("a", 1), ("b", 9))]
    world = running(cluster(dra.node("n", "T4"), dra.claim("c"), users, config=build.helm(EVICTING)))
    world.put(dra.job("new", 1, priority=9))
    assert not evicted(world.schedule())
    world.put(replace(users[1][0], priority_class="p1"))
    assert evicted(world.schedule()) == ["a-w-0", "b-w-0"]


@pytest.mark.parametrize("bystanders", [0, 40])
def test_a_network_device_is_freed_from_another_node(bystanders):
    nodes = build.node("small", cpu=1, zone="a"), build.node("large", cpu=64, zone="b")
    in_a = build.Constraints(node_selector=build.selector(**{build.ZONE: "a"}))
    old = (
        dra.job("holder", 1, priority=1, constraints=in_a),
        build.job("other", bystanders, minimum=0, cpu=1, priority=1),
    )
    world = running(cluster(*nodes, dra.pool("rack", "T4", access=NodeAccess()), *old, config=build.helm(EVICTING)))
    world.put(dra.job("new", 1, cpu=8, priority=9))
    assert evicted(world.schedule()) == ["holder-w-0"]


def test_a_gang_that_shares_a_claim_evicts_on_the_one_node_that_holds_it_all():
    nodes = [dra.node(f"n{i:02}", "T4", cpu=4 if i == 17 else 2) for i in range(20)]
    world = running(cluster(nodes, dra.job("old", 20, minimum=1, priority=1), config=build.helm(EVICTING)))
    world.put(dra.claim("c"), build.job("new", 4, cpu=1, priority=9, **dra.naming("c")))
    assert len(evicted(world.schedule())) == 1
    assert [node for pod, node in binds(world.next_round()).items() if "new" in pod] == ["n17"] * 4


def test_the_default_scheduler_s_name_covers_pods_that_name_none():
    pod = build.pod("p", "", scheduler="", **dra.from_template("t"))
    world = cluster(dra.node("n", "T4"), dra.template("t"), pod)
    assert not binds(world.schedule())
    world.configure(build.helm(schedulerNames=["default-scheduler"]))
    assert binds(world.schedule()) == {"p": "n"}
