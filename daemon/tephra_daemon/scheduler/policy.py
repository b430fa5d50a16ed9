"""The configured plugins, and how their answers combine."""

from collections.abc import Callable, Iterable, Mapping

from tephra_daemon.cache.model import RESERVED, Job, QueueState, Status, Task
from tephra_daemon.scheduler.config import Config
from tephra_daemon.scheduler.demand import Demand
from tephra_daemon.scheduler.placement.selections import Need
from tephra_daemon.scheduler.plugin import Key, Limit, Plugin
from tephra_daemon.scheduler.plugins.priority import Priority
from tephra_daemon.scheduler.quota import closed, exceeded
from tephra_daemon.scheduler.victims.claim import Claim
from tephra_daemon.scheduler.waits import Wait

_NO_INDEX = -1


class Policy:
    def __init__(self, config: Config) -> None:
        self._tiers = config.tiers
        self._queue_order = self._all("enableQueueOrder", "queue_order")
        self._job_order = self._all("enableJobOrder", "job_order")
        self._task_order = self._all("enableTaskOrder", "task_order")
        self._admitters = self._by_tier("enableJobEnqueued", "admits")
        self._overused = self._all("enabledOverused", "overused")
        self._limiters = self._all("enabledAllocatable", "limits")
        self._starving = self._by_tier("enableJobStarving", "starving")
        self._preemptive = self._all("enablePreemptive", "may_reclaim")
        self.filters = self._all("enablePredicate", "node_rules")
        self.scorers = self._all("enableNodeOrder", "node_scoring")
        self.preempt_judges = self._by_tier("enablePreemptable", "preemptable")
        self.reclaim_judges = self._by_tier("enableReclaimable", "reclaimable")

        self.entries = [entry for tier in config.tiers for entry in tier]
        gangs = [entry for entry in self.entries if entry.plugin.keeps_gangs]
        self.validates_gangs = bool(gangs)
        self.binds_whole = any(entry.flags["enableJobReady"] for entry in gangs)
        # Room held for part of a gang that can only bind whole would be held for nothing.
        self.holds_whole = self.binds_whole or any(entry.flags["enableJobPipelined"] for entry in gangs)
        self.outranks = any(
            isinstance(entry.plugin, Priority) and entry.flags["enableJobOrder"] and entry.flags["enablePreemptable"]
            for entry in self.entries
        )

    def open(self, demand: Demand) -> None:
        for entry in self.entries:
            entry.plugin.open(demand)

    def queue_rank(self, queue: QueueState) -> Key:
        """The plugins' part of the order, in which queues can tie."""
        key: Key = ()
        for plugin in self._queue_order:
            key += plugin.queue_order(queue)
        return key

    def queue_key(self, queue: QueueState) -> Key:
        return (*self.queue_rank(queue), (queue.spec and queue.spec.created_us) or 0, queue.name)

    def job_rank(self, job: Job) -> Key:
        key: Key = ()
        for plugin in self._job_order:
            key += plugin.job_order(job)
        return key

    def job_key(self, job: Job) -> Key:
        return (*self.job_rank(job), (job.group and job.group.created_us) or 0, job.key)

    def task_key(self, task: Task) -> Key:
        key: Key = ()
        for plugin in self._task_order:
            key += plugin.task_order(task)
        pod = task.pod
        return (*key, _index_in(pod.name), pod.created_us or 0, pod.uid, task.key)

    def bind_gap(self, job: Job) -> int:
        """How many more tasks must be placed before any may be bound."""
        return job.gap() if self.binds_whole else 0

    def hold_gap(self, job: Job) -> int:
        """How many more tasks must have room before any is held, or anyone is evicted."""
        return job.gap(RESERVED) if self.holds_whole else 0

    def need(self, job: Job, gap: int, *counted: Status) -> Need:
        """What closes the gap, or one task if there is none."""
        return Need(gap, job.role_gaps(*counted)) if gap else Need(1)

    def admission_refusal(self, job: Job, could_start: Callable[[], bool]) -> Wait | None:
        """Any refusal in a tier refuses. A permit ends the vote."""
        for tier in self._admitters:
            votes = [plugin.admits(job, could_start) for plugin in tier]
            refusals = [vote for vote in votes if isinstance(vote, Wait)]
            if refusals or any(votes):
                return refusals[0] if refusals else None
        return None

    def overused(self, queue: QueueState) -> bool:
        return any(plugin.overused(queue) for plugin in self._overused)

    def limits(self, queue: QueueState, *, hard_only: bool = False) -> list[Limit]:
        return [limit for plugin in self._limiters for limit in plugin.limits(queue) if limit.hard or not hard_only]

    def closed(self, queue: QueueState) -> Wait | None:
        return closed(queue) if self._limiters else None

    def quota_refusal(self, queue: QueueState, request: Mapping[str, int], *, hard_only: bool = False) -> Wait | None:
        return self.closed(queue) or exceeded(
            queue.name, self.limits(queue, hard_only=hard_only), queue.allocated, request
        )

    def starving(self, job: Job, *, default: bool) -> bool:
        """The first tier that answers decides, and all in it must agree."""
        return all(plugin.starving(job) for plugin in self._starving[0]) if self._starving else default

    def reclaim_refusal(self, claim: Claim) -> Wait | None:
        return next(filter(None, (plugin.may_reclaim(claim) for plugin in self._preemptive)), None)

    def _by_tier(self, flag: str, question: str) -> list[list[Plugin]]:
        tiers: Iterable[list[Plugin]] = (
            [
                entry.plugin
                for entry in tier
                if entry.flags[flag] and getattr(type(entry.plugin), question) is not getattr(Plugin, question)
            ]
            for tier in self._tiers
        )
        return [tier for tier in tiers if tier]

    def _all(self, flag: str, question: str) -> list[Plugin]:
        return [plugin for tier in self._by_tier(flag, question) for plugin in tier]


def _index_in(name: str) -> int:
    """The 3 of `job-worker-3`. Volcano's own order is not transitive when only some names have one."""
    head, _, last = name.rpartition("-")
    return int(last) if "-" in head and last.isascii() and last.isdigit() and len(last) < 19 else _NO_INDEX
