"""A fault inside the scheduler is undone and reported, and other jobs go on."""

import ast
from pathlib import Path

import pytest

import tephra_daemon
from tephra_daemon.scheduler.framework.policy import Policy
from tephra_daemon.scheduler.placement.fit import Fit
from tephra_events import Constraints, Discard, HostPort, Taint
from tests.support import build
from tests.support.world import World, binds, evicted, of_type


def run_once(world):
    outcome = world.run.run_session(world.now_us)
    caught = [d for d in of_type(outcome.decisions, Discard) if d.reason in ("LawBroken", "InternalError")]
    assert [fault.job for fault in outcome.faults] == [discard.job for discard in caught]
    return outcome.decisions, [discard.details.subject for discard in caught]


PORT = Constraints(host_ports=(HostPort(port=80),))


@pytest.mark.parametrize(
    ("trap", "rules", "complaint"),
    [
        ([build.node("trap", cpu="500m")], Constraints(), "fit the cpu"),
        ([build.node("trap", cpu=4, taints=(Taint(key="t"),))], Constraints(), "Taints"),
        ([build.node("trap", cpu=4)], Constraints(node_selector=build.selector(disk="ssd")), "NodeAffinity"),
        ([build.node("trap", cpu=4), build.pod("old", "x", on="trap", constraints=PORT)], PORT, "HostPorts"),
        ([build.node("trap", cpu=4), build.pod("old", "x", on="trap")], build.apart("x"), "PodAntiAffinity"),
    ],
)
def test_a_bind_to_a_wrong_node_is_caught_before_it_commits(monkeypatch, trap, rules, complaint):
    good = build.node("good", cpu=4, labels={"disk": "ssd"})
    world = World(build.helm(), good, *trap, build.job("a", 1, cpu=1, constraints=rules), build.job("b", 1, cpu=2))
    nodes, choose = world.engine.cluster.nodes, Fit.choose
    monkeypatch.setattr(
        Fit,
        "choose",
        lambda fit, *_: (nodes["trap"], choose(fit)[1]) if fit.shape.amounts["cpu"] == 1000 else choose(fit),
    )
    decisions, [caught] = run_once(world)
    assert complaint in caught
    assert list(binds(decisions)) == ["b-w-0"]


def test_a_bind_over_a_capability_is_caught(monkeypatch):
    world = World(
        build.helm(), build.node("n", cpu=4), build.queue("default", capability={"cpu": 1000}), build.job("a", 1, cpu=2)
    )
    monkeypatch.setattr(Policy, "quota_refusal", lambda *_, **__: None)
    decisions, [caught] = run_once(world)
    assert (binds(decisions), caught[:5]) == ({}, "law 3")


def test_evictions_without_a_placement_are_caught(monkeypatch):
    jobs = build.job("low", 1, minimum=0, cpu=1, on="n"), build.job("high", 1, cpu=1, priority=9)
    world = World(build.helm("allocate, preempt"), build.node("n", cpu=1), build.priority_class(9), *jobs)
    monkeypatch.setattr("tephra_daemon.scheduler.victims.search.pack", lambda *_, **__: False)
    decisions, [caught] = run_once(world)
    assert (evicted(decisions), caught[:5]) == ([], "law 4")


def test_an_exception_half_way_through_a_gang_undoes_that_gang_alone(monkeypatch):
    world = World(build.helm(), build.node("n", cpu=3), build.job("a", 3, cpu=1), build.job("b", 3, cpu=1))
    choose, calls = Fit.choose, iter([1, 1, 0, 1, 1, 1])
    monkeypatch.setattr(Fit, "choose", lambda fit, *_: 1 / next(calls) and choose(fit))
    decisions, caught = run_once(world)
    assert (sorted(binds(decisions)), caught) == (["b-w-0", "b-w-1", "b-w-2"], ["ZeroDivisionError"])


def test_a_spent_search_budget_is_a_reason_and_the_next_job_still_runs():
    nodes = [build.node(f"n{i}", cpu=f"{3000 + i}m") for i in range(8)]
    nodes += [build.node("taken", cpu=4), build.pod("resident", "x", cpu=4, on="taken")]
    # No node holds a large pod and the small one together, but only a search can tell.
    puzzle = [*build.job("puzzle", 8, minimum=9, cpu=2), build.pod("puzzle-odd-0", "puzzle", cpu="1500m")]
    world = World(build.helm(searchBudget=50), *nodes, puzzle, build.job("simple", 1, cpu=1))
    assert list(binds(world.schedule())) == ["simple-w-0"]
    assert world.model.statuses["ns/puzzle"].reason == "SearchBudgetSpent"


def test_the_core_calls_nothing_that_reads_the_outside_world():
    root = Path(tephra_daemon.__file__).parent
    banned = {"open", "print", "input", "hash", "now", "today", "log", "exp", "pow"}
    for path in [root / "engine.py", *root.glob("cache/**/*.py"), *root.glob("scheduler/**/*.py")]:
        for call in (node.func for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Call)):
            name = call.id if isinstance(call, ast.Name) else getattr(call, "attr", "").replace("open", "")
            assert name not in banned, f"{path}:{call.lineno} calls {name}"


@pytest.mark.parametrize("hindrance", [{"unsupported": ("x",)}, {"gates": ("x",)}, {"claims": ("x",)}], ids=repr)
def test_a_hindered_pod_in_an_engines_first_session_stops_no_other(hindrance):
    world = World(
        build.helm(), build.node("n", cpu=4), build.job("odd", 2, cpu=1, **hindrance), build.job("j", 1, cpu=1)
    )
    assert list(binds(world.schedule())) == ["j-w-0"]
