"""An *adjustment* is a change that might let a job start. None is trusted until a session has been run with it."""

from collections.abc import Sequence

from tephra_daemon.cache.model import Job, Task
from tephra_daemon.scheduler.session.session import Session
from tephra_replay.devices.copies import NodeDevices
from tephra_replay.explain.adjustments.adjustment import Adjustment, most_devices, pod_size
from tephra_replay.explain.adjustments.claims import any_numa_policy, looser_claims
from tephra_replay.explain.adjustments.config import other_config
from tephra_replay.explain.adjustments.job import fewer_constraints, smaller_gang, wider_network
from tephra_replay.explain.adjustments.nodes import more_nodes, uncordon
from tephra_replay.explain.adjustments.quota import quota, resource_quota
from tephra_replay.explain.waiting import Why


def adjustments(
    session: Session, job: Job, tasks: Sequence[Task], why: Why, attempts: Sequence[Why], devices: NodeDevices
) -> list[Adjustment]:
    """`tasks` are the job's waiting pods, in the order in which they are placed."""
    needed = max(session.policy.bind_gap(job), 1)
    return [
        *uncordon(session, tasks),
        *quota(session, job, pod_size(job, tasks[:needed]) | most_devices(tasks[:needed]), needed),
        *resource_quota(session, why.reason, why.details),
        *other_config(session, job, [why, *attempts]),
        *more_nodes(session, job, tasks[:needed], why.details.domain, devices),
        *wider_network(session, job),
        *fewer_constraints(session, [task.pod for task in tasks]),
        *looser_claims(session.cluster, [task.pod for task in tasks]),
        *any_numa_policy(session.cluster, [task.pod for task in tasks]),
        *smaller_gang(job),
    ]
