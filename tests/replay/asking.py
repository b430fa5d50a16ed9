"""The `tephra` command, run in this process since starting one takes longer than most of these answers."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from subprocess import CompletedProcess
from unittest import mock

from tephra_cli.main import main
from tephra_cli.render.explanation import print_explanation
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


def assert_fits(text, columns=100):
    lines = text.splitlines()
    assert 0 < len(lines) < 24, text
    assert max(map(len, lines)) <= columns, text


def assert_shown(explanation):
    """On a small terminal it begins with the verdict, and takes one screen unless all is asked for."""
    for show_all in (False, True):
        with redirect_stdout(io.StringIO()) as out, mock.patch.dict("os.environ", COLUMNS="80", LINES="24"):
            print_explanation(explanation, show_all=show_all)
        assert "".join(out.getvalue().split()).startswith("".join("".join(explanation.verdict).split()))
        assert max(map(len, out.getvalue().splitlines())) <= 80
        assert show_all or len(out.getvalue().splitlines()) < 24


def flat(text):
    """As it reads, wherever its lines were wrapped."""
    return " ".join(text.split())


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
