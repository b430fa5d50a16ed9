"""Parking changes no decision (law 11), skips no job that could start (law 10), and keeps sessions off the backlog."""

import random
from collections import Counter

import pytest
from msgspec.structs import replace

from tephra_daemon.scheduler.actions import _parking
from tephra_daemon.scheduler.backlog.unschedulable import ParkedClasses
from tephra_daemon.scheduler.framework.job_classes import JobClasses
from tephra_daemon.scheduler.session import statuses
from tephra_daemon.scheduler.session.session import Session
from tephra_events import Bind, Constraints, Evict, JobStatus, Release, Reserve
from tephra_replay.verify import verify
from tests.support import build
from tests.support.world import World, binds, evicted, of_type

EVICTING = "enqueue, allocate, preempt, reclaim, backfill"
ACTIONS = ("enqueue, allocate, backfill", EVICTING, "enqueue, reclaim, allocate", f"{EVICTING}, reserve")
SEEDS = range(24)


class History:
    """A small, full cluster on which like jobs keep arriving, while nodes, queues and pods change."""

    def __init__(self, seed, **settings):
        self.draw = draw = random.Random(seed)
        plugins = draw.choice(["proportion", "capacity"]) + draw.choice(["", "", " sla"])
        settings = draw.choice([{}, {}, {"maxEvictionsPerMinute": 2}, {"lendShares": False}]) | settings
        config = build.helm(ACTIONS[seed % len(ACTIONS)], plugins, admissionTimeout="5m", **settings)
        config["configurations"] = [{"name": "reserve", "arguments": {"after": "3m"}}]
        self.world = World(config, build.priority_class(5))
        for name in "abc":
            self.put_queue(name)
        for number in range(4):
            self.put_node(number)

    def put_queue(self, name):
        draw = self.draw
        terms = {"capability": build.amounts(cpu=draw.choice([0, 0, 5, 8])), "deserved": build.amounts(cpu=5)}
        state = draw.choice(["Open"] * 9 + ["Closed"])
        self.world.put(build.queue(name, state=state, fifo=draw.random() < 0.1, **terms))

    def put_node(self, number):
        draw = self.draw
        terms = {"cpu": draw.choice([4, 4, 4, 6]), "zone": draw.choice("xy"), "cordoned": draw.random() < 0.1}
        self.world.put(build.node(f"n{number}", **terms))

    def submit(self, name):
        draw = self.draw
        size, cpu = draw.choice([(1, 1), (1, 3), (2, 2), (3, 1), (1, 5)])
        in_zone = Constraints(node_selector=build.selector(**{build.ZONE: "x"}))
        terms = {
            "queue": draw.choice("abc"),
            "priority": draw.choice([None, None, 5]),
            "minimum": draw.choice([size, size, 1]),
            "min_resources": draw.choice([None, None, build.amounts(cpu=cpu)]),
            "constraints": draw.choice([*[Constraints()] * 6, in_zone, build.apart(f"{name}-0")]),
        }
        for copy in range(draw.choice([1, 1, 3])):
            group, *pods = build.job(f"{name}-{copy}", size, cpu=cpu, **terms)
            self.world.put(replace(group, sla_wait_us=600_000_000), pods)

    def play(self, steps=40):
        draw, world = self.draw, self.world
        for step in range(steps):
            if draw.random() < 0.04:
                self.put_queue(draw.choice("abc"))
            if draw.random() < 0.15:
                self.put_node(draw.randrange(5))
            if draw.random() < 0.6:
                self.submit(f"j{step}")
            for key in sorted(world.model.pods):
                if draw.random() < (0.12 if world.model.pods[key].node else 0.01):
                    world.delete("Pod", key)
            for _ in range(draw.choice([1, 3])):
                world.session()
            draw.choice([world.start_bound_pods, world.start_bound_pods, world.end_victims, lambda: world.wait(200)])()
        return world


def moves(world):
    return [(type(d), d.session, d.pod, d.node) for d in of_type(world.decisions, Bind | Evict | Reserve | Release)]


@pytest.mark.parametrize("seed", SEEDS)
def test_law_11_every_decision_is_the_same_with_no_index_kept(seed):
    assert verify(History(seed).play().run, shortcuts=False).failure is None


@pytest.mark.parametrize("seed", SEEDS[:8])
def test_law_12_deferred_searches_and_backoffs_follow_from_the_log(seed):
    history = History(seed, sessionSearchBudget=1 + seed // 4 * 30)
    history.world.observers.append(lambda *_: seed % 2 and history.world.restart())
    world = history.play()
    assert any(world.session() and not world.engine.position.progressed for _ in range(200))
    assert verify(world.run, shortcuts=False).failure is None


@pytest.mark.parametrize("seed", SEEDS[:12])
def test_law_10_no_job_that_is_skipped_could_have_started(monkeypatch, seed):
    """Each is tried all the same, as `explain` has it, and one that would commit is a fault, which the world raises."""
    skipping = moves(History(seed).play())
    monkeypatch.setattr(Session, "repeats_reasons", True)
    monkeypatch.setattr(ParkedClasses, "park_stuck", lambda *_, **__: None)
    assert moves(History(seed).play()) == skipping


def test_those_histories_park_jobs_for_every_cause(monkeypatch):
    reasons, park = set(), ParkedClasses.park

    def noting(parked, job_class, **given):
        reasons.add(job_class.state.reason)
        park(parked, job_class, **given)

    monkeypatch.setattr(ParkedClasses, "park", noting)
    for seed in SEEDS[:6]:
        History(seed).play()
    assert reasons >= {"NoNodeFits", "QueueCapability", "Reserved", "NotEnoughPods"}


@pytest.fixture
def visits(monkeypatch):
    """How often a waiting job or class has been filed, judged, tried or given a status."""
    counts = Counter()

    def count(owner, name):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given: (counts.update([name]), real(*given))[1])

    for owner, name in ((JobClasses, "_file"), (_parking.Parking, "_judge"), (Session, "attempt")):
        count(owner, name)
    count(statuses, "_change_of")
    return counts


