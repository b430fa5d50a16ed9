"""Shared GPUs: what each limit, annotation and argument means."""

import pytest
from msgspec.structs import replace

from tephra_daemon.scheduler.config.parser import parse_config
from tephra_events import Bind, Card, ConfigMap, Constraints, Device, InputError, Reserve
from tests.support import build, cards
from tests.support.cards import asking, cards_of, limits
from tests.support.world import World, binds, evicted, of_type

HELM, EVICTING = build.helm(), build.helm("enqueue, allocate, preempt, reclaim", "capacity")
VGPU = cards.shared(HELM)


def running(name, card, memory, *, cores=0, instance="", **terms):
    devices = (Device(device=card, memory=memory, cores=cores, instance=instance),)
    return build.job(name, 1, on=card.partition("-")[0], devices=devices, **asking(memory=memory, cores=cores), **terms)


def waiting(world, job):
    return world.model.statuses[f"ns/{job}"]


@pytest.mark.parametrize(("policy", "card"), [("binpack", "n-b"), ("spread", "n-a"), ("", "n-d")])
def test_the_policy_chooses_the_card(policy, card):
    config = cards.shared(HELM, VGPUEnable=True, SchedulePolicy=policy)
    world = World(config, cards.node("n", 16, 16, 16, 16), running("b", "n-b", 8), running("c", "n-c", 2))
    world.put(build.job("j", 1, **asking(memory=4)))
    assert cards_of(world.schedule()) == {"j-w-0": [card]}


@pytest.mark.parametrize(("policy", "node"), [("binpack", "used"), ("spread", "idle")])
def test_with_a_weight_the_policy_chooses_the_node_too(policy, node):
    config = cards.shared(build.config("allocate", "gang"), VGPUEnable=True, SchedulePolicy=policy, ScheduleWeight=1)
    others = cards.node("another", 16), running("a", "another-a", 1)
    world = World(config, *others, cards.node("idle", 16), cards.node("used", 16), running("u", "used-a", 8))
    world.put(build.job("j", 1, **asking(memory=4)))
    assert binds(world.schedule()) == {"j-w-0": node}


@pytest.mark.parametrize(
    ("held", "asked", "fits"), [(50, 50, True), (60, 50, False), (0, 100, False), (100, 0, False), (99, 0, True)]
)
def test_cores(held, asked, fits):
    world = World(VGPU, cards.node("n", 16), running("r", "n-a", 1, cores=held))
    world.put(build.job("j", 1, **asking(memory=1, cores=asked)))
    assert bool(binds(world.schedule())) == fits


def test_an_earlier_container_gives_way_to_a_later_one():
    world = World(VGPU, cards.node("n", 8, 16), build.job("j", 1, **asking(limits(memory=8), limits(memory=16))))
    assert cards_of(world.schedule()) == {"j-w-0": ["n-a", "n-b"]}


def test_pods_with_two_cards_each_are_fitted_together():
    world = World(VGPU, cards.node("n", 16, 16, 16), build.job("j", 3, **asking(number=2, memory=8)))
    assert len(binds(world.schedule())) == 3


@pytest.mark.parametrize(
    ("node", "terms", "rule"),
    [
        (replace(cards.node("n", 16), vgpu_cards=(), cards_fault="torn"), {}, "GpuInventoryInvalid"),
        (replace(cards.node("n", 16), vgpu_cards=()), {}, "NoGpuInventory"),
        (cards.node("n", 16), {"card_types": ("h100",)}, "GpuTypeOrMode"),
        (cards.node("n", 16), {"card_mode": "mig"}, "GpuTypeOrMode"),
        (cards.node("n", 16, unhealthy="a"), {}, "GpusTooFewOrSmall"),
    ],
)
def test_a_node_without_a_usable_card_says_why_and_still_takes_other_pods(node, terms, rule):
    world = World(VGPU, node, build.job("j", 1, constraints=Constraints(**terms), **asking()), build.job("c", 1, cpu=1))
    assert binds(world.schedule()) == {"c-w-0": "n"}
    assert (waiting(world, "j").reason, waiting(world, "j").details.rejected) == ("NeverFits", {rule: 1})


def test_a_pod_that_fits_only_in_total_is_told_the_most_that_one_card_has():
    world = World(VGPU, cards.node("n", 16, 16), running("a", "n-a", 10), running("b", "n-b", 9))
    world.put(build.job("j", 1, **asking(memory=8)))
    world.schedule()
    assert waiting(world, "j").message.endswith("(1 NoGpuFits); most free on one GPU: memory 7")


def test_a_queue_is_charged_for_every_card_and_for_whole_ones():
    queue = build.queue("q", capability={cards.MEMORY: 28})
    jobs = [("a", asking(number=2, memory=6)), ("b", asking()), ("c", asking(memory=1))]
    world = World(VGPU, cards.node("n", 16, 16, 16, 16), queue, *(build.job(n, 1, queue="q", **a) for n, a in jobs))
    assert list(binds(world.schedule())) == ["a-w-0", "b-w-0"]
    assert waiting(world, "c").details.used == {cards.MEMORY: 28}


