"""A pod whose claim waits for its first consumer is reserved first, and bound once its volumes are.

Its gang waits with it, so that a slow or failing provisioner never leaves a gang running in part.
"""

from collections.abc import Sequence

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.model import BOUND, RESERVED, Job, Task
from tephra_daemon.scheduler.placement.volume_binding import Matching, assumed_bindings, candidates
from tephra_daemon.scheduler.session.session import Session
from tephra_daemon.scheduler.waits import Wait
from tephra_events.model.decisions import ClaimBinding
from tephra_events.model.reasons import Details, Reason


def hold_back_binds(session: Session, job: Job, moved: Sequence[Task]) -> None:
    binds = [task for task in moved if task.status is BOUND]
    if unbound := [task for task in binds if task.shape.storage.unbound]:
        for task in unbound:
            session.staging.move(task, RESERVED, task.node)
        for task in binds if session.policy.bind_gap(job) else ():
            session.staging.move(task, RESERVED, task.node)


def assume_volumes(cluster: Cluster, moved: Sequence[Task]) -> None:
    """Each claim is named in the reservation of one pod only."""
    volumes = cluster.volumes
    reserved = [
        (task, task.node) for task in moved if task.status is RESERVED and task.node and task in volumes.unbound
    ]
    if not reserved:
        return
    for task, node in reserved:
        volumes.assumed[task] = node, ()  # an earlier reservation on the same node no longer counts
    matching = Matching(cluster)
    named = set(matching.assumed)
    for task, node in reserved:
        keys = [claim.key for claim in volumes.unbound_claims(task) if claim.key not in named]
        named.update(keys)
        bindings = (ClaimBinding(claim=key, volume=matching.settle(key)) for key in keys)
        volumes.assumed[task] = node, tuple(bindings)


def assumption_broken(cluster: Cluster, job: Job) -> bool:
    """Whether one of the job's reservations waits for a binding that can no longer come about."""
    volumes = cluster.volumes
    for task in filter(volumes.unbound.__contains__, job.reserved):
        for claim in volumes.unbound_claims(task):
            assumed = (b for user in volumes.users[claim.key] for b in assumed_bindings(volumes, user))
            volume = next((binding.volume for binding in assumed if binding.claim == claim.key), None)
            suited, provisions = candidates(volumes.catalog, claim)
            pending = claim.selected_node or claim.key in volumes.catalog.naming
            if not (pending or (provisions if volume == "" else any(found.name == volume for found in suited))):
                return True
    return False


def awaited_volumes(cluster: Cluster, job: Job) -> Wait | None:
    tasks = filter(cluster.volumes.unbound.__contains__, job.reserved) if cluster.volumes.unbound else ()
    claims = [claim.key for task in tasks for claim in cluster.volumes.unbound_claims(task)]
    return Wait(Reason.VOLUME_BINDING, Details(subject=min(claims), pods_found=len(job.reserved))) if claims else None
