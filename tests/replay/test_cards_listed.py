"""Shared GPUs in `get`, `schedule`, and the replay commands other than `explain`."""

import json

import pytest
import yaml
from msgspec.structs import replace

from tephra_daemon.cache.devices.card_choices import CardChoices
from tephra_events import Bind, Device
from tephra_events.manifests.writers import to_manifest
from tephra_events.model.describe import brief_detail, row_of
from tephra_events.model.devices import GPU_MEMORY, GPU_NUMBER, VGPU_CORES, VGPU_MEMORY, VGPU_NUMBER
from tephra_replay.formatting import main_resource
from tests.replay import sharing
from tests.replay.asking import answer, flat, json_lines, saved, tephra
from tests.replay.sharing import job, node, scheduled
from tests.support import build
from tests.support.command import EXAMPLES
from tests.support.world import of_type

EXAMPLE = EXAMPLES / "sharing" / "cluster.yaml"
CONFIGURED = "--config", EXAMPLES / "sharing" / "scheduler.yaml"


@pytest.fixture
def log(tmp_path):
    """`small` runs from session 3, and the Bind of `cut` is not settled."""
    nodes = [node("t4", 3, unhealthy="a"), node("big", 1, type="NVIDIA A100", mig=True)]
    first = [sharing.MIG, *nodes, build.node("odd", cards_fault="card 1 is garbled")]
    world = scheduled([*first, job("small", percent=25, cores=100, card_types=("t4",))], job("cut", card_mode="mig"))
    return saved(world, tmp_path)


def rows(log, *words):
    return [flat(line) for line in tephra("get", *words, "--archive", log).stdout.splitlines()]


def test_each_card_has_a_row_and_so_has_a_node_whose_cards_cannot_be_read(log):
    assert rows(log, "gpus", "-o", "wide") == [
        "NODE NAME STATUS MEMORY CORES SHARES MIG TYPE FAULT PODS",
        "big big-a Full 16000/16000 0/100 1/4 whole NVIDIA A100 <none> ns/cut-w-0",
        "odd <none> Invalid <none> <none> <none> <none> <none> card 1 is garbled <none>",
        "t4 t4-a Unhealthy 0/16000 0/100 0/4 <none> NVIDIA-Tesla T4 <none> <none>",
        "t4 t4-b Idle 0/16000 0/100 0/4 <none> NVIDIA-Tesla T4 <none> <none>",
        "t4 t4-c Full 4000/16000 100/100 1/4 <none> NVIDIA-Tesla T4 <none> ns/small-w-0",
    ]


def test_cards_are_found_by_their_name_their_node_and_its_labels(log):
    of_t4 = ["t4/t4-a", "t4/t4-b", "t4/t4-c"]
    assert rows(log, "gpus", "t4", "-o", "name") == rows(log, "gpus", "-l", f"{build.HOST}=t4", "-o", "name") == of_t4
    assert rows(log, "gpu/t4-b", "-o", "name") == rows(log, "gpu", "t4/t4-b", "-o", "name") == ["t4/t4-b"]
    assert yaml.safe_load(tephra("get", "gpus", "t4", "-o", "yaml", "--archive", log).stdout)["kind"] == "Node"


def test_pods_and_nodes_name_their_cards_and_no_node_seems_to_offer_a_percentage(log):
    assert rows(log, "pods")[1].startswith("ns cut-w-0 Binding big big-a[whole-0] cut")
    assert "1 Full, 1 Idle, 1 Unhealthy" in rows(log, "node", "t4")[1]
    state = answer("state", log)
    assert [device["memory"] for pod in state["pods"] for device in pod["devices"]] == [16000, 4000]
    assert [(len(n["cards"]), n["cards_fault"]) for n in state["nodes"]] == [(1, ""), (0, "card 1 is garbled"), (3, "")]
    text = tephra("replay", "state", log).stdout
    assert "t4 t4-c Full 4000/16000" in flat(text)
    assert "card 1 is garbled" in text
    assert "percentage" not in f"{json.dumps(state['nodes'])}{text}{rows(log, 'nodes')}".lower()


def test_the_device_config_map_is_listed_but_not_among_all(log):
    assert rows(log, "cm")[1].startswith("kube-system volcano-vgpu-device-config InUse A100")
    assert rows(log, "cm", "-n", "ns") == []
    assert not any("device-config" in row for row in rows(log, "all"))


@pytest.mark.parametrize(
    ("mode", "requests", "row"),
    [("GPUSharingEnable", {GPU_MEMORY: 500}, "Shared 500/16000"), ("GPUNumberEnable", {GPU_NUMBER: 1}, "Full 0/16000")],
)
def test_gpushare_cards_have_only_an_index_and_memory(tmp_path, mode, requests, row):
    world = scheduled([sharing.gpushare_node("n"), build.job("j", 1, requests=requests)], under=sharing.config(mode))
    assert rows(saved(world, tmp_path), "gpus") == ["NODE NAME STATUS MEMORY", f"n 0 {row}", "n 1 Idle 0/16000"]
    assert row_of(of_type(world.decisions, Bind)[0])[-1] == "by allocate, with GPU 0"


def test_without_the_plugin_no_card_is_listed_and_a_note_says_why(tmp_path):
    log = saved(scheduled([node("n"), job("j", memory=5)], under=build.helm()), tmp_path)
    assert "deviceshare" in tephra("get", "gpus", "--archive", log).stderr
    assert "GPUS" not in " ".join(rows(log, "nodes,pods"))


