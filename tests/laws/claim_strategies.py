"""Small random clusters with DRA devices, and things that happen to their slices and claims."""

from random import Random

from msgspec.structs import replace

from tephra_events import Taint
from tephra_events.model.dra import NodeAccess, PodClaim
from tephra_events.model.objects import DeviceClass
from tests.laws.card_strategies import CONFIGS
from tests.laws.claim_checker import LARGE
from tests.laws.strategies import EVENTS, PRIORITIES, Setting
from tests.support import build, dra

LARGE_CLASS = DeviceClass(name="large", selectors=(*dra.GPU_CLASS.selectors, LARGE))


class ClaimSetting(Setting):
    world_class = dra.ClaimWorld


def with_claims(seed, configs=CONFIGS, queues="ab"):
    """The scheduler places the residents itself, so they hold their devices legally."""
    random = Random(seed)
    fixtures = [_node(random, f"n{i}") for i in range(random.randint(1, 3))]
    if random.random() < 0.25:
        fixtures.append(dra.pool("rack", "A100", "T4", access=random.choice([dra.in_zone("a"), NodeAccess()])))
    fixtures += [dra.GPU_CLASS, LARGE_CLASS, dra.claim("common"), *(_queue(random, name) for name in queues)]
    residents = [_job(random, f"old{i}", queues[0], (1, 1, 5), 2) for i in range(random.randint(3, 5))]
    newcomers = [_job(random, f"new{i}", random.choice(queues), (9, 9, 5), 3) for i in range(random.randint(1, 2))]
    return ClaimSetting(
        random.choice(configs), [*fixtures, *map(build.priority_class, PRIORITIES)], residents, newcomers
    )


def _node(random, name):
    has_counters, devices = random.random() < 0.2, []
    for index in range(random.randint(2, 4)):
        model, taints = random.choice(["T4", "A100"]), (Taint(key="hot"),) * (random.random() < 0.05)
        terms = {"memory": 16 if model == "T4" else 40, "root": random.choice([0, 0, 1, None]), "taints": taints}
        consumes = {"card": {"units": random.randint(1, 3)}} if has_counters else {}
        devices.append(dra.device(f"g{index}", model, consumes=consumes, **terms))
    host = build.node(name, cpu=random.choice([4, 16, 16]), zone=random.choice("aab"))
    return [host, dra.pool(name, *devices, counter_sets={"card": {"units": 4}} if has_counters else {})]


def _queue(random, name):
    capability = {dra.GPUS: random.randint(2, 5)} if random.random() < 0.3 else {}
    deserved = {"cpu": 16_000, dra.GPUS: 1 if name == "a" else 5, "deviceclass/large": 1}
    return build.queue(name, weight=1 if name == "a" else 3, deserved=deserved, capability=capability)


def _option(random):
    kind = random.choice([{}] * 4 + [{"model": "A100"}] * 2 + [{"model": "T4"}, {"device_class": "large"}])
    return dra.option(count=random.choice([1] * 8 + [2, 2, None]), **kind)


def _requests(random):
    def request():
        if random.random() < 0.2:
            return [_option(random), _option(random)]
        return replace(_option(random), admin_access=random.random() < 0.05)

    return [request() for _ in range(random.choice([1] * 5 + [2]))]


def _job(random, name, queue, priorities, most):
    size, objects = random.randint(1, most), []
    how = random.choice(["template"] * 3 + ["claim for each"] * 2 + ["claim for all", "common"])
    for index in range(size):
        if not index or random.random() < 0.25:
            requests, match = _requests(random), random.choice(["", "", "", "root"])
        own = f"{name}-{0 if how == 'claim for all' else index}"
        make, use = (dra.template, dra.from_template) if how == "template" else (dra.claim, dra.naming)
        entries = use("common" if how == "common" else own)["resource_claims"]
        objects += [make(own, *requests, match=match)] * (how != "claim for all" or not index)
        if random.random() < 0.05 and how != "common":
            entries += (PodClaim(name="d", claim="common"),)
        terms = {"cpu": random.randint(1, 2), "preemptable": random.random() > 0.05, "resource_claims": entries}
        objects.append(build.pod(f"{name}-w-{index}", name, **terms))
    minimum = random.choice([size, size, 1, 0])
    return [build.group(name, minimum, queue=queue, priority=random.choice(priorities)), *objects]


def _republish(change):
    def happen(world, number):
        slices = list(world.model.objects["ResourceSlice"].values())
        old = slices[number % len(slices)]
        world.put(replace(old, generation=old.generation + 1, **change(old)))

    return happen


CLAIM_EVENTS = EVENTS | {
    "a device is withdrawn": _republish(lambda old: {"devices": old.devices[1:]}),
    "a pool is half written": _republish(lambda old: {"slice_count": 3 - old.slice_count}),
    "a class narrows": lambda world, _: world.put(replace(LARGE_CLASS, selectors=(LARGE, dra.is_model("T4")))),
    "a node with devices arrives": lambda world, number: world.put(dra.node(f"s{number}", "A100", zone="a")),
    "claims are cleared": lambda world, _: world.clear_claims(),
}


def play(world, seed):
    random = Random(seed)
    world.schedule()
    for _ in range(random.randint(2, 6)):
        world.wait(5)
        happens = random.choice([*CLAIM_EVENTS, *["pods start and victims come back", "claims are cleared"] * 5])
        CLAIM_EVENTS[happens](world, random.randint(0, 7))
        world.schedule()
    return world
