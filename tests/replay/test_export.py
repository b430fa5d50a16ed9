import re
import zlib

import msgspec
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from msgspec.structs import replace

from tephra_daemon.scheduler.config.catalog import ACTIONS
from tephra_daemon.scheduler.framework.arguments import WILDCARD
from tephra_daemon.scheduler.plugins import PLUGINS
from tephra_daemon.scheduler.plugins.nodes.nodeorder import _DEFAULT_WEIGHTS as DEFAULTS
from tephra_events import (
    Archive,
    Change,
    Checkpoint,
    Configure,
    Constraints,
    Decision,
    Entry,
    InputError,
    PodTerm,
    Put,
    RecordedSession,
    Refused,
    Requirement,
    decode_change,
    decode_decision,
    write_archive,
)
from tephra_events.model.constraints import NetworkLimit
from tephra_events.model.kinds import KINDS
from tephra_events.model.objects import HyperNode, Node
from tephra_replay.anonymize import export_anonymous
from tephra_replay.anonymize.aliases import Aliases
from tephra_replay.anonymize.config import WILDCARDS
from tephra_replay.anonymize.fields import Renamer, rules_of
from tephra_replay.anonymize.names import CATEGORY_OF_KIND, NameMap
from tephra_replay.seeker import HistorySeeker
from tephra_replay.verify import verify
from tests.laws.strategies import events, play, settings
from tests.replay.asking import NIGHT, SCENARIO_NAMES, answer, played, saved, tephra
from tests.replay.samples import FPGA, SAMPLES, struct_types
from tests.support import build
from tests.support.world import World, binds


def decisions(history):
    return [decode_decision(entry) for session in history.sessions() for entry in session.decisions]


def all_bytes(path):
    """Of every frame, inflated."""
    content, offset, plain = path.read_bytes(), 16, b""
    while offset < len(content):
        length = int.from_bytes(content[offset + 1 : offset + 5])
        plain += zlib.decompress(content[offset + 9 : offset + 9 + length])
        offset += 9 + length
    return plain


def anonymized(history, path):
    """Checks that the copy verifies, and that its decisions are the original's under a one-to-one renaming."""
    seeker = HistorySeeker(history)
    export_anonymous(seeker, seeker.span(), path)
    assert verify(Archive(path)).failure is None
    forth, back = {}, {}
    for old, new in zip(decisions(history), decisions(Archive(path)), strict=True):
        assert type(old) is type(new)
        for field in ("session", "index", "time_us", "action", "reason", "phase", "cause", "rule"):
            assert getattr(old, field, None) == getattr(new, field, None)
        for field in ("pod", "job", "node", "queue", "for_job"):
            real, alias = ((field.removeprefix("for_"), getattr(one, field, None)) for one in (old, new))
            assert (forth.setdefault(real, alias), back.setdefault(alias, real)) == (alias, real)
    return all_bytes(path)


