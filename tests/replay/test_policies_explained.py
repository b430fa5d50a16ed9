"""What people see of fairshare, minimum run times and defragment."""

import json

import pytest
from msgspec.structs import replace

from tephra_daemon.service.metrics import Metrics
from tephra_events import Archive, SchedulingPlugin
from tephra_events.model.describe import brief_detail
from tests.replay.asking import answer, flat, json_lines, saved, tephra
from tests.replay.test_export import anonymized
from tests.replay.test_what_if import what_if
from tests.scheduler import test_defragment as moving
from tests.scheduler import test_fairshare as fair
from tests.scheduler import test_min_run_time as lasting
from tests.scheduler import test_python_plugins as own
from tests.support import build
from tests.support.plugins import install
from tests.support.world import START_US, World, evicted

MINUTE_US = 60_000_000


@pytest.fixture(autouse=True)
def small_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("LINES", "24")


def shown(*words):
    text = tephra(*words).stdout
    assert max(map(len, text.splitlines())) <= 80
    return flat(text)


def explained(world, folder, *subject):
    return shown("explain", saved(world, folder), *subject, "--no-suggestions")


def flooded(**arguments):
    """`flood` has held all four GPUs for an hour, and its two waiting jobs are older than the two of `light`."""
    world = World(fair.config(**arguments), build.node("n", gpu=4), fair.jobs("flood", 4, "first"))
    world.schedule()
    world.start_bound_pods()
    world.put(fair.jobs("flood", 2))
    world.schedule()
    world.wait(3600)
    world.put(fair.jobs("light", 2))
    world.schedule()
    return world


def taking_turns(queues="proportion"):
    """Queue a has just lost the whole cluster to b."""
    world = fair.rivals(fair.config("enqueue, allocate, reclaim", queues, queueShift=2, halfLifeMinutes=120), (1, 1))
    while not evicted(world.schedule()):
        world.start_bound_pods()
        world.wait(1800)
    return world


def scattered(movable=True, **rest):
    return moving.scattered(
        moving.running("a", "n1", 4, movable=movable), moving.running("fixed", "n0", 4, movable=None), **rest
    )


def test_a_tenant_sees_its_use_and_its_order_now_and_earlier(tmp_path):
    log = saved(flooded(), tmp_path)
    assert shown("get", "usage", "--archive", log).startswith(
        "NAMESPACE QUEUE RESOURCE HOURS ALLOCATED WAITING ORDER "
        "light default nvidia.com/gpu 0.0 0 2 1 flood default nvidia.com/gpu 3.7 4 2 2 QUEUE"
    )
    [earlier] = json_lines("get", "usage", "-n", "flood", "--archive", log, "--at", "2026-01-01T00:30:00Z")
    assert (earlier["hours"], earlier["allocated"], earlier["order"]) == (pytest.approx(1.916, abs=0.001), 4, 1)


def test_without_fairshare_the_listing_says_why_it_is_empty(tmp_path):
    assert "only the fairshare plugin" in tephra("get", "usage", "--archive", saved(scattered(), tmp_path)).stderr


def test_a_waiting_job_is_told_who_passed_it_and_where_it_would_stand(tmp_path):
    text = explained(flooded(), tmp_path, "--job", "flood/j00")
    assert "Namespace flood has used 3.7 hours of nvidia.com/gpu, and has 4 allocated now" in text
    assert "Without fairshare, the job would be number 1 instead of 3" in text
    assert "light 0.0 2 light/j00" in text


def test_a_job_at_the_gate_is_told_what_would_admit_it(tmp_path):
    world = flooded(enableEnqueueGate=True)
    world.put(fair.jobs("flood", 1, "late"))
    world.schedule()
    text = explained(world, tmp_path, "--job", "flood/late00")
    assert "uses its fair share of the queue. It will be admitted once its namespace uses less" in text


