"""A daemon left in charge: retention, a full disk or Redis, reloads, floods, upgrades, metrics and status."""

import json
import re
import threading

import pytest
from msgspec.structs import replace

from tephra_daemon.service.log.health import memory_bytes
from tephra_events import (
    BatchCompleted,
    BatchStarted,
    Bind,
    Configure,
    GapError,
    JobStatus,
    Put,
    SyncCompleted,
    SyncRequested,
    SyncStarted,
    decode_change,
)
from tephra_events.archives.segments import segments_in
from tephra_events.model.checkpoint import Position
from tephra_events.redis_log.streams import LiveHistory
from tephra_replay.verify import verify
from tests.support import build
from tests.support.command import EXAMPLES, eventually, free_port, json_lines, metrics, scrape, tephra
from tests.support.pages import prose


@pytest.fixture
def trimming(server, start_daemon, tmp_path):
    def start(*words, folder="data"):
        return start_daemon("--redis", server.url, "--data-dir", tmp_path / folder, *words)

    return start


def test_old_sessions_leave_redis_for_segments_and_replay_reads_both_as_one(server, cluster, trimming, tmp_path):
    daemon = trimming("--retention", "1s")
    for name in "ab":
        last = cluster.bind_one(name)
        eventually(lambda last=last: cluster.first_session() > last.session)
    server.client.xgroup_create(cluster.key("decisions"), "late", "0")
    assert "MISSED TRIMMED SESSIONS" in tephra("status", "--redis", server.url).stdout
    assert (len(cluster.starts()), cluster.decisions(Bind)) == (1, [])
    assert "pass its --data-dir" in tephra("explain", "--redis", server.url, "--job", "ns/a", status=2).stderr
    assert "have been trimmed" in tephra("tail", "--redis", server.url, "--until", 1, status=2).stderr
    with pytest.raises(GapError):
        list(cluster.sessions(Position()))
    daemon.kill()
    server.client.delete(cluster.key("lease"))
    trimming()
    last = cluster.bind_one("c")
    assert [bind.job for bind in cluster.decisions(Bind)] == ["ns/c"]
    whole, live = verify(LiveHistory(cluster, tmp_path / "data/archive/default")), verify(cluster)
    assert (whole.failure, live.failure, live.sessions < last.session <= whole.sessions) == (None, None, True)


def test_young_sessions_are_trimmed_only_for_the_size_bound_and_never_past_a_pin(cluster, trimming):
    daemon = trimming("--retention-size", "64Ki")
    first = cluster.bind_one("a")
    assert cluster.first_session() == 1
    cluster.pin("executor", first.session)
    for batch in range(3):
        cluster.put(*build.job(f"big{batch}", 150, cpu=1))
        cluster.bind_one(f"after{batch}")
    daemon.wait_to_say("the reader executor is behind")
    assert cluster.first_session() <= first.session + 1
    cluster.unpin("executor")
    eventually(lambda: memory_bytes(cluster) <= 2**16)


def test_while_the_archive_cannot_be_written_nothing_is_trimmed_and_scheduling_goes_on(cluster, trimming, tmp_path):
    (tmp_path / "data").write_text("a file is in the way")
    daemon = trimming("--retention", "1s", "--listen", f":{(port := free_port())}")
    cluster.bind_one("a")
    daemon.wait_to_say("the log cannot be archived or trimmed")
    last = cluster.bind_one("b")
    assert (cluster.first_session(), metrics(port)["tephra_retention_failing"]) == (1, 1)
    (tmp_path / "data").unlink()
    eventually(lambda: cluster.first_session() > last.session)
    assert LiveHistory(cluster, tmp_path / "data/archive/default").starts()[0].session == 0


def test_a_standby_keeps_an_archive_of_its_own_and_old_segments_are_deleted(cluster, trimming, tmp_path):
    trimming("--retention", "4s", "--archive-retention", "1s").wait_to_say("leading")
    trimming("--retention", "1s", folder="standby").wait_to_say("standing by")
    last = cluster.bind_one("a")
    eventually(lambda: cluster.first_session() > last.session)
    eventually(lambda: not segments_in(tmp_path / "data/archive/default"))
    report = verify(LiveHistory(cluster, tmp_path / "standby/archive/default"))
    assert (report.failure, report.sessions >= last.session) == (None, True)


