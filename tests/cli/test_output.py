"""The one way in which commands print answers and take options."""

import json

import click
import pytest

from tephra_cli.options import option
from tephra_cli.output import print_answer, titled_table
from tests.support.command import EXAMPLES, tephra

ROWS = [("a", "1"), ("longer", "2"), ("c", "3")]


def test_a_long_table_is_cut_and_says_how_to_see_the_rest(capsys):
    print_answer("table", None, titled_table("Jobs:", ("NAME", "PODS"), ROWS, most=2))
    lines = ["", "Jobs:", "  NAME    PODS", "  a       1", "  longer  2", "  and 1 more; --all shows them"]
    assert capsys.readouterr().out.splitlines() == lines


def test_a_table_with_no_rows_has_no_title_either():
    assert list(titled_table("Jobs:", ("NAME",), [])) == []


def test_json_carries_control_codes_only_as_escapes(capsys):
    answer = {"name": "caf\xe9\x9b2J\x7f"}
    print_answer("json", answer, ["not this"])
    [line] = capsys.readouterr().out.splitlines()
    assert (line.isprintable(), json.loads(line)) == (True, answer)


@pytest.mark.parametrize(("scope", "variable"), [("", "TEPHRA_DATA_DIR"), ("tail", "TEPHRA_TAIL_DATA_DIR")])
def test_an_options_variable_is_named_after_it_and_its_scope(scope, variable):
    command = click.command("some")(option("-d", "--data-dir", scope=scope)(lambda data_dir: None))
    assert command.params[0].envvar == variable


@pytest.mark.parametrize("command", ["replay state", "bridge report"])
def test_an_archive_and_a_redis_are_not_taken_together(command, server):
    done = tephra(*command.split(), EXAMPLES / "incident" / "night.tephra", "--redis", server.url, status=2)
    assert "give an ARCHIVE or --redis, not both" in done.stderr


@pytest.mark.parametrize(
    ("words", "right"),
    [
        ("get queues", "write --archive /"),
        ("get queues --from", "`tephra get --archive ARCHIVE`"),
        ("explain --archive", "`tephra explain ARCHIVE`"),
        ("replay verify --from", "`tephra replay verify ARCHIVE`"),
        ("schedule --archive", "`tephra schedule --from ARCHIVE`"),
        ("status --archive", "No such option"),
    ],
)
def test_an_archive_in_the_form_of_another_command_is_answered_with_the_right_form(words, right):
    assert right in tephra(*words.split(), EXAMPLES / "incident" / "night.tephra", status=2).stderr


@pytest.mark.parametrize("is_set", [False, True])
def test_an_error_names_an_options_variable_only_if_it_is_set(is_set, monkeypatch):
    command = click.command("some")(option("--size", type=int)(lambda size: None))
    monkeypatch.setenv("TEPHRA_SIZE", "x" * is_set)
    with pytest.raises(click.BadParameter) as raised:
        command.make_context("some", [] if is_set else ["--size", "x"])
    assert ("TEPHRA_SIZE" in raised.value.format_message()) == is_set
