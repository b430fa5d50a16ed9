"""What pods, PodGroups and Queues should show, as patches to what they do show. None means that all is well."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.model import Job
from tephra_daemon.cache.resources import Resources
from tephra_daemon.kube.client.api import Json
from tephra_events.model.quantity import CPU, PODS, exact_bytes, format_quantity
from tephra_events.model.reasons import Reason

LACKS_NODES = frozenset(
    {
        Reason.NO_NODE_FITS,
        Reason.NEVER_FITS,
        Reason.OVERCOMMITTED,
        Reason.QUEUE_SHARE,
        Reason.QUEUE_OVERUSED,
        Reason.QUEUE_DESERVED,
        Reason.SEARCH_DEFERRED,
        Reason.ROOM_KEPT,
        Reason.SEARCH_BUDGET_SPENT,
        Reason.PREEMPTION_NEVER,
        Reason.NO_VICTIMS,
        Reason.NOT_ENOUGH_VICTIMS,
        Reason.CIRCLING,
        Reason.WOULD_BE_RECLAIMED,
        Reason.EVICTION_LIMIT,
    }
)
"""More nodes would help with these: unlike a capability, a share grows with the cluster.

Autoscalers react only to the reason `Unschedulable`.
"""

PHASE_COUNTS = ("pending", "inqueue", "running", "unknown", "completed")


class WaitReason(NamedTuple):
    """Why a job or pod waits, as a condition shows it: a reason code and a message."""

    reason: str
    message: str

    @property
    def text(self) -> str:
        return f"{self.reason}: {self.message}" if self.message else self.reason


def pod_condition(shown: Json, wait: WaitReason, now: str) -> Json | None:
    reason = "Unschedulable" if wait.reason in LACKS_NODES else wait.reason
    waited = shown.get("status") == "False"
    if waited and shown.get("reason") == reason and shown.get("message") == wait.text:
        return None
    since = (waited and shown.get("lastTransitionTime")) or now
    return {
        "type": "PodScheduled",
        "status": "False",
        "reason": reason,
        "message": wait.text,
        "lastTransitionTime": since,
    }


def group_status(shown: Json, job: Job, phase: str, wait: WaitReason | None, session: int, now: str) -> Json | None:
    phases = Counter(task.pod.phase for task in job.tasks)
    counts = {"running": phases["Running"], "succeeded": phases["Succeeded"], "failed": phases["Failed"]}
    patch = _differences(shown, {"phase": phase} | counts)
    conditions = shown.get("conditions") or []
    own = [c for c in conditions if c.get("type") in ("Scheduled", "Unschedulable")]
    wanted = _group_conditions(job, wait)
    if len(own) != len(wanted) or not all(map(_is_shown, wanted, own)):
        stamp = {"status": "True", "transitionID": str(session), "lastTransitionTime": now}
        patch["conditions"] = [c for c in conditions if c not in own] + [c | stamp for c in wanted]
    return patch or None


def _group_conditions(job: Job, wait: WaitReason | None) -> list[Json]:
    if job.phase in ("Running", "Completed"):
        return [{"type": "Scheduled", "reason": "Started", "message": "its minimum number of pods has been bound"}]
    return [{"type": "Unschedulable", "reason": wait.reason, "message": wait.message}] if wait else []


def _is_shown(wanted: Json, shown: Json) -> bool:
    return shown.get("status") == "True" and all(shown.get(key, "") == value for key, value in wanted.items())


def shows_reason(shown: Json, reason: str) -> bool:
    """Whether a PodGroup's status has a condition with this reason."""
    return any(condition.get("reason") == reason for condition in shown.get("conditions") or ())


def queue_status(shown: Json, phases: Mapping[str, int], allocated: Mapping[str, int]) -> Json | None:
    """`state` is left to Volcano's controller, or to whoever closes the queue."""
    patch = _differences(shown, {phase: phases.get(phase, 0) for phase in PHASE_COUNTS})
    written = {name: _quantity(name, amount) for name, amount in allocated.items() if amount}
    current = shown.get("allocated") or {}
    if written != {name: str(amount) for name, amount in current.items() if str(amount) != "0"}:
        patch["allocated"] = dict.fromkeys(current) | written
    return patch or None


def queue_totals(cluster: Cluster) -> dict[str, tuple[Counter[str], Resources]]:
    """Each queue's own jobs by phase, and the resources allocated to it and to the queues below it."""
    totals = {name: (Counter[str](), Resources()) for name in cluster.queues}
    for name, queue in cluster.queues.items():
        allocated = Resources()
        for job in queue.jobs:
            totals[name][0][job.phase.lower()] += 1
            allocated.add(job.allocated.items())
            for task in job.reserved:
                allocated.add(task.shape.request, -1)
        for ancestor in _with_ancestors(cluster, name):
            totals[ancestor][1].add(allocated.items())
    return totals


def _with_ancestors(cluster: Cluster, name: str) -> list[str]:
    lineage: list[str] = []
    while name in cluster.queues and name not in lineage:
        lineage.append(name)
        spec = cluster.queues[name].spec
        name = (spec.parent or "root") if spec else ""
    return lineage


def _differences(shown: Json, wanted: Mapping[str, object]) -> Json:
    """A count of zero is the same as none."""
    return {key: value for key, value in wanted.items() if shown.get(key, 0) != value}


def _quantity(resource: str, amount: int) -> str:
    """An exact quantity, unlike the rounded amounts in messages."""
    is_count = resource in (CPU, PODS) or "/" in resource
    return format_quantity(resource, amount) if is_count else exact_bytes(amount)
