"""The report, on logs such as a trial writes."""

import json

import pytest
from msgspec.structs import replace

from tephra_events import Delete, InputError, Put
from tephra_events.model.changes import SyncCompleted, SyncStarted, Withdrawn
from tephra_events.model.times import SECOND_US
from tephra_replay import trial
from tests.replay import asking
from tests.support import build
from tests.support.command import tephra
from tests.support.world import START_US, World

PREEMPT = build.config("enqueue, allocate, preempt", "priority conformance", "gang", "predicates proportion")


class Trial(World):
    def __init__(self, *objects):
        super().__init__(PREEMPT, build.priority_class(1), build.priority_class(9), *objects)
        self.observe()

    def observe(self, *changes, after_s=1):
        self.wait(after_s)
        self.send(Withdrawn(source="test", observing=True), *changes)
        self.schedule()

    def changed(self, name, **fields):
        return Put(source="test", object=replace(self.engine.cluster.tasks[f"ns/{name}"].pod, **fields))

    def report(self):
        return trial.report(self.run, 10 * SECOND_US)


def puts(objects):
    return [Put(source="test", object=found) for found in objects]


def test_a_job_counts_as_sooner_only_beyond_the_margin_and_only_once():
    world = Trial(build.node("n1", cpu=9), *(build.job(name, 2, cpu=1) for name in ("alike", "late", "never")))
    world.observe(world.changed("alike-w-0", node="n1"), after_s=2)
    world.observe(world.changed("alike-w-1", node="n1"))
    world.observe(world.changed("late-w-0", node="n1"), world.changed("late-w-1", node="n1"), after_s=60)
    report = world.report()
    assert (report.started_alike, report.held_back) == (1, [])
    assert report.started_sooner == [
        trial.EarlierStart("ns/late", START_US + SECOND_US, START_US + 64 * SECOND_US, 2),
        trial.EarlierStart("ns/never", START_US + SECOND_US, None, 2),
    ]


@pytest.mark.parametrize(("cpu", "alike", "held_back"), [(1, 1, []), (3, 0, ["NeverFits"])])
def test_a_job_that_comes_and_starts_between_two_sessions_is_judged_all_the_same(cpu, alike, held_back):
    world = Trial(build.node("n1", cpu=4))
    job = build.job("quick", 2, cpu=cpu)
    world.observe(*puts(job), *puts([replace(job[1], node="n1")]))
    report = world.report()
    assert (report.started_alike, [held.reason for held in report.held_back]) == (alike, held_back)
    assert report.started_sooner == []


def test_a_job_that_is_deleted_at_once_or_started_during_a_break_is_not_counted():
    world = Trial(build.node("n1", cpu=4), build.job("gone", 1, cpu=1), build.job("missed", 1, cpu=1))
    world.observe(Delete(source="test", kind="Pod", key="ns/gone-w-0"))
    sync = SyncStarted(source="test", kinds=()), world.changed("missed-w-0", node="n1"), SyncCompleted(source="test")
    world.observe(*sync, after_s=600)
    report = world.report()
    assert (report.started_alike, report.started_sooner, report.held_back) == (0, [], [])


def full_node(claimant_cpu):
    low = [build.job(name, 1, cpu=cpu, on="n1", priority=1) for name, cpu in (("a", 1), ("b", 1), ("big", 2))]
    return Trial(build.node("n1", cpu=4), *low, build.job("high", 1, cpu=claimant_cpu, priority=9))


def evict(world, *names):
    world.observe(*(world.changed(name, preempted=True, terminating=True) for name in names))


def start_high_in_place_of(world, *names):
    world.observe(*(Delete(source="test", kind="Pod", key=f"ns/{name}") for name in names))
    world.observe(world.changed("high-w-0", node="n1"))


def eviction_totals(report):
    return report.evictions_avoided, report.evictions_added, report.evicted_for_held_back, report.evicted_without_start


