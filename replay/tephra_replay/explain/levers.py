"""Changes that might let a job start. None is trusted until a session has been run with it."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import cycle, islice
from typing import NamedTuple

from msgspec.structs import replace

from tephra_daemon.cache.jobs import ImpliedGroup
from tephra_daemon.cache.matching import tolerates
from tephra_daemon.cache.model import Job, QueueState, Task
from tephra_daemon.cli.output import counted
from tephra_daemon.scheduler.placement.masks import repels
from tephra_daemon.scheduler.session import Session
from tephra_daemon.scheduler.waits import without_pods
from tephra_events.constraints import UNCONSTRAINED, Requirement, Toleration
from tephra_events.objects import AnyObject, Node, Pod, Queue
from tephra_events.quantity import CPU, MEMORY, format_amounts
from tephra_events.record import MAX_INTEGER
from tephra_replay.phrases import some, value_text

QUOTA, NODES, CONSTRAINT, GANG = "quota", "nodes", "constraint", "gang"

_MOST_NEW_NODES = 512
_MOST_OF_A_SORT = 3
_MOST_WEIGHT = 2**16
_PASSING_RULES = ("NotReady", "Cordoned")  # a new node would not fail these
_NO_OBSTACLES = ("tolerations", "preferred_nodes", "preferred_pods")
_BURDENS = {"gates": "remove the scheduling gate", "unsupported": "do without", "claims": "do without the claim"}


class Step(NamedTuple):
    text: str
    objects: Sequence[AnyObject]


class Lever(NamedTuple):
    """`pull(n)` is the change of size n, from 1 to `most`. The search starts at `guess`."""

    kind: str
    pull: Callable[[int], Step]
    most: int = 1
    guess: int = 1


def levers(session: Session, job: Job, tasks: Sequence[Task]) -> list[Lever]:
    """`tasks` are the job's waiting pods, in the order in which they are placed."""
    needed = max(session.policy.bind_gap(job), 1)
    return [
        *_quota(session, job, _pod_size(job, tasks[:needed]), needed),
        *_uncordon(session, tasks),
        *_more_nodes(session, job, tasks[:needed]),
        *_fewer_constraints(session, [task.pod for task in tasks]),
        *_smaller_gang(job),
    ]


def _once(kind: str, text: str, *objects: AnyObject) -> Lever:
    return Lever(kind, lambda _: Step(text, objects))


def _pod_size(job: Job, tasks: Sequence[Task]) -> dict[str, int]:
    if tasks:
        return {name: max(t.shape.amounts[name] for t in tasks) for t in tasks for name in t.pod.requests}
    wanted = without_pods((job.group and job.group.min_resources) or {})
    return {name: math.ceil(amount / max(job.min_member, 1)) for name, amount in wanted.items()}


def _quota(session: Session, job: Job, unit: Mapping[str, int], needed: int) -> Iterator[Lever]:
    queue = job.queue
    if queue is None:
        return
    if (spec := queue.spec) is None:
        yield _once(QUOTA, f"create queue {queue.name}", Queue(name=queue.name))
        return
    if spec.state != "Open":
        yield _once(QUOTA, f"open queue {queue.name}", replace(spec, state="Open"))
    plugins = {entry.plugin.name for entry in session.policy.entries}
    # Whoever waits ahead of the job takes the first of any new quota.
    most = 2 * (needed + sum(max(len(other.pending), other.min_member) for other in queue.jobs if other.reason))
    if capped := [name for name in unit if name in spec.capability]:
        yield Lever(QUOTA, lambda pods: _raised(queue, spec, "capability", capped, unit, pods), most, needed)
    if "capacity" in plugins:
        stated = [name for name in unit if name in spec.deserved or name not in (CPU, MEMORY)] or list(unit)
        yield Lever(QUOTA, lambda pods: _raised(queue, spec, "deserved", stated, unit, pods), most, needed)
    if "proportion" in plugins and spec.weight < _MOST_WEIGHT:
        text = f"raise the weight of queue {queue.name} from {spec.weight} to "
        yield Lever(
            QUOTA, lambda n: Step(f"{text}{spec.weight + n}", [replace(spec, weight=spec.weight + n)]), _MOST_WEIGHT
        )


