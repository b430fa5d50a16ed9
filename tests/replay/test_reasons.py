"""The detail that `explain` gets by running a session again."""

import json
import re

import pytest

from tephra_events import Bind, Constraints, Evict, HostPort, Reserve, Taint
from tephra_events.model.constraints import NetworkLimit
from tephra_events.model.objects import HyperNode, PersistentVolumeClaim, ResourceQuota, StorageClass
from tephra_replay.explain.jobs import explain_job
from tephra_replay.seeker import HistorySeeker, Moment
from tephra_replay.subjects import Subject
from tests.replay.asking import SCENARIO_NAMES, answer, assert_shown, flat, json_lines, played, saved, tephra
from tests.support import build
from tests.support.command import EXAMPLES
from tests.support.world import World, of_type

EVICTING = "enqueue, allocate, backfill, preempt, reclaim"


def explained(folder, config, *objects, subject="--job ns/j"):
    world = World(config, *objects)
    world.schedule()
    return answer("explain", saved(world, folder), *subject.split())


def test_a_waiting_job_shows_its_stage_its_room_its_queue_and_who_went_first(tmp_path):
    nodes = build.node("n1", cpu=4), build.node("n2", cpu=1), build.node("off", cpu=9, cordoned=True)
    rivals = build.job("first", 1, cpu=3, priority=9), build.job("also", 1, cpu=4)
    found = explained(
        tmp_path,
        build.helm(),
        *nodes,
        build.priority_class(9),
        *rivals,
        build.job("j", 2, cpu=2),
        subject="--job ns/j --at 1",
    )
    situation = found["situation"]
    assert situation["stage"] == "allocate"
    assert situation["nodes"]["rejected"] == {"Insufficient cpu": 2, "Cordoned": 1}
    assert situation["nodes"]["examples"] == {"Cordoned": ["off"]}
    assert list(situation["nodes"]["room"]["cpu"].values()) == [2000, 1000, 4000, 2000, 11000]
    assert (situation["queue"]["allocated"], situation["queue"]["deserved"]) == (
        {"cpu": 3000},
        {"cpu": 5000},
    )
    assert [(rival["job"], rival["ahead_by"], rival["outcome"]) for rival in situation["ahead"]] == [
        ("ns/first", "job order (priority)", "placed 1 pod"),
        ("ns/also", "job order (age, then name)", "waiting: NoNodeFits"),
    ]


@pytest.mark.parametrize(
    ("stage", "objects"),
    [
        (
            "enqueue",
            [build.queue("q", capability={"cpu": 500}), build.group("j", 1, queue="q", min_resources={"cpu": 900})],
        ),
        ("eligibility", build.job("j", 1, gates=("g",))),
        ("reservation", [build.pod("old", "none", cpu=1, on="n1", terminating=True), *build.job("j", 1, cpu=1)]),
    ],
)
def test_each_stage_is_named(tmp_path, stage, objects):
    situation = explained(tmp_path, build.helm(), build.node("n1", cpu=1), objects)["situation"]
    assert (situation["stage"], situation["terminating"]) == (stage, ["ns/old"] * (stage == "reservation"))


def test_each_plugin_scores_the_winner_and_the_runners_up_as_things_stood_then(tmp_path):
    tiers = [{"name": "binpack", "arguments": {"binpack.weight": 2}}, {"name": "nodeorder", "arguments": LEAST_ONLY}]
    nodes = build.node("small", cpu=2), build.node("large", cpu=8), build.node("full", cpu=0)
    found = explained(
        tmp_path, build.config("allocate", tiers), *nodes, build.job("j", 2, cpu=1), subject="--pod ns/j-w-1"
    )
    placement = found["placement"]
    # The first pod has already gone to `small`, and the second has not.
    assert placement["scores"] == [
        {"node": "small", "total": 200.0, "plugins": {"binpack": 200.0, "nodeorder": 0.0}},
        {"node": "large", "total": 112.0, "plugins": {"binpack": 25.0, "nodeorder": 87.0}},
    ]
    assert (placement["basis"], placement["rejected"]) == ("score", {"Insufficient cpu": 1})


