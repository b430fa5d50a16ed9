"""Draws plugins and actions at random, and gives a setting's objects the fields that they read."""

import copy
from random import Random

from msgspec.structs import replace

from tephra_events import Node, Pod, PodGroup, Queue
from tephra_events.model.constraints import NetworkLimit, NodeGroups
from tephra_events.model.objects import NodeUsage, PodDisruptionBudget, ResourceQuota
from tests.support import build
from tests.support.world import START_US

GROUP, LENT = "volcano.sh/nodegroup-name", "volcano.sh/revocable-zone"
MINUTE_US = 60_000_000
BANDS = {"thresholds": {"cpu": 30, "memory": 30}, "targetThresholds": {"cpu": 60, "memory": 60}}

SCORERS = {
    "resource-strategy-fit": {
        "resources": {"cpu": {"type": "MostAllocated"}},
        "sra": {"enable": True, "resources": build.GPU, "weight": 1},
    },
    "task-topology": {},
    "fragmentation": {},
}
"""They change where pods go, and never whether they can."""
PLUGINS = SCORERS | {
    "resource-strategy-fit": {
        "proportional": {"enable": True, "resources": build.GPU, "resourceProportion": {f"{build.GPU}.memory": 0}}
    },
    "sla": {"sla-waiting-time": "35s"},
    "pdb": {},
    "cdp": {},
    "resourcequota": {},
    "nodegroup": {"strict": False},
    "tdm": {"tdm.revocable-zone.night": "23:00-00:05"},
    "usage": {},
    "network-topology-aware": {},
    "rescheduling": {"strategies": [{"name": "lowNodeUtilization", "params": BANDS}]},
}


def with_scorers(setting, seed):
    random = Random(seed)
    config = copy.deepcopy(setting.config)
    config["tiers"][-1]["plugins"] += [{"name": n, "arguments": a} for n, a in SCORERS.items() if random.random() < 0.6]
    return _dressed(setting._replace(config=config), random, budgets=False)


def with_policies(setting, seed):
    random = Random(seed)
    setting = _dressed(setting._replace(config=random_config(setting.config, random)), random)
    setting = over_time(setting, Random(-seed))
    return _networked(setting, random) if random.random() < 0.5 else setting


def over_time(setting, random, chance=0.35):
    """Perhaps with fairshare, whose shares shift within minutes, and with minimum run times."""
    config = copy.deepcopy(setting.config)
    if random.random() < chance:
        terms = {"halfLifeMinutes": 2, "resourceKey": "cpu", "enableEnqueueGate": random.random() < 0.3}
        arguments = {f"fairshare.{name}": value for name, value in terms.items()}
        random.choice(config["tiers"])["plugins"].append({"name": "fairshare", "arguments": arguments})
    times_us = [None, None, 0, MINUTE_US, 10 * MINUTE_US] if random.random() < chance else [None]
    fixtures = [
        replace(f, min_run_time_us=random.choice(times_us)) if isinstance(f, Queue) else f for f in setting.fixtures
    ]
    return setting._replace(config=config, fixtures=fixtures)


def _networked(setting, random):
    def with_terms(job):
        group, *pods = job
        policies = random.choice([(), (), build.sub_groups(random.randint(1, 2), tier=random.choice([None, 1]))])
        network = random.choice([None, NetworkLimit(tier=1), NetworkLimit(hard=False)])
        pods = [replace(pod, labels={**pod.labels, "part": pod.role}) for pod in pods]
        return [replace(group, network=network, sub_groups=policies), *pods]

    racks = [build.hypernode("r0", 1, "n0", "n2"), build.hypernode("r1", 1, "n1", patterns=("^m",))]
    return setting._replace(fixtures=[*setting.fixtures, *racks], newcomers=[*map(with_terms, setting.newcomers)])


def random_config(config, random):
    config = copy.deepcopy(config)
    for name, arguments in PLUGINS.items():
        if random.random() < 0.35:
            random.choice(config["tiers"])["plugins"].append({"name": name, "arguments": arguments})
    for entry in (entry for tier in config["tiers"] for entry in tier["plugins"]):
        if entry["name"] in ("capacity", "drf", "nodegroup") and random.random() < 0.6:
            entry["enableHierarchy"] = True
            if entry["name"] == "capacity":
                entry["arguments"] = {"ancestorReclaimLevel": random.randint(0, 1)}
    actions = [action.strip() for action in config["actions"].split(",")]
    actions = [f"gang{a}" if a in ("preempt", "reclaim") and random.random() < 0.3 else a for a in actions]
    actions += [action for action in ("shuffle", "reserve") if random.random() < 0.6]
    reserve = {"after": random.choice(["0s", "5s"]), "hold": "10m", "maxJobs": random.randint(1, 2)}
    return config | {"actions": ", ".join(actions), "configurations": [{"name": "reserve", "arguments": reserve}]}


def _dressed(setting, random, budgets=True):
    """All that it adds is inert without its plugin, but for the budgets."""
    nodes = [found.name for found in setting.fixtures if isinstance(found, Node)]
    percents = {node: random.choice([10.0, 10.0, 70.0, 90.0]) for node in nodes}
    more = [
        build.queue("team", capability=build.amounts(cpu=random.choice([6, 99])), deserved=build.amounts(cpu=6)),
        NodeUsage(name="all", measured_us=START_US, cpu=percents, memory=percents),
        ResourceQuota(name="quota", namespace="ns", hard=build.amounts(cpu=4)),
    ]
    allowed = {job: random.randint(0, 1) for job in ("old1", "old2")}
    more += [
        PodDisruptionBudget(name=job, namespace="ns", selector=build.selector(job=job), allowed=allowed[job])
        for job in (allowed if budgets else ())
    ]
    return setting._replace(
        fixtures=[*(_dress(found, random) for found in setting.fixtures), *more],
        residents=[[_dress(found, random) for found in job] for job in setting.residents],
        newcomers=[[_dress(found, random) for found in job] for job in setting.newcomers],
    )


def _dress(found, random):
    match found:
        case Node():
            labels = random.choice([{}, {}, {GROUP: "g"}, {LENT: "night"}])
            return replace(found, labels={**found.labels, **labels})
        case Queue():
            parent = random.choice(["", "team", "team"])
            groups = random.choice([None, NodeGroups(preferred=("g",)), NodeGroups(forbidden=("g",))])
            path = ((parent, 2.0), (found.name, 1.0)) if parent else ()
            return replace(found, parent=parent, hierarchy=path, node_groups=groups, fifo=random.random() < 0.15)
        case PodGroup():
            return replace(found, role_affinity=random.choice([(), (("worker",),), (("worker", "head"),)]))
        case Pod():
            return replace(
                found,
                constraints=replace(found.constraints, revocable=random.random() < 0.5),
                run_time_us=random.choice([None, MINUTE_US, 30 * MINUTE_US]),
                cooldown_until_us=random.choice([None, None, None, START_US + 5 * MINUTE_US]),
            )
    return found
