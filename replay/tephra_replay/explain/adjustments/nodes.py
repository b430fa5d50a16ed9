"""More nodes."""

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from itertools import cycle, islice
from typing import NamedTuple

from msgspec.structs import replace

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.devices import device_fit
from tephra_daemon.cache.matching import tolerates
from tephra_daemon.cache.model import Free, Job, Task
from tephra_daemon.cache.node_masks import repels
from tephra_daemon.cache.table import Mask
from tephra_daemon.scheduler.session.session import Session
from tephra_daemon.scheduler.topology.members import resolve
from tephra_daemon.scheduler.waits import without_pods
from tephra_events.manifests.writers.values import HOSTNAME
from tephra_events.model.constraints import UNCONSTRAINED, Taint, Toleration
from tephra_events.model.objects import Node
from tephra_events.model.quantity import format_amounts
from tephra_events.text import counted
from tephra_replay.devices.copies import NodeDevices
from tephra_replay.explain.adjustments.adjustment import (
    CONDITION_TAINTS,
    CORDON_TAINT,
    MOST_OF_A_SORT,
    NODES,
    Adjustment,
    Step,
    pod_size,
)
from tephra_replay.formatting import some

_MOST_NEW_NODES = 512
_FEW_NODES = 8
_MISTYPED = 0.9
"""A resource whose name is this similar to that of an offered one is taken for a typo, and is not made up."""
_TAINTS = "Taints"
_PASSING_RULES = ("NotReady", "Cordoned", _TAINTS)  # a new node would not fail these, but for lasting taints


def _eligible_nodes(session: Session, tasks: Sequence[Task]) -> list[Node]:
    """The nodes that would let in one of the pods if they were ready, uncordoned and empty enough."""
    table, rows = session.cluster.table, set[int]()
    for fit in session.placer.group(tasks):
        lasting = [rule.passed for rule in fit.view.rules if rule.lasting and rule.name not in _PASSING_RULES]
        minds_taints = any(rule.name == _TAINTS for rule in fit.view.rules)
        own = fit.view.shape.constraints.tolerations if minds_taints else (Toleration(operator="Exists"),)
        rows.update(
            row
            for row, node in enumerate(table.specs)
            if all(passed[row] for passed in lasting)
            and all(tolerates(own, taint) for taint in _lasting_taints(node) if repels(taint))
        )
    return [table.specs[row] for row in sorted(rows)] if tasks else table.specs


def _lasting_taints(node: Node) -> tuple[Taint, ...]:
    return tuple(taint for taint in node.taints if not taint.key.startswith(CONDITION_TAINTS))


def _uncordoned(node: Node) -> Node:
    """Kubernetes takes the taint away with the cordon."""
    return replace(node, cordoned=False, taints=tuple(taint for taint in node.taints if taint.key != CORDON_TAINT))


