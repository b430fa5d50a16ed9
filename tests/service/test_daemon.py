"""`tephra run` as a real process, on a real Redis."""

import json
import os
import re
import signal
import subprocess
import time
from collections import Counter

import msgpack
import pytest

from tephra_daemon.service.local_redis.locations import socket_path
from tephra_events import Configure, Evict, JobStatus, Put, Refused, SessionClosed, SyncStarted
from tephra_replay.verify import verify
from tests.support import build
from tests.support.command import BIN, EXAMPLES, eventually, free_port, json_lines, scrape, tephra
from tests.support.processes import cpu_s


def test_changes_in_decisions_out_and_every_one_replayed(server, cluster, start_daemon, tmp_path):
    where = "--redis", server.url
    daemon = start_daemon(*where, "--config", EXAMPLES / "scheduler.yaml")
    tephra("apply", "-f", EXAMPLES / "cluster.yaml", EXAMPLES / "research.yaml", *where)
    cluster.wait_for_binds(8)
    tephra("apply", "-f", EXAMPLES / "finetune.yaml", *where)
    assert len(eventually(lambda: cluster.decisions(Evict))) == 4
    tephra("delete", "-f", EXAMPLES / "research.yaml", *where)
    cluster.wait_for_binds(11)
    assert daemon.stop() == 0
    assert not server.client.exists(cluster.key("lease"))

    printed = json_lines("tail", "--from", "start", "--no-follow", *where)
    assert printed == [msgpack.unpackb(entry.data) for entry in cluster.entries("decisions")]
    tephra("replay", "export", "--out", tmp_path / "log", *where)
    assert json_lines("replay", "verify", tmp_path / "log") == json_lines("replay", "verify", *where)
    assert "is Binding" in tephra("replay", "explain", "--pod", "production/finetune-worker-0", *where).stdout


def test_after_kill_9_no_decision_is_lost_or_repeated(server, cluster, start_daemon):
    cluster.put(*(build.node(f"n{i}", cpu=100) for i in range(20)))
    jobs = iter(build.job(f"j{i}", 20, cpu=1) for i in range(60))
    for _ in range(3):
        daemon = start_daemon("--redis", server.url).wait_to_say("leading")
        for _ in range(20):
            cluster.put(*next(jobs))
            time.sleep(0.003)
        daemon.kill()
    start_daemon("--redis", server.url)
    assert set(Counter(bind.pod for bind in cluster.wait_for_binds(1200)).values()) == {1}
    assert verify(cluster).failure is None


def test_a_leader_that_wakes_from_a_freeze_commits_nothing(server, cluster, start_daemon):
    frozen = start_daemon("--redis", server.url).wait_to_say("leading")
    standby = start_daemon("--redis", server.url).wait_to_say("standing by")
    frozen.send_signal(signal.SIGSTOP)
    try:
        cluster.put(build.node("n", cpu=2), *build.job("first", 1, cpu=1))
        cluster.wait_for_binds(1)
    finally:
        frozen.send_signal(signal.SIGCONT)
    frozen.wait_to_say("standing by")
    assert standby.stop() == 0
    cluster.put(*build.job("second", 1, cpu=1))
    binds = cluster.wait_for_binds(2)
    epochs = {closed.session: closed.epoch for closed in cluster.decisions(SessionClosed)}
    assert [(bind.job, epochs[bind.session]) for bind in binds] == [("ns/first", 2), ("ns/second", 3)]
    assert verify(cluster).failure is None


def test_the_daemon_and_tail_carry_on_after_redis_restarts(server, cluster, start_daemon):
    daemon = start_daemon("--redis", server.url)
    cluster.put(build.node("n", cpu=2), *build.job("before", 1, cpu=1))
    words = [BIN / "tephra", "tail", "--from", "start", "-o", "json", "--redis", server.url]
    with subprocess.Popen(words, stdout=subprocess.PIPE) as tail:
        try:
            binds = (decision for decision in map(json.loads, tail.stdout) if decision["type"] == "Bind")
            assert next(binds)["job"] == "ns/before"
            server.kill()
            daemon.wait_to_say("starting again")
            server.start()
            cluster.close()
            cluster.put(*build.job("after", 1, cpu=1))
            assert next(binds)["job"] == "ns/after"
        finally:
            tail.kill()
    assert "lost acknowledged" not in daemon.log_path.read_text()


