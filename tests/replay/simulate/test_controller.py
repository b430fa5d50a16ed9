"""Jobs that restart whole, wait for admission, have a driver or are elastic. No figure rests on a choice of victim."""

import pytest
from msgspec.structs import astuple

from tephra_events import Bind, JobStatus, Pod, PodGroup
from tephra_replay.simulate.behaviors import restarting_whole, with_driver, with_min_resources
from tephra_replay.simulate.workload import START_US, Conditions, Event
from tephra_replay.verify import verify
from tests.replay.simulate.support import EVICTING, INSTANT, behaving, history, hours, job, logged, simulate, workload
from tests.support import build

HOUR_S = 3600
UNPROTECTED = EVICTING | {"tephra": {"protectLastRetry": False}}


def losing_node_of(given, pod, at, back=None):
    """The workload, but the node that the pod first gets is deleted at that hour, and is back at once or at `back`."""
    name = next(bind.node for bind in logged(simulate(given)[1], Bind) if bind.pod == f"ns/{pod}")
    node = next(node for node in given.nodes if node.name == name)
    return given._replace(events=[Event(hours(at), node, present=False), Event(hours(back or at), node)])


def urgent_jobs(count):
    """Each takes one node for an hour, after an hour with none."""
    return [job(f"high{number}", 1 + 2 * number, 1, priority=9) for number in range(count)]


def test_one_eviction_makes_a_whole_job_anew():
    low = restarting_whole(job("low", 0, 4, size=2))
    run, log = simulate(workload(2, low, *urgent_jobs(1)))
    assert (run.restarts, run.jobs_finished, run.jobs_failed, run.duration_s) == (1, 2, 0, 6 * HOUR_S)
    assert astuple(run.gpu_hours)[1:] == (64 + 8, 16, 0, 0)
    binds = [bind for bind in logged(log, Bind) if bind.job == "ns/low"]
    assert sorted(bind.pod for bind in binds) == ["ns/low-w-0"] * 2 + ["ns/low-w-1"] * 2
    assert (len({bind.pod_uid for bind in binds}), len({bind.job_uid for bind in binds})) == (4, 2)
    assert {pod.essential for pod in logged(log, Pod) if pod.group == "low"} == {True}
    assert verify(log).failure is None


def test_a_job_that_could_spare_the_pod_restarts_too_once_its_other_pods_have_stopped():
    given = losing_node_of(workload(2, restarting_whole(job("a", 0, 4, size=2, minimum=1))), "a-w-1", at=1)
    run, _ = simulate(given, conditions=INSTANT._replace(stop_delay_us=hours(0.5)))
    assert (run.restarts, run.evictions, run.duration_s) == (1, 0, 5.5 * HOUR_S)
    assert astuple(run.gpu_hours)[1:] == (64, 0, 16, 4)


def test_a_restart_runs_the_pods_that_were_done_again():
    """The pods take turns on one node, which is lost in the second one's turn."""
    given = losing_node_of(workload(1, restarting_whole(job("a", 0, 1, size=2, minimum=1))), "a-w-0", at=1.5)
    run, _ = simulate(given)
    assert (run.duration_s, run.gpu_hours.useful, run.gpu_hours.lost_to_failures) == (3.5 * HOUR_S, 16, 12)


def test_a_job_on_its_last_retry_is_left_to_finish():
    run, _ = simulate(workload(1, restarting_whole(job("low", 0, 4)), *urgent_jobs(3)))
    assert (run.restarts, run.jobs_failed, run.jobs_finished) == (2, 0, 4)


@pytest.mark.parametrize(("evictions", "failed"), [(2, 0), (3, 1)])
def test_the_third_restart_fails_a_job(evictions, failed):
    run, _ = simulate(workload(1, restarting_whole(job("low", 0, 4)), *urgent_jobs(evictions)), UNPROTECTED)
    assert (run.ending, run.restarts, run.jobs_failed, run.jobs_unfinished) == ("finished", evictions, failed, failed)


def test_a_jobs_own_retry_limit_holds_and_a_failed_job_loses_even_its_saved_work():
    low = behaving(restarting_whole(job("low", 0, 4)), max_retry=2, save_every_us=hours(0.5))
    run, _ = simulate(workload(1, low, *urgent_jobs(2)), UNPROTECTED, INSTANT._replace(max_retry=9))
    assert (run.jobs_failed, run.gpu_hours.useful, run.gpu_hours.lost_to_evictions) == (1, 16, 16)


def test_a_job_with_no_essential_pod_has_no_retry_limit():
    run, _ = simulate(workload(1, job("low", 0, 4), *urgent_jobs(4)))
    assert (run.evictions, run.restarts, run.jobs_failed, run.jobs_finished) == (4, 0, 0, 5)