class _Size(NamedTuple):
    """What a pod takes, set against nodes that are the cluster's or are modelled on one of those."""

    cluster: Cluster
    amounts: Mapping[str, int]
    tasks: Sequence[Task]

    def offered(self, node: Node) -> dict[str, int]:
        """With its device classes and the percentage of its GPUs, which only the scheduler lists."""
        return {**self.cluster.nodes[node.name].allocatable, **node.allocatable}

    def on_devices(self, node: Node) -> list[int]:
        """How many pods of each shape that asks for devices its devices take, when they are empty."""
        shapes = dict.fromkeys(task.shape for task in self.tasks if task.shape.devices)
        return [device_fit(shape).slots_on(self.cluster.nodes[node.name], Free.WHEN_EMPTY) for shape in shapes]

    def beside_node(self, node: Node) -> Hashable:
        """What tells it from others by its ResourceSlices and its Numatopology."""
        state = self.cluster.nodes[node.name]
        if not (state.dra.devices or state.numa):
            return None
        return frozenset(self.offered(node).items()), state.numa and state.numa.policy, *self.on_devices(node)

    def pods_on(self, node: Node) -> int:
        offered = self.offered(node)
        by_totals = (offered.get(name, 0) // amount for name, amount in self.amounts.items() if amount)
        return min((*by_totals, *self.on_devices(node)), default=1)


def uncordon(session: Session, tasks: Sequence[Task]) -> Iterator[Adjustment]:
    """The emptiest first."""
    sizes = {task.shape: _Size(session.cluster, task.shape.amounts, [task]) for task in tasks}.values()
    nodes = [
        n
        for n in _eligible_nodes(session, tasks)
        if n != _uncordoned(n) and n.ready and any(s.pods_on(n) for s in sizes)
    ]
    nodes.sort(key=lambda node: len(session.cluster.nodes[node.name].tasks))

    def sized(count: int) -> Step:
        listed = some([node.name for node in nodes[:count]])
        return Step(f"uncordon {listed}", list(map(_uncordoned, nodes[:count])))

    if nodes:
        yield Adjustment(NODES, sized, len(nodes))


def more_nodes(
    session: Session, job: Job, tasks: Sequence[Task], domain: str, devices: NodeDevices
) -> Iterator[Adjustment]:
    """`domain` is the HyperNode that comes nearest to fitting the job, if it needs one."""
    cluster, of_each_shape = session.cluster, list({task.shape: task for task in tasks}.values())
    size = _Size(cluster, pod_size(job, tasks), of_each_shape)
    members = resolve(cluster.hypernodes, cluster.table)[0] if job.sub_jobs else {}
    nodes = _eligible_nodes(session, tasks) or _relabelled(cluster.table.specs, tasks)
    if domain in members:
        nodes = [node for node in nodes if members[domain][cluster.nodes[node.name].row]]
    spreads = any(task.pod.constraints.spread or task.pod.constraints.anti_affinity for task in tasks)
    for alike in _useful_kinds(nodes, size, _selected_labels(cluster)):
        slots = sum(fit.most_placeable(False, alone=True) for fit in session.placer.group(tasks[:1]))
        each = max(size.pods_on(alike[0]), 1)
        guess, most = (
            math.ceil((len(tasks) - slots) / each),
            most_nodes(cluster, len(tasks) or job.min_member, 1 if spreads else each),
        )
        sized = _copies(session, _unlike_first(alike) if spreads else alike[:1], members, devices)
        yield Adjustment(NODES, sized, max(most, 1), max(1, min(guess, most)), _with_classes(cluster, alike[0]))


def _with_classes(cluster: Cluster, node: Node) -> dict[str, int]:
    classes = cluster.nodes[node.name].dra.classes
    return {**node.allocatable, **{name: devices.bit_count() for name, devices in classes.items()}}


def most_nodes(cluster: Cluster, pods: int, pods_a_node: int) -> int:
    """Jobs that wait ahead take new nodes first. Buying for a whole backlog, or doubling the cluster, is no advice."""
    own = math.ceil(pods / pods_a_node)
    return min(2 * own + 2, max(cluster.table.size, _FEW_NODES), _MOST_NEW_NODES)


def _selected_labels(cluster: Cluster) -> list[str]:
    """They decide which waiting jobs would take a new node first."""
    selections = {task.shape.selection.rules for job in cluster.waiting for task in job.pending}
    terms = (term.labels for rules in selections for term in rules.node_affinity or ())
    keys = {rule.key for selector in (*terms, *(rules.node_selector for rules in selections)) for rule in selector}
    return sorted(keys - {HOSTNAME})


def _useful_kinds(nodes: Sequence[Node], size: _Size, labels: Sequence[str]) -> list[list[Node]]:
    """Groups of identical nodes, those that fit the most such pods first. If none is large enough, one is made up."""
    kinds: dict[object, list[Node]] = {}
    for node in sorted(nodes, key=_is_unhealthy):  # a healthy one is the model
        cards = tuple((card.type, card.memory, card.shares, card.mig) for card in node.vgpu_cards)
        kind = frozenset(node.allocatable.items()), _lasting_taints(node), cards, *map(node.labels.get, labels)
        kinds.setdefault((kind, size.beside_node(node)), []).append(node)
    ranked = sorted(kinds.values(), key=lambda alike: (-size.pods_on(alike[0]), -len(alike)))
    useful = [alike for alike in ranked if size.pods_on(alike[0])][:MOST_OF_A_SORT]
    models = [alike[0] for alike in ranked if all(size.on_devices(alike[0]))]  # no device is made up
    if useful or not models:
        return useful
    model = max(models, key=lambda node: sum(name in node.allocatable for name in size.amounts))
    larger = {name: amount for name, amount in size.amounts.items() if amount > size.offered(model).get(name, 0)}
    offered = {name for alike in ranked for name in size.offered(alike[0])}
    if any(get_close_matches(name, offered, cutoff=_MISTYPED) for name in larger.keys() - offered):
        return []
    return [[replace(model, allocatable={**model.allocatable, **larger})]]


def _is_unhealthy(node: Node) -> bool:
    return node.cordoned or not node.ready or not all(c.healthy for c in (*node.vgpu_cards, *node.gpushare_cards))


def _relabelled(nodes: list[Node], tasks: Sequence[Task]) -> list[Node]:
    """No node has the labels that the first pod selects, so each is made up with them."""
    rules = tasks[0].pod.constraints if tasks else UNCONSTRAINED
    wanted = (*rules.node_selector, *(rule for term in (rules.node_affinity or ())[:1] for rule in term.labels))
    labels = {rule.key: (*rule.values, "true")[0] for rule in wanted if rule.operator in ("In", "Exists")}
    return [replace(node, labels={**node.labels, **labels}) for node in nodes] if labels else []


def _unlike_first(nodes: list[Node]) -> list[Node]:
    """One for each set of labels, so that copies of them reach every zone."""
    return list({frozenset(i for i in n.labels.items() if i[1] != n.name): n for n in reversed(nodes)}.values())[::-1]


def _copies(
    session: Session, models: list[Node], members: Mapping[str, Mask], devices: NodeDevices
) -> Callable[[int], Step]:
    """They join the first model's lowest network domain."""
    known, domains = session.cluster.nodes, session.cluster.hypernodes.by_name
    around = (domains[name] for name, mask in members.items() if mask[known[models[0].name].row])
    home = min(around, key=lambda domain: (domain.tier, domain.name), default=None)
    like = _likeness(models[0], known[models[0].name].spec)

    def sized(count: int) -> Step:
        names = (name for number in range(1, count + len(known) + 1) if (name := f"new-node-{number}") not in known)
        pairs = list(islice(zip(cycle(models), names), count))
        copies = [found for model, name in pairs for found in (_copy(model, name), *devices.copies(model.name, name))]
        size = format_amounts(without_pods(_with_classes(session.cluster, models[0])))
        size += f", on {counted(len(models[0].vgpu_cards), 'GPU')}" if models[0].vgpu_cards else ""
        text = f"add {counted(count, 'node')} {like} ({size})"
        if home is None:
            return Step(text, copies)
        return Step(
            f"{text} to {home.name}", [*copies, replace(home, nodes=(*home.nodes, *(name for _, name in pairs)))]
        )

    return sized


def _likeness(model: Node, real: Node | None) -> str:
    added = [f"{key}={value}" for key, value in model.labels.items() if real and real.labels.get(key) != value]
    but = ["larger"] * (real is None or real.allocatable != model.allocatable) + [f"with {some(added)}"] * bool(added)
    return f"like {model.name}{' but ' * bool(but)}{' and '.join(but)}"


def _copy(model: Node, name: str) -> Node:
    labels = {key: name if value == model.name else value for key, value in model.labels.items()}
    labels |= dict.fromkeys({HOSTNAME} & labels.keys(), name)
    return Node(
        name=name,
        allocatable=model.allocatable,
        labels=labels,
        taints=_lasting_taints(model),
        vgpu_cards=tuple(replace(c, name=f"GPU-{name}-{i}", healthy=True) for i, c in enumerate(model.vgpu_cards)),
        gpushare_cards=tuple(replace(card, healthy=True) for card in model.gpushare_cards),
    )
