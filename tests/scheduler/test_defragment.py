"""defragment: when pods are moved, which, and what is held for them."""

import pytest
from msgspec.structs import replace

from tephra_events import Discard, Evict, PodDisruptionBudget, Reserve, SchedulingPlugin
from tests.support import build, cards
from tests.support.plugins import install
from tests.support.world import START_US, World, binds, evicted, of_type

MINUTE_US = 60_000_000


def config(base=None, **arguments):
    return (base or build.helm("enqueue, allocate, defragment")) | {
        "configurations": [{"name": "defragment", "arguments": arguments}]
    }


def running(name, node, gpus, minutes=60, size=1, **rest):
    return build.job(
        name, size, on=node, gpu=gpus, **{"movable": True, "started_us": START_US - minutes * MINUTE_US} | rest
    )


def scattered(*objects, nodes=2, size=1, settings=None):
    """A job with pods of 8 GPUs has waited for ten minutes."""
    machines = [build.node(f"n{i}", cpu=64, gpu=8) for i in range(nodes)]
    world = World(settings or config(), machines, build.job("large", size, gpu=8), *objects)
    assert not evicted(world.schedule())
    world.wait(600)
    return world


def moves(decisions):
    return {evict.pod.partition("/")[2]: evict.destination for evict in of_type(decisions, Evict)}


def test_the_least_work_is_moved_once_the_job_has_waited_and_then_both_start():
    world = scattered(running("old", "n0", 2, minutes=600), running("young", "n1", 2))
    assert world.engine.next_session_us() == world.now_us
    decisions = world.schedule()
    assert moves(decisions) == {"young-w-0": "n0"}
    assert [(held.pod, held.node) for held in of_type(decisions, Reserve)] == [("ns/large-w-0", "n1")]
    assert binds(world.next_round()) == {"large-w-0": "n1", "young-w-0": "n0"}


def test_nothing_moves_unless_every_moved_pod_has_a_place():
    world = scattered(*(running(f"j{i}", f"n{i}", 5) for i in range(3)), nodes=3)
    assert not evicted(world.schedule())
    assert world.engine.cluster.jobs["ns/large"].discards["defragment"] == "NoMoves"
    assert world.model.statuses["ns/large"].reason == "NoNodeFits"


@pytest.mark.parametrize(
    ("pod", "group", "queue", "parent", "expected"),
    [
        (None, None, None, None, False),
        (None, True, None, None, True),
        (None, None, True, None, True),
        (None, None, None, True, True),
        (False, True, True, None, False),
        (None, None, False, True, False),
    ],
)
def test_the_nearest_annotation_says_whether_a_pod_may_move(pod, group, queue, parent, expected):
    head, member = running("a", "n0", 2, queue="q", movable=pod)
    queues = build.queue("q", movable=queue, parent="top"), build.queue("top", movable=parent)
    world = scattered(replace(head, movable=group), member, *queues, running("b", "n1", 2, movable=None))
    assert bool(evicted(world.schedule())) is expected


@pytest.mark.parametrize(
    ("terms", "objects"),
    [
        ({"preemptable": False}, []),
        ({"namespace": "kube-system"}, []),
        ({"priority": 9}, [build.priority_class(9)]),
        ({}, [PodDisruptionBudget(name="b", namespace="ns", selector=build.selector(job="a"))]),
        ({"queue": "q"}, [build.queue("q", min_run_time_us=120 * MINUTE_US)]),
        ({"queue": "q"}, [build.queue("q", state="Closed")]),
        ({"queue": "q"}, [build.queue("q", capability={build.GPU: 1})]),
        ({"constraints": build.apart("b")}, []),
    ],
)
def test_a_protected_pod_stays_and_so_does_one_that_could_not_come_back(terms, objects):
    world = scattered(running("a", "n0", 2, **terms), objects, running("b", "n1", 2, movable=None))
    assert not evicted(world.schedule())


class RefusesSmallJobs(SchedulingPlugin):
    def refuse_admission(self, job):
        return "too small" if job.requests[build.GPU] == 2 else None


@pytest.mark.parametrize(
    ("plugin", "settings", "moved"),
    [
        ({"name": "fairshare"}, {}, True),
        ({"name": "fairshare"}, {"lendShares": False}, False),
        ({"name": "fairshare", "arguments": {"fairshare.enableEnqueueGate": True}}, {}, False),
        ({"name": "own"}, {}, False),
    ],
    ids=["nothing in the way", "a share that is a cap", "fairshare's gate", "a plugin's gate"],
)
def test_a_pod_stays_if_its_share_or_a_gate_would_keep_its_replacement_waiting(monkeypatch, plugin, settings, moved):
    """Its queue holds 12 of 24 GPUs and deserves less. Its namespace would hold 10 without it, and has a part of 8."""
    install(monkeypatch, own=RefusesSmallJobs)
    tiers = build.config("enqueue, allocate, defragment", "gang", [plugin], "predicates proportion", **settings)
    own = {"queue": "q", "namespace": "heavy"}
    fixed = [running(f"fixed{i}", f"n{i}", 5, movable=None, **own) for i in (1, 2)]
    rivals = [build.job(f"large{i}", 1, gpu=8, queue="q", namespace=f"rival{i}") for i in range(2)]
    queues = build.queue("q"), build.queue("default", weight=2)
    others = build.job("later", 1, gpu=8)
    world = scattered(*queues, running("a", "n0", 2, **own), fixed, rivals, others, nodes=3, settings=config(tiers))
    assert bool(evicted(world.schedule())) is moved