def test_a_full_redis_stops_commits_whole_and_they_resume(server, cluster, start_daemon):
    cluster.put(build.node("n", cpu=100), *build.job("j", 50, cpu=1))
    cluster.publish([Configure(source="test", config=build.helm())])
    server.client.config_set("maxmemory", 1)
    daemon = start_daemon("--redis", server.url, "--listen", f":{(port := free_port())}").wait_to_say(
        "nothing is decided"
    )
    assert (cluster.decisions(), metrics(port)["tephra_redis_full"]) == ([], 1)
    server.client.config_set("maxmemory", 0)
    assert len(cluster.wait_for_binds(50)) == 50
    assert "starting again" not in daemon.log_path.read_text()
    assert verify(cluster).failure is None


def test_settings_that_can_lose_the_log_are_named_everywhere(server, start_daemon):
    unsafe = {"maxmemory-policy": "volatile-lru", "appendonly": "no"}
    daemon = start_daemon("--redis", server.url, "--listen", f":{(port := free_port())}").wait_to_say("leading")
    server.client.execute_command("CONFIG", "SET", *(word for pair in unsafe.items() for word in pair))
    for setting in unsafe:
        daemon.wait_to_say(f"setting='{setting}'")
        assert metrics(port)[f'tephra_redis_unsafe{{setting="{setting}"}}'] == 1
        assert f"Redis's {setting}" in tephra("status", "--redis", server.url).stdout


def test_a_full_redis_with_no_checkpoint_is_still_trimmed(server, cluster, trimming):
    daemon = trimming()
    last = cluster.bind_one("a")
    daemon.stop()
    cluster.put(build.node("b", cpu=1))
    server.client.config_set("maxmemory", 1)
    trimming("--retention", "1s").wait_to_say("nothing is decided")
    eventually(lambda: cluster.first_session() > last.session)


def test_a_segment_that_is_damaged_on_disk_is_written_again_before_the_trim(cluster, trimming, tmp_path):
    cluster.pin("test", 0)
    trimming("--retention", "1s")
    last, folder = cluster.bind_one("a"), tmp_path / "data/archive/default"
    eventually(lambda: segments_in(folder))[0].path.write_bytes(b"")
    cluster.unpin("test")
    eventually(lambda: cluster.first_session() > last.session)
    assert verify(LiveHistory(cluster, folder)).sessions >= last.session


def test_a_daemon_that_starts_on_an_older_backup_knows_it_and_opens_a_new_log(server, cluster, trimming):
    daemon = trimming()
    cluster.bind_one("a")
    daemon.stop()
    backup = {key: server.client.dump(key) for key in server.client.scan_iter()}
    daemon = trimming()
    lost = cluster.bind_one("b")
    daemon.stop()
    for key, value in backup.items():
        server.client.restore(key, 0, value, replace=True)
    trimming().wait_to_say("Redis has lost acknowledged sessions")
    assert cluster.bind_one("c").log_id != lost.log_id


@pytest.mark.parametrize("event", ["a later standby takes over", "Redis loses everything"])
def test_a_pause_outlasts_an_unchanged_file_and_ends_when_that_is_touched(server, cluster, trimming, tmp_path, event):
    (file := tmp_path / "scheduler.json").write_text(json.dumps(build.helm()))
    daemon = trimming("--config", file).wait_to_say("leading")
    cluster.publish([Configure(source="test", config=build.helm(pause=True))])
    cluster.bind_one("first")
    if event == "Redis loses everything":
        server.client.flushall()
    else:
        leader, daemon = daemon, trimming("--config", file).wait_to_say("standing by")
        leader.stop()
    daemon.wait_to_say("--config is not published")
    cluster.bind_one("second")
    assert cluster.decisions(Bind) == []
    file.touch()
    cluster.wait_for_binds(1)


