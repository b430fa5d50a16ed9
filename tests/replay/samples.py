"""Objects of every kind in which every field is set. Each name in them starts with "secret"."""

from msgspec import Struct, inspect

from tephra_events.model import constraints as c
from tephra_events.model import devices as d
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
        unsupported=("spec.resourceClaims",),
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
        deserved=AMOUNTS,
        reclaimable=False,
        parent="secret-parent",
        state="Closed",
        fifo=True,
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
        "card 1 is not written as uuid,shares,memory,type,healthy,mode",
    ),
    o.ConfigMap(**named("garbled"), fault="the document: expected a map, got 'unreadable'"),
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
