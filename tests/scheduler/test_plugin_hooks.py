"""A plugin is asked every question that it answers, however few those are."""

import re
from pathlib import Path

import pytest

from tephra_daemon.scheduler.framework.interface import (
    ENTITLE,
    VETO,
    AdmissionPlugin,
    OrderPlugin,
    QuotaPlugin,
    VictimPlugin,
)
from tephra_daemon.scheduler.framework.plugin import PROTOCOLS, Plugin
from tephra_daemon.scheduler.hooks import hooks_of
from tephra_daemon.scheduler.placement.interface import FilterPlugin, PlacementPlugin, ScorePlugin
from tephra_daemon.scheduler.plugins import PLUGINS
from tephra_daemon.scheduler.session.queue_shares import queue_shares
from tephra_events import NetworkLimit
from tests.scheduler import test_defragment as moving
from tests.support import build, cards
from tests.support.world import World, binds, evicted

HOOKS = {hook: protocol for protocol in PROTOCOLS for hook in hooks_of(protocol)}
# These only refine the answer of another hook, so each is tried together with that one.
REFINED = {
    AdmissionPlugin.readmits: AdmissionPlugin.gate,
    OrderPlugin.subtree_root: OrderPlugin.queue_order,
    QuotaPlugin.capabilities: QuotaPlugin.limits,
    QuotaPlugin.deserved: QuotaPlugin.entitlement,
    VictimPlugin.preemptable_at: VictimPlugin.preemptable,
    VictimPlugin.reclaim_ceiling: VictimPlugin.reclaimable,
    QuotaPlugin.max_limits: QuotaPlugin.limits,
    PlacementPlugin.task_state: FilterPlugin.task_rules,
    FilterPlugin.task_rules: PlacementPlugin.task_state,
    ScorePlugin.task_scoring: PlacementPlugin.task_state,
    VictimPlugin.eviction_budget: VictimPlugin.protects,
    VictimPlugin.may_lose: VictimPlugin.reclaimable,
    VictimPlugin.protection: VictimPlugin.protects,
    QuotaPlugin.within_deserved: QuotaPlugin.may_reclaim,
    QuotaPlugin.preferred_nodes: QuotaPlugin.may_reclaim,
    VictimPlugin.protects_until_us: VictimPlugin.protects,
    VictimPlugin.distance: VictimPlugin.reclaimable,
    VictimPlugin.preemptor_class: VictimPlugin.preemptable,
    VictimPlugin.grounds: VictimPlugin.preemptable,
}


def plugin_with(answers):
    """A plugin named `probe` that overrides these hooks and no others."""
    protocols = [p for p in PROTOCOLS if p is not PlacementPlugin and p in map(HOOKS.get, answers)]
    members = {hook.__name__: answer for hook, answer in answers.items()}
    return type("Probe", (Plugin, *protocols), {"name": "probe", "reads_beyond_job": True, **members})


def busy_world():
    """It admits, places by network domain, preempts, reclaims, earmarks and shuffles."""
    actions = "enqueue, allocate, backfill, preempt, reclaim, shuffle, reserve"
    config = build.config(actions, "probe priority gang:-enablePreemptable", "predicates proportion")
    config["configurations"] = [{"name": "reserve", "arguments": {"after": "1s"}}]
    world = World(config, [build.node(f"n{i}", cpu=4) for i in range(2)], build.priority_class(9))
    world.put(build.queue("a"), build.queue("b"), *(build.hypernode(f"rack{i}", 1, f"n{i}") for i in range(2)))
    world.put(build.group("near", 1, queue="a", network=NetworkLimit(tier=1)), build.pod("near-0", "near", cpu=1))
    world.put(build.job("filler", 7, minimum=0, queue="a", cpu=1, min_resources={"cpu": 1000}))
    world.schedule()
    for job in (
        build.job("urgent", 1, queue="a", priority=9, cpu=2),
        build.job("entitled", 1, queue="b", cpu=2),
        build.job("large", 1, queue="a", cpu=4),
    ):
        world.put(job)
        world.next_round()
        world.next_round()
    queue_shares(world.engine.survey())
    return world


