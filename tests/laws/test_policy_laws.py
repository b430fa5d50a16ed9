"""The laws under the policies that use the log: defragment, minimum run times, shifted shares and Python plugins."""

from itertools import combinations
from random import Random

import pytest
from hypothesis import given
from msgspec.structs import replace

from tephra_daemon.engine import Engine
from tephra_events import Evict, PodDisruptionBudget, SchedulingPlugin
from tephra_replay.verify import verify
from tests.laws import checker
from tests.laws.card_strategies import seeds
from tests.laws.strategies import ALL_ACTIONS, EVENTS, PRIORITIES, REST, Setting, crowded
from tests.laws.test_binding_laws import each_bind
from tests.laws.test_card_laws import moves
from tests.laws.test_eviction_laws import check_evictions_stop, each_eviction
from tests.laws.test_history_laws import examples
from tests.laws.test_replay_laws import through_bytes, totals
from tests.support import build
from tests.support.model import job_of
from tests.support.plugins import install
from tests.support.world import START_US, of_type

MINUTE_US = 60_000_000


class Own(SchedulingPlugin):
    labels = ("job",)

    def job_order(self, job):
        return -job.pods

    def refuse_admission(self, job):
        return "too many pods" if job.pods > 3 else None

    def node_fits(self, pod, node):
        return node.name != "n1" or pod.requests.get("cpu", 0) < 3000

    def node_score(self, pod, node):
        return 50 * (node.name == "n0")

    def protects(self, pod):
        return pod.labels["job"] == "old1"


@pytest.fixture(autouse=True, scope="module")
def _own_plugin():
    with pytest.MonkeyPatch.context() as monkeypatch:
        install(monkeypatch, own=Own)
        yield


def scattered(seed, actions="enqueue, allocate, defragment"):
    """Small jobs run on every node, and larger ones arrive that would fit if those were packed."""
    random, residents = Random(seed), []
    free = {f"n{i}": 8 for i in range(random.randint(2, 4))}
    for index in range(random.randint(len(free), 6)):
        gpus, places = random.choice([1, 2, 2, 3]), []
        for _ in range(random.choice([1, 1, 2])):
            places.append(node := max(free, key=lambda name: free[name] + random.random()))
            free[node] -= gpus
        rules = random.choice([build.Constraints()] * 6 + [build.apart("old0")]) if index else build.Constraints()
        terms = {"movable": random.random() < 0.9, "started_us": START_US - random.randint(0, 500) * MINUTE_US}
        terms |= {"queue": random.choice("ab"), "priority": random.choice([1, 5, 5]), "constraints": rules}
        minimum = random.choice([1, len(places)])
        residents.append(build.job(f"old{index}", len(places), minimum=minimum, on=places, gpu=gpus, **terms))
    sizes = [(random.choice([1, 1, 2]), random.choice([6, 7, 8, 8])) for _ in range(random.randint(1, 2))]
    newcomers = [build.job(f"new{i}", pods, gpu=gpus, priority=5, queue="a") for i, (pods, gpus) in enumerate(sizes)]
    config = build.helm(actions) | {"configurations": [{"name": "defragment", "arguments": {"after": "1m"}}]}
    fixtures = [*(build.node(name, cpu=64, gpu=8) for name in free), *map(build.queue, "ab")]
    budget = PodDisruptionBudget(name="b", namespace="ns", selector=build.selector(job="old2"), allowed=seed % 3)
    return Setting(config, [*fixtures, budget, *map(build.priority_class, PRIORITIES)], residents, newcomers)


def with_everything(seed):
    """Any of the policies, on a cluster that is scattered or full, with two tenants."""
    random, actions = Random(seed), f"{ALL_ACTIONS}, defragment"
    queues = random.choice(["proportion", "capacity"])
    shift = {
        "halfLifeMinutes": 3,
        "resourceKey": random.choice(["cpu", build.GPU]),
        "queueShift": random.choice([0, 2]),
    }
    fair = {"name": "fairshare", "arguments": {f"fairshare.{name}": value for name, value in shift.items()}}
    more = [fair, *[{"name": "own"}] * (random.random() < 0.4)]
    config = build.config(actions, "priority conformance", "gang", more, f"{queues} {REST}")
    config["configurations"] = [{"name": "defragment", "arguments": {"after": "20s", "moveInterval": "5m"}}]
    setting = scattered(seed) if random.random() < 0.5 else crowded(seed, config)
    times_us = [None, None, 2 * MINUTE_US, 15 * MINUTE_US]
    fixtures = [
        replace(one, min_run_time_us=random.choice(times_us), movable=True) if one.kind == "Queue" else one
        for one in setting.fixtures
    ]
    others = [[replace(one, namespace="other") for one in job] for job in setting.newcomers[:1]]
    return Setting(config, fixtures, setting.residents, [*setting.newcomers, *others])


def play(world, seed):
    random = Random(seed)
    world.schedule()
    for _ in range(random.randint(3, 6)):
        world.wait(random.choice([5, 70, 200]))
        happens = random.choice([*EVENTS, *["pods start and victims come back"] * 12])
        EVENTS[happens](world, random.randint(0, 7))
        world.schedule()
    return world


def waited(world):
    world.schedule()
    world.wait(60)
    return world.schedule()


