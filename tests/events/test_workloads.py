import pytest

from tephra_events import InputError, Put, encode, to_object
from tephra_events.manifests.reconciling import to_apply, to_delete

GROUP = "scheduling.k8s.io/group-name"
OURS = ("tephra", "volcano")


def template(cpu=1, annotations=None, **spec):
    containers = [{"name": "main", "resources": {"requests": {"cpu": cpu}}, "env": [{"value": "hunter2"}]}]
    metadata = {"labels": {"app": "w"}, "annotations": annotations}
    return {"metadata": metadata, "spec": {"schedulerName": "volcano", "containers": containers, **spec}}


def workload(kind, metadata=None, status=None, **spec):
    metadata = {"name": "w"} | (metadata or {})
    return {"kind": kind, "metadata": metadata, "spec": {"template": template(), **spec}, "status": status}


def task(name, replicas, cpu=1, **more):
    return {"name": name, "replicas": replicas, "template": template(cpu), **more}


def volcano_job(*tasks, status=None, **spec):
    head = {"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job", "metadata": {"name": "w"}}
    return head | {"spec": {"tasks": tasks, **spec}, "status": status}


def owned(kind, name, owner, **labels):
    reference = dict(zip(("kind", "name"), owner.split("/"), strict=True), controller=True)
    return {"kind": kind, "metadata": {"name": name, "ownerReferences": [reference], "labels": labels}}


def of(kind, manifests):
    return [found for found in manifests.objects if found.kind == kind]


def names(kind, manifests):
    return [found.name for found in of(kind, manifests)]


CLAIM = {"metadata": {"name": "data"}, "spec": {"resources": {"requests": {"storage": "1Gi"}}}}
EACH_KIND = [
    workload("Job", parallelism=2),
    workload("Deployment", replicas=2),
    workload("ReplicaSet", replicas=2),
    workload("ReplicationController", replicas=2),
    workload("StatefulSet", replicas=2, volumeClaimTemplates=[CLAIM]),
    volcano_job(task("a", 2), volumes=[{"volumeClaim": CLAIM["spec"]}]),
]


def test_workloads_of_one_name_make_different_pods_each_with_a_group(read):
    found = read(*EACH_KIND)
    assert names("Pod", found)[::2] == ["w-job-0", "w-deploy-0", "w-rs-0", "w-rc-0", "w-0", "w-a-0"]
    assert [pod.group for pod in of("Pod", found)][1::2] == names("PodGroup", found)
    assert not found.skipped
    assert not any(b"hunter2" in encode(Put(source="test", object=one)).data for one in found.objects)


def test_the_conversion_of_one_object_expands_nothing():
    assert [found.kind for found in map(to_object, EACH_KIND) if found] == [
        "ReplicaSet",
        "ReplicationController",
        "StatefulSet",
    ]


@pytest.mark.parametrize(
    ("count", "given"),
    [
        (1, {}),
        (1, {"completions": 5}),
        (3, {"parallelism": 3}),
        (2, {"parallelism": 3, "completions": 2}),
        (1, {"parallelism": 3, "completions": 5, "status": {"succeeded": 4}}),
        (0, {"parallelism": 3, "status": {"succeeded": 1}}),
        (0, {"parallelism": 0}),
        (0, {"suspend": True}),
        (0, {"status": {"conditions": [{"type": "Failed", "status": "True"}]}}),
    ],
)
def test_a_job_has_the_pods_that_run_at_once(read, count, given):
    found = read(workload("Job", **given))
    assert (len(of("Pod", found)), len(of("PodGroup", found))) == (count, min(count, 1))


def test_siblings_share_a_group_on_their_owners_terms(read):
    annotations = {"scheduling.volcano.sh/group-min-member": "3"}
    pods = template(2, {"scheduling.volcano.sh/queue-name": "q"}, priorityClassName="high")
    [group] = of("PodGroup", read(workload("Deployment", {"annotations": annotations}, replicas=5, template=pods)))
    assert (group.min_member, group.queue, group.priority_class) == (3, "q", "high")
    assert (group.min_resources, group.min_quota) == ({"cpu": 6000, "pods": 3}, {"requests.cpu": 6000, "count/pods": 3})


