"""Laws 11 to 13: the state follows from the log, and from nothing else."""

import os
import subprocess
import sys
from random import Random

import msgspec
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from msgspec.structs import replace

from tephra_daemon.engine import Engine
from tephra_events import Bind, Checkpoint, Entry, Evict, Put, Release, Reserve, TephraError, encode
from tephra_replay.verify import verify
from tests.laws.strategies import GANG_CONFIG, events, play, settings
from tests.support import build
from tests.support.world import World, of_type


def moves(world):
    return [(type(d), d.session, d.pod, d.node) for d in of_type(world.decisions, Bind | Evict | Reserve | Release)]


def through_bytes(checkpoint):
    return msgspec.msgpack.decode(msgspec.msgpack.encode(checkpoint), type=Checkpoint)


def totals(engine):
    """All that the fold keeps up to date as it goes."""
    cluster = engine.cluster
    cluster.table.sync()

    def present(*vectors):
        return [{name: amount for name, amount in vector.items() if amount} for vector in vectors]

    return {
        "tasks": {key: (t.status, t.node and t.node.name, t.job and t.job.key) for key, t in cluster.tasks.items()},
        "nodes": {name: present(n.used, n.committed, n.reserved) for name, n in cluster.nodes.items()},
        "queues": {name: present(q.allocated, q.requested) for name, q in cluster.queues.items()},
        "jobs": {
            key: (j.counts, j.priority, j.best_effort_pending, present(j.allocated)) for key, j in cluster.jobs.items()
        },
        "columns": [column["cpu"].tolist() for column in (cluster.table.used, cluster.table.committed)],
        "indexes": (cluster.in_transit, set(cluster.unsettled), {job.key for job in cluster.reserving}),
        "due": engine.next_session_us(),
    }


@given(settings(), events)
def test_law_11_the_running_state_equals_a_rebuild(setting, happenings):
    world = setting.world()

    def compare(_model, _decisions):
        rebuilt = Engine(through_bytes(world.engine.checkpoint()))
        assert totals(rebuilt) == totals(world.engine)
        assert rebuilt.checkpoint() == world.engine.checkpoint()

    world.observers.append(compare)
    play(world, happenings)
    live = world.engine
    world.restart()
    assert totals(world.engine) == totals(live)
    assert world.engine.checkpoint() == live.checkpoint()


@given(settings(), events)
def test_law_11_caches_and_shortcuts_change_no_move(setting, happenings):
    assert moves(play(setting.world(), happenings)) == moves(play(setting.world(shortcuts=False), happenings))


@pytest.mark.parametrize("remembered", [4, 2048])
@pytest.mark.parametrize(("action", "queue"), [("preempt", "a"), ("reclaim", "b")])
def test_law_11_holds_for_a_run_of_claims_however_far_the_journals_go_back(monkeypatch, remembered, action, queue):
    """Each claim starts from the victims and prices of the one before, and redoes only what has changed since."""
    monkeypatch.setattr("tephra_daemon.cache.cluster._LEAST_REMEMBERED", remembered)
    random = Random(1)
    objects = [build.queue("a"), build.queue("b"), *map(build.priority_class, (1, 2, 9))]
    objects += [build.node(f"n{i}", cpu=16, gpu=8) for i in range(12)]
    for i in range(24):
        places, kept = [f"n{(i + 5 * k) % 12}" for k in range(4)], random.randint(0, 4)
        objects += build.job(f"r{i}", 4, minimum=kept, on=places, queue="a", priority=1 + i % 2, cpu=1 + i % 2, gpu=1)
    for i in range(10):
        objects += build.job(f"c{i}", random.randint(1, 3), queue=queue, priority=9, cpu=2, gpu=1 + i % 2)
    config = build.config(f"enqueue, allocate, {action}", "priority conformance", "gang", "predicates proportion")
    worlds = [World(config, *objects, shortcuts=shortcuts) for shortcuts in (True, False)]
    for world in worlds:
        world.schedule()
        world.next_round()

    assert len({evict.for_job for evict in of_type(worlds[0].decisions, Evict)}) > 3
    assert moves(worlds[0]) == moves(worlds[1])