def sharing_world():
    config = cards.shared(build.config("allocate", "probe"))
    World(config, cards.node("n", 16, 16), build.job("j", 1, **cards.asking(memory=4))).schedule()


def defragmenting_world():
    config = moving.config(build.config("enqueue, allocate, defragment", "probe gang", "predicates"))
    moving.scattered(moving.running("a", "n0", 2), moving.running("b", "n1", 2), settings=config).schedule()


WORLDS = {ScorePlugin.card_order: sharing_world, AdmissionPlugin.readmits: defragmenting_world}


@pytest.mark.parametrize("hook", HOOKS, ids=lambda hook: hook.__qualname__)
def test_a_plugin_with_one_hook_is_asked(monkeypatch, hook):
    asked = set()

    def answering(one):
        def answer(plugin, *given):
            asked.add(one)
            if one is VictimPlugin.protects:
                # It is asked until when only if its protection is all that keeps a job from starting.
                return hook is VictimPlugin.protects_until_us or any(
                    given[1].counted()
                )  # one victim at a time, so that its budget is asked for
            if one is VictimPlugin.preemptable:
                return ENTITLE if given[1].job.priority < given[0].job.priority else VETO
            return "state" if one is PlacementPlugin.task_state else one(plugin, *given)

        return answer

    monkeypatch.setitem(PLUGINS, "probe", plugin_with({one: answering(one) for one in (hook, REFINED.get(hook, hook))}))
    WORLDS.get(hook, busy_world)()
    assert hook in asked


def test_a_plugin_with_only_inter_pod_scores_decides_the_node(monkeypatch):
    prefer_last = {ScorePlugin.inter_pod_scores: lambda *_: [lambda rows: rows * 1.0]}
    monkeypatch.setitem(PLUGINS, "probe", plugin_with(prefer_last))
    nodes = [build.node(f"n{i}", cpu=4) for i in range(3)]
    world = World(build.config("allocate", "probe"), nodes, build.job("j", 1, cpu=1))
    assert binds(world.schedule()) == {"j-w-0": "n2"}


def test_a_plugin_that_only_protects_vetoes_in_preempt(monkeypatch):
    protects = {VictimPlugin.protects: lambda _, victim, assumed: victim.job.key == "ns/b"}
    monkeypatch.setitem(PLUGINS, "probe", plugin_with(protects))
    running = [build.job(name, 1, minimum=0, cpu=1, on="n") for name in "ab"]
    world = World(build.config("allocate, preempt", "priority gang probe"), build.node("n", cpu=2), *running)
    world.put(build.priority_class(9), build.job("urgent", 1, cpu=1, priority=9))
    assert evicted(world.schedule()) == ["a-w-0"]


def test_a_hook_without_its_protocol_is_refused_when_the_class_is_defined():
    with pytest.raises(TypeError, match="Careless has a hook of OrderPlugin"):
        type("Careless", (Plugin,), {"job_order": lambda *_: ()})


def test_task_rules_without_a_task_state_are_refused_when_the_class_is_defined():
    with pytest.raises(TypeError, match="never called without task_state"):
        plugin_with({FilterPlugin.task_rules: lambda *_: ()})


def test_the_plugin_that_the_page_on_extending_shows_works(monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "internals/extending.md").read_text()
    names = {}
    exec(re.search(r"## Adding a plugin.*?```python\n(.*?)```", page, re.DOTALL)[1], names)
    monkeypatch.setitem(PLUGINS, "smallest-first", names["SmallestFirst"])
    jobs = build.job("a-large", 1, cpu=4), build.job("b-small", 1, cpu=1)
    for tier, first in (("gang", "a-large-w-0"), ("gang smallest-first", "b-small-w-0")):
        world = World(build.config("allocate", tier), build.node("n", cpu=4), *jobs)
        assert list(binds(world.schedule())) == [first]