def _raised(queue: QueueState, spec: Queue, field: str, names: list[str], unit: Mapping[str, int], pods: int) -> Step:
    """To what the queue holds, and so many pods more."""
    old = getattr(spec, field)
    wanted = {name: min(queue.allocated[name] + pods * unit[name], MAX_INTEGER) for name in names}
    new = {name: amount for name, amount in wanted.items() if amount > old.get(name, 0)}
    was = format_amounts({name: old.get(name, 0) for name in new})
    text = f"raise the {field} of queue {queue.name} from {was} to {format_amounts(new)}"
    return Step(text, [replace(spec, **{field: {**old, **new}})] if new else [])


def _open_to(session: Session, tasks: Sequence[Task]) -> list[Node]:
    """The nodes that would let in one of the pods if they were ready, uncordoned and empty enough."""
    table, rows = session.cluster.table, set[int]()
    for shape in {task.shape: None for task in tasks}:
        lasting = [rule.passed for rule in session.placer.view(shape).rules if rule.name not in _PASSING_RULES]
        rows.update(row for row in range(table.size) if all(passed[row] for passed in lasting))
    return [table.specs[row] for row in sorted(rows)] if tasks else table.specs


def _holds(node: Node, request: Mapping[str, int]) -> int:
    return min((node.allocatable.get(name, 0) // amount for name, amount in request.items() if amount), default=1)


def _uncordon(session: Session, tasks: Sequence[Task]) -> Iterator[Lever]:
    """The emptiest first."""
    nodes = [n for n in _open_to(session, tasks) if n.cordoned and any(_holds(n, t.shape.amounts) for t in tasks)]
    nodes.sort(key=lambda node: len(session.cluster.nodes[node.name].tasks))

    def pull(count: int) -> Step:
        listed = some([node.name for node in nodes[:count]])
        return Step(f"uncordon {listed}", [replace(node, cordoned=False) for node in nodes[:count]])

    if nodes:
        yield Lever(NODES, pull, len(nodes))


def _more_nodes(session: Session, job: Job, tasks: Sequence[Task]) -> Iterator[Lever]:
    size = _pod_size(job, tasks)
    kinds: dict[object, list[Node]] = {}
    for node in _open_to(session, tasks):
        kinds.setdefault((frozenset(node.allocatable.items()), node.taints), []).append(node)
    ranked = sorted(kinds.values(), key=lambda alike: (-_holds(alike[0], size), -len(alike)))
    useful = [alike for alike in ranked if _holds(alike[0], size)][:_MOST_OF_A_SORT]
    if ranked and not useful:  # no node is large enough, so one is made up
        model = max((alike[0] for alike in ranked), key=lambda node: sum(name in node.allocatable for name in size))
        larger = {name: max(amount, model.allocatable.get(name, 0)) for name, amount in size.items()}
        useful = [[replace(model, allocatable={**model.allocatable, **larger})]]
    most = min(_MOST_NEW_NODES, 2 * sum(max(len(other.pending), other.min_member) for other in session.cluster.waiting))
    spreads = any(task.pod.constraints.spread or task.pod.constraints.anti_affinity for task in tasks)
    for alike in useful:
        room = sum(fit.most_placeable(False, alone=True) for fit in session.placer.group(tasks[:1]))
        guess = math.ceil((len(tasks) - room) / max(_holds(alike[0], size), 1))
        models = _unlike_first(alike) if spreads else alike[:1]
        yield Lever(NODES, _copies(session, models), max(most, 1), max(1, min(guess, most)))


def _unlike_first(nodes: list[Node]) -> list[Node]:
    """One for each set of labels, so that copies of them reach every zone."""
    return list({frozenset(i for i in n.labels.items() if i[1] != n.name): n for n in reversed(nodes)}.values())[::-1]


def _copies(session: Session, models: list[Node]) -> Callable[[int], Step]:
    known = session.cluster.nodes
    as_is = (spec := known[models[0].name].spec) is not None and spec.allocatable == models[0].allocatable

    def pull(count: int) -> Step:
        names = (name for number in range(1, count + len(known) + 1) if (name := f"new-node-{number}") not in known)
        copies = [_copy(model, name) for model, name in islice(zip(cycle(models), names), count)]
        size = format_amounts(without_pods(models[0].allocatable))
        like = f"like {models[0].name}{'' if as_is else ' but larger'}"
        return Step(f"add {counted(count, 'node')} {like} ({size})", copies)

    return pull


def _copy(model: Node, name: str) -> Node:
    labels = {key: name if value == model.name else value for key, value in model.labels.items()}
    labels |= dict.fromkeys({"kubernetes.io/hostname"} & labels.keys(), name)
    return Node(name=name, allocatable=model.allocatable, labels=labels, taints=model.taints)


def _fewer_constraints(session: Session, pods: Sequence[Pod]) -> Iterator[Lever]:
    for field, words in _BURDENS.items():
        if given := sorted({item for pod in pods for item in getattr(pod, field)}):
            text = f"{words} {some(given)}"
            yield _once(CONSTRAINT, text, *(replace(pod, **{field: ()}) for pod in pods))
    distinct = list({pod.constraints: None for pod in pods})
    for field in UNCONSTRAINED.__struct_fields__:
        items = {item: None for rules in distinct for item in getattr(rules, field) or ()}
        if field == "node_affinity" and any(rules.node_affinity is not None for rules in distinct):
            # Its terms are alternatives, so dropping only one would narrow it.
            yield _once(CONSTRAINT, "drop the required node affinity", *(_ruled(p, node_affinity=None) for p in pods))
        elif field not in _NO_OBSTACLES:
            for item in list(items)[:_MOST_OF_A_SORT]:
                kept = ((p, tuple(other for other in getattr(p.constraints, field) if other != item)) for p in pods)
                text = f"drop {_rule_text(field, item)}"
                yield _once(CONSTRAINT, text, *(_ruled(pod, **{field: rest}) for pod, rest in kept))
    for taints in _untolerated(session, pods)[:_MOST_OF_A_SORT]:
        text = f"tolerate the taint {', '.join(f'{t.key}={t.value}'.removesuffix('=') for t in taints)}"
        yield _once(CONSTRAINT, text, *(_ruled(p, tolerations=(*p.constraints.tolerations, *taints)) for p in pods))


def _untolerated(session: Session, pods: Sequence[Pod]) -> list[tuple[Toleration, ...]]:
    """For each set of taints that keeps the first pod off some node, the tolerations that it lacks."""
    _, classes = session.cluster.table.taint_classes()
    own = pods[0].constraints.tolerations if pods else (Toleration(operator="Exists"),)
    lacking = (
        tuple(
            Toleration(key=t.key, value=t.value, effect=t.effect) for t in taints if repels(t) and not tolerates(own, t)
        )
        for taints in classes
    )
    return sorted(dict.fromkeys(filter(None, lacking)), key=len)


def _ruled(pod: Pod, **rules: object) -> Pod:
    return replace(pod, constraints=replace(pod.constraints, **rules))


def _rule_text(field: str, item: object) -> str:
    if isinstance(item, Requirement) and item.operator == "In":
        return f"the node selector {item.key}={','.join(item.values)}"
    if key := getattr(item, "topology_key", None):
        return f"the {'topology' if field == 'spread' else 'pod'} {field.replace('_', '-')} over {key}"
    return f"the host port {port}" if (port := getattr(item, "port", None)) else f"{field} {value_text(item)}"


def _smaller_gang(job: Job) -> Iterator[Lever]:
    group = job.group
    if group is None or isinstance(group, ImpliedGroup) or not job.gap() or group.min_member < 2:
        return

    def pull(fewer: int) -> Step:
        size, roles = group.min_member - fewer, dict(job.role_minimums)
        if (over := sum(roles.values()) - size) > 0:
            largest = max(roles, key=roles.__getitem__)
            roles[largest] = max(roles[largest] - over, 0)
        wanted = group.min_resources and {n: a * size // group.min_member for n, a in group.min_resources.items()}
        also = [name for name, changed in (("minResources", wanted), ("minTaskMember", over > 0)) if changed]
        text = f"lower minMember from {group.min_member} to {size}"
        text += f", and {' and '.join(also)} with it" if also else ""
        return Step(text, [replace(group, min_member=size, min_role_member=roles, min_resources=wanted)])

    yield Lever(GANG, pull, group.min_member - 1)
