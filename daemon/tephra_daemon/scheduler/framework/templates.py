"""What makes waiting jobs alike: all that any action or plugin reads of them, but for their names and ages."""

from collections.abc import Hashable, Sequence
from operator import attrgetter
from typing import NamedTuple

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.model import Job, Task
from tephra_daemon.cache.shapes import Shape
from tephra_events.model.reasons import Details

_BY_KEY = attrgetter("key")


class Obstacle(NamedTuple):
    """Why jobs of a template can never fit, with no job's name in it."""

    details: Details
    pod: int | None = None
    """The position of the pod that the details are about, as in `waiting_pods`."""


class Standing(NamedTuple):
    """What holds for a template's jobs whatever capacity is free."""

    never_fits: Obstacle | None = None
    excluded: Sequence[tuple[Shape, int]] = ()
    """A job's pending pods that no amount of capacity would start, counted by shape."""
    stuck: bool = False
    """Whether that is all of them."""
    blocked: bool = False
    """Whether `job_blocker` keeps it from being tried."""


class Template:
    """What like jobs have in common. A job with a pod on a node, or with terms of its own, has one to itself."""

    def __init__(self, key: Hashable, job: Job) -> None:
        self.key = key
        self.standing = Standing()
        self.stands_until = 0
        """Its standing holds for as long as `Cluster.node_changes` is at most this."""
        self.reviewed_on: object = None
        """The edition of the nodes on which its job's reservations last met its rules about its own pods."""
        self.shapes: dict[Shape, int] = {}
        """Those of a job's waiting pods, counted."""
        self.is_volatile = self.has_best_effort = False
        """Its standing rests on the time or on other jobs' pods; some of its waiting pods request nothing."""
        for task in (*job.pending, *job.reserved):
            self.shapes[task.shape.asked] = self.shapes.get(task.shape.asked, 0) + 1
            self.is_volatile |= task.backoff is not None
        for shape in self.shapes:
            self.is_volatile |= bool(shape.affinity_set or shape.spread_sets)
            self.has_best_effort |= shape.best_effort


def waiting_pods(job: Job) -> list[Task]:
    """In an order in which the pods of like jobs correspond."""
    return sorted((*job.pending, *job.reserved), key=_BY_KEY)


def template_key(cluster: Cluster, job: Job, *, run_times: bool) -> Hashable:
    """Run times tell jobs apart only where capacity is earmarked."""
    group, own = job.group, (job, job.edits, tuple(job.counts))
    if group is None or job.sub_jobs or len(job.pending) != len(job.tasks):
        return own
    if group.role_affinity or group.role_anti_affinity or group.sub_groups or group.network:
        return own
    kinds = [_kind_of(cluster, task, run_times) for task in job.pending]
    if None in kinds:
        return own
    alike = not kinds or kinds.count(kinds[0]) == len(kinds)
    pods = (len(kinds), *kinds[:1]) if alike else tuple(_kind_of(cluster, t, run_times) for t in waiting_pods(job))
    return (
        (job.queue, job.priority, group.priority_class, group.preemptable, group.unsupported, group.sla_wait_us),
        (job.min_member, *job.role_minimums.items()),
        None if group.min_resources is None else frozenset(group.min_resources.items()),
        frozenset(group.min_quota.items()) if group.min_quota else None,
        group.run_time_us if run_times else None,
        pods,
    )


def _kind_of(cluster: Cluster, task: Task, run_times: bool) -> Hashable:
    """None for a pod that is like no other."""
    pod, sets = task.pod, cluster.shapes.pod_sets
    claims = task.shape.claims.claims if task.shape.claims else ()
    if task.backoff or pod.claims or any(claim.key for claim in claims):
        return None
    memberships = frozenset(sets.containing(pod, cluster.namespaces)) if sets else None
    terms = pod.role, pod.priority, pod.priority_class, pod.preempts, pod.gates, pod.unsupported
    return task.shape, terms, memberships or None, pod.run_time_us if run_times else None
