"""Nodes, queues, jobs and pods, listed in kubectl's manner."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from tephra_daemon.cli.output import age
from tephra_daemon.engine import Engine
from tephra_events.objects import ClusterObject
from tephra_events.quantity import CPU, MEMORY, format_amounts, format_quantity
from tephra_replay import views
from tephra_replay.text import tally

_NONE = "<none>"


class Listed(NamedTuple):
    key: str
    """`namespace/name` for a job or a pod."""
    view: Struct
    """For JSON."""
    cells: Mapping[str, str]
    """By heading, in order."""
    wide: Mapping[str, str]
    queue: str | None = None


def listing(engine: Engine, kind: str, now_us: int) -> Iterator[Listed]:
    """In order of name."""
    return {"nodes": _nodes, "queues": _queues, "jobs": _jobs, "pods": _pods}[kind](engine, now_us)


def table(items: Sequence[Listed], *, wide: bool, namespaces: bool) -> list[list[str]]:
    """The headings, and then a row for each of at least one item."""
    rows = []
    for item in items:
        namespace, _, name = item.key.rpartition("/")
        first = {"NAMESPACE": namespace} if namespace and namespaces else {}
        rows.append({**first, "NAME": name, **item.cells, **(item.wide if wide else {})})
    return [list(rows[0]), *([cell or _NONE for cell in row.values()] for row in rows)]


def _nodes(engine: Engine, now_us: int) -> Iterator[Listed]:
    nodes = [(views.node_view(node), node.spec) for _, node in sorted(engine.cluster.nodes.items())]
    devices = sorted({name for view, _ in nodes for name, amount in view.allocatable.items() if "/" in name and amount})
    for view, spec in nodes:
        cells = {"STATUS": view.state, "PODS": str(view.pods)}
        cells |= {name.upper(): _part(name, view.used, view.allocatable) for name in (CPU, MEMORY, *devices)}
        taints = ",".join(f"{taint.key}:{taint.effect}" for taint in spec.taints) if spec else ""
        wide = {"RESERVED": _amounts(view.reserved), "TAINTS": taints}
        yield Listed(view.name, view, cells | {"AGE": _age(spec, now_us)}, wide)


def _queues(engine: Engine, _now_us: int) -> Iterator[Listed]:
    for view in views.queue_views(engine.survey()).values():
        cells = {
            "STATUS": view.state,
            "WEIGHT": str(view.weight),
            "JOBS": str(view.jobs),
            "WAITING": str(view.waiting),
            "SHARE": "" if view.share is None else f"{view.share:.2f}",
            "ALLOCATED": _amounts(view.allocated),
        }
        wide = {"DESERVED": view.deserved, "CAPABILITY": view.capability, "GUARANTEE": view.guarantee}
        yield Listed(view.name, view, cells, {name: _amounts(given) for name, given in wide.items()}, view.name)


def _jobs(engine: Engine, now_us: int) -> Iterator[Listed]:
    for _, job in sorted(engine.cluster.jobs.items()):
        view = views.job_view(job)
        cells = {
            "QUEUE": view.queue or "",
            "STATUS": view.phase,
            "PLACED": f"{job.ready_count}/{len(job.tasks)}",
            "MIN": str(view.min_member),
            "REASON": view.reason or "",
            "AGE": _age(job.group, now_us),
        }
        yield Listed(view.name, view, cells, {"PRIORITY": str(view.priority), "PODS": tally(view.pods)}, view.queue)


def _pods(engine: Engine, now_us: int) -> Iterator[Listed]:
    for _, task in sorted(engine.cluster.tasks.items()):
        view, job = views.pod_view(task), task.job
        cells = {
            "STATUS": view.state,
            "NODE": view.node or "",
            "JOB": (view.job or "").partition("/")[2],
            "AGE": _age(task.pod, now_us),
        }
        reason = job.reason if job and task in job.pending else None
        wide = {"REASON": reason or "", "REQUESTS": _amounts(view.requests)}
        yield Listed(view.name, view, cells, wide, job.queue.name if job and job.queue else None)


def _part(name: str, used: Mapping[str, int], whole: Mapping[str, int]) -> str:
    return f"{format_quantity(name, used.get(name, 0))}/{format_quantity(name, whole.get(name, 0))}"


def _amounts(amounts: Mapping[str, int]) -> str:
    return format_amounts(amounts) if amounts else ""


def _age(found: ClusterObject | None, now_us: int) -> str:
    return age(found.created_us, now_us) if found and found.created_us is not None else ""
