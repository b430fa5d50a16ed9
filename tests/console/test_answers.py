"""The console gives the answers of the command line, through its API and at any moment."""

import json
from collections import Counter

import pytest

from tephra_events.model.times import exact_time
from tests.console.asking import Asker
from tests.replay.asking import NIGHT, answer, json_lines, tephra
from tests.support.console import Console

AT = "2026-03-10T03:30:00Z"
GPU = "nvidia.com/gpu"
TRIAL = {
    "apiVersion": "batch.volcano.sh/v1alpha1",
    "kind": "Job",
    "metadata": {"name": "trial", "namespace": "production"},
    "spec": {
        "queue": "production",
        "tasks": [
            {
                "name": "worker",
                "replicas": 2,
                "template": {"spec": {"containers": [{"image": "x", "resources": {"limits": {GPU: 8}}}]}},
            }
        ],
    },
}


@pytest.fixture(scope="module")
def console(tmp_path_factory):
    running = Console(tmp_path_factory.mktemp("console") / "log", NIGHT).caught_up()
    yield running
    assert running.stop() == 0


@pytest.mark.parametrize("at", [AT, "100", ""])
def test_queues_jobs_and_totals_are_those_of_replay_state(console, at):
    state = answer("state", NIGHT, *(["--at", at] if at else []))
    assert [row["queue"] for row in console.data("queues", at=at)["rows"]] == state["queues"]
    assert [row["job"] for row in console.data("jobs", at=at, sort="name")["rows"]] == state["jobs"]
    overview = console.get("overview", at=at)
    assert overview["when"]["session"] == state["session"]
    assert overview["data"]["used"] == sum(node["used"].get(GPU, 0) for node in state["nodes"])
    waiting = Counter(job["reason"] for job in state["jobs"] if job["reason"])
    assert {one["reason"]: one["jobs"] for one in overview["data"]["waiting"]} == waiting


@pytest.mark.parametrize(
    ("kind", "name", "at"),
    [
        ("job", "production/pretrain", AT),
        ("job", "research/sweep", ""),
        ("pod", "research/train-1-worker-0", ""),
        ("queue", "research", AT),
        ("node", "gpu-09", AT),
    ],
)
def test_explain_and_story_are_the_commands(console, kind, name, at):
    asked = {kind: name, "at": at}
    assert console.data("explain", **asked) == answer(
        "explain", NIGHT, f"--{kind}", name, *(["--at", at] if at else [])
    )
    story = json_lines("replay", "story", NIGHT, f"--{kind}", name, *(["--until", at] if at else []))
    assert console.data("story", **asked) == {"rows": story[-1000:], "omitted": len(story[:-1000])}


def test_usage_and_its_csv_are_those_of_accounting(console):
    period = "--since", "2026-03-10T02:30:00Z", "--until", AT, "--by", "namespace"
    assert [console.data("usage", at=AT, since="-1h", by="namespace")] == json_lines("accounting", NIGHT, *period)
    file = console.request("usage.csv", at=AT, since="-1h", by="namespace")
    assert file.headers["Content-Type"] == "text/csv"
    assert file.data.decode() == tephra("accounting", NIGHT, *period, "-o", "csv").stdout
    assert [console.data("usage", since="-30d")] == json_lines("accounting", NIGHT)


def test_an_eviction_turns_out_as_explain_says_and_was_not_known_to_before_it_did(console):
    rows = [item["row"] for item in console.data("evictions")["rows"]]
    for job in {row["job"] for row in rows}:
        explained = answer("explain", NIGHT, "--job", job)["evictions"]
        listed = [row["eviction"] for row in reversed(rows) if row["job"] == job]
        assert listed[-len(explained) :] == explained
    latest = rows[0]["eviction"]
    [then, *_] = console.data("evictions", at=latest["session"])["rows"]
    assert (latest["outcome"], then["row"]["eviction"]["outcome"]) == ("started", "waiting")
    assert console.data("evictions", at=latest["session"] - 1)["total"] == len(rows) - 1
    assert {item["row"]["job"] for item in console.data("evictions", search="TRAIN-28")["rows"]} == {
        "research/train-28"
    }


def test_a_discard_lists_what_was_undone(console):
    [row] = console.data("discards", search="pretrain", at=AT)["rows"]
    assert (row["discard"]["reason"], row["evictions"], len(row["discard"]["evictions"])) == (
        "NotEnoughVictims",
        14,
        14,
    )


