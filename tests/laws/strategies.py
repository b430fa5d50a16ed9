"""Small random clusters, and things that happen to them."""

from random import Random
from typing import NamedTuple

from hypothesis import strategies as st
from msgspec.structs import replace

from tephra_events import Constraints, HostPort, Taint, Toleration
from tests.laws.policies import with_policies, with_scorers
from tests.support import build
from tests.support.build import HOST, ZONE
from tests.support.world import World

PRIORITIES = (1, 5, 9)
ALL_ACTIONS = "enqueue, allocate, backfill, preempt, reclaim"
REST = "predicates nodeorder binpack"

ANY_CONFIG = st.sampled_from(
    [
        build.helm(ALL_ACTIONS),
        build.helm(ALL_ACTIONS, "capacity"),
        build.config(ALL_ACTIONS, "priority gang conformance", f"overcommit drf proportion {REST}"),
        build.config(ALL_ACTIONS, "priority conformance", "gang", f"capacity {REST}"),
        build.config("reclaim, preempt, allocate, backfill", "gang conformance", f"priority capacity {REST}"),
        build.config("allocate, backfill, preempt, reclaim", "priority", f"drf proportion {REST}"),
        build.config(ALL_ACTIONS, "conformance", "priority:-enablePreemptable gang:-enablePreemptable", REST),
        build.helm(),
    ]
)
GANG_CONFIG = ANY_CONFIG.filter(lambda config: "gang" in str(config))
PREEMPT_CONFIG = st.sampled_from(
    [
        build.config("enqueue, allocate, backfill, preempt", "priority gang conformance", f"capacity {REST}"),
        build.config(
            "allocate, backfill, preempt", "priority:-enableJobStarving conformance", "gang", f"capacity {REST}"
        ),
    ]
)


def rarely(value, otherwise, one_in=6):
    return st.sampled_from([otherwise] * (one_in - 1) + [value])


@st.composite
def nodes(draw, name, plain=False):
    odd = (
        {}
        if plain
        else draw(st.sampled_from([{}] * 12 + [{"cordoned": True}, {"ready": False}, {"taints": (Taint(key="t"),)}]))
    )
    return build.node(
        name,
        cpu=draw(st.sampled_from([4, 2, 6])),
        gpu=draw(st.sampled_from([2, 4, 0])),
        pods=draw(rarely(2, 110)),
        zone=draw(st.sampled_from(["a", "b", "a", "b", None])),
        **odd,
    )


@st.composite
def queues(draw, name, guarantees=True):
    return build.queue(
        name,
        weight=draw(st.integers(1, 3)),
        priority=draw(rarely(1, 0)),
        deserved=draw(
            st.sampled_from([build.amounts(cpu=4, gpu=2), build.amounts(cpu=8, gpu=4), build.amounts(cpu=2), {}])
        ),
        capability=draw(
            st.sampled_from([{}, {}, {}, build.amounts(cpu=4), build.amounts(gpu=2), build.amounts(pods=3)])
        ),
        guarantee=draw(rarely(build.amounts(cpu=2), {})) if guarantees else {},
        reclaimable=draw(rarely(False, True, 10)),
    )


def constraints(own, others):
    subject, key = st.sampled_from([own, own, *others]), st.sampled_from([HOST, ZONE])
    return st.one_of(
        st.just(Constraints()),
        st.sampled_from([Constraints(), Constraints(node_selector=build.selector(**{ZONE: "a"}))]),
        st.sampled_from(
            [Constraints(host_ports=(HostPort(port=80),)), Constraints(tolerations=(Toleration(key="t"),))]
        ),
        st.builds(build.apart, subject, key),
        st.one_of(st.builds(build.near, subject, key), st.builds(build.spread, subject, key)),
    )


@st.composite
def jobs(draw, name, others, queue_names, plain=False, priorities=PRIORITIES):
    """A group and its pods, all waiting. They are of one or two kinds."""
    namespace = draw(rarely("kube-system", "ns", 12))
    pods = []
    for role in ("worker", "head")[: draw(rarely(2, 1, 4))]:
        kind = {
            **draw(
                st.sampled_from([{"cpu": 1}, {"cpu": 2}, {"cpu": 1, "gpu": 1}, {"cpu": 3}, {"gpu": 2}, {"cpu": 4}, {}])
            ),
            "constraints": Constraints() if plain or draw(st.booleans()) else draw(constraints(name, others)),
        }
        for i in range(draw(st.integers(1, 3)) if role == "worker" else 1):
            preemptable = draw(rarely(False, True, 10))
            pods.append(
                build.pod(f"{name}-{role}-{i}", name, namespace=namespace, role=role, preemptable=preemptable, **kind)
            )
    minimum = draw(st.sampled_from([len(pods), 1, max(1, len(pods) - 1), 0]))
    head = build.group(
        name,
        minimum,
        namespace=namespace,
        queue=draw(st.sampled_from(queue_names)),
        priority=draw(st.sampled_from(priorities)),
        min_role_member={pods[-1].role: 1} if draw(st.booleans()) else {},
        min_resources=draw(rarely(build.amounts(cpu=max(minimum, 1) * 2), None, 4)),
    )
    return [head, *pods]


