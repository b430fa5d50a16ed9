"""What the scheduler is told of the work that pods have saved."""

from msgspec.structs import replace

from tephra_events import Pod
from tephra_replay.simulate.workload import START_US, Event
from tests.replay.simulate.support import INSTANT, behaving, hours, job, logged, simulate, workload

SAVING = INSTANT._replace(save_every_us=hours(0.1))


def saves(log, name):
    """The hours that were logged for the job's pods."""
    times_us = {pod.checkpointed_us for pod in logged(log, Pod) if pod.group == name} - {None}
    return [(time_us - START_US) / hours(1) for time_us in sorted(times_us)]


def test_a_session_in_which_a_job_waits_knows_the_latest_save():
    given = workload(1, job("a", 0, 1), job("b", 0.15, 0.01), job("c", 0.25, 0.01), job("d", 0.75, 0.01))
    assert saves(simulate(given, conditions=SAVING)[1], "a") == [0.1, 0.2, 0.7]


def test_a_jobs_own_interval_holds_and_its_new_pod_has_saved_nothing():
    given = workload(1, behaving(job("low", 0, 4), save_every_us=hours(1)), job("high", 2.5, 1, priority=9))
    run, log = simulate(given, conditions=SAVING)
    assert (saves(log, "low"), run.gpu_hours.lost_to_evictions) == ([2], 4)
    assert [pod for pod in logged(log, Pod) if pod.group == "low"][-1].checkpointed_us is None


def test_a_pod_whose_gang_is_broken_keeps_its_last_save():
    given = workload(2, job("gang", 0, 0.4, size=2))
    down = Event(hours(0.35), replace(given.nodes[0], ready=False))
    _, log = simulate(given._replace(events=[down, Event(hours(0.5), given.nodes[0])]), conditions=SAVING)
    assert saves(log, "gang") == [0.3]


def test_hidden_saves_still_keep_the_work_and_told_ones_start_no_session():
    given = workload(1, job("low", 0, 4), job("high", 2.55, 1, priority=9))
    told, _ = simulate(given, conditions=SAVING)
    hidden, log = simulate(given, conditions=SAVING._replace(hide_saves=True))
    assert (hidden, hidden.gpu_hours.lost_to_evictions, saves(log, "low")) == (told, 0.4, [])
