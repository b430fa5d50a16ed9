"""The workloads of operators, expanded as those would."""

import json

import pytest

from tephra_events import InputError, Put, encode
from tephra_events.manifests.files import read_names
from tephra_events.manifests.reconciling import to_apply, to_delete
from tephra_events.manifests.workloads.operators.table import OPERATORS
from tests.events.test_workloads import GROUP, OURS, names, of, owned, template
from tests.support.command import json_lines, tephra

MIB = 2**20
QUEUE = "scheduling.volcano.sh/queue-name"


def manifest(kind, metadata=None, **spec):
    metadata = {"name": "w"} | (metadata or {})
    return {"apiVersion": OPERATORS[kind].kind.api_version, "kind": kind, "metadata": metadata, "spec": spec}


def pytorch(workers=2, pod=None, **spec):
    specs = {"Worker": {"replicas": workers, "template": pod or template(2)}, "Master": {"template": pod or template()}}
    return manifest("PyTorchJob", pytorchReplicaSpecs=specs, **spec)


def mpi(workers=2, metadata=None, **spec):
    worker = template(2, priorityClassName="high")
    specs = {"Launcher": {"template": template()}, "Worker": {"replicas": workers, "template": worker}}
    return manifest("MPIJob", metadata, mpiReplicaSpecs=specs, **spec)


def ray_spec(workers=2, group=None, **spec):
    groups = [{"groupName": "gpu", "replicas": workers, "template": template(2), **(group or {})}]
    return {"headGroupSpec": {"template": template()}, "workerGroupSpecs": groups, **spec}


def ray(workers=2, metadata=None, **spec):
    return manifest("RayCluster", metadata, **ray_spec(workers, **spec))


def ray_job(workers=2, **spec):
    return manifest("RayJob", rayClusterSpec=ray_spec(workers), **spec)


def spark(workers=2, executor=None, **spec):
    executor = {"instances": workers, "cores": 2, "env": [{"value": "hunter2"}], **(executor or {})}
    return manifest("SparkApplication", **{"type": "Scala", "batchScheduler": "volcano", "executor": executor, **spec})


def job_set(jobs=2, metadata=None, annotations=None, pod=None, **spec):
    job = {"metadata": {"annotations": annotations}, "spec": {"parallelism": 2, "template": pod or template()}}
    return manifest("JobSet", metadata, replicatedJobs=[{"name": "a", "replicas": jobs, "template": job}], **spec)


def lws(replicas=2, metadata=None, size=2, **spec):
    given = {"size": size, "leaderTemplate": template(), "workerTemplate": template(2)}
    return manifest("LeaderWorkerSet", metadata, replicas=replicas, leaderWorkerTemplate=given, **spec)


EXPANDED = {
    pytorch: ({"w": (3, 5000)}, "master-0 worker-0 worker-1"),
    mpi: ({"w": (3, 5000)}, "launcher-0 worker-0 worker-1"),
    ray: ({"ray-w-pg": (3, 5000)}, "head-0 gpu-worker-0 gpu-worker-1"),
    ray_job: ({"ray-w-pg": (3, 5500)}, "head-0 gpu-worker-0 gpu-worker-1 submitter-0"),
    spark: ({"spark-w-pg": (1, 5000)}, "driver-0 executor-0 executor-1"),
    job_set: ({"w-a-0": (1, 1000), "w-a-1": (1, 1000)}, "a-0-0 a-0-1 a-1-0 a-1-1"),
    lws: ({"w-0": (2, 3000), "w-1": (2, 3000)}, "0-leader-0 0-worker-1 1-leader-0 1-worker-1"),
}
each_kind = pytest.mark.parametrize("make", EXPANDED)


def minimums(manifests):
    """Each group's minMember, and the CPU of its minResources."""
    return {group.name: (group.min_member, group.min_resources["cpu"]) for group in of("PodGroup", manifests)}


def nodes(*cpus):
    return [
        {
            "kind": "Node",
            "metadata": {"name": f"n{index}", "labels": {"rack": f"r{index // 2}"}},
            "status": {"allocatable": {"cpu": cpu, "memory": "64Gi"}},
        }
        for index, cpu in enumerate(cpus)
    ]


