"""The laws, device by device, on clusters with dynamic resource allocation."""

from random import Random

from hypothesis import given
from msgspec.structs import replace

from tephra_daemon.engine import Engine
from tephra_events import Bind, Release
from tephra_replay.verify import verify
from tests.laws import checker, claim_checker
from tests.laws.card_strategies import PREEMPTING, seeds
from tests.laws.claim_strategies import play, with_claims
from tests.laws.test_binding_laws import each_bind
from tests.laws.test_card_laws import moves, no_cheaper_victims
from tests.laws.test_eviction_laws import check_evictions_stop, check_protections, each_eviction
from tests.laws.test_history_laws import examples
from tests.laws.test_replay_laws import through_bytes, totals
from tests.support import build, dra
from tests.support.model import job_of
from tests.support.world import World, of_type


def without_capability(setting):
    return setting._replace(fixtures=[*setting.fixtures, build.queue("a")])


@given(seeds)
def test_law_1_claims_get_devices_that_suit_them_and_that_no_other_claim_has(seed):
    def check(model, bind, pod):
        assert claim_checker.is_legal(model, pod, bind.node, bind.devices, claim_checker.now(model))
        # The gang's other reservations are bound or released by the same statement.
        others = claim_checker.later(model, gone=model.reserved(bind.job))
        assert claim_checker.is_legal(model, pod, bind.node, bind.devices, others)

    play(with_claims(seed).world(each_bind(check)), seed)


@examples(45)
@given(seeds)
def test_law_3_claims_are_charged_for_the_devices_that_they_get(seed):
    def check(model, bind, pod):
        before = claim_checker.charged(model, bind.queue, model.running())
        model = model.copy()
        model.record(bind)
        after = claim_checker.charged(model, bind.queue, model.running())
        if after > before and bind.queue in model.queues:
            assert after <= model.queues[bind.queue].capability.get(dra.GPUS, after), pod.key

    setting = with_claims(seed)
    capped = build.queue("a", capability={dra.GPUS: 1 + seed % 4})
    play(setting._replace(fixtures=[*setting.fixtures, capped]).world(each_bind(check)), seed)


@given(seeds)
def test_law_4_claims_evict_only_for_a_whole_gang_that_then_has_its_devices(seed):
    def check(eviction):
        after, pods = eviction.after, [eviction.after.pods[reserve.pod] for reserve in eviction.claimed]
        for pod, reserve in zip(pods, eviction.claimed, strict=True):
            held = claim_checker.later(after, gone=[pod])
            assert eviction.outranked or claim_checker.is_legal(after, pod, reserve.node, reserve.devices, held)
        assert pods
        assert checker.reaches_minimum(after, eviction.job, after.ready(eviction.job) + after.reserved(eviction.job))
        check_protections(eviction)

    play(with_claims(seed).world(each_eviction(check)), seed)


@given(seeds)
def test_law_5_claims_evict_the_victims_that_are_preferred_and_no_more(seed):
    with_claims(seed, PREEMPTING, "a").world(no_cheaper_victims(claim_checker)).schedule()


@examples(45)
@given(seeds)
def test_law_7_claims_keep_their_devices_until_the_victims_claims_are_cleared(seed):
    """The victims come back, to the same claims. The newcomers have the lowest priority."""
    world = with_claims(seed, PREEMPTING, "a").world()
    world.schedule()
    held = set(world.model.reservations)
    for step in (lambda: world.put(dra.job("late", 2, minimum=1, queue="a")), world.end_victims, world.clear_claims):
        step()
        world.wait(60)
        world.schedule()
        world.restart()
    outranked = {release.pod for release in of_type(world.decisions, Release) if release.reason == "Outranked"}
    assert held - outranked <= set(world.model.binds)


@examples(45)
@given(seeds)
def test_law_8_claims_stop_evicting_each_other(seed):
    check_evictions_stop(with_claims(seed))


@given(seeds)
def test_law_10_claims_are_allocated_if_any_choice_of_devices_and_of_victims_will_do(seed):
    world = without_capability(with_claims(seed, PREEMPTING, "a")).world()
    world.schedule()
    model = world.model
    unserved = [(job, pods) for job in model.statuses for pods in checker.minimums(model, job) if pods]
    for job, pods in unserved:
        for victims in map(checker.pods_in, checker.preemptable_sets(model, job)):
            assert not claim_checker.can_place(model, pods, claim_checker.later(model, gone=victims)), (job, victims)
        if model.statuses[job].reason == "NeverFits":
            others = [pod for pod in model.pods.values() if job_of(pod) != job]
            assert not claim_checker.can_place(model, pods, claim_checker.later(model, gone=others))


