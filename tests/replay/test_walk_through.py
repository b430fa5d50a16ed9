"""Runs the commands of docs/incident.md in a shell. With --rewrite, what they print replaces what the page shows.

If a change to the engine alters the night, run examples/incident/record.py, rewrite, and read the page's prose again.
"""

import os
import re
import subprocess
import sys

from tephra_events import Archive
from tephra_replay.verify import verify
from tests.support.command import BIN, EXAMPLES, ROOT

PAGE = ROOT / "docs" / "incident.md"
COMMAND = re.compile(r"^\$ (.*)\n((?:(?!\$ |```).*\n)*)", re.MULTILINE)


def test_every_command_prints_what_the_page_shows(tmp_path, request):
    (tmp_path / "examples").symlink_to(EXAMPLES)
    environment = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    settings = []

    def run(found):
        if "=" in found[1].split()[0]:
            settings.append(found[1])
        script = "\n".join(("set -o pipefail", *settings, found[1]))
        done = subprocess.run(["bash", "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return f"$ {found[1]}\n{done.stdout}"

    page, count = COMMAND.subn(run, PAGE.read_text())
    if request.config.getoption("--rewrite"):
        PAGE.write_text(page)
    assert count > 10
    assert page == PAGE.read_text()


def test_the_script_still_records_a_night_that_verifies(tmp_path):
    subprocess.run([sys.executable, EXAMPLES / "incident" / "record.py", tmp_path / "night"], check=True)
    report = verify(Archive(tmp_path / "night"))
    assert (report.failure, report.other_engine) == (None, [])
    assert report.sessions > 300
