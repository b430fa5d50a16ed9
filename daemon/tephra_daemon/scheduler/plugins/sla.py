"""The nearer a job's deadline, the earlier it goes. Once the deadline has passed, capacity is earmarked for it."""

import math
from collections.abc import Callable

from tephra_daemon.cache.model import Job
from tephra_daemon.scheduler.framework.arguments import Argument
from tephra_daemon.scheduler.framework.interface import AdmissionPlugin, Key, OrderPlugin
from tephra_daemon.scheduler.framework.plugin import Plugin
from tephra_daemon.scheduler.framework.quota import closed
from tephra_daemon.scheduler.waits import Wait
from tephra_events.fields import Fields

_WAIT = "sla-waiting-time"


class Sla(Plugin, OrderPlugin, AdmissionPlugin):
    """Volcano's sla plugin: a job's longest wait gives it a deadline."""

    name = "sla"
    summary = "Orders jobs by deadline. An overdue job is admitted, and capacity is reserved for it"
    arguments = (Argument(_WAIT, "", "The longest wait of a job with no `volcano.sh/sla-waiting-time` annotation"),)

    def __init__(self, arguments: Fields) -> None:
        self._wait_us = arguments.duration(_WAIT, "") if arguments.has(_WAIT) else None

    def job_order(self, job: Job) -> Key:
        return (self.deadline_us(job) or math.inf,)

    def admits(self, job: Job, could_start: Callable[[], bool]) -> Wait | bool:
        return (self.deadline_us(job) or math.inf) <= self.now_us and not (job.queue and closed(job.queue))

    def deadline_us(self, job: Job) -> int | None:
        wait_us = job.group and (job.group.sla_wait_us or self._wait_us)
        return (job.group.created_us or 0) + wait_us if job.group and wait_us else None
