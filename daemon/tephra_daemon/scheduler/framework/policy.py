"""The configured plugins, and how their answers combine."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.model import RESERVED, Job, QueueState, Status, Task
from tephra_daemon.cache.resources import Resources
from tephra_daemon.scheduler.framework.demand import Demand
from tephra_daemon.scheduler.framework.flags import FLAGS
from tephra_daemon.scheduler.framework.plugin import Key, Limit, Plugin
from tephra_daemon.scheduler.framework.preemptor import AssumedEvictions, Preemptor, Victim
from tephra_daemon.scheduler.framework.quota import closed, exceeded
from tephra_daemon.scheduler.framework.settings import Config
from tephra_daemon.scheduler.placement.selections import Need
from tephra_daemon.scheduler.placement.sub_groups import lacking_groups
from tephra_daemon.scheduler.plugins.gang import WholeGangs
from tephra_daemon.scheduler.plugins.priority import Priority
from tephra_daemon.scheduler.topology.domains import network_of
from tephra_daemon.scheduler.waits import Wait
from tephra_events.fields import Fields
from tephra_events.model.reasons import Details, Reason

_NO_INDEX = -1


class Policy:
    def __init__(self, config: Config) -> None:
        self.config, self._tiers = config, config.tiers
        self._queue_order = self._all("enableQueueOrder")
        self._job_order = self._all("enableJobOrder")
        self._task_order = self._all("enableTaskOrder")
        self._admitters = self._by_tier("enableJobEnqueued")
        self._overused = self._all("enabledOverused")
        self._limiters = self._all("enabledAllocatable")
        self._starving = self._by_tier("enableJobStarving")
        self._preemptive = self._all("enablePreemptive")
        self.filters = self._all("enablePredicate")
        self.scorers = self._all("enableNodeOrder")
        self.preempt_judges = self._by_tier("enablePreemptable")
        self.reclaim_judges = self._by_tier("enableReclaimable")
        self.domain_scorers = self._all("enabledHyperNodeOrder")
        self.prefers_low_tiers = bool(self._all("enabledHyperNodeGradient"))
        self.shufflers = self._by_tier("enabledVictim")
        self.ranks_subtrees = any(plugin.ranks_subtrees for plugin in self._queue_order)
        self.withheld: dict[QueueState, tuple[Resources, Sequence[Limit]]] = {}
        """Quota that is kept from the job whose turn it is, and the limits that it is kept under."""

        self.entries = [entry for tier in config.tiers for entry in tier]
        gangs = [entry for entry in self.entries if entry.plugin.keeps_gangs]
        self.validates_gangs = bool(gangs)
        self.binds_whole = any(entry.flags["enableJobReady"] for entry in gangs)
        # Room held for part of a gang that can only bind whole would be held for nothing.
        self.holds_whole = self.binds_whole or self._honours("enableJobPipelined", "gang", "tdm")
        self.outranks = any(
            isinstance(entry.plugin, Priority) and entry.flags["enableJobOrder"] and entry.flags["enablePreemptable"]
            for entry in self.entries
        )
        self._plugins = [entry.plugin for entry in self.entries]
        self._protectors = self._answering("protects")
        self._listeners = self._answering("admitted")
        self._trees = self._answering("queue_fault")
        self._timed = self._answering("timers")
        self._urgers = self._answering("overdue") if self._honours("enableJobPipelined", "sla") else []
        self.keeps_room = bool(self._urgers) or "reserve" in config.actions
        self.judges = {"preempt": self.preempt_judges, "reclaim": self.reclaim_judges}
        for action, whole in config.evicts_whole.items():
            if action in config.actions:
                self._add_gang_judges(action, whole)

    def _add_gang_judges(self, action: str, whole: bool) -> None:
        """As in Volcano, tiers and flags play no part in the gang actions."""
        own: list[Plugin] = [WholeGangs(allowed=whole)]
        if action == "gangpreempt":
            own.append(Priority(Fields(None)))
        queues = (
            [p for p in self._answering("reclaimable") if p.answers("queue_order")] if action == "gangreclaim" else []
        )
        self.judges[action] = [[*own, *self._protectors, *queues]]
        self._plugins += own

    def begin(self, cluster: Cluster, now_us: int) -> None:
        self.withheld, self.cluster = {}, cluster
        for plugin in self._plugins:
            plugin.begin(cluster, now_us)

    def open(self, demand: Demand) -> None:
        for plugin in self._plugins:
            plugin.cluster = demand.cluster
            plugin.open(demand)

    def timers(self, cluster: Cluster, after_us: int) -> list[int]:
        return [time_us for plugin in self._timed for time_us in plugin.timers(cluster, after_us)]

    def overdue(self, job: Job) -> bool:
        return any(plugin.overdue(job) for plugin in self._urgers)

    def note_admitted(self, job: Job) -> None:
        for plugin in self._listeners:
            plugin.admitted(job)

    def protector(self, victim: Victim) -> str | None:
        """The plugin that keeps the victim from an eviction that has no claimant."""
        return next((plugin.name for plugin in self._protectors if plugin.protects(victim, AssumedEvictions(()))), None)

    def goes_before(self, job: Job, other: Job) -> bool:
        """By priority alone, which unlike a share does not change from one placement to the next."""
        if job.queue is other.queue:
            return job.priority > other.priority and any(isinstance(plugin, Priority) for plugin in self._job_order)
        ours, theirs = (j.queue.spec.priority if j.queue and j.queue.spec else 0 for j in (job, other))
        return ours > theirs and bool(self._queue_order)

    def queue_rank(self, queue: QueueState) -> Key:
        """The plugins' part of the order, in which queues can tie."""
        key: Key = ()
        for plugin in self._queue_order:
            key += plugin.queue_order(queue)
        return key

    def family_of(self, queue: QueueState) -> Hashable:
        """A placement changes the rank of no queue of another family."""
        tops = [plugin.top_of(queue) for plugin in self._queue_order if plugin.ranks_subtrees]
        return tops[0] if len(tops) == 1 else None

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
        if not gap:
            return Need(1, counted=counted)
        return Need(gap, job.role_gaps(*counted), lacking_groups(job, *counted) if job.parts else {}, counted)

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

    def queue_fault(self, queue: QueueState) -> Wait | None:
        return next(filter(None, (plugin.queue_fault(queue) for plugin in self._trees)), None) if self._trees else None

    def unknown_tier(self, job: Job) -> Wait | None:
        name = network_of(self.cluster).unknown_tier(job) if job.parts else None
        return None if name is None else Wait(Reason.UNKNOWN_TIER, Details(subject=name))

    def closed(self, queue: QueueState) -> Wait | None:
        return closed(queue) if self._limiters else None

    def quota_refusal(self, queue: QueueState, request: Mapping[str, int], *, hard_only: bool = False) -> Wait | None:
        limits = self.limits(queue, hard_only=hard_only)
        refusal = self.closed(queue) or exceeded(queue.name, limits, queue.allocated, request)
        if refusal or hard_only or queue not in self.withheld:
            return refusal
        kept, kept_under = self.withheld[queue]
        used = Resources(queue.allocated)
        used.add(kept.items())
        return exceeded(queue.name, kept_under, used, request)

    def utmost_limits(self, queue: QueueState) -> list[Limit]:
        return [limit for plugin in self._limiters for limit in plugin.utmost_limits(queue)]

    def starving(self, job: Job, *, default: bool) -> bool:
        """The first tier that answers decides, and all in it must agree."""
        return all(plugin.starving(job) for plugin in self._starving[0]) if self._starving else default

    def reclaim_refusal(self, claim: Preemptor) -> Wait | None:
        return next(filter(None, (plugin.may_reclaim(claim) for plugin in self._preemptive)), None)

    def _by_tier(self, flag: str) -> list[list[Plugin]]:
        tiers: Iterable[list[Plugin]] = (
            [entry.plugin for entry in tier if entry.flags[flag] and FLAGS[flag].applies_to(flag, type(entry.plugin))]
            for tier in self._tiers
        )
        return [tier for tier in tiers if tier]

    def _all(self, flag: str) -> list[Plugin]:
        return [plugin for tier in self._by_tier(flag) for plugin in tier]

    def _answering(self, question: str) -> list[Plugin]:
        return [entry.plugin for entry in self.entries if entry.plugin.answers(question)]

    def _honours(self, flag: str, *names: str) -> bool:
        return any(plugin.name in names for plugin in self._all(flag))


def _index_in(name: str) -> int:
    """The 3 of `job-worker-3`. Volcano's own order is not transitive when only some names have one."""
    head, _, last = name.rpartition("-")
    return int(last) if "-" in head and last.isascii() and last.isdigit() and len(last) < 19 else _NO_INDEX
