"""A log of release 0.1.0, with and without that release at hand.

The fixture is the night of examples/incident/record.py as commit 47402c1 played it, with a checkpoint every 500 events.
"""

import shutil

import pytest

from tephra_events import Archive, Evict, Reader, write_archive
from tephra_events.encoding.history import with_checkpoints
from tests.replay.asking import answer, assert_fits, flat, json_lines, tephra
from tests.support.command import EXAMPLES, ROOT
from tests.support.releases import first_release

OLD = ROOT / "tests" / "fixtures" / "contended-0.1.0.tephra"
VICTIM, PRETRAIN = (
    ("--pod", "research/sweep-worker-9", "--at", "03:12:30"),
    ("--job", "production/pretrain", "--at", "03:45"),
)


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    return "--engine", first_release(tmp_path_factory.mktemp("0.1.0"))


def test_it_verifies_strictly_through_its_own_release(engine):
    report = answer("verify", OLD, "--strict", *engine)
    assert (report["result"], report["sessions"], report["unchecked_sessions"]) == ("verified", 464, 0)
    assert report["other_releases"] == [{"release": "", "engine": 2, "sessions": 464, "available": True}]


def test_without_it_verify_counts_what_it_could_not_check_and_strict_fails():
    unchecked = answer("verify", OLD)["unchecked_sessions"]
    text = tephra("replay", "verify", OLD).stdout
    assert unchecked > 20
    assert text.startswith(f"verified {464 - unchecked} sessions")
    assert [phrase for phrase in (f"could not check {unchecked}", "0.1.0", "--engine") if phrase not in text] == []
    assert answer("verify", OLD, "--strict", status=1)["result"] == "other-engine"


def test_an_edited_decision_is_found_through_that_release_too(engine, tmp_path):
    def edited(part):
        if not hasattr(part, "decisions") or part.closed.session != 9:
            return part
        return part._replace(decisions=[e._replace(data=e.data.replace(b"gpu-1", b"gpu-0")) for e in part.decisions])

    write_archive(tmp_path / "log", Archive(OLD).checkpoint(), map(edited, with_checkpoints(Archive(OLD))))
    report = answer("verify", tmp_path / "log", "--until", 20, *engine, status=1)
    assert (report["result"], report["session"]) == ("damaged", 9)


def test_explain_gives_that_releases_reasons_and_names_the_real_victims(engine):
    eviction = answer("explain", OLD, *VICTIM, *engine)["eviction"]
    recorded = [d.pod for d in Reader(OLD, types=Evict) if d.session == eviction["decision"]["session"]]
    assert eviction["victims"] == recorded
    assert eviction["spared"]
    assert not {spared["pod"] for spared in eviction["spared"]} & set(recorded)
    assert answer("explain", OLD, *PRETRAIN, *engine)["remedies"][0]["text"] == "uncordon gpu-09"


@pytest.mark.parametrize("question", [VICTIM, PRETRAIN, ("--queue", "research"), ("--node", "gpu-03", "--drain")])
def test_without_it_explain_gives_recorded_facts_and_says_how_to_get_the_rest(question):
    found, done = answer("explain", OLD, *question), tephra("explain", OLD, *question)
    assert found["recorded_only"]
    assert not any(found.get(key) for key in ("situation", "remedies", "placement", "drain", "attempts"))
    assert not (found.get("eviction") or {}).get("spared")
    assert "Only recorded facts are shown, because release 0.1.0" in flat(done.stdout)
    assert "--engine" in done.stderr
    assert_fits(done.stdout)


def test_the_other_commands_ask_that_release_as_well(engine, tmp_path):
    span, config = ("--since", 270, "--until", 290), ("--config", EXAMPLES / "scheduler.yaml")
    assert answer("what-if", OLD, *span, *config)["sessions_changed"] > 0
    assert answer("what-if", OLD, *span, *config, *engine)["sessions_changed"] == 0
    with_it, without = (answer("state", OLD, "--at", 280, *given)["queues"][-1] for given in (engine, ()))
    assert (with_it["deserved"]["nvidia.com/gpu"], without["deserved"]) == (16, {})
    tephra("replay", "export", OLD, *span, "--anonymize", "--out", tmp_path / "hidden", *engine)
    assert b"research" not in tephra("tail", "--archive", tmp_path / "hidden").stdout.encode()
    assert answer("verify", tmp_path / "hidden", "--strict", *engine)["sessions"] == 21


def test_an_export_and_the_sessions_that_continue_it_verify_each_with_their_own_release(engine, tmp_path):
    tephra("replay", "export", OLD, "--since", 240, "--until", 335, "--out", tmp_path / "part", *engine)
    files = EXAMPLES / "cluster.yaml", EXAMPLES / "workloads.yaml"
    later = json_lines("schedule", *files, "--from", tmp_path / "part", "--log", tmp_path / "both")
    report = answer("verify", tmp_path / "both", "--strict", *engine)
    assert (report["sessions"], report["other_releases"][0]["sessions"]) == (later[-1]["session"] - 239, 96)


@pytest.mark.parametrize(
    ("path", "complaint"),
    [
        ("/no/such/tephra", "cannot be run"),
        (shutil.which("true"), "gave no answer"),
        (shutil.which("echo"), "does not answer as"),
    ],
)
def test_an_engine_that_is_no_tephra_is_refused(path, complaint):
    assert complaint in tephra("replay", "verify", OLD, "--engine", path, status=2).stderr
