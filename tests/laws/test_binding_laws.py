"""Laws 1 to 3, 9 and 10: what is bound, and that what can be bound is."""

from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from tephra_events import Bind, Discard, Evict, JobStatus, Release, Reserve
from tests.laws import checker
from tests.laws.strategies import ALL_ACTIONS, GANG_CONFIG, PREEMPT_CONFIG, REST, events, play, settings
from tests.support import build
from tests.support.model import request
from tests.support.world import of_type


def each_bind(check):
    """An observer that calls `check` with each Bind and the cluster just before it."""

    def observe(model, decisions):
        model = model.copy()
        for decision in decisions:
            if isinstance(decision, Bind):
                model.reservations.pop(decision.pod, None)
                check(model, decision, model.pods[decision.pod])
            model.record(decision)

    return observe


@given(settings(), events)
def test_law_1_no_bind_overfills_a_node_or_breaks_a_predicate(setting, happenings):
    def check(model, bind, pod):
        assert model.place_of(pod) is None, "bound twice"
        assert checker.fits(model, pod, bind.node, model.now(), for_spread=model.running())
        assert checker.suits_the_policies(model, pod, model.nodes[bind.node])

    play(setting.world(each_bind(check)), happenings)


# The head comes last in task order, and the workers alone would reach minMember.
ROLES = [
    build.group("roles", 2, queue="a", priority=9, min_role_member={"head": 1}),
    *(build.pod(f"roles-w-{i}", "roles", role="worker", cpu="500m") for i in range(2)),
    build.pod("roles-head-9", "roles", role="head", cpu=3),
]


@given(settings(), events)
def test_law_2_a_sessions_binds_leave_a_gang_at_its_minimum(setting, happenings):
    def observe(model, decisions):
        if model.has("gang", "enableJobReady"):
            for bind in (bound := of_type(decisions, Bind)):
                pods = model.ready(bind.job) + [model.pods[other.pod] for other in bound if other.job == bind.job]
                assert checker.reaches_minimum(model, bind.job, pods)

    play(setting._replace(newcomers=[*setting.newcomers, ROLES]).world(observe), happenings)


@given(settings(), events)
def test_law_3_no_bind_takes_a_queue_over_its_capability(setting, happenings):
    def check(model, bind, pod):
        if model.has("capacity", "enabledAllocatable") or model.has("proportion", "enabledAllocatable"):
            assert checker.within_capability(
                model, bind.queue, model.allocated(bind.queue, model.running()), request(pod)
            )
        parent = model.queues[bind.queue].parent if bind.queue in model.queues else ""
        if parent and model.entry("capacity").get("enableHierarchy"):
            children = (queue.name for queue in model.queues.values() if queue.parent == parent)
            used = sum((model.allocated(child, model.running()) for child in children), Counter())
            assert checker.within_capability(model, parent, used, request(pod))

    play(setting.world(each_bind(check)), happenings)


HOPELESS = st.sampled_from(
    [
        {"size": 1, "cpu": 7},
        {"size": 19, "cpu": 1},
        {"size": 4, "cpu": 1, "constraints": build.apart("dead")},
        {"size": 2, "gpu": 1, "constraints": build.Constraints(node_selector=build.selector(disk="tape"))},
    ]
)


@given(settings(GANG_CONFIG), HOPELESS, st.booleans())
def test_law_9_a_job_that_can_never_fit_costs_the_others_nothing(setting, hopeless, lends):
    setting = setting._replace(config=setting.config | {"tephra": {"lendShares": lends}})  # a hard cap shows any charge
    queue = setting.residents[0][0].queue
    dead = build.job("dead", queue=queue, priority=9, min_resources=build.amounts(cpu=4), **hopeless)
    plain, burdened = setting.world(), setting._replace(residents=[*setting.residents, dead]).world()
    for world in (plain, burdened):
        world.schedule()
        world.next_round()

    def moves(world):
        return [(type(d), d.pod, d.node) for d in of_type(world.decisions, Bind | Evict | Reserve | Release)]

    assert moves(burdened) == moves(plain)
    status = burdened.model.statuses["ns/dead"]
    assert (status.phase, status.reason) == ("Inqueue", "NeverFits")
    discards = Counter(d.action for d in of_type(burdened.decisions, Discard) if d.job == "ns/dead")
    assert discards == Counter(
        a for a in setting.config["actions"].split(", ") if a.endswith(("allocate", "preempt", "reclaim"))
    )


@given(settings(st.just(build.config("enqueue, allocate, backfill", "gang", f"overcommit {REST}"))), st.integers(4, 12))
def test_law_9_overcommit_refuses_no_job_that_could_be_bound_now(setting, backlog_cpus):
    backlog = [
        build.group(f"backlog{i}", 1, queue="a", priority=9, min_resources=build.amounts(cpu=1))
        for i in range(backlog_cpus)
    ]
    world = setting._replace(residents=backlog).world()
    world.schedule()
    model = world.model
    for job in (job for job, status in model.statuses.items() if status.reason == "Overcommitted"):
        assert not any(checker.can_place(model, pods, model.now()) for pods in checker.minimums(model, job) if pods)


def unserved(world):
    """Jobs below their minimum, with each set of pods that would bring them to it."""
    model = world.model
    if checker.holds_more_than_room(model):
        return []
    admitted = (job for job, status in model.statuses.items() if status.phase != "Pending")
    return [(job, pods) for job in admitted for pods in checker.minimums(model, job) if pods]


@given(settings(PREEMPT_CONFIG, guarantees=False))
def test_law_10_a_job_with_a_legal_placement_gets_one(setting):
    world = setting.world()
    world.schedule()
    model = world.model
    for job, pods in unserved(world):
        for victims in checker.preemptable_sets(model, job):
            assert not checker.makes_room(model, job, pods, checker.pods_in(victims)), (job, victims)


@given(
    settings(
        st.just(build.config("allocate, backfill, reclaim", "gang conformance", f"capacity {REST}")), queue_count=2
    )
)
def test_law_10_a_queue_within_its_deserved_reclaims_from_one_that_deserves_nothing(setting):
    queues = [build.queue("a"), build.queue("b", deserved=build.amounts(cpu=99, gpu=99))]
    world = setting._replace(fixtures=[*setting.fixtures, *queues]).world()
    world.schedule()
    model = world.model
    for job, pods in unserved(world):
        wanted = {name for pod in pods for name in pod.requests}
        if model.queue_of(job) != "b" or not wanted or not checker.within_quota(model, job, pods, model.later()):
            continue
        sets = [[]]
        for other in (other for other in model.groups if model.queue_of(other) == "a"):
            choices = checker.choices_from(model, other, "enableReclaimable", whole_allowed=True)
            useful = [
                pods for pods, whole in choices if (any if whole else all)(wanted & set(p.requests) for p in pods)
            ]
            sets = [[*chosen, *more] for chosen in sets for more in useful]
        assert not any(checker.makes_room(model, job, pods, victims) for victims in sets), job


@given(settings(st.just(build.helm(ALL_ACTIONS, searchBudget=1))), events)
def test_every_job_that_waits_has_a_reason_even_with_no_search_budget(setting, happenings):
    world = play(setting.world(), happenings)
    last = {status.job: status for status in of_type(world.decisions, JobStatus)}
    for job in world.model.groups:
        if world.model.pending(job) or world.model.reserved(job):
            assert last[job].reason
            assert last[job].message
