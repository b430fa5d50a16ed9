"""`tephra restore`, on a real Redis."""

import socket
import threading
from itertools import pairwise

import pytest

from tephra_daemon.engine import Engine
from tephra_daemon.service.leader import restoring
from tephra_daemon.service.log.lost_keys import lost_keys
from tephra_daemon.service.log.recovery import latest_engine
from tephra_events import (
    Bind,
    DamagedArchiveError,
    InputError,
    Log,
    NewLogError,
    Producer,
    Put,
    Reader,
    UnreachableError,
    encode,
)
from tephra_events.archives.archive import write_archive
from tephra_events.archives.segments import Segment, Segments, segments_in
from tephra_events.encoding.history import RecordedSession
from tephra_events.redis_log.streams import LiveHistory
from tephra_replay.verify import verify
from tests.support import build
from tests.support.command import ROOT, eventually, free_port, json_lines, metrics, tephra
from tests.support.pages import shell_blocks
from tests.support.terminal import Shell


def test_a_daemon_a_producer_and_a_consumer_go_on_after_the_manuals_restore(server, cluster, start_daemon, tmp_path):
    words, folder = ("--redis", server.url, "--data-dir", tmp_path / "data"), tmp_path / "data/archive/default"
    daemon, producer = start_daemon(*words, "--retention", "1s"), Producer(server.url, "inventory")
    group, pod = build.job("first", 1, cpu=1)
    cluster.put(build.queue("applied"))
    producer.sync([node := build.node("n", cpu=2), group, pod])
    with Reader(server.url, types=Bind, start=1) as reader:
        first, cursor = next(iter(reader)), reader.cursor
    running = producer.bound(first, pod)
    eventually(lambda: segments_in(folder) and segments_in(folder)[-1].end.session > first.session)
    daemon.kill()
    server.client.flushall()

    [[backup], [restore]] = shell_blocks("docs/guides/backup.md")
    with Shell(tmp_path, TEPHRA_REDIS=server.url) as shell:
        for line in (backup, restore):
            said = shell.run(line.replace("/var/lib/tephra", "data").replace("/backup/", "./"))
    assert "restored cluster default" in said
    assert "is not empty" in tephra("restore", *words, status=2).stderr

    start_daemon(*words).wait_to_say("the log was restored from an archive")
    assert json_lines("status", "--redis", server.url)[0]["held_by"] == ["inventory"]
    assert producer.needs_sync()
    producer.sync([node, group, running, *build.job("second", 1, cpu=1), *build.job("too-many", 1, cpu=1)])
    with Reader(server.url, types=Bind, after=cursor) as reader:
        with pytest.raises(NewLogError) as gap:
            next(iter(reader))
        reader.seek(gap.value.resume_at)
        second = next(iter(reader))
    assert (gap.value.lost, second.job, second.log_id != first.log_id) == (False, "ns/second", True)
    assert cluster.decisions(Bind) == [first, second]
    assert "applied" in latest_engine(cluster).cluster.queues
    assert verify(LiveHistory(cluster, folder)).failure is None


def test_a_start_on_an_emptied_redis_is_reported_and_the_earlier_log_can_be_restored(
    server, cluster, start_daemon, tmp_path
):
    words, folder = ("--redis", server.url, "--data-dir", tmp_path / "data"), tmp_path / "data/archive/default"

    def run_until_archived(queue, losses):
        before = len(segments_in(folder))
        cluster.put(build.queue(queue))
        daemon = start_daemon(*words, "--retention", "1s", "--listen", f":{(port := free_port())}")
        eventually(lambda: len(segments_in(folder)) > before)
        assert metrics(port)["tephra_log_losses_total"] == losses
        daemon.kill()
        server.client.flushall()

    run_until_archived("earlier", losses=0)
    run_until_archived("later", losses=1)

    named = tephra("restore", *words).stderr.split()[-1]
    assert {"earlier", "later"} & {*latest_engine(cluster).cluster.queues} == {"later"}
    server.client.flushall()
    tephra("restore", named, *words)
    assert {"earlier", "later"} & {*latest_engine(cluster).cluster.queues} == {"earlier"}