def test_every_row_of_the_table_is_tested():
    assert {make()["kind"] for make in EXPANDED} == set(OPERATORS)


@each_kind
def test_the_pods_and_groups_of_each_kind(read, make):
    (groups, pods), found = EXPANDED[make], read(make())
    assert minimums(found) == groups
    assert names("Pod", found) == [f"w-{name}" for name in pods.split()]
    assert {pod.group for pod in of("Pod", found)} == set(groups)
    assert (found.notes, found.skipped) == ([], {})
    assert not any(b"hunter2" in encode(Put(source="test", object=one)).data for one in found.objects)


@each_kind
def test_applying_fewer_replicas_and_deleting_by_name_leave_nothing_behind(read, make):
    before, after = read(make(2)).objects, read(make(1))
    gone = {(one.kind, one.key) for one in before} - {(one.kind, one.key) for one in after.objects}
    assert gone
    assert {key[:2] for key in to_apply(after, before, OURS).deletes} == gone
    deletes = to_delete(read_names([make()["kind"].lower(), "w"], None), before)
    assert sorted(key[:2] for key in deletes) == sorted((one.kind, one.key) for one in before)


def test_deleting_a_workload_spares_a_group_that_it_did_not_make(read):
    group = {"kind": "PodGroup", "metadata": {"name": "w"}, "spec": {"minMember": 4}}
    present = read(group, job_set(pod=template(annotations={GROUP: "w"}))).objects
    assert [found.name for found in present if found.kind == "PodGroup"] == ["w"]
    assert {kind for kind, *_ in to_delete(read_names(["jobset", "w"], None), present)} == {"Pod"}


@pytest.mark.parametrize(
    ("given", "owner", "labels"),
    [
        (pytorch(), "PyTorchJob/w", {}),
        (mpi(), "Job/w-launcher", {"training.kubeflow.org/job-name": "w"}),
        (ray(), "RayCluster/w", {}),
        (ray_job() | {"status": {"rayClusterName": "w-ray-x1"}}, "RayCluster/w-ray-x1", {"ray.io/cluster": "w-ray-x1"}),
        (spark(), "Pod/w-driver", {"sparkoperator.k8s.io/app-name": "w"}),
        (job_set(), "Job/w-a-0", {"jobset.sigs.k8s.io/jobset-name": "w"}),
        (lws(), "StatefulSet/w-0", {"leaderworkerset.sigs.k8s.io/name": "w"}),
    ],
    ids=OPERATORS,
)
def test_the_real_operators_pods_are_neither_doubled_nor_replaced(read, given, owner, labels):
    real = owned("Pod", "w-worker-0", owner, **labels)
    assert names("Pod", read(given, real)) == ["w-worker-0"]
    assert to_apply(read(given), read(real).objects, OURS) == ([], [], 1)


def test_the_workloads_that_an_operator_has_made_are_not_expanded_as_well(read):
    job = owned("Job", "w-a-0", "JobSet/w") | {"spec": {"template": template()}}
    workers = owned("StatefulSet", "w-0", "Pod/w-0", **{"leaderworkerset.sigs.k8s.io/name": "w"})
    cluster = owned("RayCluster", "w-x1", "RayJob/w") | {"spec": ray_spec()}
    for whole, part in ((job_set(), job), (lws(), workers | {"spec": job["spec"]}), (ray_job(), cluster)):
        assert names("Pod", read(part, whole)) == names("Pod", read(whole))


def test_kubeflows_scheduling_policy_goes_to_the_group(read):
    policy = {"minAvailable": 2, "queue": "q", "priorityClass": "low"}
    [group] = of("PodGroup", read(pytorch(5, runPolicy={"schedulingPolicy": policy})))
    assert (group.min_member, group.min_resources["cpu"], group.queue, group.priority_class) == (2, 3000, "q", "low")
    given = mpi(metadata={"annotations": {QUEUE: "a"}}, runPolicy={"schedulingPolicy": {"minResources": {"cpu": 9}}})
    [group] = of("PodGroup", read(given))
    assert (group.min_resources, group.queue, group.priority_class) == ({"cpu": 9000}, "a", "high")


