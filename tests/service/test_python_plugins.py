"""Python plugins in `config check`, `schedule`, the daemon, `status` and the bridge's mirror."""

import json
from contextlib import contextmanager
from threading import Thread

import pytest
from structlog.testing import capture_logs

from tephra_daemon.kube.watch.mirror import Mirror
from tephra_daemon.service.leader.config_watch import ConfigWatch
from tephra_daemon.service.leader.context import Options
from tephra_daemon.service.leader.daemon import Daemon
from tephra_daemon.service.leader.retention import Retention
from tephra_daemon.service.process.runtime import Runtime
from tephra_events import Configure, JobStatus, Log, decode_change
from tephra_events.plugins.versions import logged_versions
from tests.replay.asking import flat, json_lines, tephra
from tests.support import build
from tests.support.command import EXAMPLES, eventually
from tests.support.plugins import Fails, config_with, install, preferring

INSTALL = "install version 1.0 of the package that offers the plugin own"


@pytest.fixture
def file(tmp_path, monkeypatch):
    install(monkeypatch, own=preferring("n"))
    (tmp_path / "config.json").write_text(json.dumps(config_with()))
    return tmp_path / "config.json"


class _WithoutWorkers(Runtime):
    def spawn(self, name, work):
        if name == "lease":  # the others never end
            super().spawn(name, work)


@pytest.fixture
def running(server, monkeypatch):
    """A daemon in this process, which so has the test's plugins. It gives the daemon and its log lines."""
    monkeypatch.setattr("tephra_daemon.service.leader.loop.LONGEST_WAIT_MS", 10)
    retention = Retention(age_us=10**12, most_bytes=2**30, folder=None, archive_age_us=0, archive_bytes=0)

    @contextmanager
    def run(file=None):
        daemon = Daemon(Log(server.url), Options(retention, 10**9), ConfigWatch(file), _WithoutWorkers())
        with capture_logs() as lines:
            (thread := Thread(target=daemon.run)).start()
            try:
                eventually(lambda: said(lines, "leading"))
                yield daemon, lines
            finally:
                daemon.stop()
                thread.join()

    return run


def said(lines, words):
    return [line for line in lines if words in line["event"]]


def published(cluster):
    return [change.config for change in map(decode_change, cluster.entries("changes")) if type(change) is Configure]


def test_config_check_gives_the_installed_version_and_the_hooks(file):
    file.write_text(json.dumps(config_with(version="0.9", enableNodeOrder=True, enableJobOrder=True)))
    found = {line["subject"]: (line["support"], line["note"]) for line in json_lines("config", "check", file)}
    assert found["plugin own"] == ("honoured", "A Python plugin, version 1.0, with node_fits, node_score")
    assert found["own: version"][1] == "The installed version runs, which is 1.0"
    assert found["own: enableNodeOrder"][0] == "honoured" != found["own: enableJobOrder"][0]
    assert logged_versions(ConfigWatch(file).document) == {"own": "1.0"}


@pytest.mark.parametrize(("entry", "complaint"), [({}, "unknown plugin 'own'"), ({"version": "1.0"}, INSTALL)])
def test_no_command_takes_a_file_whose_plugin_is_missing(file, monkeypatch, entry, complaint):
    file.write_text(json.dumps(config_with(**entry)))
    install(monkeypatch)
    assert complaint in flat(tephra("config", "check", file, status=1).stdout)
    for words in (("schedule", EXAMPLES / "cluster.yaml", "--config"), ("configure",)):
        assert complaint in flat(tephra(*words, file, status=2).stderr)


def test_schedule_blames_the_plugin_and_gives_its_line(file, monkeypatch):
    install(monkeypatch, own=Fails)
    noted = flat(tephra("schedule", EXAMPLES / "plugin" / "cluster.yaml", "--config", file).stderr)
    assert "the plugin own raised KeyError(1) in refuse_admission, at " in noted
    assert ("support/plugins.py:" in noted, "fault in Tephra" in noted) == (True, False)


def test_the_daemon_logs_a_repeated_failure_once_and_counts_it_apart_from_its_own(file, monkeypatch, cluster, running):
    install(monkeypatch, own=Fails)
    with running(file) as (daemon, lines):
        for size in (1, 2, 3):
            cluster.put(*build.job(f"j{size}", size, cpu=1))
            eventually(lambda key=f"ns/j{size}": key in {status.job for status in cluster.decisions(JobStatus)})
    [line] = [line for line in lines if line["log_level"] == "error"]
    assert (line["event"], type(line["exc_info"])) == ("a plugin failed", KeyError)
    metrics = daemon.metrics.render().decode().splitlines()
    assert {"tephra_plugin_failures_total 3.0", "tephra_faults_total 0.0"} <= set(metrics)


def test_a_daemon_without_the_plugin_says_so_and_resumes_once_it_has_it(file, monkeypatch, server, cluster, running):
    tephra("configure", file, "--redis", server.url)
    cluster.put(build.node("n", cpu=1), *build.job("j", 1, cpu=1))
    install(monkeypatch)
    with running() as (daemon, lines):
        eventually(lambda: cluster.decisions(JobStatus))
        assert "the leader cannot load the plugin own" in flat(tephra("status", "--redis", server.url).stdout)
        assert "tephra_plugins_missing 1.0" in daemon.metrics.render().decode()
    [line] = said(lines, "a plugin cannot be loaded")
    assert (line["log_level"], INSTALL in line["advice"]) == ("error", True)
    install(monkeypatch, own=preferring("n"))
    assert json_lines("status", "--redis", server.url)[0]["missing_plugins"] == {"own": "1.0"}
    with running():
        cluster.wait_for_binds(1)


def test_status_and_the_mirror_do_not_take_their_own_lack_for_the_daemons(file, monkeypatch, server, cluster, running):
    cluster.put(build.node("closed", cpu=1), *build.job("j", 1, cpu=1))
    with running(file):
        eventually(lambda: cluster.decisions(JobStatus))
    install(monkeypatch)
    [status] = json_lines("status", "--redis", server.url)
    assert (status["paused"], status["missing_plugins"], status["plugins_missing_here"]) == (False, {}, {"own": "1.0"})
    with capture_logs() as lines:
        mirror = Mirror(cluster, with_messages=True)
    assert (mirror.cluster.jobs["ns/j"].reason, [line["advice"] for line in lines]) == ("NeverFits", [INSTALL])


@pytest.mark.parametrize("with_file", [True, False])
def test_a_restart_publishes_an_upgrade_and_keeps_a_pause(file, monkeypatch, server, cluster, running, with_file):
    with running(file):
        [first] = published(cluster)
        cluster.publish([Configure(source="test", config=first | {"tephra": {"pause": True}})])
    install(monkeypatch, "2.0", own=preferring("n"))
    with running(file if with_file else None):
        eventually(lambda: (closed := cluster.closing()) and "own==2.0" in closed.plugins)
    last = published(cluster)[-1]
    assert (logged_versions(last), last["tephra"]["pause"]) == ({"own": "2.0"}, True)