@examples(30)
@given(seeds)
def test_law_10_claims_of_a_gang_that_has_one_solution_are_solved_together(seed):
    """The first free device for each pod in turn is seldom the one that the others leave to it."""
    random = Random(seed)
    models = [f"M{index}" for index in range(random.randint(4, 7))]
    wanted = [[model, random.choice(models)] for model in random.sample(models, len(models))]
    selectors = [(f"device.attributes['{dra.DRIVER}'].model in {names}",) for names in wanted]
    templates = [dra.template(f"t{i}", dra.option(selectors=one)) for i, one in enumerate(selectors)]
    pods = [build.pod(f"j-w-{i}", "j", **dra.from_template(f"t{i}")) for i in range(len(models))]
    world = World(build.helm(), dra.node("n", *models), dra.GPU_CLASS, build.group("j", len(pods)), templates, pods)
    assert len(of_type(world.schedule(), Bind)) == len(pods)


@examples(30)
@given(seeds)
def test_law_11_claims_are_the_same_after_a_rebuild_and_without_shortcuts(seed):
    world = with_claims(seed).world()

    def compare(_model, _decisions):
        rebuilt = Engine(through_bytes(world.engine.checkpoint()))
        assert totals(rebuilt) == totals(world.engine)
        assert holders(rebuilt) == holders(world.engine)

    def holders(engine):
        return {name: sorted(h.key for h in held) for name, held in engine.cluster.claims.use.holders.items()}

    world.observers.append(compare)
    assert moves(play(world, seed)) == moves(play(with_claims(seed).world(shortcuts=False), seed))
    assert verify(world.run).failure is None


@examples(30)
@given(seeds)
def test_law_12_claims_do_not_depend_on_the_order_in_which_objects_arrive(seed):
    world = with_claims(seed).world()
    objects = [replace(found, uid=found.key) for kind in world.model.objects.values() for found in kind.values()]
    orders = objects, Random(seed).sample(objects, len(objects))
    first, second = (World(world.model.config, *order) for order in orders)
    for one in (first, second):
        one.schedule()
    assert moves(first) == moves(second)
    assert all(totals(first.engine)[part] == totals(second.engine)[part] for part in ("nodes", "queues", "jobs"))


@examples(12)
@given(seeds)
def test_law_14_claims_for_a_whole_node_are_met_under_endless_small_arrivals(seed):
    """The small pods' class is not known until they have a device, so no total keeps them off."""
    random, config = Random(seed), build.helm("enqueue, allocate, reserve")
    config["configurations"] = [{"name": "reserve", "arguments": {"after": "1m"}}]
    count, either = random.randint(3, 6), [dra.option(device_class="other"), dra.option()]
    world, ends = World(config, dra.node("n", *["T4"] * count, cpu=64), dra.GPU_CLASS), {}
    world.put(replace(dra.GPU_CLASS, name="other"))
    for tick in range(9):
        for job in [job for job, end in ends.items() if end == tick]:
            world.finish(job)
        world.put(*(dra.job(f"small{tick}{i}", 1, either) for i in range(count)))
        world.put(*dra.job("large", 1, dra.option(count=count)) * (tick == 1))
        ends |= {bind.job: tick + random.randint(2, 6) for bind in of_type(world.schedule(), Bind)}
        world.start_bound_pods()
        world.wait(60)
    assert "ns/large" in ends


@examples(45)
@given(seeds)
def test_law_1_numa_nodes_are_never_given_more_cpus_than_they_have_free(seed):
    """The kubelet pins what was picked, and its exporter reports that at random times."""
    random = Random(seed)
    policy = random.choice(["single-numa-node", "restricted"])

    def pinned_on(placed, name, numa_node):
        picks = (
            (model.binds[pod.key].numa if pod.key in model.binds else pod.devices) for pod, on in placed if on == name
        )
        return sum(pick.cpus for own in picks for pick in own if pick.device == str(numa_node))

    def report(name):
        started = [(pod, on) for pod, on in model.now() if pod.node]
        left = (cpus - pinned_on(started, name, index) for index, cpus in enumerate(free[name]))
        world.put(dra.numatopology(name, *left, policy=policy))

    world = dra.ClaimWorld(dra.numa_aware(build.helm()), [build.node(name, cpu=64) for name in "ab"])
    model, free = world.model, {name: [random.randint(4, 8), 8] for name in "ab"}
    for turn in range(6):
        for name in free if not turn else random.sample(sorted(free), random.randint(0, 2)):
            report(name)
        world.put(build.job(f"j{turn}", random.randint(1, 3), **dra.pinning(*random.choices([1, 2, 3, 5, 9], k=2))))
        for bind in of_type(world.schedule(), Bind):
            assert sum(pick.cpus for pick in bind.numa) == sum(model.pods[bind.pod].pinned_cpus)
        assert all(pinned_on(model.now(), name, i) <= cpus for name in free for i, cpus in enumerate(free[name]))
        if random.random() < 0.6:
            world.start_bound_pods()
        if random.random() < 0.3:
            world.finish(random.choice(sorted(model.groups)))