@pytest.fixture
def folder(tmp_path):
    """Three segments of two sessions each."""
    engine, folder = Engine(), tmp_path / "archive"
    folder.mkdir()
    for segment in range(3):
        start, sessions = engine.checkpoint(), []
        for number in (2 * segment + 1, 2 * segment + 2):
            objects = build.node(f"n{number}", cpu=1), *build.job(f"j{number}", 1, cpu=1)
            changes = [encode(Put(source="s", object=found), f"{number}-{i}") for i, found in enumerate(objects)]
            engine.fold_all(changes)
            sessions.append(RecordedSession(changes, engine.run_session(number * 1000, "log", 1).entries))
        write_archive(Segment.between(folder, start.position, engine.position).path, start, sessions)
    return folder


def prune_the_oldest(folder, _):
    segments_in(folder)[0].path.unlink()


def damage_the_oldest(folder, _):
    segments_in(folder)[0].path.write_bytes(b"")


def allow_one_segment(_, monkeypatch):
    monkeypatch.setattr(restoring, "MOST_ITEMS", 1)


@pytest.mark.parametrize(
    ("prepare", "first"), [(None, 1), (prune_the_oldest, 5), (damage_the_oldest, 5), (allow_one_segment, 7)]
)
def test_the_state_comes_back_whole_with_the_sessions_that_can(cluster, folder, monkeypatch, prepare, first):
    engine = Engine()
    for session in Segments(folder).sessions():
        engine.recover(session)
    if prepare:
        prepare(folder, monkeypatch)
    restored = restoring.restore(cluster, Segments(folder))
    assert (restored.first_session, restored.session, restored.objects) == (first, 6, 18)
    assert latest_engine(cluster).checkpoint() == engine.checkpoint()
    assert (lost_keys(cluster, None), verify(cluster).failure, verify(cluster).sessions) == ([], None, 7 - first)
    written_again = {Segment.between(folder, *ends).path for ends in pairwise(cluster.starts())}
    assert written_again <= {segment.path for segment in segments_in(folder)}


def test_a_damaged_end_of_the_archive_is_named_and_nothing_is_written(server, cluster, folder):
    newest = segments_in(folder)[-1].path
    newest.write_bytes(newest.read_bytes()[:-40])
    with pytest.raises(DamagedArchiveError, match=newest.name):
        restoring.restore(cluster, Segments(folder))
    assert server.client.keys() == []


def test_a_change_that_arrives_during_the_reading_is_not_overwritten(cluster, folder):
    class Slow(Segments):
        def starts(self):
            cluster.put(build.node("early", cpu=1))
            return super().starts()

    with pytest.raises(InputError, match="has the keys changes"):
        restoring.restore(cluster, Slow(folder))
    assert (len(list(cluster.entries("changes"))), cluster.closing()) == (1, None)


def test_another_clusters_log_is_not_in_the_way(server, cluster, folder):
    cluster.put(build.node("n", cpu=1))
    assert restoring.restore(Log(server.url, "other"), Segments(folder)).session == 6


def cutting_proxy(listener, port, at):
    """It passes one connection on, until the client sends the bytes `at`."""
    with listener, listener.accept()[0] as client, socket.create_connection(("127.0.0.1", port)) as upstream:
        while request := client.recv(2**20):
            upstream.sendall(request.partition(at)[0])
            if at in request:
                return
            client.sendall(upstream.recv(2**20))


def test_a_restore_that_is_cut_off_leaves_no_log_and_can_be_repeated(server, cluster, folder):
    listener = socket.create_server(("127.0.0.1", 0))
    url, last_entry = f"redis://127.0.0.1:{listener.getsockname()[1]}", b"\r\n6-2\r\n"
    (proxy := threading.Thread(target=cutting_proxy, args=(listener, server.port, last_entry))).start()
    with pytest.raises(UnreachableError):
        restoring.restore(Log(url), Segments(folder))
    proxy.join()
    assert set(server.client.keys()) == {cluster.key(name).encode() for name in ("lease", "epoch")}
    server.client.pexpire(cluster.key("lease"), 200)
    assert restoring.restore(cluster, Segments(folder)).session == 6


def test_the_private_redis_is_restored_from_an_archive_of_an_older_release(tmp_path):
    [restored] = json_lines("restore", ROOT / "tests/fixtures/format-1.tephra", "--data-dir", tmp_path)
    assert json_lines("status", "--data-dir", tmp_path)[0]["session"] == restored["session"] > 0