def test_pods_are_made_only_once_the_group_is_admitted_and_the_wait_counts_from_its_arrival():
    first, second = (
        behaving(with_min_resources(job(name, at, 2, queue="q")), after_admission=True)
        for name, at in (("first", 0), ("second", 1))
    )
    given = workload(2, first, second)
    given = given._replace(objects=[*given.objects, build.queue("q", capability=build.amounts(gpu=8))])
    run, log = simulate(given, build.helm())
    assert {pod.group: pod.created_us - START_US for pod in logged(log, Pod)} == {"first": 0, "second": hours(2)}
    assert [group.min_resources for group in logged(log, PodGroup)] == [build.amounts(gpu=8)] * 2
    assert (run.jobs_finished, run.wait.max_s, run.gpu_use_while_jobs_wait) == (2, HOUR_S, 0.5)


@pytest.mark.parametrize("actions", ["enqueue, allocate, preempt", "allocate, preempt"])
@pytest.mark.parametrize("conditions", [INSTANT, Conditions()], ids=["at once", "with delays"])
def test_a_job_that_restarts_is_admitted_again_before_it_has_pods(actions, conditions):
    low = behaving(restarting_whole(job("low", 0, 4, size=2)), after_admission=True)
    run, log = simulate(workload(2, low, *urgent_jobs(1)), build.config(actions, "priority", "gang"), conditions)
    assert (run.restarts, run.jobs_finished) == (1, 2)
    admitted = False
    for found in history(log):
        if isinstance(found, PodGroup) and found.name == "low":
            admitted = False
        elif isinstance(found, JobStatus) and found.job == "ns/low":
            admitted |= found.phase == "Inqueue"
        elif isinstance(found, Pod) and found.group == "low":
            assert admitted


def test_a_job_that_is_never_admitted_ends_the_run_as_stuck():
    given = workload(1, behaving(with_min_resources(job("a", 0, 1, queue="q")), after_admission=True))
    given = given._replace(objects=[*given.objects, build.queue("q", state="Closed")])
    run, log = simulate(given)
    assert (run.ending, run.wait.never_started, logged(log, Pod)) == ("stuck", 1, [])


def test_an_executor_is_replaced_and_costs_only_its_own_work():
    given = workload(3, with_driver(job("spark", 0, 4, size=3, minimum=2)))
    run, log = simulate(losing_node_of(given, "spark-w-2", at=3))
    assert (run.restarts, run.duration_s, run.gpu_hours.lost_to_failures) == (0, 5 * HOUR_S, 24)
    assert {pod.name for pod in logged(log, Pod) if pod.essential} == {"spark-w-0"}


@pytest.mark.parametrize(("max_retry", "failed", "end"), [(1, 1, 3), (3, 0, 7)])
def test_the_driver_takes_its_whole_job_with_it(max_retry, failed, end):
    given = workload(3, behaving(with_driver(job("spark", 0, 4, size=3, minimum=2)), max_retry=max_retry))
    run, _ = simulate(losing_node_of(given, "spark-w-0", at=3))
    assert (run.restarts, run.jobs_failed, run.gpu_hours.lost_to_failures) == (1, failed, 72)
    assert run.duration_s == end * HOUR_S


@pytest.mark.parametrize(("nodes", "end"), [(4, 3), (3, 4), (2, 6)])
def test_an_elastic_job_goes_as_fast_as_the_pods_that_run(nodes, end):
    run, _ = simulate(workload(nodes, behaving(job("a", 0, 3, size=4, minimum=2), elastic=True)))
    assert (run.ending, run.duration_s, astuple(run.gpu_hours)) == ("finished", end * HOUR_S, (96, 96, 0, 0, 0))


def test_an_elastic_job_shrinks_for_an_urgent_one_and_grows_again():
    """Of its eight pod-hours, two are saved in the first hour, one in the second, and five take 2.5 more."""
    low = behaving(job("low", 0, 4, size=2, minimum=1), elastic=True, save_every_us=hours(1))
    run, _ = simulate(workload(2, low, *urgent_jobs(1)))
    assert (run.evictions, run.restarts, run.duration_s, run.gpu_hours.lost_to_evictions) == (1, 0, 4.5 * HOUR_S, 0)


def test_an_elastic_job_below_its_minimum_gets_nothing_done():
    given = workload(2, behaving(job("a", 0, 2, size=3, minimum=2), elastic=True))
    run, _ = simulate(losing_node_of(given, "a-w-0", at=1, back=1.1))
    assert (run.duration_s, astuple(run.gpu_hours)[1:]) == (pytest.approx(4.1 * HOUR_S), (48, 0, 16, 0.8))
