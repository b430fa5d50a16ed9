"""Nodes and jobs from CSV files: in Tephra's plain format, or that of Alibaba's GPU trace. The header tells which."""

import difflib
import math
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path

from msgspec.structs import replace

from tephra_events.errors import InputError
from tephra_events.folding.objects import DEFAULT_QUEUE
from tephra_events.model.constraints import UNCONSTRAINED, Constraints, Requirement
from tephra_events.model.objects import AnyObject, Node, Pod, PodGroup, Queue
from tephra_events.model.quantity import CPU, MEMORY, PODS
from tephra_events.model.times import SECOND_US
from tephra_events.text import counted
from tephra_replay.simulate import behaviors, cells
from tephra_replay.simulate.limits import DAY_US, LONGEST_US, MOST_NODES, MOST_PODS
from tephra_replay.simulate.table import Row, Table, spellings
from tephra_replay.simulate.workload import (
    GPU,
    GPU_MODEL,
    HOSTNAME,
    ONE_GPU,
    START_US,
    Behavior,
    Job,
    Member,
    Workload,
    implied_objects,
    priority_class,
)

_SHARED = ("cpu cpus", "cpu_milli", "memory mem", "memory_mib", "gpu gpus num_gpu")
_NODE_COLUMNS = spellings("name node sn", *_SHARED, "model gpu_model", "count", "pods")
_JOB_COLUMNS = spellings(
    *("name job", "submit submit_time arrival", "duration run_time", "pods replicas", "min_pods min_member"),
    *(*_SHARED, "queue", "priority", "namespace", "gpu_model model gpu_spec", "estimate", "preemptable"),
    *("on_eviction", "max_retry max_retries", "after_admission", "min_resources", "driver", "elastic", "save_every"),
    *("creation_time", "deletion_time", "scheduled_time", "qos", "gpu_milli", "pod_phase"),
    "movable",
)
_DEFAULT_PODS = 110
_MOST_QUEUES_NOTED = 10


def read_nodes(path: Path) -> tuple[list[Node], list[str]]:
    """The nodes, and notes on them."""
    table = Table(path, _NODE_COLUMNS)
    cpu = "cpu_milli" if "cpu_milli" in table.columns else "cpu"
    table.require("name", cpu)
    nodes: dict[str, Node] = {}
    for row in table.rows():
        stem, count = row.required("name", cells.name), row.optional("count", cells.whole(0, MOST_NODES), 1)
        if len(nodes) + count > MOST_NODES:
            row.fail(f"this takes the cluster over the limit of {MOST_NODES:,} nodes")
        row.required(cpu, cells.cores)
        allocatable = _amounts(row, row.optional("gpu", cells.whole(), 0))
        allocatable[PODS] = row.optional("pods", cells.whole(), _DEFAULT_PODS)
        model = {GPU_MODEL: row.text("model")} if row.text("model") else {}
        for name in [f"{stem}-{number}" for number in range(count)] if row.text("count") else [stem]:
            if name in nodes:
                row.fail(f"there already is a node named {name!r}")
            nodes[name] = Node(name=name, allocatable=allocatable, labels={HOSTNAME: name} | model)
    return list(nodes.values()), _notes_on(table)


def read_objects(paths: Sequence[Path]) -> tuple[list[Node], list[AnyObject]]:
    """The nodes in some manifests, and their other objects."""
    if not paths:
        return [], []
    from tephra_events.manifests import read_manifests

    found = read_manifests(paths).objects
    if work := next((one for one in found if isinstance(one, Pod | PodGroup)), None):
        raise InputError(f"--objects: the {work.kind} {work.key} has no run time; give jobs with --pods")
    return [one for one in found if isinstance(one, Node)], [one for one in found if not isinstance(one, Node)]


def read_jobs(path: Path) -> Workload:
    """A workload with no nodes."""
    table = Table(path, _JOB_COLUMNS)
    reader = _AlibabaTrace(table) if "creation_time" in table.columns else _Plain(table)
    jobs: dict[str, Job] = {}
    pods = 0
    for row in table.rows():
        job = reader.job(row, most_pods=MOST_PODS - pods)
        key = (job.group or job.members[0].pod).key
        if key in jobs:
            row.fail(f"there already is a job named {row.text('name')!r}")
        jobs[key], pods = job, pods + len(job.members)
    first_us = min(job.arrives_us for job in jobs.values()) if reader.dated else 0
    timed = [job._replace(arrives_us=job.arrives_us - first_us) for job in jobs.values()]
    notes = [*_notes_on(table), *reader.notes()]
    return Workload((), timed, implied_objects(timed), notes=notes, start_us=first_us if reader.dated else START_US)


