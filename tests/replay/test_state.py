import json

import pytest
import yaml
from msgspec.structs import replace

from tephra_events import Requirement, read_manifests
from tephra_events.manifests.writers import to_manifest
from tephra_events.model.devices import cards_among
from tephra_events.model.objects import AnyObject
from tephra_replay.state_manifests import lossy_fields, to_yaml
from tests.replay.asking import NIGHT, answer, json_lines, saved, tephra
from tests.replay.samples import SAMPLES, set_fields, struct_types
from tests.support import build
from tests.support.world import World

NOT_IN_A_MANIFEST = {"Pod.preempted", "Pod.unsupported", "PodGroup.unsupported", "Numatopology.revision"}
"""Only a producer, or the log itself, can set these."""


@pytest.fixture
def log(tmp_path):
    """`low` is bound in session 1 and runs from 3. In 5 it is evicted for `urgent`, and n2 is cordoned."""
    world = World(build.helm("enqueue, allocate, preempt"), build.node("n1", cpu=4), build.node("n2", cpu=1))
    world.put(build.priority_class(9), build.job("low", 1, cpu=3))
    world.schedule()
    world.wait(60)
    world.start_bound_pods()
    world.schedule()
    world.wait(60)
    world.put(build.job("urgent", 1, cpu=4, priority=9), build.node("n2", cpu=1, cordoned=True))
    world.schedule()
    return saved(world, tmp_path)


def by_name(views):
    return {view["name"]: view for view in views}


def test_the_state_is_that_of_the_moment(log):
    early, late = answer("state", log, "--at", "-1m"), answer("state", log)
    assert (early["session"], by_name(early["pods"])["ns/low-w-0"]["state"]) == (4, "Running")
    assert by_name(early["queues"])["default"]["deserved"] == {"cpu": 3000}
    assert {pod["name"]: pod["state"] for pod in late["pods"]} == {"ns/low-w-0": "Evicted", "ns/urgent-w-0": "Reserved"}
    n1, n2 = late["nodes"]
    assert (n1["used"], n1["reserved"], n2["state"]) == ({"cpu": 3000}, {"cpu": 4000}, "Cordoned")
    assert "n1    Ready     1     3/4  cpu 4" in tephra("replay", "state", log).stdout


def test_a_time_as_it_is_printed_finds_its_session(tmp_path):
    world = World(build.helm())
    for name in "abc":
        world.wait(0.6)
        world.put(build.node(name))
        world.schedule()
    log, second = saved(world, tmp_path), "2026-01-01T00:00:01Z"
    assert [answer("state", log, "--at", at)["session"] for at in (second, "2026-01-01T00:00:01.5Z")] == [3, 2]
    assert answer("verify", log, "--since", second, "--until", second)["sessions"] == 2


def test_a_time_outside_the_log_gets_a_note(log):
    assert "the log ends 23h58m before that" in tephra("replay", "state", log, "--at", "2026-01-02T00:00:00Z").stderr
    assert tephra("replay", "state", log, "--at", "2026-01-01T00:01:59Z").stderr == ""
    early = tephra("replay", "diff", log, "--since", "-2h")
    assert (early.stdout, "starts later" in early.stderr) == (tephra("replay", "diff", log).stdout, True)


def test_diff_names_what_changed_between_two_moments_in_either_order(log):
    forth, back = answer("diff", log, "--since", 4), answer("diff", log, "--since", 6, "--until", 4)
    changed = {(one["kind"], one["name"]): one for one in forth["objects"]}
    assert changed["Node", "n2"]["fields"] == ["state: Ready -> Cordoned"]
    assert changed["Pod", "ns/low-w-0"]["fields"] == ["state: Running -> Evicted"]
    assert changed["PodGroup", "ns/urgent"]["change"] == "added"
    assert by_name(back["objects"])["ns/urgent"]["change"] == "removed"
    assert forth["decisions"]["Evict"] == back["decisions"]["Evict"] == 1
    assert "The two states are the same" in tephra("replay", "diff", log, "--since", 6).stdout


@pytest.mark.parametrize("output", ["table", "json"])
def test_schedule_goes_on_from_the_manifests_as_from_the_log(tmp_path, output):
    when, state, more = "2026-03-10T03:45:00Z", tmp_path / "state", tmp_path / "more.json"
    state.write_text(tephra("replay", "state", NIGHT, "--at", when, "--manifests", "-o", output).stdout)
    more.write_text(json.dumps(to_manifest(build.node("new", cpu=96, memory="1Ti", gpu=8))))
    tephra("replay", "export", NIGHT, "--until", when, "--out", tmp_path / "log")

    def moves(*words):
        return [(d["type"], d["pod"], d["node"]) for d in json_lines("schedule", *words, "--now", when) if "pod" in d]

    assert moves(state, more) == moves(more, "--from", tmp_path / "log") != []


def test_unsettled_decisions_are_written_into_the_manifests(log):
    def pods(*at):
        documents = yaml.safe_load_all(tephra("replay", "state", log, "--manifests", *at).stdout)
        return [document for document in documents if document["kind"] == "Pod"]

    assert pods("--at", 1)[0]["spec"]["nodeName"] == "n1"
    low, urgent = pods()
    assert "deletionTimestamp" in low["metadata"]
    assert urgent["status"]["nominatedNodeName"] == "n1"


def test_the_samples_set_every_field_of_every_kind():
    """If this fails, set the new field in samples.py, and teach the manifests and --anonymize about it."""
    every = {f"{kind.__name__}.{field.name}" for kind, info in struct_types(AnyObject).items() for field in info.fields}
    assert every - set(set_fields(SAMPLES)) == set()


def test_every_field_comes_back_from_a_manifest(tmp_path):
    (tmp_path / "all.yaml").write_text("\n".join(to_yaml(map(to_manifest, SAMPLES))))
    for sample, back in zip(SAMPLES, read_manifests([tmp_path / "all.yaml"]).objects, strict=True):
        # A pod's DRA devices are written in its claims, and its CPUs in the Numatopology.
        given = replace(sample, devices=cards_among(sample.devices)) if sample.kind == "Pod" else sample
        lost = {f"{given.kind}.{f}" for f in given.__struct_fields__ if getattr(given, f) != getattr(back, f)}
        assert lost <= NOT_IN_A_MANIFEST


@pytest.mark.parametrize("text", ["no", "y", "0018", "1e3", "null", "a: b", "two\nlines", "\x1b[2J", "é", " x ", "---"])
def test_any_label_value_stays_the_same_text(tmp_path, text):
    node = replace(build.node("n", labels={"key": text}), uid="u", created_us=0)
    written = "\n".join(to_yaml([to_manifest(node)], [text]))
    (tmp_path / "node.yaml").write_text(written)
    assert read_manifests([tmp_path / "node.yaml"]).objects == [node]
    assert "\x1b" not in written


def test_what_a_manifest_cannot_say_is_reported(tmp_path):
    rules = replace(build.near("j"), node_selector=(Requirement(key="k", operator="Exists"),))
    odd = build.pod("p", "j", constraints=rules)
    assert lossy_fields([odd, build.pod("plain", "j")]) == {"Pod.constraints": 1}
    world = World(build.helm(), odd)
    world.schedule()
    assert "1 Pod.constraints" in tephra("replay", "state", saved(world, tmp_path), "--manifests").stderr
