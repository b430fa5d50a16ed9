import pytest

from tephra_events import Refused
from tests.replay.asking import json_lines, tephra
from tests.support import build
from tests.support.world import World


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    """`wide` waits from session 1. In session 3 a node is added that does not help, and in 4 `urgent` preempts."""
    jobs = build.job("low", 1, minimum=0, cpu=3, on="n1"), build.job("wide", 1, cpu=2)
    world = World(build.helm("allocate, preempt"), build.node("n1", cpu=4), build.priority_class(9), *jobs)
    world.schedule()
    world.wait(60)
    world.put(build.node("n2", cpu="1500m"))
    world.schedule()
    world.wait(60)
    world.put(build.job("urgent", 1, cpu=4, priority=9))
    world.schedule()
    world.end_victims(come_back=False)
    world.schedule()
    path = tmp_path_factory.mktemp("explain") / "log.tephra"
    world.run.write(path)
    return path


def explain(log, *words):
    return json_lines("replay", "explain", log, *words)[0]


def test_the_numbers_are_those_of_the_moment_asked_about(log):
    early, late = (
        explain(log, "--job", "ns/wide", "--at", at)["waiting"]["details"] for at in ("1", "2026-01-01T00:01:30Z")
    )
    assert (early["needed"], early["free"], early["rejected"]) == (
        {"cpu": 2000},
        {"cpu": 1000},
        {"Insufficient cpu": 1},
    )
    assert (late["free"], late["rejected"]) == ({"cpu": 1500}, {"Insufficient cpu": 2})


def test_a_deleted_victim_still_says_for_whom_and_why_it_went(log):
    found = explain(log, "--pod", "ns/low-w-0")
    [evict] = [decision for decision in found["history"] if decision["type"] == "Evict"]
    assert (found["pod"], evict["for_job"], evict["grounds"]) == (
        None,
        "ns/urgent",
        {"priority": 0, "claimant_priority": 9},
    )


def test_a_preemptor_shows_where_it_went_and_who_was_evicted_for_it(log):
    text = tephra("replay", "explain", log, "--pod", "ns/urgent-w-0").stdout
    assert "Pod ns/urgent-w-0 is Binding on n1" in text
    assert "ns/low-w-0" in text


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("--job ns/wido", "did you mean 'ns/wide'"),
        (
            "--job ns/urgent --at 1",
            "there is no job ns/urgent up to session 1; it appears in session 4, at 2026-01-01T00:02:00Z",
        ),
        ("--job ns/wide --at 99", "the log ends with session"),
        ("--job ns/wide --at 2020-01-01T00:00:00Z", "the log starts later"),
        ("--job ns/wide --at yesterday", "not a time"),
        ("", "one of --pod, --job, --node or --queue"),
    ],
)
def test_a_question_with_no_answer_says_why(log, words, complaint):
    assert complaint in tephra("replay", "explain", log, *words.split(), status=2).stderr


def test_a_refusal_is_shown_with_its_message(tmp_path):
    world = World(build.helm(), build.node("n1", cpu=1), build.job("j", 1, cpu=1))
    bind = world.schedule()[0]
    world.send(
        Refused(source="s", log_id=bind.log_id, session=bind.session, index=bind.index, message="webhook says no")
    )
    world.schedule()
    world.run.write(tmp_path / "log")
    text = tephra("replay", "explain", tmp_path / "log", "--pod", "ns/j-w-0").stdout
    assert "Why it waits: Backoff" in text
    assert "the Bind of ns/j-w-0 in session 1: webhook says no" in text