@given(settings(), events)
def test_law_12_starting_from_a_checkpoint_before_every_session_changes_nothing(setting, happenings):
    world = setting.world()

    def start_afresh(_model, _decisions):
        world.run.engine = Engine(through_bytes(world.engine.checkpoint()))

    world.observers.append(start_afresh)
    play(world, happenings)
    assert verify(world.run).failure is None


@given(settings(), st.randoms(use_true_random=False))
def test_law_12_the_order_in_which_objects_arrive_changes_nothing(setting, random):
    objects = [*setting.fixtures, *(found for job in setting.residents + setting.newcomers for found in job)]
    objects = [replace(found, uid=found.key) for found in objects]
    first, second = World(setting.config, *objects), World(setting.config, *random.sample(objects, len(objects)))
    assert [d for d in first.schedule() if hasattr(d, "job")] == [
        replace(d, log_id=first.engine.position.log_id) for d in second.schedule() if hasattr(d, "job")
    ]


VERIFY_ALL = """
import pathlib, sys
from tephra_events import Archive
from tephra_replay.verify import verify
print([failure for path in sys.argv[1:] if (failure := verify(Archive(pathlib.Path(path))).failure)])
"""


def test_law_12_other_processes_decide_the_same(tmp_path):
    archives = []

    @hypothesis_settings(max_examples=60)
    @given(settings(), events)
    def record(setting, happenings):
        archives.append(tmp_path / f"{len(archives)}.tephra")
        play(setting.world(), happenings).run.write(archives[-1])

    record()
    for seed, zone, locale in (("1", "Asia/Kolkata", "C"), ("2", "America/St_Johns", "tr_TR.UTF-8")):
        environment = os.environ | {"PYTHONHASHSEED": seed, "TZ": zone, "LC_ALL": locale}
        done = subprocess.run(
            [sys.executable, "-c", VERIFY_ALL, *archives], env=environment, capture_output=True, text=True
        )
        assert (done.stdout, done.returncode) == ("[]\n", 0), done.stderr


GOOD = encode(Put(source="x", object=build.node("ghost", cpu=64)))
BAD_ENTRIES = st.one_of(
    st.builds(Entry, st.just(""), st.sampled_from([b"", b"0", b"one"]), st.just(GOOD.type), st.just(GOOD.data)),
    st.builds(Entry, st.just(""), st.just(b"1"), st.sampled_from([b"Put", b"Configure", b"?"]), st.binary(max_size=30)),
    st.integers(0, len(GOOD.data) - 1).map(lambda length: GOOD._replace(data=GOOD.data[:length])),
)
HUGE = {"cpu": 2**63 - 1, "memory": 2**53 + 1}
BAD_JOBS = st.sampled_from(
    [
        ("QueueMissing", build.job("bad", 2, queue="nowhere", cpu=1)),
        ("GroupMissing", build.job("bad", 2, cpu=1)[1:]),
        ("NeverFits", build.job("bad", 3, requests=HUGE, min_resources=HUGE)),
        ("Unsupported", build.job("bad", 1, unsupported=("spec.resourceClaims",))),
        ("NotEnoughPods", build.job("bad", 1, minimum=2**63 - 1)),
    ]
)


@given(settings(GANG_CONFIG), BAD_JOBS, st.lists(BAD_ENTRIES, min_size=1, max_size=3))
def test_law_13_a_bad_object_or_event_affects_only_itself(setting, bad_job, bad_entries):
    reason, objects = bad_job
    clean, troubled = setting.world(), setting.world()
    troubled.put(objects)
    for number, entry in enumerate(bad_entries):
        try:
            skipped = troubled.engine.fold(entry._replace(id=f"{troubled.now_us // 1000}-{1000 + number}"))
        except TephraError as error:
            raise AssertionError("a bad entry stopped the fold") from error
        assert skipped.message
    decided = troubled.schedule()
    clean.schedule()
    assert [move[::2] for move in moves(troubled)] == [move[::2] for move in moves(clean)]
    assert troubled.model.statuses["ns/bad"].reason == reason
    assert sum(getattr(decision, "skipped_count", 0) for decision in decided) == len(bad_entries)
