"""Objects of every kind in which every field is set. Each name in them starts with "secret".

The exceptions are what CEL selectors may name: DRA drivers, attributes and capacities.
"""

from msgspec import Struct, inspect

from tephra_events.model import constraints as c
from tephra_events.model import devices as d
from tephra_events.model import dra, numa
from tephra_events.model import objects as o

FPGA = "secret.example/fpga"
SELECTOR = (c.Requirement(key="secret-key", operator="NotIn", values=("secret-value",)),)
EQUAL = (c.Requirement(key="secret-key", values=("secret-value",)),)
LABELS = {"secret-key": "secret-value"}
NODES = (c.NodeTerm(labels=SELECTOR, names=(c.Requirement(key="metadata.name", values=("secret-node",)),)),)
AMOUNTS = {"cpu": 1500, "memory": 3 * 2**30 + 1, FPGA: 2}


def named(name, *, namespaced=True):
    where = {"namespace": "secret-space"} if namespaced else {}
    return {"name": f"secret-{name}", "uid": f"secret-uid-{name}", "created_us": 1_700_000_000_123_456, **where}


def pod_term(weight=0):
    return c.PodTerm(
        topology_key="secret-rack",
        selector=SELECTOR,
        namespaces=("secret-space",),
        namespace_selector=(),
        weight=weight,
    )


RULES = c.Constraints(
    node_selector=EQUAL,
    revocable=True,
    fit_strategy=c.FitStrategy(most_allocated=True, weights=((FPGA, 2),)),
    node_affinity=NODES,
    preferred_nodes=(c.NodeTerm(labels=SELECTOR, weight=5),),
    tolerations=(c.Toleration(key="secret-taint", operator="Exists", value="secret-value", effect="NoExecute"),),
    host_ports=(c.HostPort(port=80, protocol="UDP", address="secret-address"),),
    affinity=(pod_term(),),
    anti_affinity=(pod_term(),),
    preferred_pods=(pod_term(3), pod_term(-4)),
    spread=(
        c.Spread(
            topology_key="secret-rack",
            max_skew=2,
            required=False,
            selector=SELECTOR,
            min_domains=2,
            honor_affinity=False,
            honor_taints=True,
        ),
    ),
)
STORAGE = {
    "storage_class": "secret-class",
    "bytes": 2**30,
    "access_modes": ("ReadWriteMany",),
    "block": True,
    "attributes_class": "secret-gold",
}
UUID = "GPU-5ec4e700-1111-2222-3333-444455556666"
CEL = (f"device.attributes['gpu.example'].uuid in ['{UUID}', \"secret-node\"] // a secret's comment",)
DRA_DEVICE = "gpu.example/secret/pool/secret-device"
CLAIM_SPEC = dra.ClaimSpec(
    requests=(
        dra.DeviceRequest(
            name="secret-all",
            options=(dra.RequestOption(device_class="secret-class", count=None, admin_access=True),),
        ),
        dra.DeviceRequest(
            name="secret-some",
            options=(
                dra.RequestOption(name="secret-first", device_class="secret-class", selectors=CEL, count=2),
                dra.RequestOption(name="secret-second", device_class="secret-class", tolerations=RULES.tolerations),
            ),
        ),
    ),
    constraints=(
        dra.DeviceConstraint(attribute="gpu.example/serial", requests=("secret-some/secret-first",), distinct=True),
    ),
)

