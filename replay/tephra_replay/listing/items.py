"""Nodes, shared GPUs, queues, jobs, pods and ConfigMaps, each with what the forms of output need of it."""

from collections import Counter
from collections.abc import Iterator

from tephra_daemon.cache.jobs import ImpliedGroup
from tephra_daemon.cache.model import Job
from tephra_daemon.engine import Engine
from tephra_events.model.describe import cards_text
from tephra_events.model.devices import Devices, cards_among, of_kind
from tephra_events.model.objects import AnyObject, ConfigMap, Node
from tephra_events.model.quantity import CPU, MEMORY
from tephra_events.text import counts_text
from tephra_replay import views
from tephra_replay.devices.cards import CardView, config_map_view
from tephra_replay.formatting import amounts_if_any, part_of_whole, share_text
from tephra_replay.listing.dra_items import DRA_ITEMS
from tephra_replay.listing.item import Item, age_of
from tephra_replay.listing.usage_items import usage_items
from tephra_replay.queue_figures import queues_after
from tephra_replay.seeker import HistorySeeker
from tephra_replay.state_manifests import with_unsettled_decisions
from tephra_replay.workloads import workload_of_job

_CARD_HEADINGS = ("STATUS", "MEMORY", "CORES", "SHARES", "MIG", "TYPE", "FAULT")


def items_of(seeker: HistorySeeker, engine: Engine, kind: str, now_us: int) -> Iterator[Item]:
    """In order of name."""
    if kind == "queues":
        return _queues(seeker, engine)
    if kind == "gpus":
        return _gpus(engine)
    if kind == "usage":
        return usage_items(engine, now_us)
    if kind in DRA_ITEMS:
        return DRA_ITEMS[kind](engine, now_us)
    return {"nodes": _nodes, "jobs": _jobs, "pods": _pods, "configmaps": _config_maps}[kind](engine, now_us)


def _node_views(engine: Engine) -> list[tuple[views.NodeView, Node | None]]:
    sharing = engine.cluster.settings.sharing
    return [(views.node_view(node, sharing), node.spec) for _, node in sorted(engine.cluster.nodes.items())]


def _nodes(engine: Engine, now_us: int) -> Iterator[Item]:
    nodes = _node_views(engine)
    has_cards = any(view.cards or view.cards_fault for view, _ in nodes)
    devices = sorted({name for view, _ in nodes for name, amount in view.allocatable.items() if "/" in name and amount})
    for view, spec in nodes:
        cells = {"STATUS": view.state, "PODS": str(view.pods)}
        cells |= {name.upper(): part_of_whole(name, view.used, view.allocatable) for name in (CPU, MEMORY, *devices)}
        if has_cards:
            cells["GPUS"] = "Invalid" if view.cards_fault else counts_text(Counter(card.state for card in view.cards))
        taints = ",".join(f"{taint.key}:{taint.effect}" for taint in spec.taints) if spec else ""
        wide = {"PIPELINED": amounts_if_any(view.reserved), "TAINTS": taints}
        yield Item(view.name, spec, view, cells | {"AGE": age_of(spec, now_us)}, wide, spec.labels if spec else {})


def _gpus(engine: Engine) -> Iterator[Item]:
    """A node whose GPUs cannot be read has one row, which says why."""
    cards = [
        (card, spec)
        for view, spec in _node_views(engine)
        for card in ([CardView("", view.name, "Invalid", fault=view.cards_fault)] if view.cards_fault else view.cards)
    ]
    rows = [_card_cells(card) for card, _ in cards]
    filled = dict.fromkeys(heading for row in rows for heading, cell in row.items() if cell)
    headings = [heading for heading in _CARD_HEADINGS if heading in filled]
    for (card, spec), row in zip(cards, rows, strict=True):
        cells, wide = {heading: row.get(heading, "") for heading in headings}, {"PODS": ",".join(card.pods)}
        yield Item(f"{card.node}/{card.name}", spec, card, cells, wide, spec.labels if spec else {}, node=card.node)