def notes_on_queues(workload: Workload, objects: Sequence[AnyObject]) -> list[str]:
    """Notes on queues that only the CSV names. A misspelt queue would silently lose its weight and limits."""
    given = {found.name.lower(): found.name for found in objects if isinstance(found, Queue)}
    missing = sorted({job.queue for job in workload.jobs} - {"", *given.values()}) if given else []
    notes = []
    for name in missing[:_MOST_QUEUES_NOTED]:
        close = difflib.get_close_matches(name.lower(), given, n=1)
        if close or name != DEFAULT_QUEUE:
            meant = f"; did you mean {given[close[0]]!r}?" if close else ""
            notes.append(f"the jobs' queue {name!r} is not in --objects, so it has weight 1 and no limits{meant}")
    if rest := missing[_MOST_QUEUES_NOTED:]:
        notes.append(f"the jobs name {counted(len(rest), 'more queue')} that --objects does not define")
    return notes


class _Format:
    """What the readers of the two formats share. `dated` says whether arrivals are dates, once that is known."""

    dated: bool | None = None
    _rounded_up = 0

    def notes(self) -> list[str]:
        pods = counted(self._rounded_up, "pod")
        note = f"the GPU request of {pods} is rounded up, because only a request below 1 GPU can be fractional"
        return [note] if self._rounded_up else []


class _Plain(_Format):
    def __init__(self, table: Table) -> None:
        table.require("name", "submit", "duration")
        self._earliest_us, self._latest_us = math.inf, -math.inf

    def job(self, row: Row, most_pods: int) -> Job:
        name, size = row.required("name", cells.name), row.optional("pods", cells.whole(1, MOST_PODS), 1)
        if size > most_pods:
            row.fail(f"this takes the workload over the limit of {MOST_PODS:,} pods")
        gpus = _gpus(row, row.optional("gpu", cells.amount, 1 if row.optional("gpu_milli", cells.amount, 0) else 0))
        self._rounded_up += size * (gpus > 1 and gpus.denominator != 1)
        priority = row.optional("priority", cells.whole(-(2**31)), None)
        group = PodGroup(
            name=name,
            namespace=row.optional("namespace", cells.name, "default"),
            min_member=row.optional("min_pods", cells.whole(1, size), size),
            queue=row.optional("queue", cells.name, ""),
            priority_class="" if priority is None else priority_class(priority).name,
            movable=row.optional("movable", cells.boolean, None),
        )
        pod = Pod(
            name=name,
            namespace=group.namespace,
            group=name,
            requests=_amounts(row, math.ceil(gpus)),
            priority=priority,
            preemptable=row.optional("preemptable", cells.boolean, True),
            constraints=_on_models(row),
            run_time_us=row.optional("estimate", cells.duration, 0) or None,
        )
        run_us = row.required("duration", cells.duration)
        members = [Member(replace(pod, name=f"{name}-{number}"), run_us, gpus=_needed(gpus)) for number in range(size)]
        return _with_behavior(row, Job(group, members, self._submitted(row)))

    def notes(self) -> list[str]:
        serials = not self.dated and 40_000 * SECOND_US <= self._earliest_us <= self._latest_us < 60_000 * SECOND_US
        note = "submit is read as seconds; if it has a spreadsheet's day numbers, write them like 2026-01-31 03:12:00"
        return [*super().notes(), *([note] if serials else [])]

    def _submitted(self, row: Row) -> int:
        time_us, dated = row.required("submit", cells.timestamp)
        if self.dated not in (None, dated):
            row.fail("submit: some rows have dates and others have times from the start; use only one kind")
        self.dated = dated
        self._earliest_us, self._latest_us = min(self._earliest_us, time_us), max(self._latest_us, time_us)
        if self._latest_us - self._earliest_us > LONGEST_US:
            row.fail(f"submit: this time is more than {LONGEST_US // DAY_US} days from that of another row")
        return time_us


