"""What an on-call engineer reads first."""

import json
import re

import pytest
from msgspec.structs import replace

from tephra_events import Bind, Constraints, Evict, Taint
from tephra_events.model.objects import PodDisruptionBudget
from tephra_events.model.times import format_time
from tests.replay.asking import NIGHT, answer, assert_fits, flat, json_lines, saved, tephra
from tests.support import build
from tests.support.command import BIN
from tests.support.terminal import Terminal
from tests.support.world import World, of_type

EVICTING = build.helm("enqueue, allocate, backfill, preempt, reclaim")
CORDON = Taint(key="node.kubernetes.io/unschedulable", effect="NoSchedule")
UNREACHABLE = Taint(key="node.kubernetes.io/unreachable", effect="NoExecute")


def nodes(count, **size):
    return [build.node(f"n{i}", **size) for i in range(count)]


def replace_pods_on(world, node):
    for pod in [pod for pod in world.model.pods.values() if pod.node == node]:
        world.replace_pod(pod.key)


@pytest.fixture(scope="module")
def failure(tmp_path_factory):
    """`train` loses its spare pods to `urgent` at 00:10:30. n0 fails 49 minutes later, and its pods go at 01:04:30."""
    world = World(EVICTING, *nodes(3, cpu=4), build.priority_class(9), build.job("train", 6, minimum=4, cpu=2))
    world.schedule()
    world.next_round()
    world.wait(600)
    world.put(build.job("urgent", 1, cpu=4, priority=9))
    world.schedule()
    world.next_round()
    world.next_round()
    world.wait(48 * 60)
    world.put(replace(world.model.nodes["n0"], ready=False, taints=(UNREACHABLE,)))
    world.schedule()
    world.wait(300)
    replace_pods_on(world, "n0")
    world.schedule()
    world.wait(600)
    world.schedule()
    return saved(world, tmp_path_factory.mktemp("failure"))


@pytest.mark.parametrize(
    ("at", "verdict"),
    [
        ("00:10:30", "ns/train had 2 pods evicted at 00:10:30 for ns/urgent, which had a higher priority. To prevent"),
        (
            "00:30",
            "ns/train had 2 pods evicted at 00:10:30 for ns/urgent. "
            "The job is now waiting: no node fits (Insufficient cpu).",
        ),
        ("01:00", "Node n0 went NotReady at 00:59:30 while running 2 pods of ns/train. Once those pods are deleted"),
        (
            "01:05",
            "ns/train lost 2 pods. The job is now waiting: 0 of 2 pods fit (Insufficient cpu). "
            "Unless the gang regains minMember by 01:14:30,",
        ),
        ("01:14:30", "Node n0 went NotReady at 00:59:30, and ns/train lost 2 pods. The rest of the gang was evicted"),
    ],
)
def test_the_verdict_names_what_the_job_has_not_recovered_from(failure, at, verdict):
    found = answer("explain", failure, "--job", "ns/train", "--at", at)
    assert verdict in " ".join(found["verdict"])
    assert not any("tolerate" in remedy["text"] for remedy in found["remedies"] or ())


def test_a_lost_node_comes_with_its_pods_and_the_deadline_that_is_then_kept(failure):
    found = answer("explain", failure, "--job", "ns/train", "--at", "01:05")
    [lost] = found["lost_nodes"]
    assert (found["cause"], lost["node"], lost["pods"]) == ("lost-node", "n0", ["ns/train-w-0", "ns/train-w-1"])
    assert answer("explain", failure, "--job", "ns/train")["evictions"][-1]["time_us"] == found["deadline_us"]
    assert answer("explain", failure, "--node", "n0")["pods_lost"] == lost["pods"]


@pytest.mark.parametrize("order", ["together", "the node first", "the pods first"])
@pytest.mark.parametrize("size", [1, 2])
def test_a_deleted_node_is_named_in_whatever_order_it_is_reported_and_until_the_job_runs_again(tmp_path, order, size):
    world = World(EVICTING, *nodes(size, cpu=1), build.job("j", size, cpu=1, on=[f"n{i}" for i in range(size)]))
    world.schedule()
    world.wait(3600)
    steps = [lambda: world.delete("Node", "n0"), lambda: world.delete("Pod", "ns/j-w-0")]
    for step in reversed(steps) if order == "the pods first" else steps:
        step()
        if order != "together":
            world.schedule()
            world.wait(20)
    world.put(build.pod("j-w-0", "j", cpu=1))
    world.schedule()
    assert answer("explain", saved(world, tmp_path), "--job", "ns/j")["verdict"][0].startswith("Node n0 was deleted")
    world.put(build.node("new", cpu=1))
    world.schedule()
    world.next_round()
    assert answer("explain", saved(world, tmp_path), "--job", "ns/j")["lost_nodes"] == []


