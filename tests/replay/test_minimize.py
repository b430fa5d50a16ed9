import json

import pytest
import yaml

from tephra_events.encoding.history import CheckpointSchedule
from tests.replay.asking import answer, json_lines, saved, tephra
from tests.support import build
from tests.support.world import World

NOW = "2026-01-01T00:00:00Z"


@pytest.fixture
def log(tmp_path):
    """Twelve full nodes. `urgent` evicts the one job of priority 1, on n7, and `stuck` has nobody to evict."""
    world = World(build.helm("allocate, preempt"), *map(build.priority_class, (1, 5, 9)), build.queue("unused"))
    for i in range(12):
        world.put(build.node(f"n{i}", cpu=2), build.job(f"r{i}", 1, cpu=2, on=f"n{i}", priority=1 if i == 7 else 5))
    world.put(build.job("urgent", 1, cpu=2, priority=9), build.job("stuck", 1, cpu=2, priority=1))
    world.put(build.group("absurd", 2**62))  # no manifest can say that
    world.schedule()
    return saved(world, tmp_path)


def evictions(path, config):
    decided = json_lines("schedule", path, "--config", config, "--now", NOW)
    return [(d["pod"], d["node"], d["for_job"]) for d in decided if d["type"] == "Evict"]


def test_the_few_objects_still_lead_to_the_decision_and_none_can_be_spared(log, tmp_path):
    case, wanted = tmp_path / "case.yaml", [("ns/r7-w-0", "n7", "ns/urgent")]
    found = answer("minimize", log, "--pod", "ns/r7-w-0", "--out", case)
    assert (found["objects"], found["objects_before"], found["minimal"]) == (6, 44, True)
    assert evictions(case, case) == wanted
    _, *objects = yaml.safe_load_all(case.read_text())
    for spared in objects:
        (tmp_path / "fewer.json").write_text(json.dumps([other for other in objects if other is not spared]))
        assert evictions(tmp_path / "fewer.json", case) != wanted


def test_a_reason_for_waiting_can_be_kept_too(log):
    found = answer("minimize", log, "--job", "ns/stuck", "--type", "discard")
    assert (found["decision"]["reason"], found["kind"]) == ("NoVictims", "List")
    assert found["objects"] == len(found["items"]) - 1 <= 5
    by_id = f"{found['decision']['session']}:{found['decision']['index']}"
    assert answer("minimize", log, "--decision", by_id) == found


def test_it_stops_after_so_many_runs_with_a_case_that_still_holds(log, tmp_path):
    case = tmp_path / "case.yaml"
    assert (
        "--max-runs" in tephra("replay", "minimize", log, "--pod", "ns/r7-w-0", "--max-runs", 2, "--out", case).stderr
    )
    assert len(evictions(case, case)) == 1


def test_a_decision_that_rests_on_the_log_itself_is_not_faked(tmp_path):
    world = World(build.helm("allocate, preempt"), build.node("n1", cpu=1), build.priority_class(9))
    world.put(build.job("low", 1, cpu=1, on="n1"), build.job("urgent", 1, cpu=1, priority=9))
    world.schedule()
    world.delete("Pod", "ns/urgent-w-0")
    world.schedule()
    done = tephra("replay", "minimize", saved(world, tmp_path), "--pod", "ns/urgent-w-0", status=2)
    assert "the objects alone do not lead to that Release" in done.stderr


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("--decision 1:999", "its decisions are 0 to"),
        ("--decision 99:0", "the log ends with"),
        ("--decision first", "like 12:0"),
        ("--job ns/r1 --type Evict", "there is no Evict about job ns/r1"),
        ("", "give one of --decision, --pod or --job"),
    ],
)
def test_a_choice_that_names_no_decision_says_why(log, words, complaint):
    assert complaint in tephra("replay", "minimize", log, *words.split(), status=2).stderr


def test_a_pod_that_no_decision_names_stands_for_its_job(log):
    assert answer("minimize", log, "--pod", "ns/stuck-w-0") == answer("minimize", log, "--job", "ns/stuck")


@pytest.mark.parametrize("deleted", [False, True])
@pytest.mark.parametrize("subject", [("--pod", "ns/low-w-0"), ("--job", "ns/low")])
def test_a_decision_is_found_however_many_quiet_checkpoints_lie_after_it(tmp_path, monkeypatch, subject, deleted):
    monkeypatch.setattr(CheckpointSchedule, "take", lambda *_: True)
    world = World(build.helm("allocate, preempt"), build.node("n1", cpu=1), build.priority_class(9))
    world.put(build.job("low", 1, cpu=1, on="n1"), build.job("urgent", 1, cpu=1, priority=9))
    world.schedule()
    world.delete("Pod", "ns/low-w-0")
    for name in ("a", "b", "c"):
        world.put(build.queue(name))
        world.schedule()
    world.put(build.node("n2", cpu=1), build.job("low", 1, cpu=1)[1:])
    world.schedule()
    if deleted:
        world.delete("Pod", "ns/low-w-0")
        world.delete("PodGroup", "ns/low")
        world.schedule()
    assert answer("minimize", saved(world, tmp_path), *subject, "--type", "Evict")["decision"]["session"] == 1
