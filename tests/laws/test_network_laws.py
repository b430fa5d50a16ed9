"""Laws 1, 2, 5 and 10 for jobs with network limits and sub-groups, judged by trying every placement."""

from collections import Counter
from itertools import combinations, product
from random import Random

from hypothesis import given, settings
from hypothesis import strategies as st

from tephra_events import Bind, Evict, Reserve
from tephra_events.model.constraints import NetworkLimit
from tests.laws import checker
from tests.laws.strategies import events, play
from tests.support import build
from tests.support.world import World, of_type

RACKS = {"r0": {"n0", "n1"}, "r1": {"n2", "n3"}, "r2": {"n4"}}
DOMAINS = {1: list(RACKS.values()), 2: [RACKS["r0"] | RACKS["r1"], RACKS["r2"]]}
JOB = "ns/new"


def cluster(random, actions, *, residents, shortcuts=True):
    plugin = random.choice(["network-topology-aware", "network-topology-aware", ""])
    config = build.config(actions, "priority gang conformance", f"predicates nodeorder {plugin}")
    config["configurations"] = [{"name": "reserve", "arguments": {"after": "0s"}}]
    room = {f"n{i}": random.randint(2, 4) for i in range(5)}
    objects = [*(build.node(name, cpu=cpu) for name, cpu in room.items()), *map(build.priority_class, (1, 9))]
    objects += [build.hypernode(name, 1, *sorted(nodes)) for name, nodes in RACKS.items()]
    objects.append(build.hypernode("spine", 2, children=("r0", "r1")))
    for i in range(residents):
        node = random.choice([name for name, cpu in room.items() if cpu] or [None])
        if node:
            cpu = random.randint(1, room[node])
            room[node] -= cpu
            objects.append(build.job(f"old{i}", 1, minimum=0, priority=random.choice([1, 1, 1, 9]), cpu=cpu, on=node))
    return World(config, *objects, shortcuts=shortcuts)


def newcomer(random, name="new"):
    count, size = random.randint(2, 4), random.randint(1, 2)
    sizes = [random.randint(1, 3), random.randint(1, 3)] if random.random() < 0.5 else [random.randint(1, 3)] * 2
    policies = random.choice(
        [(), build.sub_groups(size, random.randint(0, count // size), random.choice([1, 1, None]))]
    )
    network = NetworkLimit(tier=random.choice([1, 2, 2, 3] if policies else [1, 1, 2]))
    rules = random.choice([build.Constraints(), build.Constraints(), build.apart(name)])
    pods = [
        build.pod(f"{name}-w-{i}", name, labels={"part": str(i // size)}, cpu=sizes[i % 2], constraints=rules)
        for i in range(count)
    ]
    minimum = random.choice([count, count, count - 1])
    return [build.group(name, minimum, priority=9, network=network, sub_groups=policies), *pods]


def together(placed, network):
    nodes = {node for _, node in placed}
    return not (network and nodes) or network.tier > 2 or any(nodes <= domain for domain in DOMAINS[network.tier])


def sub_groups_of(placed):
    parts = {}
    for pod, node in placed:
        parts.setdefault(pod.labels["part"], []).append((pod, node))
    return parts.values()


def within_limits(group, placed):
    inner = (together(part, policy.network) for policy in group.sub_groups for part in sub_groups_of(placed))
    return together(placed, group.network) and all(inner)


def is_whole(group, placed):
    sizes = [len(part) for part in sub_groups_of(placed)]
    complete = (len(sizes) >= p.min_groups and min(sizes, default=0) >= p.size for p in group.sub_groups)
    return len(placed) >= group.min_member and all(complete)


def could_start(model, others, pods=None):
    group, used = model.groups[JOB], Counter()
    for pod, node in others:
        used[node] += pod.requests["cpu"]
    members = pods or model.members(JOB)
    for nodes in product([*model.nodes, *([] if pods else [None])], repeat=len(members)):
        placed = [(pod, node) for pod, node in zip(members, nodes, strict=True) if node]
        if members[0].constraints.anti_affinity and len({node for _, node in placed}) < len(placed):
            continue
        roomy = (
            used[n] + sum(p.requests["cpu"] for p, at in placed if at == n) <= model.nodes[n].allocatable["cpu"]
            for _, n in placed
        )
        if all(roomy) and is_whole(group, placed) and within_limits(group, placed):
            return True
    return False


@settings(max_examples=60)
@given(st.integers(0, 2**32), events)
def test_law_1_a_hard_limit_is_never_broken_and_sub_groups_start_whole(seed, happenings):
    def observe(model, decisions):
        model = model.copy()
        for decision in decisions:
            model.record(decision)
        for job in {d.job for d in of_type(decisions, Bind | Reserve) if "new" in d.job}:
            placed = [(pod, node) for pod, node in model.later() if pod in model.members(job) and node in model.nodes]
            assert within_limits(model.groups[job], placed)
        for bind in (bind for bind in of_type(decisions, Bind) if "new" in bind.job):
            peers = [pod for pod in model.ready(bind.job) if pod.labels == model.pods[bind.pod].labels]
            assert all(len(peers) >= policy.size for policy in model.groups[bind.job].sub_groups)

    def history(shortcuts):
        random = Random(seed)
        world = cluster(random, "allocate, preempt, reserve", residents=random.randint(0, 8), shortcuts=shortcuts)
        world.observers.append(observe)
        world.put(newcomer(random), newcomer(random, "newer"))
        return [(type(d), d.pod, d.node) for d in of_type(play(world, happenings).decisions, Bind | Evict | Reserve)]

    assert history(shortcuts=True) == history(shortcuts=False)


@given(st.integers(0, 2**32))
def test_law_10_a_job_is_placed_exactly_if_it_fits_an_allowed_domain(seed):
    random = Random(seed)
    world = cluster(random, "allocate", residents=random.randint(0, 4))
    world.put(newcomer(random))
    fits, ever = could_start(world.model, world.model.now()), could_start(world.model, [])
    assert bool(of_type(world.schedule(), Bind)) == fits
    assert not ever or world.model.statuses[JOB].reason != "NeverFits"


@given(st.integers(0, 2**32))
def test_law_5_preempt_frees_a_domain_if_it_can_and_with_the_fewest_victims(seed):
    random = Random(seed)
    world = cluster(random, "allocate, preempt", residents=7)
    world.configure(world.model.config | {"tephra": {"victimCost": "pods"}})
    world.put(newcomer(random))
    before = world.model.copy()
    lower = [pod for pod, _ in before.now() if before.priority(f"ns/{pod.group}") == 1]
    decisions = world.schedule()
    assert bool(of_type(decisions, Bind | Reserve)) == could_start(before, checker.without(before.now(), lower))
    if victims := of_type(decisions, Evict):
        claimed = [before.pods[d.pod] for d in of_type(decisions, Reserve) if d.action == "preempt"]
        fewer = combinations(lower, len(victims) - 1)
        assert not any(could_start(before, checker.without(before.now(), others), claimed) for others in fewer)