def test_the_configuration_is_reloaded_and_a_bad_one_is_refused_by_name(server, cluster, start_daemon, tmp_path):
    file, port = tmp_path / "scheduler.json", free_port()
    file.write_text(json.dumps(build.helm(pause=True)))
    daemon = start_daemon("--redis", server.url, "--config", file, "--listen", f":{port}").wait_to_say("leading")
    file.write_text(json.dumps(build.helm("enqueue, alocate")))
    daemon.wait_to_say("alocate")
    cluster.put(build.node("n", cpu=1), *build.job("j", 1, cpu=1))
    assert eventually(lambda: cluster.decisions(JobStatus))[0].reason == "Paused"
    assert metrics(port)["tephra_config_valid"] == 0
    file.write_text(json.dumps(build.helm()))
    cluster.wait_for_binds(1)
    assert metrics(port)["tephra_config_valid"] == 1


def numbered(*changes, start=0):
    return [replace(change, source="inventory", epoch=1, seq=seq) for seq, change in enumerate(changes, start)]


def sync(*objects):
    puts = (Put(source="x", object=found) for found in objects)
    return SyncStarted(source="x", kinds=("Node",)), *puts, SyncCompleted(source="x")


def changes_of(cluster, kind):
    return [change for change in map(decode_change, cluster.entries("changes")) if isinstance(change, kind)]


def test_an_upgrade_starts_with_a_checkpoint_and_decides_nothing_until_its_sources_have_synced(
    server, cluster, start_daemon
):
    cluster.publish(numbered(*sync(build.node("stale", cpu=1))))
    older = start_daemon("--redis", server.url)
    last, token = eventually(cluster.closing), cluster.sync_request()
    assert older.stop() == 0
    term = json.loads(server.client.get(cluster.key("term")))
    server.client.set(cluster.key("term"), json.dumps(term | {"release": "0.0.1"}))
    cluster.put(*build.job("j", 1, cpu=1))
    start_daemon("--redis", server.url).wait_to_say("sessions wait for a sync")
    [request] = changes_of(cluster, SyncRequested)
    assert (request.asked, cluster.sync_request() != token) == (("inventory",), True)
    assert (cluster.starts()[-1].session, cluster.closing()) == (last.session, last)
    assert json_lines("status", "--redis", server.url)[0]["held_by"] == ["inventory"]
    cluster.publish(numbered(*sync(build.node("fresh", cpu=1)), start=9))
    assert [(bind.node, bind.log_id) for bind in cluster.wait_for_binds(1)] == [("fresh", last.log_id)]


def test_a_first_leader_asks_for_a_sync_where_the_end_of_a_batch_may_be_lost(server, cluster, start_daemon):
    cluster.publish(numbered(BatchStarted(source="x")))
    start_daemon("--redis", server.url).wait_to_say("leading")
    cluster.publish(numbered(*sync(build.node("n", cpu=1), *build.job("j", 1, cpu=1)), start=9))
    assert len(cluster.wait_for_binds(1)) == 1


def test_after_redis_has_lost_everything_the_configuration_stays_and_the_sources_are_waited_for(
    server, cluster, start_daemon
):
    cluster.publish([Configure(source="test", config=build.helm(pause=True)), *numbered(*sync(build.node("n", cpu=1)))])
    daemon = start_daemon("--redis", server.url)
    before = eventually(cluster.closing)
    daemon.wait_to_say("leading")
    server.client.flushall()
    daemon.wait_to_say("Redis has lost acknowledged sessions")
    assert eventually(lambda: changes_of(cluster, SyncRequested))[0].asked == ("inventory",)
    cluster.publish(numbered(*sync(build.node("n", cpu=1), *build.job("j", 1, cpu=1)), start=9))
    [status] = eventually(lambda: cluster.decisions(JobStatus))
    assert (status.reason, status.log_id != before.log_id) == ("Paused", True)


