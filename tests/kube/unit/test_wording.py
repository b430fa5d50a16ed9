"""What tenants are shown."""

import pytest

from tephra_daemon.kube.act import statuses
from tephra_daemon.kube.act.redaction import redact_other_namespaces
from tephra_daemon.kube.act.statuses import WaitReason
from tests.support import build
from tests.support.world import World

HIDDEN = "a workload in another namespace"


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("makes room for rival/big.run-2: priority 9", f"makes room for {HIDDEN}: priority 9"),
        ("held for rival/a, rival/b.", f"held for {HIDDEN}, {HIDDEN}."),
        ("(rival/a) and mine/a", f"({HIDDEN}) and mine/a"),
        ("needs nvidia.com/gpu 1; 2/3 fit; gate acme/wait", "needs nvidia.com/gpu 1; 2/3 fit; gate acme/wait"),
    ],
)
def test_other_namespaces_are_not_named(text, shown):
    assert redact_other_namespaces(text, "mine", {"mine", "rival", "com"}) == shown


def test_a_condition_changes_with_its_reason_and_not_with_its_numbers():
    first = statuses.pod_condition({}, WaitReason("NoNodeFits", "0 of 2 nodes fit"), "then")
    assert statuses.pod_condition(first, WaitReason("NoNodeFits", "0 of 3 nodes fit"), "now") is None
    second = statuses.pod_condition(first, WaitReason("NeverFits", "too large"), "now")
    assert (second["reason"], second["lastTransitionTime"]) == ("Unschedulable", "then")
    assert statuses.pod_condition(second, WaitReason("QueueShare", ""), "now")["reason"] == "QueueShare"


def test_a_job_for_which_room_is_kept_lacks_nodes_and_is_told_of_a_new_start():
    first = statuses.pod_condition({}, WaitReason("RoomKept", "by noon"), "then")
    assert first["reason"] == "Unschedulable"
    assert statuses.pod_condition(first, WaitReason("RoomKept", "by noon"), "now") is None
    assert statuses.pod_condition(first, WaitReason("RoomKept", "by dusk"), "now")["message"] == "RoomKept: by dusk"


def test_a_groups_own_conditions_are_replaced_and_those_of_others_kept():
    world = World(build.helm(), build.node("n1", cpu=4), build.job("job", 2, cpu=1, on="n1"))
    world.schedule()
    job, foreign = world.engine.cluster.jobs["ns/job"], {"type": "Audited", "status": "True"}
    shown = {"phase": "Inqueue", "conditions": [{"type": "Unschedulable", "status": "True"}, foreign]}
    patch = statuses.group_status(shown, job, None, 7, "now")
    assert (patch["phase"], patch["running"]) == ("Running", 2)
    assert [condition["type"] for condition in patch["conditions"]] == ["Audited", "Scheduled"]
    assert statuses.group_status(shown | patch, job, None, 8, "later") is None


def test_a_queue_shows_exactly_what_it_and_its_children_hold():
    queues = build.queue("parent"), build.queue("child", parent="parent")
    job = build.job("job", 3, queue="child", on="n1", cpu="500m", memory="1025Mi")
    world = World(build.helm(), build.node("n1", cpu=4, memory="8Gi"), *queues, job)
    world.schedule()
    totals = statuses.queue_totals(world.engine.cluster)
    assert totals["root"][1] == totals["parent"][1] == totals["child"][1]
    patch = statuses.queue_status({"state": "Open", "allocated": {build.GPU: "8"}}, *totals["child"])
    assert patch == {"running": 1, "allocated": {"cpu": "1500m", "memory": "3075Mi", "pods": "3", build.GPU: None}}