def test_a_node_that_fails_after_a_pod_has_left_it_is_not_blamed(tmp_path):
    world = World(EVICTING, *nodes(2, cpu=1), build.job("j", 3, minimum=1, cpu=1))
    world.schedule()
    world.next_round()
    world.delete("Pod", "ns/j-w-0")
    world.put(replace(world.model.nodes["n0"], cordoned=True))
    world.schedule()
    world.wait(3600)
    world.delete("Node", "n0")
    world.schedule()
    assert [lost["state"] for lost in answer("explain", saved(world, tmp_path), "--job", "ns/j")["lost_nodes"]] == [
        "Cordoned"
    ]


def test_pods_of_one_name_are_told_apart(failure):
    found = answer("explain", failure, "--pod", "ns/train-w-5", "--at", "00:30")
    earlier, present = found["namesakes"]
    assert (earlier["uid"], present["uid"]) == (found["eviction"]["decision"]["pod_uid"], found["pod"]["uid"])
    assert (earlier["exists"], present["exists"], found["placement"]) == (False, True, None)
    assert found["verdict"][0].startswith("The earlier ns/train-w-5 was evicted at 00:10:30")


def test_priority_is_not_blamed_for_a_reclaim_between_jobs_of_equal_priority(tmp_path):
    jobs = build.job("old", 1, minimum=0, cpu=1, on="n0", queue="q"), build.job("new", 1, cpu=1)
    world = World(build.config("allocate, reclaim", "gang"), *nodes(1, cpu=1), build.queue("q"), *jobs)
    [evict] = of_type(world.schedule(), Evict)
    verdict = answer("explain", saved(world, tmp_path), "--pod", evict.pod)["verdict"]
    assert verdict == [f"ns/old-w-0 was evicted at 00:00:00 for ns/new, under the rule `{evict.rule}`."]


def test_an_eviction_that_it_has_recovered_from_is_only_counted():
    found = answer("explain", NIGHT, "--job", "research/sweep", "--at", "03:11")
    assert (found["cause"], found["times_evicted"]) == (None, 1)
    assert found["verdict"] == [
        "research/sweep is Running, and none of its pods is waiting.",
        "Shortly after, at 03:12:00, 5 pods of research/sweep were evicted (Reclaimed) for production/finetune.",
    ]
    assert "03:12:00 5 pods of research/sweep were evicted" in flat(
        tephra("explain", NIGHT, "--job", "research/sweep", "--at", "03:11").stdout
    )


@pytest.mark.parametrize(
    ("fate", "outcome"), [("starts", "started"), ("waits", "waiting"), ("goes", "deleted"), ("is refused", None)]
)
def test_each_eviction_says_how_it_turned_out_for_the_job_that_it_served(tmp_path, fate, outcome):
    world = World(EVICTING, *nodes(1, cpu=1), build.priority_class(9), build.job("low", 1, minimum=0, cpu=1, on="n0"))
    world.put(build.job("high", 1, cpu=1, priority=9))
    [evict] = of_type(world.schedule(), Evict)
    world.wait(40)
    {
        "starts": world.end_victims,
        "goes": lambda: world.finish("ns/high"),
        "is refused": lambda: world.refuse(evict),
    }.get(fate, list)()
    world.schedule()
    found = answer("explain", saved(world, tmp_path), "--job", "ns/low")
    assert [one["outcome"] for one in found["evictions"]] == [outcome] * bool(outcome)
    assert (
        fate != "starts"
        or "which started 40s later" in tephra("explain", tmp_path / "log.tephra", "--job", "ns/low").stdout
    )


@pytest.mark.parametrize(
    ("at", "time"),
    [("03:12", "03:12:00"), ("3:12:45", "03:12:45"), ("05:12+02:00", "03:12:00"), ("03:12Z", "03:12:00")],
)
def test_a_time_of_day_is_in_utc_unless_it_gives_a_zone(at, time):
    assert format_time(answer("state", NIGHT, "--at", at)["time_us"]) == f"2026-03-10T{time}Z"


