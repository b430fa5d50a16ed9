"""tephra tail"""

import subprocess

import pytest

from tephra_events import testing as build
from tests.support.command import BIN, json_lines, tephra


def test_tail_filters_redis_and_archives_alike(scribe, tmp_path):
    scribe.add(build.bind("a/1", queue="red"), build.evict("a/2", queue="red"), time_us=10**6)
    scribe.memory.log_id = "second"
    scribe.add(
        build.evict("b/3", queue="red"), build.evict("a/4"), build.reserve("a/5", queue="red"), time_us=9 * 10**6
    )
    scribe.memory.write(tmp_path / "log")

    for where in (["--redis", scribe.url, "--no-follow"], ["--archive", tmp_path / "log"]):
        narrow = json_lines("tail", *where, "--type", "evict,Bind", "--queue", "red", "--namespace", "a")
        late = json_lines("tail", *where, "--from", "1970-01-01T00:00:05Z", "--type", "Evict", "--type", "Reserve")
        assert [d["pod"] for d in narrow + late] == ["a/1", "a/2", "b/3", "a/4", "a/5"]


@pytest.mark.parametrize(("option", "value"), [("--type", "Launch"), ("--from", "noon")])
def test_a_bad_value_is_named_before_redis_is_looked_for(option, value):
    assert f"{option}: {value!r}" in tephra("tail", option, value, status=2).stderr


def test_a_gap_says_how_to_resume(scribe):
    scribe.add(build.bind())
    scribe.add()
    scribe.trim_to(2)
    assert "resume with --from 2" in tephra("tail", "--redis", scribe.url, "--from", 1, status=2).stderr


def test_tail_ends_when_its_pipe_closes_though_it_has_nothing_to_write(scribe):
    scribe.add()
    words = [BIN / "tephra", "tail", "--redis", scribe.url]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as tail:
        assert b"SESSION" in tail.stdout.readline()
        tail.stdout.close()
        assert (tail.wait(60), tail.stderr.read()) == (0, b"")


def test_a_misspelt_cluster_is_noted(scribe):
    assert "typo has no decisions" in tephra("tail", "--redis", scribe.url, "--no-follow", "--cluster", "typo").stderr
