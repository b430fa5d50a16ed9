"""`explain` on clusters that share GPUs."""

import pytest
from msgspec.structs import replace

from tephra_events import Container
from tephra_events.model.devices import VGPU_MEMORY, VGPU_NUMBER
from tests.replay import sharing
from tests.replay.asking import answer, assert_fits, flat, saved, tephra
from tests.replay.sharing import job, node, scheduled
from tests.support import build

A100 = {"type": "NVIDIA A100", "mig": True}
SOLO = {"labels": {"solo": "yes"}}


@pytest.fixture
def ask(tmp_path):
    """The answer in JSON, and as text that has been checked to fit one screen."""

    def ask(world, *words):
        log = saved(world, tmp_path)
        assert_fits(text := tephra("explain", log, *words).stdout)
        tephra("explain", log, *words, "--all", "--no-suggestions")
        return answer("explain", log, *words), flat(text)

    return ask


def two_containers(name, memory):
    group, pod = job(name, memory=2 * memory, cards=2)
    each = {VGPU_NUMBER: 1, VGPU_MEMORY: memory}
    return [
        group,
        replace(pod, containers=tuple(Container(name=n, position=i, limits=each) for i, n in enumerate("xy"))),
    ]


@pytest.mark.parametrize(
    ("card", "there", "wanted", "why"),
    [
        ({}, job("j", memory=9000), job("w", memory=8000), "has GPU memory 7000 free, and 8000 is needed"),
        ({}, job("j", memory=1, cores=70), job("w", memory=1, cores=40), "has 30 cores free, and the pod needs 40"),
        ({}, job("j", memory=1, cores=100), job("w", memory=1), "has no cores left"),
        ({}, job("j", memory=1), job("w", memory=1, cores=100), "is in use, and the pod needs a whole GPU"),
        ({"shares": 2}, job("j", 2, memory=1), job("w", memory=1), "has no share left"),
        ({}, job("j", memory=1, **SOLO), job("w", memory=1, **SOLO), "has a pod under the same exclusive rule"),
        (
            {},
            [],
            job("w", 2, minimum=1, memory=1, card_spread=True),
            "already has a pod of this job, whose pods must use separate GPUs",
        ),
        (A100, job("j", memory=5000), job("w", memory=9000), "has no free MIG instance with GPU memory 9000"),
        (
            {},
            job("j", memory=9000),
            two_containers("w", 8000),
            "for container x: has GPU memory 7000 free, and 8000 is needed",
        ),
        (
            {},
            job("j", memory=9000),
            two_containers("w", 4000),
            "fits any one container, but the node cannot fit them all",
        ),
    ],
)
def test_a_waiting_pod_is_told_what_each_card_lacks(ask, card, there, wanted, why):
    under = sharing.config(GPUExclusiveRules=[SOLO["labels"]])
    world = scheduled([sharing.MIG, node("n", unhealthy="b", **card), there], wanted, under=under)
    found, text = ask(world, "--job", "ns/w", "--no-suggestions")
    first, second = found["situation"]["nodes"]["cards"]["cards"]
    assert (first["why"], second["why"].endswith("is unhealthy")) == (why, True)
    assert f"n n-a {why}" in text


@pytest.mark.parametrize(
    ("cluster", "asked", "advice"),
    [
        (
            node("n"),
            {"card_types": ("T40",)},
            "No GPU's type contains 'T40': check nvidia.com/use-gputype against NVIDIA-TESLA T4.",
        ),
        (node("n"), {"avoided_card_types": ("tesla",)}, "It excludes every type of GPU"),
        (node("n"), {"card_mode": "hami"}, "has the mode 'hami': check volcano.sh/vgpu-mode."),
        (
            node("n"),
            {"memory": 20000},
            "asks for GPU memory 20000, but no eligible GPU has more than 16000: ask for less.",
        ),
        (node("n"), {"memory": 7 * 2**30}, "16000: write it as a plain number of MiB, with no suffix."),
        (node("n"), {"percent": 150}, "asks for 150% of a GPU's memory"),
        (node("n"), {"cores": 150}, "asks for 150 cores of a GPU, which has only 100"),
        (node("n"), {"cards": 3, "memory": 1}, "asks for 3 GPUs, but no node has more than 2"),
        (node("n", unhealthy="ab"), {}, "is unhealthy"),
        (node("n", type="DCU"), {}, "Only NVIDIA GPUs can be shared"),
        (build.node("n", cpu=8), {}, "No eligible node reports shared GPUs"),
        (build.node("n", cpu=8, cards_fault="garbled"), {}, "The GPUs of n cannot be used: garbled."),
        (node("n"), {"cpu": 9}, "A pod asks for cpu 9"),
    ],
)
def test_a_request_that_no_card_could_take_gets_a_verdict_that_names_the_slip(ask, cluster, asked, advice):
    found, _ = ask(scheduled([cluster, job("w", **asked)]), "--job", "ns/w", "--no-suggestions")
    assert advice in found["verdict"][1]