def test_a_budget_that_allows_too_few_of_the_moves_is_named():
    pods = [running(name, "n0", 1, labels={"app": "web"}) for name in "ab"]
    budget = PodDisruptionBudget(name="b", namespace="ns", selector=build.selector(app="web"), allowed=1)
    decisions = scattered(pods, budget, running("fixed", "n1", 2, movable=None)).schedule()
    [discard] = [one for one in of_type(decisions, Discard) if one.action == "defragment"]
    assert discard.details.protected == {"not movable": 1, "pdb": 1}


def test_a_budget_and_the_eviction_limit_count_all_moves_together():
    pair, fixed = running("a", "n0", 1, size=2, minimum=0), running("b", "n1", 2, movable=None)
    budget = PodDisruptionBudget(name="b", namespace="ns", selector=build.selector(job="a"), allowed=1)
    limited = config(build.helm("allocate, defragment", maxEvictionsPerMinute=1))
    assert not evicted(scattered(pair, fixed, budget).schedule())
    assert not evicted(scattered(pair, fixed, settings=limited).schedule())
    assert len(evicted(scattered(pair, fixed, replace(budget, allowed=2)).schedule())) == 2


def test_a_gang_moves_whole():
    world = scattered(running("gang", ["n0", "n1"], 2, size=2))
    assert set(moves(world.schedule())) == {"gang-w-0", "gang-w-1"}
    assert len(set(binds(world.next_round()).values())) == 2


def test_the_destination_is_held_through_a_restart_for_a_replacement_with_another_name():
    first = build.pod("web-1", "", on="n1", gpu=4, owner="ReplicaSet/web", movable=True)
    world = scattered(running("fixed", "n0", 4, movable=None), first, build.priority_class(9))
    assert moves(world.schedule()) == {"web-1": "n0"}
    world.delete("Pod", first.key)
    world.put(build.job("other", 1, gpu=4))
    assert binds(world.schedule()) == {"large-w-0": "n1"}
    world.restart()
    world.put(replace(first, name="web-2", node="", phase="Pending"))
    assert binds(world.schedule()) == {"web-2": "n0"}


@pytest.mark.parametrize("ending", ["refused", "never replaced"])
def test_the_destination_is_given_up_when_the_move_comes_to_nothing(ending):
    world = scattered(running("fixed", "n0", 4, movable=None), running("a", "n1", 4))
    [evict] = of_type(world.schedule(), Evict)
    world.put(
        build.job("other", 1, gpu=4, constraints=build.Constraints(node_selector=build.selector(**{build.HOST: "n0"})))
    )
    assert not binds(world.schedule())
    if ending == "refused":
        world.refuse(evict)
    else:
        world.finish("ns/a")
        world.schedule()
        world.wait(600)
    assert "other-w-0" in binds(world.schedule())


def test_nothing_moves_twice_within_the_interval():
    world = scattered(running("a", "n0", 2), running("b", "n1", 2, movable=None))
    assert moves(world.schedule()) == {"a-w-0": "n1"}
    world.next_round()
    world.start_bound_pods()
    for job in ("ns/large", "ns/b"):
        world.finish(job)
    world.put(running("c", "n0", 2, movable=None), build.job("next", 1, gpu=8))
    world.schedule()
    world.wait(1800)
    assert not evicted(world.schedule())
    world.now_us = world.engine.next_session_us()
    assert moves(world.schedule()) == {"a-w-0": "n0"}


def test_a_gang_gets_several_nodes_emptied_in_a_large_cluster():
    jobs = [running(f"j{n:02}-{i}", f"n{n}", 2, minutes=60 + n) for n in range(12) for i in range(2)]
    world = scattered(jobs, nodes=12, size=4)
    decisions = world.schedule()
    assert len(evicted(decisions)) == 8
    assert {held.node for held in of_type(decisions, Reserve)} == {"n0", "n1", "n2", "n3"}
    assert len(binds(world.next_round())) == 12


def test_a_pod_moves_to_another_card_of_its_node():
    settings = config(cards.shared(build.helm("allocate, defragment"), VGPUEnable=True, SchedulePolicy="spread"))
    world = World(
        settings, cards.node("n", 16, 16), build.job("small", 2, minimum=0, movable=True, **cards.asking(memory=6))
    )
    world.schedule()
    world.start_bound_pods()
    world.put(build.job("large", 1, **cards.asking(memory=16)))
    world.schedule()
    world.wait(600)
    assert list(moves(world.schedule()).values()) == ["n"]
    assert len(binds(world.next_round())) == 2
