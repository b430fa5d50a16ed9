"""Nodes, cards, queues, jobs, pods and ConfigMaps, each with what the forms of output need of it."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from msgspec import Struct

from tephra_daemon.cache.jobs import ImpliedGroup
from tephra_daemon.cache.model import Job
from tephra_daemon.engine import Engine
from tephra_events.manifests.writers import to_manifest
from tephra_events.manifests.writers.values import Manifest, omit_empty
from tephra_events.model.describe import cards_text, short_card
from tephra_events.model.objects import AnyObject, ClusterObject, ConfigMap, Node
from tephra_events.model.quantity import CPU, MEMORY
from tephra_events.model.times import age
from tephra_replay import views
from tephra_replay.card_views import CardView, config_map_view
from tephra_replay.formatting import amounts_if_any, counts_text, part_of_whole, share_text
from tephra_replay.queue_figures import queues_after
from tephra_replay.seeker import HistorySeeker
from tephra_replay.state_manifests import with_unsettled_decisions
from tephra_replay.workloads import workload_of_job

_CARD_HEADINGS = ("STATUS", "MEMORY", "CORES", "SHARES", "MIG", "TYPE", "FAULT")


class Item(NamedTuple):
    """One row of a listing, with its table cells, its JSON view and its manifest."""

    key: str
    """`namespace/name` for a job or a pod, and `node/name` for a card."""
    object: AnyObject | None
    """None for one that is only a name that others refer to."""
    view: Struct
    """For JSON."""
    cells: Mapping[str, str]
    """By heading, in order."""
    wide: Mapping[str, str]
    labels: Mapping[str, str] = {}
    queue: str | None = None
    workload: str | None = None
    """The `namespace/name` of a job's Volcano Job, Deployment or Job."""
    node: str = ""
    """That of a card, which has its node's object and labels."""

    @property
    def names(self) -> tuple[str, ...]:
        """All by which it may be asked for."""
        if self.node:
            return self.key, self.name, short_card(self.name), self.node
        return self.key, self.name, *((self.workload, self.workload.partition("/")[2]) if self.workload else ())

    @property
    def namespace(self) -> str:
        return "" if self.node else self.key.rpartition("/")[0]

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    def manifest(self) -> Manifest:
        if self.object is None:
            return {"metadata": omit_empty(name=self.name, namespace=self.namespace)}
        return to_manifest(self.object)


def items_of(seeker: HistorySeeker, engine: Engine, kind: str, now_us: int) -> Iterator[Item]:
    """In order of name."""
    if kind == "queues":
        return _queues(seeker, engine)
    if kind == "gpus":
        return _gpus(engine)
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
            cells["CARDS"] = "Invalid" if view.cards_fault else counts_text(Counter(card.state for card in view.cards))
        taints = ",".join(f"{taint.key}:{taint.effect}" for taint in spec.taints) if spec else ""
        wide = {"RESERVED": amounts_if_any(view.reserved), "TAINTS": taints}
        yield Item(view.name, spec, view, cells | {"AGE": _age(spec, now_us)}, wide, spec.labels if spec else {})


def _gpus(engine: Engine) -> Iterator[Item]:
    """A node whose cards cannot be read has one row, which says why."""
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
        cells = {"STATUS": view.state, "MIG MODELS": ",".join(view.mig_models), "AGE": _age(config, now_us)}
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
            "AGE": _age(job.group, now_us),
        }
        workload = workload_of_job(job)
        wide = {"PRIORITY": str(view.priority), "PODS": counts_text(view.pods)}
        wide["WORKLOAD"] = (workload or "").partition("/")[2]
        yield Item(view.name, _group_of(engine, job), view, cells, wide, _shared_labels(job), view.queue, workload)


def _pods(engine: Engine, now_us: int) -> Iterator[Item]:
    has_cards = engine.cluster.settings.sharing is not None
    for _, task in sorted(engine.cluster.tasks.items()):
        view, job = views.pod_view(task), task.job
        cells = {
            "STATUS": view.state,
            "NODE": view.node or "",
            **({"CARDS": cards_text(view.devices, short=True).replace(", ", ",")} if has_cards else {}),
            "JOB": (view.job or "").partition("/")[2],
            "AGE": _age(task.pod, now_us),
        }
        reason = job.reason if job and task in job.pending else None
        wide = {"REASON": reason or "", "REQUESTS": amounts_if_any(view.requests)}
        queue = job.queue.name if job and job.queue else None
        yield Item(view.name, with_unsettled_decisions(engine, task.pod), view, cells, wide, task.pod.labels, queue)


def _group_of(engine: Engine, job: Job) -> AnyObject | None:
    group = job.group
    if isinstance(group, ImpliedGroup):
        group = group.as_pod_group()
    return group and with_unsettled_decisions(engine, group)


def _shared_labels(job: Job) -> dict[str, str]:
    """The log holds no labels of a PodGroup, so those that all its pods have stand in."""
    each = [task.pod.labels for task in job.tasks] or [{}]
    return {key: value for key, value in each[0].items() if all(labels.get(key) == value for labels in each)}


def _age(found: ClusterObject | None, now_us: int) -> str:
    return age(found.created_us, now_us) if found and found.created_us is not None else ""