def may_move(model, job, pods):
    """Whether defragment may move these running pods together."""
    own = {other: [pod for pod in pods if job_of(pod) == other] for other in {job_of(pod) for pod in pods}}
    left = {other: len(model.ready(other)) - len(going) for other, going in own.items()}
    [budget] = model.objects["PodDisruptionBudget"].values()
    return (
        all(pod.movable for pod in pods)
        and all(model.priority(other) <= model.priority(job) for other in own)
        and all(not count or count >= model.groups[other].min_member for other, count in left.items())
        and len(own.get("ns/old2", ())) <= budget.allowed
    )


def helpful_sets(model, job):
    running, waiting = [pod for pod, _ in model.running()], model.pending(job)
    for pods in (list(some) for size in range(1, len(running) + 1) for some in combinations(running, size)):
        if may_move(model, job, pods) and checker.can_place(
            model, waiting + pods, checker.without(model.later(), pods)
        ):
            yield pods


@examples(45)
@given(seeds)
def test_law_4_moves_start_the_job_and_every_moved_pod_whoever_else_comes(seed):
    world = scattered(seed).world()
    evictions = of_type(waited(world), Evict)
    world.put(build.job("late", 8, minimum=1, gpu=1, queue="b", priority=9))
    world.schedule()
    world.restart()
    world.next_round()
    for evict in evictions:
        assert evict.pod in world.model.binds
        assert not world.model.pending(evict.for_job) + world.model.reserved(evict.for_job)


@examples(30)
@given(seeds)
def test_law_5_moves_are_the_least_work_that_may_move_and_are_made_if_any_will_do(seed):
    setting = scattered(seed)
    world = setting._replace(residents=setting.residents[:4], newcomers=setting.newcomers[:1]).world()
    world.schedule()
    world.wait(60)
    model = world.model.copy()
    model.now_us, moved = world.now_us, [model.pods[evict.pod] for evict in of_type(world.schedule(), Evict)]

    def work(pods):
        return sum(checker.work_lost(model, pod) for pod in pods)

    sets = list(helpful_sets(model, "ns/new0")) if model.pending("ns/new0") else []
    assert bool(moved) == bool(sets)
    assert not moved or (may_move(model, "ns/new0", moved) and work(moved) == min(map(work, sets)))


@examples(45)
@given(seeds)
def test_law_6_a_job_loses_only_spare_pods_within_its_minimum_run_time_and_a_plugin_s_veto_holds(seed):
    bound_us = {}

    def note(_, bind, __):
        bound_us[bind.pod_uid] = bind.time_us

    def check(eviction):
        model = eviction.before
        for evict in eviction.victims:
            assert not (model.entry("own") and model.pods[evict.pod].labels["job"] == "old1")
            ready, minimum = model.ready(evict.job), max(model.groups[evict.job].min_member, 1)
            least_us = evict.queue in model.queues and model.queues[evict.queue].min_run_time_us
            is_young = least_us and all(bound_us.get(uid_of(pod), 0) + least_us > evict.time_us for pod in ready)
            if is_young and checker.reaches_minimum(model, evict.job, ready):
                assert len(eviction.after.ready(evict.job)) >= minimum

    def uid_of(pod):
        return world.engine.cluster.tasks[pod.key].pod.uid

    setting = with_everything(seed)
    unplaced = [
        [replace(one, node="", phase="Pending", started_us=None) if one.kind == "Pod" else one for one in job]
        for job in setting.residents
    ]
    world = setting._replace(residents=unplaced).world(each_bind(note))
    world.observers.append(each_eviction(check))
    play(world, seed)


@examples(30)
@given(seeds)
def test_law_1_the_policies_bind_only_what_fits_and_what_a_plugin_allows(seed):
    def check(model, bind, pod):
        assert checker.fits(model, pod, bind.node, model.now(), for_spread=model.running())
        assert not (model.entry("own") and bind.node == "n1" and pod.requests.get("cpu", 0) >= 3000)

    play(with_everything(seed).world(each_bind(check)), seed)


@examples(30)
@given(seeds)
def test_law_8_moves_stop_beside_preempt_and_reclaim(seed):
    setting = scattered(seed, f"{ALL_ACTIONS}, defragment")
    setting.config["configurations"][0]["arguments"]["after"] = "10s"
    check_evictions_stop(setting)


@examples(30)
@given(seeds)
def test_law_11_the_policies_decide_alike_after_a_rebuild_and_without_shortcuts(seed):
    world = with_everything(seed).world()

    def compare(_model, _decisions):
        rebuilt = Engine(through_bytes(world.engine.checkpoint()))
        assert totals(rebuilt) == totals(world.engine)
        assert rebuilt.checkpoint() == world.engine.checkpoint()

    def go_on_from_a_checkpoint(_model, _decisions):
        restored.run.engine = Engine(through_bytes(restored.engine.checkpoint()), shortcuts=False)

    world.observers.append(compare)
    restored = with_everything(seed).world(shortcuts=False)
    restored.observers.append(go_on_from_a_checkpoint)
    assert moves(play(world, seed)) == moves(play(restored, seed))
    assert world.engine.checkpoint().past_use == restored.engine.checkpoint().past_use
    assert verify(world.run).failure is None
