"""Laws 4 to 8: who is evicted, and for what."""

from collections import Counter
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from tephra_events import Evict, PodDisruptionBudget, Release
from tests.laws import checker
from tests.laws.strategies import ALL_ACTIONS, PREEMPT_CONFIG, REST, crowded, events, jobs, play, rivals, settings
from tests.support import build
from tests.support.model import job_of, request
from tests.support.world import START_US, World, of_type

CAPACITY_CONFIG = st.sampled_from(
    [
        build.helm(ALL_ACTIONS, "capacity"),
        build.config(ALL_ACTIONS, "priority conformance", "gang", f"capacity {REST}"),
    ]
)


def each_eviction(check):
    def observe(model, decisions):
        for eviction in checker.evictions_in(model, decisions):
            check(eviction)

    return observe


@given(settings(), events)
def test_law_4_evictions_come_with_a_legal_placement_of_the_whole_gang(setting, happenings):
    def check(eviction):
        after = eviction.after
        assert eviction.claimed
        placed = checker.without(after.later(), [after.pods[reserve.pod] for reserve in eviction.claimed])
        for reserve in eviction.claimed:
            assert eviction.outranked or checker.fits(after, after.pods[reserve.pod], reserve.node, placed)
            placed.append((after.pods[reserve.pod], reserve.node))
        assert all(
            checker.has_room(pod, after.nodes[name], checker.without(placed, [pod])) for pod, name in placed[-1:]
        )
        if after.has("gang", "enableJobPipelined"):
            assert checker.reaches_minimum(
                after, eviction.job, after.ready(eviction.job) + after.reserved(eviction.job)
            )

    play(setting.world(each_eviction(check)), happenings)


@given(settings(), events)
def test_law_6_a_spent_disruption_budget_protects_under_any_configuration(setting, happenings):
    def observe(_, decisions):
        assert not [evict for evict in of_type(decisions, Evict) if evict.job == "ns/old1"]

    spent = PodDisruptionBudget(name="spent", namespace="ns", selector=build.selector(job="old1"))
    play(setting._replace(fixtures=[*setting.fixtures, spent]).world(observe), happenings)


@given(settings(CAPACITY_CONFIG, guarantees=False), events)
def test_law_5_no_victim_could_have_been_spared(setting, happenings):
    def check(eviction):
        assert not any(checker.could_spare(eviction, unit) for unit in eviction.units())

    play(setting.world(each_eviction(check)), happenings)


def with_work_done(setting, seed):
    """Running pods have started, and some have saved, at various times. A third of the settings count pods instead."""
    random = Random(seed)

    def aged(pod):
        started_us, saved_us = (START_US - random.choice([0, 10, 60]) * checker.MINUTE_US for _ in range(2))
        return replace(pod, started_us=started_us, checkpointed_us=random.choice([None, saved_us])) if pod.node else pod

    config = setting.config | {"tephra": {"victimCost": random.choice(["pods", "work", "work"])}}
    return setting._replace(config=config, residents=[[job[0], *map(aged, job[1:])] for job in setting.residents])


@given(settings(PREEMPT_CONFIG, guarantees=False, queue_count=1), st.integers(0, 2**32))
def test_law_5_no_other_set_of_victims_is_preferable(setting, seed):
    def check(eviction):
        model = eviction.before
        pods = [model.pods[reserve.pod] for reserve in eviction.claimed]
        paid = [([model.pods[evict.pod]], evict.whole_gang) for evict in eviction.victims]
        just_bound = {key for key, bind in model.binds.items() if bind.session == eviction.victims[0].session}
        for other in [] if checker.holds_more_than_room(model) else checker.preemptable_sets(model, eviction.job):
            victims = checker.pods_in(other)
            if checker.is_cheaper(model, other, paid) and not any(pod.key in just_bound for pod in victims):
                assert not checker.makes_room(model, eviction.job, pods, victims)

    # Few clusters leave a real choice between fewer and less important victims, so each example tries several.
    for one in (setting, *(crowded(seed + i, setting.config, plain=True, queue_count=1) for i in range(4))):
        with_work_done(one, seed).world(each_eviction(check)).schedule()


