"""The cluster and its queues at one moment."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from msgspec import Struct

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.model import BOUND, Job, QueueState
from tephra_daemon.scheduler.session.session import Session
from tephra_replay.console.views.base import Scope, View, chosen, resources_of
from tephra_replay.console.views.jobs import created_us
from tephra_replay.queue_figures import queues_after
from tephra_replay.views import QueueView, is_worth_listing, requested_by, with_descendants


class WaitingReason(Struct, frozen=True):
    """The jobs that wait for one reason."""

    reason: str
    jobs: int
    queues: dict[str, int]
    """How many of them each queue has, the most first."""
    oldest: str
    oldest_created_us: int | None


class Totals(Struct, frozen=True, kw_only=True):
    """The amounts are of `resource` on all nodes, whoever uses it. Jobs are those that the user may see."""

    resource: str
    resources: list[str]
    allocatable: int
    used: int
    nodes: int
    nodes_unschedulable: int
    jobs: int
    running: int
    """The jobs that have a pod bound to a node."""
    running_and_waiting: int
    waiting: list[WaitingReason]
    paused: bool


class Overview(View, frozen=True):
    """Use, nodes, and waiting jobs by reason."""

    resource: str = ""

    def answer(self, scope: Scope) -> Totals:
        cluster, resources = scope.engine.cluster, resources_of(scope.engine)
        resource, nodes = chosen(self.resource, resources), cluster.nodes.values()
        specs = [node.spec for node in nodes if node.spec]
        jobs = [job for job in cluster.jobs.values() if scope.viewer.sees(job.key)]
        running = [job for job in jobs if job.counts[BOUND]]
        return Totals(
            resource=resource,
            resources=resources,
            allocatable=sum(node.allocatable[resource] for node in nodes),
            used=sum(node.used[resource] for node in nodes if node.spec),
            nodes=len(specs),
            nodes_unschedulable=sum(spec.cordoned or not spec.ready for spec in specs),
            jobs=len(jobs),
            running=len(running),
            running_and_waiting=sum(job.reason is not None for job in running),
            waiting=list(_waiting(scope)),
            paused=cluster.settings.pause,
        )


def _waiting(scope: Scope) -> Iterator[WaitingReason]:
    by_reason: defaultdict[str, list[Job]] = defaultdict(list)
    for job in scope.engine.cluster.waiting:
        if job.reason and scope.viewer.sees(job.key):
            by_reason[job.reason].append(job)
    for reason, jobs in sorted(by_reason.items(), key=lambda item: (-len(item[1]), item[0])):
        oldest = min(jobs, key=lambda job: (created_us(job) or 0, job.key))
        queues = Counter(sorted(job.queue.name for job in jobs if job.queue))
        yield WaitingReason(reason, len(jobs), dict(queues.most_common()), oldest.key, created_us(oldest))


class QueueRow(Struct, frozen=True):
    """A queue and its place in the tree. Unless the configuration has a hierarchy, all are at depth 0."""

    depth: int
    parent: str | None
    queue: QueueView
    requested: dict[str, int]
    jobs: int
    waiting: int
    """`requested`, `jobs` and `waiting` include the queues below, as `queue.allocated` does."""


class QueueTable(Struct, frozen=True):
    """The queues, each before those below it."""

    resource: str
    resources: list[str]
    rows: list[QueueRow]


class Queues(View, frozen=True):
    """The tree of queues."""

    resource: str = ""

    def answer(self, scope: Scope) -> QueueTable:
        engine, resources = scope.engine, resources_of(scope.engine)
        cluster, views = engine.cluster, queues_after(scope.seeker, engine)
        session = engine.survey()
        has_tree = session.policy.config.has_queue_tree
        paths = {name: _path(cluster, queue) if has_tree else [name] for name, queue in cluster.queues.items()}
        listed = {name for view in views.values() if is_worth_listing(engine, view) for name in paths[view.name]}
        rows = [_row_of(session, path, views) for path in sorted(paths[name] for name in listed)]
        return QueueTable(chosen(self.resource, resources), resources, rows)


def _row_of(session: Session, path: list[str], views: Mapping[str, QueueView]) -> QueueRow:
    *above, name = path
    queues = with_descendants(session, session.cluster.queues[name])
    jobs, waiting = sum(views[one.name].jobs for one in queues), sum(views[one.name].waiting for one in queues)
    return QueueRow(len(above), above[-1] if above else None, views[name], requested_by(queues), jobs, waiting)


def _path(cluster: Cluster, queue: QueueState) -> list[str]:
    """The queue names from the root down. A queue that is not under the root is its own path."""
    return [one.name for one in (*reversed(cluster.queue_tree.ancestors.get(queue, ())), queue)]
