"""Law 14: with `reserve`, small jobs cannot starve a large one."""

from random import Random

from hypothesis import given, settings
from hypothesis import strategies as st

from tephra_events import JobStatus
from tests.support import build
from tests.support.world import START_US, World, of_type

TICK_S, AFTER_TICKS, LONGEST_TICKS = 60, 2, 6
TICK_US = TICK_S * 1_000_000


class Traffic:
    """A full cluster, and a gang that needs a large part of it. Every job runs for a whole number of ticks."""

    def __init__(self, seed, *, declared, actions="enqueue, allocate, reserve, backfill"):
        self.random = random = Random(seed)
        config = build.helm(actions, random.choice(["proportion", "capacity"]))
        config["configurations"] = [{"name": "reserve", "arguments": {"after": f"{AFTER_TICKS}m", "margin": "0s"}}]
        nodes = [build.node(f"n{i}", cpu=4) for i in range(random.randint(1, 4))]
        self.world, self.declared = World(config, *nodes), declared
        self.tick, self.lengths, self.ends = 0, {}, {}
        for node in nodes:
            for _ in range(4):
                self.submit(random.randint(1, LONGEST_TICKS), on=node.name)
        size, cpu = random.randint(1, len(nodes)), random.choice([3, 4])
        rules = random.choice([build.Constraints(), build.apart("large")])
        needs = random.choice([None, build.amounts(cpu=size * cpu)])
        self.world.put(build.job("large", size, cpu=cpu, min_resources=needs, constraints=rules))

    def submit(self, ticks, **more):
        name = f"small{len(self.lengths):03}"
        self.lengths[f"ns/{name}"] = ticks
        if "on" in more:
            self.ends[f"ns/{name}"] = ticks
        self.world.put(build.job(name, 1, cpu=1, run_time_us=ticks * TICK_US if self.declared else None, **more))

    def run(self, ticks, arrives):
        """The tick in which the gang starts, or None."""
        world = self.world
        for self.tick in range(ticks):
            for job in [job for job, end in self.ends.items() if end == self.tick]:
                world.finish(job)
            lengths = [self.random.randint(1, LONGEST_TICKS) for _ in range(len(world.model.nodes) * 2)]
            for length in lengths if arrives(self) else ():
                self.submit(length)
            world.schedule()
            for bind in world.model.binds.values():
                if bind.job == "ns/large":
                    return self.tick
                self.ends[bind.job] = self.tick + self.lengths[bind.job]
            world.start_bound_pods()
            if self.random.random() < 0.1:
                world.schedule()
                world.restart()
            world.wait(TICK_S)
        return None

    def promises(self):
        return [s for s in of_type(self.world.decisions, JobStatus) if (s.job, s.reason) == ("ns/large", "RoomKept")]


@settings(max_examples=50)
@given(st.integers(0, 2**32), st.booleans())
def test_law_14_under_endless_small_arrivals_a_large_gang_starts_in_bounded_time(seed, declared):
    assert Traffic(seed, declared=declared).run(AFTER_TICKS + LONGEST_TICKS + 1, lambda _: True) is not None


def test_without_reserve_the_same_arrivals_starve_it():
    starts = [Traffic(seed, declared=True, actions="enqueue, allocate").run(12, lambda _: True) for seed in range(8)]
    assert starts.count(None) >= 6


@settings(max_examples=50)
@given(st.integers(0, 2**32))
def test_law_14_filling_the_gap_never_delays_it(seed):
    busy, quiet = Traffic(seed, declared=True), Traffic(seed, declared=True)
    start = busy.run(20, lambda _: True)
    assert start == quiet.run(20, lambda traffic: traffic.tick < AFTER_TICKS)
    assert all(status.details.expected_start_us == START_US + start * TICK_US for status in busy.promises())


def test_gaps_are_filled():
    traffics = [Traffic(seed, declared=True) for seed in range(10)]
    borrowers = 0
    for traffic in traffics:
        traffic.run(20, lambda _: True)
        kept = {node for status in traffic.promises() for node in status.details.kept.values()}
        late = (d for d in traffic.world.decisions if d.time_us >= START_US + AFTER_TICKS * TICK_US)
        borrowers += sum(getattr(d, "node", "") in kept and d.job != "ns/large" for d in late)
    assert borrowers >= 10
