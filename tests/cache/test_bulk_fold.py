"""Folding in bulk takes shortcuts for pods that are alike. It must end in the state that folding one by one does."""

from random import Random

import pytest
from msgspec.structs import replace

from tephra_daemon.cache.podsets import set_of_selector
from tephra_daemon.engine import Engine
from tephra_events import Configure, Delete, Put, encode
from tests.support import build

DIFFERENCES = [
    {"group": ""},
    {"group": "other"},
    {"namespace": "elsewhere"},
    {"scheduler": "default-scheduler"},
    {"scheduler": "default-scheduler", "group": ""},
    {"role": "launcher"},
    {"requests": {}},
    {"scoring_requests": {"cpu": 100}},
    {"images": ("trainer",)},
    {"constraints": build.apart("j0")},
    {"claims": ("data",)},
    {"phase": "Failed"},
    {"phase": "Succeeded"},
    {"terminating": True},
    {"node": ""},
    {"node": "unknown"},
    {"cooldown_until_us": 5},
    {"labels": {"part": "a"}},
]


def changes(random):
    yield from (Put(source="test", object=build.node(f"n{i}", cpu=64)) for i in range(3))
    for turn in range(12):
        name, size = f"j{random.randrange(3)}", random.randint(1, 6)
        group, *pods = build.job(name, size, on=[f"n{random.randrange(3)}" for _ in range(size)], cpu=1)
        shared, first = random.choice([{}, *DIFFERENCES]), random.choice([0, 10 * turn])
        if random.random() < 0.7:
            yield Put(source="test", object=replace(group, sub_groups=random.choice([(), (), build.sub_groups(2)])))
        for number, pod in enumerate(pods, first):
            own = random.choice(DIFFERENCES) if random.random() < 0.2 else {}
            yield Put(source="test", object=replace(pod, name=f"{name}-w-{number}", **shared | own))
        if random.random() < 0.3:
            yield Delete(source="test", kind="Pod", key=f"ns/{name}-w-{first}")
        if random.random() < 0.1:
            yield Configure(source="test", config=build.config("allocate", "gang", schedulerNames=[f"s{turn % 2}"]))


def keys(tasks):
    return sorted(task.key for task in tasks)


def nonzero(*totals):
    return [{name: amount for name, amount in total.items() if amount} for total in totals]


def members(cluster, **labels):
    return keys(cluster.members(set_of_selector(build.selector(**labels), "ns")))


def state(cluster):
    return {
        "tasks": {
            key: (
                t.pod,
                t.status,
                t.node and t.node.name,
                t.job and t.job.key,
                t.sub_job and t.sub_job.key,
                t.shape.key,
            )
            for key, t in cluster.tasks.items()
        },
        "shapes": {key: keys(cluster.index.by_shape[task.shape]) for key, task in cluster.tasks.items()},
        "nodes": {name: (keys(n.tasks), nonzero(n.used, n.committed)) for name, n in cluster.nodes.items()},
        "members": {
            key: (j.group, keys(j.tasks), keys(j.pending), j.best_effort_pending) for key, j in cluster.jobs.items()
        },
        "jobs": {key: (j.counts, j.role_counts, nonzero(j.allocated, j.requested)) for key, j in cluster.jobs.items()},
        "queues": {name: nonzero(q.allocated, q.requested) for name, q in cluster.queues.items()},
        "indexes": (
            cluster.in_transit,
            keys(cluster.index.with_cooldown),
            members(cluster, job="j0"),
            members(cluster, part="a"),
        ),
        "claims": {claim: keys(users) for claim, users in cluster.volumes.users.items()},
    }


@pytest.mark.parametrize("seed", range(60))
def test_the_state_does_not_depend_on_how_many_changes_are_folded_at_once(seed):
    entries = [encode(change, f"1-{number}") for number, change in enumerate(changes(Random(seed)))]
    one_by_one, at_once = Engine(), Engine()
    members(at_once.cluster, job="j0")  # from now on this label is indexed as pods arrive

    assert not any(one_by_one.fold(entry) for entry in entries)
    assert at_once.fold_all(entries) == []

    assert state(at_once.cluster) == state(one_by_one.cluster)