def _card_cells(card: CardView) -> dict[str, str]:
    figures = {} if card.fault else card.cells()
    return {"STATUS": card.state, **figures, "MIG": card.mig_text, "TYPE": card.type, "FAULT": card.fault}


def _config_maps(engine: Engine, now_us: int) -> Iterator[Item]:
    for key, config in sorted(engine.cluster.objects(ConfigMap).items()):
        view = config_map_view(config, engine.cluster.settings.sharing)
        cells = {"STATUS": view.state, "MIG MODELS": ",".join(view.mig_models), "AGE": age_of(config, now_us)}
        yield Item(key, config, view, cells, {"RESOURCES": ",".join(view.resources), "FAULT": view.fault})


def _queues(seeker: HistorySeeker, engine: Engine) -> Iterator[Item]:
    for name, view in queues_after(seeker, engine).items():
        cells = {
            "STATUS": view.state,
            "WEIGHT": str(view.weight),
            "JOBS": str(view.jobs),
            "WAITING": str(view.waiting),
            "SHARE": share_text(view.share, view.deserved, view.borrowed),
            "ALLOCATED": amounts_if_any(view.allocated),
        }
        limits = {"DESERVED": view.deserved, "CAPABILITY": view.capability, "GUARANTEE": view.guarantee}
        wide = {title: amounts_if_any(amounts) for title, amounts in limits.items()}
        yield Item(name, engine.cluster.queues[name].spec, view, cells, wide, queue=name)


def _jobs(engine: Engine, now_us: int) -> Iterator[Item]:
    for _, job in sorted(engine.cluster.jobs.items()):
        view = views.job_view(job)
        cells = {
            "QUEUE": view.queue or "",
            "STATUS": view.phase,
            "PLACED": f"{job.ready_count}/{len(job.tasks)}",
            "MIN": str(view.min_member),
            "REASON": view.reason or "",
            "AGE": age_of(job.group, now_us),
        }
        workload = workload_of_job(job)
        wide = {"PRIORITY": str(view.priority), "PODS": counts_text(view.pods)}
        wide["WORKLOAD"] = (workload or "").partition("/")[2]
        yield Item(view.name, _group_of(engine, job), view, cells, wide, _shared_labels(job), view.queue, workload)


def _pods(engine: Engine, now_us: int) -> Iterator[Item]:
    has_cards = engine.cluster.settings.sharing is not None
    has_others = bool(engine.cluster.claims.tasks) or engine.cluster.settings.numa_aware
    for _, task in sorted(engine.cluster.tasks.items()):
        view, job = views.pod_view(task), task.job
        cells = {
            "STATUS": view.state,
            "NODE": view.node or "",
            **({"GPUS": _devices_cell(cards_among(view.devices))} if has_cards else {}),
            **({"DEVICES": _devices_cell(of_kind(view.devices, "dra", "numa"))} if has_others else {}),
            "JOB": (view.job or "").partition("/")[2],
            "AGE": age_of(task.pod, now_us),
        }
        reason = job.reason if job and task in job.pending else None
        wide = {"REASON": reason or "", "REQUESTS": amounts_if_any(view.requests)}
        queue = job.queue.name if job and job.queue else None
        yield Item(view.name, with_unsettled_decisions(engine, task.pod), view, cells, wide, task.pod.labels, queue)


def _devices_cell(devices: Devices) -> str:
    return cards_text(devices, short=True).replace(", ", ",")


def _group_of(engine: Engine, job: Job) -> AnyObject | None:
    group = job.group
    if isinstance(group, ImpliedGroup):
        group = group.as_pod_group()
    return group and with_unsettled_decisions(engine, group)


def _shared_labels(job: Job) -> dict[str, str]:
    """The log holds no labels of a PodGroup, so those that all its pods have stand in."""
    each = [task.pod.labels for task in job.tasks] or [{}]
    return {key: value for key, value in each[0].items() if all(labels.get(key) == value for labels in each)}