class _AlibabaTrace(_Format):
    """Each pod is a job of its own, in a queue named after its QoS class."""

    def __init__(self, table: Table) -> None:
        table.require("name", "cpu_milli", "creation_time", "deletion_time")
        self._never_started = 0

    def job(self, row: Row, most_pods: int) -> Job:
        if not most_pods:
            row.fail(f"this takes the workload over the limit of {MOST_PODS:,} pods")
        created_us, deleted_us = (row.required(column, cells.duration) for column in ("creation_time", "deletion_time"))
        started_us = row.optional("scheduled_time", cells.duration, created_us)
        if not created_us <= started_us <= deleted_us:
            row.fail("creation_time, scheduled_time and deletion_time must be in that order")
        row.required("cpu_milli", cells.amount)
        gpus = _gpus(row, row.optional("gpu", cells.whole(), 0))
        self._never_started += not row.text("scheduled_time")
        pod = Pod(
            name=row.required("name", cells.name),
            requests=_amounts(row, math.ceil(gpus)),
            queue=row.optional("qos", cells.name, "").lower(),
            constraints=_on_models(row),
        )
        return Job(None, [Member(pod, max(deleted_us - started_us, SECOND_US), gpus=_needed(gpus))], created_us)

    def notes(self) -> list[str]:
        pods = counted(self._never_started, "pod")
        note = f"for {pods} that never started in the trace, the time from creation to deletion is the run time"
        return [*super().notes(), *([note] if self._never_started else [])]


def _with_behavior(row: Row, job: Job) -> Job:
    restarts = row.optional("on_eviction", cells.restarts_job, False)
    driver, elastic = (row.optional(column, cells.boolean, False) for column in ("driver", "elastic"))
    if driver and restarts:
        row.fail("driver: with RestartJob every pod restarts the job, not only the driver; give one of the two")
    if driver and len(job.members) < 2:
        row.fail("driver: pods counts the driver and its executors, so it must be at least 2")
    if elastic and job.minimum == len(job.members):
        row.fail(f"elastic: it needs a min_pods that is less than pods, which is {len(job.members):,}")
    behavior = Behavior(
        after_admission=row.optional("after_admission", cells.boolean, False),
        elastic=elastic,
        max_retry=row.optional("max_retry", cells.whole(1), None),
        save_every_us=row.optional("save_every", cells.duration, None),
    )
    job = job._replace(behavior=behavior)
    job = behaviors.with_driver(job) if driver else behaviors.restarting_whole(job) if restarts else job
    return behaviors.with_min_resources(job) if row.optional("min_resources", cells.boolean, False) else job


def _gpus(row: Row, count: Fraction | int) -> Fraction | int:
    """`gpu_milli` is a part of one GPU, so it says nothing of a pod with several."""
    thousandths = row.optional("gpu_milli", cells.whole(0, 1000), 0) if count == 1 else 0
    return Fraction(thousandths, 1000) if thousandths else count


def _needed(gpus: Fraction | int) -> int:
    """The value of `Member.gpus` for that request."""
    return 0 if gpus.denominator == 1 else max(math.floor(gpus * ONE_GPU), 1)


def _amounts(row: Row, gpus: int) -> dict[str, int]:
    millicores, mebibytes = (row.optional(column, cells.amount, 0) for column in ("cpu_milli", "memory_mib"))
    given = {
        CPU: row.optional("cpu", cells.cores, math.ceil(millicores)),
        MEMORY: row.optional("memory", cells.memory, math.ceil(mebibytes * 2**20)),
        GPU: gpus,
    }
    return {name: amount for name, amount in given.items() if amount}


def _on_models(row: Row) -> Constraints:
    models = tuple(sorted({model.strip() for model in row.text("gpu_model").split("|")} - {""}))
    return Constraints(node_selector=(Requirement(key=GPU_MODEL, values=models),)) if models else UNCONSTRAINED


def _notes_on(table: Table) -> list[str]:
    names = ", ".join(name[:40] for name in table.ignored[:10])
    notes = [f"{table.path.name}: these columns are not read: {names}"] if names else []
    if lines := table.incomplete_lines:
        rows = f"{counted(len(lines), 'row')}, the first on line {lines[0]}"
        notes.append(f"{table.path.name}: default values are used for the missing last cells of {rows}")
    return notes
