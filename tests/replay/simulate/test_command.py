"""tephra simulate"""

import json
import os
import pty
import subprocess
import sys

import pytest

from tephra_events.archives.archive import Archive
from tephra_replay.points import HistoryPoint
from tephra_replay.seeker import HistorySeeker
from tephra_replay.simulate.recorded import recorded_workload
from tests.replay.asking import json_lines, tephra
from tests.replay.simulate.support import EVICTING
from tests.support import command
from tests.support.command import BIN, EXAMPLES

HERE = EXAMPLES / "simulate"
SAMPLE = "simulate", "--nodes", HERE / "nodes.csv", "--pods", HERE / "jobs.csv"
BOTH = "--config", HERE / "spread.yaml", "--config", HERE / "binpack.yaml"


def test_the_log_is_an_archive_that_replay_and_the_simulator_read(tmp_path):
    [first] = json_lines(*SAMPLE, "--log", tmp_path / "run.tephra")
    assert (first["pods"], first["gpus"], first["runs"][0]["jobs_finished"]) == (22, 40, 6)
    tephra("replay", "verify", tmp_path / "run.tephra")
    [again] = json_lines("simulate", "--history", tmp_path / "run.tephra", "--add-nodes", 4)
    assert (again["pods"], again["gpus"], again["runs"][0]["config"]) == (22, 72, "recorded")
    assert again["runs"][0]["wait"]["max_s"] < first["runs"][0]["wait"]["max_s"]


def test_the_same_seed_gives_the_same_bytes_under_any_hash_seed(tmp_path):
    def run(seed, hash_seed):
        words = "simulate", "--generate", 30, "--node-mtbf", "2d", "--seed", seed, "--log", tmp_path / "log"
        done = command.tephra(*words, "-o", "json", env=os.environ | {"PYTHONHASHSEED": hash_seed})
        return done.stdout, (tmp_path / "log").read_bytes()

    assert run(1, "1") == run(1, "2") != run(2, "1")


def test_several_configurations_stand_side_by_side_and_each_gets_a_log(tmp_path):
    table = tephra(*SAMPLE, *BOTH, "--log", tmp_path / "run.tephra", "--report", tmp_path / "page.html").stdout
    rows = [line.split() for line in table.splitlines()]
    assert ["OUTCOME", "spread", "binpack"] in rows
    assert ["jobs", "finished", "6", "6"] in rows
    assert sorted(file.name for file in tmp_path.iterdir()) == ["page.html", "run-binpack.tephra", "run-spread.tephra"]


def test_failed_jobs_and_restarts_are_in_the_table_and_the_json(tmp_path):
    (tmp_path / "nodes.csv").write_text("name,cpu,gpu\nn,8,8")
    rows = "name,submit,duration,gpu,priority,on_eviction", "low,0,4h,8,0,RestartJob", "high,1h,1h,8,9,"
    (tmp_path / "jobs.csv").write_text("\n".join(rows))
    (tmp_path / "evicting.json").write_text(json.dumps(EVICTING))
    words = "simulate", "--nodes", tmp_path / "nodes.csv", "--pods", tmp_path / "jobs.csv"
    words += "--config", tmp_path / "evicting.json", "--max-retry", 1
    [run] = json_lines(*words)[0]["runs"]
    assert (run["jobs_failed"], run["restarts"], run["victims_just_bound"]) == (1, 1, 0)
    lines = {" ".join(line.split()) for line in tephra(*words).stdout.splitlines()}
    assert {"jobs failed 1", "job restarts 1", "pods evicted just after binding 0"} <= lines
    assert any(line.startswith("note: evicting: 1 job failed at the retry limit") for line in lines)


def test_the_options_give_generated_jobs_their_behaviors(tmp_path):
    parts = "--restart-job", 0.4, "--drivers", 0.3, "--elastic", 0.3, "--after-admission", 1, "--min-resources", 1
    tephra("simulate", "--generate", 40, *parts, "--log", tmp_path / "run.tephra")
    seeker = HistorySeeker(Archive(tmp_path / "run.tephra"))
    jobs = recorded_workload(seeker, HistoryPoint(), HistoryPoint()).jobs
    kinds = {(job.minimum < len(job.members), job.members[0].pod.essential, job.members[0].pod.role) for job in jobs}
    assert kinds == {(False, False, ""), (False, True, ""), (True, False, ""), (True, True, "driver")}
    assert all(job.group.min_resources for job in jobs)