LEAST_ONLY = {"balancedresource.weight": 0}


def test_a_pod_that_waits_for_its_volume_was_placed_by_score_too(tmp_path):
    storage = StorageClass(name="sc", provisioner="disk", waits_for_consumer=True)
    claim = PersistentVolumeClaim(name="data", namespace="ns", storage_class="sc")
    nodes = build.node("n1", cpu=2), build.node("n2", cpu=4)
    found = explained(tmp_path, build.helm(), *nodes, storage, claim, build.job("j", 1, cpu=1, claims=("data",)))
    assert (found["waiting"]["reason"], found["situation"]["stage"]) == ("VolumeBinding", "reservation")
    assert (found["placement"]["decision"]["type"], len(found["placement"]["scores"])) == ("Reserve", 2)


def test_an_eviction_says_why_each_other_pod_stayed(tmp_path):
    nodes = [build.node(name, cpu=cpu) for name, cpu in (("n1", 3), ("n2", 2), ("n3", 2), ("n4", 1))]
    residents = [
        build.job("victim", 1, minimum=0, cpu=2, on="n1", priority=1),
        build.job("pinned", 1, minimum=0, cpu=1, on="n1", priority=1, preemptable=False),
        build.job("dearer", 1, minimum=0, cpu=2, on="n2", priority=5),
        build.job("pair", 2, minimum=0, cpu=1, on="n3", priority=1),
        build.job("tiny", 1, minimum=0, cpu=1, on="n4", priority=1),
    ]
    objects = *nodes, *map(build.priority_class, (1, 5, 9)), *residents, build.job("j", 1, cpu=2, priority=9)
    eviction = explained(tmp_path, build.helm(EVICTING), *objects, subject="--pod ns/victim-w-0")["eviction"]
    assert (eviction["decision"]["for_job"], eviction["claimed"]) == ("ns/j", {"cpu": 2000})
    assert (eviction["candidates"], eviction["protected"]) == (5, {"preemptable: false": 1})
    assert {spared["job"]: spared["why"] for spared in eviction["spared"]} == {
        "ns/pinned": "it is protected by preemptable: false",
        "ns/dearer": "evicting it would have worked too, but ns/dearer has a priority above 1",
        "ns/pair": "freeing its node instead of n1 would have worked too, but that would have evicted 2 pods instead "
        "of 1",
        "ns/tiny": "the evictable pods on its node would not have freed enough",
    }
    preemptor = answer("explain", tmp_path / "log.tephra", "--job", "ns/j")["placement"]
    assert (preemptor["basis"], preemptor["evicted"]) == ("eviction", ["ns/victim-w-0"])
    assert preemptor["elsewhere"] == [spared for spared in eviction["spared"] if spared["node"] != "n1"]
    assert (
        "With the victims gone, 1 node fitted"
        in tephra("replay", "explain", tmp_path / "log.tephra", "--job", "ns/j").stdout
    )


def full(count, **each):
    return [[build.node(f"n{i}", cpu=2), *build.job(f"r{i}", 1, cpu=2, on=f"n{i}", **each)] for i in range(count)]


