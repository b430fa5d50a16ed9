"""`tephra accounting`, on archives and on a real daemon's Redis."""

import csv
import shutil

import pytest

import tephra_events as te
from tephra_events import testing
from tephra_events.archives.segments import Segment
from tephra_events.model.times import HOUR_US, parse_time
from tests.replay.accounting.support import checkpoints_of
from tests.replay.asking import json_lines, tephra
from tests.replay.simulate.support import job, simulate, workload
from tests.support import build
from tests.support.command import eventually

GPU = "nvidia.com/gpu"


@pytest.fixture(scope="module")
def log():
    """A job of four hours is evicted after one, by a job of two."""
    jobs = job("low", at=0, run=4, cpu=4, queue="research"), job("high", at=1, run=2, priority=9, queue="research")
    return simulate(workload(1, *jobs))[1]


@pytest.fixture
def archive(log, tmp_path):
    log.write(tmp_path / "log.tephra")
    return tmp_path / "log.tephra"


def gpu_us(bill):
    return sum(usage["held_amount_us"] for usage in bill["total"] if usage["resource"] == GPU)


def test_the_table_gives_each_resource_held_and_lost(archive):
    assert tephra("accounting", archive, "--by", "job").stdout.splitlines() == [
        "Resource-hours from 2026-01-01T00:00:00Z until 2026-01-01T07:00:00Z",
        "",
        "JOB      RESOURCE        ALLOCATED  LOST",
        "ns/high  nvidia.com/gpu      16.00  0.00",
        "ns/low   cpu (cores)         20.00  4.00",
        "ns/low   nvidia.com/gpu      40.00  8.00",
        "TOTAL    cpu (cores)         20.00  4.00",
        "TOTAL    nvidia.com/gpu      56.00  8.00",
    ]


def test_json_has_hours_and_exact_amounts_for_a_period(archive):
    [bill] = json_lines("accounting", archive, "--by", "namespace", "--since", "2026-01-01T01:00:00Z", "--until", "-5h")
    hours = {"held_hours": 8.0, "lost_hours": 0.0, "held_amount_us": 8 * HOUR_US, "lost_amount_us": 0}
    usage = [{"resource": GPU, "unit": "", **hours}]
    period = {"since": "2026-01-01T01:00:00Z", "until": "2026-01-01T02:00:00Z", "by": "namespace"}
    assert bill == period | {"accounts": [{"name": "ns", "usage": usage}], "total": usage, "unconfirmed_pods": 0}


def test_csv_keeps_every_name_from_running_as_a_formula(tmp_path):
    log, names = testing.MemoryLog(), ["\tx", "\rx", " =1", "+1", "-1", '=HYPERLINK("a;b")', "@x", "a\n=1"]
    pods = (testing.pod(f"p{n}", cpu=0, memory="64Ti", node="n", queue=name) for n, name in enumerate(names))
    te.Producer(log, "test").put(*pods)
    for hour in (0, 1):
        log.add_session(time_us=testing.TIME_US + hour * HOUR_US)
    log.write(tmp_path / "log")
    header, *rows = csv.reader(tephra("accounting", tmp_path / "log", "-o", "csv").stdout.splitlines())
    assert header == ["queue", "resource", "unit", "held_hours", "lost_hours", "since", "until"]
    assert [row[0] for row in rows] == [r"'\tx", r"'\rx", *(f"'{name}" for name in names[2:-1]), r"a\n=1"]
    assert rows[0][1:] == ["memory", "GiB", "65536.000000", "0.000000", "2026-01-01T00:00:00Z", "2026-01-01T01:00:00Z"]
    [bill] = json_lines("accounting", tmp_path / "log")
    assert bill["total"][0]["held_amount_us"] == 8 * 64 * 2**40 * HOUR_US


@pytest.mark.parametrize("period", [(), ("--until", "-1h")])
def test_a_damaged_archive_gives_no_bill(archive, period):
    archive.write_bytes(archive.read_bytes()[:-40])
    done = tephra("accounting", archive, *period, status=2)
    assert (done.stdout, "damaged" in done.stderr.splitlines()[-1]) == ("", True)


def test_a_period_wider_than_a_whole_log_is_cut_to_it_with_a_note(archive):
    period = "--since", "2020-01-01T00:00:00Z", "--until", "2030-01-01T00:00:00Z"
    assert json_lines("accounting", archive, *period) == json_lines("accounting", archive)
    notes = tephra("accounting", archive, *period).stderr
    assert ("--since is before the start" in notes, "--until is after the end" in notes) == (True, True)


def test_segments_before_a_gap_are_an_error_unless_the_period_begins_after_it(log, tmp_path):
    checkpoints, sessions = [log.checkpoint(), *checkpoints_of(log)], list(log.sessions())
    for first, last in ((0, 2), (4, len(sessions))):
        segment = Segment.between(tmp_path, checkpoints[first].position, checkpoints[last].position)
        te.write_archive(segment.path, checkpoints[first], sessions[first:last])
    for period in ((), ("--since", 1)):
        assert "--since 4 counts what there is" in tephra("accounting", tmp_path, *period, status=2).stderr
    [bill] = json_lines("accounting", tmp_path, "--since", 4)
    assert gpu_us(bill) == sum(a.requests[GPU] * (a.end_us - a.start_us) for a in te.AllocationReader(log, since=4))


def test_a_live_log_counts_up_to_now_and_a_trim_is_an_error_without_the_archives(
    server, cluster, start_daemon, tmp_path
):
    daemon = start_daemon("--redis", server.url, "--data-dir", tmp_path, "--retention", "1s")
    producer, (group, pod) = te.Producer(cluster, "test"), build.job("j", 1, gpu=2)
    cluster.pin("test", 0)
    producer.put(build.node("n", gpu=2), group, pod)
    [bind] = cluster.wait_for_binds(1)
    producer.bound(bind, pod)
    cluster.unpin("test")
    eventually(lambda: producer.put(build.node("n", gpu=2)) or cluster.first_session() > bind.session + 2)
    daemon.stop()
    producer.delete(pod)

    source, before_us = ("--redis", server.url, "--data-dir", tmp_path), cluster.now_us()
    [bill] = json_lines("accounting", *source)
    assert before_us <= parse_time(bill["until"]) <= cluster.now_us()
    assert gpu_us(bill) == 2 * (parse_time(bill["until"]) - bind.time_us)
    assert "not in a session yet" in tephra("accounting", *source, "--since", bill["until"]).stderr
    assert "is after the end of the log" in tephra("accounting", *source, "--until", "2999-01-01T00:00:00Z").stderr
    with pytest.raises(te.TephraError, match="in the future"):
        list(te.AllocationReader(server.url, since=cluster.first_session(), until="2999-01-01T00:00:00Z"))

    shutil.rmtree(tmp_path / "archive")
    trimmed = cluster.first_session() - 1
    assert f"--since {trimmed} counts what there is" in tephra("accounting", *source, status=2).stderr
    with pytest.raises(te.TrimmedError):
        list(te.AllocationReader(server.url))
    assert [held.pod for held in te.AllocationReader(server.url, since=trimmed)] == [pod.key]
