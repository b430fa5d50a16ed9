"""Plugins of the user's own: each hook, and what happens when one fails or is missing."""

import pytest

from tephra_daemon.engine import Engine
from tephra_daemon.scheduler.config.parser import parse_config
from tephra_events import InputError, SchedulingPlugin
from tests.support import build
from tests.support.plugins import install
from tests.support.world import World, binds, evicted


class Teams(SchedulingPlugin):
    labels = ("team",)

    def __init__(self, arguments):
        self._first = arguments["first"]

    def job_order(self, job):
        return job.labels.get("team") != self._first

    def refuse_admission(self, job):
        return "it has no team" if "team" not in job.labels else None

    def node_fits(self, pod, node):
        return node.labels.get("team") in (None, pod.labels.get("team"))

    def node_score(self, pod, node):
        return 1000 * ("team" in node.labels)

    def protects(self, pod):
        return pod.labels.get("team") == self._first


def config(name="own", **arguments):
    own = [{"name": name, "arguments": arguments}]
    return build.config("enqueue, allocate, preempt", "priority", "gang", own, "predicates nodeorder")


def job(name, team, **rest):
    return build.job(name, 1, gpu=1, labels={"team": team} if team else {}, **rest)


@pytest.fixture
def world(monkeypatch):
    install(monkeypatch, own=Teams)
    return World(parse_config(config(first="red")).document, build.node("n", gpu=1), *map(build.priority_class, (1, 9)))


def test_it_orders_jobs_that_differ_only_in_its_labels(world):
    world.put(job("a", "blue"), job("b", "blue"), job("c", "red"))
    assert binds(world.schedule()) == {"c-w-0": "n"}


def test_it_refuses_a_job_that_has_no_min_resources_and_says_why(world):
    world.put(job("a", ""))
    assert not binds(world.schedule())
    assert world.model.statuses["ns/a"].message == "not admitted by the plugin own: it has no team"


def test_it_refuses_a_job_that_fitted_no_node_when_it_came(world):
    world.put(build.job("a", 1, gpu=8))
    world.schedule()
    world.put(build.node("large", gpu=8))
    assert not binds(world.schedule())


def test_it_filters_and_scores_nodes(world):
    world.put(*(build.node(team, gpu=1, labels={"team": team}) for team in ("red", "green")))
    world.put(job("a", "red"), job("b", "blue"), job("c", "blue"))
    assert binds(world.schedule()) == {"a-w-0": "red", "b-w-0": "n"}
    assert world.model.statuses["ns/c"].details.rejected == {"Plugin own": 2, "Insufficient nvidia.com/gpu": 1}


@pytest.mark.parametrize(("team", "victims"), [("red", []), ("blue", ["old-w-0"])])
def test_its_veto_holds_though_an_earlier_tier_allows_the_victim(world, team, victims):
    world.put(job("old", team, on="n", priority=1), job("new", "blue", priority=9))
    assert evicted(world.schedule()) == victims


def test_the_log_has_its_version_and_is_read_whole_without_it(world, monkeypatch):
    world.put(job("a", "red"))
    assert "own==1.0" in world.schedule()[-1].plugins
    checkpoint = world.engine.checkpoint()
    install(monkeypatch)
    world.restart()
    assert world.engine.checkpoint() == checkpoint == Engine(checkpoint).checkpoint()
    world.put(build.node("more", gpu=1), job("b", "red"))
    assert not binds(world.schedule())
    assert "the plugin own cannot be loaded" in world.model.statuses["ns/b"].message


@pytest.mark.parametrize(
    ("document", "complaint"), [(config("onw"), "unknown plugin 'onw'; did you mean 'own'"), (config(), "KeyError")]
)
def test_a_plugin_that_cannot_be_used_refuses_the_configuration(world, document, complaint):
    with pytest.raises(InputError, match=complaint):
        parse_config(document)


@pytest.mark.parametrize("wrong", [lambda: 1 / 0, lambda: float("nan"), list, exit])
@pytest.mark.parametrize(
    ("hook", "right", "expected"),
    [
        ("job_order", 0, ["good-w-0", "bad-w-0"]),
        ("refuse_admission", None, ["good-w-0"]),
        ("node_fits", True, ["good-w-0"]),
        ("node_score", 0, ["bad-w-0", "good-w-0"]),
    ],
)
def test_a_hook_that_fails_is_reported_and_concerns_only_what_it_was_asked_about(
    monkeypatch, wrong, hook, right, expected
):
    def answer(_, view, *node):
        return wrong() if view.labels["team"] == "bad" else right

    install(monkeypatch, own=type("Faulty", (SchedulingPlugin,), {"labels": ("team",), hook: answer}))
    world = World(config(), build.node("n", gpu=2), job("bad", "bad"), job("good", "good"))
    outcome = world.run.run_session(world.now_us)
    assert list(binds(outcome.decisions)) == expected
    assert [f"in {hook}" in str(fault.error) for fault in outcome.faults] == [True]


def test_a_veto_that_fails_protects(monkeypatch):
    install(monkeypatch, own=type("Faulty", (SchedulingPlugin,), {"protects": lambda _, pod: pod.labels.clear()}))
    jobs = job("old", "", on="n", priority=1), job("new", "", priority=9)
    world = World(config(), build.node("n", gpu=1), *map(build.priority_class, (1, 9)), *jobs)
    outcome = world.run.run_session(world.now_us)
    assert not evicted(outcome.decisions)
    assert "AttributeError" in str(outcome.faults[0].error)