def test_each_point_of_a_chart_is_the_state_of_its_time(console):
    [chart] = console.data("charts", of="queues", queue="research", at=AT, since="-2h")
    series = {one["name"]: one["values"] for one in chart["series"]}
    assert chart["x"][-1] - chart["x"][0] == 2 * 3600 * 1000
    for index in (1, len(chart["x"]) // 2, -1):
        at = exact_time(chart["x"][index] * 1000 + 999)
        [queue] = [one for one in answer("state", NIGHT, "--at", at)["queues"] if one["name"] == "research"]
        for name in ("allocated", "requested", "deserved", "borrowed"):
            assert series[name][index] == queue[name].get(GPU, 0)


def test_jobs_are_searched_filtered_sorted_and_paged(console):
    def names(**query):
        return [row["job"]["name"] for row in console.data("jobs", at=AT, **query)["rows"]]

    assert names(search="PRETRAIN-worker-3") == ["production/pretrain"]
    assert names(phase="Waiting", queue="research", sort="name") == ["research/ablation", "research/sweep"]
    assert names(reason="QueueCapability") == names(namespace="analytics", limit=1) == ["analytics/etl-19"]
    assert names(sort="priority", descending="true", limit=3) == names(namespace="production", sort="name")
    assert names(sort="name", offset=2, limit=2) == names(sort="name")[2:4]
    assert console.data("job", job="research/ablation", at=AT)["place"] == 2
    assert console.data("job", job="research/train-1") is None


def test_a_pasted_job_is_decided_as_by_schedule_and_leaves_no_trace(console, tmp_path):
    before = console.data("jobs")
    (tmp_path / "job.json").write_text(json.dumps(TRIAL))
    now = exact_time(console.get("status")["sessions"]["last_us"])
    scheduled = json_lines("schedule", tmp_path / "job.json", "--from", NIGHT, "--now", now)
    found = console.data("what-if", {"manifests": json.dumps(TRIAL)})
    decisions = sorted((row["decision"] for row in found["decisions"]), key=lambda one: (one["session"], one["index"]))
    assert decisions == [one for one in scheduled if one["type"] != "SessionClosed"]
    assert found["counts"]["Evict"] > 0
    assert console.data("jobs") == before


def test_an_edited_configuration_is_compared_as_by_what_if(console, tmp_path):
    logged = console.data("config")
    (tmp_path / "config.yaml").write_text(edited := logged.replace(", reclaim", ""))
    assert console.data("what-if/history", {"config": logged}, since="-1d")["changes"] == []
    compared = console.data("what-if/history", {"config": edited}, since="-1d")
    assert compared == answer("what-if", NIGHT, "--config", tmp_path / "config.yaml")
    assert compared["totals"]["Evict"]["dropped"] > 0
    assert "Evict" not in console.data("what-if", {"manifests": json.dumps(TRIAL), "config": edited})["counts"]


def test_a_moment_gets_a_name_that_lasts(console):
    for text in ("03:30", "2026-03-10 03:30", "2026-03-10T05:30:00+02:00", AT):
        assert console.get("moment", at=text)["at"] == AT
    assert console.get("moment", at="-1h")["at"].startswith("2026-03-10T03:59:13")


@pytest.mark.parametrize(
    ("view", "body", "query", "words"),
    [
        ("jobs", None, {"at": "yesterday"}, "give a session number, a time"),
        ("jobs", None, {"at": "9999"}, "the log ends with session 461"),
        ("jobs", None, {"at": "2001-01-01"}, "the log starts later"),
        ("jobs", None, {"sort": "size"}, "$.sort"),
        ("jobs", None, {"limit": "501"}, "<= 500"),
        ("jobs", None, {"serach": "x"}, "unknown field `serach`"),
        ("nodes", None, {"resource": "amd.com/gpu"}, "no node offers"),
        ("explain", None, {}, "give one of"),
        ("explain", None, {"job": "production/pretrian"}, "did you mean 'production/pretrain'"),
        ("usage", None, {"since": "2030-01-01"}, "the period"),
        ("what-if", {}, {}, "give manifests, a configuration or both"),
        ("what-if", {"manifests": 1}, {}, "Expected `str`"),
        ("what-if", {"manifests": "kind: Pod\n  x: ["}, {}, "the manifests: line 2"),
        ("what-if", {"config": "actions: alocate"}, {}, "the configuration: actions"),
    ],
)
def test_a_bad_question_gets_its_cause(console, view, body, query, words):
    assert words in console.refusal(view, 400, body, **query)


def test_trials_that_take_too_long_cost_only_the_suggestions():
    ask = Asker(NIGHT)
    ask.time_limit_s = 1e-6
    found = json.loads(ask.reply("explain", job="production/pretrain", at=AT).body)
    assert (found["data"]["waiting"]["reason"], found["data"]["remedies"]) == ("NoNodeFits", [])
    assert "takes too long" in found["data"]["outlook"]["text"]
    assert "`tephra explain` may find more" in found["notes"][0]


def test_a_damaged_archive_is_shown_as_far_as_it_is_intact(tmp_path):
    (tmp_path / "cut").write_bytes(NIGHT.read_bytes()[:-2000])
    ask = Asker(tmp_path / "cut")
    assert (ask("usage")["accounts"] != [], ask("jobs")["total"] > 0) == (True, True)
    assert "it was read as far as session" in ask.replica.follow().notes[0]
