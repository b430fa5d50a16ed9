"""What holds for a job however much capacity is free: whether it is blocked, and whether it could ever fit."""

import sys
from collections import Counter

from tephra_daemon.cache.model import PENDING, RESERVED, Job
from tephra_daemon.cache.resources import Resources
from tephra_daemon.scheduler.framework.policy import Policy
from tephra_daemon.scheduler.framework.quota import loggable
from tephra_daemon.scheduler.framework.templates import Obstacle, Standing, Template
from tephra_daemon.scheduler.packing.feasibility import Feasibility
from tephra_daemon.scheduler.session.eligibility import cannot_start, job_blocker, missing_objects, unsupported
from tephra_daemon.scheduler.waits import without_pods
from tephra_events.model.reasons import Details

_PLAIN = Standing()


class Standings:
    """The judge of one session's templates, each by one of its jobs."""

    def __init__(self, policy: Policy, feasibility: Feasibility, total: Resources, now_us: int) -> None:
        self._policy, self._feasibility, self._total, self._now_us = policy, feasibility, total, now_us

    def __call__(self, template: Template, job: Job) -> Standing:
        policy, now_us = self._policy, self._now_us
        template.stands_until = -1
        excluded = cannot_start(job, policy, now_us)
        never_fits = (
            None if excluded is not None and unsupported(job, policy, now_us) else self._obstacle(template, job)
        )
        if never_fits:
            excluded = list(job.pending)
        blocked = job_blocker(job, policy, now_us) is not None
        if excluded is None:
            return Standing(blocked=True) if blocked else _PLAIN
        by_shape = list(Counter(task.shape for task in excluded).items())
        return Standing(never_fits, by_shape, len(excluded) == len(job.pending), blocked)

    def _obstacle(self, template: Template, job: Job) -> Obstacle | None:
        """A job is judged by its pods once it has enough of them, and until then by its minResources."""
        gap = self._policy.bind_gap(job)
        is_placed = (job.ready_count and not gap) or (job.reserved and not job.gap(RESERVED))
        if job.group is None or missing_objects(job) or is_placed:
            template.stands_until = sys.maxsize
            return None
        if (job.pending or job.reserved) and not (gap and job.gap(RESERVED, PENDING)):
            if (spare_nodes := self._feasibility.spare_nodes(job)) >= 0:
                template.stands_until = self._policy.cluster.node_changes + spare_nodes
                return None
            verdict = self._feasibility.obstacle(job, self._policy.need(job, gap), template)
            return verdict and Obstacle(*verdict)
        wanted = without_pods(job.group.min_resources or {})
        beyond = {name: amount for name, amount in wanted.items() if amount > self._total[name]}
        limit = {name: loggable(self._total[name]) for name in beyond}
        return Obstacle(Details(needed=beyond, limit=limit)) if beyond else None
