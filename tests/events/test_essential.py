"""Which pods of some manifests count as their whole job."""

import json

import pytest
from msgspec.structs import replace

from tephra_events import InputError, Pod, read_manifests, to_object
from tephra_events.manifests.reconciling import to_apply
from tephra_events.manifests.writers.objects import to_manifest

VOLCANO = "batch.volcano.sh/v1alpha1"
DRIVER, HEAD = {"spark-role": "driver"}, {"ray.io/node-type": "head"}


def on(event, action, **more):
    return {"events" if isinstance(event, list) else "event": event, "action": action, **more}


RESTART = on("PodEvicted", "RestartJob")


def says(text):
    return {"tephra/essential": text}


def task(name, *policies, **metadata):
    template = {"metadata": metadata, "spec": {"containers": [{"name": "main"}]}}
    return {"name": name, "replicas": 1, "policies": policies, "template": template}


def job(*tasks, uid="1", **spec):
    metadata = {"name": "train", "uid": uid}
    return {"apiVersion": VOLCANO, "kind": "Job", "metadata": metadata, "spec": {"tasks": tasks, **spec}}


def real_pod(role, annotations=None, namespace="default", **owner):
    reference = {"apiVersion": VOLCANO, "kind": "Job", "name": "train", "uid": "1", "controller": True} | owner
    annotations = {"volcano.sh/task-spec": role} | (annotations or {})
    metadata = {"name": f"train-{role}-0", "namespace": namespace, "annotations": annotations}
    return {"kind": "Pod", "metadata": metadata | {"ownerReferences": [reference]}}


@pytest.fixture
def read(tmp_path):
    def read(*manifests):
        (tmp_path / "file.json").write_text(json.dumps(manifests))
        return read_manifests([tmp_path / "file.json"])

    return read


def essential(objects):
    return [found.role for found in objects if isinstance(found, Pod) and found.essential]


@pytest.mark.parametrize(
    ("labels", "annotations", "expected"),
    [
        ({}, {}, False),
        (DRIVER, {}, True),
        (HEAD, {}, True),
        ({"spark-role": "executor"}, {}, False),
        ({"ray.io/node-type": "worker"}, {}, False),
        ({}, says("true"), True),
        ({}, says(True), True),
        (DRIVER, says("false"), False),
        (HEAD, says("perhaps"), True),
        ({}, says("perhaps"), False),
    ],
)
def test_drivers_and_heads_are_essential_unless_the_annotation_says_otherwise(labels, annotations, expected):
    pod = to_object({"kind": "Pod", "metadata": {"name": "p", "labels": labels, "annotations": annotations}})
    assert pod.essential is expected


@pytest.mark.parametrize("key", ["tephra/essential", "volcano.sh/last-checkpoint-time"])
@pytest.mark.parametrize("value", ["soon", 12, ["true"], {"at": "noon"}])
def test_a_malformed_annotation_is_read_as_if_it_were_absent(read, key, value):
    def objects(annotations):
        manifest = job(task("a", annotations=annotations), policies=[RESTART])
        return read(manifest).objects + read(manifest, real_pod("a", annotations)).objects

    assert objects({key: value}) == objects({})


@pytest.mark.parametrize("labels", [{}, DRIVER, HEAD])
@pytest.mark.parametrize("is_essential", [False, True])
def test_a_written_pod_comes_back_as_essential_as_it_was_whatever_its_labels(labels, is_essential):
    pod = Pod(name="p", labels=labels, essential=is_essential, checkpointed_us=0)
    assert replace(to_object(to_manifest(pod)), images=()) == pod


