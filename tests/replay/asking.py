"""The `tephra` command, run in this process since starting one takes longer than most of these answers."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from subprocess import CompletedProcess
from unittest import mock

from tephra_cli.main import main
from tests.scenarios.test_scenarios import SCENARIOS, Script
from tests.support.command import EXAMPLES

NIGHT = EXAMPLES / "incident" / "night.tephra"
SCENARIO_NAMES = {f"{path.parent.name}/{path.stem}": path for path in SCENARIOS}


def tephra(*words, status=0):
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err), mock.patch("sys.argv", ["tephra", *map(str, words)]):
        try:
            with mock.patch("gc.set_threshold"):
                main()
        except SystemExit as end:
            done = CompletedProcess(words, end.code or 0, out.getvalue(), err.getvalue())
    assert done.returncode == status, done.stdout + done.stderr
    return done


def json_lines(*words, **settings):
    return [json.loads(line) for line in tephra(*words, "-o", "json", **settings).stdout.splitlines()]


def answer(*words, **settings):
    [found] = json_lines("replay", *words, **settings)
    return found


def saved(world, folder: Path) -> Path:
    world.run.write(folder / "log.tephra")
    return folder / "log.tephra"


def played(scenario: str):
    """The world at the end of one of the scenario files."""
    script = Script()
    for line in SCENARIO_NAMES[scenario].read_text().splitlines():
        if line and line[0] not in "#|":
            command, *words = line.split()
            getattr(script, "return_" if command == "return" else command)(*words)
    return script.world
