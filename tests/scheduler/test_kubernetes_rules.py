"""Where Tephra must do as the API server, kube-scheduler and Volcano's controllers do: from manifests to decisions."""

import json
from itertools import permutations

import pytest
from msgspec.structs import replace

from tephra_daemon.engine import Engine
from tephra_daemon.scheduler.config.parser import parse_config
from tephra_events import Evict, InputError, JobStatus, Taint, read_manifests, to_object
from tests.support import build
from tests.support.world import World, binds, evicted, of_type

EVICTING = "enqueue, allocate, preempt, reclaim"
CONFIGS = {
    "without pdb": build.helm(EVICTING),
    "with pdb": build.config(EVICTING, "priority gang:-enablePreemptable pdb", "predicates proportion"),
    "with pdb off": build.config(EVICTING, "priority pdb:-enablePreemptable:-enableReclaimable", "proportion"),
    "gang actions": build.helm("enqueue, allocate, gangpreempt, gangreclaim"),
}


def manifest(kind, name, metadata=None, **rest):
    return {"kind": kind, "metadata": {"name": name, "namespace": "ns", **(metadata or {})}, **rest}


def pod(name, metadata=None, cpu=1, status=None, **spec):
    containers = [{"name": "main", "resources": {"requests": {"cpu": cpu}}}]
    return manifest(
        "Pod", name, metadata, spec={"schedulerName": "volcano", "containers": containers} | spec, status=status
    )


def read(tmp_path, *manifests):
    (tmp_path / "all.json").write_text(json.dumps({"kind": "List", "items": manifests}))
    return read_manifests([tmp_path / "all.json"]).objects


def budget(selector, allowed, name="budget", metadata=None, **head):
    spec, status = {"selector": selector}, {"disruptionsAllowed": allowed}
    return to_object(manifest("PodDisruptionBudget", name, metadata, spec=spec, status=status, **head))


LOW = {"matchLabels": {"job": "low"}}


@pytest.mark.parametrize("config", CONFIGS)
@pytest.mark.parametrize("queue", ["default", "other"])
@pytest.mark.parametrize(
    ("budgets", "goes"),
    [
        ([budget(LOW, 1)], True),
        ([budget(LOW, 0)], False),
        ([budget({}, 0)], False),
        ([budget(None, 0)], True),
        ([budget({}, 0, apiVersion="policy/v1beta1")], True),
        ([budget({}, 0, metadata={"namespace": "elsewhere"})], True),
        ([budget(LOW, 5), budget({}, 5, "second")], False),
        ([budget(LOW, 1, metadata={"generation": 2})], False),
    ],
    ids=["allowed", "spent", "empty", "null", "empty in beta", "other namespace", "two", "outdated status"],
)
def test_no_victim_is_chosen_that_the_eviction_api_would_refuse(config, queue, budgets, goes):
    low = build.job("low", 2, minimum=1, cpu=2, on="n1", priority=1)
    high = build.job("high", 1, cpu=2, priority=9, queue=queue)
    world = World(CONFIGS[config], build.node("n1", cpu=4), build.queue("other"), *map(build.priority_class, (1, 9)))
    world.put(low, high, budgets)
    assert len(evicted(world.schedule())) == goes
    for found in budgets:
        world.delete(found.kind, found.key)
    world.schedule()
    assert len(evicted(world.decisions)) == 1


@pytest.mark.parametrize("queue", ["default", "other"])
@pytest.mark.parametrize(("protects", "victims"), [(True, []), (False, ["low-w-0"])])
def test_a_job_on_its_last_retry_is_not_evicted_unless_the_setting_says_so(queue, protects, victims):
    config = build.helm(EVICTING, "capacity", protectLastRetry=protects)
    queues = build.queue("other", deserved=build.amounts(cpu=2)), build.queue("default")
    low = build.job("low", 1, cpu=2, on="n1", priority=1, essential=True, last_retry=True)
    world = World(config, build.node("n1", cpu=2), *queues, *map(build.priority_class, (1, 9)), low)
    world.put(build.job("high", 1, cpu=2, priority=9, queue=queue))
    assert evicted(world.schedule()) == victims
    assert ("protected: 1 by maxRetry" in of_type(world.decisions, JobStatus)[-1].message) == protects


