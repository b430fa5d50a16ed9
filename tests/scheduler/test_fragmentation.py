"""Each of the fragmentation plugin's costs, where packing tightly would choose otherwise."""

from tephra_events import Constraints
from tests.scheduler.test_cards import running
from tests.support import build, cards
from tests.support.cards import asking, cards_of
from tests.support.world import World, binds

PLAIN = build.config("allocate", "priority gang predicates")
WHOLE, SHARED = build.config("allocate", "priority gang predicates fragmentation"), cards.shared(PLAIN, "fragmentation")


def test_a_share_goes_where_it_leaves_a_remainder_that_others_ask_for():
    """Most pods want 40. The fuller card would be left with 30, and the other with 40."""
    others = cards.node("full", 80, 80), [running(f"r{i}", f"full-{'ab'[i % 2]}", 40) for i in range(4)]
    world = World(
        SHARED, others[0], *others[1], cards.node("n", 100, 100), running("a", "n-a", 50), running("b", "n-b", 40)
    )
    world.put(build.job("j", 1, **asking(memory=20)))
    assert cards_of(world.schedule()) == {"j-w-0": ["n-b"]}


def test_a_pod_without_gpus_keeps_off_the_cpus_that_gpus_need():
    nodes = build.node("a-lean", cpu=32, gpu=4), build.node("b-rich", cpu=96, gpu=4), build.node("c", cpu=8, gpu=1)
    world = World(WHOLE, *nodes, build.job("trains", 1, on="c", cpu=8, gpu=1), build.job("j", 1, cpu=24))
    assert binds(world.schedule()) == {"j-w-0": "b-rich"}


def test_a_pod_that_takes_any_model_leaves_the_scarce_one_to_those_that_name_it():
    nodes = (build.node(name, cpu=64, gpu=4, labels={"model": name}) for name in ("a100", "t4"))
    picky = build.job("picky", 3, on="a100", gpu=1, constraints=Constraints(node_selector=build.selector(model="a100")))
    assert binds(World(WHOLE, *nodes, picky, build.job("j", 1, gpu=1)).schedule()) == {"j-w-0": "t4"}


def test_whole_gpus_go_to_the_fuller_node_if_nothing_is_stranded():
    world = World(WHOLE, *(build.node(name, gpu=gpus) for name, gpus in (("a", 8), ("b", 3), ("c", 5))))
    world.put(build.job("j", 1, gpu=2))
    assert binds(world.schedule()) == {"j-w-0": "b"}


def test_it_changes_nothing_on_a_cluster_without_gpus():
    objects = build.node("a", cpu=4), build.node("b", cpu=8), build.job("j", 3, cpu=2)
    assert binds(World(WHOLE, *objects).schedule()) == binds(World(PLAIN, *objects).schedule())
