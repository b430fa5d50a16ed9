"""Small versions of the targets in the study of fairshare, minimum run times and defragment."""

import subprocess
import sys

import pytest
import yaml
from msgspec.structs import replace

from tephra_events import Pod
from tephra_replay.simulate.workload import Conditions
from tests.replay.asking import json_lines, tephra
from tests.replay.simulate.support import hours, job, logged, simulate, workload
from tests.support import build
from tests.support.command import EXAMPLES

HERE = EXAMPLES / "simulate"
SAVING = Conditions(save_every_us=hours(25 / 60))


def example(name):
    return yaml.safe_load((HERE / f"{name}.yaml").read_text())


def test_fairshare_halves_the_wait_of_a_light_tenant():
    heavy = [job(f"h{n:02}", 0, 1 + n % 5 / 4, gpu=2, namespace="heavy") for n in range(24)]
    light = [job(f"l{n}", 0.5 + 2 * n, 1, gpu=2, namespace="light") for n in range(4)]
    before, after = (simulate(workload(1, *heavy, *light), example(name))[0] for name in ("binpack", "fairshare"))
    assert after.wait_by_namespace["light"].mean_s < before.wait_by_namespace["light"].mean_s / 2
    assert after.gpu_hours_by_namespace["light"].useful == 8


def two_days_of_turns(weight, min_run_hours):
    gangs = [job(name, 0, 100, size=2, namespace=name, queue=name) for name in "ab"]
    given = workload(2, *gangs)
    queues = [build.queue(q, weight=w, min_run_time_us=hours(min_run_hours)) for q, w in (("a", 1), ("b", weight))]
    given = given._replace(objects=[*given.objects, *queues])
    return simulate(given, example("turns"), SAVING._replace(stop_after_us=hours(48)))[0]


@pytest.mark.parametrize(("weight", "min_run_hours"), [(1, 0), (3, 0), (1, 4), (3, 1)])
def test_two_tenants_that_each_want_the_whole_cluster_get_it_by_their_weights(weight, min_run_hours):
    run = two_days_of_turns(weight, min_run_hours)
    first, second = (run.gpu_hours_by_namespace[name].held for name in "ab")
    assert first + second == pytest.approx(run.gpu_hours.held) == 16 * 48
    assert first / (first + second) == pytest.approx(1 / (1 + weight), rel=0.1)
    assert run.evictions / 2 * min_run_hours <= 48


def test_defragment_halves_the_wait_of_whole_node_jobs_and_loses_little():
    small = [job(f"s{n:02}", n / 2, 3 + n % 3, gpu=1, cpu=1) for n in range(24)]
    small = [one._replace(group=replace(one.group, movable=True)) for one in small]
    given = workload(3, *small, *(job(f"w{n}", 2.1 + 4 * n, 2, cpu=8) for n in range(3)))
    (before, _), (after, log) = (simulate(given, example(name), SAVING) for name in ("spread", "defragment"))
    assert after.wait_by_size["5-8 GPUs"].mean_s < before.wait_by_size["5-8 GPUs"].mean_s / 2
    assert 0 < after.gpu_hours.held - after.gpu_hours.useful < 0.02 * after.gpu_hours.held
    assert (after.moves.pods, after.moves.never_back, after.moves.max_gap_s) == (after.evictions, 0, 30)
    assert any(pod.checkpointed_us for pod in logged(log, Pod))


def test_a_table_says_which_jobs_may_move_and_the_results_tell_namespaces_apart(tmp_path):
    (tmp_path / "nodes.csv").write_text("name,count,cpu,gpu\nn,2,8,8")
    rows = "a,0,9h,1,1,small,true", "b,0,9h,1,1,small,", "c,1h,1h,8,8,whole,"
    (tmp_path / "jobs.csv").write_text("\n".join(["name,submit,duration,gpu,cpu,namespace,movable", *rows]))
    words = "simulate", "--nodes", tmp_path / "nodes.csv", "--pods", tmp_path / "jobs.csv"
    words += "--config", HERE / "defragment.yaml"
    [run] = json_lines(*words)[0]["runs"]
    assert (run["moves"]["pods"], run["wait_by_namespace"]["whole"]["mean_s"]) == (1, 630)
    assert [used["lost_to_evictions"] for used in run["gpu_hours_by_namespace"].values()] == [1.164, 0]
    lines = {" ".join(line.split()) for line in tephra(*words).stdout.splitlines()}
    assert {"pods moved 1", "namespace whole 10m30s / 10m30s / 10m30s", "namespace whole 8.0"} <= lines


def test_the_study_reads_a_window_of_a_trace_like_philly(tmp_path):
    (tmp_path / "philly_vc.csv").write_text("vc,node num\nx,8")
    rows = "2017-10-31 23:00:00,7200.0,640,x", "2017-11-01 00:00:00,60.0,12,x", "2017-11-01 00:00:00,60.0,8,other"
    (tmp_path / "philly.csv").write_text("\n".join(["timestamp,duration,num_gpus,cluster", *rows]))
    words = sys.executable, HERE / "policy_study", "--philly", tmp_path, "--only", "one queue"
    done = subprocess.run(words, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "| Mean wait of all jobs, hours | 0.50 | 0.50 |" in done.stdout