def test_a_time_of_day_is_the_last_such_time_and_a_span_may_cross_midnight(tmp_path):
    world = World(EVICTING)
    for hour in range(50):
        world.put(build.node(f"n{hour}"))
        world.session()
        world.wait(3600)
    log = saved(world, tmp_path)
    assert [answer("state", log, "--at", at)["session"] for at in ("00:30", "01:00", "02:00")] == [49, 50, 27]
    assert answer("verify", log, "--since", "23:00", "--until", "01:00")["sessions"] == 3
    assert "the log starts later" in tephra("replay", "state", NIGHT, "--at", "23:00", status=2).stderr


def remedies_for(folder, config, *objects):
    world = World(config, *objects)
    world.schedule()
    return answer("explain", saved(world, folder), "--job", "ns/j")["remedies"]


def test_a_cordon_is_to_be_lifted_with_its_taint_and_never_tolerated(tmp_path):
    remedies = remedies_for(
        tmp_path, EVICTING, build.node("n", cpu=1, cordoned=True, taints=(CORDON,)), build.job("j", 1, cpu=1)
    )
    assert [remedy["text"] for remedy in remedies] == ["uncordon n", "add 1 node like n (cpu 1)"]
    assert CORDON.key not in json.dumps(remedies)


def test_nodes_for_a_whole_backlog_are_not_suggested(tmp_path):
    backlog = [build.job(f"ahead-{i}", 1, cpu=1) for i in range(30)]
    assert remedies_for(tmp_path, EVICTING, *nodes(2, cpu=1), *backlog, build.job("j", 1, cpu=1)) == []
    verdict = answer("explain", tmp_path / "log.tephra", "--job", "ns/j")["verdict"]
    assert verdict[1] == "It must wait for other jobs to end, and is number 29 in its queue."


SPARE = build.job("low", 2, minimum=0, cpu=1, on="n0")
CONFIGURATIONS = {
    "set pause: false": (build.helm(pause=True), []),
    "add the action preempt": (build.helm(), SPARE),
    "add the action reclaim": (
        build.helm(queues="capacity"),
        [
            build.queue("q"),
            *build.job("low", 2, minimum=0, cpu=1, on="n0", queue="q"),
            build.queue("default", deserved={"cpu": 2000}),
        ],
    ),
    "set protectLastRetry: false": (EVICTING, build.job("low", 2, minimum=0, cpu=1, on="n0", last_retry=True)),
    "set maxEvictionsPerMinute: 2": (build.helm("allocate, preempt", maxEvictionsPerMinute=1), SPARE),
    "set lendShares: true": (build.helm(lendShares=False), [build.queue("q"), *build.job("wide", 2, cpu=1, queue="q")]),
    "let whole gangs be evicted by setting enablePreemptable: false for gang": (
        build.config("allocate, preempt", "priority gang"),
        build.job("low", 2, cpu=1, on="n0"),
    ),
}


@pytest.mark.parametrize("change", CONFIGURATIONS)
def test_a_change_of_configuration_is_suggested_and_works(tmp_path, change):
    config, others = CONFIGURATIONS[change]
    job = build.job("j", 2, cpu=1, priority=9)
    remedies = remedies_for(tmp_path, config, *nodes(1, cpu=2), build.priority_class(9), others, job)
    [remedy] = [remedy for remedy in remedies if remedy["kinds"] == ["config"]]
    assert remedy["text"] == f"{change} in the configuration"
    (tmp_path / "change.json").write_text(json.dumps(remedy["manifests"]))
    decided = json_lines("schedule", tmp_path / "change.json", "--from", tmp_path / "log.tephra")
    assert {d["pod"] for d in decided if d["type"] in ("Bind", "Reserve")} == {"ns/j-w-0", "ns/j-w-1"}


def test_declared_run_times_give_the_start_that_then_comes(tmp_path):
    jobs = [
        build.job(name, 1, cpu=1, run_time_us=minutes * 60 * 10**6)
        for name, minutes in (("a", 10), ("b", 25), ("c", 5))
    ]
    world = World(EVICTING, *nodes(1, cpu=1), *jobs)
    world.schedule()
    outlook = answer("explain", saved(world, tmp_path), "--job", "ns/c")["outlook"]
    for name, minutes in (("a", 10), ("b", 25)):
        world.wait(minutes * 60)
        world.finish(f"ns/{name}")
        [bind] = of_type(world.schedule(), Bind)
    assert (outlook["place"], outlook["of"], outlook["basis"], outlook["start_us"]) == (2, 2, "run-times", bind.time_us)


