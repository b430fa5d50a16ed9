"""Every command on a real daemon's Redis."""

import pytest

from tephra_daemon.service.local_redis.locations import socket_path
from tephra_events import Log, Put, TrimmedError
from tephra_events.redis_log.client import sortable_id
from tephra_events.redis_log.streams import LiveHistory
from tephra_replay.seeker import HistorySeeker
from tephra_replay.verify import verify_span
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
def where(server, start_daemon, tmp_path):
    """A daemon has run, and trimmed the first sessions to its archive segments."""
    words, log = ("--redis", server.url, "--data-dir", tmp_path / "data"), Log(server.url)
    log.publish([Put(source="test", object=build.node("n1", cpu=3))])
    daemon = start_daemon(*words, "--retention", "1s")
    for name in ("j0", "j1", "j2", "j3"):
        [*_, last] = log.publish(Put(source="test", object=found) for found in build.job(name, 1, cpu=1))
        eventually(lambda last=last: (end := log.closing()) and sortable_id(end.changes_through) >= sortable_id(last))
        if name == "j0":
            eventually(lambda: log.first_session() > 1)
    daemon.stop()
    log.close()
    return words


def test_redis_gives_the_answers_that_its_export_does_and_is_never_written_to(where, server, tmp_path):
    writes = server.client.info("persistence")["rdb_changes_since_last_save"]
    tephra("replay", "export", *where, "--out", tmp_path / "log")
    for words in QUESTIONS:
        assert json_lines("replay", *words, *where) == json_lines("replay", *words, tmp_path / "log")
    assert (
        json_lines("replay", "story", tmp_path / "data" / "archive" / "default", "--job", "ns/j0")[0]["type"]
        == "Created"
    )
    tephra("replay", "export", *where, "--since", "-1h", "--anonymize", "--out", tmp_path / "hidden")
    tephra("replay", "report", *where, "--out", tmp_path / "report.html")
    assert "the log starts later" in tephra("replay", "state", *where, "--at", "-1h", status=2).stderr
    assert server.client.info("persistence")["rdb_changes_since_last_save"] == writes


def test_a_stopped_daemons_private_redis_is_started_for_the_reading_and_stopped_again(start_daemon, tmp_path):
    where = "--data-dir", tmp_path / "data"
    daemon = start_daemon(*where).wait_to_say("configuration published")
    tephra("apply", "-f", EXAMPLES / "cluster.yaml", *where)
    eventually(lambda: '"change_count":' in tephra("tail", "--no-follow", "-o", "json", *where).stdout)
    daemon.stop()
    assert json_lines("replay", "verify", *where) == json_lines("replay", "verify", *where)
    assert not socket_path(tmp_path / "data").exists()


def test_a_session_that_is_trimmed_during_the_reading_is_not_reported_as_damage(server, cluster, start_daemon):
    def has_trimmed(session):
        cluster.put(build.node("n"))
        return cluster.first_session() > session

    from_nothing = HistorySeeker(LiveHistory(cluster))
    daemon = start_daemon("--redis", server.url, "--retention", "1s")
    eventually(lambda: has_trimmed(1))
    from_checkpoint = HistorySeeker(LiveHistory(cluster))
    eventually(lambda: has_trimmed(from_checkpoint.starts[0].session + 1))
    cluster.pin("test", 0)  # a later session must stay, for the gap before it to show
    eventually(lambda: has_trimmed(0) and next(cluster.sessions(), None))
    daemon.stop()

    report = verify_span(from_nothing)
    assert (report.failure, type(report.unreadable)) == (None, TrimmedError)
    assert "the daemon trimmed session 1 from Redis while this command was reading" in str(report.unreadable)
    with pytest.raises(TrimmedError, match="the daemon trimmed session"):
        verify_span(from_checkpoint)