@pytest.mark.parametrize("group_goes_first", [False, True])
def test_a_victim_whose_pods_are_replaced_before_it_restarts_keeps_its_share_throughout(group_goes_first):
    first = build.job("first", 4, minimum=1, cpu=1, on="n1", essential=True)
    second = build.job("second", 4, minimum=1, cpu=1, queue="other", essential=True)
    world = World(build.helm(EVICTING), build.node("n1", cpu=4), build.queue("other"), first, second)
    assert len(evicted(world.schedule())) == 4
    world.next_round()
    world.next_round()

    going = [("Pod", pod.key) for pod in first[1:]]
    going.insert(0 if group_goes_first else len(going), ("PodGroup", "ns/first"))
    for kind, key in going:
        world.delete(kind, key)
        world.schedule()
    world.put(build.job("first", 4, minimum=1, cpu=1, essential=True))
    assert len(binds(world.schedule())) == 2
    assert len(evicted(world.decisions)) == 4
    assert world.engine.checkpoint().restarts == {}


def phases(world, job):
    return [status.phase for status in of_type(world.decisions, JobStatus) if status.job == f"ns/{job}"]


def preempted_gang():
    low, high = build.job("low", 3, cpu=1, on="n1", priority=1), build.job("high", 1, cpu=3, priority=9)
    world = World(build.helm(EVICTING), build.node("n1", cpu=3), *map(build.priority_class, (1, 9)), low, high)
    assert len(evicted(world.schedule())) == 3
    return world


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_evictions_that_are_refused_in_any_order_change_no_phase(order):
    world = preempted_gang()
    evictions = of_type(world.decisions, Evict)
    for index in order:
        world.refuse(evictions[index])
        world.schedule()
    assert phases(world, "low") == []


@pytest.mark.parametrize("last_phase", ["Running", "Failed", "Succeeded"])
def test_a_gang_keeps_its_phase_while_its_pods_go_one_by_one(last_phase):
    world = preempted_gang()
    victims = world.model.members("ns/low")
    for fields in ({}, {"phase": last_phase}):
        for victim in victims:
            world.put(replace(victim, terminating=True, **fields))
            world.schedule()
    for victim in victims[:-1]:
        world.delete("Pod", victim.key)
        world.schedule()
    assert phases(world, "low") == []


def test_a_gang_is_unknown_once_it_is_seen_to_run_below_its_minimum():
    world = preempted_gang()
    first, *others = of_type(world.decisions, Evict)
    world.put(replace(world.model.pods[first.pod], terminating=True))
    for evict in others:
        world.refuse(evict)
    world.schedule()
    assert phases(world, "low") == ["Unknown"]


@pytest.mark.parametrize(
    ("operator", "value", "tolerated"),
    [("Gt", "950", True), ("Gt", "900", False), ("Gt", "high", False), ("Lt", "80", True), ("Lt", "1000", False)],
)
def test_a_toleration_compares_a_taints_value_as_a_number(operator, value, tolerated):
    waiting = to_object(pod("p", tolerations=[{"key": "sla", "operator": operator, "value": "900"}]))
    world = World(build.helm(), build.node("n1", cpu=4, taints=(Taint(key="sla", value=value),)), waiting)
    assert bool(binds(world.schedule())) == tolerated


@pytest.mark.parametrize(
    ("asked", "held", "infeasible", "counted"), [(4, 60, False, 60), (60, 4, False, 60), (60, 4, True, 4)]
)
def test_a_pod_that_is_resized_as_a_whole_counts_as_the_most_that_it_may_hold(asked, held, infeasible, counted):
    conditions = [{"type": "PodResizePending", "reason": "Infeasible"}] * infeasible
    status = {"resources": {"requests": {"cpu": held}}, "allocatedResources": {"cpu": held}, "conditions": conditions}
    resized = to_object(pod("p", resources={"requests": {"cpu": asked}}, status=status))
    assert resized.requests == {"cpu": counted * 1000}


GATE = "scheduling.volcano.sh/queue-allocation-gate"


@pytest.mark.parametrize(
    ("asks", "gates", "bound"), [("true", [GATE], True), (None, [GATE], False), ("true", [GATE, "a/b"], False)]
)
def test_only_the_queue_allocation_gate_of_a_pod_that_asks_for_it_is_the_schedulers_to_remove(asks, gates, bound):
    gated = to_object(pod("p", {"annotations": {GATE: asks}}, schedulingGates=[{"name": name} for name in gates]))
    assert bool(binds(World(build.helm(), build.node("n1", cpu=4), gated).schedule())) == bound


def owned(name, annotations=None, **rest):
    reference = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "7", "controller": True}
    return pod(name, {"ownerReferences": [reference], "annotations": annotations}, **rest)


def workload(kind, minimum, replicas=None, annotations=None):
    template = pod("", cpu=4) | {"metadata": {"annotations": annotations}}
    metadata = {"uid": "7", "annotations": {"scheduling.volcano.sh/group-min-member": str(minimum)}}
    spec = {"replicas": replicas, "parallelism": replicas, "template": template} if replicas else {}
    return manifest(kind, "web", metadata, spec=spec)