class Setting(NamedTuple):
    """`residents` are scheduled first, to fill the cluster. `newcomers` then find it full."""

    config: dict
    fixtures: list
    residents: list
    newcomers: list
    world_class = World

    def world(self, *observers, shortcuts=True):
        world = self.world_class(self.config, *self.fixtures, *self.residents, shortcuts=shortcuts)
        world.observers += observers
        world.schedule()
        world.wait(30)
        world.start_bound_pods()
        world.put(*self.newcomers)
        return world


def settings(configs=ANY_CONFIG, *, plain=False, guarantees=True, queue_count=None):
    """Mostly crowded clusters, since evictions are where the laws are hardest to keep."""
    full = st.builds(crowded, st.integers(0, 2**32), configs, st.just(plain), st.just(queue_count))
    bare = rarely(_assorted(configs, plain, guarantees, queue_count), full, 3).flatmap(lambda chosen: chosen)
    # A test that names its own configurations searches exhaustively, and models only their rules.
    dress = with_policies if configs in (ANY_CONFIG, GANG_CONFIG) else with_scorers
    return st.builds(lambda setting, seed: dress(setting, seed) if seed % 2 else setting, bare, st.integers(0, 2**32))


def crowded(seed, config, plain=False, queue_count=None):
    """Nodes filled by running jobs of low priority, and newcomers that would fit if they were not there."""
    random = Random(seed)
    names = ["a", "b", "c"][: queue_count or random.choice([1, 2, 2, 3])]
    free = {f"n{i}": {"cpu": random.choice([4, 6]), "gpu": random.choice([2, 4])} for i in range(random.randint(2, 3))}
    fixtures = [build.node(name, zone="aba"[i], **room) for i, (name, room) in enumerate(free.items())]
    for name in names:
        deserved = build.amounts(cpu=random.choice([2, 4]), gpu=1) if name == "a" else build.amounts(cpu=8, gpu=4)
        capability = build.amounts(cpu=random.choice([6, 8])) if random.random() < 0.2 else {}
        fixtures.append(build.queue(name, weight=1 if name == "a" else 3, deserved=deserved, capability=capability))
    residents = [_resident(random, f"old{i}", random.choice([*names, "a", "a"]), free) for i in range(4)]
    newcomers = [_newcomer(random, f"new{i}", random.choice(names), plain) for i in range(random.randint(1, 2))]
    return Setting(config, [*fixtures, *map(build.priority_class, PRIORITIES)], residents, newcomers)


def _resident(random, name, queue, free):
    size = random.choice([{"cpu": 1}, {"cpu": 2}, {"cpu": 2}, {"cpu": 1, "gpu": 1}, {"cpu": 2, "gpu": 2}, {"cpu": 3}])
    namespace = "kube-system" if random.random() < 0.05 else "ns"
    rules = Constraints(host_ports=(HostPort(port=80),)) if name == "old0" else Constraints()
    pods = []
    for i in range(random.randint(1, 3)):
        roomy = [node for node, room in free.items() if all(room[key] >= amount for key, amount in size.items())]
        roomy = [node for node in roomy if not (rules.host_ports and any(pod.node == node for pod in pods))]
        if roomy:
            node = random.choice(roomy)
            free[node] = {key: amount - size.get(key, 0) for key, amount in free[node].items()}
            more = {"role": "worker" if i else "head", "preemptable": random.random() > 0.08, "constraints": rules}
            pods.append(build.pod(f"{name}-w-{i}", name, namespace=namespace, on=node, **size, **more))
    minimum = min(len(pods), random.choice([0, 0, 1, 1, 2, 3]))
    terms = {"queue": queue, "priority": random.choice([1, 1, 5, 5, 9]), "min_role_member": {"head": 1} if pods else {}}
    return [build.group(name, minimum, namespace=namespace, phase="Running", **terms), *pods]


def _newcomer(random, name, queue, plain):
    other, key = random.choice([name, "old1", "old2"]), random.choice([HOST, ZONE])
    port = Constraints(host_ports=(HostPort(port=80),))
    rules = random.choice([port, build.apart(other, key), build.near(other, key), build.spread(other, key)])
    sizes = [{"cpu": 1}, {"cpu": 2}, {"cpu": 3}, {"cpu": 1, "gpu": 2}, {"cpu": 2, "gpu": 1}]
    kind = random.choice(sizes) | ({} if plain or random.random() < 0.5 else {"constraints": rules})
    pods = [build.pod(f"{name}-w-{i}", name, role="worker", **kind) for i in range(random.randint(1, 3))]
    if random.random() < 0.5:
        pods.append(
            build.pod(
                f"{name}-head-0", name, role="head", priority=random.choice([0, 2]), **random.choice([{}, *sizes])
            )
        )
    minimum = random.choice([len(pods), len(pods), max(1, len(pods) - 1), max(1, len(pods) - 2)])
    terms = {"queue": queue, "priority": random.choice([9, 9, 5]), "min_role_member": {pods[-1].role: 1}}
    return [build.group(name, minimum, **terms), *pods]


