"""Times the victim search on 1,000 full nodes: `python -m tests.benchmarks.evictions [NAME ...]`.

Each line gives the first session, and the second one after an unrelated change, which shows what stuck jobs cost.
"""

import gc
import sys
import time
from collections import Counter
from random import Random

from tephra_events import Device
from tests.support import build, cards
from tests.support.world import World

NODES = 1000
PREEMPT = build.config("enqueue, allocate, preempt", "priority conformance", "gang", "predicates proportion nodeorder")
RECLAIM = build.helm("enqueue, allocate, reclaim")


def cluster(*residents):
    nodes = [build.node(f"n{i}", cpu=96, memory="768Gi", gpu=8, zone=f"z{i % 3}") for i in range(NODES)]
    return [*nodes, build.queue("a"), build.queue("b"), *map(build.priority_class, (1, 2, 3, 9)), *residents]


def assorted_pods():
    """One-pod jobs of random sizes and priorities, until each node's GPUs are taken."""
    random = Random(1)
    for node in range(NODES):
        gpus = 8
        while gpus:
            gpu = random.randint(0, min(gpus, 2))
            gpus -= gpu
            size = {"cpu": random.randint(1, 6), "memory": f"{random.randint(4, 40)}Gi", "gpu": gpu}
            name = f"r{node}-{gpus}-{random.getrandbits(32)}"
            yield build.job(name, 1, minimum=0, on=f"n{node}", queue="a", priority=random.randint(1, 3), **size)


def gangs_across_nodes():
    """Gangs of 16 one-GPU pods, each on another node."""
    for gang in range(NODES // 2):
        places = [f"n{(gang * 16 + pod) % NODES}" for pod in range(16)]
        yield build.job(f"r{gang}", 16, on=places, queue="a", priority=1, cpu=4, gpu=1)


def claim(name="claim", size=200, queue="a", **each):
    return build.job(name, size, queue=queue, priority=9, **{"cpu": 16, "memory": "64Gi", "gpu": 4} | each)


def with_launcher():
    head, *workers = claim(minimum=201)
    return [head, *workers, build.pod("claim-launcher-0", "claim", cpu=80)]


def shared_cards(*claims):
    """One-pod jobs with shares of random sizes, until no card has 4,000 of its 16,000 left."""
    random, objects = Random(1), [build.queue("a"), *map(build.priority_class, (1, 2, 3, 9))]
    for node in (cards.node(f"n{i}", *[16_000] * 8, cpu=96) for i in range(NODES)):
        objects.append(node)
        for card in node.vgpu_cards:
            left = card.memory
            while left >= 4000:
                left -= (memory := 1000 * random.randint(2, left // 1000))
                terms = {"devices": (Device(device=card.name, memory=memory),), **cards.asking(memory=memory)}
                terms |= {"minimum": 0, "on": node.name, "queue": "a", "priority": random.randint(1, 3)}
                objects.append(build.job(f"r{card.name}-{left}", 1, **terms))
    return cards.shared(PREEMPT), [*objects, *claims]


def card_claim(name, size, **each):
    return build.job(name, size, queue="a", priority=9, **cards.asking(**each))


WORKLOADS = {
    "shared cards": lambda: shared_cards(card_claim("claim", 200, memory=12_000)),
    "100 gangs on shared cards": lambda: shared_cards(*(card_claim(f"c{i}", 8, memory=12_000) for i in range(100))),
    "four shared cards a pod": lambda: shared_cards(card_claim("claim", 50, number=4)),
    "one large gang": lambda: (PREEMPT, cluster(*assorted_pods(), claim())),
    "reclaim": lambda: (RECLAIM, cluster(*assorted_pods(), claim(queue="b"))),
    "100 gangs": lambda: (PREEMPT, cluster(*assorted_pods(), *(claim(f"c{i}", 8, gpu=2) for i in range(100)))),
    "whole gangs as victims": lambda: (PREEMPT, cluster(*gangs_across_nodes(), claim())),
    "anti-affinity": lambda: (PREEMPT, cluster(*assorted_pods(), claim(constraints=build.apart("claim")))),
    "zone spread": lambda: (PREEMPT, cluster(*assorted_pods(), claim(constraints=build.spread("claim")))),
    "launcher and workers": lambda: (PREEMPT, cluster(*assorted_pods(), with_launcher())),
    "elastic preemptor": lambda: (
        build.helm("allocate, preempt") | {"tiers": build.config("", "priority", "predicates nodeorder")["tiers"]},
        cluster(*assorted_pods(), claim(minimum=1, gpu=1)),
    ),
    "100 stuck gangs": lambda: (
        PREEMPT,
        cluster(
            *assorted_pods(),
            *(build.pod(f"pin{i}", "none", on=f"n{i}", cpu=1, memory="300Gi") for i in range(4, NODES)),
            *(claim(f"c{i}", 8, memory=f"{500 + i % 5}Gi") for i in range(100)),
        ),
    ),
}


def timed(world):
    started = time.perf_counter()
    outcome = world.run.run_session(world.now_us)
    assert not outcome.faults
    return time.perf_counter() - started, outcome.decisions


def main(names):
    gc.set_threshold(200_000, 20, 50)  # as the command does
    for name in names or WORKLOADS:
        config, objects = WORKLOADS[name]()
        world = World(config, *objects)
        first_s, decisions = timed(world)
        timed(world)
        world.put(build.job("unrelated", 1))
        next_s, _ = timed(world)
        made = Counter(type(d).__name__ for d in decisions)
        stopped = {d.reason for d in decisions if type(d).__name__ == "Discard" and d.action != "allocate"}
        work = f"{made['Evict']} evictions, {made['Reserve']} reservations {' '.join(sorted(stopped))}"
        print(f"{name:24} {first_s:6.2f} s, then {next_s:6.3f} s   {work}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
