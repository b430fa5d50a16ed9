"""Parts of GPUs in a CSV, with and without deviceshare. Every figure can be worked out on paper."""

import json

import pytest
from msgspec.structs import replace

from tephra_daemon.scheduler.config.parser import parse_config
from tephra_events import Bind, InputError, Pod
from tephra_replay.simulate import page
from tephra_replay.simulate.behaviors import with_min_resources
from tephra_replay.simulate.results import results_of, summarize
from tephra_replay.simulate.scaling import with_objects
from tephra_replay.simulate.simulation import Simulation
from tephra_replay.simulate.workload import GPU, ONE_GPU
from tests.replay.simulate.support import EVICTING, INSTANT, job, logged, sharing, simulate, workload
from tests.support import build
from tests.support.command import json_lines, tephra

BOTH = pytest.mark.parametrize("config", [sharing(), EVICTING], ids=["shared", "whole"])


def share(name, part, at=0, run=1, **rest):
    given = job(name, at, run, gpu=1, **rest)
    return given._replace(members=[member._replace(gpus=int(part * ONE_GPU)) for member in given.members])


def on_gpus(count, *jobs):
    return workload(0, *jobs)._replace(nodes=[build.node("n", gpu=count, cpu=8)])


def test_four_quarters_run_together_on_one_card_and_in_turn_on_a_whole_gpu():
    given = on_gpus(1, *(share(f"j{number}", 0.25) for number in range(4)))
    (shared, _), (whole, _) = simulate(given, sharing()), simulate(given)
    assert (shared.duration_s, shared.gpu_use, shared.most_gpus_held, shared.gpu_hours_blocked) == (3600, 1, 1, 0)
    assert (whole.duration_s, whole.gpu_use, whole.most_gpus_held, whole.gpu_hours_blocked) == (14400, 0.25, 0.25, 3)
    assert shared.gpu_hours.useful == whole.gpu_hours.useful == whole.gpu_hours.held == 1
    assert list(shared.wait_by_size) == list(whole.wait_by_size) == ["part of a GPU"]


@pytest.mark.parametrize(("part", "pods", "hours"), [(0.6, 3, 2), (1 / 3, 6, 1), (0.125, 16, 1), (0.125, 17, 2)])
def test_shares_run_together_only_if_they_fit_card_by_card(part, pods, hours):
    run, _ = simulate(on_gpus(2, *(share(f"j{number}", part) for number in range(pods))), sharing())
    assert run.duration_s == hours * 3600


def test_a_pod_of_whole_gpus_waits_for_the_card_that_has_a_share():
    run, log = simulate(on_gpus(2, share("small", 0.1), job("large", 0.5, 1, gpu=2)), sharing())
    assert (run.wait.max_s, run.gpu_hours.useful, run.fragmentation) == (1800, 2.1, 1)
    assert [len(bind.devices) for bind in logged(log, Bind)] == [1, 2]


@BOTH
def test_an_evicted_share_loses_only_its_part(config):
    run, _ = simulate(on_gpus(1, share("low", 0.5, run=3), job("high", 2, 1, gpu=1, priority=9)), config)
    assert (run.evictions, run.gpu_hours.lost_to_evictions, run.gpu_hours.useful) == (1, 1, 2.5)


def test_a_pod_is_reported_with_the_cards_of_its_bind_and_its_replacement_has_none():
    _, log = simulate(on_gpus(1, share("low", 0.5, run=3), job("high", 2, 1, gpu=1, priority=9)), sharing())
    cards = {bind.pod_uid: bind.devices for bind in logged(log, Bind)}
    assert len(cards) == 3
    assert all(cards.values())
    assert all(pod.devices == (cards[pod.uid] if pod.node else ()) for pod in logged(log, Pod))


def test_a_queue_that_is_kept_waiting_is_owed_its_part_of_the_card():
    given = on_gpus(1, share("a", 0.75, queue="first"), share("b", 0.5, at=0.5, queue="second"))
    run, _ = simulate(given, sharing(actions="allocate"))
    assert (run.fairness_by_queue, run.fairness) == ({"first": 1, "second": 0}, 0.5)


@BOTH
def test_a_capability_in_gpus_limits_a_queue_under_either_configuration(config):
    jobs = (with_min_resources(share(f"j{number}", 0.75, queue="q")) for number in range(2))
    run, _ = simulate(with_objects(on_gpus(4, *jobs), (), [build.queue("q", capability={GPU: 1})]), config)
    assert (run.jobs_finished, run.most_gpus_held) == (2, 0.75)


def test_a_node_with_more_gpus_than_an_inventory_holds_is_refused():
    with pytest.raises(InputError, match="the node n has 65 GPUs"):
        simulate(on_gpus(65, share("a", 0.5)), sharing())


def test_a_gang_of_a_share_and_a_pod_without_gpus_counts_the_share():
    gang = share("a", 0.5, size=2)
    helper = gang.members[1]._replace(pod=replace(gang.members[1].pod, requests={"cpu": 1000}), gpus=0)
    run, _ = simulate(on_gpus(1, with_min_resources(gang._replace(members=[gang.members[0], helper]))), sharing())
    assert run.gpu_hours.useful == 0.5


@pytest.fixture
def halves(tmp_path):
    (tmp_path / "nodes.csv").write_text("name,cpu,gpu\nn,8,1")
    (tmp_path / "jobs.csv").write_text("name,submit,duration,gpu\na,0,1h,0.5\nb,0,1h,0.5")
    return "simulate", "--nodes", tmp_path / "nodes.csv", "--pods", tmp_path / "jobs.csv"


def test_with_no_configuration_shares_share_and_a_note_says_so(halves, tmp_path):
    [results] = json_lines(*halves, "--log", tmp_path / "log")
    [note], [run] = results["notes"], results["runs"]
    assert ("Helm's with deviceshare" in note, results["gpus"], run["wait"]["max_s"]) == (True, 1, 0)
    tephra("replay", "verify", tmp_path / "log")
    [again] = json_lines("simulate", "--history", tmp_path / "log")
    assert (again["gpus"], again["runs"][0]["gpu_hours"]) == (1, run["gpu_hours"])


def test_one_command_compares_sharing_with_whole_gpus_and_says_how_to_share(halves, tmp_path):
    for name, config in (("shared", sharing()), ("whole", EVICTING)):
        (tmp_path / f"{name}.json").write_text(json.dumps(config))
        halves += "--config", tmp_path / f"{name}.json"
    table = tephra(*halves).stdout
    lines = [" ".join(line.split()) for line in table.splitlines()]
    [note] = (line for line in lines if line.startswith("note:"))
    assert note.startswith("note: whole: GPUs are not shared")
    assert "deviceshare.VGPUEnable: true" in table
    assert {"GPU-hours of useful work 1.0 1.0", "GPU-hours stranded 0.0 1.0"} <= set(lines)


def test_the_page_charts_shares_in_gpus(monkeypatch):
    given = on_gpus(2, share("a", 0.25))
    simulation = Simulation(given, parse_config(EVICTING), INSTANT)
    results = results_of(given, 0, [summarize("whole", simulation, simulation.run())], ())
    monkeypatch.setattr(page, "render", lambda _title, _headline, sections: sections)
    _, over_time, _, losses = page.page_of(results, [simulation.cluster.usage])
    firsts = [chart.series[0].values[0] for grid in over_time.blocks for chart in grid.blocks]
    assert firsts == [12.5, 0, 0, 1.75]
    assert losses.blocks[0].blocks[-1].series[0].values == [0, 0, 0, 0.75]
