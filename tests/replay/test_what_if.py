import json

import pytest

from tests.replay.asking import NIGHT, answer, saved, tephra
from tests.support import build
from tests.support.command import EXAMPLES
from tests.support.world import World


def what_if(world, config, folder, *words):
    (folder / "other.json").write_text(json.dumps(config))
    return answer("what-if", saved(world, folder), "--config", folder / "other.json", *words)


def blocked(actions):
    """`urgent` arrives while `low` fills the node. Five unrelated sessions and ten minutes later, `low` goes."""
    world = World(build.helm(actions), build.node("n1", cpu=1), build.priority_class(9))
    world.put(build.job("low", 1, cpu=1, on="n1"), build.job("urgent", 1, cpu=1, priority=9))
    for number in range(5):
        world.schedule()
        world.wait(120)
        world.put(build.queue(f"q{number}"))
    world.delete("Pod", "ns/low-w-0")
    world.schedule()
    return world


def test_the_recorded_configuration_changes_nothing():
    span = "--since", "2026-03-10T03:00:00Z", "--until", "2026-03-10T03:31:00Z"
    found = answer("what-if", NIGHT, "--config", EXAMPLES / "scheduler.yaml", *span)
    assert (found["sessions_changed"], found["changes"]) == (0, [])
    assert found["totals"]["Evict"]["recorded"] > 0


def test_an_eviction_that_every_session_would_make_counts_once(tmp_path):
    found = what_if(blocked("allocate"), build.helm("allocate, preempt"), tmp_path)
    assert found["sessions_changed"] >= 5
    assert found["totals"]["Evict"] == {"recorded": 0, "added": 1, "dropped": 0, "changed": 0}
    [evict] = [change for change in found["changes"] if change["type"] == "Evict"]
    assert (evict["session"], evict["recorded"], evict["alternative"]["for_job"]) == (1, None, "ns/urgent")


def test_later_sessions_start_from_the_recorded_decisions(tmp_path):
    found = what_if(blocked("allocate, preempt"), build.helm("allocate"), tmp_path)
    assert found["totals"]["Evict"]["dropped"] == 1
    # The recorded reservation stands in every later session, so the same bind follows.
    assert (found["sessions_changed"], found["totals"]["Bind"]["dropped"]) == (1, 0)


def test_it_says_how_much_sooner_pods_could_have_been_bound(tmp_path):
    world = World(build.helm(pause=True), build.node("n1", cpu=1), build.job("j", 1, cpu=1))
    world.schedule()
    world.wait(90)
    world.configure(build.helm())
    world.schedule()
    sooner = what_if(world, build.helm(), tmp_path)["sooner"]
    assert sooner == {"bound_later": 1, "never_bound": 0, "median_us": 90_000_000, "most_us": 90_000_000}


@pytest.mark.parametrize("since", [1, 3])
def test_it_overrules_every_configuration_in_the_log(tmp_path, since):
    world = World(build.config("allocate", "nodeorder"), build.node("n1", cpu=4), build.node("n2", cpu=4))
    for name in ("first", "second"):
        world.configure(build.config("allocate", "nodeorder", searchBudget=len(name)))
        world.put(build.job(name, 1, cpu=1))
        world.schedule()
    [change] = what_if(world, build.config("allocate", "binpack"), tmp_path, "--since", since)["changes"]
    assert (change["name"], change["recorded"]["node"], change["alternative"]["node"]) == ("ns/second-w-0", "n2", "n1")


def test_a_bad_configuration_is_refused_by_name(tmp_path):
    (tmp_path / "bad.yaml").write_text("actions: alocate")
    assert (
        "did you mean 'allocate'"
        in tephra("replay", "what-if", NIGHT, "--config", tmp_path / "bad.yaml", status=2).stderr
    )
