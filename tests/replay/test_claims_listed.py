"""DRA and NUMA in `get`, `state`, `story`, `schedule`, `simulate` and the metrics."""

import json

import pytest
from msgspec.structs import replace

from tephra_daemon.service.metrics import Metrics
from tephra_events.manifests.writers import to_manifest
from tests.replay import sharing
from tests.replay.asking import flat, json_lines, saved, tephra
from tests.replay.claiming import NODES, numa_node, scheduled, with_made_claim
from tests.support import build, dra
from tests.support.dra import DRIVER, GPUS


@pytest.fixture(scope="module")
def world():
    fabric = dra.pool("fabric", "link", driver="nic", access=dra.in_zone("a"), slice_count=2)
    claims = [dra.claim("s"), dra.claim("bad", dra.option(device_class="gone")), dra.template("t", dra.option(count=2))]
    sharers = build.job("a", 2, **dra.pinning(3), **dra.naming("s"))
    return scheduled([NODES[0], dra.numatopology("n1", 8, 8), fabric, claims, sharers], [])


@pytest.fixture(scope="module")
def log(world, tmp_path_factory):
    return saved(world, tmp_path_factory.mktemp("claims"))


@pytest.mark.parametrize(
    ("words", "rows"),
    [
        ("devices n1", "n1 g0 InUse gpu ns/a-w-0 and 1 more n1 g1 Idle gpu <none>"),
        ("devices nic/fabric/g0", f"{build.ZONE}=a g0 Unusable <none> <none>"),
        ("deviceclasses", "gpu Valid 1/2 20m"),
        (f"resourceslices --field-selector spec.driver={DRIVER}", f"n1-{DRIVER} Current n1 {DRIVER} 1/2 10m"),
        ("resourceclaims -n ns", "bad Invalid <none> <none> 10m s Allocated n1 g0 10m"),
        ("resourceclaimtemplates", "ns t Valid 2 gpu 10m"),
        ("numatopo", "n1 static single-numa-node 0: 2/8, 1: 8/8 10m"),
        ("pod/a-w-0", "ns a-w-0 Running n1 g0,NUMA 0 a 10m"),
        ("nodes", "n1 Ready 2 6/16 0/0 1/2 10m"),
    ],
)
def test_get_lists_each_kind(log, words, rows):
    assert flat(tephra("get", *words.split(), "--archive", log, "--no-headers").stdout) == rows


def test_get_gives_faults_manifests_and_json(log):
    wide = tephra("get", "resourceclaims,resourceslices", "-o", "wide", "--archive", log).stdout
    assert "names the DeviceClass gone, which does not exist" in wide
    assert "in a pool whose slices are not all there" in wide
    assert "kind: ResourceClaim" in tephra("get", "resourceclaim/s", "-o", "yaml", "--archive", log).stdout
    [held] = json_lines("get", "devices", f"{DRIVER}/n1/g0", "--archive", log)
    assert (held["pods"], held["claims"]) == (["ns/a-w-0", "ns/a-w-1"], ["ns/s"])
    assert "no labels of deviceclasses" in tephra("get", "deviceclasses", "-l", "a", "--archive", log, status=2).stderr


def test_state_diff_and_metrics_count_devices(world, log):
    assert "n1 g0 InUse gpu ns/a-w-0, ns/a-w-1" in flat(tephra("replay", "state", log).stdout)
    assert f"allocation: none -> {DRIVER}/n1/g0" in tephra("replay", "diff", log, "--since", "1").stdout
    (metrics := Metrics()).observe_cluster(world.engine)
    assert f'tephra_queue_allocated{{queue="default",resource="{GPUS}"}} 1.0' in metrics.render().decode()


def test_a_numa_node_is_not_taken_for_the_card_of_that_index(tmp_path):
    cluster = [sharing.gpushare_node("n1"), dra.pool("n1", "T4"), dra.numatopology("n1", 8, 8)]
    config = dra.numa_aware(sharing.config("GPUSharingEnable"))
    world = scheduled([cluster, build.job("a", 1, **dra.pinning(2))], under=config)
    [node] = json_lines("get", "nodes", "--archive", saved(world, tmp_path))
    assert [card["pods"] for card in node["cards"]] == [[], []]
    assert node["allocatable"][GPUS] == 1