@pytest.mark.parametrize("silent_source", [False, True])
def test_a_flood_of_batches_that_outruns_the_daemon_does_not_starve_sessions(
    server, cluster, start_daemon, silent_source
):
    """Every page of changes ends inside a batch, and so does the stream."""
    flooding = threading.Event()

    def flood():
        cluster.publish([BatchStarted(source="flood")])
        while not flooding.wait(0.02):
            nodes = [Put(source="flood", object=build.node("other", cpu=0))] * 98
            cluster.publish([*nodes, BatchCompleted(source="flood"), BatchStarted(source="flood"), *nodes[:3]] * 5)

    cluster.publish([SyncStarted(source="gone", kinds=())] * silent_source)
    cluster.put(build.node("n", cpu=1), *build.job("j", 1, cpu=1))
    (thread := threading.Thread(target=flood)).start()
    try:
        start_daemon("--redis", server.url, "--sync-timeout", "1s")
        assert len(cluster.wait_for_binds(1)) == 1
    finally:
        flooding.set()
        thread.join()


@pytest.fixture
def two_queues(server, cluster, start_daemon):
    start_daemon("--redis", server.url, "--listen", f":{(port := free_port())}").wait_to_say("leading")
    cluster.put(build.node("n", cpu=4), build.queue("a", weight=3), build.queue("b\x1b[2J"))
    cluster.put(*build.job("runs", 3, cpu=1, queue="a"), *build.job("waits", 2, cpu=1, queue="b\x1b[2J"))
    cluster.wait_for_binds(3)
    server.client.xgroup_create(cluster.key("decisions"), "billing", "0")
    server.client.xreadgroup("billing", "member", {cluster.key("decisions"): ">"}, count=1)
    return port


def test_the_metrics_give_each_queues_figures_and_name_no_job_or_pod(two_queues):
    expected = {
        "tephra_leader": 1,
        "tephra_lag_seconds": 0,
        'tephra_decisions_total{type="Bind"}': 3,
        'tephra_queue_share{queue="a"}': 1,
        'tephra_queue_deserved{queue="a",resource="cpu"}': 3,
        'tephra_queue_allocated{queue="a",resource="cpu"}': 3,
        'tephra_waiting_jobs{reason="NoNodeFits"}': 1,
        'tephra_consumer_pending{consumer="billing",kind="group"}': 1,
    }
    found = eventually(lambda: (found := metrics(two_queues)).keys() >= expected.keys() and found)
    assert {series: found.get(series) for series in expected} == expected
    assert found["tephra_session_seconds_count"] >= found["tephra_change_to_decision_seconds_count"] >= 1
    assert not [series for series in found if "ns/" in series]
    assert [scrape(two_queues, path) for path in ("healthz", "readyz")] == ["OK\n", "OK\n"]


def test_the_alert_rules_and_the_manual_name_only_metrics_that_exist(two_queues):
    eventually(lambda: "tephra_log_bytes" in scrape(two_queues))
    served = set(re.findall(r"^# TYPE (tephra_\w+)", scrape(two_queues), re.MULTILINE))
    manual = set(re.findall(r"^\| `(tephra_(?!bridge_)\w+)`", prose("docs/reference/metrics.md"), re.MULTILINE))
    alerted = set(re.findall(r"tephra_(?!bridge_)\w+", (EXAMPLES / "alerts.yaml").read_text()))
    assert {name.removesuffix("_bucket") for name in alerted} <= served == manual


def test_status_shows_the_leader_the_queues_and_why_jobs_wait(server, two_queues):
    [status] = json_lines("status", "--redis", server.url)
    assert (" pid " in status["leader"], status["lag_changes"], status["pods"]) == (True, 0, 5)
    assert [(job["job"], job["reason"], job["pending_pods"]) for job in status["waiting"]] == [
        ("ns/waits", "NoNodeFits", 2)
    ]
    assert status["consumers"][0]["lag_sessions"] >= 1
    for words, reason in (((), "1 of 2 pods fit"), (("--all",), "1 of its 2 pods fit")):
        text = tephra("status", "--redis", server.url, *words).stdout
        assert (reason in text, "\x1b" in text) == (True, False)


def test_status_needs_no_daemon_and_says_that_there_is_none(server, cluster):
    cluster.put(build.node("n", cpu=1))
    text = tephra("status", "--redis", server.url).stdout
    assert ("NONE" in text, "1 change," in text) == (True, True)