@pytest.mark.parametrize("queues", ["proportion", "capacity tree"])
def test_a_shifted_share_shows_in_the_eviction_the_queue_the_listing_and_the_metrics(tmp_path, queues):
    world = taking_turns(queues)
    text = explained(world, tmp_path, "--pod", "ns/a-w-0")
    assert "for ns/b, because past usage had changed the queues' deserved shares" in text
    assert "raises the deserved share of b from 4 to 8 nvidia.com/gpu" in text
    assert "Past usage raises its deserved share from 4 to 8" in explained(world, tmp_path, "--queue", "b")
    shown("get", "usage", "--archive", tmp_path / "log.tephra")
    use = json_lines("get", "usage", "b", "--archive", tmp_path / "log.tephra")[-1]
    assert (use["deserved"], use["unshifted"]) == (8, 4)
    metrics = Metrics()
    metrics.observe_cluster(world.engine)
    series = dict(line.split() for line in metrics.render().decode().splitlines() if line.startswith("tephra_queue"))
    assert float(series['tephra_queue_shift_factor{queue="b"}']) == use["factor"] > 1
    assert float(series['tephra_queue_past_use{queue="a",resource="nvidia.com/gpu"}']) > 4


def test_a_reclaim_that_would_have_come_anyway_is_not_put_down_to_the_shift(tmp_path):
    settings = fair.config("allocate, reclaim", queueShift=0.2)
    world = World(settings, build.node("n", gpu=4), *map(build.queue, "ab"), fair.jobs("ns", 4, queue="a"))
    world.schedule()
    world.start_bound_pods()
    world.wait(3600)
    world.put(build.job("new", 1, gpu=1, queue="b"))
    [pod] = evicted(world.schedule())
    assert "was using more than its deserved share" in explained(world, tmp_path, "--pod", f"ns/{pod}")


def test_both_jobs_are_told_when_a_minimum_run_time_ends(tmp_path):
    world = lasting.started(build.job("old", 2, gpu=2, queue="q", priority=1))
    world.put(build.job("new", 1, gpu=2, queue="q", priority=9))
    world.schedule()
    text = explained(world, tmp_path, "--job", "ns/new")
    assert "A minimum run time protects the pods that it would evict until 00:30:00." in text
    assert "It may start at 00:30:00" in text
    assert "Its minimum run time protects it until 00:30:00." in explained(world, tmp_path, "--job", "ns/old")


@pytest.mark.parametrize(
    ("team", "advice"), [("", "Change the job as the plugin asks"), ("red", "Fix the plugin, or take it out")]
)
def test_a_job_that_a_python_plugin_refuses_or_fails_on_is_told_what_to_do(tmp_path, monkeypatch, team, advice):
    class Picky(SchedulingPlugin):
        labels = ("team",)

        def refuse_admission(self, job):
            return {None: "it has no team"}[job.labels.get("team")]

    install(monkeypatch, own=Picky)
    world = World(own.config(), build.node("n", gpu=1), own.job("j", team))
    world.run.run_session(world.now_us)
    assert advice in explained(world, tmp_path, "--job", "ns/j")


def test_a_job_is_told_when_defragment_will_try_and_then_why_nothing_could_move(tmp_path):
    world = scattered(movable=None)
    assert "From 00:10:00, the defragment action may move pods for it." in explained(
        world, tmp_path, "--job", "ns/large"
    )
    world.schedule()
    text = explained(world, tmp_path, "--job", "ns/large")
    assert 'annotate the pods in its way with tephra/movable: "true". Otherwise it must wait' in text
    assert "These pods are protected: 2 not marked as movable" in text


def test_a_job_is_told_when_a_move_that_is_only_delayed_will_come(tmp_path):
    queue = build.queue("q", min_run_time_us=90 * MINUTE_US)
    world = moving.scattered(queue, moving.running("a", "n0", 2, queue="q"), moving.running("b", "n1", 2, movable=None))
    world.schedule()
    text = explained(world, tmp_path, "--job", "ns/large")
    assert "Tephra will move them at 00:30:00" in text
    assert "tephra/movable" not in text


def test_a_job_for_which_too_little_is_free_is_promised_no_moves(tmp_path):
    world = moving.scattered(moving.running("a", "n0", 5), moving.running("b", "n1", 5))
    text = explained(world, tmp_path, "--job", "ns/large")
    assert "too little nvidia.com/gpu is free in total" in text
    assert "may move" not in text


