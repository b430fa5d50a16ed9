"""The indexes between pods and selectors choose their anchors by history, and must still find what a scan would."""

from random import Random

import pytest

from tephra_daemon.cache.podsets import PodSelector, PodSetIndex, contains
from tephra_events import Requirement
from tests.support import build
from tests.support.world import World

SPACES, KEYS, VALUES = ("a", "b", "c"), ("app", "tier", "zone"), ("x", "y", "z")


def random_set(random):
    def requirement():
        operator = random.choice(["In", "In", "NotIn"])
        values = tuple(random.choices(VALUES, k=random.randint(1, 3)))
        return Requirement(key=random.choice(KEYS), operator=operator, values=values)

    def clause():
        selector = tuple(requirement() for _ in range(random.randint(0, 2)))
        return PodSelector(
            selector, tuple(random.sample(SPACES, random.randint(0, 2))), random.choice([None, None, ()])
        )

    return tuple(clause() for _ in range(random.randint(1, 2)))


def random_pod(random):
    labels = {key: random.choice(VALUES) for key in random.sample(KEYS, random.randint(0, 3))}
    return build.pod(f"p{random.randrange(15)}", "j", namespace=random.choice(SPACES), labels=labels)


@pytest.mark.parametrize("seed", range(10))
def test_the_sets_that_hold_a_pod_are_found_as_sets_come_and_go(seed):
    random, index, counted = Random(seed), PodSetIndex(), []
    for _ in range(100):
        if counted and random.random() < 0.4:
            index.count(counted.pop(random.randrange(len(counted))), -1)
        else:
            counted.append(random.choice([random_set(random), *counted[:1]]))
            index.count(counted[-1], 1)
        pod = random_pod(random)
        expected = {pods for pods in counted if contains(pods, pod, {})}
        assert sorted(index.containing(pod, {}), key=repr) == sorted(expected, key=repr)
    for pods in counted:
        index.count(pods, -1)
    assert not index


@pytest.mark.parametrize("few", [0, 256])
@pytest.mark.parametrize("seed", range(5))
def test_the_pods_of_a_set_are_found_as_pods_come_and_go(monkeypatch, seed, few):
    monkeypatch.setattr("tephra_daemon.cache.task_index._FEW_PODS", few)
    random, world = Random(seed), World(build.helm())
    cluster = world.engine.cluster
    for _ in range(100):
        world.put(random_pod(random))
        if random.random() < 0.3:
            world.delete("Pod", random.choice(sorted(cluster.tasks)))
        pods = random_set(random)
        expected = sorted(key for key, task in cluster.tasks.items() if contains(pods, task.pod, {}))
        assert sorted(task.key for task in cluster.members(pods)) == expected
