"""The times at which a waiting job comes to be treated differently, and for which of them a session is due."""

from collections.abc import Iterator

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.features.admissions import Admissions
from tephra_daemon.cache.model import Job
from tephra_daemon.scheduler.actions.defragment.choice import defragment_clock
from tephra_daemon.scheduler.actions.reserve.choice import starvation_clocks
from tephra_daemon.scheduler.framework.job_classes import Clock, JobClasses
from tephra_daemon.scheduler.framework.policy import Policy
from tephra_daemon.scheduler.session.session import DEFRAGMENT


class JobClocks:
    """The clocks by which `JobClasses` tells jobs apart, under one configuration."""

    def __init__(self, cluster: Cluster, policy: Policy) -> None:
        timed_out, limits = Admissions.of(cluster).deadline_us, policy.config.earmark_limits
        starvation = starvation_clocks(cluster, limits) if policy.earmarks_capacity else []

        def timed_out_podless(job: Job) -> int | None:
            return None if job.tasks else timed_out(job)

        timers: list[Clock] = [
            timed_out_podless,
            *(p.deadline_us for p in policy.deadline_setters),
            *starvation[:1],
            *([defragment_clock(cluster, policy.config)] if DEFRAGMENT in policy.config.actions else ()),
        ]
        self._timer_count = len(timers)
        self.all: list[Clock] = [*timers, timed_out, *starvation[1:]]

    def timers(self, classes: JobClasses, after_us: int) -> Iterator[int]:
        """The admission timeout of a job that has pods matters only to jobs that are not admitted."""
        classes.file_changes()
        unadmitted = any(job_class.state.phase == "Pending" for job_class in classes.active)
        return filter(None, (one.next_after(after_us) for one in classes.deadlines[: self._timer_count + unadmitted]))
