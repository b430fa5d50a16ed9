"""The check of the queues: whether each can have jobs under the configuration."""

from collections.abc import Iterator

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.model import QueueState
from tephra_daemon.cache.queue_tree import ROOT
from tephra_daemon.doctor.findings import QUEUES, Finding, Level
from tephra_daemon.scheduler.framework.policy import Policy
from tephra_events.fields import suggestion
from tephra_events.model.reasons import Reason
from tephra_events.text import counted

_FAULTS = {
    Reason.QUEUE_NOT_LEAF: ("has queues below it", "Move its jobs to a leaf queue"),
    Reason.QUEUE_ORPHANED: ("is below the queue {}, which does not exist", "Create that queue, or fix spec.parent"),
    Reason.QUEUE_CYCLE: ("is below the queue {}, which is its own ancestor", "Fix spec.parent of that queue"),
    Reason.QUEUE_CLOSED: ("is not open", "Open it, or move its jobs to another queue"),
}
_INTENDED = (Reason.QUEUE_NOT_LEAF, Reason.QUEUE_CLOSED)
"""There is nothing wrong with such a queue unless jobs wait in it."""


def check_queues(cluster: Cluster, policy: Policy) -> list[Finding]:
    queues = [queue for _, queue in sorted(cluster.queues.items())]
    findings = [finding for queue in queues for finding in _on_queue(queue, cluster, policy)]
    children = [queue.name for queue in queues if queue.spec and queue.spec.parent not in ("", ROOT)]
    if children and not policy.config.has_queue_tree:
        message = "some queues have a parent, which limits nothing under this configuration"
        advice = "To make parents limit their children, use the capacity plugin with enableHierarchy: true"
        findings.append(QUEUES.found(Level.WARNING, message, advice, children))
    return findings or [QUEUES.ok(f"no problems in {counted(len(queues), 'queue')}, including root and default")]


def _on_queue(queue: QueueState, cluster: Cluster, policy: Policy) -> Iterator[Finding]:
    waiting = [job.key for job in queue.jobs if job.pending or job.phase == "Pending"]
    if not queue.spec:
        meant = suggestion(queue.name, [name for name, other in cluster.queues.items() if other.spec])
        fault, advice = f"does not exist{meant}", "Create it, or put its jobs in another queue"
        level = Level.ERROR if waiting else Level.WARNING
        yield QUEUES.found(
            level, f"jobs name the queue {queue.name}, which {fault}", advice, (j.key for j in queue.jobs)
        )
    elif (wait := policy.queue_fault(queue) or policy.closed(queue)) and (waiting or wait.reason not in _INTENDED):
        fault, advice = _FAULTS[wait.reason]
        level = Level.ERROR if waiting and wait.reason is not Reason.QUEUE_CLOSED else Level.WARNING
        message = f"no job can start in the queue {queue.name}, since it {fault.format(wait.details.subject)}"
        yield QUEUES.found(level, message, advice, waiting)
