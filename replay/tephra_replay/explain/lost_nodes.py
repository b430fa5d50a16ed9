"""The nodes whose loss took pods from a job. The log has no such event, so it is put together from changes."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice

from msgspec import Struct

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.features.short_gangs import ShortGangs
from tephra_daemon.cache.model import BOUND, ON_NODE_NOW, SUCCEEDED, Job
from tephra_events.model.decisions import Bind, Evict, JobStatus
from tephra_events.model.times import DAY_US, MINUTE_US
from tephra_replay.explain.node_states import DOWN, State, Transition, state_of, transitions
from tephra_replay.points import HistoryPoint
from tephra_replay.seeker import HistorySeeker
from tephra_replay.subjects import AboutJob

_PODS_GO_FIRST_US = 5 * MINUTE_US
"""How long after its pods a node's loss may be reported."""
_PODS_GO_WITHIN_US = 30 * MINUTE_US
_MOST_LOOKED_AT = 16
_Pod = tuple[str, str]
"""A pod's key and UID."""


class LostNode(Struct, frozen=True):
    """A node that was cordoned, stopped being ready or was deleted, and the job's pods that were on it."""

    node: str
    state: State
    session: int
    time_us: int
    pods: list[str]
    pods_remain: bool
    """Whether Kubernetes has yet to delete any of them."""


def lost_nodes(
    seeker: HistorySeeker, cluster: Cluster, key: str, decisions: Sequence[AboutJob], last: int, now_us: int
) -> list[LostNode]:
    """The nodes lost since the job last ran with no pod waiting, earliest first. `cluster` is as of `last`."""

    @cache
    def placed(number: int) -> dict[_Pod, str]:
        return _placed(seeker.engine_after(max(number, seeker.starts[0].session)).cluster.jobs.get(key))

    job, disrupted = cluster.jobs.get(key), _first_disruption(decisions)
    names = set(_nodes_left(cluster, job, decisions, disrupted is not None))
    if disrupted and _ran_unrecorded(seeker, job, decisions):
        names.update(placed(disrupted.session - 1).values())
    is_down = any(_state_now(cluster, name) != "Ready" for name in names)
    since_us = (disrupted.time_us if disrupted else now_us) - (DAY_US if is_down else _PODS_GO_WITHIN_US)
    found: dict[str, LostNode] = {}
    losses = filter(_is_loss, transitions(seeker, names, last, since_us) if names else ())
    for loss in islice(losses, _MOST_LOOKED_AT):
        if loss.node in found or (loss.state == "Cordoned" and not (job and disrupted)):
            continue
        there = [pod for pod, node in placed(loss.session - 1).items() if node == loss.node]
        if not there and loss.state != "Cordoned":
            there = [pod for pod, node in placed(_session_before(seeker, loss)).items() if node == loss.node]
        if taken := _taken(cluster, there, loss, decisions):
            remain = all(_is_placed(cluster, pod) for pod in taken)
            pods = sorted(name for name, _ in taken)
            found[loss.node] = LostNode(loss.node, loss.state, loss.session, loss.time_us, pods, remain)
        if len(found) == len(names):
            break
    return sorted((one for one in found.values() if _still_matters(one, decisions)), key=lambda one: one.time_us)


def _first_disruption(decisions: Sequence[AboutJob]) -> JobStatus | None:
    """The first status after the job last ran with nothing waiting. None if it does so now."""
    disrupted = None
    for status in decisions:
        if isinstance(status, JobStatus):
            disrupted = None if _is_healthy(status) else disrupted or status
    return disrupted


def _is_healthy(status: JobStatus) -> bool:
    return status.reason is None and status.phase in ("Running", "Completed")


def _still_matters(lost: LostNode, decisions: Sequence[AboutJob]) -> bool:
    """Not once the pods have been replaced and the job runs again."""
    later = [d for d in decisions if d.session >= lost.session]
    first_bind = next((index for index, d in enumerate(later) if isinstance(d, Bind)), len(later))
    return lost.pods_remain or not any(isinstance(d, JobStatus) and _is_healthy(d) for d in later[first_bind:])


def _nodes_left(cluster: Cluster, job: Job | None, decisions: Sequence[AboutJob], is_disrupted: bool) -> Iterator[str]:
    """Those that are down under its pods, and those that a pod has left without being evicted."""
    yield from (node for node in _placed(job).values() if _state_now(cluster, node) in DOWN)
    if job and (disruption := ShortGangs.of(cluster).disrupted.get(job)):
        yield from disruption.left_nodes
    evicted = {d.pod_uid for d in decisions if isinstance(d, Evict) and d.for_job}
    for bind in decisions:
        if (
            isinstance(bind, Bind)
            and bind.pod_uid not in evicted
            and not _is_unharmed(cluster, (bind.pod, bind.pod_uid))
        ):
            yield from [bind.node] * (is_disrupted or _state_now(cluster, bind.node) != "Ready")


def _ran_unrecorded(seeker: HistorySeeker, job: Job | None, decisions: Sequence[AboutJob]) -> bool:
    """Whether it may have had pods that were bound before the log starts, or by another scheduler."""
    first_bind = next((index for index, d in enumerate(decisions) if isinstance(d, Bind)), len(decisions))
    ran = any(isinstance(d, JobStatus) and d.phase in ("Running", "Unknown") for d in decisions[:first_bind])
    group = job.group if job else None
    is_older = bool(group and (group.created_us or 0) < seeker.starts[0].time_us)
    return ran or is_older or bool(group and group.phase == "Running" and first_bind == len(decisions))


def _is_loss(transition: Transition) -> bool:
    """A node that is deleted after it has failed was lost when it failed."""
    return transition.state != "Ready" and transition.before in ("Ready", "Cordoned")


def _session_before(seeker: HistorySeeker, loss: Transition) -> int:
    return seeker.silent().last_or_start(HistoryPoint(time_us=loss.time_us - _PODS_GO_FIRST_US))


def _taken(cluster: Cluster, there: list[_Pod], loss: Transition, decisions: Sequence[AboutJob]) -> list[_Pod]:
    """Tephra's own evictions are not the node's doing, unless the loss left the gang below `minMember`."""
    evicts = (d for d in decisions if isinstance(d, Evict))
    evicted = {d.pod_uid for d in evicts if d.for_job or d.session < loss.session or loss.state == "Cordoned"}
    return [pod for pod in there if pod[1] not in evicted and not _is_unharmed(cluster, pod)]


def _placed(job: Job | None) -> dict[_Pod, str]:
    return {(t.key, t.pod.uid): t.node.name for t in (job.tasks if job else ()) if t.node and ON_NODE_NOW[t.status]}


def _is_placed(cluster: Cluster, pod: _Pod) -> bool:
    task = cluster.tasks.get(pod[0])
    return task is not None and task.pod.uid == pod[1] and task.status is BOUND


def _is_unharmed(cluster: Cluster, pod: _Pod) -> bool:
    """Whether it has succeeded, or is on a node that is ready."""
    task = cluster.tasks.get(pod[0])
    if task is None or task.pod.uid != pod[1]:
        return False
    is_up = task.node is not None and state_of(task.node.spec) not in DOWN
    return task.status is SUCCEEDED or (task.status is BOUND and is_up)


def _state_now(cluster: Cluster, name: str) -> State:
    return state_of(node.spec if (node := cluster.nodes.get(name)) else None)