@pytest.mark.parametrize(
    ("given", "pods", "minimum", "cpu"),
    [
        (ray(3, group={"numOfHosts": 2}), 7, 7, 13000),
        (ray(9, group={"maxReplicas": 1}), 2, 2, 3000),
        (ray(None, group={"minReplicas": 2}), 3, 3, 5000),
        (ray(group={"suspend": True}), 1, 1, 1000),
        (ray(3, group={"minReplicas": 1}, enableInTreeAutoscaling=True), 4, 2, 3500),
        (ray_job(submissionMode="HTTPMode"), 3, 3, 5000),
        (ray_job(submissionMode="SidecarMode"), 3, 3, 5500),
        (ray_job(submitterPodTemplate=template(4)), 4, 3, 9000),
        (spark(mode="client"), 2, 1, 4000),
        (spark(None), 2, 1, 3000),
        (spark(None, sparkConf={"spark.executor.instances": "3"}), 4, 1, 7000),
        (spark(None, dynamicAllocation={"enabled": True, "initialExecutors": 2, "minExecutors": 3}), 4, 1, 7000),
        (spark(executor={"coreRequest": "500m"}), 3, 1, 2000),
        (spark(batchSchedulerOptions={"resources": {"cpu": 1}}), 3, 1, 1000),
        (job_set(1, annotations={"scheduling.volcano.sh/group-min-member": "2"}), 2, 2, 2000),
        (lws(1, size=3, startupPolicy="LeaderReady"), 3, 1, 5000),
    ],
)
def test_replicas_and_minimums(read, given, pods, minimum, cpu):
    found = read(given)
    assert (len(of("Pod", found)), *minimums(found).values()) == (pods, (minimum, cpu))


def test_each_operator_has_its_own_place_for_the_queue(read):
    topology = {"volcano.sh/network-topology-mode": "hard", "volcano.sh/network-topology-highest-tier-allowed": "2"}
    labels = {"volcano.sh/queue-name": "q", "ray.io/priority-class-name": "high", **topology}
    [group] = of("PodGroup", read(ray(metadata={"labels": labels})))
    assert (group.queue, group.priority_class, group.network.tier) == ("q", "high", 2)
    for given in (
        spark(batchSchedulerOptions={"queue": "q"}),
        job_set(pod=template(annotations={QUEUE: "q"})),
        lws(metadata={"annotations": {QUEUE: "q"}}),
    ):
        assert {group.queue for group in of("PodGroup", read(given))} == {"q"}


@pytest.mark.parametrize(
    ("given", "mib"),
    [
        (spark(), 1024 + 384),
        (spark(executor={"memory": "10G"}), 10240 + 1024),
        (spark(executor={"memory": "10g"}, type="Python"), 10240 + 4096),
        (spark(executor={"memory": "10g"}, memoryOverheadFactor="0.25"), 10240 + 2560),
        (spark(executor={"memory": "512m", "memoryOverhead": "100"}), 612),
        (spark(sparkConf={"spark.executor.memory": "2g", "spark.executor.pyspark.memory": "1g"}, type="Python"), 3891),
        (spark(sparkConf={"spark.memory.offHeap.enabled": "true", "spark.memory.offHeap.size": "1g"}), 2432),
    ],
)
def test_an_executors_memory_has_sparks_overhead(read, given, mib):
    assert of("Pod", read(given))[-1].requests["memory"] == mib * MIB


def test_an_executor_has_its_template_sidecars_gpus_and_claims(read):
    executor = {
        "template": template(9, nodeSelector={"a": "1"}),
        "gpu": {"name": "nvidia.com/gpu", "quantity": 1},
        "sidecars": template(1)["spec"]["containers"],
        "tolerations": [{"key": "spot"}],
        "volumeMounts": [{"name": "data"}],
    }
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "d"}}]
    driver, pod = of("Pod", read(spark(1, executor, volumes=volumes, nodeSelector={"b": "2"})))
    assert (pod.requests["cpu"], pod.requests["nvidia.com/gpu"], pod.claims) == (3000, 1, ("d",))
    assert (len(pod.constraints.node_selector), len(pod.constraints.tolerations)) == (2, 1)
    assert (driver.claims, driver.essential, pod.essential) == ((), True, False)


