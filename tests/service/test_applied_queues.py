"""The queues that `tephra doctor` takes from the log."""

from tephra_daemon.doctor.applied_queues import applied_queues
from tephra_daemon.engine import Engine
from tephra_daemon.service.leader.retention import store_checkpoint
from tephra_daemon.service.log.lease import leased
from tephra_daemon.service.log.writer import Writer
from tephra_daemon.service.process.runtime import Runtime
from tephra_events import Delete, Put
from tephra_events.model.changes import SyncCompleted, SyncStarted
from tests.support import build


def queue_from(source, name):
    return Put(source=source, object=build.queue(name))


def close_session_and_checkpoint(log):
    engine = Engine()
    engine.fold_all(log.entries("changes"))
    outcome = engine.run_session(1, "log", 1)
    with leased(log, Runtime(), "") as lease:
        writer = Writer(log, lease)
        writer.commit(outcome.entries, outcome.closed)
        store_checkpoint(writer, *engine.snapshot())


def test_a_queue_counts_before_any_daemon_has_run(cluster):
    cluster.publish([queue_from("apply", "mine"), queue_from("kubernetes", "theirs")])
    assert [put.object.name for put in applied_queues(cluster)] == ["mine"]


def test_the_changes_after_the_checkpoint_add_delete_and_sweep_queues(cluster):
    node = Put(source="apply", object=build.node("n1", cpu=1))
    cluster.publish([node, *(queue_from("apply", name) for name in ("kept", "deleted", "taken"))])
    cluster.publish([queue_from("other", "swept")])
    close_session_and_checkpoint(cluster)
    cluster.connection.call("XADD", cluster.key("changes"), "*", "v", 2, "type", "Put", "data", "")
    cluster.connection.call("XADD", cluster.key("changes"), "*", "v", 1, "type", "Put", "data", "malformed")
    cluster.publish([Delete(source="apply", kind="Queue", key="deleted"), queue_from("kubernetes", "taken")])
    cluster.publish([SyncStarted(source="other", kinds=("Queue",)), SyncCompleted(source="other")])
    cluster.publish([queue_from("apply", "new")])
    assert [put.object.name for put in applied_queues(cluster)] == ["kept", "new"]