def test_a_whole_card_is_taken_where_its_queue_can_afford_it():
    nodes, queue = (cards.node("large", 32), cards.node("small", 16)), build.queue("q", capability={cards.MEMORY: 40})
    world = World(
        VGPU,
        *nodes,
        queue,
        running("r", "elsewhere-a", 10, queue="q"),
        build.job("j", 2, minimum=1, queue="q", **asking()),
    )
    assert binds(world.schedule()) == {"j-w-0": "small"}
    assert waiting(world, "j").reason == "QueueCapability"


def test_a_gang_leaves_enough_of_its_capability_for_its_last_pod():
    nodes, queue = (cards.node("a", 80, 80), cards.node("b", 16, 16)), build.queue("q", capability={cards.MEMORY: 45})
    world = World(VGPU, *nodes, queue, build.job("j", 3, queue="q", **asking(percent=50)))
    assert list(binds(world.schedule()).values()) == ["b"] * 3


def test_of_a_node_s_cards_a_pod_takes_one_that_its_queue_can_afford():
    queue = build.queue("q", capability={cards.MEMORY: 20})
    world = World(VGPU, cards.node("n", 16, 80), queue, build.job("j", 1, queue="q", **asking()))
    assert cards_of(world.schedule()) == {"j-w-0": ["n-a"]}


def reclaiming(plugin, deserved, *objects):
    queues = (build.queue(name, deserved={cards.MEMORY: deserved}) for name in "xy")
    return World(cards.shared(build.helm("enqueue, allocate, preempt, reclaim", plugin)), *queues, *objects)


@pytest.mark.parametrize("plugin", ["capacity", "proportion"])
def test_a_queue_does_not_reclaim_a_card_that_is_larger_than_it_deserves(plugin):
    nodes = cards.node("large", 80), cards.node("small", 16, cpu=1)
    world = reclaiming(plugin, 48, *nodes, running("old", "large-a", 80, queue="x"))
    world.put(build.job("j", 1, queue="y", **asking(cpu=2)))
    assert evicted(world.schedule()) == []


@pytest.mark.parametrize("plugin", ["capacity", "proportion"])
def test_it_reclaims_a_smaller_card_instead_though_that_takes_more_victims(plugin):
    old = [
        running(name, card, n, queue="x")
        for name, card, n in (("l", "large-a", 80), *((s, "small-a", 8) for s in "st"))
    ]
    world = reclaiming(plugin, 48, cards.node("large", 80), cards.node("small", 16), *old)
    world.put(build.job("j", 1, queue="y", **asking()))
    assert sorted(evicted(world.schedule())) == ["s-w-0", "t-w-0"]


@pytest.mark.parametrize("plugin", ["capacity", "proportion"])
def test_it_reclaims_a_large_card_that_is_within_its_share(plugin):
    large = Constraints(node_selector=build.selector(size="large"))
    old = [running(card, f"large-{card}", 80, queue="x", constraints=large) for card in "ab"]
    world = reclaiming(plugin, 80, cards.node("large", 80, 80, labels={"size": "large"}), cards.node("small", 16), *old)
    world.put(build.job("j", 1, queue="y", constraints=large, **asking()))
    assert len(evicted(world.schedule())) == 1
    assert list(binds(world.next_round())) == ["j-w-0"]


def test_reclaim_frees_the_card_that_helps_though_the_total_is_enough():
    queues = build.queue("a", deserved={cards.MEMORY: 12}), build.queue("b", deserved={cards.MEMORY: 20})
    old = [running(name, card, memory, queue="a") for name, card, memory in (("x", "n-a", 4), ("y", "n-b", 12))]
    world = World(cards.shared(EVICTING), cards.node("n", 16, 16), *queues, *old)
    world.put(build.job("j", 1, queue="b", **asking(memory=14)))
    decisions = world.schedule()
    assert (evicted(decisions), cards_of(of_type(decisions, Reserve))) == (["x-w-0"], {"j-w-0": ["n-a"]})
    assert cards_of(of_type(world.next_round(), Bind))["j-w-0"] == ["n-a"]


def test_among_many_nodes_the_one_with_the_cheapest_card_is_chosen():
    config = cards.shared(build.config("allocate, preempt", "priority", "gang", victimCost="pods"))
    world = World(config, *map(build.priority_class, (1, 9)))
    for node in (f"n{i:02}" for i in range(20)):
        sizes = {"a": [4, 4, 4, 4], "b": [12, 4] if node == "n13" else [6, 5, 5]}
        world.put(cards.node(node, 16, 16))
        world.put(
            *(running(f"{node}{c}{i}", f"{node}-{c}", m, priority=1) for c in sizes for i, m in enumerate(sizes[c]))
        )
    world.put(build.job("j", 1, priority=9, **asking(memory=12)))
    assert evicted(world.schedule()) == ["n13b0-w-0"]


