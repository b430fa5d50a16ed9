"""A preview or an observer sees the session that would really run, and leaves no mark on the state."""

from hypothesis import given
from hypothesis import settings as hypothesis_settings

from tephra_daemon.scheduler.session.observer import Observer, SessionOptions
from tephra_daemon.scheduler.session.recorder import Stamp
from tephra_events import Bind, Discard, Evict, JobStatus, Release, Reserve
from tests.laws.strategies import settings
from tests.support import build
from tests.support.world import World, of_type


def moves(decisions):
    return [(type(d), d.pod, d.node) for d in of_type(decisions, Bind | Evict | Reserve | Release)]


def reasons(decisions):
    return {d.job: (d.phase, d.reason) for d in of_type(decisions, JobStatus) if d.reason}


@hypothesis_settings(max_examples=60)
@given(settings())
def test_a_preview_shows_the_next_session_and_changes_nothing(setting):
    watched, left_alone = setting.world(), setting.world()
    for _ in range(3):
        previewed = watched.engine.preview(watched.now_us)
        decided = watched.session()
        assert moves(previewed) == moves(decided)
        assert reasons(previewed) == reasons(watched.model.statuses.values()) | reasons(decided)
        assert decided[:-1] == left_alone.session()[:-1]


def test_a_preview_repeats_the_numbers_of_a_reason_that_has_not_changed():
    world = World(build.helm(), build.node("n", cpu=4), build.job("a", 1, cpu=3), build.job("b", 1, cpu=3))
    world.schedule()
    assert of_type(world.session(), JobStatus) == []
    [status] = world.engine.preview(world.now_us)
    assert (status.job, status.reason, status.details.free) == ("ns/b", "NoNodeFits", {"cpu": 1000})


def test_a_preview_admits_a_starved_job_just_as_the_session_will():
    """The reserve action reads a job's last reason, so a preview may not hide it."""
    config = build.helm("enqueue, allocate, reserve")
    large = build.job("large", 2, cpu=2, min_resources={"cpu": 4000})
    world = World(config, build.node("n", cpu=4), build.job("running", 1, cpu=3, on="n"), large)
    assert reasons(world.schedule()) == {"ns/large": ("Pending", "Overcommitted")}
    world.wait(601)
    assert (
        reasons(world.engine.preview(world.now_us)) == reasons(world.session()) == {"ns/large": ("Inqueue", "RoomKept")}
    )


class Listener(Observer):
    def __init__(self):
        self.heard = []

    def task_moving(self, step, regions):
        self.heard.append("move")

    def victims_sought(self, victim_filter):
        self.heard.append(f"victims for {victim_filter.preemptor.job.key}")

    def attempt_ended(self, job, action, steps, decisions):
        self.heard.append((action, len(steps), [type(decision) for decision in decisions]))


def test_an_observer_hears_of_each_attempt_move_and_victim_search():
    world = World(build.helm("allocate, preempt"), build.node("n", cpu=1), build.priority_class(9))
    world.put(build.job("low", 1, minimum=0, cpu=1, on="n"), build.job("high", 1, cpu=1, priority=9))
    listener = Listener()
    world.engine.decide(Stamp("log", 1, world.now_us), SessionOptions(listener))
    first, sought, *moved, last = listener.heard
    assert (first, sought, set(moved)) == (("allocate", 0, [Discard]), "victims for ns/high", {"move"})
    assert last == ("preempt", 2, [Evict, Reserve])
