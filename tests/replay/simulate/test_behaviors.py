"""The columns and the options that give jobs their behaviors, and whole runs with all of them."""

import re

import pytest

from tephra_events import InputError
from tephra_replay.simulate import generator, scaling
from tephra_replay.simulate.behaviors import Mix, with_mix
from tephra_replay.simulate.formats import read_jobs
from tephra_replay.simulate.workload import GPU, Behavior, Conditions
from tephra_replay.verify import verify
from tests.replay.simulate.support import hours, simulate
from tests.support import build

EVERYTHING = Mix(restart_job=0.4, drivers=0.3, elastic=0.3, after_admission=0.7, min_resources=0.7, saving=0.5)
NO_SHARES = build.config("enqueue, allocate, preempt", "priority", "gang", "overcommit predicates binpack")


@pytest.fixture
def read(tmp_path):
    def read_one(**cells):
        cells = {"name": "a", "submit": "0", "duration": "1h", "pods": "3", "gpu": "2"} | cells
        (tmp_path / "jobs.csv").write_text(f"{','.join(cells)}\n{','.join(cells.values())}\n")
        return read_jobs(tmp_path / "jobs.csv").jobs[0]

    return read_one


def essentials(job):
    return [member.pod.essential for member in job.members]


def test_empty_cells_leave_a_job_plain(read):
    columns = "on_eviction", "max_retry", "after_admission", "min_resources", "driver", "elastic", "save_every"
    assert read(**dict.fromkeys(columns, "")) == read(on_eviction="RestartPod", driver="no") == read()
    assert (read().behavior, read().group.min_resources, essentials(read())) == (Behavior(), None, [False] * 3)


@pytest.mark.parametrize("action", ["RestartJob", "restart job", "RESTART_JOB"])
def test_a_row_describes_a_volcano_job(read, action):
    job = read(min_pods="2", on_eviction=action, maxRetry="5", after_admission="yes", minResources="TRUE")
    assert (essentials(job), job.group.min_resources) == ([True] * 3, {GPU: 4})
    assert job.behavior == Behavior(after_admission=True, max_retry=5)


def test_a_row_describes_a_driver_or_an_elastic_job(read):
    assert essentials(read(driver="true")) == [True, False, False]
    assert read(elastic="1", min_pods="1", save_every="30m").behavior == Behavior(
        elastic=True, save_every_us=hours(0.5)
    )


@pytest.mark.parametrize(
    ("cells", "complaint"),
    [
        ({"on_eviction": "AbortJob"}, "on_eviction: 'AbortJob' is not RestartPod or RestartJob"),
        ({"max_retry": "0"}, "max_retry: '0' is not a whole number from 1"),
        ({"min_resources": "cpu=4"}, "min_resources: 'cpu=4' is not true or false"),
        ({"after_admission": "later"}, "after_admission: 'later' is not true or false"),
        ({"save_every": "often"}, "save_every: 'often' is not a duration"),
        ({"elastic": "true"}, "elastic: it needs a min_pods that is less than pods, which is 3"),
        ({"driver": "true", "pods": "1"}, "driver: pods counts the driver and its executors"),
        ({"driver": "true", "on_eviction": "RestartJob"}, "driver: with RestartJob every pod restarts the job"),
    ],
)
def test_a_bad_cell_is_named_with_its_cause(read, cells, complaint):
    with pytest.raises(InputError, match=re.escape(f"line 2: {complaint}")):
        read(**cells)


def test_a_mix_changes_no_size_run_time_or_arrival():
    def timetable(given):
        return [(job.arrives_us, [(m.run_us, m.pod.requests) for m in job.members]) for job in given.jobs]

    plain = generator.generate(200, generator.default_nodes(), seed=1)
    assert with_mix(plain, Mix(), seed=1) == plain
    assert timetable(with_mix(plain, EVERYTHING, seed=1)) == timetable(plain)


def test_each_behavior_gets_its_part_of_the_jobs():
    jobs = with_mix(generator.generate(4000, generator.default_nodes(), seed=1), EVERYTHING, seed=1).jobs
    gangs = [job for job in jobs if len(job.members) > 1]
    found = Mix(
        restart_job=sum(all(essentials(job)) for job in jobs) / len(jobs),
        drivers=sum(job.behavior.driver for job in gangs) / len(gangs),
        elastic=sum(job.behavior.elastic and not job.behavior.driver for job in gangs) / len(gangs),
        after_admission=sum(job.behavior.after_admission for job in jobs) / len(jobs),
        min_resources=sum(bool(job.group.min_resources) for job in jobs) / len(jobs),
        saving=sum(job.behavior.save_every_us is None for job in jobs) / len(jobs),
    )
    assert found == pytest.approx(EVERYTHING, abs=0.04)
    assert all(job.behavior.after_admission and job.group.min_resources for job in jobs if all(essentials(job)))


@pytest.mark.parametrize(("seed", "tick_s"), [(0, 1), (1, 60)])
def test_in_a_full_cluster_whose_nodes_fail_all_work_is_done_exactly_once(seed, tick_s):
    given = with_mix(generator.generate(60, generator.default_nodes()[:10], seed), EVERYTHING, seed)
    flaky = Conditions(node_mtbf_us=hours(12), save_every_us=hours(1), max_retry=1000, tick_us=tick_s * 10**6)
    run, log = simulate(scaling.with_load(given, 1.6), NO_SHARES, flaky)
    assert (run.ending, run.jobs_finished, min(run.restarts, run.evictions) > 0) == ("finished", 60, True)
    work_us = sum(job.request(GPU) * job.members[0].run_us for job in given.jobs)
    assert run.gpu_hours.useful == pytest.approx(work_us / hours(1), abs=0.01)
    assert verify(log).failure is None
