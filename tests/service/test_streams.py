"""The commit, and reading the streams, on a real Redis."""

import subprocess

import pytest

from tephra_daemon.engine import Engine
from tephra_daemon.service.log.lease import FencedError, Lease
from tephra_daemon.service.log.recovery import latest_engine
from tephra_daemon.service.log.writer import Writer
from tephra_events import BatchCompleted, BrokenChainError, GapError, Log, decode_change
from tephra_replay.verify import verify
from tests.support import build
from tests.support.command import BIN, EXAMPLES, free_port, tephra


@pytest.fixture
def writer(cluster):
    lease = Lease(cluster)
    assert lease.acquire()
    yield Writer(cluster, lease)
    lease.release()


def decide(cluster, engine, name):
    cluster.put(build.node(name, cpu=3), *build.job(name, 3, cpu=1))
    for entry in cluster.entries("changes", engine.last_change):
        engine.fold(entry)
    outcome = engine.run_session(1, "log", 1)
    return outcome.entries, outcome.closed


@pytest.fixture
def three_sessions(cluster, writer):
    engine = Engine()
    for name in "abc":
        writer.commit(*decide(cluster, engine, name))


def test_repeating_a_commit_changes_nothing(cluster, writer):
    session = decide(cluster, Engine(), "a")
    writer.commit(*session)
    writer.commit(*session)
    assert list(cluster.entries("decisions")) == session[0]


def test_a_commit_needs_both_the_lease_and_the_previous_hash(server, cluster, writer):
    engine = Engine()
    first, second = decide(cluster, engine, "a"), decide(cluster, engine, "b")
    with pytest.raises(FencedError, match="does not end with"):
        writer.commit(*second)
    server.client.set(cluster.key("lease"), "another daemon")
    with pytest.raises(FencedError, match="another daemon"):
        writer.commit(*first)
    assert cluster.decisions() == []


@pytest.mark.usefixtures("three_sessions")
@pytest.mark.parametrize("page", [1, 2, 7, 2000])
def test_the_read_batch_size_changes_nothing(cluster, monkeypatch, page):
    monkeypatch.setattr("tephra_events.redis_log.client.PAGE_ENTRIES", page)
    report = verify(cluster)
    assert (report.failure, report.sessions, report.changes) == (None, 3, 15)


@pytest.mark.usefixtures("three_sessions")
@pytest.mark.parametrize(("stream", "left"), [("changes", 14), ("decisions", 10)])
def test_a_trimmed_stream_gives_a_gap_and_never_a_silent_skip(server, cluster, stream, left):
    server.client.xtrim(cluster.key(stream), maxlen=left, approximate=False)
    with pytest.raises(GapError, match="session 1"):
        list(cluster.sessions())
    assert "session 1" in tephra("replay", "verify", "--redis", server.url, status=1).stdout
    if stream == "decisions":
        assert "missing" in tephra("tail", "--no-follow", "--redis", server.url, status=2).stderr


@pytest.mark.usefixtures("three_sessions")
def test_recovery_names_the_session_that_has_lost_a_decision(server, cluster):
    server.client.xdel(cluster.key("decisions"), "2-1")
    with pytest.raises(BrokenChainError, match="session 2: its stored changes and decisions do not match"):
        latest_engine(cluster)


@pytest.mark.usefixtures("three_sessions")
def test_clusters_in_one_redis_do_not_meet(server):
    assert list(Log(server.url, "other").entries("decisions")) == []
    assert "no sessions" in tephra("replay", "verify", "--redis", server.url, "--cluster", "other", status=2).stderr


@pytest.mark.usefixtures("three_sessions")
def test_tail_is_quiet_when_its_pipe_closes(server):
    words = [BIN / "tephra", "tail", "--from", "start", "--redis", server.url]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as tail:
        tail.stdout.close()
        assert (tail.stderr.read(), tail.wait()) == (b"", 0)


def test_apply_sends_all_of_its_objects_or_none(server, cluster, tmp_path):
    (tmp_path / "bad.yaml").write_text("kind: Node")
    words = "apply", "--redis", server.url, "-f", EXAMPLES / "cluster.yaml"
    tephra(*words, tmp_path / "bad.yaml", status=2)
    server.client.config_set("maxmemory", 1)
    assert "maxmemory" in tephra(*words, status=3).stderr
    assert list(cluster.entries("changes")) == []
    server.client.config_set("maxmemory", 0)
    tephra(*words)
    changes = [decode_change(entry) for entry in cluster.entries("changes")]
    assert (len(changes), type(changes[-1])) == (6, BatchCompleted)


COMMANDS = [["run"], ["tail"], ["apply", "-f", EXAMPLES / "cluster.yaml"], ["replay", "verify"]]


@pytest.mark.parametrize("words", COMMANDS, ids=lambda words: words[0])
def test_an_unreachable_or_refusing_redis_gives_status_3_one_line_and_no_password(server, words):
    server.client.config_set("requirepass", "right")
    for port in (free_port(), server.port):
        done = tephra(*words, "--redis", f"redis://:hunter2@127.0.0.1:{port}", status=3)
        assert (done.stderr.count("\n"), f"127.0.0.1:{port}" in done.stderr, "hunter2" in done.stderr) == (
            1,
            True,
            False,
        )


@pytest.mark.parametrize("url", ["hunter2@127.0.0.1", "redis://:hunter2/x@127.0.0.1", "redis://127.0.0.1?hunter2=1"])
def test_a_bad_url_gives_status_2_and_is_not_shown(url):
    assert "hunter2" not in tephra("tail", "--redis", url, status=2).stderr


@pytest.mark.parametrize("words", [["tail"], ["replay", "verify"]])
def test_a_url_that_is_given_without_its_option_is_shown_without_its_password(words):
    complaint = tephra(*words, "redis://:hunter2@127.0.0.1:1/0", status=2).stderr
    assert ("hunter2" in complaint, "after --redis" in complaint) == (False, True)
