"""Shared GPUs that are not used as their manifests suggest, and what the user is told."""

import json

import pytest
import yaml
from msgspec.structs import replace

from tephra_events.manifests.cards import ASSIGNMENT
from tephra_events.manifests.writers import to_manifest
from tephra_events.model.devices import VGPU_MEMORY, VGPU_NUMBER, VGPU_PERCENTAGE
from tests.replay import sharing
from tests.replay.asking import answer, assert_fits, flat, saved, tephra
from tests.replay.sharing import job, node, scheduled
from tests.support import build
from tests.support.cards import shared

MEMORY, PERCENT = "nvidia.com/gpumem", "nvidia.com/gpumem-percentage"
NAMES = {"resourceCountName": "nvidia.com/gpu", "resourceMemoryName": MEMORY, "resourceMemoryPercentageName": PERCENT}
RENAMING = {
    "kind": "ConfigMap",
    "metadata": {"name": "volcano-vgpu-device-config", "namespace": "kube-system"},
    "data": {"device-config.yaml": json.dumps({"nvidia": NAMES})},
}
SOLO = {"labels": {"solo": "yes"}}


@pytest.fixture
def schedule(tmp_path):
    """On one card of 16000, which is offered under both sets of names. The archive is log.tephra."""

    def schedule(*manifests):
        one = node("n", 1)
        one = replace(one, allocatable=one.allocatable | {"nvidia.com/gpu": 4, MEMORY: 16000})
        (tmp_path / "in.json").write_text(json.dumps({"kind": "List", "items": [to_manifest(one), *manifests]}))
        (tmp_path / "config.json").write_text(json.dumps(shared(build.helm())))
        words = "--config", tmp_path / "config.json", "--log", tmp_path / "log.tephra"
        return tephra("schedule", tmp_path / "in.json", *words)

    return schedule


def spec(*limits, **rest):
    containers = [{"name": f"c{i}", "image": "i", "resources": {"limits": one}} for i, one in enumerate(limits)]
    return {"schedulerName": "volcano", "containers": containers, **rest}


def pod(limits, annotations=None, **rest):
    return {"kind": "Pod", "metadata": {"name": "p", "annotations": annotations or {}}, "spec": spec(limits, **rest)}


def volcano_job(*limits):
    tasks = [{"name": "w", "replicas": 2, "template": {"spec": spec(*limits)}}]
    return {
        "apiVersion": "batch.volcano.sh/v1alpha1",
        "kind": "Job",
        "metadata": {"name": "j"},
        "spec": {"tasks": tasks},
    }


@pytest.mark.parametrize(
    ("memory", "percent", "config"), [(VGPU_MEMORY, VGPU_PERCENTAGE, []), (MEMORY, PERCENT, [RENAMING])]
)
def test_memory_that_a_percentage_overrides_does_not_keep_a_job_out(schedule, memory, percent, config):
    assert "2 binds" in schedule(volcano_job({memory: 12000, percent: 50}), *config).stdout


def test_the_memory_of_another_container_still_counts_for_admission(schedule, tmp_path):
    schedule(volcano_job({VGPU_MEMORY: 12000, VGPU_PERCENTAGE: 10}, {VGPU_MEMORY: 3000}))
    group = tephra("get", "podgroup", "j", "-o", "yaml", "--archive", tmp_path / "log.tephra").stdout
    least = yaml.safe_load(group)["spec"]["minResources"]
    assert (int(least[VGPU_MEMORY]), int(least[f"requests.{VGPU_MEMORY}"])) == (6000, 30000)


@pytest.mark.parametrize("annotations", [{}, {ASSIGNMENT: "garbage"}, {ASSIGNMENT: "GPU-x,NVIDIA,9000,0:"}])
def test_a_running_pod_on_none_of_its_nodes_cards_is_noted_and_flagged(schedule, tmp_path, annotations):
    notes = schedule(pod({VGPU_MEMORY: 9000}, annotations, nodeName="n")).stderr
    assert "does not know the GPUs of 1 running pod, such as default/p on n" in notes
    words = "explain", tmp_path / "log.tephra", "--node", "n"
    assert answer(*words)["node"]["pods_off_cards"] == ["default/p"]
    assert_fits(text := tephra(*words).stdout)
    assert "cannot tell which are used by default/p" in flat(text)
    assert f"default/p: {ASSIGNMENT} is missing" in flat(text)


def test_a_running_pod_on_its_card_is_not_noted(schedule):
    assert schedule(pod({VGPU_MEMORY: 9000}, {ASSIGNMENT: "n-a,NVIDIA,9000,0:"}, nodeName="n")).stderr == ""


@pytest.mark.parametrize(
    ("cards", "config", "cause"),
    [(0, [], f"only with {VGPU_NUMBER}: 0"), (1, [RENAMING], f"renames {VGPU_MEMORY} to {MEMORY}")],
)
def test_a_pod_that_requests_card_memory_and_gets_no_card_is_noted(schedule, cards, config, cause):
    notes = schedule(pod({VGPU_MEMORY: 9000, VGPU_NUMBER: cards}), *config).stderr
    assert "no shared GPU is assigned to 1 pod, such as default/p" in notes
    assert cause in notes


@pytest.mark.parametrize(
    ("there", "wanted", "figures_tell"),
    [
        (job("j", 2, memory=9000), job("w", memory=8000), True),
        (job("j", 2, memory=1, cores=70), job("w", memory=1, cores=40), True),
        (job("j", memory=9000), job("w", memory=8000, cards=2), False),
        (job("j", 2, memory=1, **SOLO), job("w", memory=1, **SOLO), False),
        ([], job("w", 3, minimum=1, memory=1, card_spread=True), False),
    ],
)
def test_free_figures_that_look_enough_do_not_stand_alone(there, wanted, figures_tell):
    world = scheduled([node("n"), there], wanted, under=sharing.config(GPUExclusiveRules=[SOLO["labels"]]))
    message = world.model.statuses["ns/w"].message
    assert "most free on one GPU" in message
    assert ("may also need a whole GPU" not in message) == figures_tell


def test_a_job_that_is_alone_is_not_told_to_wait_for_others(tmp_path):
    objects = [node("n"), build.queue("q", capability={VGPU_MEMORY: 100}), job("w", memory=200, queue="q")]
    log = saved(scheduled(objects, under=sharing.config("VGPUEnable", "proportion")), tmp_path)
    verdict = answer("explain", log, "--job", "ns/w", "--no-suggestions")["verdict"]
    assert verdict[1] == "It is number 1 in its queue, and no other job has a pod on a node."


@pytest.mark.parametrize("flaw", [{"shares": 0}, {"memory": 0}, {"type": "Tesla T4"}])
def test_a_card_that_is_of_no_use_is_not_idle(tmp_path, flaw):
    whole = node("n")
    odd = replace(whole, vgpu_cards=(replace(whole.vgpu_cards[0], **flaw), whole.vgpu_cards[1]))
    found = answer("explain", saved(scheduled(odd), tmp_path), "--node", "n")
    assert [card["state"] for card in found["node"]["cards"]] == ["Unusable", "Idle"]
