"""Logs with DRA devices and pinned CPUs: as text, as manifests, minimized, anonymized and billed."""

from collections import Counter
from random import Random

import pytest
from msgspec.structs import replace

import tephra_events as te
from tephra_events.manifests.writers import to_manifest
from tephra_events.model.describe import brief_detail, devices_text, row_of
from tephra_replay.minimize import minimize
from tephra_replay.seeker import HistorySeeker
from tephra_replay.state_manifests import current_objects, lossy_fields, to_yaml
from tests.replay.accounting.test_splits import check_splits
from tests.replay.test_export import anonymized
from tests.support import build
from tests.support.world import World, binds, evicted, of_type

DRIVER, CLASS, DEVICES = "gpu.example", "secret-gpus", "deviceclass/secret-gpus"
CONFIG = build.config("enqueue, allocate, preempt", "priority gang", "predicates capacity numa-aware")
OWN = (te.PodClaim(name="secret-entry", template="secret-template", implied=True),)
SHARED = (te.PodClaim(name="secret-entry", claim="secret-claim"),)


def uuid(node, index):
    return f"GPU-5ec4e7{node}{index}-1111-2222-3333-444455556666"


def machine(number):
    """Four devices, in pairs under one root, and two NUMA nodes of four CPUs."""
    name = f"secret-n{number}"
    attributes = (
        {"uuid": uuid(number, i), "root": f"secret-{i // 2}", "host": name, "model": "a100"} for i in range(4)
    )
    devices = tuple(te.SliceDevice(name=f"secret-{i}", attributes=given) for i, given in enumerate(attributes))
    numa_nodes = tuple(te.NumaNode(id=i, cpus=4, free=4) for i in range(2))
    return [
        build.node(name, cpu=8, memory="8Gi"),
        te.ResourceSlice(name=name, driver=DRIVER, pool=name, access=te.NodeAccess(node=name), devices=devices),
        te.Numatopology(name=name, static_cpu_manager=True, policy="single-numa-node", numa_nodes=numa_nodes),
    ]


def asking(count=1, test="", **option):
    selectors = (f"cel.bind(gpu, device.attributes['{DRIVER}'], {test})",) if test else ()
    options = (te.RequestOption(device_class=CLASS, count=count, selectors=selectors, **option),)
    requests = (te.DeviceRequest(name="secret-request", options=options),)
    return te.ClaimSpec(requests=requests, constraints=(te.DeviceConstraint(attribute=f"{DRIVER}/root"),))


def cluster(own, machines=2):
    return World(
        CONFIG,
        *map(machine, range(machines)),
        build.priority_class(9),
        te.DeviceClass(name=CLASS, selectors=(f"device.driver == '{DRIVER}'",)),
        te.ResourceClaimTemplate(namespace="ns", name="secret-template", spec=own),
        te.ResourceClaim(namespace="ns", name="secret-claim", spec=asking()),
    )


def pinned(name, size, cpus, **each):
    return build.job(name, size, cpu=cpus, memory="1Gi", pinned_cpus=(cpus,), **each)


def test_a_bind_names_its_devices_and_cpus():
    world = cluster(asking(2), machines=1)
    world.put(pinned("j", 1, 3, resource_claims=OWN))
    [bind] = of_type(world.schedule(), te.Bind)
    pool = f"{DRIVER}/secret-n0"
    assert row_of(bind)[-1] == f"by allocate, with {pool}/secret-0, {pool}/secret-1, 3 CPUs of NUMA node 0"
    assert brief_detail(bind) == "secret-n0 secret-0, secret-1, NUMA 0 by allocate"
    assert devices_text(bind.devices[:1], short=True) == "secret-0 (secret-entry/secret-request)"