def check_protections(eviction):
    model = eviction.before
    for evict in eviction.victims:
        reclaim = evict.action.endswith("reclaim")
        flag = "no flag" if evict.action.startswith("gang") else "enableReclaimable" if reclaim else "enablePreemptable"
        pod = model.pods[evict.pod]
        assert not checker.is_protected(model, pod, flag)
        assert (evict.queue != model.queue_of(eviction.job)) == reclaim
        if model.has("gang", flag):
            left = [other for other, _ in eviction.after.running() if job_of(other) == evict.job]
            assert not left or checker.reaches_minimum(model, evict.job, eviction.after.ready(evict.job))
        if reclaim:
            assert evict.queue not in model.queues or model.queues[evict.queue].reclaimable
        elif model.has("priority", flag):
            assert model.priority(evict.job) <= model.priority(eviction.job)


def check_capacity_shares(eviction):
    model = eviction.before
    reclaimed = [unit for unit in eviction.units() if model.queue_of(job_of(unit[0])) != model.queue_of(eviction.job)]
    for unit in reclaimed if model.has("capacity", "enableReclaimable") else ():
        queue = model.queues[model.queue_of(job_of(unit[0]))]
        held, used = model.allocated(queue.name), sum(map(request, unit), Counter())
        stated = {name: amount for name, amount in (queue.guarantee | queue.deserved).items() if used[name]}
        total = sum((Counter(node.allocatable) for node in model.nodes.values() if node.ready), Counter())
        clipped = any(
            amount > min(queue.capability.get(name, amount), total[name] - 4000 * (name == "cpu"))
            for name, amount in stated.items()
        )
        assert clipped or not stated or any(held[name] > amount for name, amount in stated.items())
        assert all(eviction.after.allocated(queue.name)[name] >= amount for name, amount in queue.guarantee.items())


def check_budgets_and_cooldowns(model, decisions):
    """These hold whatever the eviction is for."""
    model = model.copy()
    for decision in decisions:
        model.record(decision)
        if isinstance(decision, Evict):
            pod = model.pods[decision.pod]
            assert pod.preemptable
            assert not (model.entry("cdp") and pod.phase == "Running" and (pod.cooldown_until_us or 0) > model.now_us)
            for budget in model.objects.get("PodDisruptionBudget", {}).values() if model.entry("pdb") else ():
                if budget.namespace == pod.namespace and checker.matches(budget.selector, pod.labels):
                    gone = [
                        other for other, _ in model.now() if other.key in model.evictions and other.group == pod.group
                    ]
                    assert len(gone) <= budget.allowed
    for evict in (evict for evict in of_type(decisions, Evict) if evict.action == "shuffle" and model.entry("gang")):
        assert model.pods[evict.pod].namespace != "kube-system"
        left = [pod for pod, _ in model.running() if job_of(pod) == evict.job]
        assert not left or checker.reaches_minimum(model, evict.job, model.ready(evict.job))


@given(settings(), events)
def test_law_6_protections_hold_whatever_the_tier(setting, happenings):
    checks = each_eviction(check_protections), each_eviction(check_capacity_shares), check_budgets_and_cooldowns
    play(setting.world(*checks), happenings)


@given(st.permutations(["priority", "conformance", "gang"]), st.integers(1, 3))
def test_law_6_protections_of_one_tier_hold_against_the_votes_of_another(plugins, cut):
    """Random settings seldom have a system pod as the only victim that would do."""
    config = build.config("allocate, preempt", *filter(None, (" ".join(plugins[:cut]), " ".join(plugins[cut:]))))
    world = World(config, build.node("n", cpu=2), *map(build.priority_class, (1, 9)))
    for namespace in ("kube-system", "ns"):
        world.put(build.job("low", 1, minimum=0, namespace=namespace, on="n", priority=1, cpu=1))
    world.put([build.job(f"high{number}", 1, priority=9, cpu=1) for number in range(2)])
    assert [evict.job for evict in of_type(world.schedule(), Evict)] == ["ns/low"]