@pytest.mark.parametrize(
    "pods", [template(1, {GROUP: "own"}), template(schedulerName=None), template(schedulerName="x")]
)
def test_no_group_is_made_for_pods_that_name_one_or_are_not_ours(read, pods):
    assert [found.kind for found in to_apply(read(workload("Job", template=pods)), [], OURS).puts] == ["Pod"]


def test_an_old_deployment_is_spread_by_its_templates_labels(read):
    found = read(workload("Deployment") | {"apiVersion": "extensions/v1beta1"})
    [replica_set], [pod] = of("ReplicaSet", found), of("Pod", found)
    assert (pod.owner, replica_set.selector[0].key) == (f"ReplicaSet/{replica_set.name}", "app")


def test_a_stateful_set_has_ordinals_and_a_claim_for_each_pod(read):
    found = read(workload("StatefulSet", replicas=2, ordinals={"start": 5}, volumeClaimTemplates=[CLAIM]))
    assert [(pod.name, pod.claims) for pod in of("Pod", found)] == [("w-5", ("data-w-5",)), ("w-6", ("data-w-6",))]
    assert [claim.bytes for claim in of("PersistentVolumeClaim", found)] == [2**30] * 2


@pytest.mark.parametrize(
    ("given", "minimum", "millicores"), [(None, 3, 12_000), (2, 2, 2_000), (4, 4, 22_000), (5, 5, 32_000)]
)
def test_a_volcano_jobs_minimum_is_made_of_its_roles(read, given, minimum, millicores):
    found = read(volcano_job(task("a", 2), task("b", 3, 10, minAvailable=1), minAvailable=given, queue="q"))
    [group] = of("PodGroup", found)
    assert (group.min_member, group.min_role_member, group.queue) == (minimum, {"a": 2, "b": 1}, "q")
    assert group.min_resources["cpu"] == millicores
    assert [pod.role for pod in of("Pod", found)] == list("aabbb")


def test_the_more_important_role_counts_first_toward_min_resources(read):
    high = {"kind": "PriorityClass", "metadata": {"name": "high"}, "value": 9}
    job = volcano_job(task("a", 2), task("b", 1, template=template(7, priorityClassName="high")), minAvailable=1)
    assert of("PodGroup", read(job, high))[0].min_resources["cpu"] == 7000


def test_partitions_become_sub_groups(read):
    policy = {"totalPartitions": 2, "partitionSize": 2, "minPartitions": 1, "networkTopology": {"mode": "soft"}}
    found = read(volcano_job(task("a", 4, partitionPolicy=policy), networkTopology={"highestTierAllowed": 2}))
    [group] = of("PodGroup", found)
    [sub_group] = group.sub_groups
    assert (group.min_member, group.network.tier, sub_group.size, sub_group.network.hard) == (2, 2, 2, False)
    assert [pod.labels[sub_group.keys[0]] for pod in of("Pod", found)] == list("0011")


def test_an_export_of_a_whole_cluster_is_not_doubled(read):
    replica_set = workload("ReplicaSet", owned("ReplicaSet", "w-abc", "Deployment/w")["metadata"])
    pods = [
        owned("Pod", "w-abc-x", "ReplicaSet/w-abc", **{"pod-template-hash": "abc"}),
        owned("Pod", "w-y", "Job/w"),
    ]
    finished = volcano_job(task("a", 2), status={"state": {"phase": "Completed"}})
    for some in ([replica_set], []):
        assert names("Pod", read(workload("Deployment"), workload("Job"), finished, *some, *pods)) == ["w-abc-x", "w-y"]
    assert names("Pod", read(workload("Deployment"), replica_set)) == ["w-abc-rs-0"]


def test_a_volcano_job_that_has_a_group_and_no_pods_yet_joins_that_group(read):
    found = read(volcano_job(task("a", 1)), owned("PodGroup", "w-uid", "Job/w"))
    assert (names("PodGroup", found), of("Pod", found)[0].group) == (["w-uid"], "w-uid")


def test_each_generated_name_is_another_workload_and_a_repeated_name_is_the_same(read):
    generated = workload("Job", {"name": None, "generateName": "g-"})
    found = read(generated, generated, workload("Job", parallelism=3), workload("Job"))
    assert names("Pod", found) == ["g-1-job-0", "g-2-job-0", "w-job-0"]


