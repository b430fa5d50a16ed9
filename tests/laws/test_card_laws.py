"""The laws, card by card, on clusters whose GPUs are shared."""

from random import Random

from hypothesis import given
from msgspec.structs import replace

from tephra_daemon.engine import Engine
from tephra_events import Bind, Evict, Release, Reserve
from tephra_replay.verify import verify
from tests.laws import card_checker, checker
from tests.laws.card_strategies import PREEMPTING, play, seeds, shared
from tests.laws.test_binding_laws import each_bind
from tests.laws.test_eviction_laws import check_evictions_stop, check_protections, each_eviction
from tests.laws.test_history_laws import examples
from tests.laws.test_replay_laws import through_bytes, totals
from tests.support import build, cards
from tests.support.model import job_of
from tests.support.world import World, of_type


def moves(world):
    found = of_type(world.decisions, Bind | Evict | Reserve | Release)
    return [(type(d), d.session, d.pod, d.node, getattr(d, "devices", ())) for d in found]


@given(seeds)
def test_law_1_cards_hold_every_bind_now_and_once_reserved_pods_have_come(seed):
    def check(model, bind, pod):
        assert card_checker.is_legal(model, pod, bind.node, bind.devices, card_checker.now(model))
        # The gang's other reservations on that node are bound or released by the same statement.
        others = card_checker.later(model, gone=model.reserved(bind.job))
        assert card_checker.is_legal(model, pod, bind.node, bind.devices, others)

    play(shared(seed).world(each_bind(check)), seed)


@examples(45)
@given(seeds)
def test_law_3_cards_are_charged_to_their_queue_at_their_real_size(seed):
    def check(model, bind, _):
        own = [h for h in card_checker.now(model) if model.queue_of(job_of(h[0])) == bind.queue]
        held = [(node, devices) for pod, node, devices in own if not model.is_leaving(pod)]
        taken = sum(card_checker.memory_taken(model, *one) for one in (*held, (bind.node, bind.devices)))
        assert bind.queue not in model.queues or taken <= model.queues[bind.queue].capability.get(cards.MEMORY, taken)

    setting = shared(seed)
    capped = build.queue("a", capability={cards.MEMORY: 10 + seed % 20})
    play(setting._replace(fixtures=[*setting.fixtures, capped]).world(each_bind(check)), seed)


@given(seeds)
def test_law_4_cards_are_freed_only_for_a_whole_gang_that_then_fits_them(seed):
    def check(eviction):
        after, pods = eviction.after, [eviction.after.pods[reserve.pod] for reserve in eviction.claimed]
        held = card_checker.later(after, gone=pods)
        for pod, reserve in zip(pods, eviction.claimed, strict=True):
            assert eviction.outranked or card_checker.is_legal(after, pod, reserve.node, reserve.devices, held)
            held.append((pod, reserve.node, reserve.devices))
        assert pods
        assert checker.reaches_minimum(after, eviction.job, after.ready(eviction.job) + after.reserved(eviction.job))
        check_protections(eviction)

    play(shared(seed).world(each_eviction(check)), seed)


def no_cheaper_victims(devices):
    """A check of law 5, by the checker of one kind of device."""

    def check(eviction):
        model = eviction.before
        pods = [model.pods[reserve.pod] for reserve in eviction.claimed]
        paid = [([model.pods[evict.pod]], evict.whole_gang) for evict in eviction.victims]
        just_bound = {key for key, bind in model.binds.items() if bind.session == eviction.victims[0].session}
        for other in checker.preemptable_sets(model, eviction.job):
            victims = checker.pods_in(other)
            if checker.is_cheaper(model, other, paid) and not any(pod.key in just_bound for pod in victims):
                assert not devices.can_place(model, pods, devices.later(model, gone=victims))

    return each_eviction(check)


@given(seeds)
def test_law_5_cards_are_freed_by_the_victims_that_are_preferred_and_no_more(seed):
    shared(seed, PREEMPTING, "a").world(no_cheaper_victims(card_checker)).schedule()


@examples(45)
@given(seeds)
def test_law_7_cards_stay_reserved_through_slow_victims_newcomers_and_a_restart(seed):
    """The newcomers have the lowest priority, since a pod is not bound if a waiting job would evict it."""
    world = shared(seed, PREEMPTING, "a").world()
    world.schedule()
    held = set(world.model.reservations)
    for index, size in enumerate(({"memory": 2}, {"memory": 2, "cores": 50}, {"memory": 4, "cores": 50})):
        world.put(build.job(f"late{index}", 2, minimum=1, queue="a", **cards.asking(**size)))
        world.wait(60)
        world.schedule()
        world.restart()
    world.end_victims()
    world.schedule()
    outranked = {release.pod for release in of_type(world.decisions, Release) if release.reason == "Outranked"}
    assert held - outranked <= set(world.model.binds)


