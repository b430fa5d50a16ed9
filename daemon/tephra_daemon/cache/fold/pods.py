"""Folding pods: which job each belongs to, and its status from all that the log says about it."""

from collections.abc import Iterable

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.features.backoffs import Backoffs
from tephra_daemon.cache.features.short_gangs import ShortGangs
from tephra_daemon.cache.jobs import ImpliedGroup, drop_if_empty, set_group
from tephra_daemon.cache.model import (
    BOUND,
    INACTIVE,
    PENDING,
    RELEASING,
    RESERVED,
    SUCCEEDED,
    ClaimState,
    Job,
    NodeState,
    Task,
)
from tephra_events.folding.objects import age_order, is_ours, job_key
from tephra_events.model.objects import Pod, PodGroup


def put_pod(cluster: Cluster, pod: Pod) -> None:
    """A known pod of this name has the same UID."""
    _put(cluster, pod)
    if cluster.claims.changed:
        update_claims(cluster)


def _put(cluster: Cluster, pod: Pod) -> None:
    task = cluster.tasks.get(key := pod.key)
    if task is None:
        _join(cluster, Task(key, pod, cluster.shapes.of(pod)))
        return
    old_job, old_node, old_shape, was_bound = task.job, task.node, task.shape.asked, task.status is BOUND
    cluster.unlink(task)
    task.pod, task.shape = pod, cluster.shapes.of(pod)
    _join(cluster, task)
    cluster.drop_shape_if_unused(old_shape)
    if was_bound and task.status in (RELEASING, INACTIVE):
        ShortGangs.of(cluster).note_departure(old_job, old_node)
    _tidy(cluster, old_job, old_node)


def refold_users(cluster: Cluster, claims: Iterable[str]) -> None:
    """Bring the shapes of the pods that use these claims up to date."""
    refold(cluster, (task for claim in claims for task in cluster.volumes.users.get(claim, ())))


def refold(cluster: Cluster, tasks: Iterable[Task]) -> None:
    for key in sorted({task.key for task in tasks}):
        put_pod(cluster, cluster.tasks[key].pod)


def delete_pod(cluster: Cluster, key: str) -> None:
    task = cluster.tasks[key]
    job, node = task.job, task.node
    if task.status is BOUND:
        ShortGangs.of(cluster).note_departure(job, node)
    cluster.unsettled.forget_bind(task)
    cluster.unsettled.forget_eviction(task)
    cluster.unsettled.lapse_reservation(task)
    Backoffs.of(cluster).forget_task(task)
    cluster.unlink(task)
    cluster.drop_shape_if_unused(task.shape)
    _tidy(cluster, job, node)
    update_claims(cluster)


def update_claims(cluster: Cluster) -> None:
    """Bring up to date the claims whose object or users have changed."""
    claims = cluster.claims
    while claims.changed:
        claim, _ = claims.changed.popitem()
        if claim.is_shared != (len(claim.users) > 1):
            claims.set_shared(claim, not claim.is_shared)
            for task in sorted(claim.users, key=lambda task: task.key):
                _put(cluster, task.pod)
        if claim.is_shared:
            cluster.update_shared(claim)
        _update_release(cluster, claim)
        if not (claim.spec or claim.users):
            del claims.by_key[claim.key]


def _update_release(cluster: Cluster, claim: ClaimState) -> None:
    """Kubernetes clears an allocation when it removes the last pod from `reservedFor`, and at no other time."""
    spec, is_kept, is_releasing = claim.spec, False, False
    if spec and spec.allocation:
        pods = [task.pod for task in claim.users]
        is_on_node = any(pod.node for pod in pods)
        is_awaited = any(pod.uid in spec.reserved_for for pod in pods if not (pod.node or pod.terminating))
        is_kept = bool(spec.other_consumers) or is_awaited or not (spec.reserved_for or is_on_node or spec.terminating)
        is_releasing = not (is_kept or is_on_node)
        if is_kept != claim.is_kept:
            cluster.touch_users_of(spec.allocation.devices)
    cluster.in_transit += is_releasing - claim.is_releasing
    claim.is_kept, claim.is_releasing = is_kept, is_releasing


def settle(cluster: Cluster, task: Task) -> None:
    """Move the task to where its pod and its unsettled decisions say that it is."""
    pod, old_node = task.pod, task.node
    finished = pod.phase in ("Succeeded", "Failed")
    if task.bind and (pod.node or finished):
        cluster.unsettled.forget_bind(task)
        task.backoff = None
    node = pod.node or (task.bind.node if task.bind else "")
    waits = task.job is not None and not (finished or node or pod.terminating)
    if task.eviction and not node:
        cluster.unsettled.forget_eviction(task)  # its bind was refused, so there is nothing to evict
    if task.reservation and not waits:
        cluster.unsettled.lapse_reservation(task)
    if finished:
        # A pod that is told to stop may exit with 0, and has still not done its work.
        cluster.move(task, SUCCEEDED if pod.phase == "Succeeded" and not pod.terminating else INACTIVE)
    elif node:
        devices = task.bind.devices + task.bind.numa if task.bind else pod.devices
        if pod.resource_claims and pod.node:
            devices = cluster.claims.devices_of(pod, devices)
        cluster.move(task, RELEASING if pod.terminating or task.eviction else BOUND, cluster.node(node), devices)
    elif task.reservation:
        devices = task.reservation.devices + task.reservation.numa
        cluster.move(task, RESERVED, cluster.node(task.reservation.node), devices)
    else:
        cluster.move(task, PENDING if waits else INACTIVE)
    if old_node:
        drop_node_if_empty(cluster, old_node)


def drop_node_if_empty(cluster: Cluster, node: NodeState) -> None:
    if not (node.spec or node.tasks) and cluster.nodes.get(node.name) is node:
        del cluster.nodes[node.name]
        cluster.unready.pop(node, None)


def implied_group(job: Job) -> ImpliedGroup | None:
    pods = [task.pod for task in job.tasks if not task.pod.group]
    return ImpliedGroup.of(min(pods, key=age_order)) if pods else None


def _join(cluster: Cluster, task: Task) -> None:
    """Another scheduler's pod joins no job."""
    pod = task.pod
    ours = is_ours(pod, cluster.settings.scheduler_names)
    job = cluster.job(job_key(pod)) if ours else None
    cluster.link(task, job)
    if job and not pod.group and (job.group is None or _may_decide_terms(pod, job.group)):
        set_group(cluster, job, implied_group(job))
    settle(cluster, task)


def _may_decide_terms(pod: Pod, group: PodGroup) -> bool:
    if not isinstance(group, ImpliedGroup):
        return False
    return pod.name == group.pod or age_order(pod) < (group.created_us or 0, group.pod)


def _tidy(cluster: Cluster, job: Job | None, node: NodeState | None) -> None:
    if node:
        drop_node_if_empty(cluster, node)
    if job:
        if isinstance(group := job.group, ImpliedGroup):
            oldest = cluster.tasks.get(f"{group.namespace}/{group.pod}")
            if oldest is None or oldest.job is not job or oldest.pod.group:
                set_group(cluster, job, implied_group(job))
        drop_if_empty(cluster, job)
