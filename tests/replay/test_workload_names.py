"""A job is found by the name of its Volcano Job, Deployment or Job."""

import pytest
from msgspec.structs import replace

from tephra_events import Pod
from tests.replay.asking import answer, json_lines, saved, tephra
from tests.support import build
from tests.support.world import World

UID, OTHER_UID = "0b0f3c7e-52a1-4c8e-9d55-1f6a2b7c8d90", "77777777-52a1-4c8e-9d55-1f6a2b7c8d90"
KINDS = {
    "Volcano Job": (f"train-{UID}", {"owner": "Job/train"}),
    "Deployment": (f"podgroup-{UID}", {"owner": "ReplicaSet/train-5d9c", "labels": {"pod-template-hash": "5d9c"}}),
    "Job": (f"podgroup-{UID}", {"owner": "Job/train"}),
}


def members(group, **each):
    head, *pods = build.job(group, 2, **{"cpu": 1} | each)
    return [head, *(replace(pod, name=f"{group[-12:]}{group[9:12]}-{i}") for i, pod in enumerate(pods))]


def found_by_name(log):
    """The job that each of the three commands answers about."""
    [listed] = json_lines("get", "job", "train", "-n", "ns", "--archive", log)
    story = {
        row["name"] for row in json_lines("replay", "story", log, "--job", "ns/train") if row["kind"] == "PodGroup"
    }
    return {answer("explain", log, "--job", "ns/train")["name"], listed["name"], *story}


@pytest.mark.parametrize("kind", KINDS)
def test_it_is_found_while_it_runs_once_it_has_ended_and_when_it_is_gone(tmp_path, kind):
    group, each = KINDS[kind]
    world = World(build.helm(), build.node("n1", cpu=4), members(group, **each), build.job("trainer", 1, cpu=1))
    world.schedule()
    world.next_round()
    assert found_by_name(saved(world, tmp_path)) == {f"ns/{group}"}

    pods = [found for found in world.model.members(f"ns/{group}") if isinstance(found, Pod)]
    world.put([replace(pod, phase="Succeeded") for pod in pods])
    world.schedule()
    world.delete("PodGroup", f"ns/{group}")
    world.schedule()
    log = saved(world, tmp_path)
    assert found_by_name(log) == {f"ns/{group}"}
    assert answer("explain", log, "--job", "ns/train")["job"]["phase"] == "Completed"

    for pod in pods:
        world.delete("Pod", pod.key)
    world.schedule()
    log = saved(world, tmp_path)
    assert found_by_name(log) == {f"ns/{group}"}
    assert "has ended" in tephra("get", "job", "ns/train", "--archive", log).stderr


def test_workloads_that_were_deleted_piece_by_piece_are_listed_as_they_were_before(tmp_path):
    groups = {f"train-{UID}": 1, f"huge-{OTHER_UID}": 9}
    world = World(build.helm(), build.node("n1", cpu=4), [members(group, cpu=cpu) for group, cpu in groups.items()])
    world.schedule()
    world.next_round()
    for group in groups:
        for kind, key in [
            *(("Pod", pod.key) for pod in world.model.members(f"ns/{group}")),
            ("PodGroup", f"ns/{group}"),
        ]:
            world.delete(kind, key)
            world.schedule()
    asked = "get", "jobs", "train", "huge", "-n", "ns", "--archive", saved(world, tmp_path)
    assert [(job["phase"], job["reason"]) for job in json_lines(*asked)] == [
        ("Inqueue", "NeverFits"),
        ("Running", None),
    ]
    assert json_lines(*asked, "--ignore-not-found") == []


def test_a_volcano_job_that_has_no_pods_yet_is_found(tmp_path):
    world = World(build.helm(), build.group(f"train-{UID}", 2))
    world.schedule()
    assert found_by_name(saved(world, tmp_path)) == {f"ns/train-{UID}"}


def test_of_a_deployments_two_groups_the_one_that_waits_is_explained_and_the_other_named(tmp_path):
    old = members(f"podgroup-{OTHER_UID}", owner="ReplicaSet/train-aa", labels={"pod-template-hash": "aa"}, on="n1")
    world = World(build.helm(), build.node("n1", cpu=2), old, members(KINDS["Deployment"][0], **KINDS["Deployment"][1]))
    world.schedule()
    done = tephra("replay", "explain", saved(world, tmp_path), "--job", "ns/train")
    assert (done.stdout.startswith(f"ns/podgroup-{UID} has been waiting"), OTHER_UID in done.stderr) == (True, True)


def test_a_job_of_that_very_name_comes_first(tmp_path):
    world = World(build.helm(), build.node("n1", cpu=4), members(f"train-{UID}"), build.job("train", 1, cpu=1))
    world.schedule()
    assert found_by_name(saved(world, tmp_path)) == {"ns/train"}