@pytest.mark.parametrize("steps", [[("a-w-0", "b-w-0")], [("a-w-0",), ("b-w-0",)]])
def test_victims_count_as_avoided_only_once_the_job_has_started_in_however_many_steps(steps):
    world = full_node(claimant_cpu=2)
    for victims in steps:
        evict(world, *victims)
    assert eviction_totals(world.report()) == (0, 0, 0, 2)

    start_high_in_place_of(world, "a-w-0", "b-w-0")
    report = world.report()
    assert (report.evicted_by_other, eviction_totals(report)) == (2, (1, 0, 0, 0))
    [start] = report.starts_by_eviction
    assert (start.jobs, start.other, start.tephra) == (["ns/high"], ["ns/a-w-0", "ns/b-w-0"], ["ns/big-w-0"])
    assert report.evicted_only_by_tephra == []


def test_updates_of_a_pod_that_is_going_are_no_further_starts():
    world = full_node(claimant_cpu=2)
    evict(world, "a-w-0")
    world.observe(world.changed("a-w-0", phase="Failed"))
    assert (world.report().started_alike, world.report().held_back) == (0, [])


@pytest.mark.parametrize("command", ["explain", "story"])
def test_an_answer_about_a_trial_says_that_nothing_was_carried_out(tmp_path, command):
    world = full_node(claimant_cpu=2)
    acted = World(PREEMPT, build.node("n1", cpu=4), build.job("big", 1, cpu=1))
    acted.send(Withdrawn(source="test"))
    acted.schedule()
    notes = [
        asking.tephra("replay", command, asking.saved(w, tmp_path), "--job", "ns/big").stderr for w in (world, acted)
    ]
    assert ["were not carried out" in text for text in notes] == [True, False]


def test_a_pod_that_is_only_deleted_is_no_victim():
    world = full_node(claimant_cpu=2)
    world.observe(world.changed("a-w-0", labels={}), world.changed("big-w-0", terminating=True))
    assert (world.report().evicted_by_other, world.report().preemptions) == (0, [])


def test_a_job_that_tephra_could_not_start_is_held_back_and_avoids_nothing(tmp_path):
    protected = build.job("low", 2, cpu=2, on="n1", priority=1, preemptable=False)
    world = Trial(build.node("n1", cpu=4), protected, build.job("high", 1, cpu=4, priority=9))
    evict(world, "low-w-0", "low-w-1")
    start_high_in_place_of(world, "low-w-0", "low-w-1")
    report = world.report()
    assert eviction_totals(report) == (0, 0, 2, 0)
    assert (report.started_alike, report.started_sooner) == (0, [])
    assert [(held.job, "protected" in held.message) for held in report.held_back] == [("ns/high", True)]
    world.run.write(tmp_path / "trial.tephra")
    assert "not start ns/high" in tephra("bridge", "report", tmp_path / "trial.tephra").stdout


@pytest.mark.parametrize(("essential", "added"), [(False, 3), (True, 0)])
def test_victims_beyond_the_others_are_added_unless_they_restart_with_its_victim(essential, added):
    gang = build.job("low", 4, cpu=1, on="n1", priority=1, essential=essential)
    world = Trial(build.node("n1", cpu=4), gang, build.job("high", 1, cpu=1, priority=9))
    evict(world, "low-w-0")
    start_high_in_place_of(world, "low-w-0")
    assert eviction_totals(world.report()) == (0, added, 0, 0)


def test_a_claim_that_only_tephra_makes_is_listed_once(tmp_path):
    world = full_node(claimant_cpu=2)
    world.observe()
    world.run.write(tmp_path / "trial.tephra")
    report = json.loads(tephra("bridge", "report", tmp_path / "trial.tephra", "-o", "json").stdout)
    assert [(c["for_job"], c["pods"]) for c in report["evicted_only_by_tephra"]] == [("ns/high", ["ns/big-w-0"])]
    assert "ns/high  ns/big-w-0" in tephra("bridge", "report", tmp_path / "trial.tephra").stdout


def test_sessions_that_were_acted_on_are_no_trial():
    world = World(PREEMPT, build.node("n1", cpu=4), build.job("job", 1, cpu=1))
    with pytest.raises(InputError, match="is `tephra run` serving"):
        trial.report(world.run, 0)
    world.send(Withdrawn(source="test"))
    world.schedule()
    with pytest.raises(InputError, match="no session of a trial"):
        trial.report(world.run, 0)