@pytest.mark.parametrize("manifest", EACH_KIND, ids=lambda manifest: manifest["kind"])
def test_a_kind_and_a_name_delete_all_that_was_made(read, manifest):
    made = read(manifest).objects
    bare = {key: value for key, value in manifest.items() if key != "spec"}
    others = [found for other in EACH_KIND if other is not manifest for found in read(other).objects]
    for given in (manifest, bare):
        deleted = to_delete(read(given, to_delete=True), made + others)
        assert sorted(key[:2] for key in deleted) == sorted((found.kind, found.key) for found in made)


@pytest.mark.parametrize(
    ("changed", "deleted"),
    [
        ({"replicas": 3}, []),
        ({"replicas": 1}, ["w-1"]),
        ({"replicas": 0}, ["w-0", "w-1", "w-sts"]),
        ({"replicas": 2, "template": template(2)}, ["w-0", "w-1"]),
    ],
)
def test_applying_again_scales_and_replaces_pods_and_leaves_claims(read, changed, deleted):
    before = read(workload("StatefulSet", replicas=2, volumeClaimTemplates=[CLAIM])).objects
    plan = to_apply(read(workload("StatefulSet", volumeClaimTemplates=[CLAIM], **changed)), before, OURS)
    assert [key.removeprefix("default/") for _, key, _ in plan.deletes] == deleted
    assert not {"data-w-0", "data-w-1"} & {found.name for found in plan.puts}


def test_the_pods_of_a_real_controller_are_neither_doubled_nor_deleted(read):
    real = read(owned("Pod", "w-x7k2p", "Job/w")).objects
    assert to_apply(read(workload("Job")), real, OURS) == ([], [], 1)
    assert "default/w-x7k2p" not in [key for _, key, _ in to_delete(read(workload("Job"), to_delete=True), real)]


@pytest.mark.parametrize(
    ("manifest", "complaint"),
    [
        (workload("Job", template=template("2 cores")), r"spec.template.spec.containers\[0\].*cpu: '2 cores'"),
        (volcano_job(task("a", 1), task("b", 1, -1)), r"spec.tasks\[1\].template.*'-1' is negative"),
        (workload("Deployment", replicas=-1), "spec.replicas: must be from 0"),
        (workload("Deployment", replicas=10**9), "to 200000, got 1000000000"),
        (volcano_job(*(task(name, 200_000) for name in "abcdef")), "limit of 1,000,000"),
        (workload("Deployment", replicas=200_000, template=template(hostname="x" * 9999)), "limit of 1024 MiB"),
        (workload("Deployment", replica=3), "spec.replica: .*did you mean 'replicas'"),
        (workload("Deployment", template=None), "spec.template.spec.containers: is required"),
        (workload("Job", {"name": "w" * 253}), "more than 253 characters"),
        (volcano_job(), "spec.tasks: is required"),
        (volcano_job(task("a", 2), minAvailable=3), "spec.minAvailable: 3 is more than the 2 replicas"),
        (volcano_job(task("a", 2, minAvailable=3)), r"tasks\[0\].minAvailable: 3 is more"),
        (volcano_job(task("a", 1), task("a", 1)), "name of another task"),
        (volcano_job(task("a", 3, partitionPolicy={"totalPartitions": 2, "partitionSize": 2})), "the 3 replicas"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_names_the_file_the_workload_and_the_field(read, manifest, complaint):
    with pytest.raises(InputError, match=rf"file.json: {manifest['kind']} default/w+: .*{complaint}"):
        read(manifest)


def test_two_workloads_cannot_make_the_same_pod(read):
    with pytest.raises(InputError, match="makes the Pod default/w-a-0, as does"):
        read(volcano_job(task("a", 1)), workload("StatefulSet", {"name": "w-a"}))


@pytest.mark.parametrize(
    ("spec", "is_noted"),
    [({}, True), ({"batchScheduler": "volcano"}, False), ({"batchScheduler": "other"}, False)],
)
def test_a_spark_application_that_names_no_scheduler_is_told_its_own_field(read, spec, is_noted):
    application = {"apiVersion": "sparkoperator.k8s.io/v1beta2", "kind": "SparkApplication", "metadata": {"name": "w"}}
    notes = read(application | {"spec": spec}).notes
    assert [note.endswith("set spec.batchScheduler to volcano") for note in notes] == [True] * is_noted
