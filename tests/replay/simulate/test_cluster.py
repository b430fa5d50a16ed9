"""Workloads small enough that every figure can be worked out on paper."""

import pytest
from msgspec.structs import astuple, replace

from tephra_replay.simulate.workload import Conditions, Event
from tephra_replay.verify import verify
from tests.replay.simulate.support import INSTANT, hours, job, simulate, workload
from tests.support import build

HOUR_S = 3600


def test_jobs_that_share_a_node_take_turns():
    run, _ = simulate(workload(1, job("a", 0, 2, cpu=2), job("b", 1, 1, gpu=4), job("c", 4, 1, gpu=4)))
    assert (run.ending, run.duration_s, run.jobs_finished) == ("finished", 5 * HOUR_S, 3)
    assert astuple(run.wait) == (3, 0, HOUR_S / 3, 0, HOUR_S, HOUR_S, HOUR_S)
    assert {size: waits.max_s for size, waits in run.wait_by_size.items()} == {"2-4 GPUs": HOUR_S, "5-8 GPUs": 0}
    assert (run.gpu_use, run.gpu_use_while_jobs_wait, run.cpu_use, run.most_gpus_held) == (24 / 40, 1, 4 / 40, 8)
    assert (run.fragmentation, run.mean_completion_s) == (8 / 16, 5 * HOUR_S / 3)
    assert astuple(run.gpu_hours) == (24, 24, 0, 0, 0)


def test_a_victim_holds_its_room_while_it_stops_and_then_starts_over():
    delays = Conditions(start_delay_us=hours(0.25), stop_delay_us=hours(0.1))
    run, _ = simulate(workload(1, job("low", 0, 4), job("high", 1.25, 1, priority=9)), conditions=delays)
    assert (run.evictions_by_cause, run.wait.max_s) == ({"Preempted": 1}, 0.1 * HOUR_S)
    assert run.duration_s == pytest.approx((1.25 + 0.1 + 0.25 + 1 + 0.25 + 4) * HOUR_S)
    assert astuple(run.gpu_hours)[1:] == (8 * 5, 8 * 1, 0, 8 * (3 * 0.25 + 0.1))


def test_saved_work_is_not_lost():
    saving = INSTANT._replace(save_every_us=hours(1))
    run, _ = simulate(workload(1, job("low", 0, 4), job("high", 2.5, 1, priority=9)), conditions=saving)
    assert (run.duration_s, run.gpu_hours.useful, run.gpu_hours.lost_to_evictions) == (5.5 * HOUR_S, 40, 4)


def test_a_job_that_can_spare_a_pod_loses_only_that_pods_work():
    run, _ = simulate(workload(2, job("low", 0, 4, size=2, minimum=1), job("high", 1, 1, priority=9)))
    assert (run.evictions, run.gpu_hours.lost_to_evictions, run.duration_s) == (1, 8, 6 * HOUR_S)


@pytest.mark.parametrize("gone", [True, False], ids=["deleted", "not ready"])
def test_a_gang_that_loses_a_node_loses_all_its_work_and_holds_the_rest_idle(gone):
    given = workload(2, job("gang", 0, 4, size=2))
    down = Event(hours(1), replace(given.nodes[0], ready=False), present=not gone)
    run, _ = simulate(given._replace(events=[down, Event(hours(1.1), given.nodes[0])]))
    assert (run.duration_s, run.evictions) == (pytest.approx(5.1 * HOUR_S), 0)
    assert astuple(run.gpu_hours)[1:] == (64, 0, 16, 0.8)


def test_the_schedulers_timers_run_in_virtual_time():
    """The gang is short from the first hour on, and after ten minutes it gives up its other node."""
    given = workload(2, job("gang", 0, 4, size=2))
    run, _ = simulate(given._replace(events=[Event(hours(1), given.nodes[0], False), Event(hours(3), given.nodes[0])]))
    assert (run.evictions_by_cause, run.gpu_hours.idle) == ({"GangShort": 1}, round(8 / 6, 3))


def test_fairness_is_what_a_queue_got_of_what_it_deserved_and_wanted():
    """Each deserves one node in the second hour. Without reclaim the first keeps both."""
    given = workload(2, job("a1", 0, 2, queue="a"), job("a2", 0, 2, queue="a"), job("b1", 1, 3, queue="b"))
    run, _ = simulate(given, build.helm())
    assert (run.fairness, run.fairness_by_queue, run.wait_by_queue["b"].p50_s) == (0.5, {"a": 1, "b": 0}, HOUR_S)
    assert simulate(given)[0].fairness == 1
    assert simulate(given, build.config("allocate", "gang"))[0].fairness is None


def test_a_job_that_never_fits_is_counted_and_is_no_contention():
    run, _ = simulate(workload(1, job("huge", 0, 1, size=2), job("small", 0, 1)))
    assert (run.ending, run.jobs_unfinished, run.jobs_that_never_fit, run.wait.never_started) == ("stuck", 1, 1, 1)
    assert (run.duration_s, run.gpu_use_while_jobs_wait) == (HOUR_S, None)


def test_the_empty_time_until_a_stuck_run_gives_up_counts_in_no_figure():
    given = workload(1, job("huge", 0, 100, size=2), job("small", 0, 1))
    run, _ = simulate(given._replace(events=[Event(hours(50), build.queue("late"))]))
    assert (run.ending, run.duration_s, run.gpu_use) == ("stuck", HOUR_S, 1)


def test_a_run_can_be_stopped_early_and_its_log_still_verifies():
    run, log = simulate(
        workload(1, job("a", 0, 4), job("b", 1, 1)), conditions=INSTANT._replace(stop_after_us=hours(2))
    )
    assert (run.ending, run.duration_s, run.gpu_hours.useful, run.wait.never_started) == ("stopped", 7200, 16, 1)
    assert verify(log).failure is None


def test_nodes_fail_at_the_stated_rate_and_at_the_same_times_under_any_policy():
    given, flaky = workload(10, job("long", 0, 100, gpu=1)), INSTANT._replace(node_mtbf_us=hours(9))
    counts = [simulate(given, config, flaky)[0].node_failures for config in (build.helm(), build.helm(pause=True))]
    assert counts[0] == counts[1] == pytest.approx(10 * 100 / (9 + 1), rel=0.3)
    assert simulate(given, conditions=flaky._replace(seed=1))[0].node_failures != counts[0]
