"""Shared GPUs in manifests. What a device plugin writes wrongly costs only the cards, and is never an error."""

import json

import pytest

from tephra_events import Card, Container, Device, MigGeometry
from tephra_events.manifests import cards, to_object
from tephra_events.manifests.writers import to_manifest
from tephra_events.model.devices import GPU_MEMORY, GPU_NUMBER, VGPU_MEMORY, VGPU_NUMBER

CARD = "GPU-a,10,15360,NVIDIA-Tesla T4,true,hami-core"


def node(annotations, **capacity):
    return to_object({"kind": "Node", "metadata": {"name": "n", "annotations": annotations}, "status": capacity})


def pod(annotations, *limits, **spec):
    containers = [{"name": f"c{i}", "image": "i", "resources": {"limits": one}} for i, one in enumerate(limits)]
    metadata = {"name": "p", "annotations": annotations}
    return to_object({"kind": "Pod", "metadata": metadata, "spec": {"containers": containers, **spec}})


def config_map(data):
    return to_object({"kind": "ConfigMap", "metadata": {"name": "c"}, "data": data})


def geometries(*instances, group="g"):
    known = [{"models": ["A100"], "allowedGeometries": [{"group": group, "geometries": list(instances)}]}]
    return json.dumps({"nvidia": {"knownMigGeometries": known}})


def test_an_inventory_may_lack_modes_and_its_last_colon():
    found = node({cards.REGISTER: f"{CARD}: GPU-b,7,40960,NVIDIA A100,False,mig:GPU-c,1,2,,true"})
    assert found.vgpu_cards == (
        Card(name="GPU-a", shares=10, memory=15360, type="NVIDIA-Tesla T4"),
        Card(name="GPU-b", shares=7, memory=40960, type="NVIDIA A100", healthy=False, mig=True),
        Card(name="GPU-c", shares=1, memory=2),
    )


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("garbage", "GPU 1 is not written as"),
        (f"{CARD}:GPU-b,10", "GPU 2 is not written as"),
        (CARD.replace("15360", "-1"), "GPU 1 has memory='-1', which must be a whole number from 0"),
        (CARD.replace("15360", "15Gi"), "GPU 1 has memory='15Gi'"),
        (
            CARD.replace("15360", "9" * 99),
            f"memory='{'9' * 30}...', which must be a whole number from 0, of at most 15",
        ),
        (CARD.replace(",10,", ",ten,"), "GPU 1 has shares='ten'"),
        (CARD.replace("GPU-a", ""), "GPU 1 has uuid=''"),
        (CARD.replace("T4", "T" * 200), "GPU 1 has type="),
        (f"{CARD},more", "GPU 1 is not written as"),
        (CARD.replace("true", "maybe"), "GPU 1 has healthy='maybe', which must be true or false"),
        (f"{CARD}:{CARD}", "GPU 2 has the UUID of an earlier one"),
        (":".join(f"{i}{CARD}" for i in range(65)), "more than the limit of 64"),
        ([CARD], "node-vgpu-register"),
    ],
)
def test_a_malformed_inventory_costs_the_node_only_its_cards(text, fault):
    found = node({cards.REGISTER: text}, allocatable={"cpu": 4})
    assert (found.vgpu_cards, found.allocatable["cpu"]) == ((), 4000)
    assert fault in found.cards_fault


def test_gpushare_divides_the_capacity_among_the_cards():
    found = node({cards.UNHEALTHY: "1, 7"}, capacity={GPU_NUMBER: 2, GPU_MEMORY: 101})
    assert found.gpushare_cards == (Card(name="0", memory=50), Card(name="1", memory=50, healthy=False))
    assert node({}, capacity={GPU_NUMBER: 0, GPU_MEMORY: 5}).gpushare_cards == ()
    assert "limit of 64" in node({}, capacity={GPU_NUMBER: 10**9}).cards_fault


def test_a_list_of_types_to_use_overrides_the_one_to_avoid():
    rules = pod({cards.USE_TYPES: "A100,T4", cards.AVOID_TYPES: "T4", cards.GROUP_POLICY: "spread"}, {}).constraints
    assert (rules.card_types, rules.avoided_card_types, rules.card_spread) == (("A100", "T4"), (), True)


def test_only_containers_that_may_ask_for_cards_are_logged():
    assert pod({}, {"nvidia.com/gpu": 1}).containers == ()
    assert pod({}, {"cpu": 1}, {VGPU_NUMBER: 1, "cpu": 1}).containers == (
        Container(name="c1", position=1, limits={VGPU_NUMBER: 1}),
    )
    init = [{"name": "init", "resources": {"limits": {VGPU_NUMBER: 1}}}]
    assert pod({}, {"cpu": 1}, initContainers=init).containers == (Container(),)


def test_an_assignment_goes_by_position_and_comes_back_from_a_manifest():
    text = ";GPU-a,NVIDIA,3000,10:GPU-b[g-3],NVIDIA,5,0:"
    found = pod({cards.ASSIGNMENT: text}, {"cpu": 1}, {VGPU_NUMBER: 2, VGPU_MEMORY: 5})
    assert found.devices == (
        Device(device="GPU-a", container="c1", position=1, memory=3000, cores=10),
        Device(device="GPU-b", container="c1", position=1, memory=5, instance="g-3"),
    )
    assert cards.assignment_text(found.devices) == text
    assert to_object(to_manifest(found)) == found


@pytest.mark.parametrize("text", ["", "garbage", "GPU-a,NVIDIA,-1,0", "GPU-a,NVIDIA,1", ";GPU-a,NVIDIA,1,0"])
def test_an_assignment_that_cannot_be_read_charges_no_card(text):
    assert pod({cards.ASSIGNMENT: text}, {VGPU_NUMBER: 1}).devices == ()


def test_a_gpushare_pod_has_its_memory_on_the_card_of_its_index():
    found = pod({cards.GPU_INDEX: "1,x"}, {GPU_MEMORY: 500})
    assert found.devices == (Device(device="1", kind="gpushare", memory=500),)


def test_only_a_config_map_with_the_device_key_is_read():
    assert config_map({"password": "secret"}) is None
    found = config_map({cards.CONFIG_KEY: geometries({"memory": 5, "count": 2}, {"memory": 9, "count": 1})})
    assert found.mig[0].geometries == (MigGeometry(group="g", instances=(5, 5, 9)),)
    renamed = config_map({cards.CONFIG_KEY: "nvidia: {resourceCountName: a/b, gpuMemoryFactor: 0}"})
    assert (renamed.count_resource, renamed.memory_resource, renamed.memory_factor) == ("a/b", VGPU_MEMORY, 1)


@pytest.mark.parametrize(
    "text",
    [
        "nvidia: [",
        "just words",
        "nvidia: {gpuMemoryFactor: -1}",
        "nvidia: {knownMigGeometries: 5}",
        geometries({"memory": "5Gi", "count": 1}),
        geometries({"memory": 5, "count": 10**9}),
        geometries(*[{"memory": 5, "count": 40}] * 2),
        geometries({"memory": 5, "count": 1}, group="a,b"),
        {"nvidia": {}},
    ],
)
def test_a_malformed_device_config_is_logged_with_its_fault_and_the_default_names(text):
    found = config_map({cards.CONFIG_KEY: text})
    assert (bool(found.fault), found.mig, found.count_resource) == (True, (), VGPU_NUMBER)
