"""Pods with claims, from manifests to decisions."""

import random
from collections import Counter
from itertools import permutations, product

import pytest
from msgspec.structs import replace

from tephra_daemon.cache.features.provisioning import RETRY_AFTER_US
from tephra_daemon.engine import Engine
from tephra_events import Bind, JobStatus, Release, Reserve, to_object
from tephra_replay.verify import verify
from tests.support import build
from tests.support.world import World, binds, evicted, of_type

PREEMPTING = build.helm("enqueue, allocate, preempt, backfill")


def manifest(kind, name, *, metadata=None, **rest):
    return to_object({"kind": kind, "metadata": {"name": name, "namespace": "ns", **(metadata or {})}, **rest})


def on_hosts(*names):
    expression = {"key": build.HOST, "operator": "In", "values": list(names)}
    return {"required": {"nodeSelectorTerms": [{"matchExpressions": [expression]}]}}


def volume(name, size="1Gi", *, hosts=(), labels=None, **spec):
    spec = {"capacity": {"storage": size}, "storageClassName": "sc", "accessModes": ["ReadWriteOnce"]} | spec
    spec |= {"nodeAffinity": on_hosts(*hosts)} if hosts else {}
    return manifest("PersistentVolume", name, metadata={"labels": labels}, spec=spec)


def claim(name, size="1Gi", *, selected=None, **spec):
    spec = {"resources": {"requests": {"storage": size}}, "storageClassName": "sc"} | spec
    annotations = {"volume.kubernetes.io/selected-node": selected}
    return manifest("PersistentVolumeClaim", name, metadata={"annotations": annotations}, spec=spec)


def bound(name, **rest):
    reference = {"namespace": "ns", "name": name}
    return [volume(f"pv-{name}", claimRef=reference, **rest), claim(name, volumeName=f"pv-{name}")]


def storage_class(provisioner="kubernetes.io/no-provisioner", mode="WaitForFirstConsumer", **rest):
    return manifest("StorageClass", "sc", provisioner=provisioner, volumeBindingMode=mode, **rest)


def attach_limit(node, count):
    return manifest("CSINode", node, spec={"drivers": [{"name": "disk", "allocatable": {"count": count}}]})


def gang(name, *claims, **rest):
    """One pod for each argument, which lists its claims."""
    head, *pods = build.job(name, len(claims), **{"cpu": 1} | rest)
    return [head, *(replace(pod, claims=tuple(names.split())) for pod, names in zip(pods, claims, strict=True))]


def nodes(*names, cpu=4):
    return [build.node(name, cpu=cpu) for name in names]


def promises(decisions):
    return {b.claim[3:]: (d.node, b.volume) for d in of_type(decisions, Reserve) for b in d.volumes}


def last_status(world):
    return of_type(world.decisions, JobStatus)[-1]


def test_a_pod_names_its_claims_and_those_of_its_ephemeral_volumes():
    volumes = [{"name": "a", "persistentVolumeClaim": {"claimName": "data"}}, {"name": "b", "ephemeral": {"x": 1}}]
    pod = manifest("Pod", "p", spec={"volumes": [*volumes, {"name": "c", "emptyDir": {}}]})
    assert (pod.claims, pod.unsupported) == (("data", "p-b"), ())


def test_a_bound_volume_keeps_its_pod_on_the_nodes_that_reach_it():
    world = World(build.helm(), nodes("a", "b", "c"), bound("data", hosts=["b"]), gang("j", "data"))
    assert binds(world.schedule()) == {"j-w-0": "b"}


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ({build.ZONE: "east"}, "b"),
        ({build.ZONE: "south__east"}, "b"),
        ({"failure-domain.beta.kubernetes.io/zone": "east"}, "b"),
        ({build.ZONE: "south"}, "c"),
    ],
)
def test_a_bound_volume_keeps_its_pod_in_its_zone_or_on_a_node_that_has_none(labels, expected):
    zoned = [build.node("a", cpu=4, zone="west"), build.node("b", cpu=4, zone="east"), build.node("c", cpu=4)]
    world = World(build.helm(), zoned, bound("data", labels=labels), gang("j", "data"))
    assert binds(world.schedule()) == {"j-w-0": expected}


@pytest.mark.parametrize(
    ("objects", "says"),
    [
        ([], "the claim ns/data does not exist"),
        ([claim("data")], "the storage class sc, which does not exist"),
        ([claim("data"), storage_class(mode="Immediate")], "does not wait for its first consumer"),
        ([claim("data", volumeName="gone")], "the volume gone, which does not exist"),
        ([replace(claim("data"), terminating=True)], "is being deleted"),
    ],
)
def test_a_gang_waits_whole_for_a_claim_that_is_not_ready(objects, says):
    world = World(build.helm(), nodes("a"), objects, gang("j", "", "data"))
    assert binds(world.schedule()) == {}
    assert (last_status(world).reason, says in last_status(world).message) == ("VolumeUnready", True)
    world.put(bound("data"))
    assert len(binds(world.schedule())) == 2