ROOMY = build.node("n1", cpu=8)
PORT = Constraints(host_ports=(HostPort(port=80),))
ZONED = Constraints(node_selector=build.selector(**{build.ZONE: "a"}))
CAPPED = build.queue("q", capability=build.amounts(cpu=2))
REMEDIES = {
    "capability": (
        [ROOMY, CAPPED, build.job("j", 3, cpu=1, queue="q")],
        ["raise spec.capability of queue q from cpu 2 to cpu 3", "lower minMember from 3 to 2"],
    ),
    "weight": (
        [
            ROOMY,
            build.queue("q"),
            build.job("other", 8, minimum=1, cpu=1, on="n1"),
            build.job("j", 6, cpu=1, queue="q"),
        ],
        ["raise spec.weight of queue q from 1 to 3", "add 1 node like n1 (cpu 8)", "lower minMember from 6 to 4"],
    ),
    "a job ahead takes the first new node": (
        [*full(2), build.job("ahead", 1, cpu=2), build.job("j", 5, cpu=1)],
        ["add 4 nodes like n0 (cpu 2)"],
    ),
    "no node is large enough": ([ROOMY, build.job("j", 1, cpu=9)], ["add 1 node like n1 but larger (cpu 9)"]),
    "cordon": (
        [build.node("n1", cpu=1, cordoned=True), build.job("j", 1, cpu=1)],
        ["uncordon n1", "add 1 node like n1 (cpu 1)"],
    ),
    "selector": (
        [ROOMY, build.job("j", 1, constraints=ZONED)],
        [f"add 1 node like n1 but with {build.ZONE}=a (cpu 8)", f"drop the node selector {build.ZONE}=a"],
    ),
    "taint": ([build.node("n1", taints=(Taint(key="k", value="v"),)), build.job("j", 1)], ["tolerate the taint k=v"]),
    "port": (
        [ROOMY, build.job("j", 2, cpu=1, constraints=PORT)],
        ["add 1 node like n1 (cpu 8)", "drop the host port 80", "lower minMember from 2 to 1"],
    ),
    "network": (
        [
            *(build.node(name, cpu=1) for name in "ab"),
            *(HyperNode(name=f"rack-{name}", tier=1, nodes=(name,)) for name in "ab"),
            build.group("j", 2, network=NetworkLimit(tier=1)),
            build.job("j", 2, cpu=1)[1:],
        ],
        ["add 1 node like a (cpu 1) to rack-a", "allow it to span network tier 2", "lower minMember from 2 to 1"],
    ),
    "gate": ([ROOMY, build.job("j", 1, gates=("g",))], ["remove the scheduling gate g"]),
    "closed": ([ROOMY, build.queue("q", state="Closed"), build.job("j", 1, queue="q")], ["open queue q"]),
    "two at once": (
        [*full(1, queue="q"), CAPPED, build.job("j", 1, cpu=2, queue="q")],
        ["raise spec.capability of queue q from cpu 2 to cpu 4, and add 1 node like n0 (cpu 2)"],
    ),
    "nothing": ([ROOMY, build.job("j", 1, cpu=1)[1:]], []),
}


@pytest.mark.parametrize("case", REMEDIES)
def test_each_suggestion_is_the_least_of_its_kind_and_works_in_tephra_schedule(tmp_path, case):
    objects, texts = REMEDIES[case]
    remedies = explained(tmp_path, build.helm(EVICTING), *objects)["remedies"]
    assert [remedy["text"] for remedy in remedies] == texts
    for remedy in remedies:
        (tmp_path / "change.json").write_text(json.dumps(remedy["manifests"]))
        decided = json_lines("schedule", tmp_path / "change.json", "--from", tmp_path / "log.tephra")
        assert (
            len({d["pod"] for d in decided if d["type"] in ("Bind", "Reserve") and d["job"] == "ns/j"})
            >= remedy["pods"]
            > 0
        )


def test_the_limit_of_an_ancestor_or_a_namespace_is_raised_too(tmp_path):
    tree = [{"name": "gang"}, {"name": "resourcequota"}, {"name": "capacity", "enableHierarchy": True}]
    queues = build.queue("top", capability={"cpu": 2000}), *(build.queue(name, parent="top") for name in "ab")
    jobs = build.job("sibling", 1, cpu=1, on="n1", queue="b"), build.job("j", 1, cpu=2, queue="a")
    quota = ResourceQuota(name="rq", namespace="small", hard={"cpu": 1000})
    asking = build.group("k", 1, namespace="small", min_resources={"cpu": 3000})
    found = explained(tmp_path, build.config("enqueue, allocate", tree), ROOMY, *queues, *jobs, quota, asking)
    assert found["situation"]["nodes"]["room"]["cpu"]["queue_has_left"] == 1000
    assert [remedy["text"] for remedy in found["remedies"]] == [
        "raise spec.capability of queue top from cpu 2 to cpu 3"
    ]
    [remedy] = answer("explain", tmp_path / "log.tephra", "--job", "small/k")["remedies"]
    assert remedy["text"] == "raise the ResourceQuota small/rq from cpu 1 to cpu 3"


