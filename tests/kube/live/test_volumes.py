"""Claims that wait for their first consumer, with the real volume controller. The test plays the provisioner."""

from tephra_events import Reserve
from tephra_events.manifests.volumes import SELECTED_NODE
from tests.kube.live.manifests import group, manifest, node, pod
from tests.support.command import eventually


def storage_class(provisioner):
    return manifest("StorageClass", "disk", provisioner=provisioner, volumeBindingMode="WaitForFirstConsumer")


def claim(name):
    spec = {"storageClassName": "disk", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    return manifest("PersistentVolumeClaim", name, spec=spec)


def volume(name, on, **more):
    term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [on]}]}
    spec = {"storageClassName": "disk", "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "2Gi"}}
    spec |= {"local": {"path": "/mnt/disk"}, "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}
    return manifest("PersistentVolume", name, spec=spec | more)


def user(name, job, claim_name):
    return pod(name, job, volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": claim_name}}])


def test_a_static_volume_is_bound_before_its_pod_but_not_in_a_trial(cluster):
    cluster.create(node("n1"), node("n2"), storage_class("kubernetes.io/no-provisioner"), volume("local", on="n2"))
    cluster.create(claim("data"), user("db", None, "data"))
    cluster.start_daemon()
    trial = cluster.start_bridge(act=False)
    eventually(lambda: cluster.decisions(Reserve))
    trial.stop()
    assert "claimRef" not in cluster.get("PersistentVolume", "local")["spec"]

    cluster.start_bridge()
    eventually(lambda: cluster.bound() == {"db": "n2"})
    assert cluster.get("PersistentVolumeClaim", "data")["spec"]["volumeName"] == "local"


def test_a_gang_waits_for_its_provisioner_which_may_fail_once_and_other_pods_do_not(cluster):
    def selected():
        return cluster.get("PersistentVolumeClaim", "data")["metadata"].get("annotations", {}).get(SELECTED_NODE)

    cluster.create(node("n1"), node("n2"), storage_class("disk.example.com"), claim("data"))
    cluster.create(group("train", 2), user("head", "train", "data"), pod("worker", "train"))
    cluster.start_daemon()
    cluster.start_bridge()
    failed = eventually(selected)
    cluster.patch("PersistentVolumeClaim", "data", {"metadata": {"annotations": {SELECTED_NODE: None}}})
    cluster.create(pod("other"))
    eventually(lambda: cluster.scheduled("worker").get("reason") == "VolumeBinding")
    chosen = eventually(selected)
    assert chosen != failed
    assert list(eventually(cluster.bound)) == ["other"]

    wanted = cluster.get("PersistentVolumeClaim", "data")["metadata"]
    cluster.create(volume("made", on=chosen, claimRef={key: wanted[key] for key in ("namespace", "name", "uid")}))
    eventually(lambda: len(cluster.bound()) == 3)
    assert cluster.bound()["head"] == chosen


def test_a_pod_that_is_made_again_waits_for_an_ephemeral_claim_of_its_own(cluster):
    def create_pod():
        template = {"spec": claim("any")["spec"]}
        cluster.create(pod("train", volumes=[{"name": "scratch", "ephemeral": {"volumeClaimTemplate": template}}]))
        return cluster.get("Pod", "train")["metadata"]["uid"]

    def create_claim(pod_uid):
        scratch = claim("train-scratch")
        owner = {"apiVersion": "v1", "kind": "Pod", "name": "train", "uid": pod_uid, "controller": True}
        scratch["metadata"]["ownerReferences"] = [owner]
        cluster.create(scratch)

    cluster.create(node("n1"), storage_class("kubernetes.io/no-provisioner"), volume("first", on="n1"))
    create_claim(create_pod())
    cluster.start_daemon()
    cluster.start_bridge()
    eventually(cluster.bound)

    cluster.delete("Pod", "train")
    successor = create_pod()
    assert eventually(lambda: cluster.scheduled("train"))["reason"] == "VolumeUnready"
    cluster.delete("PersistentVolumeClaim", "train-scratch")
    cluster.create(volume("second", on="n1"))
    create_claim(successor)
    eventually(cluster.bound)
    assert cluster.get("PersistentVolumeClaim", "train-scratch")["spec"]["volumeName"] == "second"