SAMPLES = [
    o.Node(
        **named("node", namespaced=False),
        allocatable=AMOUNTS | {"pods": 9},
        labels=LABELS | {"kubernetes.io/hostname": "secret-node"},
        taints=(c.Taint(key="secret-taint", value="secret-value", effect="NoExecute"),),
        cordoned=True,
        ready=False,
        images={"secret.example/image:1": 5},
    ),
    o.Pod(
        **named("pod"),
        requests=AMOUNTS,
        scoring_requests={"cpu": 1600},
        labels=LABELS,
        scheduler="secret-scheduler",
        group="secret-group",
        queue="secret-queue",
        role="secret-role",
        owner="ReplicaSet/secret-owner",
        priority=0,
        priority_class="secret-rank",
        preemptable=False,
        preempts=False,
        constraints=RULES,
        images=("secret.example/image:1", "secret-sidecar"),
        gates=("secret-gate",),
        claims=("secret-claim",),
        unsupported=("spec.volumes.ephemeral",),
        node="secret-node",
        nominated_node="secret-node",
        phase="Running",
        terminating=True,
        preempted=True,
        guaranteed=True,
        run_time_us=1_500_000,
        started_us=10**15,
        cooldown_until_us=10**15 + 1,
        essential=True,
        checkpointed_us=10**15 + 2,
        movable=False,
    ),
    o.Pod(
        **named("loner"),
        owner="Job/secret-owner",
        group_terms=o.GroupTerms(uid="secret-uid-owner", min_member=3, network=c.NetworkLimit(hard=False, tier=1)),
        claims=("secret-loner-scratch",),
        ephemeral_claims=("secret-loner-scratch",),
        queue_gated=True,
        last_retry=True,
        constraints=c.Constraints(tolerations=(c.Toleration(key="secret-taint", operator="Gt", value="5"),)),
    ),
    o.PodGroup(
        **named("group"),
        min_member=2,
        min_role_member={"secret-role": 1},
        min_resources=AMOUNTS,
        queue="secret-queue",
        priority_class="secret-rank",
        unsupported=("spec.networkTopology",),
        phase="Inqueue",
        min_quota={"limits.cpu": 2500, f"requests.{FPGA}": 2, "count/secret-things": 1},
        preemptable=False,
        run_time_us=60_000_000,
        sla_wait_us=1000,
        movable=True,
        min_available=o.Portion(amount=1),
        max_unavailable=o.Portion(amount=50, percent=True),
        role_affinity=(("secret-role", "secret-other"), ("secret-third",)),
        role_anti_affinity=(("secret-role",),),
        role_order=("secret-role", "secret-other"),
        network=c.NetworkLimit(hard=False, tier_name="secret-tier"),
        sub_groups=(
            c.SubGroupPolicy(
                name="secret-part",
                selector=SELECTOR,
                keys=("secret-key",),
                size=2,
                min_groups=1,
                network=c.NetworkLimit(tier=0),
            ),
        ),
    ),
    o.HyperNode(
        **named("rack", namespaced=False),
        tier=2,
        tier_name="secret-tier",
        nodes=("secret-node",),
        patterns=("^secret-r", "secret("),
        selectors=(SELECTOR, ()),
        children=("secret-shelf",),
    ),
    o.Queue(
        **named("queue", namespaced=False),
        weight=2,
        priority=3,
        capability=AMOUNTS,
        guarantee={"cpu": 0},
        deserved=AMOUNTS | {"deviceclass/secret-class": 2, "memory.deviceclass/secret-class": 2},
        reclaimable=False,
        parent="secret-parent",
        state="Closed",
        fifo=True,
        min_run_time_us=0,
        movable=True,
        node_groups=c.NodeGroups(**{name: (f"secret-{name}",) for name in c.NodeGroups.__struct_fields__}),
        hierarchy=(("secret-parent", 2.0), ("secret-queue", 1.5)),
    ),
    o.PodDisruptionBudget(**named("budget"), selector=SELECTOR, allowed=1, disrupted=("secret-pod",)),
    o.PodDisruptionBudget(**named("all"), selects_all=True),
    o.PodDisruptionBudget(**named("none")),
    o.ResourceQuota(**named("quota"), hard={"requests.cpu": 500, f"limits.{FPGA}": 1}, used={"requests.cpu": 100}),
    o.NodeUsage(
        **named("usage", namespaced=False), measured_us=5, cpu={"secret-node": 1.5}, memory={"secret-node": 2.0}
    ),
    o.PriorityClass(**named("rank", namespaced=False), value=-7, global_default=True, preempts=False),
    o.Namespace(**named("space", namespaced=False), labels=LABELS, queue="secret-queue"),
    *(kind(**named("owner"), selector=EQUAL) for kind in (o.Service, o.ReplicationController)),
    *(kind(**named("owner"), selector=SELECTOR) for kind in (o.ReplicaSet, o.StatefulSet)),
    o.PersistentVolumeClaim(
        **named("claim"),
        **STORAGE,
        selector=SELECTOR,
        volume="secret-volume",
        selected_node="secret-node",
        phase="Lost",
        owner_uid="secret-uid-loner",
        terminating=True,
    ),
    o.PersistentVolume(
        **named("volume", namespaced=False),
        **STORAGE,
        labels=LABELS,
        node_affinity=NODES,
        driver="secret-driver",
        claim="secret-space/secret-claim",
        claim_uid="secret-uid-claim",
        available=False,
    ),
    o.StorageClass(
        **named("class", namespaced=False),
        provisioner="secret-driver",
        waits_for_consumer=True,
        allowed_nodes=(c.NodeTerm(labels=EQUAL),),
    ),
    o.CSINode(**named("node", namespaced=False), limits={"secret-driver": 3}),
    o.Node(
        **named("shared", namespaced=False),
        allocatable={"pods": 9},
        labels={"kubernetes.io/hostname": "secret-shared"},
        vgpu_cards=(d.Card(name="secret-card", memory=9, shares=2, type="secret-type", healthy=False, mig=True),),
        gpushare_cards=(d.Card(name="0", memory=9, healthy=False),),
    ),
    o.Pod(
        **named("sharer"),
        requests={FPGA: 2},
        images=("secret-sidecar", "secret-sidecar"),
        scoring_requests={"cpu": 200, "memory": 400 * 2**20},
        constraints=c.Constraints(card_types=("secret-ty",), card_mode="secret-mode", card_spread=True),
        containers=(d.Container(name="secret-box", position=1, limits={FPGA: 2}),),
        devices=(
            d.Device(device="secret-card", container="secret-box", position=1, memory=5, cores=6, instance="secret-0"),
        ),
    ),
    o.Pod(
        **named("indexed"),
        constraints=c.Constraints(avoided_card_types=("secret-ty",)),
        devices=(d.Device(device="0", kind="gpushare"),),
    ),
    o.ConfigMap(
        **named("devices"),
        **{f"{name}_resource": f"secret.example/{name}" for name in ("count", "memory", "percentage", "cores")},
        memory_factor=10,
        mig=(d.MigModels(models=("secret-t",), geometries=(d.MigGeometry(group="secret", instances=(5, 4)),)),),
    ),
    # A manifest cannot choose the words of a fault, so these have the ones that come back.
    o.Node(
        **named("garbled", namespaced=False),
        allocatable={"pods": 9},
        labels={"kubernetes.io/hostname": "secret-garbled"},
        cards_fault="metadata.annotations.volcano.sh/node-vgpu-register: "
        "GPU 1 is not written as uuid,shares,memory,type,healthy,mode",
    ),
    o.ConfigMap(**named("garbled"), fault="the document: expected a map, got 'unreadable'"),
    o.DeviceClass(**named("class", namespaced=False), selectors=CEL, extended_resource=FPGA),
    o.ResourceSlice(
        **named("slice", namespaced=False),
        driver="gpu.example",
        pool="secret/pool",
        generation=3,
        slice_count=2,
        devices=(
            dra.SliceDevice(
                name="secret-device",
                attributes={"uuid": UUID, "serial": "secret-serial", "index": -1, "fast": False},
                versions={"driverVersion": "1.2.3-rc.1"},
                capacity={"memory": 1000 * 2**30, "share": 1500},
                consumes={"secret-set": {"secret-counter": 2000}},
                access=dra.NodeAccess(selector=NODES),
                taints=(c.Taint(key="secret-taint", value="secret-value", effect="NoExecute"),),
                unsupported="bindsToNode (DRADeviceBindingConditions)",
            ),
            dra.SliceDevice(name="secret-other", access=dra.NodeAccess(), unsupported="secretField (unknown field)"),
        ),
    ),
    o.ResourceSlice(
        **named("counters", namespaced=False),
        driver="gpu.example",
        pool="secret/pool",
        generation=3,
        slice_count=2,
        access=dra.NodeAccess(node="secret-node"),
        counter_sets={"secret-set": {"secret-counter": 7000}},
    ),
    o.ResourceClaimTemplate(
        **named("template"),
        spec=dra.ClaimSpec(requests=CLAIM_SPEC.requests, unsupported="capacity.requests (DRAConsumableCapacity)"),
    ),
    o.ResourceClaim(
        **named("gpus"),
        spec=CLAIM_SPEC,
        allocation=dra.ClaimAllocation(
            devices=(dra.AllocatedDevice(device=DRA_DEVICE, request="secret-all", admin_access=True),),
            node_selector=NODES,
        ),
        reserved_for=("secret-uid-claimer",),
        other_consumers=1,
        owner_uid="secret-uid-claimer",
        terminating=True,
    ),
    o.Numatopology(
        **named("node", namespaced=False),
        static_cpu_manager=True,
        policy="restricted",
        numa_nodes=(numa.NumaNode(cpus=4, reserved=1, free=2), numa.NumaNode(id=2, cpus=4, reserved=1)),
        revision=2,
    ),
    o.Pod(
        **named("claimer"),
        requests=AMOUNTS | {"cpu": 3500},
        images=("secret-sidecar",) * 3,
        containers=(d.Container(name="secret-box", limits={FPGA: 2}),),
        node="secret-node",
        resource_claims=(
            dra.PodClaim(name="secret-made", claim="secret-gpus", template="secret-template"),
            dra.PodClaim(name="secret-implied", template="secret-template", implied=True),
            dra.PodClaim(name="secret-named", claim="secret-missing"),
        ),
        pinned_cpus=(2, 1),
        numa_policy="restricted",
        devices=(
            d.Device(
                device=DRA_DEVICE,
                kind="dra",
                claim="secret-made",
                request="secret-all",
                device_class="secret-class",
                admin_access=True,
            ),
            d.Device(device="secret-card", container="secret-box", memory=1),
            d.Device(device="0", kind="numa", cpus=3, revision=2),
        ),
    ),
]


def struct_types(annotation):
    """Every struct that a value of this type may hold, at any depth."""
    found, waiting = {}, [inspect.type_info(annotation)]
    while waiting:
        info = waiting.pop()
        if isinstance(info, inspect.StructType):
            if info.cls not in found:
                found[info.cls] = info
                waiting += [field.type for field in info.fields]
        else:
            waiting += [*getattr(info, "types", ()), *getattr(info, "item_types", ())]
            waiting += [getattr(info, name) for name in ("item_type", "key_type", "value_type") if hasattr(info, name)]
    return found


def set_fields(value):
    """`Type.field` for every field that is not at its default, at any depth."""
    if isinstance(value, Struct):
        for field in inspect.type_info(type(value)).fields:
            part = getattr(value, field.name)
            if part != (field.default_factory() if callable(field.default_factory) else field.default):
                yield f"{type(value).__name__}.{field.name}"
            yield from set_fields(part)
    elif isinstance(value, tuple | list):
        for item in value:
            yield from set_fields(item)