def test_a_story_gives_the_cleared_claim_as_the_cause_of_a_bind(tmp_path):
    world = scheduled([dra.node("n1", "T4"), with_made_claim("a")], dra.job("w", 1, priority=9))
    world.end_victims(come_back=False)
    world.schedule()
    world.clear_claims()
    world.schedule()
    story = tephra("replay", "story", saved(world, tmp_path), "--job", "ns/w").stdout
    assert f"cause Changed ResourceClaim ns/a-c allocation: {DRIVER}/n1/g0 -> none" in flat(story)


@pytest.mark.parametrize(
    ("objects", "note"),
    [
        (build.job("a", 1, memory="1Gi", **dra.pinning(2, policy="restricted")), "numa-aware plugin is not configured"),
        (dra.job("a", 1), "there are no deviceclasses or resourceslices for the claims of 1 pod, such as ns/a-w-0"),
        ([dra.pool("n1", "T4", slice_count=2)], f"such as {DRIVER}/n1/g0: each is in a pool whose slices are not all"),
        ([dra.pool("n1", dra.device("a", unsupported="bindingConditions"))], "not support bindingConditions"),
        ([build.queue("q", capability={f"memory.{GPUS}": 1})], f"nothing is charged to memory.{GPUS} in q"),
        ([dra.GPU_CLASS, build.queue("q", deserved={f"{GPUS}s": 1})], "no such DeviceClass; did you mean 'gpu'?"),
        ([replace(dra.GPU_CLASS, extended_resource=build.GPU), *build.job("a", 1, gpu=1)], "DRAExtendedResource"),
        ([dra.GPU_CLASS, dra.pool("n1", "T4"), *dra.job("a", 1)], None),
    ],
)
def test_schedule_notes_likely_slips(tmp_path, objects, note):
    items = [to_manifest(found) for found in (build.node("n1", cpu=8, memory="8Gi"), *objects)]
    (file := tmp_path / "all.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
    done = tephra("schedule", file)
    assert note in done.stderr if note else (not done.stderr and f"with {DRIVER}/n1/g0" in done.stdout)


def simulated(world, folder, *words):
    [results] = json_lines("simulate", "--history", saved(world, folder), *words)
    [run] = results["runs"]
    assert run["jobs_unfinished"] == 0
    return run, " ".join(results["notes"])


def one_after_the_other(cluster, first, second, *, reports=()):
    """Each runs for ten minutes, and the second waits for the first."""
    world = scheduled([cluster, first, second])
    for name in "ab":
        world.start_bound_pods()
        world.put(*reports[:1])
        world.schedule()
        world.wait(600)
        world.finish(f"ns/{name}")
        world.clear_claims()
        world.put(*reports[1:])
        world.schedule()
    return world


def test_a_history_with_claims_is_allocated_anew_and_new_nodes_have_devices(tmp_path):
    world = one_after_the_other(dra.node("n1", "T4"), with_made_claim("a"), with_made_claim("b"))
    run, notes = simulated(world, tmp_path)
    assert run["duration_s"] >= 1200
    assert "their devices do not count in the GPU figures" in notes
    assert simulated(world, tmp_path, "--add-nodes", "1")[0]["duration_s"] < 700


def test_a_history_with_numa_nodes_loses_only_the_cpus_that_the_run_picks(tmp_path):
    reports = dra.numatopology("n1", 2), dra.numatopology("n1", 8)
    jobs = (build.job(name, 1, **dra.pinning(6)) for name in "ab")
    run, notes = simulated(one_after_the_other(numa_node("n1", 8), *jobs, reports=reports), tmp_path)
    assert 1200 <= run["duration_s"] < 1300
    assert "are pinned as Tephra chooses" in notes


@pytest.mark.parametrize(
    ("name", "extended", "also", "is_noted"),
    [
        ("gpu.nvidia.com", "", {}, True),
        ("gpu", build.GPU, {}, True),
        ("gpu", build.GPU, {GPUS: 1}, False),
        ("nic", "", {}, False),
    ],
)
def test_schedule_notes_a_gpu_capability_that_claims_bypass(tmp_path, name, extended, also, is_noted):
    objects = [
        *dra.node("n1", "T4"),
        replace(dra.GPU_CLASS, name=name, extended_resource=extended),
        build.queue("q", capability={build.GPU: 0} | also),
        *dra.job("w", 1, dra.option(device_class=name), queue="q"),
    ]
    (file := tmp_path / "all.json").write_text("\n".join(json.dumps(to_manifest(one)) for one in objects))
    note = f"{build.GPU} of queue q does not limit its pods' claims: add deviceclass/{name}"
    assert (note in flat(tephra("schedule", file).stderr)) == is_noted
