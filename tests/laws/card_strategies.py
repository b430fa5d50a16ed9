"""Small random clusters whose GPUs are shared, and things that happen to their cards."""

from random import Random

from hypothesis import strategies as st
from msgspec.structs import replace

from tephra_events import Constraints
from tests.laws.card_checker import EXCLUSIVE
from tests.laws.strategies import ALL_ACTIONS, EVENTS, PRIORITIES, Setting
from tests.support import build, cards

CONFIGS = [
    build.helm(ALL_ACTIONS),
    build.helm(ALL_ACTIONS, "capacity"),
    build.config(ALL_ACTIONS, "priority conformance", "gang", "predicates capacity binpack"),
    build.config(f"{ALL_ACTIONS}, reserve", "priority conformance", "gang", "predicates proportion")
    | {"configurations": [{"name": "reserve", "arguments": {"after": "5s"}}]},
]
PREEMPTING = [
    build.config("enqueue, allocate, preempt", "priority gang conformance", "predicates", victimCost="pods"),
    build.config(
        "allocate, preempt", "priority:-enableJobStarving conformance", "gang", "predicates", victimCost="pods"
    ),
]
seeds = st.integers(0, 2**32)


def shared(seed, configs=CONFIGS, queues="ab"):
    """The scheduler places the residents itself, so they hold their cards legally."""
    random = Random(seed)
    arguments = {"VGPUEnable": True, "GPUExclusiveRules": [EXCLUSIVE], "ScheduleWeight": random.randint(0, 1)}
    arguments["SchedulePolicy"] = random.choice(["", "binpack", "spread"])
    config = cards.shared(random.choice(configs), *["fragmentation"] * random.randint(0, 1), **arguments)
    fixtures = [*(_node(random, f"n{i}") for i in range(random.randint(1, 2))), *(_queue(random, q) for q in queues)]
    residents = [_job(random, f"old{i}", queues[0], (1, 1, 5), 2) for i in range(random.randint(3, 5))]
    newcomers = [_job(random, f"new{i}", random.choice(queues), (9, 9, 5), 3) for i in range(random.randint(1, 2))]
    return Setting(
        config, [*fixtures, cards.DEVICE_CONFIG, *map(build.priority_class, PRIORITIES)], residents, newcomers
    )


def _node(random, name):
    mig, count = random.random() < 0.25, random.choice([1, 2, 2, 3])
    sizes = [16] * count if mig or random.random() < 0.6 else random.choices([8, 16, 24], k=count)
    model, unhealthy = "A100" if mig else random.choice(["T4", "A100"]), "b" * (random.random() < 0.1)
    terms = {"cpu": random.choice([4, 16, 16]), "shares": random.choice([2, 10, 10])}
    return cards.node(name, *sizes, model=model, mig=mig, unhealthy=unhealthy, **terms)


def _queue(random, name):
    capability = {cards.MEMORY: random.choice([16, 24, 32])} if random.random() < 0.3 else {}
    deserved = {"cpu": 16_000, cards.NUMBER: 20, cards.CORES: 300, cards.MEMORY: 8 if name == "a" else 32}
    return build.queue(name, weight=1 if name == "a" else 3, deserved=deserved, capability=capability)


def _job(random, name, queue, priorities, most):
    size, pods = random.randint(1, most), []
    rules = random.choice([{}] * 10 + [{"card_spread": True}] * 2 + [{"card_types": ("a1",)}, {"card_mode": "mig"}])
    labels = EXCLUSIVE if random.random() < 0.15 else {}
    for index in range(size):
        if not index or random.random() < 0.25:
            asks = cards.asking(
                *(_limits(random) for _ in range(random.choice([1] * 5 + [2]))), cpu=random.randint(1, 2)
            )
        terms = {"constraints": Constraints(**rules), "labels": labels, "preemptable": random.random() > 0.05}
        pods.append(build.pod(f"{name}-w-{index}", name, **asks, **terms))
    return [
        build.group(name, random.choice([size, size, 1, 0]), queue=queue, priority=random.choice(priorities)),
        *pods,
    ]


def _limits(random):
    size = random.choice([{"memory": n} for n in (2, 4, 4, 6, 6, 8, 10)] + [{"percent": 25}, {"percent": 50}, {}])
    return cards.limits(random.choice([1] * 5 + [2]), cores=random.choice([0] * 5 + [30, 50, 100]), **size)


def _change_card(**changes):
    def happen(world, number):
        for node in [node for node in world.model.nodes.values() if node.vgpu_cards][number % 2 :][:1]:
            first, *others = node.vgpu_cards
            world.put(replace(node, vgpu_cards=(replace(first, **changes), *others)))

    return happen


CARD_EVENTS = EVENTS | {
    "a card fails": _change_card(healthy=False),
    "a card shrinks": _change_card(shares=1),
    "a node with a small card arrives": lambda world, number: world.put(cards.node(f"s{number}", 4)),
    "the ConfigMap goes": lambda world, _: [
        world.delete("ConfigMap", k) for k in list(world.model.objects["ConfigMap"])
    ],
}


def play(world, seed):
    random = Random(seed)
    world.schedule()
    for _ in range(random.randint(2, 6)):
        world.wait(5)
        happens = random.choice([*CARD_EVENTS, *["pods start and victims come back"] * 4])
        CARD_EVENTS[happens](world, random.randint(0, 7))
        world.schedule()
    return world