def test_a_reconnection_does_not_undo_a_pause(server, cluster, start_daemon, tmp_path):
    daemon = start_daemon("--redis", server.url, "--config", EXAMPLES / "scheduler.yaml").wait_to_say("leading")
    (tmp_path / "paused.json").write_text(json.dumps(build.helm(pause=True)))
    tephra("configure", tmp_path / "paused.json", "--redis", server.url)
    server.client.delete(cluster.key("lease"))
    daemon.wait_to_say("--config is not published")
    cluster.put(build.node("n", cpu=1), *build.job("j", 1, cpu=1))
    assert eventually(lambda: cluster.decisions(JobStatus))[0].reason == "Paused"


def test_if_redis_loses_sessions_no_decision_id_is_used_twice(server, cluster, start_daemon):
    daemon = start_daemon("--redis", server.url)
    cluster.put(build.node("n", cpu=1))
    eventually(lambda: cluster.decisions(SessionClosed))
    saved = {key: server.client.dump(key) for key in map(cluster.key, ("decisions", "changes"))}
    cluster.put(*build.job("lost", 1, cpu=1))
    [lost] = cluster.wait_for_binds(1)
    with server.client.pipeline() as rewind:
        rewind.delete(cluster.key("lease"))
        for key, value in saved.items():
            rewind.restore(key, 0, value, replace=True)
        rewind.execute()
    daemon.wait_to_say("Redis has lost acknowledged sessions")
    cluster.put(*build.job("next", 1, cpu=1))
    assert cluster.wait_for_binds(1)[0].log_id != lost.log_id
    assert verify(cluster).failure is None


def test_malformed_entries_are_skipped_with_a_reason(server, cluster, start_daemon):
    daemon = start_daemon("--redis", server.url, "--log-format", "json")
    server.client.xadd(cluster.key("changes"), {"hello": "world"})
    server.client.xadd(cluster.key("changes"), {"v": 1, "type": "Put", "data": b"\xc1\xff"})
    cluster.put(build.node("n", cpu=1), *build.job("j", 1, cpu=1))
    cluster.wait_for_binds(1)
    recorded = [skipped.message for closed in cluster.decisions(SessionClosed) for skipped in closed.skipped]
    logged = [line["reason"] for line in map(json.loads, daemon.log_path.read_text().splitlines()) if "reason" in line]
    assert (len(recorded), recorded) == (2, logged)
    assert verify(cluster).failure is None


def test_a_timer_starts_a_session_and_an_idle_cluster_writes_nothing(server, cluster, start_daemon):
    start_daemon("--redis", server.url)
    cluster.put(build.node("n", cpu=1), *build.job("j", 1, cpu=1), *build.job("stuck", 1, cpu=2))
    [bind] = cluster.wait_for_binds(1)
    cluster.publish([Refused(source="test", log_id=bind.log_id, session=bind.session, index=bind.index)])
    again = cluster.wait_for_binds(2)[1]
    assert again.time_us - bind.time_us >= 999_000
    eventually(lambda: cluster.last_id("decisions") == f"{again.session + 1}-0")
    time.sleep(1.5)
    assert cluster.last_id("decisions") == f"{again.session + 1}-0"


def test_an_abandoned_sync_ends_visibly(server, cluster, start_daemon):
    [started] = cluster.publish([SyncStarted(source="test", kinds=("Node",))])
    cluster.put(build.node("n", cpu=1), *build.job("j", 1, cpu=1))
    daemon = start_daemon("--redis", server.url, "--sync-timeout", "2s")
    [bind] = cluster.wait_for_binds(1)
    assert bind.time_us // 1000 >= int(started.partition("-")[0]) + 2000
    assert b"Abandoned" in [entry.type for entry in cluster.entries("changes")]
    daemon.wait_to_say("no longer waiting")


