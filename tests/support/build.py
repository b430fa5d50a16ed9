"""Builders with defaults, so that a test spells out only what matters."""

from tephra_events import (
    Constraints,
    Node,
    Pod,
    PodGroup,
    PodTerm,
    PriorityClass,
    Queue,
    Requirement,
    Spread,
    parse_quantity,
)
from tephra_events.model.constraints import NetworkLimit, SubGroupPolicy
from tephra_events.model.objects import HyperNode

GPU = "nvidia.com/gpu"
HOST = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"


def amounts(**given):
    named = {GPU if name == "gpu" else name: value for name, value in given.items()}
    return {name: parse_quantity(name, str(value)) for name, value in named.items()}


def node(name, *, labels=None, zone=None, **rest):
    room = amounts(**{"pods": 110} | {key: rest.pop(key) for key in ("cpu", "memory", "gpu", "pods") if key in rest})
    return Node(
        name=name, allocatable=room, labels={HOST: name} | ({ZONE: zone} if zone else {}) | (labels or {}), **rest
    )


def queue(name, **rest):
    return Queue(name=name, created_us=0, **rest)


def priority_class(value):
    return PriorityClass(name=f"p{value}", value=value)


def group(name, minimum, *, namespace="ns", priority=None, **rest):
    priority_class = "" if priority is None else f"p{priority}"
    return PodGroup(name=name, namespace=namespace, min_member=minimum, priority_class=priority_class, **rest)


def pod(name, job, *, namespace="ns", on="", labels=None, **rest):
    requests = amounts(**{key: rest.pop(key) for key in ("cpu", "memory", "gpu") if key in rest})
    defaults = {
        "requests": {name: amount for name, amount in requests.items() if amount},
        "scheduler": "tephra",
        "phase": "Running" if on else "Pending",
    }
    return Pod(
        name=name, namespace=namespace, group=job, node=on, labels={"job": job} | (labels or {}), **defaults | rest
    )


def job(name, size, *, minimum=None, on="", queue="", priority=None, min_resources=None, **each):
    """A PodGroup and its pods. `on` is one node for all, or a node for each."""
    places = on if isinstance(on, list) else [on] * size
    head = group(
        name,
        size if minimum is None else minimum,
        namespace=each.get("namespace", "ns"),
        queue=queue,
        priority=priority,
        min_resources=min_resources,
        phase="Running" if on else "Pending",
    )
    return [head, *(pod(f"{name}-w-{i}", name, on=places[i], **each) for i in range(size))]


def hypernode(name, tier, *nodes, **rest):
    return HyperNode(name=name, tier=tier, nodes=nodes, **rest)


def sub_groups(size, least=0, tier=None):
    """A policy for the pods with the label `part`."""
    network = None if tier is None else NetworkLimit(tier=tier)
    return (SubGroupPolicy(name="part", keys=("part",), size=size, min_groups=least, network=network),)


def selector(**labels):
    return tuple(Requirement(key=key, values=(value,)) for key, value in labels.items())


def near(job, key=HOST):
    return Constraints(affinity=(PodTerm(topology_key=key, selector=selector(job=job)),))


def apart(job, key=HOST):
    return Constraints(anti_affinity=(PodTerm(topology_key=key, selector=selector(job=job)),))


def spread(job, key=ZONE, **rest):
    return Constraints(spread=(Spread(topology_key=key, selector=selector(job=job), **rest),))


def config(actions, *tiers, **settings):
    """A tier is a text such as "priority gang:-enablePreemptable", or a list of entries."""

    def entry(word):
        name, *flags = word.split(":-")
        return {"name": name, **dict.fromkeys(flags, False)}

    entries = [{"plugins": [entry(word) for word in tier.split()] if isinstance(tier, str) else tier} for tier in tiers]
    return {"actions": actions, "tiers": entries, "tephra": settings}


def helm(actions="enqueue, allocate, backfill", queues="proportion", **settings):
    second = f"overcommit drf:-enablePreemptable predicates {queues} nodeorder binpack"
    return config(actions, "priority gang:-enablePreemptable conformance", second, **settings)