@st.composite
def _assorted(draw, configs, plain, guarantees, queue_count):
    queue_names = ["a", "b", "c"][: queue_count or draw(st.sampled_from([2, 1, 3]))]
    fixtures = [
        *(draw(nodes(f"n{i}", plain)) for i in range(draw(st.sampled_from([2, 1, 3])))),
        *(draw(queues(name, guarantees)) for name in queue_names),
        *map(build.priority_class, PRIORITIES),
    ]
    old = [f"old{i}" for i in range(draw(st.sampled_from([3, 4, 2])))]
    new = [f"new{i}" for i in range(draw(st.sampled_from([2, 1])))]
    residents = [draw(jobs(name, old + new, [queue_names[0], *queue_names], plain, (1, 1, 5, 9))) for name in old]
    newcomers = [draw(jobs(name, old + new, queue_names[::-1], plain, (9, 5, 9, 1))) for name in new]
    return Setting(draw(configs), fixtures, residents, newcomers)


def rivals():
    queues = st.sampled_from(["capacity", "capacity", "proportion"])
    return st.builds(_rivals, st.integers(0, 2**32), queues.map(lambda name: build.helm(ALL_ACTIONS, name)))


def _rivals(seed, config):
    """Queues that all want more GPUs than they deserve, in pods that are large beside their shares."""
    random = Random(seed)
    names = ["a", "b", "c"][: random.randint(2, 3)]
    fixtures = [build.node(f"n{i}", cpu=32, gpu=random.choice([4, 8])) for i in range(random.randint(1, 2))]
    jobs = []
    for name in names:
        deserved = build.amounts(
            cpu=random.choice([2, 16]), **({"gpu": random.randint(0, 4)} if random.random() < 0.8 else {})
        )
        fixtures.append(build.queue(name, weight=random.randint(1, 3), deserved=deserved))
        for i in range(random.randint(1, 2)):
            size = random.randint(1, 3)
            kind = {"cpu": random.randint(0, 2), "gpu": random.choice([1, 2, 3, 4])}
            jobs.append(build.job(f"{name}{i}", size, minimum=random.choice([1, size]), queue=name, **kind))
    return Setting(config, fixtures, jobs[:2], jobs[2:])


def _pick(choices, number):
    choices = sorted(choices)
    return choices[number % len(choices)] if choices else None


def _refuse(facts):
    def happen(world, number):
        if key := _pick(getattr(world.model, facts), number):
            world.refuse(getattr(world.model, facts)[key])

    return happen


def _change_running_pod(**changes):
    def happen(world, number):
        if key := _pick((key for key, pod in world.model.pods.items() if pod.node), number):
            world.put(replace(world.model.pods[key], **changes))

    return happen


def _replace_pod(world, number):
    if key := _pick(world.model.pods, number):
        world.replace_pod(key)


def _lose_node(world, number):
    if name := _pick(world.model.nodes, number):
        for pod, place in world.model.now():
            if place == name:
                world.replace_pod(pod.key)
        world.delete("Node", name)


def _delete(kind):
    def happen(world, number):
        if key := _pick(world.model.objects[kind], number):
            world.delete(kind, key)

    return happen


def _shrink_node(world, number):
    if name := _pick(world.model.nodes, number):
        node = world.model.nodes[name]
        world.put(replace(node, allocatable={**node.allocatable, "cpu": 2000}, cordoned=number > 5))


EVENTS = {
    "pods start and victims come back": lambda world, _: (world.start_bound_pods(), world.end_victims()),
    "pods start": lambda world, _: world.start_bound_pods(),
    "victims go for good": lambda world, _: world.end_victims(come_back=False),
    "a bind is refused": _refuse("binds"),
    "an eviction is refused": _refuse("evictions"),
    "a pod succeeds": _change_running_pod(phase="Succeeded"),
    "a pod fails": _change_running_pod(phase="Failed"),
    "a pod starts to terminate": _change_running_pod(terminating=True),
    "a pod is replaced": _replace_pod,
    "a node is lost": _lose_node,
    "a node shrinks": _shrink_node,
    "a node arrives": lambda world, number: world.put(build.node(f"m{number}", cpu=4, gpu=2, zone="ab"[number % 2])),
    "a node is deleted under its pods": _delete("Node"),
    "a queue is deleted": _delete("Queue"),
    "a group is deleted": _delete("PodGroup"),
    "a priority class is deleted": _delete("PriorityClass"),
    "eleven minutes pass": lambda world, _: world.wait(660),
}

events = st.lists(st.tuples(st.sampled_from(list(EVENTS)), st.integers(0, 7)), min_size=2, max_size=6)


def play(world, happenings):
    world.schedule()
    for name, number in happenings:
        world.wait(5)
        EVENTS[name](world, number)
        world.schedule()
    return world