@pytest.mark.parametrize(("room", "bound"), [(2, 0), (3, 3)])
def test_the_pods_of_an_export_are_the_gang_that_their_owner_asks_for(tmp_path, room, bound):
    objects = read(tmp_path, *(owned(f"web-{i}") for i in range(3)), workload("ReplicaSet", 3))
    world = World(build.helm(), build.node("n1", cpu=room), objects)
    assert len(binds(world.schedule())) == bound
    assert list(world.engine.cluster.jobs) == ["ns/podgroup-7"]


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_the_oldest_pod_decides_an_implied_groups_queue_as_pods_come_and_go(tmp_path, order):
    pods = [owned(f"web-{i}", {"scheduling.volcano.sh/queue-name": f"q{i}"}) for i in range(3)]
    *pods, _ = read(tmp_path, *pods, workload("ReplicaSet", 3))
    world = World(build.helm(), [replace(pods[i], created_us=i) for i in order])
    for oldest in range(3):
        world.schedule()
        for engine in (world.engine, Engine(world.engine.checkpoint())):
            assert engine.cluster.jobs["ns/podgroup-7"].queue.name == f"q{oldest}"
        world.delete("Pod", f"ns/web-{oldest}")
    assert world.engine.cluster.jobs == {}


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "Job", "given pods"])
@pytest.mark.parametrize(
    ("mode", "tier", "bound"), [("hard", "1", 0), (None, "1", 0), ("Soft", "1", 2), ("hard", "2", 2)]
)
def test_a_group_that_tephra_makes_has_the_topology_that_its_pods_ask_for(tmp_path, kind, mode, tier, bound):
    asked = {"volcano.sh/network-topology-mode": mode, "volcano.sh/network-topology-highest-tier": tier}
    given = [owned("a", asked, cpu=4), owned("b", asked, cpu=4), workload("ReplicaSet", 2)]
    racks = [build.hypernode(f"r{i}", 1, f"n{i}") for i in (1, 2)] + [build.hypernode("row", 2, children=("r1", "r2"))]
    objects = read(tmp_path, *(given if kind == "given pods" else [workload(kind, 2, 2, asked)]))
    world = World(build.helm(), build.node("n1", cpu=4), build.node("n2", cpu=4), racks, objects)
    assert len(binds(world.schedule())) == bound


@pytest.mark.parametrize("namespace_first", [True, False])
def test_a_job_that_names_no_queue_is_in_its_namespaces(tmp_path, namespace_first):
    annotations = {"scheduling.volcano.sh/queue-name": "small"}
    namespace = to_object({"kind": "Namespace", "metadata": {"name": "ns", "annotations": annotations}})
    chosen = pod("chosen", {"annotations": {"scheduling.volcano.sh/queue-name": "default"}})
    jobs = read(tmp_path, pod("bare", cpu=4), chosen, workload("Deployment", 1, 1))
    world = World(build.helm(), build.node("n1", cpu=64), build.queue("small", capability=build.amounts(cpu=1)))
    world.put(*([namespace, jobs] if namespace_first else [jobs, namespace]))
    assert list(binds(world.schedule())) == ["chosen"]
    world.delete("Namespace", "ns")
    assert len(binds(world.schedule())) == 2


def test_only_the_selected_nodes_are_used_or_shared_out():
    nodes = [build.node(name, cpu=2, labels={"pool": name}) for name in ("train", "serve", "web")]
    others = build.pod("theirs", "", cpu=1, on="web", scheduler="default-scheduler")
    world = World(build.helm(nodeSelector=["pool:train", "pool: serve"]), nodes, others)
    world.put(build.job("job", 4, minimum=1, cpu=2))
    assert sorted(binds(world.schedule()).values()) == ["serve", "train"]
    assert world.engine.cluster.total()["cpu"] == Engine(world.engine.checkpoint()).cluster.total()["cpu"] == 4000

    world.put(build.node("new", cpu=2, labels={"pool": "web"}))
    assert binds(world.schedule()) == {}
    world.put(build.node("new", cpu=2, labels={"pool": "train"}))
    assert list(binds(world.schedule()).values()) == ["new"]
    world.delete("Pod", others.key)
    world.configure(build.helm())
    assert list(binds(world.schedule()).values()) == ["web"]


@pytest.mark.parametrize("text", ["pool=train", "pool:", ":train", "a:b,c:d"])
def test_a_node_selector_that_volcano_would_ignore_is_refused(text):
    with pytest.raises(InputError, match=r"tephra\.nodeSelector: expected one label and its value"):
        parse_config(build.helm(nodeSelector=[text]))