def test_names_stay_text_and_jobs_that_cannot_finish_are_explained(tmp_path):
    (tmp_path / "jobs.csv").write_text("name,submit,duration,gpu,queue\na,0,1,1,\x1b[2J<img src=x>\nb,0,1,9,q")
    printed = command.tephra(*SAMPLE[:4], tmp_path / "jobs.csv", "--report", tmp_path / "page.html").stdout
    assert ("\x1b" in printed, "<img src=x>" in (tmp_path / "page.html").read_text()) == (False, False)
    assert "1 job can never finish (1 NeverFits)" in printed


@pytest.mark.parametrize("output", ["table", "json"])
def test_no_output_holds_a_character_that_a_terminal_acts_on(tmp_path, output):
    (tmp_path / "jobs.csv").write_text("name,submit,duration,queue\na,0,1,q\x9b2J\u202e\x7fq", encoding="utf-8")
    printed = command.tephra(*SAMPLE[:4], tmp_path / "jobs.csv", "-o", output).stdout
    assert ("2J" in printed, printed.replace("\n", "").isprintable()) == (True, True)


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["simulate"], "give one workload"),
        ([*SAMPLE, "--load", "nan"], "--load"),
        ([*SAMPLE, "--cluster-scale", "0.01"], "too few nodes"),
        ([*SAMPLE, "--cluster-scale", "1e6"], "over the limit"),
        ([*SAMPLE, "--report", HERE / "jobs.csv"], "one of the files being read"),
        ([*SAMPLE, "--log", HERE / "spread.yaml"], "not a Tephra archive"),
        ([*SAMPLE, "--elastic", "0.5"], "--elastic is for --generate"),
        (["simulate", "--generate", "5", "--drivers", "30"], "write 30% as 0.3"),
        (["simulate", "--generate", "5", "--drivers", "nan"], "not a fraction from 0 to 1"),
        (["simulate", "--generate", "5", "--restart-job", "0.6", "--elastic", "0.5"], "add up to 1.1"),
        (["simulate", "--generate", "5", "--saving", "0.5"], "--saving needs --save-every"),
        ([*SAMPLE, "--max-retry", "0"], "--max-retry"),
    ],
    ids=range(12),
)
def test_bad_usage_is_refused_before_any_work(words, complaint):
    assert complaint in tephra(*words, status=2).stderr


def test_a_terminal_gets_a_progress_bar():
    ours, theirs = pty.openpty()
    with subprocess.Popen([BIN / "tephra", "simulate", "--generate", "20000"], stderr=theirs) as process:
        try:
            shown = b""
            while b"jobs" not in shown:
                shown += os.read(ours, 1000)
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)
    assert b"....] " in shown
    assert b" of 20,000 jobs" in shown


def test_the_study_runs():
    done = subprocess.run([sys.executable, HERE / "study.py", "--jobs", "10", "--seeds", "1"], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert b"| spread | binpack | reserve |" in done.stdout


@pytest.mark.parametrize(
    ("written", "ending"),
    [("ml-ops", None), ("default", None), ("vision", "no limits")]
    + [(slip, "did you mean 'ml-ops'?") for slip in ("ML-OPS", "ml_ops", "ml ops", "ml-osp")],
)
def test_a_queue_that_the_objects_do_not_have_is_noted(tmp_path, written, ending):
    (tmp_path / "jobs.csv").write_text(f"name,submit,duration,gpu,queue\na,0,1m,1,ml-ops\nb,0,1m,1,{written}\n")
    (tmp_path / "queues.yaml").write_text("{kind: Queue, metadata: {name: ml-ops}, spec: {weight: 3}}")
    [results] = json_lines(*SAMPLE[:-1], tmp_path / "jobs.csv", "--objects", tmp_path / "queues.yaml")
    assert [repr(written) in note and note.endswith(ending) for note in results["notes"]] == [True] * bool(ending)