def test_a_gang_is_reserved_until_all_its_volumes_are_provisioned_and_then_bound_whole():
    east = [{"matchLabelExpressions": [{"key": build.ZONE, "values": ["east"]}]}]
    zoned = [build.node("a", cpu=4, zone="west"), build.node("b", cpu=4, zone="east")]
    world = World(build.helm(), zoned, storage_class("disk", allowedTopologies=east), claim("x"), claim("y"))
    world.put(gang("j", "x", "y", ""))
    first = world.schedule()
    assert (binds(first), len(of_type(first, Reserve))) == ({}, 3)
    assert (promises(first), last_status(world).reason) == ({"x": ("b", ""), "y": ("b", "")}, "VolumeBinding")
    world.put(claim("y", selected="b"), bound("x", hosts=["b"]))
    assert of_type(world.schedule(), Bind | Reserve | Release) == []
    world.restart()
    world.put(bound("y", hosts=["b"]))
    assert len(binds(world.schedule())) == 3


def test_a_claim_gets_the_smallest_volume_that_suits_it_before_a_new_one():
    volumes = [volume("huge", "9Gi"), volume("small", "1Gi"), volume("block", "2Gi", volumeMode="Block")]
    volumes += [volume("right", "3Gi"), volume("other-class", "2Gi", storageClassName="other")]
    world = World(build.helm(), nodes("a"), storage_class("disk"), volumes, claim("x", "2Gi"), gang("j", "x"))
    assert promises(world.schedule()) == {"x": ("a", "right")}


def test_a_promised_volume_goes_to_no_other_claim_also_after_a_restart():
    world = World(build.helm(), nodes("a"), storage_class(), volume("only"), claim("x"), claim("y"))
    world.put(gang("first", "x"), gang("second", "y"))
    assert promises(world.schedule()) == {"x": ("a", "only")}
    assert "1 VolumeBinding" in last_status(world).message
    world.restart()
    world.put(nodes("b"))
    assert promises(world.schedule()) == {}


def test_a_reservation_whose_volume_has_gone_is_made_anew():
    world = World(build.helm(), nodes("a"), storage_class(), volume("one"), volume("two"), claim("x"), gang("j", "x"))
    assert promises(world.schedule()) == {"x": ("a", "one")}
    world.delete("PersistentVolume", "one")
    assert promises(world.schedule()) == {"x": ("a", "two")}


def test_a_gang_on_many_nodes_may_share_a_claim_that_is_still_to_be_provisioned():
    shared = claim("all", accessModes=["ReadWriteMany"])
    world = World(build.helm(), nodes("a", "b", cpu=1), storage_class("files"), shared, gang("j", "all", "all"))
    assert promises(world.schedule()) == {"all": ("a", "")}
    world.put(replace(shared, selected_node="a"))
    assert of_type(world.schedule(), Release) == []
    world.put(bound("all"))
    assert binds(world.schedule()) == {"j-w-0": "a", "j-w-1": "b"}


def disks(*names):
    return [bound(name, csi={"driver": "disk"}) for name in names]


def test_a_node_attaches_no_more_than_its_limit_and_a_shared_volume_counts_once():
    world = World(build.helm(), nodes("a", cpu=9), attach_limit("a", 2), disks("x", "y", "z"))
    world.put(gang("j1", "x", "x", "y"), gang("j2", "z"), gang("j3", "y"))
    assert sorted(binds(world.schedule())) == ["j1-w-0", "j1-w-1", "j1-w-2", "j3-w-0"]
    assert "1 VolumeAttachLimit" in next(s for s in of_type(world.decisions, JobStatus) if s.job == "ns/j2").message
    world.put(attach_limit("a", 3))
    assert binds(world.schedule()) == {"j2-w-0": "a"}


def test_preempt_evicts_just_the_pod_that_frees_an_attachment():
    world = World(PREEMPTING, nodes("a", cpu=9), attach_limit("a", 1), disks("x", "y"), build.priority_class(9))
    world.put(gang("plain", "", on="a"), gang("attached", "x", on="a"), gang("urgent", "y", priority=9))
    assert evicted(world.schedule()) == ["attached-w-0"]
    assert binds(world.schedule()) == {}
    world.end_victims(come_back=False)
    assert binds(world.schedule()) == {"urgent-w-0": "a"}