def test_a_job_that_needs_a_rack_is_told_which_and_a_placed_one_is_scored_within_its_own(tmp_path):
    racks = EXAMPLES / "topology"
    tephra(
        "schedule",
        racks / "cluster.yaml",
        racks / "jobs.yaml",
        "--config",
        racks / "scheduler.yaml",
        "--log",
        tmp_path / "log",
    )
    found = answer("explain", tmp_path / "log", "--job", "tensor")
    assert found["waiting"]["details"]["domain"] == "rack-c"
    assert any(re.fullmatch("add 1 node like .* to rack-c", remedy["text"]) for remedy in found["remedies"])
    placement = answer("explain", tmp_path / "log", "--job", "pipeline")["placement"]
    assert (placement["fitting"], placement["rejected"]) == (2, {"OutsideDomain": 4})


def test_it_says_when_other_pods_come_first(tmp_path):
    explained(tmp_path, build.helm(), *full(1), build.job("ahead", 1, cpu=2), build.job("j", 2, minimum=1, cpu=2))
    text = tephra("replay", "explain", tmp_path / "log.tephra", "--pod", "ns/j-w-1").stdout
    text = flat(text)
    assert "Its job is blocked by ns/j-w-0" in text
    assert "add 2 nodes like n0 (cpu 2): Tephra would bind 1 pod, after placing 1 pod of other jobs" in text


def test_a_queue_that_does_not_exist_has_nothing_left_and_was_never_added(tmp_path):
    found = explained(tmp_path, build.helm(), ROOMY, build.job("j", 1, cpu=1, queue="typo"), build.job("k", 1)[1:])
    assert found["situation"]["nodes"]["room"]["cpu"]["queue_has_left"] is None
    changed = answer("diff", tmp_path / "log.tephra")["objects"]
    assert [one["name"] for one in changed if "does not exist" in str(one["fields"])] == ["typo", "ns/k"]


def test_a_job_with_no_pods_yet_is_told_what_would_admit_it(tmp_path):
    group = build.group("j", 2, queue="q", min_resources=build.amounts(cpu=4))
    remedies = explained(tmp_path, build.helm(), ROOMY, CAPPED, group)["remedies"]
    assert [(remedy["text"], remedy["result"]) for remedy in remedies] == [
        ("raise spec.capability of queue q from cpu 2 to cpu 4", "admitted"),
        (
            "lower minMember from 2 to 1, and lower minResources to match; in a Volcano Job, lower only minAvailable",
            "admitted",
        ),
    ]
    assert (
        "What would"
        not in tephra("replay", "explain", tmp_path / "log.tephra", "--job", "ns/j", "--no-suggestions").stdout
    )


@pytest.mark.parametrize("scenario", SCENARIO_NAMES)
def test_every_scenario_can_be_explained(scenario):
    """Whatever the plugins, their scores add up to the total that chose the node."""
    world = played(scenario)
    seeker = HistorySeeker(world.run)
    moves = [*of_type(world.decisions, Evict)[:1], *of_type(world.decisions, Bind | Reserve)[-1:]]
    for move in moves:
        found, _ = explain_job(seeker, Subject("pod", move.pod), Moment(move.session), suggest=False)
        assert_shown(found)
        if isinstance(move, Evict):
            assert move.pod in found.eviction.victims
            assert not any("did not try" in spared.why for spared in found.eviction.spared)
        else:
            assert found.placement.scores[0].node == move.node
            assert all(s.total == pytest.approx(sum(s.plugins.values())) for s in found.placement.scores)
    for job in [job for job in world.engine.cluster.jobs.values() if job.reason][:1]:
        found, _ = explain_job(seeker, Subject("job", job.key), Moment(world.engine.position.session))
        assert found.waiting.reason == job.reason
        assert_shown(found)
    assert seeker.notes == []
