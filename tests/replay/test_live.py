"""Every command on a real daemon's Redis."""

import pytest

from tephra_events import Log, Put
from tests.integration.conftest import server, start_daemon  # noqa: F401
from tests.replay.asking import json_lines, tephra
from tests.support import build
from tests.support.command import EXAMPLES, eventually

QUESTIONS = [
    ["verify"],
    ["verify", "--processes", 3],
    ["state"],
    ["state", "--manifests"],
    ["diff", "--since", 2],
    ["story", "--node", "n1"],
    ["explain", "--job", "ns/j3"],
    ["explain", "--pod", "ns/j0-w-0"],
    ["what-if", "--config", EXAMPLES / "scheduler.yaml"],
    ["minimize", "--job", "ns/j1", "--type", "Bind"],
]


@pytest.fixture
def where(server, start_daemon, tmp_path):  # noqa: F811
    """Two daemons in turn, so that there is a checkpoint on the way. Both have stopped."""
    words, log = ("--redis", server.url, "--data-dir", tmp_path / "data"), Log(server.url)
    log.publish([Put(source="test", object=build.node("n1", cpu=3))])
    for names in (("j0", "j1"), ("j2", "j3")):
        daemon = start_daemon(*words, "--checkpoint-every", "1s")
        for name in names:
            [*_, last] = log.publish(Put(source="test", object=found) for found in build.job(name, 1, cpu=1))
            eventually(lambda last=last: (closed := log.closing()) and closed.changes_through == last)
        eventually(lambda: log.starts()[-1].session >= log.closing().session - 1)
        daemon.stop()
    assert len(log.starts()) > 2
    log.close()
    return words


def test_redis_gives_the_answers_that_its_export_does_and_is_never_written_to(where, server, tmp_path):  # noqa: F811
    writes = server.client.info("persistence")["rdb_changes_since_last_save"]
    tephra("replay", "export", *where, "--out", tmp_path / "log")
    for words in QUESTIONS:
        assert json_lines("replay", *words, *where) == json_lines("replay", *words, tmp_path / "log")
    tephra("replay", "export", *where, "--since", "-1h", "--anonymize", "--out", tmp_path / "hidden")
    tephra("replay", "report", *where, "--out", tmp_path / "report.html")
    assert "the log starts later" in tephra("replay", "state", *where, "--at", "-1h", status=2).stderr
    assert server.client.info("persistence")["rdb_changes_since_last_save"] == writes
