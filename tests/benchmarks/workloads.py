"""The generated clusters that the benchmarks share. Each is seeded, so every run has the same objects."""

from itertools import count
from random import Random
from typing import NamedTuple

from msgspec.structs import replace

from tephra_events.model.constraints import NetworkLimit
from tephra_events.model.times import MINUTE_US
from tests.support import build
from tests.support.world import START_US

QUEUES = 20
MACHINES = ((96, 768, 8), (128, 1024, 8), (64, 512, 4), (104, 512, 2), (32, 256, 0))
"""CPUs, GiB of memory, and GPUs."""
EVICTING = "enqueue, allocate, preempt, reclaim, backfill"
SIZES = ((1, 1), (1, 1), (1, 1), (1, 2), (2, 2), (1, 4), (1, 8), (2, 8), (4, 8))
"""Pods, and GPUs for each."""
PRIORITIES = (1, 5, 5, 5, 5, 5, 5, 9)


def gpus(each):
    return {"cpu": 8 * each, "memory": f"{64 * each}Gi", "gpu": each}


def gpu_nodes(nodes):
    return [build.node(f"n{i:05}", cpu=96, memory="768Gi", gpu=8, zone=f"z{i % 3}") for i in range(nodes)]


class FullCluster(NamedTuple):
    """A cluster whose every GPU is used by jobs of the first `holders` queues, with preempt and reclaim on."""

    nodes: int = 1000
    waiting: int = 3000
    """Jobs of any queue and priority."""
    preemptors: int = 0
    """Jobs of the queues that hold nothing."""
    gang: int = 0
    """The pods of one urgent gang that is spread over three zones."""
    holders: int = QUEUES
    queues: str = "proportion"
    actions: str = EVICTING
    podless: bool = False
    """Whether waiting jobs are PodGroups with minResources, whose pods are yet to be made."""
    policies: bool = False
    """Whether fairshare and defragment are on, with every queue movable and given a minimum run time."""

    def config(self):
        config = build.helm(self.actions + ", defragment" * self.policies, self.queues)
        if self.policies:
            config["tiers"][1]["plugins"].insert(0, {"name": "fairshare", "arguments": {"fairshare.queueShift": 2}})
        timed = ["reserve", "defragment"][: 1 + self.policies]
        return config | {"configurations": [{"name": name, "arguments": {"after": "1s"}} for name in timed]}

    def objects(self):
        draw, share = Random(1), build.amounts(**gpus(8 * self.nodes // QUEUES))
        yield from gpu_nodes(self.nodes)
        terms = {"movable": True, "min_run_time_us": 10 * MINUTE_US} if self.policies else {}
        yield from (build.queue(f"q{i}", deserved=share, **terms) for i in range(QUEUES))
        yield from map(build.priority_class, set(PRIORITIES))
        yield from self._running(draw)
        for i in range(self.waiting):
            yield from self._waiting(f"w{i}", draw, draw.randrange(QUEUES))
        for i in range(self.preemptors):
            yield from self._waiting(f"p{i}", draw, draw.randrange(self.holders, QUEUES))
        if self.gang:
            yield from build.job("big", self.gang, queue="q0", priority=9, constraints=build.spread("big"), **gpus(1))

    def _waiting(self, name, draw, queue):
        pods, each = draw.choice(SIZES)
        terms = {"queue": f"q{queue}", "priority": draw.choice(PRIORITIES)}
        if self.podless:
            return [build.group(name, pods, min_resources=build.amounts(**gpus(pods * each)), **terms)]
        return build.job(name, pods, **terms, **gpus(each))

    def _running(self, draw):
        taken, names, ages = 0, count(), Random(2)
        while taken < 8 * self.nodes:
            pods, each = draw.choice(SIZES)
            if taken % min(8, pods * each) == 0 and taken + pods * each <= 8 * self.nodes:
                places = [f"n{(taken + each * pod) // 8:05}" for pod in range(pods)]
                queue = draw.randrange(self.holders + self.holders // 4) % self.holders  # a quarter hold twice as much
                priority = 1 if self.gang else draw.choice(PRIORITIES)
                terms = {"queue": f"q{queue}", "priority": priority, **gpus(each)}
                if self.policies:  # about one job in twelve has not had its minimum run time
                    terms["started_us"] = START_US - ages.randrange(120) * MINUTE_US
                yield from build.job(f"r{next(names)}", pods, on=places, **terms)
                taken += pods * each


BACKLOG = FullCluster()
CAPACITY = BACKLOG._replace(queues="capacity")
RECLAIM = FullCluster(waiting=0, preemptors=500, holders=10)
GANG = FullCluster(waiting=0, gang=4000, holders=1)


def machines(nodes):
    for i in range(nodes):
        cpu, memory, gpu = MACHINES[i % len(MACHINES)]
        yield build.node(f"n{i:05}", cpu=cpu, memory=f"{memory}Gi", gpu=gpu, zone=f"z{i % 3}")
    yield from (build.queue(f"q{i}", weight=1 + i % 4) for i in range(QUEUES))


def running_jobs(nodes, pods):
    for i in range(pods // 10):
        places = [f"n{(10 * i + k) % nodes:05}" for k in range(10)]
        yield from build.job(f"r{i}", 10, on=places, queue=f"q{i % QUEUES}", cpu=1, memory="4Gi")


def busy(nodes=5000):
    """28 pods run on each node, and 500 jobs are too large for what is left of any."""
    yield from machines(nodes)
    yield from running_jobs(nodes, 28 * nodes)
    for i in range(500):
        yield from build.job(f"stuck{i}", 2, queue=f"q{i % QUEUES}", cpu=101 + i % 20, memory="16Gi", gpu=1)


def gang(name):
    return build.job(name, 8, queue="q0", cpu=8, memory="32Gi", gpu=1)


def urgent_gangs():
    """One queue fills 1,000 nodes with elastic jobs, and 100 of its gangs of 8 have a higher priority."""
    yield from (*gpu_nodes(1000), build.queue("q0"), build.priority_class(1), build.priority_class(9))
    for i in range(1000):
        yield from build.job(f"r{i}", 8, minimum=1, on=f"n{i:05}", queue="q0", priority=1, **gpus(1))
    for i in range(100):
        yield from build.job(f"u{i}", 8, queue="q0", priority=9, **gpus(2))


def reclaiming_gang():
    """One queue fills 1,000 nodes with one-GPU jobs, and a gang of another queue needs 400 whole nodes."""
    yield from (*gpu_nodes(1000), build.queue("q0"), build.queue("q1"))
    for i in range(8000):
        yield from build.job(f"r{i}", 1, minimum=0, on=f"n{i // 8:05}", queue="q0", **gpus(1))
    yield from build.job("big", 400, queue="q1", **gpus(8))


def large_gangs():
    yield from machines(5000)
    for i in range(150):
        yield from build.job(f"j{i}", 100, queue=f"q{i % QUEUES}", cpu=2 + i % 6, memory=f"{8 * (1 + i % 4)}Gi", gpu=1)


def small_jobs():
    """200 different requests, of which a quarter include a GPU."""
    yield from machines(5000)
    for i in range(10_000):
        size = i * 7 % 200
        request = {"cpu": f"{500 + 30 * size}m", "memory": f"{1 + size % 24}Gi", "gpu": int(size % 4 == 0)}
        yield from build.job(f"j{i}", 1, queue=f"q{i // 500}", **request)


def spread_gangs():
    """Each pod needs a node without another of its job, and each job is spread evenly over three zones."""
    yield from machines(2000)
    for i in range(100):
        rules = replace(build.apart(f"j{i}"), spread=build.spread(f"j{i}").spread)
        yield from build.job(f"j{i}", 30, queue=f"q{i % QUEUES}", constraints=rules, cpu=4, memory="16Gi")


def rack_gangs():
    """1,024 nodes in racks of 16, under 8 spines. Each of 48 gangs needs a whole rack."""
    nodes = gpu_nodes(1024)
    racks = [build.hypernode(f"rack{i}", 1, *(node.name for node in nodes[i::64])) for i in range(64)]
    spines = [build.hypernode(f"spine{i}", 2, children=tuple(rack.name for rack in racks[i::8])) for i in range(8)]
    yield from (*nodes, *racks, *spines, build.queue("q0"))
    for i in range(48):
        group, *pods = build.job(f"j{i}", 16, queue="q0", **gpus(8))
        yield from (replace(group, network=NetworkLimit(tier=1)), *pods)
