"""What test_examples.py cannot check of the pages on replay, explain and the simulator."""

import re
import shlex
import shutil

from tephra_cli.commands.replay import replay
from tephra_replay.simulate.formats import read_jobs
from tests.replay.asking import tephra
from tests.support.command import EXAMPLES, eventually
from tests.support.pages import fenced_blocks, fenced_commands

EXPLAIN, REPLAY, SIMULATOR = (f"docs/reference/{name}.md" for name in ("explain", "replay", "simulator"))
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


def test_the_commands_that_need_a_daemon_or_alibabas_trace_work(start_daemon, tmp_path, monkeypatch):
    """They are in the blocks without a language, which test_examples.py does not run."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(EXAMPLES / "simulate" / "binpack.yaml", tmp_path)
    for name, lines in TRACE.items():
        (tmp_path / name).write_text("\n".join(lines))
    start_daemon().wait_to_say("leading")
    tephra("apply", "-f", EXAMPLES / "cluster.yaml", EXAMPLES / "workloads.yaml")
    eventually(lambda: "Bind" in tephra("tail", "--no-follow").stdout)

    commands = [*fenced_blocks(REPLAY, ""), *fenced_blocks(SIMULATOR, "")]
    verified, traced, live = (tephra(*shlex.split(command)[1:]).stdout for command in commands)
    assert verified.startswith("verified")
    assert "1 pod in 1 job, on 3 " in traced
    assert "7 pods in 2 jobs" in live


def test_the_replay_page_shows_every_command_at_work():
    shown = "\n".join(fenced_commands(REPLAY))
    assert set(re.findall(r"tephra replay (\S+)", shown)) == set(replay.commands)


def test_the_explain_page_asks_about_every_kind_of_subject():
    shown = "\n".join(fenced_commands(EXPLAIN))
    assert set(re.findall(r"--(pod|job|node|queue) ", shown)) == {"pod", "job", "node", "queue"}


def test_the_simulator_pages_table_of_jobs_is_read(tmp_path):
    [table] = fenced_blocks(SIMULATOR, "csv")
    (tmp_path / "jobs.csv").write_text(table)
    assert read_jobs(tmp_path / "jobs.csv").pod_count == 16
