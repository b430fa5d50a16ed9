"""The orders in which actions visit jobs. Every key ends in a unique name, so nothing after it is ever compared."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from heapq import heapify, heappop, heappush

from tephra_daemon.cache.model import Job, QueueState
from tephra_daemon.scheduler.framework.policy import Policy
from tephra_events.model.quantity import PODS


def take_turns(policy: Policy, jobs: Mapping[QueueState, list[Job]], turn: Callable[[QueueState, Job], bool]) -> None:
    """The first job of the first queue has a turn, and both are ranked again. A job stays in while `turn` is true."""
    lines = {queue: sorted((policy.job_key(job), job) for job in members) for queue, members in jobs.items() if members}
    queues = [(policy.queue_key(queue), queue) for queue in lines]
    heapify(queues)
    subtrees = {queue: policy.subtree_of(queue) for queue in lines} if policy.ranks_subtrees else {}
    served: dict[Hashable, None] = {}
    while queues:
        _, queue = heappop(queues)
        _, job = heappop(lines[queue])
        before = queue.allocated[PODS]
        if turn(queue, job):
            heappush(lines[queue], (policy.job_key(job), job))
        if subtrees:
            served[subtrees[queue]] = None
        if subtrees and queue.allocated[PODS] != before:
            queues = [(policy.queue_key(q) if subtrees[q] in served else key, q) for key, q in queues]
            heapify(queues)
            served.clear()
        if lines[queue]:
            heappush(queues, (policy.queue_key(queue), queue))


def queue_by_queue(policy: Policy, jobs: Mapping[QueueState, list[Job]]) -> Iterator[tuple[QueueState, Job]]:
    for queue in sorted(jobs, key=policy.queue_key):
        for job in sorted(jobs[queue], key=policy.job_key):
            yield queue, job
