"""The fields of manifests that plugins read."""

import pytest
import yaml

from tephra_events import InputError
from tephra_events.manifests import to_object
from tephra_events.model.constraints import FitStrategy, NodeGroups
from tephra_events.model.objects import Portion
from tephra_events.model.times import MINUTE_US, parse_time
from tests.support import build


def read(kind, text="", **annotations):
    given = yaml.safe_load(text) or {}
    named = {key.replace("_", "-").replace("v-", "volcano.sh/", 1): value for key, value in annotations.items()}
    return to_object(
        {"kind": kind, **given, "metadata": {"name": "x", "annotations": named, **given.get("metadata", {})}}
    )


@pytest.mark.parametrize(
    ("spec", "annotation", "minutes"),
    [
        ("{activeDeadlineSeconds: 600}", "", 10),
        ("{activeDeadlineSeconds: 600}", "5m", 5),
        ("{}", "1h30m", 90),
        ("{}", "soon", 0),
    ],
)
def test_a_run_time_is_the_shorter_of_the_deadline_and_the_annotation(spec, annotation, minutes):
    assert read("Pod", f"spec: {spec}", **{"tephra/run-time": annotation}).run_time_us == (minutes * MINUTE_US or None)


def test_a_cooldown_runs_from_when_the_pod_was_scheduled_and_its_label_comes_first():
    text = """
    metadata: {labels: {volcano.sh/cooldown-time: 2m}}
    status: {conditions: [{type: PodScheduled, status: "True", lastTransitionTime: "2026-01-01T00:00:00Z"}]}
    """
    assert read("Pod", text, v_cooldown_time="1h").cooldown_until_us == parse_time("2026-01-01T00:02:00Z")


@pytest.mark.parametrize(
    ("text", "time_us"),
    [
        ("1970-01-01T00:00:05Z", 5_000_000),
        ("1970-01-01T02:00:05.25+02:00", 5_250_000),
        ("1970-01-01T00:00:05", None),
        ("1767225600", None),
        ("yesterday", None),
        ("", None),
    ],
)
def test_a_checkpoint_time_that_is_not_rfc_3339_counts_as_absent(text, time_us):
    assert read("Pod", v_last_checkpoint_time=text).checkpointed_us == time_us


def test_only_a_mark_makes_a_pod_revocable():
    marks = [
        {},
        {"v_preemptable": "true"},
        {"v_revocable_zone": "*"},
        {"v_revocable_zone": "a", "v_preemptable": "true"},
    ]
    assert [read("Pod", **mark).constraints.revocable for mark in marks] == [False, True, True, False]


@pytest.mark.parametrize(
    ("weights", "expected"), [('{"cpu": 2}', (("cpu", 2),)), ("[", ()), ('{"cpu": "a"}', ()), ("[]", ())]
)
def test_a_pods_own_strategy_with_bad_weights_scores_nothing(weights, expected):
    found = read("Pod", v_resource_strategy_scoring_type="MostAllocated", v_resource_strategy_weight=weights)
    assert found.constraints.fit_strategy == FitStrategy(most_allocated=bool(expected), weights=expected)


def test_a_groups_annotations_and_quota_names():
    group = read(
        "PodGroup",
        "spec: {minResources: {cpu: 1, requests.cpu: 1500m, count/pods: 2}}",
        v_sla_waiting_time="0s",
        sla_waiting_time="3m",
        v_jdb_min_available="30%",
        v_task_topology_affinity="ps,worker;chief",
    )
    assert (group.min_resources, group.min_quota) == ({"cpu": 1000}, {"requests.cpu": 1500, "count/pods": 2})
    assert (group.sla_wait_us, group.min_available) == (3 * MINUTE_US, Portion(amount=30, percent=True))
    assert group.role_affinity == (("ps", "worker"), ("chief",))


@pytest.mark.parametrize(("path", "weights"), [("root/eng/dev", "1/2.5/0"), ("eng/dev", "2.5")])
def test_a_queues_path_may_leave_out_the_root(path, weights):
    assert read("Queue", v_hierarchy=path, v_hierarchy_weights=weights).hierarchy == (("eng", 2.5), ("dev", 1.0))


def test_a_queues_strategy_and_groups():
    groups = "{nodeGroupAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [g]}}"
    queue = read("Queue", f"spec: {{dequeueStrategy: fifo, affinity: {groups}}}")
    assert (queue.fifo, queue.node_groups) == (True, NodeGroups(forbidden=("g",)))


def test_budgets_quotas_and_usage():
    budget = read(
        "PodDisruptionBudget",
        "{spec: {selector: {matchLabels: {a: b}}}, status: {disruptionsAllowed: 2, disruptedPods: {p: t}}}",
    )
    assert (len(budget.selector), budget.allowed, budget.disrupted) == (1, 2, ("p",))
    assert read("ResourceQuota", "spec: {hard: {limits.cpu: 2, pods: 3}}").hard == {"limits.cpu": 2000, "pods": 3}
    with pytest.raises(InputError, match=r"cpu\.n1: expected a number from 0 to 100"):
        read("NodeUsage", "{measuredAt: '2026-01-01T00:00:00Z', cpu: {n1: 101}}")


def test_a_hypernodes_members():
    text = """
    spec:
      tier: 2
      tierName: spine
      members:
        - {type: Node, selector: {exactMatch: {name: n1}}}
        - {type: Node, selector: {regexMatch: {pattern: ^gpu}}}
        - {type: Node, selector: {labelMatch: {matchLabels: {a: b}}}}
        - {type: HyperNode, selector: {exactMatch: {name: rack}}}
    """
    found = read("HyperNode", text)
    assert (found.tier, found.tier_name, found.nodes, found.patterns, found.children) == (
        2,
        "spine",
        ("n1",),
        ("^gpu",),
        ("rack",),
    )
    assert found.selectors == (build.selector(a="b"),)


@pytest.mark.parametrize(
    ("kind", "spec", "complaint"),
    [
        ("HyperNode", "{}", "spec.tier: is required"),
        ("HyperNode", "{tier: 1, members: [{type: Rack}]}", "not one of Node, HyperNode"),
        ("HyperNode", "{tier: 1, members: [{type: Node, selector: {}}]}", "exactly one of"),
        ("HyperNode", "{tier: 1, members: [{type: HyperNode, selector: {regexMatch: {pattern: a}}}]}", "only be named"),
        ("PodGroup", "{networkTopology: {highestTierAllowed: 1, highestTierName: a}}", "together"),
        ("PodGroup", "{networkTopology: {highestTier: 1}}", "did you mean 'highestTier"),
        ("PodGroup", "{subGroupPolicy: [{networkTopology: {mode: firm}}]}", "not one of hard, soft"),
    ],
)
def test_network_terms_that_make_no_sense_are_refused(kind, spec, complaint):
    with pytest.raises(InputError, match=complaint):
        read(kind, f"spec: {spec}")
