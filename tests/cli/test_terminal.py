"""Progress, colour and Ctrl-C, on a real pseudo-terminal."""

import re

import pytest

from tests.support.command import BIN, EXAMPLES
from tests.support.terminal import CTRL_C, Terminal

# Every load counts as long, so that no test needs a large file or a slow machine.
EAGER_TEPHRA = (
    BIN / "python",
    "-c",
    "from tephra_cli import progress as p; p.FIRST_AFTER_S = p.TERMINAL_EVERY_S = p.LOG_EVERY_S = 0\n"
    "from tephra_cli.entry import main; main()",
)
CONTROL_CODE = re.compile(r"\x1b.?[0-9;]*.?")


def test_progress_leaves_no_trace_on_a_narrow_terminal_and_nothing_is_coloured(tmp_path):
    file = tmp_path / f"{'a-long-name-' * 8}.yaml"
    file.write_text((EXAMPLES / "cluster.yaml").read_text())
    with Terminal(*EAGER_TEPHRA, "schedule", file, columns=60) as terminal:
        assert terminal.wait_for_end() == 0
        assert re.search(r"\.\.\.\S*name-\.yaml: \d+%", terminal.written)
        assert terminal.screen() == ["0 binds and 0 evictions in 1 session; 0 jobs waiting"]
        assert set(CONTROL_CODE.findall(terminal.written)) == {"\x1b[K"}


def test_a_note_does_not_run_into_the_progress_line(tmp_path):
    pod = "{kind: Pod, metadata: {name: p, ownerReferences: [{kind: Job, name: j, controller: true}]}}"
    job = "{apiVersion: batch/v1, kind: Job, metadata: {name: j}, spec: {template: {spec: {}}}}"
    (tmp_path / "dump.yaml").write_text(f"{pod}\n---\n{job}")
    with Terminal(*EAGER_TEPHRA, "schedule", tmp_path / "dump.yaml", columns=200) as terminal:
        assert terminal.wait_for_end() == 0
        assert terminal.screen()[0].startswith("note: did not expand 1 workload")


def test_a_dumb_terminal_gets_plain_lines():
    with Terminal(*EAGER_TEPHRA, "schedule", EXAMPLES / "cluster.yaml", TERM="dumb", NO_COLOR="1") as terminal:
        assert terminal.wait_for_end() == 0
        assert "loading: 0%" in terminal.screen()
        assert CONTROL_CODE.findall(terminal.written) == []


def test_ctrl_c_takes_the_progress_line_away():
    with Terminal(*EAGER_TEPHRA, "schedule", EXAMPLES / "cluster.yaml", "-") as terminal:
        terminal.wait_for("%")
        terminal.type(CTRL_C)
        assert (terminal.wait_for_end(), terminal.screen()) == (130, [])


@pytest.mark.parametrize(("command", "started", "status"), [("run", "leading", 0), ("tail", "DECISION", 130)])
def test_ctrl_c_ends_a_command_that_would_run_for_ever(server, command, started, status):
    with Terminal(BIN / "tephra", command, "--redis", server.url, NO_COLOR="1") as terminal:
        terminal.wait_for(started)
        terminal.type(CTRL_C)
        assert terminal.wait_for_end() == status
        assert ("Traceback" in terminal.written, CONTROL_CODE.findall(terminal.written)) == (False, [])