@given(st.integers(0, 3), st.lists(st.integers(1, 2), min_size=2, max_size=4), st.booleans())
def test_law_6_protections_of_a_budget_hold_across_claims_and_sessions(allowed, sizes, one_by_one):
    """Random settings seldom have two claimants after the pods of one budget."""
    config = build.config("enqueue, allocate, preempt", "priority gang pdb", "predicates")
    budget = PodDisruptionBudget(name="low", namespace="ns", selector=build.selector(job="low"), allowed=allowed)
    world = World(config, build.node("n", cpu=8), *map(build.priority_class, (1, 9)), budget)
    world.observers.append(check_budgets_and_cooldowns)
    world.put(build.job("low", 8, minimum=0, on="n", priority=1, cpu=1))
    for number, size in enumerate(sizes):
        world.put(build.job(f"high{number}", size, priority=9, cpu=1))
        if one_by_one:
            world.schedule()
    world.schedule()
    assert (min(sizes) <= allowed) <= len(of_type(world.decisions, Evict)) <= allowed


@given(st.lists(st.integers(0, 3), min_size=3, max_size=3), st.integers(1, 9))
def test_law_10_all_that_several_budgets_allow_on_a_node_is_found(allowed, cpu):
    """There are too many victims for the exhaustive search to make up for a node that is wrongly passed over."""
    config = build.config("enqueue, allocate, preempt", "priority gang pdb", "predicates")
    world = World(config, build.node("n", cpu=18), *map(build.priority_class, (1, 9)))
    for name, count in zip("abc", allowed, strict=True):
        world.put(PodDisruptionBudget(name=name, namespace="ns", selector=build.selector(job=name), allowed=count))
        world.put(build.job(name, 6, minimum=0, on="n", priority=1, cpu=1))
    world.put(build.job("high", 1, priority=9, cpu=cpu))
    assert len(of_type(world.schedule(), Evict)) == (cpu if cpu <= sum(allowed) else 0)


@given(settings(CAPACITY_CONFIG, plain=True), jobs("late", [], ["a"], plain=True, priorities=(1,)))
def test_law_7_freed_room_is_held_through_slow_victims_newcomers_and_a_restart(setting, latecomer):
    world = setting.world()
    world.schedule()
    held = set(world.model.reservations)
    mark = len(world.decisions)
    world.put(latecomer)
    for _ in range(2):
        world.wait(60)
        world.schedule()
        world.restart()
    meanwhile = world.decisions[mark:]
    assert [evict for evict in of_type(meanwhile, Evict) if not evict.for_job.endswith("/late")] == []
    world.end_victims()
    world.schedule()
    outranked = {release.pod for release in of_type(world.decisions[mark:], Release) if release.reason == "Outranked"}
    assert held - outranked <= set(world.model.binds)


@given(st.one_of(rivals(), settings()))
def test_law_8_with_fixed_demand_evictions_stop(setting):
    check_evictions_stop(setting)


@pytest.mark.parametrize(
    ("seed", "config"),
    [
        (6434, build.helm(ALL_ACTIONS, "capacity")),
        (9509, build.config(ALL_ACTIONS, "priority conformance", "gang", f"capacity {REST}")),
    ],
)
def test_law_8_evictions_stop_where_no_single_vote_sees_a_circle(seed, config):
    check_evictions_stop(crowded(seed, config))


def test_law_8_circles_end_after_three_losses_whatever_drives_them():
    """The pod of a high priority comes and goes, and each time a middle one takes the node from a low one."""
    config = build.config("allocate, preempt", "priority", "gang:-enablePreemptable predicates")
    world = World(config, build.node("n", cpu=1), *map(build.priority_class, (1, 5, 9)))
    world.put(
        build.job("low", 1, priority=1, cpu=1), build.group("mid", 1, priority=5), build.group("high", 1, priority=9)
    )
    for _ in range(5):
        world.next_round()
        for job in ("mid", "high"):
            world.put(build.pod(job, job, cpu=1, uid=f"{job}-{world.now_us}"))
            for _ in range(3):
                world.next_round()
        for job in ("mid", "high"):
            world.delete("Pod", f"ns/{job}")
    assert [evict.for_job for evict in of_type(world.decisions, Evict)].count("ns/mid") == 3


def check_evictions_stop(setting):
    world = setting.world()
    world.schedule()
    quiet_rounds = 0
    for _ in range(30):
        quiet_rounds = 0 if of_type(world.next_round(), Evict) else quiet_rounds + 1
        if quiet_rounds == 3:
            return
    raise AssertionError(f"still evicting: {of_type(world.decisions, Evict)[-4:]}")