def test_a_node_shows_who_is_on_each_card_and_that_no_card_fits(ask):
    found, text = ask(scheduled([node("n", 8), job("j", 8, cpu=0, memory=9000)], job("w", memory=8000)), "--node", "n")
    assert found["kept_off"] == [{"job": "ns/w", "why": "NoGpuFits"}]
    assert "72000 of its 128000 volcano.sh/vgpu-memory" in found["verdict"][0]
    assert "n-a Shared 9000/16000 0/100 1/4 ns/j-w-7" in text


def test_a_node_whose_cards_cannot_be_read_says_so_first(ask):
    found, _ = ask(scheduled(build.node("n", cpu=8, cards_fault="garbled")), "--node", "n")
    assert found["verdict"][1] == "No pod can get a shared GPU on it: garbled."


def test_an_eviction_names_the_card_that_it_freed_and_the_preemptor_the_one_it_gets(ask):
    low = [job("whole", memory=16000, preemptable=False), job("low", memory=9000)]
    world = scheduled([node("n"), low[0]], low[1], job("high", memory=8000, priority=9))
    found, text = ask(world, "--pod", "ns/low-w-0")
    assert [device["device"] for device in found["eviction"]["freed_devices"]] == ["n-a"]
    assert "That freed n-a (memory 9000)" in text
    assert "is pipelined to n, with n-a (memory 8000)" in ask(world, "--pod", "ns/high-w-0")[1]


@pytest.mark.parametrize(("memory", "outcome"), [(7000, "moves"), (8000, "waits")])
def test_a_drain_is_judged_card_by_card(ask, memory, outcome):
    world = scheduled(
        [node("goes"), job("w", memory=memory)],
        [replace(node("goes"), cordoned=True), node("stays")],
        job("j", 2, memory=9000),
    )
    found, _ = ask(world, "--node", "goes", "--drain")
    assert [one["outcome"] for one in found["drain"]["jobs"]] == [outcome]


def test_the_forecast_waits_for_an_end_that_frees_enough_of_one_card(ask):
    hour_us = 3600 * 10**6
    running = [job(f"j{hours}", memory=9000, run_time_us=hours * hour_us) for hours in (2, 3)]
    world = scheduled([node("n"), *running], job("brief", memory=500, run_time_us=hour_us), job("w", memory=8000))
    found, _ = ask(world, "--job", "ns/w")
    assert round((found["outlook"]["start_us"] - world.now_us) / hour_us) == 2


@pytest.mark.parametrize("size", [{"memory": 9000}, {"percent": 60}])
def test_new_nodes_have_sound_cards_of_their_own_and_are_counted_by_card(ask, size):
    world = scheduled([node("n", 3, unhealthy="a"), job("j", 2, **size)], job("w", 6, **size))
    [remedy] = [one for one in ask(world, "--job", "ns/w")[0]["remedies"] if one["kinds"] == ["nodes"]]
    assert remedy["text"].startswith("add 2 nodes like n (")
    assert "percentage" not in remedy["text"]
    inventories = "".join(m["metadata"]["annotations"]["volcano.sh/node-vgpu-register"] for m in remedy["manifests"])
    assert len({card.partition(",")[0] for card in inventories.split(":") if ",true," in card}) == 6


def test_no_node_is_made_up_for_a_request_that_no_card_holds(ask):
    assert ask(scheduled([node("n"), job("w", memory=40000)]), "--job", "ns/w")[0]["remedies"] == []


@pytest.mark.parametrize(
    ("asked", "text"),
    [
        ({"card_types": ("A100", "H100")}, "accept any type of GPU by removing nvidia.com/use-gputype"),
        ({"avoided_card_types": ("T4",)}, "accept any type of GPU by removing nvidia.com/nouse-gputype"),
        ({"card_mode": "mig"}, "accept either mode of GPU by removing volcano.sh/vgpu-mode"),
        ({"card_spread": True}, "let its pods share GPUs by removing volcano.sh/vgpu-podgroup-policy"),
    ],
)
def test_an_annotation_that_keeps_it_off_the_cards_can_be_dropped(ask, asked, text):
    found, _ = ask(scheduled([node("n"), job("w", 3, memory=1, **asked)]), "--job", "ns/w")
    assert [one["text"] for one in found["remedies"] if one["kinds"] == ["constraint"]] == [text]
