"""What `tail` and `status` show a person."""

import pytest

from tephra_events import Configure, SessionClosed
from tephra_events.model.times import format_time
from tests.replay.asking import NIGHT, assert_fits, flat, json_lines, tephra
from tests.support import build
from tests.support.command import eventually


@pytest.mark.parametrize(
    ("span", "first", "last"),
    [
        ("--from 276 --until 279", 276, 279),
        ("--from 03:12 --until 03:12:45", 276, 280),
        ("--from 2026-03-10T03:12:00Z --until 2026-03-10T03:12:01Z", 276, 278),
        ("--until 3", 1, 3),
        ("--from -1s", 461, 461),
    ],
)
def test_tail_gives_the_sessions_of_a_span_whole(span, first, last):
    decisions = json_lines("tail", "--archive", NIGHT, *span.split())
    assert (decisions[0]["session"], decisions[0]["index"]) == (first, 0)
    assert (decisions[-1]["session"], decisions[-1]["type"]) == (last, "SessionClosed")


def test_in_a_pipe_each_line_has_its_time_and_its_whole_message():
    [_, line, *_] = tephra(
        "tail", "--archive", NIGHT, "--from", 276, "--until", 276, "--type", "Evict"
    ).stdout.splitlines()
    assert line.split()[:3] == ["2026-03-10T03:12:00Z", "276", "Evict"]
    assert line.endswith("(capacity)")


def test_status_fits_one_screen_shows_borrowing_and_tail_stops_by_itself(server, cluster, start_daemon, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    where = "--redis", server.url
    assert tephra("status", *where).stdout.startswith("Cluster default is not being scheduled: no daemon holds")
    cluster.publish([Configure(source="test", config=build.helm(queues="capacity"))])
    cluster.put(build.node("n", cpu=8, gpu=8), build.queue("lab", deserved=build.amounts(cpu=8)))
    cluster.put(*(build.queue(f"q{i}") for i in range(30)), *build.job("all", 1, cpu=8, gpu=8, on="n", queue="lab"))
    cluster.put(*(found for i in range(30) for found in build.job(f"j{i}", 1, gpu=1, queue=f"q{i}")))
    start_daemon(*where)
    last = eventually(lambda: cluster.decisions(SessionClosed)[1:])[-1]

    text = tephra("status", *where).stdout
    assert_fits(text, 80)
    assert text.startswith("Cluster default is being scheduled, and 30 jobs are waiting.")
    assert "DESERVED BORROWED lab 0 nvidia.com/gpu 8 0 8" in flat(text)
    assert tephra("status", *where, "--all").stdout.count("NoNodeFits: ") == 30
    [lab] = [queue for queue in json_lines("status", *where)[0]["queues"] if queue["queue"] == "lab"]
    assert lab["borrowed"] == {build.GPU: 8}

    for until in (last.session, format_time(last.time_us)):
        assert json_lines("tail", *where, "--until", until, "--type", "Bind") == []