@pytest.mark.parametrize("settled", [False, True])
def test_scheduling_goes_on_from_the_manifests_as_from_the_log(tmp_path, settled):
    world = cluster(asking(2))
    world.put(
        pinned("low", 3, 3, minimum=1, resource_claims=OWN), build.job("pair", 2, cpu="1m", resource_claims=SHARED)
    )
    assert len(binds(world.schedule())) == 5
    if settled:
        world.start_bound_pods()
    world.schedule()
    objects = current_objects(world.engine)
    assert lossy_fields(objects) == {}
    (tmp_path / "state.yaml").write_text("\n".join(to_yaml(map(to_manifest, objects))))
    again = World(CONFIG, *te.read_manifests([tmp_path / "state.yaml"]).objects)
    more = pinned("cpus", 2, 2, minimum=1), build.job("joins", 1, cpu="1m", resource_claims=SHARED)
    outcomes = []
    for one in (world, again):
        one.put(*more, build.job("urgent", 1, cpu="1m", priority=9, resource_claims=OWN))
        decisions = one.schedule()
        held = of_type(decisions, te.Bind) + of_type(decisions, te.Reserve)
        outcomes.append(({d.pod: (d.node, d.devices, d.numa) for d in held}, evicted(decisions)))
    assert outcomes[0] == outcomes[1]
    assert {"ns/joins-w-0", "ns/urgent-w-0", "ns/cpus-w-0"} <= outcomes[0][0].keys()
    assert outcomes[0][1]


def test_minimize_keeps_the_claim_that_is_in_the_way_and_no_other_node():
    world = cluster(asking(2))
    for name in ("first", "second"):
        world.put(build.job(name, 1, cpu=1, resource_claims=OWN))
        [bind] = of_type(world.schedule(), te.Bind)
    kinds = Counter(found.kind for found in minimize(HistorySeeker(world.run), bind, 200).objects)
    assert (kinds["Node"], kinds["ResourceSlice"], kinds["ResourceClaim"], kinds["Numatopology"]) == (1, 1, 1, 0)


def test_an_anonymized_log_verifies_and_hides_what_selectors_quote(tmp_path):
    test = f"gpu.model.startsWith('a1') && gpu.host == 'secret-n1' && gpu.uuid != \"{uuid(1, 0)}\" // secret's\n"
    world = cluster(asking(1, test))
    world.put(build.queue("secret-team", capability={DEVICES: 2}))
    world.put(pinned("secret-capped", 3, 2, minimum=1, queue="secret-team", resource_claims=OWN))
    world.put(build.job("secret-pair", 2, cpu=1, resource_claims=SHARED))
    given = [bind.devices[0].device for bind in of_type(world.schedule(), te.Bind) if "capped" in bind.pod]
    assert given == [f"{DRIVER}/secret-n1/secret-{index}" for index in (1, 2)]
    world.put(build.job("secret-many", 2, cpu=1, resource_claims=OWN))
    assert any(status.details.devices for status in of_type(world.schedule(), te.JobStatus))
    plain = anonymized(world.run, tmp_path / "log")
    assert (b"secret" in plain, b"5ec4e7" in plain, b"a100" in plain) == (False, False, True)


def billed(world):
    """Device-seconds by pod, however the history is split."""
    world.wait(10)
    world.session()
    check_splits(world.run, Random(1))
    seconds = Counter()
    for found in te.AllocationReader(world.run):
        seconds[found.pod] += found.requests.get(DEVICES, 0) * (found.end_us - found.start_us) // 1_000_000
    return +seconds


def test_a_shared_claim_is_billed_once_to_its_oldest_pod_and_admin_access_to_nobody():
    world = cluster(asking(2))
    world.put(te.ResourceClaimTemplate(namespace="ns", name="watch", spec=asking(admin_access=True)))
    world.put(build.job("watch", 1, cpu=1, resource_claims=(replace(OWN[0], template="watch"),)))
    world.put(build.job("own", 1, cpu=1, resource_claims=OWN), build.job("pair", 2, cpu=1, resource_claims=SHARED))
    assert len(binds(world.schedule())) == 4
    world.wait(60)
    world.start_bound_pods()
    world.delete("Pod", "ns/pair-w-0")
    world.schedule()
    assert billed(world) == {"ns/own-w-0": 140, "ns/pair-w-0": 60, "ns/pair-w-1": 10}


def test_a_pod_that_was_bound_before_the_log_began_is_billed_by_its_claims_allocation():
    results = (te.AllocatedDevice(device=f"{DRIVER}/secret-n0/secret-{i}", request="secret-request") for i in range(2))
    allocation = te.ClaimAllocation(devices=tuple(results))
    world = cluster(asking())
    world.put(build.job("old", 1, on="secret-n0", cpu=1, resource_claims=SHARED))
    world.put(te.ResourceClaim(namespace="ns", name="secret-claim", spec=asking(2), allocation=allocation))
    world.schedule()
    assert billed(world) == {"ns/old-w-0": 20}
