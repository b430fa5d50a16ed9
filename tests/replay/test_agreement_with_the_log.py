"""Over random histories, `explain` never contradicts the recorded decisions, whichever engine made them."""

from random import Random
from unittest import mock

from hypothesis import example, given, settings
from hypothesis import strategies as st

from tephra_daemon import engine
from tephra_daemon.cache import jobs
from tephra_events import Bind, Evict, JobStatus, Reserve
from tephra_replay.explain.jobs import explain_job
from tephra_replay.seeker import HistorySeeker, Moment
from tephra_replay.subjects import Subject
from tests.laws import strategies
from tests.replay.asking import assert_shown
from tests.support import build
from tests.support.world import of_type

MAKERS = {"this": (engine.ENGINE_VERSION, False), "another": (1, True), "a faulty build": (engine.ENGINE_VERSION, True)}


def recorded_by(maker, setting, happenings):
    """The others turn priorities upside down."""
    version, differs = MAKERS[maker]
    priority = (lambda *given, real=jobs.priority_of: -real(*given)) if differs else jobs.priority_of
    with mock.patch.object(engine, "ENGINE_VERSION", version), mock.patch.object(jobs, "priority_of", priority):
        return strategies.play(setting.world(), happenings)


def check(found, decisions):
    known = [d for d in decisions if d.session <= found.session]
    assert all(decision in known for decision in found.history)
    if found.waiting and found.kind == "job":
        assert found.waiting.reason == [d for d in of_type(known, JobStatus) if d.job == found.name][-1].reason
    if found.job:
        assert found.kind == "pod" or bool(found.waiting) == bool(found.job.reason)
    if eviction := found.eviction:
        assert eviction.decision in known
        same = [d for d in of_type(known, Evict) if d.session == eviction.decision.session]
        for_it = {d.pod for d in same if d.for_job == eviction.decision.for_job}
        assert set(eviction.victims) <= for_it
        assert not {spared.pod for spared in eviction.spared} & {d.pod for d in same}
    if placement := found.placement:
        assert placement.decision in known
        assert placement.scores[0].node == placement.decision.node
        assert set(placement.evicted) <= {d.pod for d in of_type(known, Evict)}
        assert not {spared.pod for spared in placement.elsewhere} & {
            d.pod for d in of_type(known, Evict) if d.session == placement.decision.session
        }
    for ahead in found.situation.ahead if found.situation else ():
        moves = [d for d in of_type(known, Bind | Reserve) if (d.session, d.job) == (found.session, ahead.job)]
        assert moves or not ahead.outcome.startswith("placed")
    for one in found.evictions:
        assert set(one.pods) <= {d.pod for d in of_type(known, Evict) if d.session == one.session}
        starts = {d.time_us for d in of_type(known, Bind) if d.job == one.for_job and d.session >= one.session}
        assert one.started_us in (starts if one.outcome == "started" else [None])
    for lost in found.lost_nodes:
        assert not {
            d.pod for d in of_type(known, Evict) if d.for_job and d.node == lost.node and d.session >= lost.session
        } & set(lost.pods)


# Two of three pods must go. The middle one goes under either order of priorities, but not with the same other.
OVERLAPPING = strategies.Setting(
    build.helm("allocate, reclaim", "capacity"),
    [
        build.node("n", cpu=3),
        build.queue("a"),
        build.queue("b", deserved={"cpu": 2000}),
        *map(build.priority_class, (1, 5, 9)),
    ],
    [build.job(f"p{rank}", 1, minimum=0, cpu=1, on="n", queue="a", priority=rank) for rank in (1, 5, 9)],
    [build.job("new", 1, cpu=2, queue="b")],
)


@settings(max_examples=45)
@example("another", OVERLAPPING, [], Random(0))
@example("a faulty build", OVERLAPPING, [], Random(0))
@given(st.sampled_from(list(MAKERS)), strategies.settings(), strategies.events, st.randoms(use_true_random=False))
def test_explain_never_contradicts_the_recorded_decisions(maker, setting, happenings, random):
    world = recorded_by(maker, setting, happenings)
    last, evictions = world.engine.position.session, of_type(world.decisions, Evict)
    others = of_type(world.decisions, Bind | Reserve | JobStatus)
    for decision in [*random.sample(evictions, min(2, len(evictions))), *random.sample(others, min(2, len(others)))]:
        kind = "job" if isinstance(decision, JobStatus) else random.choice(["pod", "job"])
        moment = Moment(random.choice([decision.session, random.randint(decision.session, last)]))
        found, _ = explain_job(HistorySeeker(world.run), Subject(kind, getattr(decision, kind)), moment, suggest=False)
        check(found, world.decisions)
        assert found.recorded_only == (maker == "another")
        assert_shown(found)