@pytest.mark.parametrize("seed", range(150))
def test_a_gang_gets_distinct_volumes_that_its_nodes_reach_whenever_there_is_a_way(seed):
    draw, hosts = random.Random(seed), ["a", "b", "c"]
    volumes = {f"v{i}": (draw.randint(1, 3), draw.sample(hosts, draw.randint(1, 2))) for i in range(draw.randint(2, 5))}
    pods = [[f"c{i}{k}" for k in range(draw.choice([1, 1, 2]))] for i in range(draw.randint(1, 3))]
    sizes = {name: draw.randint(1, 2) for names in pods for name in names}
    room = draw.randint(1, 2)

    def legal(places, chosen):
        node_of = {name: node for names, node in zip(pods, places, strict=True) for name in names}
        reach = all(volumes[v][0] >= sizes[c] and node_of[c] in volumes[v][1] for c, v in chosen.items())
        return reach and max(Counter(places).values()) <= room and len(set(chosen.values())) == len(sizes)

    world = World(build.helm(), nodes(*hosts, cpu=room), storage_class(), gang("j", *map(" ".join, pods)))
    world.put([volume(name, f"{size}Gi", hosts=reach) for name, (size, reach) in volumes.items()])
    world.put([claim(name, f"{size}Gi") for name, size in sizes.items()])
    made = promises(world.schedule())
    ways = product(product(hosts, repeat=len(pods)), permutations(volumes, len(sizes)))
    assert bool(made) == any(legal(places, dict(zip(sizes, chosen, strict=True))) for places, chosen in ways)
    if made:
        assert legal([made[names[0]][0] for names in pods], {name: found for name, (_, found) in made.items()})
    assert verify(world.run, shortcuts=False).failure is None


@pytest.mark.parametrize("owner", ["the-last-pod", None])
def test_a_pod_waits_for_an_ephemeral_claim_of_its_own(owner):
    def scratch(uid, owner, **spec):
        references = [{"kind": "Pod", "name": "p", "uid": owner, "controller": True}] if owner else []
        spec |= {"storageClassName": "sc"}
        return manifest(
            "PersistentVolumeClaim", "p-scratch", metadata={"uid": uid, "ownerReferences": references}, spec=spec
        )

    spec = {"schedulerName": "tephra", "volumes": [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {}}}]}
    pod = manifest("Pod", "p", metadata={"uid": "this-pod"}, spec=spec)
    world = World(
        build.helm(), nodes("n1"), storage_class("disk"), volume("old"), scratch("1", owner, volumeName="old"), pod
    )
    assert binds(world.schedule()) == {}
    assert last_status(world).message == "the claim ns/p-scratch was not made for this pod"

    world.delete("PersistentVolume", "old")
    world.put(scratch("2", "this-pod"))
    assert promises(world.schedule()) == {"p-scratch": ("n1", "")}


@pytest.mark.parametrize(("wanted", "chosen"), [("gold", "large-gold"), (None, "plain"), ("iron", None)])
def test_a_claim_gets_only_a_volume_of_its_attributes_class(wanted, chosen):
    volumes = [
        volume("silver", volumeAttributesClassName="silver"),
        volume("plain", "2Gi"),
        volume("large-gold", "3Gi", volumeAttributesClassName="gold"),
    ]
    data = claim("data", volumeAttributesClassName=wanted)
    world = World(build.helm(), nodes("n1"), storage_class(), volumes, data, gang("job", "data"))
    assert promises(world.schedule()) == ({"data": ("n1", chosen)} if chosen else {})


@pytest.mark.parametrize("mode", ["ReadWriteOnce", "ReadWriteMany"])
@pytest.mark.parametrize("restored", [False, True])
def test_a_failed_provisioner_is_given_each_other_node_at_once_and_all_again_later(mode, restored):
    world = World(build.helm(), nodes("n1", "n2", "n3"), storage_class("disk"), claim("data"), gang("job", "data"))
    decisions, tried = world.schedule(), []
    while found := promises(decisions):
        tried.append(found["data"][0])
        world.put(claim("data", selected=tried[-1], accessModes=[mode]))
        world.schedule()
        world.wait(90)  # longer than a failure is remembered for by itself
        world.schedule()
        world.put(claim("data", accessModes=[mode]))
        decisions = world.schedule()
        assert [release.node for release in of_type(decisions, Release)] == tried[-1:]
        if restored:
            world.run.engine = Engine(world.engine.checkpoint())
    assert tried == ["n1", "n2", "n3"]

    assert world.engine.next_session_us() == world.now_us + RETRY_AFTER_US
    world.now_us += RETRY_AFTER_US
    assert promises(world.schedule()) == {"data": ("n1", "")}
