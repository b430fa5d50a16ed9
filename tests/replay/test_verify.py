import msgpack
import pytest

from tephra_daemon.scheduler.plugins.nodes.binpack import Binpack
from tephra_daemon.scheduler.plugins.nodes.nodeorder import NodeOrder
from tephra_events import Checkpoint, RecordedSession, write_archive
from tephra_events.fields import Fields
from tests.replay.asking import json_lines, tephra
from tests.support import build
from tests.support.world import World


def record():
    """Session 3 binds the second job."""
    world = World(build.config("allocate", "nodeorder"), build.node("n1", cpu=4), build.node("n2", cpu=4))
    for name in ("first", "second"):
        world.put(build.job(name, 1, cpu=1))
        world.schedule()
    return world


def record_with_another_scorer(path, monkeypatch, version=None):
    with monkeypatch.context() as patch:
        patch.setattr(NodeOrder, "node_scoring", Binpack(Fields({})).node_scoring)
        if version is not None:
            patch.setattr("tephra_daemon.engine.ENGINE_VERSION", version)
        record().run.write(path)


def altered(entries, index, **changes):
    entry = entries[index]
    return [e._replace(data=msgpack.packb(msgpack.unpackb(e.data) | changes)) if e is entry else e for e in entries]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "log.tephra"


def test_a_true_log_verifies(path):
    record().run.write(path)
    assert tephra("replay", "verify", path).stdout.startswith("verified 4 sessions")


def test_one_altered_decision_fails_and_the_session_is_named(path):
    sessions = list(record().run.sessions())
    sessions[2] = RecordedSession(sessions[2].changes, altered(sessions[2].decisions, 0, node="n1"))
    write_archive(path, Checkpoint(), sessions)
    assert "diverged at session 3" in tephra("replay", "verify", path, status=1).stdout
    [report] = json_lines("replay", "verify", path, status=1)
    assert (report["result"], report["recorded"]["node"], report["replayed"]["node"]) == ("damaged", "n1", "n2")


@pytest.mark.parametrize(
    "tamper",
    [
        lambda s: [RecordedSession(altered(s.changes, 0, source="forged"), s.decisions)],
        lambda s: [RecordedSession(s.changes, altered(s.decisions, 1, message="reworded"))],
        lambda s: [RecordedSession(s.changes, altered(s.decisions, -1, epoch=7))],
        lambda s: [RecordedSession(s.changes, [s.decisions[0]._replace(data=b"junk"), *s.decisions[1:]])],
        lambda s: [],
    ],
)
def test_an_edit_that_changes_no_decision_still_breaks_the_chain(path, tamper):
    sessions = list(record().run.sessions())
    write_archive(path, Checkpoint(), [*sessions[:2], *tamper(sessions[2]), sessions[3]])
    assert "damaged at session 3" in tephra("replay", "verify", path, status=1).stdout


def test_a_damaged_archive_is_caught(path):
    record().run.write(path)
    path.write_bytes(path.read_bytes()[:-40])
    assert "damaged at byte" in tephra("replay", "verify", path, status=2).stderr


@pytest.mark.parametrize(("version", "result", "status"), [(None, "diverged", 1), (0, "other-engine", 0)])
def test_another_engine_version_is_reported_apart_from_a_divergence(path, monkeypatch, version, result, status):
    record_with_another_scorer(path, monkeypatch, version)
    assert json_lines("replay", "verify", path, status=status)[0]["result"] == result
    tephra("replay", "verify", "--strict", path, status=1)


def test_an_archive_may_start_from_any_checkpoint(path):
    world = record()
    checkpoint = world.engine.checkpoint()
    world.put(build.node("n3", cpu=9), build.job("third", 1, cpu=1))
    world.schedule()
    write_archive(path, checkpoint, list(world.run.sessions())[4:])
    assert tephra("replay", "verify", path).stdout.startswith("verified 2 sessions")


def test_a_divergence_shows_what_differs_and_the_changes_before_it(path, monkeypatch):
    record_with_another_scorer(path, monkeypatch)
    text = tephra("replay", "verify", path, status=1).stdout
    assert "differs:  node: n1 -> n2" in text
    assert "the 2 changes before it:" in text
    assert "Put Pod ns/second-w-0: requests cpu 1" in text
    assert json_lines("replay", "verify", path, "--until", 2)[0]["result"] == "verified"
    assert "does not reproduce the Bind" in tephra("replay", "explain", path, "--job", "ns/second").stderr