def full_cluster(config, waiting, request):
    """Four nodes whose GPUs are all taken, by two queues that have their shares."""
    world = World(config, [build.node(f"n{i}", cpu=64, memory="1Ti", gpu=4) for i in range(4)])
    world.put([build.queue(name, deserved=build.amounts(gpu=8)) for name in "ab"])
    world.put([build.job(f"r{i}", 1, queue="ab"[i % 2], on=f"n{i // 4}", gpu=1) for i in range(16)])
    world.put([build.job(f"w{i:03}", 1, queue="ab"[i % 2], **request(i)) for i in range(waiting)])
    world.schedule()
    world.session()
    return world


@pytest.mark.parametrize("actions", ACTIONS)
@pytest.mark.parametrize("queues", ["proportion", "capacity sla"])
@pytest.mark.parametrize(
    "happening",
    [
        lambda world: world.put(build.job("small", 1, queue="a", cpu=1)),
        lambda world: world.put(build.node("n0", cpu=64, memory="1Ti", gpu=4, labels={"rebooted": "yes"})),
    ],
    ids=["a job that fits", "a node that changes"],
)
def test_a_session_visits_no_more_jobs_for_ten_times_the_backlog(visits, actions, queues, happening):
    def visited(waiting):
        world = full_cluster(build.helm(actions, queues), waiting, lambda i: {"gpu": 1, "memory": f"{i + 1}Mi"})
        visits.clear()
        happening(world)
        world.schedule()
        return visits.total()

    assert visited(100) == visited(10)


@pytest.mark.parametrize("actions", ACTIONS)
def test_a_freed_gpu_is_tried_by_as_many_like_jobs_as_can_use_it(visits, actions):
    def visited(waiting):
        world = full_cluster(build.helm(actions), waiting, lambda _: {"gpu": 1})
        visits.clear()
        world.finish("ns/r0")
        assert list(binds(world.schedule())) == ["w000-w-0"]
        return visits.total()

    assert visited(100) == visited(10)


def test_like_jobs_are_each_told_why_they_wait_in_their_own_names():
    world = full_cluster(build.helm(EVICTING), 6, lambda _: {"gpu": 2})
    told = {d.job: d for d in of_type(world.decisions, JobStatus) if d.reason}
    assert len(told) == 6
    for job, status in told.items():
        assert (status.reason, status.details.subject) == ("NoNodeFits", f"{job}-w-0")
        assert status.message.startswith(f"{job}-w-0 needs")


def test_a_job_stops_being_like_the_others_when_a_running_pod_comes_to_repel_it():
    world = World(build.helm(), build.node("n", cpu=3), build.job("running", 1, cpu=2, on="n"))
    world.put([build.job(name, 1, cpu=2) for name in ("first", "second")])
    world.schedule()
    world.put(build.job("wary", 1, cpu=1, on="n", constraints=build.apart("first")))
    world.finish("ns/running")
    assert list(binds(world.schedule())) == ["second-w-0"]


def test_a_parked_job_wakes_to_reclaim_when_a_queue_comes_to_deserve_less():
    world = full_cluster(build.helm(EVICTING), 2, lambda _: {"gpu": 1})
    world.put(build.queue("a", weight=3))
    assert len(evicted(world.schedule())) == 1


@pytest.mark.parametrize(("waiting", "told"), [(20, 20), (1200, 0)])
def test_only_a_short_backlog_is_told_of_capacity_that_is_set_aside_for_a_moment(waiting, told):
    world = World(build.helm(EVICTING, "capacity"), [build.node(f"n{i}", gpu=4) for i in range(2)])
    world.put([build.queue(name, deserved=build.amounts(gpu=gpus)) for name, gpus in (("a", 4), ("b", 4), ("c", 0))])
    world.put([build.job(f"r{i}", 1, queue="a", on=f"n{i}", gpu=4) for i in range(2)])
    world.put([build.job(f"w{i}", 1, queue="c", gpu=1) for i in range(waiting)])
    world.schedule()
    world.put(build.job("entitled", 1, queue="b", gpu=4))
    [victim] = evicted(world.schedule())
    world.end_victims(come_back=False)
    world.finish("ns/r0" if victim == "r1-w-0" else "ns/r1")
    assert sum(status.reason == "QueueShare" for status in of_type(world.schedule(), JobStatus)) == told
