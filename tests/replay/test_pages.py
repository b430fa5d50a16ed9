"""The commands of the pages on replay, explain and the simulator, run in a shell beside a running daemon."""

import os
import re
import shutil
import subprocess

import click
import pytest

from tephra_cli.commands.replay import replay
from tephra_cli.commands.simulate import simulate
from tephra_replay.simulate.formats import read_jobs
from tests.replay.asking import tephra
from tests.support.command import BIN, EXAMPLES, ROOT, eventually

REPLAY, SIMULATOR = ((ROOT / "docs" / name).read_text() for name in ("reference/replay.md", "reference/simulator.md"))
TRACE = {
    "openb_node_list_all_node.csv": [
        "sn,cpu_milli,memory_mib,gpu,model",
        *(f"n{i},64000,262144,2,T4" for i in range(250)),
    ],
    "openb_pod_list_default.csv": [
        "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,qos,pod_phase,creation_time,deletion_time,scheduled_time",
        "p,6000,12288,1,1000,,LS,Running,0,600,0",
    ],
}
"""Stand-ins for Alibaba's files, with their columns."""


def blocks(page, language):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    assert {kind for kind, _ in found} <= {"sh", "csv"}, "a block of another kind would not be tested"
    return [text for kind, text in found if kind == language]


@pytest.fixture
def folder(start_daemon, tmp_path):
    """It has the examples, and the private Redis has a few binds."""
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    start_daemon().wait_to_say("leading")
    tephra("apply", "-f", EXAMPLES / "cluster.yaml", EXAMPLES / "workloads.yaml")
    eventually(lambda: "Bind" in tephra("tail", "--no-follow").stdout)
    return tmp_path


def run(page, folder):
    script = "".join(blocks(page, "sh"))
    environment = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(["bash", "-euxc", script], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def test_the_replay_page_shows_every_command_at_work(folder):
    done = run(REPLAY, folder)
    assert set(re.findall(r"^\+ tephra replay (\S+)", done.stderr, re.MULTILINE)) == set(replay.commands)
    assert re.findall("note: [^:]*", done.stderr) == ["note: the configuration is state.yaml"]
    phrases = "verified 459 sessions", "Why it waits", "was evicted from", "would have differed", "decision 9:1"
    assert [phrase for phrase in phrases if phrase not in done.stdout] == []


def test_the_explain_page_asks_about_every_kind_of_subject(folder):
    done = run((ROOT / "docs" / "reference/explain.md").read_text(), folder)
    assert set(re.findall(r"--(pod|job|node|queue) ", done.stderr)) == {"pod", "job", "node", "queue"}


def test_the_simulator_page_runs_every_kind_of_workload(folder):
    for name, lines in TRACE.items():
        (folder / "examples" / "simulate" / name).write_text("\n".join(lines))
    printed = run(SIMULATOR, folder).stdout
    phrases = "22 pods in 6 jobs, on 7 nodes", "default/pretrain", "on 11 nodes", "in 100 jobs", "1 pod in 1 job, on 3 "
    assert [phrase for phrase in (*phrases, "7 pods in 2 jobs") if phrase not in printed] == []


def test_the_simulator_pages_table_of_jobs_is_read(tmp_path):
    [table] = blocks(SIMULATOR, "csv")
    (tmp_path / "jobs.csv").write_text(table)
    assert read_jobs(tmp_path / "jobs.csv").pod_count == 16


@pytest.mark.parametrize(
    ("page", "commands"), [(REPLAY, replay.commands.values()), (SIMULATOR, [simulate])], ids=["replay", "simulator"]
)
def test_every_option_is_on_its_page(page, commands):
    options = [option.opts for command in commands for option in command.params if isinstance(option, click.Option)]
    words = set(re.findall(r"[-\w]+", page))
    assert [names for names in options if words.isdisjoint(names)] == []
