"""Making a workload heavier or lighter, and its cluster larger or smaller."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from tephra_events.errors import InputError
from tephra_events.model.objects import AnyObject, Node, Pod
from tephra_events.model.quantity import CPU
from tephra_replay.devices.copies import NodeDevices
from tephra_replay.simulate.limits import DAY_US, LONGEST_US, MOST_NODES, MOST_PODS, check_size
from tephra_replay.simulate.seeded_random import SeededRandom, whole_seconds
from tephra_replay.simulate.workload import GPU_MODEL, HOSTNAME, Job, Member, Workload, gpus_on


def with_load(workload: Workload, load: float) -> Workload:
    """Jobs arrive `load` times as fast, and run as long as before."""
    jobs = [job._replace(arrives_us=round(job.arrives_us / load)) for job in workload.jobs]
    if max(job.arrives_us for job in jobs) > LONGEST_US:
        raise InputError(f"--load {load:g} spreads the arrivals over more than {LONGEST_US // DAY_US} days")
    return workload._replace(jobs=jobs)


def with_copies(workload: Workload, copies: int, seed: int) -> Workload:
    """The workload, `copies` times over. Each copy's arrivals are rotated by a seeded time, so they differ."""
    check_size(workload.pod_count * copies, MOST_PODS, "pods")
    first_us = min(job.arrives_us for job in workload.jobs)
    span_us, random = max(job.arrives_us for job in workload.jobs) - first_us + 1, SeededRandom(seed, "copies")
    jobs = list(workload.jobs)
    for number in range(2, copies + 1):
        shift_us = whole_seconds(random.fraction() * (span_us - 1))
        for job in workload.jobs:
            arrives_us = first_us + (job.arrives_us - first_us + shift_us) % span_us
            jobs.append(_renamed(unplaced(job), f"copy{number}")._replace(arrives_us=arrives_us))
    return workload._replace(jobs=jobs)


def with_estimates(workload: Workload, exact: bool) -> Workload:
    """Tell the scheduler every run time, or none."""

    def estimated(job: Job) -> Job:
        job = _with_pods(job, lambda m: replace(m.pod, run_time_us=(m.run_us or None) if exact else None))
        return job._replace(group=job.group and replace(job.group, run_time_us=None))

    return workload._replace(jobs=[estimated(job) for job in workload.jobs])


def with_distinct_names(workload: Workload) -> Workload:
    """The workload with unique names, since two jobs that had one name in turn may overlap in a simulation."""
    taken: set[tuple[str, str]] = set()
    jobs, repeats = [], Counter[str]()
    for given in workload.jobs:
        job, key = given, (given.group or given.members[0].pod).key
        while not taken.isdisjoint(names := _names(job)):
            repeats[key] += 1
            job = _renamed(given, str(repeats[key] + 1))
        taken |= names
        jobs.append(job)
    return workload._replace(jobs=jobs)


def with_cluster(workload: Workload, scale: float, added: int) -> Workload:
    """Scaling keeps the mix of node types. Added nodes are of the type that has most of the cluster's GPUs, or CPUs."""
    nodes, gpu = workload.all_nodes, workload.gpu
    if not nodes:
        raise InputError("the cluster has no nodes")
    check_size(round(len(nodes) * scale) + added, MOST_NODES, "nodes")
    types: defaultdict[object, list[Node]] = defaultdict(list)
    for node in nodes:
        cards = tuple((card.type, card.mig) for card in node.vgpu_cards)
        types[tuple(sorted(node.allocatable.items())), node.labels.get(GPU_MODEL), node.taints, cards].append(node)
    groups = list(types.values())
    counts = _apportioned([len(group) * scale for group in groups])
    main = max(groups, key=lambda g: (sum(gpus_on(n, gpu) for n in g), sum(n.allocatable.get(CPU, 0) for n in g)))
    counts[groups.index(main)] += added
    if counts[groups.index(main)] < 0 or not sum(counts):
        raise InputError(f"scaling {len(nodes):,} nodes by {scale:g} and adding {added:,} leaves too few nodes")
    dropped = {node.name for group, count in zip(groups, counts, strict=True) for node in group[count:]}
    new = [(g, number) for g, count in zip(groups, counts, strict=True) for number in range(len(g), count)]
    return _with_node_copies(_with_nodes(workload, dropped, ()), new)


