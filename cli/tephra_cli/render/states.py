"""The outcomes of `state` and `diff`."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from tephra_cli.output import Part, titled_table
from tephra_cli.render.cards import card_rows
from tephra_cli.render.devices import device_rows
from tephra_events.model.quantity import CPU, MEMORY, format_quantity
from tephra_events.text import counted, counts_text
from tephra_replay.formatting import amounts_if_any, part_of_whole, session_at, share_text
from tephra_replay.state import Diff, State
from tephra_replay.views import NodeView, QueueView

_MOST_RESOURCES = 5
_MOST_ROWS = 50
_SIGNS = {"added": "+", "removed": "-", "changed": "~"}


def state_parts(state: State, *, show_all: bool) -> Iterator[Part]:
    most = None if show_all else _MOST_ROWS
    pods = f" ({counts_text(Counter(pod.state for pod in state.pods))})" if state.pods else ""
    sizes = f"{counted(len(state.nodes), 'node')}, {counted(len(state.jobs), 'job')}, {counted(len(state.pods), 'pod')}"
    yield f"After {session_at(state.session, state.time_us)}: {sizes}{pods}"
    asked = [*(queue.requested for queue in state.queues), *(node.used for node in state.nodes)]
    names = _resources(asked) or _resources([node.allocatable for node in state.nodes])
    nodes = [
        (n.name, n.state, str(n.pods), *_pairs(names, n.used, n.allocatable), amounts_if_any(n.reserved))
        for n in sorted(state.nodes, key=lambda node: node.state == "Ready")
    ]
    yield from titled_table("Nodes (used/allocatable):", ("NAME", "STATE", "PODS", *names, "PIPELINED"), nodes, most)
    yield from _cards(state.nodes, most)
    yield from _devices(state.nodes, most)
    queues = [(q.name, q.state, str(q.jobs), str(q.waiting), *_entitlement(q, names)) for q in state.queues]
    header = "NAME", "STATE", "JOBS", "WAITING", "SHARE", *names
    yield from titled_table("Queues (allocated/deserved):", header, queues, most)
    jobs = [
        (
            j.name,
            j.queue or "-",
            j.phase,
            str(j.priority),
            str(j.min_member),
            counts_text(j.pods) or "none",
            j.reason or "",
        )
        for j in sorted(state.jobs, key=lambda job: job.reason is None)
    ]
    yield from titled_table("Jobs:", ("NAME", "QUEUE", "PHASE", "PRIORITY", "MIN", "PODS", "REASON"), jobs, most)


def _cards(nodes: Sequence[NodeView], most: int | None) -> Iterator[Part]:
    if cards := [card for node in nodes for card in node.cards]:
        header, *rows = card_rows(cards, in_full=most is None)
        placed = [(card.node, *row) for card, row in zip(cards, rows, strict=True)]
        yield from titled_table("GPUs (used/total):", ("NODE", *header), placed, most)
    if faults := [(node.name, node.cards_fault) for node in nodes if node.cards_fault]:
        yield from titled_table("Nodes whose GPUs cannot be read:", None, faults, most)


def _devices(nodes: Sequence[NodeView], most: int | None) -> Iterator[Part]:
    """One that several nodes reach is listed once."""
    devices = list({device.name: device for node in nodes for device in node.devices}.values())
    header, *rows = device_rows(devices, in_full=most is None)
    placed = [(device.node, *row) for device, row in zip(devices, rows, strict=True)]
    yield from titled_table("DRA devices:", ("NODE", *header), placed, most)


def diff_parts(diff: Diff, *, show_all: bool) -> Iterator[Part]:
    most = None if show_all else _MOST_ROWS
    since, until = (session_at(place.session, place.time_us) for place in (diff.since, diff.until))
    yield f"From {since if diff.since.session else 'the empty log'}, to {until}"
    yield f"Decisions in between: {counts_text(diff.decisions) or 'none'}"
    if diff.config:
        yield f"The configuration differs in: {', '.join(diff.config)}"
    for kind in dict.fromkeys(changed.kind for changed in diff.objects):
        own = [changed for changed in diff.objects if changed.kind == kind]
        rows = [(_SIGNS[changed.change], changed.name, "; ".join(changed.fields)) for changed in own]
        yield from titled_table(f"{kind}: {counts_text(Counter(changed.change for changed in own))}", None, rows, most)
    if not (diff.objects or diff.config):
        yield "The two states are the same."


def _resources(vectors: Sequence[Mapping[str, int]]) -> list[str]:
    """CPU, memory and the commonest others. A percentage of a GPU is counted in its memory already."""
    counts = Counter(name for amounts in vectors for name in amounts if not name.endswith("-percentage"))
    return sorted(counts, key=lambda name: (name != CPU, name != MEMORY, -counts[name], name))[:_MOST_RESOURCES]


def _pairs(names: list[str], parts: Mapping[str, int], wholes: Mapping[str, int]) -> list[str]:
    return [part_of_whole(name, parts, wholes) for name in names]


def _entitlement(queue: QueueView, names: list[str]) -> list[str]:
    """With no queue plugin, or no engine to say it, there is no deserved to set beside what is allocated."""
    if queue.deserved or queue.borrowed:
        return [
            share_text(queue.share, queue.deserved, queue.borrowed),
            *_pairs(names, queue.allocated, queue.deserved),
        ]
    return ["-", *(f"{format_quantity(name, queue.allocated.get(name, 0))}/-" for name in names)]
