"""Workloads that are read from a history."""

import pytest
from msgspec.structs import replace

from tephra_events import InputError
from tephra_replay.points import HistoryPoint
from tephra_replay.seeker import HistorySeeker
from tephra_replay.simulate import generator, scaling
from tephra_replay.simulate.behaviors import restarting_whole
from tephra_replay.simulate.recorded import recorded_workload
from tephra_replay.simulate.workload import START_US, Conditions
from tests.replay.simulate.support import EVICTING, INSTANT, hours, job, simulate, workload
from tests.support import build
from tests.support.world import World


def read(log, since=None):
    seeker = HistorySeeker(log)
    return scaling.with_distinct_names(recorded_workload(seeker, HistoryPoint(time_us=since), HistoryPoint()))


def timetable(given):
    return {m.pod.name: (job.arrives_us + m.after_us, m.run_us) for job in given.jobs for m in job.members}


def test_a_simulations_log_gives_back_its_workload_and_its_results_despite_evictions_and_failures():
    given = generator.generate(80, generator.default_nodes()[:10], seed=2)
    config = build.config("allocate, preempt", "priority", "gang", "predicates binpack")
    first, log = simulate(given, config, Conditions(node_mtbf_us=hours(48)))
    assert min(first.evictions, first.gpu_hours.lost_to_failures) > 0
    recorded = read(log)
    assert (timetable(recorded), recorded.notes) == (timetable(given), [])
    second, _ = simulate(recorded, recorded.config, Conditions())
    assert (second.wait, second.gpu_hours, second.node_failures) == (first.wait, first.gpu_hours, first.node_failures)


@pytest.mark.parametrize("conditions", [INSTANT, Conditions()], ids=["at once", "with delays"])
def test_a_job_that_restarted_whole_is_one_job_and_restarts_again(conditions):
    given = workload(2, restarting_whole(job("low", 0, 4, size=2)), job("high", 1, 1, priority=9))
    first, log = simulate(given, conditions=conditions)
    recorded = read(log)
    assert (len(recorded.jobs), timetable(recorded)) == (2, timetable(given))
    assert "--max-retry applies" in recorded.notes[0]
    second, _ = simulate(recorded, conditions=conditions)
    assert (second.restarts, second.gpu_hours) == (1, first.gpu_hours)


def test_the_saves_in_a_history_are_not_carried_into_the_new_run():
    saving = INSTANT._replace(save_every_us=hours(1))
    _, log = simulate(workload(1, job("a", 0, 4), job("b", 1.5, 1)), conditions=saving)
    recorded = read(log, since=START_US + hours(2))
    assert [job.members[0].pod.checkpointed_us for job in recorded.jobs] == [None, None]


def test_more_nodes_shorten_the_recorded_waits():
    first, log = simulate(workload(1, job("a", 0, 2), job("b", 0, 2)))
    second, _ = simulate(scaling.with_cluster(read(log), 1, 1))
    assert (first.wait.max_s, second.wait.max_s, second.duration_s) == (7200, 0, 7200)


def test_a_later_start_finds_jobs_running_with_the_rest_of_their_time():
    _, log = simulate(workload(2, job("over", 0, 1), job("running", 0, 5), job("late", 2, 1)))
    recorded = read(log, since=START_US + hours(2))
    assert timetable(recorded) == {"running-w-0": (0, hours(3)), "late-w-0": (0, hours(1))}
    run, _ = simulate(recorded)
    assert (run.wait.jobs, run.gpu_hours.useful) == (1, 32)
    assert simulate(scaling.with_cluster(recorded, 1, -1))[0].duration_s == 4 * 3600


@pytest.mark.parametrize("since", [0.25, 0.75, 1])
def test_a_start_between_sessions_or_at_a_pods_end_leaves_it_just_the_rest(since):
    _, log = simulate(workload(1, job("a", 0, 1), job("b", 0.1, 1)))
    recorded = read(log, since=START_US + hours(since))
    assert (timetable(recorded)["a-w-0"], recorded.notes) == ((0, pytest.approx(hours(1 - since), abs=1)), [])


def test_what_a_real_cluster_does_to_its_pods_is_understood():
    """A Deployment's victim comes back under another name, a job's name is used twice, and one job never starts."""
    web = replace(build.pod("web-1", "", gpu=8, priority=0), owner="ReplicaSet/web", uid="w1")
    daemon = build.pod("agent", "", on="n", cpu=1, scheduler="default-scheduler")
    world = World(EVICTING, build.node("n", gpu=8, cpu=8), build.priority_class(9), web, daemon)
    world.schedule()
    world.start_bound_pods()
    world.schedule()
    for run_hours in (1, 2):
        world.wait(3600)
        world.put(build.job("urgent", 1, gpu=8, priority=9))
        world.schedule()
        [victim] = world.model.evictions
        world.put(replace(web, name=f"web-{run_hours + 1}", uid=f"w{run_hours + 1}"))
        world.delete("Pod", victim)
        world.schedule()
        world.start_bound_pods()
        world.schedule()
        world.wait(3600 * run_hours)
        world.delete("Pod", "ns/urgent-w-0")
        world.delete("PodGroup", "ns/urgent")
        world.schedule()
        world.start_bound_pods()
        world.schedule()
    world.put(build.job("huge", 2, gpu=8))
    world.schedule()
    world.wait(4 * 3600)
    world.schedule()

    recorded = read(world.run)
    assert timetable(recorded) == {
        "web-1": (0, hours(4)),
        "urgent-w-0": (hours(1), hours(1)),
        "urgent-w-0.2": (hours(3), hours(2)),
        "huge-w-0": (hours(5), hours(2)),
        "huge-w-1": (hours(5), hours(2)),
    }
    assert [note.split(",")[0] for note in recorded.notes] == [
        "the history does not show the end of 1 pod",
        "the history shows no run time for 2 pods",
        "the recorded placement is kept for 1 pod of other schedulers",
    ]
    run, _ = simulate(recorded)
    assert (run.jobs_finished, run.evictions) == (3, 2)


def test_a_history_with_no_pods_is_refused():
    world = World(EVICTING, build.node("n", gpu=8))
    world.schedule()
    with pytest.raises(InputError, match="no pods"):
        read(world.run)
