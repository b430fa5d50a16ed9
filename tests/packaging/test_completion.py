"""The Tab key in real shells, each set up as docs/reference/commands.md says."""

import re
from pathlib import Path

import pytest

from tests.support.command import ROOT
from tests.support.pages import prose
from tests.support.terminal import CTRL_A, Terminal

TOOLS = ROOT / ".tools" / "shells" / "bin"
SHELLS = {"bash": ("bash", "--norc"), "zsh": (TOOLS / "zsh", "-f"), "fish": (TOOLS / "fish", "--no-config")}
FIRST = {"zsh": "autoload -U compinit; compinit -u -D; bindkey -e; "}
COMPLETED = {
    "sch": "schedule",
    "replay ver": "replay verify",
    "get po": "get pods",
    "get pods --arc": "get pods --archive",
    "tail -o j": "tail -o json",
    "tail --type Ev": "tail --type Evict",
    "apply -f clu": "apply -f cluster.yaml",
    "bridge --kubeconfig clu": "bridge --kubeconfig cluster.yaml",
}


def start_up_line(shell):
    return re.search(rf"^- {shell}\b.*: `(.*)`$", prose("docs/reference/commands.md"), re.MULTILINE)[1]


def after_tab(terminal, typed):
    """The line is echoed rather than run."""
    mark = len(terminal.written)
    terminal.type(f"tephra {typed}\t{CTRL_A}echo line''{mark} \n")
    return terminal.wait_for(rf"line{mark} tephra (.*)\r")[1]


@pytest.mark.parametrize("shell", SHELLS)
def test_commands_options_values_and_files_are_completed(shell, tmp_path):
    assert shell == "bash" or Path(SHELLS[shell][0]).exists(), f"there is no {shell}; `make test-packaging` installs it"
    (tmp_path / "cluster.yaml").touch()
    home = dict.fromkeys(("HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME"), str(tmp_path))
    with Terminal(*SHELLS[shell], cwd=tmp_path, columns=200, TERM="dumb", **home) as terminal:
        terminal.type(f"{FIRST.get(shell, '')}{start_up_line(shell)}; echo set''up\n")
        terminal.wait_for("setup\r")
        assert {typed: after_tab(terminal, typed) for typed in COMPLETED} == COMPLETED
        assert after_tab(terminal, "tail --output=j") == f"tail --output={'json' if shell == 'zsh' else 'j'}"
