"""What follows from a job's group and tasks: its queue, priority, admission figures and whether it waits."""

from collections.abc import Mapping

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.features import CHECKPOINTED
from tephra_daemon.cache.features.admissions import Admissions
from tephra_daemon.cache.features.searches import Searches
from tephra_daemon.cache.features.short_gangs import ShortGangs
from tephra_daemon.cache.features.starvation import Starvation
from tephra_daemon.cache.indexes import set_member
from tephra_daemon.cache.model import BOUND, Job, QueueState
from tephra_daemon.cache.resources import Resources
from tephra_daemon.cache.sub_jobs import reassign_sub_jobs
from tephra_events.folding.objects import implied_uid, queue_name
from tephra_events.model.objects import GroupTerms, JobPhase, Pod, PodGroup, implied_group_name

_NO_TERMS = GroupTerms()


class ImpliedGroup(PodGroup, frozen=True):
    """The group of a pod that names none. It is named as Volcano's controller names groups."""

    priority: int | None = None
    pod: str = ""
    """The name of its oldest pod, which decides its terms."""

    @classmethod
    def of(cls, pod: Pod) -> "ImpliedGroup":
        terms = pod.group_terms or _NO_TERMS
        uid = implied_uid(pod)
        return cls(
            namespace=pod.namespace,
            name=implied_group_name(uid),
            uid=uid,
            created_us=pod.created_us,
            min_member=terms.min_member,
            network=terms.network,
            queue=pod.queue,
            priority_class=pod.priority_class,
            priority=pod.priority,
            pod=pod.name,
        )

    def as_pod_group(self) -> PodGroup:
        return PodGroup(**{field: getattr(self, field) for field in PodGroup.__struct_fields__})


def set_group(cluster: Cluster, job: Job, group: PodGroup | None) -> None:
    if (group.uid if group else None) != (job.group.uid if job.group else None):
        job.phase, job.reason, job.discards = group.phase if group else "Pending", None, {}
        Starvation.of(cluster).forget_job(job)
        ShortGangs.of(cluster).forget_job(job)
        Admissions.of(cluster).forget_job(job)
        Searches.of(cluster).forget_job(job)
    _leave_queue(cluster, job)
    job.group, job.min_member = group, group.min_member if group else 0
    reassign_sub_jobs(job)
    job.priority = priority_of(cluster, group)
    job.role_minimums = {}
    if group:
        # As in Volcano, role minimums that add up to more than the job's are ignored.
        if sum(group.min_role_member.values()) <= group.min_member:
            job.role_minimums = dict(sorted(group.min_role_member.items()))
        namespace = cluster.namespaces.get(group.namespace)
        job.queue = cluster.queue(queue_name(group.queue, namespace, cluster.settings.default_queue))
        job.queue.jobs[job] = None
        _add_totals(job.queue, job, 1)
    if cluster.claims.shared:
        for claim in {claim: None for task in job.tasks for claim in cluster.claims.shared_by(task)}:
            cluster.update_shared(claim)
    cluster.touch(job)


def priority_of(cluster: Cluster, group: PodGroup | None) -> int:
    """Of several default classes the lowest counts, as in Kubernetes."""
    named = cluster.priority_classes.get(group.priority_class) if group else None
    if named:
        return named.value
    if isinstance(group, ImpliedGroup) and group.priority is not None:
        return group.priority
    return min((c.value for c in cluster.priority_classes.values() if c.global_default), default=0)


def drop_if_empty(cluster: Cluster, job: Job) -> None:
    if job.group is None and not job.tasks:
        del cluster.jobs[job.key]
        cluster.touched.pop(job, None)
        cluster.waiting.pop(job, None)
        for feature in CHECKPOINTED:
            feature.of(cluster).forget_job(job)


def refresh_jobs(cluster: Cluster) -> None:
    for job in cluster.touched:
        update_min_resources(job)
        set_member(cluster.waiting, job, waits(job, job.phase))


def waits(job: Job, phase: JobPhase) -> bool:
    """Only a job that waits can have a reason."""
    if job.pending or job.reserved:
        return True
    return job.group is not None and (phase == "Pending" or (phase == "Inqueue" and (not job.tasks or job.gap() > 0)))


def update_min_resources(job: Job) -> None:
    """Bring the job's part of its queue's `min_used` and `min_unused` up to date."""
    wanted = job.group.min_resources if job.group else None
    if not (job.queue and (wanted or job.min_used or job.min_unused)):
        return
    job.queue.min_used.add(job.min_used.items(), -1)
    job.queue.min_unused.add(job.min_unused.items(), -1)
    job.min_used = {name: min(amount, job.allocated[name]) for name, amount in (wanted or {}).items()}
    started = job.phase == "Running" and job.counts[BOUND] >= job.min_member
    job.min_unused = _min_unused(job, wanted) if wanted and (job.phase == "Inqueue" or started) else {}
    job.queue.min_used.add(job.min_used.items())
    job.queue.min_unused.add(job.min_unused.items())


def _min_unused(job: Job, wanted: Mapping[str, int]) -> dict[str, int]:
    gated = Resources()
    for task in job.pending:
        if task.pod.gates:
            gated.add(task.shape.request)
    return {
        name: max(0, amount - job.allocated[name] - gated[name])
        for name, amount in wanted.items()
        if name != "ephemeral-storage"
    }


def _leave_queue(cluster: Cluster, job: Job) -> None:
    if queue := job.queue:
        _add_totals(queue, job, -1)
        del queue.jobs[job]
        job.queue, job.min_used, job.min_unused = None, {}, {}
        if not (queue.jobs or queue.spec):
            del cluster.queues[queue.name]


def _add_totals(queue: QueueState, job: Job, step: int) -> None:
    for total in queue.totals:
        total.add(job.allocated.items(), step)
    for shape, pods in job.shapes.items():
        queue.add_requested(shape, step * pods)
    queue.min_used.add(job.min_used.items(), step)
    queue.min_unused.add(job.min_unused.items(), step)
    queue.version += 1
    set_member(queue.reserving, job, step > 0 and bool(job.reserved))