@examples(45)
@given(seeds)
def test_law_8_cards_stop_changing_hands(seed):
    check_evictions_stop(shared(seed))


@given(seeds)
def test_law_10_cards_are_found_if_any_choice_of_them_and_of_victims_will_do(seed):
    world = shared(seed, PREEMPTING, "a").world()
    world.schedule()
    model = world.model
    unserved = [(job, pods) for job in model.statuses for pods in checker.minimums(model, job) if pods]
    for job, pods in unserved:
        for victims in map(checker.pods_in, checker.preemptable_sets(model, job)):
            assert not card_checker.can_place(model, pods, card_checker.later(model, gone=victims)), (job, victims)
        if model.statuses[job].reason == "NeverFits":
            assert not card_checker.can_place(model, pods, [h for h in card_checker.now(model) if job_of(h[0]) == job])


@given(seeds)
def test_law_10_cards_that_a_gang_fills_exactly_are_found(seed):
    """Each card is cut into pods at random, so a placement exists. The best card for each pod in turn seldom is it."""
    random = Random(seed)
    cuts = [random.choice([(7, 5, 4), (6, 6, 4), (8, 5, 3), (10, 6), (9, 7)]) for _ in range(random.randint(2, 3))]
    sizes = random.sample([size for cut in cuts for size in cut], sum(map(len, cuts)))
    pods = [build.pod(f"j-w-{i}", "j", **cards.asking(memory=size)) for i, size in enumerate(sizes)]
    config = cards.shared(build.helm(), VGPUEnable=True, SchedulePolicy=random.choice(["binpack", "spread"]))
    world = World(config, cards.node("n", *[16] * len(cuts)), build.group("j", len(pods)), pods)
    assert len(of_type(world.schedule(), Bind)) == len(pods)


@examples(30)
@given(seeds)
def test_law_11_cards_are_the_same_after_a_rebuild_and_without_shortcuts(seed):
    world = shared(seed).world()

    def compare(_model, _decisions):
        rebuilt = Engine(through_bytes(world.engine.checkpoint()))
        assert totals(rebuilt) == totals(world.engine)
        assert {k: t.devices for k, t in rebuilt.cluster.tasks.items()} == {
            k: t.devices for k, t in world.engine.cluster.tasks.items()
        }

    world.observers.append(compare)
    assert moves(play(world, seed)) == moves(play(shared(seed).world(shortcuts=False), seed))
    assert verify(world.run).failure is None


@examples(30)
@given(seeds)
def test_law_12_cards_do_not_depend_on_the_order_in_which_objects_arrive(seed):
    world = shared(seed).world()
    objects = [replace(found, uid=found.key) for kind in world.model.objects.values() for found in kind.values()]
    orders = objects, Random(seed).sample(objects, len(objects))
    first, second = (World(world.model.config, *order) for order in orders)
    for one in (first, second):
        one.schedule()
    assert moves(first) == moves(second)
    assert all(totals(first.engine)[part] == totals(second.engine)[part] for part in ("nodes", "queues", "jobs"))


@examples(12)
@given(seeds)
def test_law_14_cards_come_free_for_a_large_pod_under_endless_small_arrivals(seed):
    random, config = (
        Random(seed),
        cards.shared(build.helm("enqueue, allocate, reserve"), VGPUEnable=True, SchedulePolicy="spread"),
    )
    config["configurations"] = [{"name": "reserve", "arguments": {"after": "1m"}}]
    world, ends = World(config, cards.node("n", *[16] * (count := random.randint(3, 6)), cpu=64)), {}
    for tick in range(9):
        for job in [job for job, end in ends.items() if end == tick]:
            world.finish(job)
        arriving = count * (2 if tick else 4)
        world.put(*(build.job(f"small{tick}{i}", 1, **cards.asking(memory=4)) for i in range(arriving)))
        world.put(*build.job("large", 1, **cards.asking(memory=14)) * (tick == 1))
        ends |= {bind.job: tick + random.randint(2, 6) for bind in of_type(world.schedule(), Bind)}
        world.start_bound_pods()
        world.wait(60)
    assert "ns/large" in ends