def test_an_excerpt_stands_alone_and_gives_the_same_answers(tmp_path):
    span = ("--since", "2026-03-10T03:10:00Z", "--until", "2026-03-10T03:50:00Z")
    written = answer("export", NIGHT, *span, "--out", tmp_path / "cut")
    times = [decision.time_us // 60_000_000 % (24 * 60) for decision in decisions(Archive(tmp_path / "cut"))]
    assert 3 * 60 + 10 <= min(times) <= 3 * 60 + 12 < 3 * 60 + 45 <= max(times) <= 3 * 60 + 50
    assert answer("verify", tmp_path / "cut")["sessions"] == written["sessions"]
    assert answer("state", tmp_path / "cut") == answer("state", NIGHT, "--at", written["last_session"])


def test_the_archive_being_read_is_never_replaced(tmp_path):
    (tmp_path / "log").write_bytes(NIGHT.read_bytes())
    for command in ("export", "report"):
        done = tephra("replay", command, tmp_path / "log", "--until", 3, "--out", tmp_path / "log", status=2)
        assert "the archive being read" in done.stderr
    assert (
        "is a Tephra archive"
        in tephra("replay", "report", NIGHT, "--until", 3, "--out", tmp_path / "log", status=2).stderr
    )
    assert (tmp_path / "log").read_bytes() == NIGHT.read_bytes()


@pytest.mark.parametrize("scenario", SCENARIO_NAMES)
def test_every_scenario_is_decided_the_same_under_other_names(scenario, tmp_path):
    assert b"ns/" not in anonymized(played(scenario).run, tmp_path / "log")


def test_a_driver_stays_essential_and_keeps_its_checkpoint_when_its_labels_are_replaced(tmp_path):
    world = World(build.config("enqueue, allocate", "gang"), build.node("n", cpu=4))
    saved_us = world.now_us - 60_000_000
    world.put(build.pod("p", "", cpu=1, labels={"spark-role": "driver"}, essential=True, checkpointed_us=saved_us))
    world.schedule()
    assert b"spark" not in anonymized(world.run, tmp_path / "log")
    changes = (decode_change(entry) for session in Archive(tmp_path / "log").sessions() for entry in session.changes)
    [pod] = (change.object for change in changes if isinstance(change, Put) and change.object.kind == "Pod")
    assert (pod.essential, pod.checkpointed_us) == (True, saved_us)


@hypothesis_settings(max_examples=25)
@given(settings(), events)
def test_random_histories_are_decided_the_same_under_other_names(tmp_path_factory, setting, happenings):
    plain = anonymized(play(setting.world(), happenings).run, tmp_path_factory.mktemp("log") / "log")
    assert not re.search(rb"old[0-9]|new[0-9]|worker", plain)


@pytest.mark.parametrize("since", [1, 3])
def test_no_name_is_left_in_any_change_decision_or_checkpoint(tmp_path, since):
    scarce = {"enable": True, "resources": FPGA}
    arguments = {
        "binpack": {"binpack.resources": FPGA, f"binpack.resources.{FPGA}": 2},
        "tdm": {"tdm.revocable-zone.secret-zone": "22:00-06:00", "tdm.time-zone": "+05:30"},
        "network-topology-aware": {"hypernode.binpack.resources": FPGA, f"hypernode.binpack.resources.{FPGA}": 2},
        "usage": {"thresholds": {"cpu": 70}},
        "sla": {"sla-waiting-time": "1h"},
        "rescheduling": {
            "strategies": [{"name": "lowNodeUtilization", "params": {"thresholdPriorityClassName": "secret"}}]
        },
        "resource-strategy-fit": {
            "resources": {"secret.example/*": {"type": "MostAllocated", "weight": 2}},
            "sra": scarce | {"weight": 1, "resourceWeight": {FPGA: 2}},
            "proportional": scarce | {"resourceProportion": {f"{FPGA}.cpu": 2}},
        },
    }
    tiers = (
        "priority gang predicates proportion",
        [{"name": name, "arguments": given} for name, given in arguments.items()],
    )
    config = build.config("enqueue, allocate", *tiers, schedulerNames=["secret-ours"], defaultQueue="secret-default")
    ours = {"namespace": "secret-team", "scheduler": "secret-ours"}
    world = World(config, *SAMPLES, build.queue("secret-default"), build.node("secret-roomy", cpu=4))
    world.put(build.job("secret-runs", 2, cpu=1, **ours), build.job("secret-lacks", 1, requests={FPGA: 9}, **ours))
    world.put(
        build.job("secret-gated", 1, gates=("secret-gate",), **ours), build.pod("secret-alone", "", cpu=1, **ours)
    )
    bind = world.schedule()[0]
    world.send(Refused(source="secret-s", log_id=bind.log_id, session=1, index=bind.index, message="secret words"))
    world.run.fold([Configure(source="secret-s", config={"actions": "secret-action"})], world.now_us)
    junk = Entry(f"{world.now_us // 1000}-9999", b"1", b"secret-type", b"secret-junk")
    world.run._changes.append(junk)
    world.engine.fold(junk)
    world.delete("Pod", "secret-team/secret-alone")
    world.schedule()
    tephra("replay", "export", saved(world, tmp_path), "--since", since, "--out", tmp_path / "plain")
    assert b"secret" in all_bytes(tmp_path / "plain")
    assert b"secret" not in anonymized(Archive(tmp_path / "plain"), tmp_path / "hidden").lower()


def test_what_the_scheduler_reads_into_names_survives(tmp_path):
    by_space = (Requirement(key="kubernetes.io/metadata.name", values=("ns",)),)
    near = PodTerm(topology_key=build.HOST, selector=build.selector(job="big"), namespace_selector=by_space)
    large = (Requirement(key="generation", operator="Gt", values=("9",)),)
    world = World(build.helm(), *(build.node(f"n{i}", cpu=4, labels={"generation": str(i)}) for i in (8, 9, 10)))
    world.put(build.node("warm", cpu=4, images={"trainer:latest": 2**30}), build.job("pull", 1, images=("trainer",)))
    world.put(build.job("big", 11, minimum=1, cpu="400m", constraints=Constraints(node_selector=large)))
    world.put(build.job("follow", 1, namespace="apps", constraints=Constraints(affinity=(near,))))
    world.put([build.pod(name, "", uid=uid, cpu=4) for name, uid in (("p", ""), ("q", "0-low"), ("r", "high"))])
    world.put(build.job("c", 1, cpu=4), build.job("z", 1, cpu=4))
    placed = binds(world.schedule())
    assert (placed["pull-w-0"], placed["big-w-3"], placed["follow-w-0"]) == ("warm", "n10", "n10")
    anonymized(world.run, tmp_path / "log")


def test_a_network_described_by_patterns_is_the_same_under_other_names(tmp_path):
    world = World(build.helm(), *(build.node(name, cpu=1) for name in ("east-1", "east-2", "west-1")))
    world.put([HyperNode(name=name, tier=1, patterns=(pattern,)) for name, pattern in (("a", "^west"), ("b", "^east"))])
    group, *pods = build.job("j", 3, cpu=1)
    world.put(replace(group, network=NetworkLimit(tier=1)), pods)
    world.schedule()
    world.put(build.node("east-3", cpu=1))
    assert sorted(binds(world.schedule()).values()) == ["east-1", "east-2", "east-3"]
    assert b"east" not in anonymized(world.run, tmp_path / "log")


@given(st.sets(st.text("adkz-/.0", min_size=1, max_size=8) | st.sampled_from(["default-x", "kube", "kube-system-2"])))
def test_aliases_sort_as_their_names_do(names):
    aliases = Aliases("ns", "default", "kube-system", suffix="/")
    names = {name.replace("/", "") or "x" for name in names} | {"default", "kube-system"}
    for name in names:
        aliases(name)
    aliases.assign()
    renamed = [f"{aliases(name)}/" for name in sorted(names, key=lambda name: f"{name}/")]
    assert renamed == sorted(set(renamed))


def test_every_logged_text_has_a_rule():
    """If this fails, say in anonymize/fields.py what sort of name the new field holds."""

    def holds_text(info):
        if isinstance(info, msgspec.inspect.StructType):
            return False  # it has rules of its own
        parts = [*getattr(info, "types", ()), *getattr(info, "item_types", ())]
        parts += [getattr(info, name) for name in ("item_type", "key_type", "value_type") if hasattr(info, name)]
        return any(map(holds_text, parts)) if parts else not isinstance(info, NO_TEXT)

    kinds = struct_types(Change) | struct_types(Decision) | struct_types(Checkpoint)
    fields = [(kind, field) for kind, info in kinds.items() for field in info.fields if holds_text(field.type)]
    assert len(fields) > 100
    assert [f"{kind.__name__}.{field.name}" for kind, field in fields if not rules_of(kind)[field.name]] == []


def test_every_kind_has_a_category_for_its_names():
    assert set(CATEGORY_OF_KIND) == set(KINDS), "see anonymize/names.py"


def test_every_argument_that_ends_in_a_name_has_a_rule():
    arguments = [argument for owner in (*PLUGINS.values(), *ACTIONS.values()) for argument in owner.arguments]
    assert {a.name for a in arguments if a.name.endswith(WILDCARD) and a.support == "honoured"} == set(WILDCARDS)


NO_TEXT = tuple(getattr(msgspec.inspect, f"{name}Type") for name in ("Int", "Float", "Bool", "None", "Literal"))


@pytest.mark.parametrize("value", ["secret", ("secret",), {"secret": 1}, b"secret"])
def test_a_text_in_a_field_without_a_rule_is_refused(value):
    later = msgspec.defstruct("Later", [("owner", object, None)], bases=(Node,), frozen=True, kw_only=True)
    with pytest.raises(InputError, match=r"Later\.owner"):
        Renamer(NameMap())(Put(source="s", object=later(name="n", owner=value)))


def test_nothing_is_written_if_other_names_would_change_a_decision(tmp_path, monkeypatch):
    world = World(build.helm(), build.node("n1", cpu=1), build.node("n2", cpu=1), build.job("j", 1, cpu=1))
    world.schedule()
    monkeypatch.setattr(Aliases, "__call__", lambda _, name: {"n1": "z"}.get(name, name))
    done = tephra("replay", "export", saved(world, tmp_path), "--anonymize", "--out", tmp_path / "out", status=2)
    assert "session 1 is decided differently" in done.stderr
    assert not (tmp_path / "out").exists()


def test_a_divergence_survives_anonymizing(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(
            "tephra_daemon.scheduler.plugins.nodes.nodeorder._DEFAULT_WEIGHTS", DEFAULTS | {"mostrequested": 9}
        )
        world = World(build.config("allocate", "nodeorder"), build.node("n1", cpu=4), build.node("n2", cpu=4))
        world.put(build.job("secret", 2, cpu=1))
        world.schedule()
    tephra("replay", "export", saved(world, tmp_path), "--anonymize", "--out", tmp_path / "out")
    found = answer("verify", tmp_path / "out", status=1)
    assert (found["result"], found["recorded"]["node"], found["replayed"]["node"]) == ("diverged", "node-1", "node-2")
    assert b"secret" not in all_bytes(tmp_path / "out")


def test_an_edited_log_is_copied_as_it_is_and_never_given_a_new_hash(tmp_path):
    first, *rest = Archive(NIGHT).sessions()
    write_archive(tmp_path / "log", Checkpoint(), [RecordedSession(first.changes[:-1], first.decisions), *rest[:4]])
    assert "will fail `verify`" in tephra("replay", "export", tmp_path / "log", "--out", tmp_path / "copy").stderr
    assert all_bytes(tmp_path / "copy") == all_bytes(tmp_path / "log")
    assert (
        "hash" in tephra("replay", "export", tmp_path / "log", "--anonymize", "--out", tmp_path / "x", status=2).stderr
    )
