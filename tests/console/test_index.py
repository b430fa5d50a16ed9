"""What the console remembers of a history stays right, and stays small."""

import json
import random

import pytest

from tephra_events import Evict
from tephra_replay.console import eviction_log, index, mentions
from tephra_replay.console.replica import Replica, Start
from tephra_replay.console.source import Source
from tephra_replay.releases import Releases
from tephra_replay.samples import Key
from tephra_replay.seeker import Span
from tests.console.asking import Asker
from tests.replay.asking import NIGHT, answer, json_lines, saved
from tests.support import build
from tests.support.world import World, of_type


def preempted():
    world = World(build.helm("allocate, preempt"), build.node("n", gpu=2), build.priority_class(9))
    world.put(build.job("low", 2, gpu=1, on="n"), build.job("high", 1, gpu=2, priority=9))
    return world, of_type(world.schedule(), Evict)


def test_a_refusal_and_a_deleted_preemptor_show_from_when_they_happened(tmp_path):
    world, (first, _) = preempted()
    world.refuse(first)
    world.finish("ns/high")
    world.schedule()
    ask = Asker(saved(world, tmp_path))
    [then], [now] = ask("evictions", at=first.session)["rows"], ask("evictions")["rows"]
    assert (then["row"]["refused"], then["outcome_text"]) == ([], "has not started yet")
    assert (now["row"]["refused"], now["outcome_text"]) == ([first.pod], "was deleted before it started")
    assert now["row"]["requests"][build.GPU] == 2


def test_only_the_latest_evictions_are_kept_and_the_answer_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(eviction_log, "MOST_KEPT", 2)
    world, _ = preempted()
    for number in range(3):
        world.next_round()
        world.finish(f"ns/high{number - 1}" if number else "ns/high")
        world.next_round()
        world.put(build.job(f"high{number}", 1, gpu=2, priority=9))
        world.next_round()
    reply = Asker(saved(world, tmp_path)).reply("evictions")
    found = json.loads(reply.body)
    assert [item["row"]["eviction"]["for_job"] for item in found["data"]["rows"]] == ["ns/high2", "ns/high1"]
    assert "only the latest" in found["notes"][0]


def test_old_samples_are_further_apart_and_each_is_still_true(tmp_path, monkeypatch):
    monkeypatch.setattr(index, "_AGES_PER_STEP", 5)
    monkeypatch.setattr(index, "_THIN_EVERY", 7)
    world, held, chance = World(build.helm(), build.node("n", gpu=200, pods=200)), {}, random.Random(1)
    for number in range(1, 151):
        world.wait(chance.randint(1, 20))
        world.put(build.job(f"j{number}", 1, gpu=1, on="n"))
        world.schedule()
        held[world.now_us // 1000] = number
    replica = Replica(Source("test", saved(world, tmp_path), None, Releases()), Start(indexes_all=True))
    replica.close_session()
    samples = replica.index.samples
    assert (samples.xs[0], samples.xs[-1]) == (min(held), max(held))
    assert 10 < len(samples.xs) < 40
    assert samples.values(Key("allocated", "default", build.GPU), samples.xs).tolist() == [held[x] for x in samples.xs]


@pytest.mark.parametrize("events_per_part", [1, 40])
def test_skipping_the_parts_that_do_not_mention_a_job_or_node_changes_no_answer(events_per_part, monkeypatch):
    monkeypatch.setattr(mentions, "_EVENTS_PER_PART", events_per_part)
    ask = Asker(NIGHT)
    assert Span(1, 461) != ask.replica.mentions.narrowed(Span(1, 461), "job", ["production/finetune"])
    for job in ("production/finetune", "research/train-28", "research/sweep", "analytics/etl-13"):
        assert ask("story", job=job)["rows"] == json_lines("replay", "story", NIGHT, "--job", job)
        assert ask("explain", job=job, suggestions=False) == answer("explain", NIGHT, "--job", job, "--no-suggestions")
    assert ask("explain", node="gpu-09") == answer("explain", NIGHT, "--node", "gpu-09")


def test_a_victim_has_its_pods_back_only_when_as_many_are_bound_as_it_lost():
    ask = Asker(NIGHT)

    def sweep(at):
        rows = (item["row"] for item in ask("evictions", at=at, search="sweep finetune")["rows"])
        return [(len(row["eviction"]["pods"]), row["bound_again"]) for row in rows]

    assert (sweep("03:12"), sweep("03:13"), sweep("04:00")) == ([(5, 0)], [(5, 1)], [(5, 5)])