def test_without_run_times_pods_are_taken_to_run_as_long_again_as_they_have(tmp_path):
    world = World(EVICTING, *nodes(1, cpu=1), *(build.job(f"j{i}", 1, cpu=1) for i in range(4)))
    world.schedule()
    assert answer("explain", saved(world, tmp_path), "--job", "ns/j3")["outlook"]["basis"] == "none"
    world.wait(600)
    world.put(build.job("j4", 1, cpu=1))
    world.schedule()
    outlook = answer("explain", saved(world, tmp_path), "--job", "ns/j3")["outlook"]
    ten_minutes_each_us = 3 * 600 * 10**6
    assert (outlook["place"], outlook["basis"]) == (3, "pod-ages")
    assert outlook["start_us"] == world.now_us + ten_minutes_each_us


def test_a_queue_says_what_it_borrows_and_in_what_order_its_jobs_wait(tmp_path):
    queues = build.queue("q", deserved=build.amounts(cpu=8)), build.priority_class(9)
    jobs = build.job("runs", 1, cpu=8, gpu=8, on="n0", queue="q"), build.job("a", 1, gpu=1, queue="q")
    later = build.job("b", 1, gpu=1, queue="q", priority=9), build.job("gated", 1, queue="q", gates=("g",))
    world = World(build.helm(queues="capacity"), *nodes(1, cpu=16, gpu=8), *queues, *jobs, *later)
    world.schedule()
    found = answer("explain", log := saved(world, tmp_path), "--queue", "q")
    assert found["verdict"][0] == "Queue q uses 8 nvidia.com/gpu and its deserved share is 0, so it is borrowing 8."
    assert [(one["place"], one["job"]) for one in found["waiting"]] == [(1, "ns/b"), (2, "ns/a"), (None, "ns/gated")]
    for shown in (tephra("replay", "state", log), tephra("get", "queues", "--archive", log)):
        assert ("borrowing" in shown.stdout, "1.00" in shown.stdout) == (True, False)


def test_a_drain_says_what_then_happens_to_each_job(tmp_path):
    budget = PodDisruptionBudget(name="b", namespace="ns", selector=build.selector(job="gang"))
    residents = [
        build.job("moves", 1, cpu=1, on="n0", priority=9),
        build.job("gang", 2, cpu=2, on=["n0", "n1"]),
        build.job("evicts", 1, cpu=1, on="n0", priority=9),
        build.job("spare", 1, minimum=0, cpu=1, on="n2"),
        build.pod("logs", "", on="n0", scheduler="default-scheduler", owner="DaemonSet/logs"),
        build.pod("web", "", on="n0", scheduler="default-scheduler"),
    ]
    sizes = build.node("n0", cpu=4), build.node("n1", cpu=2), build.node("n2", cpu=1), build.node("n3", cpu=1)
    world = World(EVICTING, *sizes, build.priority_class(9), budget, *residents)
    world.schedule()
    drain = answer("explain", saved(world, tmp_path), "--node", "n0", "--drain")["drain"]
    world.put(replace(sizes[0], cordoned=True))
    for name in ("evicts", "gang", "moves"):
        world.replace_pod(f"ns/{name}-w-0")
    evicted = [d.pod for d in of_type(world.schedule(), Evict)]
    assert [pod for job in drain["jobs"] for pod in job["evicted"]] == evicted == ["ns/spare-w-0"]
    assert [(job["outcome"], job["stalled_pods"], job["budget_refuses"]) for job in drain["jobs"]] == [
        ("moves", 0, False),
        ("waits", 1, True),
        ("moves", 0, False),
    ]
    assert drain["other_pods"] == ["ns/web"]


QUESTIONS = [
    "--job production/pretrain --at 03:45",
    "--pod research/sweep-worker-9 --at 03:14",
    "--job research/sweep --at 04:30",
    "--queue research --at 04:30",
    "--node gpu-03 --at 04:30",
    "--node gpu-03 --at 04:30 --drain",
]


@pytest.mark.parametrize("columns", [60, 80])
@pytest.mark.parametrize("question", QUESTIONS)
def test_every_answer_fits_one_screen(monkeypatch, question, columns):
    monkeypatch.setenv("COLUMNS", str(columns))
    assert_fits(tephra("explain", NIGHT, *question.split(), "--no-suggestions").stdout, columns)


def test_names_stay_text(tmp_path):
    name = "[bold]\x1b[2J{0}:smile:" + "x" * 200
    world = World(EVICTING, build.node(name, cpu=1), build.job(name, 2, minimum=1, cpu=1))
    world.schedule()
    for subject in (("--job", f"ns/{name}"), ("--node", name), ("--queue", "default")):
        text = tephra("explain", saved(world, tmp_path), *subject).stdout
        assert_fits(text)
        assert ("\x1b" in text, r"[bold]\x1b[2J{0}:smile:" in "".join(text.split())) == (False, True)


