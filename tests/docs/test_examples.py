"""The examples of each page, followed from top to bottom in one shell, in a folder that has only `examples`.

A block whose first line is a comment with a file's name is saved as that file. An `sh` block must succeed. A `console`
block must also print what it shows, where a line of three dots stands for any lines. A command that ends with
`# exits with 2` must have that status. With --rewrite, what was printed replaces what a page shows.

If a change to the engine alters the incident, run examples/incident/record.py, rewrite, and read its prose again.
"""

import re
import shlex
import shutil
import subprocess
import sys

import pytest

from tephra_events import Archive
from tephra_replay.verify import verify
from tests.support.command import EXAMPLES, ROOT
from tests.support.pages import FENCED, MANUAL, commands_of
from tests.support.terminal import Shell

NEED_SERVERS = {
    "docs/guides/backup.md": "tests/service/test_restore.py",
    "docs/guides/install.md": "tests/chart/rendering.py",
    "docs/guides/migrate.md": "tests/kube/live/migration.py",
    "docs/guides/operations.md": "tests/deployed/test_manual.py",
    "docs/guides/runbook.md": "tests/deployed/test_manual.py",
    "docs/guides/upgrade.md": "tests/chart/rendering.py",
    "docs/reference/doctor.md": "tests/kube/live/test_doctor.py",
}
"""The pages whose `sh` blocks another test runs."""
PROMPTED = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)


class Reader:
    """Follows a page, and returns it with the output that the commands really gave."""

    def __init__(self, shell, folder, runs_sh=True):
        self._shell, self._folder, self._runs_sh = shell, folder, runs_sh

    def follow(self, page):
        return FENCED.sub(self._block, page)

    def _block(self, block):
        language, text = block.groups()
        if language == "console":
            return f"```console\n{PROMPTED.sub(self._prompted, text)}```"
        if language == "sh":
            for command in commands_of(text) if self._runs_sh else ():
                self._run(command)
        elif named := re.match(r"# ([\w-]+\.\w+)\n", text):
            (self._folder / named[1]).write_text(text)
        return block[0]

    def _prompted(self, found):
        command, shown = found.groups()
        printed = self._run(*commands_of(command))
        pattern = "".join(r"(?:.*\n)*" if line == "..." else re.escape(f"{line}\n") for line in shown.splitlines())
        return f"$ {command}\n{shown if re.fullmatch(pattern, printed) else printed}"

    def _run(self, command):
        output = self._folder / ".output"  # not the terminal, whose width would shape the tables
        status, _ = self._shell.attempt(f"eval {shlex.quote(command)} >{output} 2>&1 </dev/null")
        expected = re.search(r"# exits with (\d+)$", command)
        assert status == (int(expected[1]) if expected else 0), f"{command}\n{output.read_text()}"
        return "".join(f"{line.rstrip()}\n" for line in output.read_text().splitlines())


def follow(page, folder, runs_sh=True):
    shutil.copytree(EXAMPLES, folder / "examples")
    with Shell(folder, PYTHONUNBUFFERED="1") as shell:
        shell.run("set -o pipefail")
        return Reader(shell, folder, runs_sh).follow(page)


@pytest.mark.parametrize("page", MANUAL)
def test_the_examples_work_and_print_what_the_page_shows(page, tmp_path, request):
    followed = follow(shown := (ROOT / page).read_text(), tmp_path, page not in NEED_SERVERS)
    if request.config.getoption("--rewrite") and followed != shown:
        (ROOT / page).write_text(followed)
    assert followed == (ROOT / page).read_text()


@pytest.mark.parametrize(("page", "test"), NEED_SERVERS.items())
def test_a_page_that_needs_servers_is_read_by_its_own_test(page, test):
    assert page in (ROOT / test).read_text()


def test_wrong_output_is_noticed(tmp_path):
    page = "```yaml\n# a.yaml\nb: 1\n```\n```console\n$ cat a.yaml\n...\nb: 1\n$ echo new\nold\n```\n"
    assert follow(page, tmp_path) == page.replace("old", "new")


def test_a_failing_command_is_noticed(tmp_path):
    with pytest.raises(AssertionError, match="false"):
        follow("```sh\nfalse | cat\n```\n", tmp_path)


def test_the_incidents_script_still_records_a_night_that_verifies(tmp_path):
    subprocess.run([sys.executable, EXAMPLES / "incident" / "record.py", tmp_path / "night"], check=True)
    report = verify(Archive(tmp_path / "night"))
    assert (report.failure, report.other_engine) == (None, [])
    assert report.sessions > 300