def _with_node_copies(workload: Workload, new: Sequence[tuple[Sequence[Node], int]]) -> Workload:
    """The workload with copies of nodes. Each copy has the devices that its original first had."""
    given = (*workload.objects, *(event.object for event in workload.events))
    devices = NodeDevices({(found.kind, found.key): found for found in reversed(given)}.values())
    copies = [(_copy(originals, number), originals[number % len(originals)]) for originals, number in new]
    objects = [found for copy, original in copies for found in devices.copies(original.name, copy.name)]
    nodes = [copy for copy, _ in copies]
    return workload._replace(nodes=[*workload.nodes, *nodes], objects=[*workload.objects, *objects])


def on_other_nodes(workload: Workload, nodes: Sequence[Node]) -> Workload:
    return _with_nodes(workload, {node.name for node in workload.all_nodes}, nodes)


def with_objects(workload: Workload, nodes: Sequence[Node], objects: Sequence[AnyObject]) -> Workload:
    """The workload with these objects, which replace those of the same name for the whole run."""
    given = {(found.kind, found.key) for found in (*nodes, *objects)}
    rest = _keeping(workload, lambda found: (found.kind, found.key) not in given)
    return rest._replace(nodes=[*rest.nodes, *nodes], objects=[*rest.objects, *objects])


def unplaced(job: Job) -> Job:
    job = _with_pods(job, lambda member: replace(member.pod, node="", devices=()))
    return job._replace(group=job.group and replace(job.group, phase="Pending"))


def _with_nodes(workload: Workload, dropped: set[str], new: Sequence[Node]) -> Workload:
    def stays(found: AnyObject) -> bool:
        return (found.name if isinstance(found, Node) else found.node if isinstance(found, Pod) else "") not in dropped

    rest = _keeping(workload, stays)
    jobs = [job if all(stays(m.pod) for m in job.members) else unplaced(job) for job in workload.jobs]
    return rest._replace(nodes=[*rest.nodes, *new], jobs=jobs)


def _keeping(workload: Workload, stays: Callable[[AnyObject], bool]) -> Workload:
    return workload._replace(
        nodes=list(filter(stays, workload.nodes)),
        objects=list(filter(stays, workload.objects)),
        events=[event for event in workload.events if stays(event.object)],
    )


def _renamed(job: Job, suffix: str) -> Job:
    group = job.group and replace(job.group, name=f"{job.group.name}.{suffix}")
    job = _with_pods(job, lambda m: replace(m.pod, name=f"{m.pod.name}.{suffix}", group=group.name if group else ""))
    return job._replace(group=group)


def _names(job: Job) -> set[tuple[str, str]]:
    return {(found.kind, found.key) for found in (job.group, *(m.pod for m in job.members)) if found}


def _with_pods(job: Job, pod_of: Callable[[Member], Pod]) -> Job:
    return job._replace(members=[member._replace(pod=pod_of(member)) for member in job.members])


def _apportioned(shares: Sequence[float]) -> list[int]:
    """Whole numbers that add up as the shares do: the largest remainders are rounded up."""
    counts = [int(share) for share in shares]
    by_remainder = sorted(range(len(shares)), key=lambda index: counts[index] - shares[index])
    for index in by_remainder[: round(sum(shares)) - sum(counts)]:
        counts[index] += 1
    return counts


def _copy(originals: Sequence[Node], number: int) -> Node:
    node = originals[number % len(originals)]
    name = f"{node.name}.extra{number // len(originals)}"
    cards = tuple(replace(card, name=f"GPU-{name}-{index}") for index, card in enumerate(node.vgpu_cards))
    labels = {**node.labels, HOSTNAME: name}
    return replace(node, name=name, uid="", ready=True, cordoned=False, labels=labels, vgpu_cards=cards)