@pytest.mark.parametrize(("variables", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)])
@pytest.mark.parametrize(
    "words", [f"explain {NIGHT} --queue research", f"tail --archive {NIGHT} --from 03:12 --until 03:12"]
)
def test_a_terminal_gets_colour_and_lines_of_its_width(words, variables, coloured):
    with Terminal(BIN / "tephra", *words.split(), columns=70, **variables) as terminal:
        assert terminal.wait_for_end() == 0
        plain = re.sub(r"\x1b\[[0-9;]*m", "", terminal.written)
        assert (plain != terminal.written) == coloured
        assert_fits(plain, 70)


@pytest.mark.parametrize("job", ["research/sweep", "research/ablation", "production/pretrain"])
def test_a_suggestion_counts_every_eviction_that_it_brings_about_and_none_is_the_job_s_own(tmp_path, job):
    found, past = answer("explain", NIGHT, "--job", job, "--at", "03:45"), tmp_path / "past.tephra"
    tephra("replay", "export", NIGHT, "--until", found["session"], "--out", past)
    assert found["remedies"]
    for remedy in found["remedies"]:
        (change := tmp_path / "change.json").write_text(json.dumps({"kind": "List", "items": remedy["manifests"]}))
        decisions = json_lines("schedule", change, "--from", past, "--now", format_time(found["time_us"]))
        evicted = [decision["job"] for decision in decisions if decision["type"] == "Evict"]
        assert (len(evicted), job in evicted) == (remedy["evictions"], False), remedy["text"]


@pytest.mark.parametrize(
    ("typo", "advice"),
    [
        ({"gpu": 64}, "A pod asks for nvidia.com/gpu 64, but no eligible node has more than 8"),
        ({"requests": {"nvidia.com/gpus": 1}}, "nvidia.com/gpus 1, which no eligible node offers"),
        ({"constraints": Constraints(node_selector=build.selector(gpu="h10O"))}, "No ready node matches"),
        ({"queue": "defualt"}, "To start it, correct its queue's name to default."),
    ],
)
def test_a_typo_in_a_manifest_is_named_and_not_met_with_new_nodes(tmp_path, typo, advice):
    world = World(EVICTING, *nodes(2, cpu=8, gpu=8, labels={"gpu": "h100"}), build.job("j", 1, cpu=1, **typo))
    world.schedule()
    assert advice in answer("explain", saved(world, tmp_path), "--job", "ns/j")["verdict"][1]


@pytest.mark.parametrize(("resource", "is_made_up"), [("nvidia.com/gpus", False), ("example.com/fpga", True)])
def test_no_node_is_made_up_for_a_mistyped_resource(tmp_path, resource, is_made_up):
    world = World(EVICTING, *nodes(2, cpu=8, gpu=8), build.job("j", 1, cpu=1, requests={resource: 1}))
    world.schedule()
    assert bool(answer("explain", saved(world, tmp_path), "--job", "ns/j")["remedies"]) == is_made_up


def test_a_job_that_runs_in_part_is_told_how_many_pods_wait(tmp_path):
    world = World(EVICTING, *nodes(1, cpu=2), build.job("j", 3, minimum=1, cpu=1))
    world.schedule()
    assert " to place 1 of its 3 pods: " in answer("explain", saved(world, tmp_path), "--job", "ns/j")["verdict"][0]


def test_another_node_is_compared_with_all_the_nodes_that_the_victim_had_to_leave():
    def why_it_stayed(*subject):
        spared = answer("explain", NIGHT, *subject, "--at", "03:12:30")["eviction"]["spared"]
        return next(one["why"] for one in spared if one["node"] == "gpu-03")

    assert why_it_stayed("--pod", "research/sweep-worker-9").startswith("freeing its node instead of gpu-07 would have")
    assert why_it_stayed("--job", "research/train-28") == (
        "its node alone could not have replaced the 2 nodes that research/train-28 had to leave (gpu-06, gpu-07)"
    )


@pytest.mark.parametrize("at", ["03:23", "2026-03-10 03:23", "2026-03-10T03:23:00"])
def test_a_job_that_was_well_at_that_minute_is_told_what_came_next(at):
    verdict = answer("explain", NIGHT, "--job", "research/sweep", "--at", at)["verdict"]
    assert re.match("Shortly after, at 03:23:34, .* evicted", verdict[1])