@pytest.mark.parametrize(
    "words", [("get", "cm,nodes,jobs,pods", "-o", "yaml", "--archive"), ("replay", "state", "--manifests")]
)
def test_schedule_goes_on_from_the_manifests_on_the_same_cards(log, tmp_path, words):
    exported = tephra(*words, log)
    (tmp_path / "state.yaml").write_text(exported.stdout)
    (tmp_path / "config.json").write_text(json.dumps(sharing.config()))
    more = [build.pod(name, "", requests={VGPU_NUMBER: 1, VGPU_MEMORY: 7000}) for name in "pqr"]
    (tmp_path / "more.json").write_text("\n".join(json.dumps(to_manifest(pod)) for pod in more))

    def moves(*given):
        decisions = json_lines("schedule", *given, tmp_path / "more.json", "--config", tmp_path / "config.json")
        return [(d["pod"], d["devices"][0]["device"]) for d in decisions if d["type"] == "Bind"]

    assert moves(tmp_path / "state.yaml") == moves("--from", log) == [("ns/p", "t4-b"), ("ns/q", "t4-b")]
    assert exported.stderr == ""


def test_story_and_diff_name_the_cards_and_what_changed_on_them(tmp_path):
    log = saved(scheduled([node("n"), job("j", memory=5)], node("n", unhealthy="a")), tmp_path)
    story = flat(tephra("replay", "story", log, "--node", "n", "--all").stdout)
    for text in ("2 GPUs", "by allocate, with n-b", "Running, with n-b", "GPU n-a healthy: true -> false"):
        assert text in story
    changed = {one["name"]: one["fields"] for one in answer("diff", log, "--since", 2)["objects"]}
    assert changed["n"] == ["GPU n-a state: Idle -> Unhealthy", "GPU n-a healthy: true -> false"]
    assert changed["ns/j-w-0"] == ["state: Binding -> Running"]


def test_a_terminal_gets_the_start_of_a_uuid_and_a_pipe_all_of_it():
    uuid, [bind] = "GPU-03f69c50-207a-2038-9b45-23cac89cb67d", of_type(scheduled([node("n"), job("j")]).decisions, Bind)
    bind = replace(bind, devices=(Device(device=uuid), Device(device=uuid, position=1)))
    assert (brief_detail(bind), row_of(bind)[-1]) == ("n GPU-03f69c50 by allocate", f"by allocate, with {uuid}")


def test_card_memory_is_the_main_resource():
    assert main_resource({"cpu": 1, VGPU_CORES: 1, VGPU_MEMORY: 1, VGPU_NUMBER: 1}) == VGPU_MEMORY


def test_what_if_notices_another_card_on_the_same_node(tmp_path):
    log = saved(scheduled([node("n"), job("j", memory=5)]), tmp_path)
    (tmp_path / "config.json").write_text(json.dumps(sharing.config(SchedulePolicy="spread")))
    said = tephra("replay", "what-if", log, "--config", tmp_path / "config.json").stdout
    assert "Bind ns/j-w-0 n, with n-b n, with n-a" in flat(said)


def test_another_card_is_a_divergence_and_is_not_explained_as_if_it_were_the_same(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(CardChoices, "_ranked", lambda *_: [0, 1])
        log = saved(scheduled([node("n"), job("j", memory=5)]), tmp_path)
    assert "devices: n-a (memory 5) -> n-b (memory 5)" in tephra("replay", "verify", log, status=1).stdout
    assert "run `tephra replay verify`" in tephra("explain", log, "--pod", "ns/j-w-0").stderr


def test_minimize_keeps_the_pod_that_decides_the_card(tmp_path):
    world = scheduled([node("n"), job("first", memory=9000), build.job("aside", 1, cpu=1)], job("second", memory=9000))
    found = answer("minimize", saved(world, tmp_path), "--pod", "ns/second-w-0")
    assert {m["metadata"]["name"] for m in found["items"] if m["kind"] == "Pod"} == {"first-w-0", "second-w-0"}


def test_schedule_notes_cards_that_will_not_be_shared_as_meant(tmp_path):
    assert tephra("schedule", EXAMPLE, *CONFIGURED).stderr == ""
    assert "4 pods, such as default/embed-deploy-0: the deviceshare plugin" in tephra("schedule", EXAMPLE).stderr
    broken = {"kind": "ConfigMap", "metadata": {"name": "gpus"}, "data": {"device-config.yaml": "nvidia: ["}}
    (tmp_path / "in.yaml").write_text(f"{EXAMPLE.read_text().replace('a,10,', 'a,ten,')}---\n{json.dumps(broken)}")
    notes = tephra("schedule", tmp_path / "in.yaml", *CONFIGURED).stderr
    assert "no pod can get a shared GPU on t4-1" in notes
    assert "GPU 1 has shares='ten'" in notes
    assert "the device ConfigMap default/gpus cannot be read" in notes
    assert "deviceshare reads the ConfigMap kube-system/volcano-vgpu-device-config, and not default/gpus" in notes


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("hami-core", "mig", "mig counts as hami-core on t4-1"),
        (", volcano.sh/vgpu-cores: 200", "", "allocatable lacks"),
    ],
)
def test_schedule_notes_an_inventory_that_does_not_count_as_it_is_written(tmp_path, old, new, said):
    (tmp_path / "in.yaml").write_text(EXAMPLE.read_text().replace(old, new))
    assert said in tephra("schedule", tmp_path / "in.yaml", *CONFIGURED).stderr
