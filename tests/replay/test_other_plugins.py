"""A log whose Python plugin is missing here, or has another version."""

import json

import pytest

from tephra_daemon.scheduler.config.parser import parse_config
from tephra_replay.releases import OtherRelease, Releases
from tests.replay.asking import answer, flat, tephra
from tests.support import build
from tests.support.command import BIN
from tests.support.plugins import config_with, install, preferring
from tests.support.world import World

INSTALL = "install version 1.0 of the package that offers the plugin own"


@pytest.fixture
def world(monkeypatch):
    """Version 1.0 has bound `placed` to b, and `large` waits."""
    install(monkeypatch, own=preferring("b"))
    nodes = [build.node(name, gpu=1) for name in ("a", "b")]
    world = World(parse_config(config_with()).document, nodes, build.node("closed", gpu=8), build.queue("default"))
    world.put(build.job("placed", 1, gpu=1), build.job("large", 1, gpu=8))
    world.schedule()
    return world


@pytest.fixture
def log(world, tmp_path, monkeypatch):
    """The plugin has been uninstalled since."""
    world.run.write(tmp_path / "log")
    install(monkeypatch)
    return tmp_path / "log"


def file_with(folder, document):
    (folder / "config.json").write_text(json.dumps(document))
    return folder / "config.json"


def test_without_the_plugin_verify_checks_no_session_and_says_what_to_install(log):
    found = answer("verify", log)
    assert (found["result"], found["unchecked_sessions"], found["other_plugin_sessions"]) == ("other-plugin", 2, [1, 2])
    assert found["other_plugins"] == [{"name": "own", "recorded": "1.0", "here": None, "sessions": 2}]
    said = tephra("replay", "verify", log, "--strict", status=1).stdout
    assert ("verified 0 sessions" in said, INSTALL in said, "diverged" in said) == (True, True, False)


@pytest.mark.parametrize(
    ("version", "node", "result", "statuses"),
    [
        ("1.0", "b", "verified", (0, 0)),
        ("2.0", "b", "verified", (0, 0)),
        ("2.0", "a", "other-plugin", (0, 1)),
        ("1.0", "a", "diverged", (1, 1)),
    ],
)
def test_only_the_same_version_can_diverge(log, monkeypatch, version, node, result, statuses):
    install(monkeypatch, version, own=preferring(node))
    assert answer("verify", log, status=statuses[0])["result"] == result
    said = tephra("replay", "verify", log, "--strict", status=statuses[1]).stdout
    assert ("had version 1.0 at the time, but has version 2.0 here" in said) == (version == "2.0")


def test_a_pause_for_want_of_the_plugin_is_no_divergence_where_it_is_installed(world, log, monkeypatch):
    world.restart()
    world.put(build.job("later", 1, gpu=1))
    assert "own==missing" in world.schedule()[-1].plugins
    world.run.write(log)
    assert answer("verify", log, "--since", 3)["result"] == "verified"
    install(monkeypatch, own=preferring("b"))
    found = answer("verify", log)
    assert (found["other_plugin_sessions"], found["other_plugins"][0]["recorded"]) == ([3], None)


def test_what_another_release_could_not_check_is_passed_on(log, monkeypatch):
    monkeypatch.setattr(Releases, "__bool__", lambda _: True)
    monkeypatch.setattr(Releases, "find", lambda *_: OtherRelease(BIN / "tephra"))
    found = answer("verify", log, "--processes", 1)
    assert found["other_releases"][0]["available"]
    assert (found["result"], found["other_plugins"][0]["sessions"]) == ("other-plugin", 2)


@pytest.mark.parametrize(
    "subject", [("--job", "ns/large"), ("--pod", "ns/placed-w-0"), ("--queue", "default"), ("--node", "b", "--drain")]
)
def test_explain_gives_the_recorded_facts_and_does_not_take_the_cluster_for_paused(log, subject):
    done = tephra("explain", log, *subject)
    assert "Only recorded facts are shown, because the plugin own had version 1.0" in flat(done.stdout)
    assert (flat(done.stderr).count(INSTALL), "paused" in done.stdout.lower()) == (1, False)


def test_what_if_can_do_without_the_plugin_and_names_another_version(log, monkeypatch, tmp_path):
    without = file_with(tmp_path, build.config("enqueue, allocate", "gang predicates"))
    found = answer("what-if", log, "--config", without)
    assert (found["totals"]["Bind"]["added"], found["other_plugins"]) == (1, [])
    install(monkeypatch, "2.0", own=preferring("a"))
    done = tephra("replay", "what-if", log, "--config", file_with(tmp_path, config_with()))
    assert "has version 2.0 here, so some differences may come from the plugin" in flat(done.stderr)


def test_schedule_goes_on_from_the_log_only_with_the_plugin_or_another_configuration(log, monkeypatch, tmp_path):
    assert INSTALL in flat(tephra("schedule", "--from", log, status=2).stderr)
    assert "1 bind" in tephra("schedule", "--from", log, "--config", file_with(tmp_path, build.helm())).stdout
    install(monkeypatch, "2.0", own=preferring("a"))
    assert "continues with version 2.0" in tephra("schedule", "--from", log).stderr


def test_minimize_needs_the_plugin_and_its_result_runs_with_it(log, monkeypatch, tmp_path):
    words = "replay", "minimize", log, "--pod", "ns/placed-w-0", "--out", tmp_path / "case.yaml"
    assert INSTALL in flat(tephra(*words, status=2).stderr)
    install(monkeypatch, own=preferring("b"))
    tephra(*words)
    assert "1 bind" in tephra("schedule", tmp_path / "case.yaml").stdout
    install(monkeypatch)
    assert INSTALL in flat(tephra("schedule", tmp_path / "case.yaml", status=2).stderr)


def test_a_plain_export_needs_no_plugin_and_an_anonymous_one_is_refused(log, monkeypatch, tmp_path):
    tephra("replay", "export", log, "--since", 2, "--out", tmp_path / "plain")
    for installed in ({}, {"own": preferring("b")}):
        install(monkeypatch, **installed)
        done = tephra("replay", "export", log, "--anonymize", "--out", tmp_path / "hidden", status=2)
        assert ("the Python plugin own" in done.stderr, (tmp_path / "hidden").exists()) == (True, False)
    assert answer("verify", tmp_path / "plain")["result"] == "verified"