@pytest.mark.parametrize(
    ("policies", "expected"),
    [
        ([], False),
        *(([on("PodEvicted", f"{verb}Job")], True) for verb in ("Restart", "Abort", "Terminate", "Complete")),
        *(([on("PodEvicted", f"Restart{part}")], False) for part in ("Pod", "Task", "Partition")),
        ([on("PodEvicted", "ResumeJob")], False),
        ([on("*", "RestartJob")], True),
        ([on(["PodFailed", "PodEvicted"], "AbortJob")], True),
        ([on("PodEvicted", "AbortJob", events=["PodFailed"])], True),
        ([on("PodEvicted", "RestartJob", timeout="10m")], True),
        ([on("PodFailed", "RestartJob"), on("TaskCompleted", "CompleteJob")], False),
        ([{"exitCode": 137, "action": "RestartJob"}], False),
        ([on("PodFailed", "RestartPod"), RESTART], True),
        ([on("*", "RestartPod"), RESTART], False),
    ],
)
def test_the_first_policy_for_an_eviction_decides_in_a_job_and_in_a_task(read, policies, expected):
    for manifest in (job(task("a"), policies=policies), job(task("a", *policies))):
        assert essential(read(manifest).objects) == ["a"] * expected


def test_a_tasks_policy_for_an_eviction_comes_before_the_jobs(read):
    tasks = task("plain"), task("elastic", on("*", "RestartPod")), task("other", on("PodFailed", "RestartPod"))
    assert essential(read(job(*tasks, policies=[RESTART])).objects) == ["plain", "other"]
    tasks = task("master", RESTART), task("worker")
    assert essential(read(job(*tasks, policies=[on("PodEvicted", "RestartPod")])).objects) == ["master"]


def test_a_templates_annotation_and_labels_come_before_the_policies(read):
    spare, head = task("spare", annotations=says("false")), task("head", on("*", "RestartPod"), labels=HEAD)
    assert essential(read(job(spare, head, task("plain"), policies=[RESTART])).objects) == ["head", "plain"]


@pytest.mark.parametrize("step", [1, -1], ids=["the job first", "the pods first"])
def test_an_exports_real_pods_follow_their_jobs_policies(read, step):
    manifest = job(task("a"), task("b", on("*", "RestartPod")), task("c"), policies=[RESTART])
    found = read(*[manifest, real_pod("a"), real_pod("b"), real_pod("c", says("false"))][::step])
    assert (len(found.objects), essential(found.objects)) == (3, ["a"])


@pytest.mark.parametrize("other", [{"uid": "0"}, {"apiVersion": "batch/v1"}, {"namespace": "b"}, {"name": "b"}])
def test_a_job_has_no_say_over_the_pods_of_another(read, other):
    found = read(job(task("a"), policies=[RESTART]), real_pod("a"), real_pod("stranger", **other))
    assert essential(found.objects) == ["a"]


def test_applying_a_new_policy_updates_the_pods_and_replaces_none(read):
    plan = to_apply(read(job(task("a"), policies=[RESTART])), read(job(task("a"))).objects, ["volcano"])
    assert (plan.deletes, essential(plan.puts)) == ([], ["a"])


@pytest.mark.parametrize(
    ("manifest", "complaint"),
    [
        (job(task("a"), policies=RESTART), "spec.policies: expected a list"),
        (job(task("a", {"events": "PodEvicted"})), r"spec.tasks\[0\].policies\[0\].events: expected a list"),
        (job(task("a"), polices=[RESTART]), "spec.polices: unknown field; did you mean 'policies'"),
    ],
)
def test_a_mistake_in_a_policy_is_named(read, manifest, complaint):
    with pytest.raises(InputError, match=f"file.json: Job .*train: {complaint}"):
        read(manifest)


@pytest.mark.parametrize(
    ("action", "max_retry", "retries", "last"),
    [
        ("RestartJob", None, 1, False),
        ("RestartJob", None, 2, True),
        ("RestartPod", None, 2, True),
        ("RestartJob", 10, 2, False),
        ("RestartJob", 2, 1, True),
        ("RestartJob", 1, 0, False),
        ("AbortJob", None, 2, False),
        (None, None, 2, False),
    ],
)
def test_a_pod_is_on_its_jobs_last_retry_if_its_eviction_would_be_one_restart_too_many(
    tmp_path, action, max_retry, retries, last
):
    policies = [on("PodEvicted", action)] if action else []
    restarted = job(task("w"), policies=policies, maxRetry=max_retry) | {"status": {"retryCount": retries}}
    (tmp_path / "export.json").write_text(json.dumps({"kind": "List", "items": [real_pod("w"), restarted]}))
    [pod] = read_manifests([tmp_path / "export.json"]).objects
    assert pod.last_retry == last
