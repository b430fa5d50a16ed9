"""Nodes with inventories and pods that ask for cards, as manifests and histories have them."""

import pytest
from msgspec.structs import replace

from tephra_events import Bind, Node
from tephra_events.model.devices import (
    GPU_MEMORY,
    GPU_NUMBER,
    VGPU_CORES,
    VGPU_MEMORY,
    VGPU_NUMBER,
    Card,
    MigGeometry,
    MigModels,
)
from tephra_events.model.objects import ConfigMap
from tephra_replay.simulate import generator, scaling
from tephra_replay.simulate.sharing import like_recorded
from tephra_replay.simulate.workload import ONE_GPU, START_US
from tests.replay.simulate.support import EVICTING, hours, job, logged, sharing, simulate, workload
from tests.replay.simulate.test_recorded import read
from tests.support import build

MIG = ConfigMap(
    name="volcano-vgpu-device-config",
    namespace="kube-system",
    mig=(MigModels(models=("A100",), geometries=(MigGeometry(group="halves", instances=(8000, 8000)),)),),
)


def vgpu_node(name, count=1, memory=16_000, mig=False):
    cards = (Card(name=f"{name}-{n}", memory=memory, shares=10, type="NVIDIA-A100", mig=mig) for n in range(count))
    room = {"cpu": 8000, "pods": 110, VGPU_NUMBER: 10 * count, VGPU_MEMORY: memory * count, VGPU_CORES: 100 * count}
    return Node(name=name, allocatable=room, vgpu_cards=tuple(cards))


def gpushare_node(name):
    room = {"pods": 110, GPU_NUMBER: 1, GPU_MEMORY: 16_000}
    return Node(name=name, allocatable=room, gpushare_cards=(Card(name="0", memory=16_000),))


def asking(name, requests, at=0, run=1, **rest):
    return job(name, at, run, gpu=0, requests=requests, **rest)


def on(nodes, *jobs):
    return scaling.with_objects(workload(0, *jobs), nodes, [MIG])


@pytest.mark.parametrize(
    ("node", "switch", "requests", "part"),
    [
        (vgpu_node("n"), "VGPUEnable", {VGPU_MEMORY: 4000}, 0.25),
        (vgpu_node("n"), "VGPUEnable", {VGPU_MEMORY: 4000, VGPU_CORES: 50}, 0.5),
        (vgpu_node("n"), "VGPUEnable", {VGPU_NUMBER: 1}, 1),
        (vgpu_node("n", mig=True), "VGPUEnable", {VGPU_MEMORY: 4000}, 0.5),
        (gpushare_node("n"), "GPUSharingEnable", {GPU_MEMORY: 4000}, 0.25),
        (gpushare_node("n"), "GPUNumberEnable", {GPU_NUMBER: 1}, 1),
    ],
    ids=["memory", "cores", "whole card", "MIG", "gpu-memory", "gpu-number"],
)
def test_a_history_counts_each_pod_as_its_part_of_a_card_with_sharing_or_without(node, switch, requests, part):
    first, log = simulate(on([node], asking("a", requests), asking("b", requests)), sharing(switch))
    assert (first.gpu_hours.useful, first.most_gpus_held) == (2 * part, min(2 * part, 1))
    history = read(log)
    (again, _), (whole, _) = simulate(history, history.config), simulate(history, EVICTING)
    assert again == first
    assert (whole.gpu_hours.useful, whole.gpu_use, whole.duration_s) == (2 * part, part, 7200)


@pytest.mark.parametrize("config", [sharing(), EVICTING], ids=["shared", "whole"])
def test_a_pod_counts_by_the_card_that_it_gets_and_gets_none_that_is_too_small(config):
    nodes = [vgpu_node("small", memory=10_000), vgpu_node("large", memory=40_000)]
    jobs = asking("a", {VGPU_MEMORY: 40_000}, run=2), asking("b", {VGPU_MEMORY: 5000}, at=1)
    run, log = simulate(on(nodes, *jobs, asking("c", {VGPU_MEMORY: 20_000}, at=0.5)), config)
    assert [bind.node for bind in logged(log, Bind)] == ["large", "small", "large"]
    assert run.gpu_hours.useful == 2 + 0.5 + 0.5


def test_a_card_with_one_share_of_memory_and_one_of_cores_is_no_more_than_full():
    jobs = asking("a", {VGPU_MEMORY: 12_000}), asking("b", {VGPU_MEMORY: 4000, VGPU_CORES: 75})
    run, _ = simulate(on([vgpu_node("n", count=2)], *jobs), sharing())
    assert (run.gpu_use, run.gpu_hours.useful, run.gpu_hours.held) == (0.5, 1.5, 1.5)


def test_a_pod_that_was_running_keeps_its_card_and_without_sharing_waits_for_a_whole_one():
    jobs = [asking(name, {VGPU_MEMORY: 8000}, run=2) for name in "ab"]
    _, log = simulate(on([vgpu_node("n")], *jobs, asking("late", {VGPU_MEMORY: 8000}, at=1.5)), sharing())
    history = read(log, since=START_US + hours(1))
    assert [len(job.members[0].pod.devices) for job in history.jobs] == [1, 1, 0]
    (shared, _), (whole, _) = simulate(history, sharing()), simulate(history, EVICTING)
    assert (shared.wait.max_s, shared.most_gpus_held, whole.most_gpus_held) == (1800, 1, 0.5)
    assert shared.gpu_hours.useful == whole.gpu_hours.useful == 1.5


def test_added_nodes_are_of_the_type_with_most_cards_and_have_their_own_uuids():
    given = on([build.node("cpu", cpu=64), vgpu_node("n", count=2)], asking("a", {VGPU_NUMBER: 2}, size=4))
    larger = scaling.with_cluster(given, 2, added=2)
    assert len({card.name for node in larger.nodes for card in node.vgpu_cards}) == 8
    assert simulate(larger, sharing())[0].most_gpus_held == 8


def test_nodes_that_replace_a_historys_get_cards_like_its_own():
    given = on([vgpu_node("n")], asking("a", {VGPU_MEMORY: 8000}, size=4))
    moved = scaling.on_other_nodes(given, like_recorded([build.node("new", gpu=2)], given))
    assert simulate(moved, sharing())[0].gpu_use == 1


@pytest.mark.parametrize("config", [sharing(), EVICTING], ids=["shared", "whole"])
def test_generated_jobs_and_a_csvs_shares_run_on_manifests_with_cards(config):
    given = generator.generate(8, [vgpu_node("small", 2, 10_000), vgpu_node("large", 2, 40_000)], seed=0)
    half = job("half", 0, 1, gpu=1)
    half = half._replace(members=[half.members[0]._replace(gpus=ONE_GPU // 2)])
    work = sum(one.request(build.GPU) * one.members[0].run_us for one in given.jobs) / hours(1)
    run, _ = simulate(given._replace(jobs=[*given.jobs, half]), config | {"actions": "allocate"})
    assert (run.jobs_finished, run.gpu_hours.useful) == (9, pytest.approx(work + 0.5, abs=0.001))


def test_an_unhealthy_card_is_no_part_of_the_cluster():
    node = vgpu_node("n", count=2)
    node = replace(node, vgpu_cards=(node.vgpu_cards[0], replace(node.vgpu_cards[1], healthy=False)))
    assert simulate(on([node], asking("a", {VGPU_NUMBER: 1})), sharing())[0].gpu_use == 1
