"""Seeded histories of a full GPU cluster, with controllers that restart jobs whole or make pods after admission."""

from random import Random
from typing import NamedTuple

from msgspec.structs import replace

from tephra_events import Bind, Evict, JobStatus, Release, Reserve
from tests.support import build
from tests.support.model import job_of
from tests.support.world import World, of_type

EVICTING = ("allocate", "preempt", "reclaim")
MOST_ROUNDS, MOST_STEPS = 25, 80
PAST_EVERY_TIMEOUT_S = 660


class Submitted(NamedTuple):
    group: object
    pods: list
    steps: int
    """How long it runs. An eviction that takes it below its minimum starts that again."""
    makes_pods: str
    """`at once`, `after admission` or `never`."""


class History:
    """Jobs arrive, run and finish in steps. Within a step demand is fixed, and the cluster comes to rest."""

    def __init__(self, seed, actions=EVICTING, *, restarts=0.3, min_resources=0.3, stalled=0.0):
        self.random = random = Random(seed)
        self._odds = restarts, min_resources, stalled
        nodes = [build.node(f"n{i}", gpu=8) for i in range(random.randint(2, 3))]
        self.gpus, self.names = 8 * len(nodes), ["a", "b", "c", "d"][: random.randint(2, 4)]
        order = ", ".join(["enqueue", *random.sample(actions, len(actions)), "backfill"])
        config = build.helm(order, random.choice(["proportion", "capacity"]))
        self.world = World(config, nodes, self._queues(), *map(build.priority_class, (1, 9)))
        self.jobs, self._ends, self._restarting, self._made = {}, {}, {}, 0

    def _queues(self):
        weights = {name: self.random.randint(1, 3) for name in self.names}
        return [
            build.queue(
                name,
                weight=weight,
                deserved=build.amounts(gpu=self.gpus * weight // sum(weights.values())),
                capability=build.amounts(gpu=self.random.choice([8, 12])) if self.random.random() < 0.25 else {},
                guarantee=build.amounts(gpu=2) if self.random.random() < 0.15 else {},
            )
            for name, weight in weights.items()
        ]

    def steps(self, arrivals=8):
        """Yields each step's decisions, with the cluster at rest, until all jobs that ever make pods have finished."""
        for step in range(MOST_STEPS):
            mark = len(self.world.decisions)
            for job in [job for job, end in self._ends.items() if end <= step]:
                self.world.finish(job)
                del self.jobs[job], self._ends[job]
            for number in range(self.random.randint(1, 3) if step < arrivals else 0):
                self._submit(f"j{step}{number}")
            self._come_to_rest(step)
            yield self.world.decisions[mark:]
            if step >= arrivals and all(job.makes_pods == "never" for job in self.jobs.values()):
                return
            self.world.wait(PAST_EVERY_TIMEOUT_S)
        raise AssertionError(f"these never finish: {list(self.jobs)}")

    def _submit(self, name):
        random, (restarts, min_resources, stalled) = self.random, self._odds
        size, gpu = random.choice([(1, 1), (1, 2), (1, 4), (1, 8), (2, 2), (2, 4), (4, 1), (4, 2)])
        minimum = random.choice([size, size, max(1, size // 2)])
        needs = build.amounts(gpu=minimum * gpu) if random.random() < min_resources else None
        terms = {"queue": random.choice(self.names), "priority": random.choice([1, 1, 9]), "min_resources": needs}
        group, *pods = build.job(name, size, minimum=minimum, gpu=gpu, essential=random.random() < restarts, **terms)
        late = "never" if random.random() < stalled else random.choice(["at once", "after admission"])
        self.jobs[group.key] = Submitted(group, pods, random.randint(1, 5), late if needs else "at once")
        self._create(group.key)

    def _create(self, key):
        self.world.put(self._fresh(self.jobs[key].group))
        if self.jobs[key].makes_pods == "at once":
            self.world.put(*map(self._fresh, self.jobs[key].pods))

    def _fresh(self, found):
        self._made += 1
        return replace(found, uid=f"made-{self._made:04}")

    def _come_to_rest(self, step):
        world = self.world
        for _ in range(MOST_ROUNDS):
            decisions = world.schedule()
            busy = self._act_as_controllers(step)
            if not (busy or of_type(decisions, Bind | Evict | Reserve | Release | JobStatus)):
                return
            world.wait(1)
        raise AssertionError(f"still evicting: {of_type(world.decisions, Evict)[-4:]}")

    def _act_as_controllers(self, step):
        """Returns whether they did anything. A job that restarts whole is absent for one round."""
        world, model = self.world, self.world.model
        back, doomed = self._restarting, (model.pods[key] for key in model.evictions)
        self._restarting = {job_of(pod): None for pod in doomed if pod.essential}
        for job in self._restarting:
            world.finish(job)
        for job in back:
            self._create(job)
        world.end_victims()
        world.start_bound_pods()
        admitted = [job for job, status in model.statuses.items() if status.phase != "Pending"]
        late = [job for job in admitted if self.jobs[job].makes_pods == "after admission" and not model.members(job)]
        for job in late:
            world.put(*map(self._fresh, self.jobs[job].pods))
        running = [key for key, job in self.jobs.items() if len(model.ready(key)) >= job.group.min_member]
        self._ends = {job: self._ends.get(job, step + self.jobs[job].steps) for job in running}
        return bool(back or self._restarting or late)

    def waiting(self):
        """Each job that is below its minimum and will have pods, with the pods that it lacks."""
        ready = {key: len(self.world.model.ready(key)) for key in self.jobs}
        able = {key: job for key, job in self.jobs.items() if job.makes_pods != "never"}
        return {key: pods for key, job in able.items() if (pods := job.pods[ready[key] : job.group.min_member])}
