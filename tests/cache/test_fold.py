"""Identity, sources, syncs and settlement."""

from functools import partial

import pytest
from msgspec.structs import replace

from tephra_events import (
    Abandoned,
    BatchCompleted,
    BatchStarted,
    Configure,
    Delete,
    JobStatus,
    Put,
    Refused,
    SessionClosed,
    SyncCompleted,
    SyncRequested,
    SyncStarted,
    WatchLost,
    WatchRestored,
)
from tests.support import build
from tests.support.world import World, binds, evicted, of_type


@pytest.fixture
def world():
    return World(build.helm(), build.node("n1", cpu=1), build.group("j", 1))


POD = build.pod("p", "j", cpu=1)


def test_a_manifest_that_is_applied_again_is_the_same_pod(world):
    world.put(POD)
    assert binds(world.schedule()) == {"p": "n1"}
    for change in (POD, replace(POD, node="n1", phase="Running"), POD):
        world.put(change)
        assert binds(world.schedule()) == {}


def test_the_same_name_with_a_new_uid_is_another_pod(world):
    world.put(replace(POD, uid="first"))
    world.schedule()
    world.put(replace(POD, uid="second"))
    world.send(Delete(source="test", kind="Pod", key="ns/p", uid="first"))
    assert [d.pod_uid for d in world.schedule() if hasattr(d, "pod")] == ["second"]


def test_a_repeat_cannot_bring_back_a_deleted_pod(world):
    put = Put(source="watch", epoch=1, seq=7, object=POD)
    world.send(put, Delete(source="watch", epoch=1, seq=8, kind="Pod", key="ns/p"), put, replace(put, epoch=0, seq=99))
    assert binds(world.schedule()) == {}
    world.put(POD)
    world.send(Delete(source="test", kind="Pod", key="ns/p"), replace(put, epoch=2, seq=0))
    assert binds(world.schedule()) == {"p": "n1"}


def test_a_sync_sweeps_only_its_own_source_and_kinds_and_only_when_it_completes(world):
    world.send(*(Put(source="watch", object=found) for found in (build.node("kept"), build.node("gone"), POD)))
    world.send(SyncStarted(source="watch", kinds=("Node",)), Put(source="watch", object=build.node("kept")))
    cluster = world.engine.cluster
    assert sorted(cluster.nodes) == ["gone", "kept", "n1"]
    world.send(SyncCompleted(source="watch"))
    assert (sorted(cluster.nodes), list(cluster.tasks)) == (["kept", "n1"], ["ns/p"])


@pytest.mark.parametrize(
    ("opening", "closing"),
    [
        (SyncStarted(source="s", kinds=()), SyncCompleted(source="s")),
        (BatchStarted(source="s"), BatchCompleted(source="s")),
        (WatchLost(source="s"), WatchRestored(source="s")),
        (WatchLost(source="s"), SyncCompleted(source="s")),
        (SyncStarted(source="s", kinds=("Node",)), Abandoned(source="tephra", silent_source="s")),
    ],
)
def test_no_session_is_due_while_a_source_holds_them_up(world, opening, closing):
    world.send(opening, replace(closing, source="another") if closing.source == "s" else opening)
    assert world.engine.next_session_us() is None
    world.send(closing)
    assert world.engine.next_session_us() is not None


def test_an_idle_cluster_has_no_session_due_even_with_a_stuck_job(world):
    world.put(build.job("stuck", 2, cpu=1))
    world.schedule()
    assert world.engine.next_session_us() is None


def test_a_bind_holds_its_room_for_as_long_as_it_is_unsettled(world):
    world.put(POD, build.job("next", 1, cpu=1))
    assert binds(world.schedule()) == {"p": "n1"}
    world.wait(10**6)
    assert binds(world.schedule()) == {}


def test_the_refusal_of_a_settled_bind_is_ignored(world):
    world.put(POD, build.job("next", 1, cpu=1))
    world.schedule()
    bind = world.model.binds["ns/p"]
    world.start_bound_pods()
    world.send(Refused(source="test", log_id=bind.log_id, session=bind.session, index=bind.index))
    assert binds(world.schedule()) == {}


def test_a_groups_phase_is_read_once_and_then_follows_its_pods(world):
    def phases():
        return [status.phase for status in of_type(world.schedule(), JobStatus)]

    world.put(POD)
    assert phases() == ["Inqueue"]
    world.put(build.group("j", 1, phase="Completed"))
    world.start_bound_pods()
    assert phases() == ["Running"]
    world.put(replace(POD, node="n1", phase="Succeeded"))
    assert phases() == ["Completed"]


def test_another_schedulers_pods_take_room_and_are_never_placed(world):
    foreign = replace(POD, scheduler="default-scheduler")
    world.put(foreign, replace(foreign, name="resident", node="n1"), build.job("ours", 1, cpu=1))
    assert binds(world.schedule()) == {}
    world.delete("Pod", "ns/resident")
    world.configure(build.helm(schedulerNames=["default-scheduler"]))
    assert binds(world.schedule()) == {"p": "n1"}


def test_a_pod_with_no_group_is_a_job_of_its_own_and_leaves_nothing_behind(world):
    world.put(build.queue("q"), replace(POD, group="", queue="q", uid="u1"))
    assert [(d.job, d.queue) for d in world.schedule() if hasattr(d, "pod")] == [("ns/podgroup-u1", "q")]
    world.delete("Pod", "ns/p")
    assert list(world.engine.cluster.jobs) == ["ns/j"]


def test_a_bad_configuration_on_the_stream_is_skipped_and_the_old_one_stays(world):
    [skipped] = world.run.fold([Configure(source="test", config=build.config("alocate"))], world.now_us)
    assert "did you mean 'allocate'" in skipped.message
    world.put(POD)
    assert binds(world.schedule()) == {"p": "n1"}


def test_a_source_that_restarts_does_not_wait_for_its_own_open_batch(world):
    world.send(BatchStarted(source="s", epoch=1), Put(source="s", epoch=2, object=POD))
    assert world.engine.next_session_us() is not None


def test_a_delete_defaults_the_namespace_as_a_put_does(world):
    world.send(Put(source="s", object=replace(POD, namespace="default")), Delete(source="s", kind="Pod", key="p"))
    assert world.engine.cluster.tasks == {}


def test_a_pod_with_no_group_gives_its_job_its_priority(world):
    world.configure(build.helm("allocate, preempt"))
    lone = replace(POD, group="")
    world.put(replace(lone, name="low", priority=1, node="n1"), replace(lone, name="high", priority=1000))
    assert evicted(world.schedule()) == ["low"]


def test_a_job_that_already_runs_is_not_refused_admission(world):
    world.put(build.group("j", 1, min_resources={"cpu": 1000}), replace(POD, node="n1"))
    assert [type(decision) for decision in world.schedule()[:2]] == [JobStatus, SessionClosed]


@pytest.mark.parametrize("left_open", [[], [BatchStarted], [WatchLost], [partial(SyncStarted, kinds=())]])
def test_a_requested_sync_ends_whatever_its_source_had_left_open_but_only_if_it_began_after_the_request(left_open):
    world = World(build.helm())
    world.send(*(marker(source="s") for marker in left_open), SyncRequested(source="tephra", asked=("s",)))
    world.send(SyncCompleted(source="s"))
    assert world.engine.held
    world.send(SyncStarted(source="s", kinds=()), SyncCompleted(source="s"))
    assert not world.engine.held
