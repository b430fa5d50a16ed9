"""The list of jobs, and what the state says of one."""

from collections.abc import Callable, Collection
from typing import Any, Literal

from msgspec import Struct

from tephra_daemon.cache.model import Job
from tephra_daemon.scheduler.waits import without_pods
from tephra_replay.console.views.base import Offset, PageSize, Scope, View, chosen, resources_of
from tephra_replay.lines import line_of
from tephra_replay.subjects import Subject
from tephra_replay.views import JobView, PodView, job_view, phase_of, pod_view, with_descendants
from tephra_replay.workloads import workload_of_job

MOST_PODS = 200
Order = Literal["waiting", "name", "queue", "phase", "priority", "requested", "created"]


class JobRow(Struct, frozen=True):
    """A job, with the resources that it requests and has allocated."""

    job: JobView
    workload: str | None
    created_us: int | None
    requested: dict[str, int]
    allocated: dict[str, int]


class JobList(Struct, frozen=True, kw_only=True):
    """One page of the jobs that match. The last four lists are the choices for the filters."""

    total: int
    rows: list[JobRow]
    resource: str
    resources: list[str]
    queues: list[str]
    namespaces: list[str]
    phases: list[str]
    reasons: list[str]


class Jobs(View, frozen=True):
    """The list of jobs. `phase` may also be `Waiting`, which selects the jobs that have a reason to wait."""

    search: str = ""
    queue: str = ""
    namespace: str = ""
    phase: str = ""
    reason: str = ""
    resource: str = ""
    sort: Order = "waiting"
    descending: bool = False
    offset: Offset = 0
    limit: PageSize = 50

    def answer(self, scope: Scope) -> JobList:
        resources = resources_of(scope.engine)
        resource = chosen(self.resource, resources)
        jobs = [job for key, job in sorted(scope.engine.cluster.jobs.items()) if scope.viewer.sees(key)]
        words = self.search.lower().split()
        queue = scope.engine.cluster.queues.get(self.queue)
        queues = {one.name for one in with_descendants(scope.engine.survey(), queue)} if queue else ()
        found = [job for job in jobs if self._passes(job, queues) and all(_has(job, word) for word in words)]
        found.sort(key=_sort_key(self.sort, resource), reverse=self.descending)
        return JobList(
            total=len(found),
            rows=list(map(_row_of, found[self.offset : self.offset + self.limit])),
            resource=resource,
            resources=resources,
            queues=sorted({_queue_of(job) for job in jobs} - {""}),
            namespaces=sorted({job.key.partition("/")[0] for job in jobs}),
            phases=["Waiting", *sorted(set(map(phase_of, jobs)))],
            reasons=sorted({job.reason for job in jobs if job.reason}),
        )

    def _passes(self, job: Job, queues: Collection[str]) -> bool:
        return (
            (not self.queue or _queue_of(job) in queues)
            and self.namespace in ("", job.key.partition("/")[0])
            and self.reason in ("", job.reason)
            and (bool(job.reason) if self.phase == "Waiting" else self.phase in ("", phase_of(job)))
        )


def _has(job: Job, word: str) -> bool:
    """Whether the word is in the job's name, queue or reason, or in the name of one of its pods."""
    own = f"{job.key}\n{_queue_of(job)}\n{job.reason or ''}"
    return word in own.lower() or any(word in task.key.lower() for task in job.tasks)


def _sort_key(order: Order, resource: str) -> Callable[[Job], Any]:
    keys: dict[Order, Callable[[Job], Any]] = {
        "waiting": lambda job: (job.reason is None, job.phase == "Running", created_us(job) or 0),
        "name": lambda job: job.key,
        "queue": _queue_of,
        "phase": lambda job: (phase_of(job), job.reason or ""),
        "priority": lambda job: job.priority,
        "requested": lambda job: job.requested[resource],
        "created": lambda job: created_us(job) or 0,
    }
    return keys[order]


def _queue_of(job: Job) -> str:
    return job.queue.name if job.queue else ""


def created_us(job: Job) -> int | None:
    return job.group.created_us if job.group else None


def _row_of(job: Job) -> JobRow:
    amounts = (without_pods(total.present()) for total in (job.requested, job.allocated))
    return JobRow(job_view(job), workload_of_job(job), created_us(job), *amounts)


class JobFacts(Struct, frozen=True):
    """A job, its place among the `of` that wait for their turn in its queue, and its first pods."""

    row: JobRow
    place: int | None
    of: int
    pods: list[PodView]


class JobDetail(View, frozen=True):
    """One job, or nothing if it does not exist at that moment. `explain` and `story` know deleted jobs too."""

    job: str

    def answer(self, scope: Scope) -> JobFacts | None:
        key = Subject.parse("job", self.job).key
        scope.viewer.require(key)
        if (job := scope.engine.cluster.jobs.get(key)) is None:
            return None
        line = line_of(scope.engine.survey(), job.queue) if job.queue else []
        pods = [pod_view(task) for task in sorted(job.tasks, key=lambda task: task.key)[:MOST_PODS]]
        return JobFacts(_row_of(job), line.index(job) + 1 if job in line else None, len(line), pods)