def test_a_pod_that_is_reported_bound_without_its_annotation_keeps_its_card():
    world = World(VGPU, cards.node("n", 16, 16), build.job("a", 2, **asking(memory=10)))
    world.schedule()
    for _ in range(2):
        world.put(*(replace(pod, node="n", phase="Running") for pod in world.model.members("ns/a")))
    world.put(build.job("b", 1, **asking(memory=8)))
    assert binds(world.schedule()) == {}


def test_mig_gives_each_pod_an_instance_of_its_own_and_an_emptied_card_is_cut_anew():
    world = World(VGPU, cards.DEVICE_CONFIG, cards.node("n", 16, model="A100", mig=True))
    world.put(build.job("a", 1, **asking(memory=7)), build.job("b", 3, minimum=1, **asking(memory=3)))
    assert cards_of(world.schedule()) == {
        "a-w-0": ["n-a[mixed-0]"],
        "b-w-0": ["n-a[mixed-1]"],
        "b-w-1": ["n-a[mixed-2]"],
    }
    assert world.engine.cluster.queues["default"].allocated[cards.MEMORY] == 16
    world.finish("ns/a"), world.finish("ns/b"), world.put(build.job("c", 1, **asking()))
    assert cards_of(world.schedule()) == {"c-w-0": ["n-a[whole-0]"]}


def test_an_unreadable_config_map_closes_only_the_mig_nodes():
    torn = replace(cards.DEVICE_CONFIG, mig=(), fault="torn")
    world = World(VGPU, torn, cards.node("a", 16, model="A100", mig=True), cards.node("b", 16))
    world.put(build.job("j", 2, minimum=1, **asking(memory=10)))
    assert binds(world.schedule()) == {"j-w-0": "b"}


def test_the_config_map_renames_the_resources_whenever_it_comes():
    node, config = cards.node("n", 16), ConfigMap(name="mine", namespace="gpu", count_resource=build.GPU)
    shared = cards.shared(HELM, VGPUEnable=True, KnownGeometriesCMName="mine", KnownGeometriesCMNamespace="gpu")
    world = World(shared, replace(node, allocatable={**node.allocatable, build.GPU: 10}), build.job("j", 1, gpu=1))
    world.put(config)
    assert cards_of(world.schedule()) == {"j-w-0": ["n-a"]}


def test_gpushare_by_number_takes_healthy_cards_that_hold_no_pod():
    name, indexed = "volcano.sh/gpu-number", tuple(Card(name=str(i), memory=16, healthy=i != 1) for i in range(4))
    node = build.node("n", gpushare_cards=indexed)
    world = World(cards.shared(HELM, GPUNumberEnable=True), replace(node, allocatable={"pods": 9, name: 4}))
    world.put(build.job("r", 1, on="n", requests={name: 1}, devices=(Device(device="0", kind="gpushare"),)))
    world.put(build.job("j", 1, requests={name: 2}), build.job("k", 1, requests={name: 1}))
    assert cards_of(world.schedule()) == {"j-w-0": ["2", "3"]}


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"AscendHAMiVNPUEnable": True}, "AscendHAMiVNPUEnable: is not supported"),
        ({"AscendMindClusterVNPUEnable": True}, "AscendMindClusterVNPUEnable: is not supported"),
        ({"VGPUEnable": True, "GPUSharingEnable": True}, "cannot be true together with deviceshare.VGPUEnable"),
        ({"SchedulePolicy": "pack"}, "is not one of binpack, spread"),
    ],
)
def test_wrong_arguments_are_refused_by_name(arguments, complaint):
    with pytest.raises(InputError, match=complaint):
        parse_config(cards.shared(HELM, **arguments))


@pytest.mark.parametrize("absurd", [{"number": 2**62}, {"memory": 2**63 - 1}, {"percent": 2**62}, {"cores": 2**62}])
def test_an_absurd_request_affects_only_its_own_job(absurd):
    world = World(cards.shared(EVICTING, "fragmentation"), cards.node("n", 16), cards.node("vast", 2**62, shares=2**62))
    world.put(build.job("bad", 2, **asking(**absurd)), build.job("j", 1, **asking(memory=4)))
    assert (list(binds(world.schedule())), waiting(world, "bad").reason) == (["j-w-0"], "NeverFits")


def test_a_card_without_memory_is_not_given_as_a_whole_card():
    world = World(VGPU, cards.node("n", 16, 0), build.job("j", 2, minimum=1, **asking()))
    assert cards_of(world.schedule()) == {"j-w-0": ["n-a"]}