def test_the_logs_configuration_stays_unless_another_is_given(server, cluster, start_daemon):
    for words in (["--config", EXAMPLES / "scheduler.yaml"], [], ["--config", EXAMPLES / "scheduler.yaml"]):
        daemon = start_daemon("--redis", server.url, *words).wait_to_say("leading")
        assert daemon.stop() == 0
    assert [entry.type for entry in cluster.entries("changes")] == [b"Configure"]


@pytest.mark.parametrize("folder", ["data", "a long name/" * 12], ids=["short", "too long for a socket"])
def test_the_private_redis_is_found_with_no_flags_and_keeps_the_log(start_daemon, tmp_path, folder):
    def bound():
        return [d["pod"] for d in json_lines("tail", "--no-follow") if d["type"] == "Bind"]

    words = "--data-dir", tmp_path / folder
    daemon = start_daemon(*words).wait_to_say("leading")
    tephra("apply", "-f", EXAMPLES / "cluster.yaml", "-f", EXAMPLES / "research.yaml")
    before = eventually(bound)
    daemon.kill()
    assert start_daemon(*words).wait_to_say("leading").stop() == 0
    assert not socket_path(tmp_path / folder).exists()
    if folder == "data":  # only once, since the command first waits some seconds for a Redis to appear
        assert "start `tephra run`" in tephra("tail", "--no-follow", status=3).stderr
    start_daemon(*words).wait_to_say("leading")
    assert bound() == before
    tephra("replay", "verify")


def test_without_a_redis_server_it_says_how_to_install_one(monkeypatch, tmp_path):
    from tephra_daemon.service.local_redis.server import PrivateRedis
    from tephra_events import UnreachableError

    monkeypatch.setenv("PATH", os.devnull)
    monkeypatch.setattr("sys.executable", str(tmp_path / "python"))
    with pytest.raises(UnreachableError, match="apt install redis-server"), PrivateRedis(tmp_path):
        pass


def test_sigterm_ends_a_session_that_would_take_minutes_and_commits_none_of_it(server, cluster, start_daemon):
    """One pod more than there are nodes, all unlike, under a budget that lets the search try every order."""
    cluster.publish([Configure(source="test", config=build.helm(searchBudget=10**7))])
    cluster.put(*(build.node(f"n{i}", cpu=100 + i) for i in range(14)), *build.job("small", 1, cpu=1))
    daemon = start_daemon("--redis", server.url)
    cluster.wait_for_binds(1)
    pods = (build.pod(f"p{i}", "pigeons", cpu=60 + i) for i in range(15))
    cluster.publish([Put(source="test", object=found) for found in (*pods, build.group("pigeons", 15))])
    began_s = cpu_s(daemon)
    eventually(lambda: cpu_s(daemon) > began_s + 1)

    assert daemon.stop() == 0
    assert "session abandoned" in daemon.log_path.read_text()
    assert not server.client.exists(cluster.key("lease"))
    assert not any(status.phase == "Inqueue" for status in cluster.decisions(JobStatus) if status.job == "ns/pigeons")
    assert verify(cluster).failure is None


def test_the_metrics_show_searches_that_fall_behind_and_catch_up(server, cluster, start_daemon):
    cluster.publish([Configure(source="test", config=build.helm("enqueue, allocate, preempt", sessionSearchBudget=1))])
    cluster.put(
        build.node("n", cpu=400, pods=999), build.priority_class(9), *build.job("low", 400, minimum=0, cpu=1, on="n")
    )
    cluster.put(*(found for i in range(400) for found in build.job(f"u{i}", 1, cpu=1, priority=9)))
    port = free_port()
    start_daemon("--redis", server.url, "--listen", f":{port}").wait_to_say("leading")

    def figures():
        found = re.findall(r"^tephra_searches_(?:deferred|behind_seconds) (\S+)", scrape(port, "metrics"), re.MULTILINE)
        return [float(figure) > 0 for figure in found]

    eventually(lambda: figures() == [True, True])
    eventually(lambda: figures() == [False, False])
    assert len(cluster.decisions(Evict)) == 400
