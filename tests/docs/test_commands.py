"""The README's commands work, and every `tephra` command on every page fits today's command line."""

import re
import shlex
import subprocess

import click
import pytest

from tephra_cli.main import tephra as root
from tephra_daemon.service.local_redis.locations import default_data_dir, socket_path
from tests.support.command import BIN, ROOT, eventually
from tests.support.pages import PAGES, fenced_commands, quoted, shell_blocks
from tests.support.terminal import Shell

NOT_COMMANDS = {"tephra COMMAND --help"}
TEPHRA = re.compile(r"(?:^|\| |\$\(|-- )(tephra [^─]*?)(?:\)\"| [|>] (?!--)| &$| +#|$)")
SYNOPSIS = re.compile(r"[\[(]|\.\.\.")


def test_the_readmes_commands_run_one_after_another(tmp_path):
    _, without_redis, with_daemon = shell_blocks("README.md")
    (tmp_path / ".venv").symlink_to(BIN.parent)
    *starting, tail, stop = with_daemon
    with Shell(tmp_path) as shell:
        *_, explained, verified = map(shell.run, without_redis)
        assert ("NotEnoughVictims" in explained, "\nverified" in verified) == (True, True)
        assert "Leader:" in "".join(map(shell.run, starting))
        assert shell.attempt(tail, ctrl_c_after="Bind")[0] == 130
        shell.run(stop)
        eventually(lambda: not socket_path(default_data_dir()).exists())


@pytest.mark.parametrize("page", PAGES)
def test_every_make_target_exists(page):
    """They are not run: `make test-docs` would run this test. test_schedule_command.py runs the demo."""
    lines = [*fenced_commands(page), *quoted(page)]
    if targets := {found[1] for line in lines if (found := re.match(r"make ([a-z-]+)", line))}:
        subprocess.run(["make", "--dry-run", *targets], cwd=ROOT, check=True, capture_output=True)


def commands_in(lines):
    return [found[1] for line in lines for found in TEPHRA.finditer(line) if found[1] not in NOT_COMMANDS]


def resolve(words):
    """The command that the first words name, and the rest of them."""
    command = root
    while words and words[0] in getattr(command, "commands", ()):
        command, words = command.commands[words[0]], words[1:]
    assert not (isinstance(command, click.Group) and words and words[0][0].isalpha()), f"no command {words[0]}"
    return command, words


def check_whole(line):
    command, words = resolve(shlex.split(line)[1:])
    command.make_context("tephra", words)


def check_outline(line):
    """A synopsis, or a mention in prose, may leave out what is required and have placeholders for values."""
    command, words = resolve(re.sub(r"[\[\]()]", " ", line).split()[1:])
    parameters = command.get_params(click.Context(command))
    options = {name: parameter for parameter in parameters for name in parameter.opts}
    for word, following in zip(words, [*words[1:], ""], strict=False):
        if re.match(r"--?[a-z]", word):
            assert word in options, f"no option {word}"
            if isinstance(choice := options[word].type, click.Choice) and following.islower():
                assert set(following.split("|")) <= set(choice.choices), f"{word} takes no {following}"


@pytest.mark.parametrize("page", PAGES)
def test_every_tephra_command_fits_the_command_line(page):
    fenced = commands_in(fenced_commands(page))
    checks = [(check_outline if SYNOPSIS.search(line) else check_whole, line) for line in fenced]
    for check, line in [*checks, *((check_outline, line) for line in commands_in(quoted(page)))]:
        try:
            check(line)
        except (AssertionError, click.UsageError) as error:
            pytest.fail(f"{line}: {error}")


def test_no_command_in_a_block_is_overlooked():
    word = re.compile(r"(?<![\w.-])(?<!-n )(?<!install )(?<!upgrade )tephra ")  # not the namespace or the Helm release
    lines = [line for page in PAGES for line in fenced_commands(page) if word.search(line)]
    assert len(lines) > 50
    assert [line for line in lines if not (commands_in([line]) or "─" in line)] == []  # that is in a diagram


@pytest.mark.parametrize(
    ("check", "line"),
    [
        (check_whole, "tephra replay explian a.tephra"),
        (check_whole, "tephra configure"),
        (check_whole, "tephra run --retention 1"),
        (check_outline, "tephra tail [--follow]"),
        (check_outline, "tephra status [-o json|yaml]"),
    ],
)
def test_a_command_that_does_not_fit_is_noticed(check, line):
    with pytest.raises((AssertionError, click.UsageError)):
        check(line)