def binds(tmp_path, *manifests):
    (tmp_path / "file.json").write_text(json.dumps(manifests))
    return {d["pod"]: d["node"] for d in json_lines("schedule", tmp_path / "file.json") if d["type"] == "Bind"}


def test_no_executor_starts_without_its_driver(tmp_path):
    assert binds(tmp_path, *nodes(8), spark(driver={"nodeSelector": {"rack": "none"}})) == {}


def test_exclusive_topology_gives_each_replica_a_domain_of_its_own(tmp_path):
    sets = lws(3, {"annotations": {"leaderworkerset.sigs.k8s.io/exclusive-topology": "rack"}})
    jobs = job_set(3, {"annotations": {"alpha.jobset.sigs.k8s.io/exclusive-topology": "rack"}})
    racks = {}
    for pod, node in binds(tmp_path, *nodes(9, 9, 9, 9), sets, jobs).items():
        racks.setdefault(pod[: len("default/w-a-0") if "-a-" in pod else len("default/w-0")], []).append(node < "n2")
    assert sorted(racks.values()) == [[False, False]] * 2 + [[True, True]] * 2


@pytest.mark.parametrize(
    ("given", "note"),
    [
        (pytorch(runPolicy={"suspend": True}), "it is suspended"),
        *((make(suspend=True), "it is suspended") for make in (ray, ray_job, spark, job_set)),
        (mpi() | {"status": {"conditions": [{"type": "Succeeded", "status": "True"}]}}, "it has finished"),
        (job_set() | {"status": {"conditions": [{"type": "Completed", "status": "True"}]}}, "it has finished"),
        (ray_job() | {"status": {"jobDeploymentStatus": "Complete"}}, "it has finished"),
        (spark() | {"status": {"applicationState": {"state": "FAILED"}}}, "it has finished"),
        (ray_job(clusterSelector={"ray.io/cluster": "c"}), "it runs on the RayCluster that its clusterSelector names"),
        (lws(0), "it has no replicas"),
    ],
)
def test_a_workload_without_pods_says_why(read, given, note):
    found = read(given)
    assert found.objects == []
    assert [text.partition("default/w ")[2] for text in found.notes] == [f"has no pods, since {note}"]


def test_pods_that_name_no_scheduler_of_ours_are_noted(tmp_path):
    unnamed = template(schedulerName=None)
    manifests = [*nodes(9), pytorch(pod=unnamed), job_set(metadata={"name": "set"}, pod=unnamed)]
    manifests.append(pytorch(pod=template(schedulerName="other")) | {"metadata": {"name": "x"}})
    (tmp_path / "file.json").write_text(json.dumps(manifests))
    done = tephra("schedule", tmp_path / "file.json")
    assert "PyTorchJob default/w names no scheduler, so it is expanded as if" in done.stderr
    assert "does not schedule 7 pods" in done.stderr
    assert "3 binds and 0 evictions in 2 sessions; 0 jobs waiting" in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        *((manifest(kind), "is required") for kind in OPERATORS if kind != "SparkApplication"),
        (pytorch() | {"kind": "PytorchJob"}, "did you mean 'PyTorchJob'"),
        (manifest("PyTorchJob", pytorchReplicaSpecs={"Workers": {}}), "Workers: unknown replica type; did you mean"),
        (pytorch("2"), "pytorchReplicaSpecs.Worker.replicas: expected a whole number"),
        (pytorch(runPolicy={"schedulingPolicy": {"minAvaliable": 1}}), "did you mean 'minAvailable'"),
        (mpi(runPolicy={"schedulingPolicy": {"minResources": {"cpu": "x"}}}), "schedulingPolicy.minResources.cpu"),
        (ray(group={"template": template("many")}), r"workerGroupSpecs\[0\].template.spec.containers\[0\].resources"),
        (ray(workerGroupSpecs=ray_spec()["workerGroupSpecs"] * 2), "have one name"),
        (spark(executor={"memory": "4Gi"}), "spec.executor.memory: '4Gi' is not a size as Spark writes them"),
        (spark(None, sparkConf={"spark.executor.instances": "-1"}), "spark.executor.instances: expected a whole"),
        (lws(200_000, size=200_000), "more than the limit"),
    ],
)
def test_a_mistake_names_its_field(read, given, complaint):
    with pytest.raises(InputError, match=complaint):
        read(given)
