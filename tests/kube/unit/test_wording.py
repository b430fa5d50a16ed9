"""What tenants are shown."""

from random import Random

import pytest

from tephra_daemon.kube.act import statuses
from tephra_daemon.kube.act.redaction import redact_other_namespaces
from tephra_daemon.kube.act.statuses import WaitReason
from tests.support import build
from tests.support.world import World, binds

HIDDEN = "a workload in another namespace"


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("frees capacity for rival/big.run-2: priority 9", f"frees capacity for {HIDDEN}: priority 9"),
        ("moves to n0, so that rival/big can start", f"moves to n0, so that {HIDDEN} can start"),
        ("held for rival/a, rival/b.", f"held for {HIDDEN}, {HIDDEN}."),
        ("(rival/a) and mine/a", f"({HIDDEN}) and mine/a"),
        ("needs nvidia.com/gpu 1; 2/3 fit; gate acme/wait", "needs nvidia.com/gpu 1; 2/3 fit; gate acme/wait"),
    ],
)
def test_other_namespaces_are_not_named(text, shown):
    assert redact_other_namespaces(text, "mine", {"mine", "rival", "com"}) == shown


def test_a_condition_follows_its_message_and_keeps_the_time_since_which_the_pod_waits():
    first = statuses.pod_condition({}, WaitReason("NoNodeFits", "0 of 2 nodes fit"), "then")
    assert statuses.pod_condition(first, WaitReason("NoNodeFits", "0 of 2 nodes fit"), "now") is None
    second = statuses.pod_condition(first, WaitReason("NoNodeFits", "0 of 3 nodes fit"), "now")
    assert (second["message"], second["lastTransitionTime"]) == ("NoNodeFits: 0 of 3 nodes fit", "then")
    assert statuses.pod_condition(second, WaitReason("QueueCapability", ""), "now")["reason"] == "QueueCapability"


@pytest.mark.parametrize("lends", [True, False])
@pytest.mark.parametrize("plugin", ["proportion", "capacity"])
def test_a_pod_is_unschedulable_exactly_if_more_nodes_would_start_it(plugin, lends):
    seen = set()
    for seed in range(150):
        world = one_job_waits_on_a_full_cluster(Random(seed), plugin, lends)
        reason = world.engine.cluster.jobs["ns/waits"].reason
        if reason is None or reason == "Reserved":
            continue
        shown = statuses.pod_condition({}, WaitReason(reason, ""), "now")["reason"]
        world.put([build.node(f"more-{i}", gpu=8) for i in range(8)])
        assert (shown == "Unschedulable") == ("waits-w-0" in binds(world.schedule())), (seed, reason)
        seen.add(reason)
    assert seen >= {"QueueCapability", "QueueShare"}


def one_job_waits_on_a_full_cluster(random, plugin, lends):
    def gpus(*choices):
        return build.amounts(gpu=amount) if (amount := random.choice(choices)) else {}

    actions = random.choice(["enqueue, allocate, backfill", "enqueue, allocate, preempt, reclaim", "allocate"])
    ours = build.queue("ours", capability=gpus(0, 0, 8, 16), deserved=gpus(0, 4), guarantee=gpus(0, 0, 4))
    theirs = build.queue("theirs", weight=random.choice([1, 3]), deserved=gpus(0, 8), guarantee=gpus(0, 0, 4))
    holders = random.choice([("ours", "ours"), ("ours", "theirs"), ("theirs", "theirs")])
    least = gpus(0, 4) or None
    running = [build.job(f"r{i}", 1, gpu=4, on="n1", queue=q, min_resources=least) for i, q in enumerate(holders)]
    size = random.choice([1, 4, 8])
    waits = build.job("waits", 1, gpu=size, queue="ours", min_resources=gpus(0, size) or None)
    plugins = f"{random.choice(['', 'overcommit'])} predicates {plugin}"
    config = build.config(actions, "priority gang", plugins, lendShares=lends)
    world = World(config, build.node("n1", gpu=8), ours, theirs, running, waits)
    world.schedule()
    return world


def test_a_job_for_which_capacity_is_reserved_lacks_nodes_and_is_told_of_a_new_start():
    first = statuses.pod_condition({}, WaitReason("RoomKept", "by noon"), "then")
    assert first["reason"] == "Unschedulable"
    assert statuses.pod_condition(first, WaitReason("RoomKept", "by noon"), "now") is None
    assert statuses.pod_condition(first, WaitReason("RoomKept", "by dusk"), "now")["message"] == "RoomKept: by dusk"


def test_a_groups_own_conditions_are_replaced_and_those_of_others_kept():
    world = World(build.helm(), build.node("n1", cpu=4), build.job("job", 2, cpu=1, on="n1"))
    world.schedule()
    job, foreign = world.engine.cluster.jobs["ns/job"], {"type": "Audited", "status": "True"}
    shown = {"phase": "Inqueue", "conditions": [{"type": "Unschedulable", "status": "True"}, foreign]}
    patch = statuses.group_status(shown, job, job.phase, None, 7, "now")
    assert (patch["phase"], patch["running"]) == ("Running", 2)
    assert [condition["type"] for condition in patch["conditions"]] == ["Audited", "Scheduled"]
    assert statuses.group_status(shown | patch, job, job.phase, None, 8, "later") is None


def test_a_queue_shows_exactly_what_it_and_its_children_use():
    queues = build.queue("parent"), build.queue("child", parent="parent")
    job = build.job("job", 3, queue="child", on="n1", cpu="500m", memory="1025Mi")
    world = World(build.helm(), build.node("n1", cpu=4, memory="8Gi"), *queues, job)
    world.schedule()
    totals = statuses.queue_totals(world.engine.cluster)
    assert totals["root"][1] == totals["parent"][1] == totals["child"][1]
    patch = statuses.queue_status({"state": "Open", "allocated": {build.GPU: "8"}}, *totals["child"])
    assert patch == {"running": 1, "allocated": {"cpu": "1500m", "memory": "3075Mi", "pods": "3", build.GPU: None}}