def test_a_move_is_explained_to_the_moved_pod_and_to_a_job_that_its_destination_keeps_off(tmp_path):
    world = scattered()
    evict = next(decision for decision in world.schedule() if getattr(decision, "destination", ""))
    assert brief_detail(evict) == "Moved to n0 for ns/large, from n1"
    world.put(build.job("other", 1, gpu=4))
    world.schedule()
    text = explained(world, tmp_path, "--pod", "ns/a-w-0")
    assert "ns/a-w-0 was moved from n1 to n0 at 00:10:00 for ns/large" in text
    assert "ns/a had 1 pod moved to n0" in explained(world, tmp_path, "--job", "ns/a")
    assert "evicted from that node for it: ns/a-w-0" in explained(world, tmp_path, "--job", "ns/large", "--all")
    assert "for the replacement of the moved pod ns/a-w-0" in explained(world, tmp_path, "--job", "ns/other")


def test_adding_defragment_is_suggested_where_it_would_help(tmp_path):
    world = scattered(settings=build.helm("enqueue, allocate"))
    world.schedule()
    remedies = answer("explain", saved(world, tmp_path), "--job", "ns/large")["remedies"]
    assert "add the action defragment in the configuration" in [remedy["text"] for remedy in remedies]


@pytest.mark.parametrize("ending", ["with the log", "after an hour"])
def test_what_if_previews_a_move_at_a_time_when_the_log_has_no_session(tmp_path, ending):
    world = scattered(settings=build.helm("enqueue, allocate"))
    if ending == "after an hour":
        world.wait(3000)
        world.finish("ns/large")
        world.schedule()
    [move] = (one for one in what_if(world, moving.config(), tmp_path)["changes"] if one["type"] == "Evict")
    assert (move["time_us"], move["between_sessions"]) == (START_US + 10 * MINUTE_US, True)
    text = tephra("replay", "what-if", tmp_path / "log.tephra", "--config", tmp_path / "other.json").stdout
    assert "n1 to n0, for ns/large" in flat(text)


def test_what_if_finds_nothing_new_in_moves_that_were_made_just_after_their_timer(tmp_path):
    world = scattered()
    world.wait(0.1)
    assert evicted(world.schedule())
    world.next_round()
    assert what_if(world, moving.config(), tmp_path)["changes"] == []


def test_schedule_makes_the_moves_that_are_due_and_tells_of_those_to_come(tmp_path):
    (tmp_path / "other.json").write_text(json.dumps(moving.config()))
    log = saved(scattered(settings=build.helm("enqueue, allocate")), tmp_path)
    words = "schedule", "--from", log, "--config", tmp_path / "other.json", "--now"
    told = "at 2026-01-01T00:10:00Z defragment moves ns/a-w-0 from n1 to n0 for ns/large"
    assert told in flat(tephra(*words, "2026-01-01T00:01:00Z").stderr)
    assert "Moved: evicted to move to n0" in flat(tephra(*words, "2026-01-01T00:10:00Z").stdout)


def test_past_use_and_a_move_under_way_survive_anonymizing(tmp_path):
    arguments = {"targetQueues": "secret-q, secret-none", "resourceKey.secret-q": "secret.example/fpga"}
    arguments |= {"stateNamespace": "secret-state", "queueShift": 1}
    settings = moving.config(fair.config("enqueue, allocate, defragment", **arguments))
    ours = {"namespace": "secret-team", "queue": "secret-q"}
    web = build.pod("secret-1", "", on="n1", gpu=4, owner="ReplicaSet/secret-web", movable=True, **ours)
    fixed = moving.running("secret-fixed", "n0", 4, movable=None, **ours)
    world = moving.scattered(build.queue("secret-q"), fixed, web, settings=settings)
    assert evicted(world.schedule())
    since = world.engine.position.session + 1
    world.delete("Pod", web.key)
    world.put(build.job("other", 1, gpu=4), replace(web, name="secret-2", node="", phase="Pending"))
    world.schedule()
    tephra("replay", "export", saved(world, tmp_path), "--since", since, "--out", tmp_path / "plain")
    start = Archive(tmp_path / "plain").checkpoint()
    assert all((start.moves, start.moved_us, start.past_use, start.queue_use))
    assert b"secret" not in anonymized(Archive(tmp_path / "plain"), tmp_path / "hidden")
